"""The photos that people labelled: their classes, and which of them are kept back for scoring."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from surehand.datasets import Dataset, LabelledImage
from surehand.datasets.mixture import joined_classes
from surehand.evaluation.conformal import photo_keys
from surehand.evaluation.loop import relabelled

HELD_OUT_SHARE = 0.2
# The default risk of 5% can be promised from 19 photos, but only if none of them has any error.
CALIBRATION_PHOTOS = 25


def with_corrections(data: Dataset, corrected: Sequence[Dataset]) -> Dataset:
    """The data set, with the photos of the corrected drafts among those to train on."""
    names, ids = joined_classes([data, *corrected])
    added = [
        photo
        for each in corrected
        for photos in each.splits.values()
        for photo in relabelled(photos, each.class_names, names)
    ]
    splits = data.splits | {"train": data.splits.get("train", []) + added}
    return replace(data, class_names=names, category_ids=ids, splits=splits)


def file_key(path: Path) -> str:
    """Tells an image file under any name, as training records it."""
    return photo_keys(LabelledImage(path, (0, 0)))[0]


def photo_counts(photos: Sequence[LabelledImage]) -> Counter[int]:
    """How many of the photos show each class."""
    return Counter(label for photo in photos for label in {part.label for part in photo.parts})


def hold_out(
    data: Dataset, keys: Mapping[LabelledImage, str], seen: Collection[str]
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """The photos to train on, and those to score and calibrate on.

    The data's own validation and test photos are held out, or else a fifth of all. That rises to
    what a calibration needs once as many are left to train on. A photo whose key is in `seen` has
    been trained on before, so it is never held out.
    """
    groups: dict[object, list[LabelledImage]] = {}
    for photo in data.splits["train"]:
        groups.setdefault(photo.path if photo.group is None else photo.group, []).append(photo)
    own = [photo for split in ("validation", "test") for photo in data.splits.get(split, [])]
    held_out = [photo for photo in own if keys[photo] not in seen]
    wanted = 0 if held_out else int(HELD_OUT_SHARE * len(keys))
    if len(keys) >= 2 * CALIBRATION_PHOTOS:
        wanted = max(wanted, CALIBRATION_PHOTOS)

    # A class keeps most of its photos while they are few, and a third of them in any case.
    totals = photo_counts(data.splits["train"])
    spare = Counter({k: (n - 1) // 2 if n < 12 else 2 * n // 3 for k, n in totals.items()})
    for group in sorted(groups.values(), key=lambda g: (not photo_counts(g), keys[g[0]])):
        unseen = all(keys[photo] not in seen for photo in group)
        if unseen and len(held_out) + len(group) <= wanted and photo_counts(group) <= spare:
            held_out += group
            spare -= photo_counts(group)
    kept_back = {keys[photo] for photo in held_out}
    return [photo for photo in data.splits["train"] if keys[photo] not in kept_back], held_out


def photos_to_calibrate(training: int, held_out: int) -> int:
    """How many more photos must be labelled before there is a calibration."""
    if held_out >= CALIBRATION_PHOTOS:
        return 0
    return max(CALIBRATION_PHOTOS - held_out, 2 * CALIBRATION_PHOTOS - training - held_out)
