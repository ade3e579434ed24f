"""Running a model over a data set and scoring it, in one process or in many."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from tqdm import tqdm

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.errors import SurehandError
from surehand.evaluation.average_precision import ranked_matches
from surehand.evaluation.outcomes import match_grasps
from surehand.evaluation.results_reader import Results
from surehand.evaluation.scores import SCORE_CLASSES, Evaluation, PhotoScore, score_photo
from surehand.inference.segmenter import Segmenter
from surehand.metrics.weighted_fmeasure import Edge
from surehand.utils.distributed import gathered, rank, world_size
from surehand.utils.names import class_key

log = logging.getLogger(__name__)


def evaluate(
    model: Segmenter,
    data: Dataset | str | os.PathLike[str],
    samples: int | None = None,
    seed: int = 0,
    edge: Edge = "zero",
    baseline: bool = True,
) -> Evaluation:
    """Scores a loaded model. `surehand.evaluate` explains the arguments."""
    data = data if isinstance(data, Dataset) else read_dataset(data)
    photos = _scored_photos(data, model.class_names)
    graspable = [label for label, name in enumerate(model.class_names) if name in model.graspable]
    members = model.passes_per_member(samples)
    compares = baseline and max(members) > 1

    def work(photo: LabelledImage) -> tuple[PhotoScore, PhotoScore | None]:
        pixels = photo.pixels()  # the model is handed these, and never the labels
        seen = model.segment(pixels, samples, seed)
        score = score_photo(photo, seen, edge)
        if graspable:
            score = replace(score, grasps=match_grasps(photo, model.grasps(seen), graspable))
        off = score_photo(photo, model.segment(pixels, len(members)), edge) if compares else None
        return score, off

    sampled, plain = zip(*over_photos(work, photos), strict=True)
    rival = Evaluation(model.class_names, plain) if compares else None
    return _noting_silence(Evaluation(model.class_names, sampled, rival))


def evaluate_results(results: Results, data: Dataset, edge: Edge = "zero") -> Evaluation:
    """Scores another model's detections. Average precision ranks them all, the weak ones too."""

    def work(photo: LabelledImage) -> PhotoScore:
        score = score_photo(photo, results.observations(photo), edge)
        return replace(score, ranked=ranked_matches(photo, results.found[photo.path]))

    scores = over_photos(work, _scored_photos(data, results.class_names))
    return _noting_silence(Evaluation(results.class_names, scores))


def _scored_photos(data: Dataset, class_names: Sequence[str]) -> list[LabelledImage]:
    split, photos = data.for_scoring()
    if not any(photo.parts for photo in photos):
        which = "photos" if split == "all" else f"{split} photos"
        crowds = " All their regions are marked as crowds." * any(photo.crowds for photo in photos)
        log.warning(
            "The %s of %s have no labelled part, so only false parts are counted.%s",
            *(which, data.root, crowds),
        )
    return relabelled(photos, data.class_names, class_names)


def _noting_silence(evaluation: Evaluation) -> Evaluation:
    if evaluation.quality.fn and not any(each.outcome.labels for each in evaluation.photos):
        log.warning("No part was predicted in any photo, so all count as missed.")
    return evaluation


def relabelled(
    photos: Sequence[LabelledImage], names: Sequence[str], known: Sequence[str]
) -> list[LabelledImage]:
    """The photos, with labels that index `known` instead of `names`."""
    places = {class_key(name): label for label, name in enumerate(known)}
    used = sorted({part.label for photo in photos for part in photo.parts})
    if unknown := [names[label] for label in used if class_key(names[label]) not in places]:
        raise SurehandError(
            f"The data has classes that the model does not know: {', '.join(unknown)}. "
            f"It knows {', '.join(known[1:])}. Rename them, or train a model on this data."
        )
    new = {label: places[class_key(names[label])] for label in used}
    return [
        replace(photo, parts=tuple(replace(p, label=new[p.label]) for p in photo.parts))
        for photo in photos
    ]


def over_photos[T](work: Callable[[LabelledImage], T], photos: Sequence[LabelledImage]) -> list[T]:
    """`work` on each photo, in order. Under torchrun, the processes share the photos."""
    own = tqdm(
        photos[rank() :: world_size()], "Scoring", unit="photo", delay=2, disable=rank() > 0 or None
    )
    shards = gathered([work(photo) for photo in own], *SCORE_CLASSES)
    return [shards[i % len(shards)][i // len(shards)] for i in range(len(photos))]
