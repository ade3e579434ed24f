"""Scores the bundled model on the test photos, beside baselines that do not sample."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import data_folder
from household import photos_of
from trials import DEGRADATIONS, degraded, pasted, right_parts

import surehand
from surehand import Observations
from surehand.baselines import blurred
from surehand.datasets import LabelledImage, read_dataset
from surehand.evaluation.scores import Evaluation, score_photo
from surehand.metrics.bootstrap import interval
from surehand.metrics.ranking import auroc, weighted_aurocs
from surehand.study.measurement import on_contours
from surehand.utils.images import images_under
from surehand.visualization.evaluation_tables import evaluation_tables
from surehand.visualization.tables import Table, percent

BLURS = tuple(itertools.product((1, 3, 8), (0.03, 0.25)))  # sigma in pixels, and share

model = surehand.load(threads=1)
Frames = Sequence[tuple[LabelledImage, np.ndarray]]


def scored(frames: Frames, results: Sequence[Observations]) -> Evaluation:
    pairs = zip(frames, results, strict=True)
    return Evaluation(model.class_names, [score_photo(photo, seen) for (photo, _), seen in pairs])


def clean(photos: Sequence[LabelledImage]) -> Frames:
    return [(photo, photo.pixels()) for photo in photos]


def poor(photos: Sequence[LabelledImage]) -> Frames:
    """Each photo under two of the degradations, in turn."""
    kinds = itertools.cycle(DEGRADATIONS)
    return [
        (p, degraded(rgb, next(kinds), n)) for n, (p, rgb) in enumerate(clean(photos)) for _ in "12"
    ]


def comparison(title: str, frames: Frames, validation: Frames) -> Table:
    """The blurred baseline gets its best setting, chosen on the photos that training held out."""
    plain = [model.segment(rgb, samples=1) for _, rgb in validation]
    blur = max(BLURS, key=lambda b: scored(validation, [blurred(s, *b) for s in plain]).quality.pmq)
    plain = [model.segment(rgb, samples=1) for _, rgb in frames]
    rows = []
    for name, results in {
        "Dropout off": plain,
        f"Dropout off, blurred ({blur[1]:.0%} at {blur[0]} px)": [blurred(s, *blur) for s in plain],
        "24 samples": [model.segment(rgb) for _, rgb in frames],
    }.items():
        evaluation = scored(frames, results)
        scores, spread = evaluation.headline(), evaluation.resampled
        bracketed = [
            "{} ({} to {})".format(*map(percent, (scores[key], *interval(spread[key]))))
            for key in ("weighted_f", "pmq")
        ]
        errors = (f"{scores[key]:.3f}" for key in ("ace", "ause"))
        rows.append([name, *bracketed, percent(scores["pmq_votes"]), *errors])
    return Table(title, ["Prediction", "Weighted F", "PMQ", "PMQ of votes", "ACE", "AUSE"], rows)


def telling(name: str, frames: Frames) -> list[str]:
    """How well scores, and epistemic variance, tell right parts from wrong ones."""
    results = [model.segment(rgb) for _, rgb in frames]
    rights = [right_parts(photo, seen) for (photo, _), seen in zip(frames, results, strict=True)]
    right, scores = np.concatenate(rights), np.concatenate([seen.scores for seen in results])
    owners = np.repeat(np.arange(len(frames)), list(map(len, results)))
    draws = np.random.default_rng(0).integers(len(frames), size=(1000, len(frames)))
    weights = [np.bincount(draw, minlength=len(frames))[owners] for draw in draws]

    def area(measure: Callable[[Observations], np.ndarray]) -> str:
        values = np.concatenate(list(map(measure, results)))
        low, high = interval(weighted_aurocs(right, values, weights))
        return f"{auroc(right, values):.3f} ({low:.2f} to {high:.2f})"

    counts = f"{right.sum()}, {(~right).sum()}", f"{(scores[right] > 0.7).mean():.1%}"
    return [name, *counts, area(lambda seen: seen.scores), area(lambda seen: -seen.mean_epistemic)]


def main(data: Path) -> None:
    held_out = read_dataset(data / "tools/train").for_training(0.1)[1]
    photos, empty = (
        read_dataset(data / "tools/test").for_scoring()[1],
        images_under(data / "backgrounds/test"),
    )
    sets = {"Test photos": clean, "Degraded test photos": poor}
    for title, frames in sets.items():
        print(comparison(title, frames(photos), frames(held_out)), end="\n\n", flush=True)
    household = clean(photos_of(data / "household/val", model))
    print(comparison("Household photos", household, clean(held_out)), end="\n\n", flush=True)
    header = ["Photos", "Right, wrong", "Right above 0.7", "AUROC of scores", "AUROC of epistemic"]
    print(
        Table("Parts", header, [telling(title, frames(photos)) for title, frames in sets.items()])
    )
    print(
        "", *evaluation_tables(surehand.evaluate(model, data / "tools/test").as_dict()), sep="\n\n"
    )

    fooled = sum(bool((model.segment(path).scores > 0.7).any()) for path in empty)
    print(f"\n{fooled} of {len(empty)} everyday photos yield a part above 0.7.")
    frames = [(photo, pasted(photo, path)) for photo, path in zip(photos, itertools.cycle(empty))]
    moved = scored(frames, [model.segment(rgb) for _, rgb in frames])
    print(f"With the test tools pasted on them, F is {percent(moved.weighted_f)}.")

    near, everywhere = sum(on_contours(photo, model.segment(photo.path)) for photo in photos)
    aleatoric, epistemic, area = map(percent, near / everywhere)
    print(f"Within 5 px of a true contour: {aleatoric}% of aleatoric and {epistemic}% of epistemic")
    print(f"variance, on {area}% of the area in or near parts.")


if __name__ == "__main__":
    main(data_folder(__doc__))
