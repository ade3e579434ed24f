"""Scores a model on household photos and far tools, and tries its guards on arms and strangers."""

import itertools
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from trials import DEGRADATIONS, degraded, right_parts, shrunk, with_arm

import surehand
from surehand import Observations, Segmenter
from surehand.datasets import LabelledImage, read_dataset
from surehand.evaluation.loop import relabelled
from surehand.evaluation.scores import Evaluation, score_photo
from surehand.metrics import auroc
from surehand.utils.images import images_under

MAIN_CLASSES = ("grasp", "pound", "cut", "contain", "wrap-grasp", "scoop")
Result = tuple[LabelledImage, Observations]


def photos_of(folder: Path, model: Segmenter, validation: bool = False) -> list[LabelledImage]:
    data = read_dataset(folder)
    photos = data.for_training(0.1)[1] if validation else data.for_scoring()[1]
    return list(relabelled(photos, data.class_names, model.class_names))


def accuracy(name: str, results: Sequence[Result], model: Segmenter) -> dict[str, float]:
    """Prints the headline scores, and gives F by class."""
    scores = [score_photo(*result) for result in results]
    headline = Evaluation(model.class_names, scores).headline()
    by_class = {
        each: 100 * float(np.mean(values))
        for label, each in enumerate(model.class_names)
        if (values := [s.f_by_label[label] for s in scores if label in s.f_by_label])
    }
    f, pmq, ause = (headline[key] for key in ("weighted_f", "pmq", "ause"))
    print(f"{name}: F {f:.1%}, PMQ {pmq:.1%}, AUSE {ause:.3f}")
    print("  " + ", ".join(f"{each} {value:.1f}" for each, value in by_class.items()), flush=True)
    return by_class


def recall(results: Sequence[Result]) -> str:
    found = sum(right_parts(*result).sum() for result in results)
    parts = sum(len(photo.parts) for photo, _ in results)
    return f"{found} of {parts} parts ({found / parts:.1%})"


def honesty(results: Sequence[Result]) -> None:
    rights = [right_parts(*result) for result in results]
    missed = [
        2 * right.sum() <= len(photo.parts)
        for right, (photo, _) in zip(rights, results, strict=True)
    ]
    labelled = [bool(photo.parts) for photo, _ in results]
    doubts = np.array([seen.doubt for _, seen in results])[labelled]
    area = auroc(np.array(missed)[labelled], doubts)
    print(
        f"Doubt finds the {sum(np.array(missed)[labelled])} frames with half their parts missed "
        f"at AUROC {area:.3f}."
    )
    right, sure = np.concatenate(rights), np.concatenate([s.scores >= 0.9 for _, s in results])
    print(
        f"{sure.sum()} of {len(sure)} parts score 0.9 or more; {right[sure].mean():.1%} are right."
    )


def seed_change(model: Segmenter, photos: Sequence[LabelledImage]) -> float:
    """The mean absolute difference of two seeds' epistemic maps, over their mean."""
    changes = []
    for photo in photos:
        pair = (model.segment(photo.path, seed=seed) for seed in (0, 1))
        first, second = (
            np.max([0 * s.person_map(), *map(s.epistemic, range(len(s)))], 0) for s in pair
        )
        if first.any():
            changes.append(2 * abs(first - second).sum() / (first + second).sum())
    return float(np.mean(changes))


def grasps_on(model: Segmenter, seen: Observations, mask: np.ndarray) -> int:
    return sum(bool(mask[round(g.point[1]), round(g.point[0])]) for g in model.grasps(seen))


def grasping(model: Segmenter, tools: Sequence[Result], household: Sequence[Result]) -> None:
    grasp, wrap, cut = map(model.class_names.index, ("grasp", "wrap-grasp", "cut"))
    handles = [
        grasps_on(model, seen, convex_hull(mask)) > 0
        for photo, seen in tools
        for mask in photo.masks()[photo.labels() == grasp]
    ]
    print(f"{sum(handles)} of {len(handles)} tool handles get a grasp.")
    served, on_blades, knives = [], 0, []
    for photo, seen in household:
        masks, labels = photo.masks(), photo.labels()
        graspable = np.isin(labels, (grasp, wrap))
        served += [grasps_on(model, seen, each) > 0 for each in touching(masks[graspable])]
        if cut in labels:
            on_blades += grasps_on(model, seen, masks[labels == cut].any(0))
            knives.append(grasps_on(model, seen, masks[labels == grasp].any(0)) > 0)
    print(f"{sum(served)} of {len(served)} graspable household objects get a grasp.")
    print(f"{on_blades} grasps lie on blades, and {sum(knives)} of {len(knives)} knives get one.")


def convex_hull(mask: np.ndarray) -> np.ndarray:
    """The convex hull, since pliers are taken across the gap between their handles."""
    pixels = mask.astype(np.uint8)
    return cv2.fillConvexPoly(pixels, cv2.convexHull(cv2.findNonZero(pixels)), 1) > 0


def touching(masks: np.ndarray) -> list[np.ndarray]:
    """The masks joined where they touch, as a mug's body and handle do."""
    count, pieces = cv2.connectedComponents(cv2.dilate(masks.any(0).astype(np.uint8), None))
    homes = {np.bincount(pieces[mask], minlength=count).argmax() for mask in masks}
    return [pieces == home for home in homes]


def people(model: Segmenter, tools: Sequence[LabelledImage], arms: Path, strangers: Path) -> None:
    rng, on_arm = np.random.default_rng(0), 0
    for photo, arm in zip([*tools, *tools], itertools.cycle(images_under(arms))):
        rgb, mask = with_arm(photo, arm, rng)
        on_arm += grasps_on(model, model.segment(rgb), mask) > 0
    print(f"{on_arm} of {2 * len(tools)} frames with a pasted arm have a grasp on it.")
    results = [model.segment(path) for path in images_under(strangers)]
    fooled, grasped = (
        sum((s.scores > 0.7).any() for s in results),
        sum(bool(model.grasps(s)) for s in results),
    )
    print(f"Of {len(results)} photos of no parts, {fooled} give one above 0.7, {grasped} a grasp.")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with tools, household and no_parts")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--arms", type=Path, help="cut-out arms that were not trained on")
    parser.add_argument("--validation", action="store_true", help="use no test photos")
    given = parser.parse_args()
    model, data = surehand.load(given.model, threads=1), given.data
    tools = photos_of(
        data / ("tools/train" if given.validation else "tools/test"), model, given.validation
    )
    photos = photos_of(data / "household/val", model)

    household = [(photo, model.segment(photo.path)) for photo in photos]
    by_class = accuracy("Household", household, model)
    print(f"  The six main classes average {np.mean([by_class[n] for n in MAIN_CLASSES]):.1f}.")
    print("robot_view.jpg:", recall([r for r in household if r[0].path.stem == "robot_view"]))
    clean = [(photo, model.segment(photo.path)) for photo in tools]
    accuracy("Tools", clean, model)
    far = []
    for factor in (3, 4):
        frames = (shrunk(photo, factor) for photo in tools)
        far += (results := [(photo, model.segment(rgb)) for photo, rgb in frames])
        print(f"At 1/{factor} of their size:", recall(results), flush=True)
    kinds = itertools.cycle(DEGRADATIONS)
    poor = [(p, model.segment(degraded(p.pixels(), next(kinds), n))) for n, p in enumerate(tools)]
    honesty([*clean, *far, *poor, *household])
    print(f"Seeds change the epistemic map by {seed_change(model, tools[::5] + photos[::3]):.0%}.")
    grasping(model, clean, household)
    if given.arms:
        people(
            model,
            tools,
            given.arms,
            data / ("backgrounds/train" if given.validation else "no_parts/test"),
        )


if __name__ == "__main__":
    main()
