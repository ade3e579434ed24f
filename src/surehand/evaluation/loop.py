"""Running a model over a data set and scoring it, in one process or in many."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from tqdm import tqdm

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.datasets.photos import Part
from surehand.errors import SurehandError
from surehand.evaluation.scores import SCORE_CLASSES, Evaluation, score_photo
from surehand.inference.segmenter import Segmenter
from surehand.metrics.weighted_fmeasure import Edge
from surehand.structures.observations import Observations
from surehand.utils.distributed import gathered, rank, world_size
from surehand.utils.names import class_key

T = TypeVar("T")

Predict = Callable[[LabelledImage], Observations]


def evaluate(
    model: Segmenter,
    data: Dataset | str | os.PathLike[str],
    samples: int | None = None,
    seed: int = 0,
    edge: Edge = "zero",
) -> Evaluation:
    """Scores a model on the data's test split, else its validation split, else all of it."""
    data = data if isinstance(data, Dataset) else read_dataset(data)
    return evaluate_predictor(predictor(model, samples, seed), model.class_names, data, edge)


def predictor(model: Segmenter, samples: int | None, seed: int) -> Predict:
    """The model is handed pixels, and never the labels."""
    return lambda photo: model.segment(photo.pixels(), samples, seed)


def evaluate_predictor(
    predict: Predict, class_names: tuple[str, ...], data: Dataset, edge: Edge = "zero"
) -> Evaluation:
    photos = relabelled(data.for_scoring()[1], data.class_names, class_names)
    scores = over_photos(lambda photo: score_photo(photo, predict(photo), edge), photos)
    return Evaluation(class_names, scores)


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
        replace(photo, parts=tuple(Part(new[part.label], part.rle) for part in photo.parts))
        for photo in photos
    ]


def over_photos(work: Callable[[LabelledImage], T], photos: Sequence[LabelledImage]) -> list[T]:
    """`work` on each photo, in order. Under torchrun, the processes share the photos."""
    own = tqdm(
        photos[rank() :: world_size()], "Scoring", unit="photo", delay=2, disable=rank() > 0 or None
    )
    shards = gathered([work(photo) for photo in own], *SCORE_CLASSES)
    return [shards[i % len(shards)][i // len(shards)] for i in range(len(photos))]
