"""Keeps what a model knew while it learns something new, without its training data.

A model folder carries a few small labelled scenes of its classes, which are trained on again. The
starting model also labels the things that it knows in the new photos.
"""

import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.datasets.mixture import joined_classes
from surehand.datasets.photos import Part, Rle, decode_mask, encode_mask, encode_window
from surehand.datasets.polygons import union
from surehand.evaluation.loop import relabelled
from surehand.inference.segmenter import Segmenter
from surehand.structures.observations import POSSIBLE_PERSON
from surehand.teaching.coco_writer import ANNOTATIONS_FILE, write_coco
from surehand.utils.images import resized

REHEARSAL_FOLDER = "rehearsal"
SIDE = 448  # pixels
MIN_SCORE = 0.9  # of a part of the starting model's that becomes a label
MAX_OVERLAP = 0.2  # the share of such a part that may lie on a new one


def read_rehearsal(model: Path) -> Dataset | None:
    """The scenes in a model folder, if it has any."""
    labels = model / REHEARSAL_FOLDER / ANNOTATIONS_FILE
    return read_dataset(labels) if labels.exists() else None


def save_rehearsal(sets: Sequence[Dataset], folder: Path, count: int) -> None:
    """Replaces `folder` with small copies of up to `count` training photos from each data set."""
    names, kept = joined_classes(sets)[0], list[LabelledImage]()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for data in sets:
        chosen = _covering(list(dict.fromkeys(data.splits["train"])), count)
        for photo in relabelled(chosen, data.class_names, names):
            kept.append(_small_copy(photo, folder / f"{len(kept):04}.jpg"))
    write_coco(folder, kept, names)


def with_known_parts(
    photo: LabelledImage, model: Segmenter, taught: Collection[int]
) -> LabelledImage:
    """The photo with the parts that `model` finds beside its labels.

    The photo's labels must extend the model's classes, and `taught` are those that its owner
    labels. Sure parts of other classes become labels, and unsure ones are ignored. So is a part of
    a taught class if it belongs to such an object: the handle of a hammer that lies by.
    People are ignored too, or a hand that shows an object would be learned as background.
    """
    seen = model.segment(photo.pixels())
    taken = np.zeros(photo.size, bool)
    for part in photo.parts:
        region, mask = part.window()
        taken[region] |= mask
    free = np.array(
        [(taken[m.region] & m.mask).sum() < MAX_OVERLAP * m.mask.sum() for m in seen.maps], bool
    )
    known = free & ~np.isin(seen.labels, list(taught))
    sure = known & (seen.scores >= MIN_SCORE) & ~seen.unfamiliar
    ignored = free & ~sure & (known | np.isin(seen.objects, seen.objects[sure]))

    def rle(index: int) -> Rle:
        maps = seen.maps[index]
        return encode_window(maps.mask & ~taken[maps.region], maps.region, photo.size)

    first_id = 1 + max((part.object_id or 0 for part in photo.parts), default=0)
    parts = [
        Part(int(seen.labels[i]), rle(i), first_id + int(seen.objects[i]))
        for i in np.flatnonzero(sure).tolist()
    ]
    crowds = [rle(i) for i in np.flatnonzero(ignored).tolist()]
    if (people := (seen.person_map() > POSSIBLE_PERSON) & ~taken).any():
        crowds.append(encode_mask(people))
    return replace(photo, parts=(*photo.parts, *parts), crowds=(*photo.crowds, *crowds))


def _covering(photos: list[LabelledImage], count: int) -> list[LabelledImage]:
    """Each choice favours the classes that are rarest so far. Ties go to the earlier photo."""
    classes = {photo: {part.label for part in photo.parts} for photo in photos}
    chosen, counts = list[LabelledImage](), Counter[int]()
    while classes and len(chosen) < count:
        best = max(classes, key=lambda p: max((1 / (1 + counts[k]) for k in classes[p]), default=0))
        counts.update(classes.pop(best))
        chosen.append(best)
    return chosen


def _small_copy(photo: LabelledImage, path: Path) -> LabelledImage:
    rgb = resized(photo.pixels(), min(SIDE / max(photo.size), 1))
    Image.fromarray(rgb).save(path, quality=80, optimize=True)
    height, width = rgb.shape[:2]

    def small(rle: Rle) -> Rle:
        mask = decode_mask(rle) * np.uint8(255)
        return encode_mask(cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) > 127)

    parts = (replace(part, rle=small(part.rle)) for part in photo.parts)
    visible = tuple(part for part in parts if part.window()[1].size)
    crowds = (small(union(photo.crowds)),) if photo.crowds else ()
    return LabelledImage(path, (height, width), visible, crowds)
