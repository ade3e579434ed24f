"""What every data format is read into."""

import hashlib
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surehand.errors import SurehandError
from surehand.structures.boxes import Region
from surehand.utils.arrays import Bools, Ints, Pixels
from surehand.utils.images import read_image

Rle = dict[str, Any]  # COCO run-length code: {"size": [height, width], "counts": str}


def encode_mask(mask: Bools) -> Rle:
    return encode_window(mask, (slice(0, None), slice(0, None)), (mask.shape[0], mask.shape[1]))


def encode_window(mask: Bools, region: Region, size: tuple[int, int]) -> Rle:
    """The code of a frame that is empty but for `mask` at `region`. The frame is never built."""
    columns, rows = np.divmod(
        np.flatnonzero(np.diff(mask.T, prepend=False, append=False)), len(mask) + 1
    )
    changes, repeats = np.unique(
        (columns + region[1].start) * size[0] + rows + region[0].start, return_counts=True
    )
    # A run that ends one column and starts the next is one run.
    edges = changes[(repeats == 1) & (changes < size[0] * size[1])]
    runs = np.diff(edges, prepend=0, append=size[0] * size[1]).tolist()
    return as_text(coco_mask.frPyObjects({"size": size, "counts": runs}, *size))


def as_text(rle: Rle) -> Rle:
    """pycocotools gives counts as bytes, which JSON cannot hold."""
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode("ascii")}


def decode_mask(rle: Rle) -> Bools:
    return np.ascontiguousarray(coco_mask.decode(rle)).view(np.bool_)


@dataclass(frozen=True)
class Part:
    label: int  # index into the data set's class names
    rle: Rle


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A labelled image. Its pixels stay on disk, and its masks encoded, until asked for."""

    path: Path
    size: tuple[int, int]  # height, width
    parts: tuple[Part, ...] = ()
    crowds: tuple[Rle, ...] = ()  # regions that are neither part nor background
    group: str | None = None  # look-alike photos share one, and stay on one side of a split
    image_id: int | str | None = None
    exif: bool = True

    def pixels(self) -> Pixels:
        return read_image(self.path, self.exif)

    def masks(self) -> Bools:
        """(G, H, W), one for each part."""
        masks = [decode_mask(part.rle) for part in self.parts]
        return np.array(masks, bool).reshape(len(masks), *self.size)

    def labels(self) -> Ints:
        return np.array([part.label for part in self.parts], np.int64)

    def ignored(self) -> Bools | None:
        """(H, W), true in crowd regions; None if there are none."""
        return decode_mask(coco_mask.merge(list(self.crowds))) if self.crowds else None


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    class_names: tuple[str, ...]  # index 0 is "background"
    category_ids: tuple[int, ...]  # the data's own id for each class after the background
    splits: dict[str, list[LabelledImage]]  # any of "train", "validation" and "test"
    skipped: list[str] = field(default_factory=list)  # what was left out, and why
    unused: dict[int, str] = field(default_factory=dict)  # declared classes with no parts, by id

    def fingerprint(self) -> str:
        """A short hash of the file names, labels and splits."""
        digest = hashlib.sha256(repr(self.class_names).encode())
        for split, photos in sorted(self.splits.items()):
            for photo in photos:
                masks = [(part.label, part.rle["counts"]) for part in photo.parts]
                digest.update(repr((split, photo.path.name, masks)).encode())
        return digest.hexdigest()[:16]

    def for_scoring(self) -> tuple[str, list[LabelledImage]]:
        """The test split, else the validation split, else all; with its name."""
        for name in ("test", "validation"):
            if self.splits.get(name):
                return name, self.splits[name]
        return "all", self.splits["train"]

    def for_training(
        self, validation_share: float
    ) -> tuple[list[LabelledImage], list[LabelledImage]]:
        """Training and validation photos. Without a validation split, whole groups are held out.

        A share of 0 trains on the validation split too, if a test split is left for scoring.
        """
        photos = self.splits.get("train", [])
        if not any(photo.parts for photo in photos):
            raise SurehandError(f"{self.root} has no labelled parts to train on.")
        if own := self.splits.get("validation"):
            spare = validation_share == 0 and self.splits.get("test")
            return (photos + own, []) if spare else (photos, own)
        groups: dict[object, list[LabelledImage]] = {}
        for photo in photos:
            groups.setdefault(photo.path if photo.group is None else photo.group, []).append(photo)
        order = list(groups.values())
        random.Random(0).shuffle(order)  # fixed, so that runs with other seeds stay comparable
        held_out: set[LabelledImage] = set()
        for group in order:
            if len(held_out) + len(group) <= round(validation_share * len(photos)):
                held_out.update(group)
        return [p for p in photos if p not in held_out], [p for p in photos if p in held_out]
