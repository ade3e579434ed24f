"""Calibrating a model's safe regions on labelled photos."""

import os
from collections.abc import Sequence

import numpy as np

from surehand.datasets import Dataset, read_dataset
from surehand.errors import SurehandError
from surehand.evaluation.loop import over_photos, relabelled
from surehand.grasping.safe_region import (
    DEFAULT_RISK,
    Calibration,
    controlled_threshold,
    graspable_names,
    risk_curve,
)
from surehand.inference.segmenter import Segmenter
from surehand.utils.arrays import Floats
from surehand.utils.names import class_key


def calibrate(
    model: Segmenter,
    data: Dataset | str | os.PathLike[str],
    risk: float = DEFAULT_RISK,
    samples: int | None = None,
    graspable: Sequence[str] | None = None,
) -> Calibration:
    """Uses the test split, else the validation split, else all. The model must not have seen it."""
    if not 0 < risk < 1:
        raise SurehandError(f"The risk is a share between 0 and 1, such as 0.05, not {risk}.")
    names = tuple(graspable or graspable_names(model.class_names))
    if not names or not set(names) <= set(model.class_names[1:]):
        known = ", ".join(model.class_names[1:])
        raise SurehandError(f"Name the classes to grasp with --graspable. The model has: {known}.")
    data = data if isinstance(data, Dataset) else read_dataset(data)
    if data.for_scoring()[0] == "all" and data.fingerprint() in model.trained_on:
        raise SurehandError(
            f"The model was trained on {data.root}, so a promise made from it would not hold. "
            "Give photos that it has not seen."
        )
    photos = data.for_scoring()[1]
    keys = {class_key(name) for name in names}
    labelled = sum(
        any(class_key(data.class_names[p.label]) in keys for p in each.parts) for each in photos
    )
    if labelled < len(photos) / 2:  # an empty photo has no loss, so any threshold would look safe
        raise SurehandError(
            f"Only {labelled} of the {len(photos)} photos in {data.root} have a part labelled "
            f"{' or '.join(names)}. Give photos of the objects to be grasped."
        )
    curves = risk_curves(model, data, samples, names)
    threshold = controlled_threshold(curves, risk)
    return Calibration(
        threshold, risk, model.identity, sum(model.passes_per_member(samples)), names, len(curves)
    )


def risk_curves(
    model: Segmenter, data: Dataset, samples: int | None, graspable: Sequence[str]
) -> Floats:
    photos = relabelled(data.for_scoring()[1], data.class_names, model.class_names)
    return np.array(
        over_photos(
            lambda photo: risk_curve(
                model.segment(photo.pixels(), samples), photo.masks(), photo.labels(), graspable
            ),
            photos,
        )
    )
