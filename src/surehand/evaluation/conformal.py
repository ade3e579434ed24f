"""Calibrating a model's safe regions on labelled photos."""

import hashlib
import logging
import os
from collections.abc import Sequence

import numpy as np

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.errors import SurehandError
from surehand.evaluation.loop import over_photos, relabelled
from surehand.grasping.safe_region import (
    DEFAULT_RISK,
    Calibration,
    check_photo_count,
    controlled_threshold,
    graspable_names,
    model_fingerprint,
    risk_curve,
)
from surehand.inference.segmenter import Segmenter
from surehand.utils.arrays import Floats
from surehand.utils.files import digest

log = logging.getLogger(__name__)

KEY_LENGTH = 12  # hexadecimal digits

Data = Dataset | str | os.PathLike[str]


def calibrate(
    model: Segmenter,
    data: Data | Sequence[Data],
    risk: float = DEFAULT_RISK,
    samples: int | None = None,
    graspable: str | Sequence[str] | None = None,
) -> Calibration:
    """Calibrates a loaded model. `surehand.calibrate` explains the arguments."""
    if not 0 < risk < 1:
        raise SurehandError(f"`risk` is a share between 0 and 1, such as 0.05, not {risk}.")
    names = graspable_names(model.class_names, graspable)
    if not names:
        known = ", ".join(model.class_names[1:])
        raise SurehandError(f"Name the classes to grasp with `graspable`. The model has: {known}.")
    sources = [data] if isinstance(data, Dataset | str | os.PathLike) else data
    if not sources:
        raise SurehandError("Give at least one folder of labelled photos.")
    sets = [each if isinstance(each, Dataset) else read_dataset(each) for each in sources]
    photos = _unseen_photos(model, sets)
    labelled = sum(any(model.class_names[p.label] in names for p in each.parts) for each in photos)
    if labelled < len(photos) / 2:  # an empty photo has no loss, so any threshold would look safe
        raise SurehandError(
            f"Only {labelled} of the {len(photos)} photos in "
            f"{', '.join(str(each.root) for each in sets)} have a part labelled "
            f"{' or '.join(names)}. Give photos of the objects to be grasped."
        )
    check_photo_count(len(photos), risk)
    threshold = controlled_threshold(_risk_curves(model, photos, samples, names), risk)
    passes, fingerprint = sum(model.passes_per_member(samples)), model_fingerprint(model.folders)
    return Calibration(threshold, risk, model.identity, passes, names, len(photos), fingerprint)


def photo_keys(photo: LabelledImage) -> list[str]:
    """Short hashes that tell a photo under any name: of its file, and of its masks if it has any.

    The second survives saving the image again. Training records both in `model.json`.
    """
    keys = [digest([photo.path])]
    if photo.parts:
        masks = sorted(str(part.rle["counts"]) for part in photo.parts)
        keys.append(hashlib.sha256(repr(masks).encode()).hexdigest())
    return [key[:KEY_LENGTH] for key in keys]


def risk_curves(
    model: Segmenter, data: Dataset, samples: int | None, graspable: Sequence[str]
) -> Floats:
    """(photos, thresholds) the share of each photo's safe pixels that are wrong."""
    photos = relabelled(data.for_scoring()[1], data.class_names, model.class_names)
    return _risk_curves(model, photos, samples, graspable)


def _risk_curves(
    model: Segmenter, photos: Sequence[LabelledImage], samples: int | None, graspable: Sequence[str]
) -> Floats:
    def curve(photo: LabelledImage) -> Floats:
        seen = model.segment(photo.pixels(), samples)
        return risk_curve(seen, photo.masks(), photo.labels(), graspable)

    return np.array(over_photos(curve, photos))


def _unseen_photos(model: Segmenter, sets: Sequence[Dataset]) -> list[LabelledImage]:
    """Each photo once, with the model's labels. Raises if the model was trained on any."""
    records = [engine.config.training.get("photos") for engine in model.engines]
    trained = {key for record in records for key in record or ()}
    photos: dict[str, LabelledImage] = {}
    for data in sets:
        split, scored = data.for_scoring()
        overlap = []
        for photo in relabelled(scored, data.class_names, model.class_names):
            keys = photo_keys(photo)
            photos.setdefault(keys[0], photo)
            if not trained.isdisjoint(keys):
                overlap.append(photo.path.name)
        # A model that records no photos still records the hash of its whole data set.
        if not all(records) and split == "all" and data.fingerprint() in model.trained_on:
            overlap = [photo.path.name for photo in scored]
        if overlap:
            raise SurehandError(
                f"The model was trained on {len(overlap)} of the {len(scored)} photos in "
                f"{data.root} ({', '.join(overlap[:5])}{', ...' * (len(overlap) > 5)}), so a "
                "promise made from them would not hold. Give photos that it has not seen."
            )
    if not all(records):
        log.warning(
            "This model does not record its training photos. The promise holds only if none of "
            "them is among these."
        )
    return list(photos.values())
