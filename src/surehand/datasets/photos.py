"""What every data format is read into."""

import base64
import hashlib
import io
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surehand.errors import SurehandError
from surehand.structures.boxes import Region
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Bools, Ints, Pixels
from surehand.utils.files import read_json
from surehand.utils.images import decode_image, read_image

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
    return encode_runs(np.diff(edges, prepend=0, append=size[0] * size[1]).tolist(), size)


def encode_runs(runs: list[int], size: tuple[int, int]) -> Rle:
    """From run lengths down the columns, which start with a run outside the mask."""
    return as_text(coco_mask.frPyObjects({"size": size, "counts": runs}, *size))


def as_text(rle: Rle) -> Rle:
    """pycocotools gives counts as bytes, which JSON cannot hold."""
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode("ascii")}


def decode_mask(rle: Rle) -> Bools:
    return np.ascontiguousarray(coco_mask.decode(rle)).view(np.bool_)


def decode_window(rle: Rle) -> tuple[Region, Bools]:
    """The rows and columns that a mask spans, and the mask (h, w) there."""
    x, y, width, height = map(int, coco_mask.toBbox(rle))
    rows = rle["size"][0]
    ends = decode_runs(rle["counts"]).cumsum().clip(x * rows, (x + width) * rows)
    columns = np.repeat(np.arange(len(ends)) % 2 == 1, np.diff(ends, prepend=x * rows))
    mask = columns.reshape(width, rows)[:, y : y + height].T.copy()
    return (slice(y, y + height), slice(x, x + width)), mask


def decode_runs(counts: str) -> Ints:
    """A COCO string's run lengths: signed, 5 bits a character, and relative from the fourth on."""
    codes = np.frombuffer(counts.encode("ascii"), np.uint8).astype(np.int64) - 48
    last = np.flatnonzero(codes & 32 == 0)  # each number's last character
    lengths = np.diff(last, prepend=-1)
    if not len(last) or lengths.sum() != len(codes) or lengths.max() > 7:
        raise ValueError("its run lengths are not in COCO's code")
    first = last - lengths + 1
    shifts = 5 * (np.arange(len(codes)) - first.repeat(lengths))
    runs = np.add.reduceat((codes & 31) << shifts, first) - ((codes[last] >> 4 & 1) << 5 * lengths)
    for start in (1, 2):
        runs[start::2] = runs[start::2].cumsum()
    return runs


def embedded_image(content: Mapping[str, Any]) -> bytes:
    """The image file that a labelme file holds as base64, with or without a `data:` prefix."""
    return base64.b64decode(content["imageData"].rpartition(",")[2])


@dataclass(frozen=True)
class Part:
    """One labelled instance.

    Attributes:
        label: An index into the data set's class names.
        rle: Its mask, run-length encoded as in COCO.
        object_id: Equal for the parts of one object in a photo, or None if the labels do not say.
    """

    label: int
    rle: Rle
    object_id: int | None = None

    def window(self) -> tuple[Region, Bools]:
        """The rows and columns that the part spans, and its mask (h, w) there."""
        return decode_window(self.rle)


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A labelled image. Its pixels stay on disk, and its masks encoded, until asked for.

    Attributes:
        path: The image file, or the labelme file that holds the only copy of the image.
        size: Height and width in pixels.
        parts: Its labelled instances.
        crowds: Regions that count as neither part nor background.
        group: Look-alike photos share one, and stay on one side of a split.
        image_id: Its id in a COCO file.
        exif: Whether its EXIF tag turns it.
        categories: The class name for each id that its label file declares.
    """

    path: Path
    size: tuple[int, int]
    parts: tuple[Part, ...] = ()
    crowds: tuple[Rle, ...] = ()
    group: str | None = None
    image_id: int | str | None = None
    exif: bool = True
    categories: Mapping[int, str] = field(default_factory=dict, repr=False)

    def pixels(self) -> Pixels:
        """(H, W, 3) uint8 RGB."""
        if self.path.suffix.lower() == ".json":
            file = io.BytesIO(embedded_image(read_json(self.path)))
            return decode_image(file, f"{self.path}, imageData", self.exif)
        return read_image(self.path, self.exif)

    def masks(self) -> Bools:
        """(G, H, W), one for each part. On large photos, `Part.window` needs far less memory."""
        masks = np.zeros((len(self.parts), *self.size), bool)
        for frame, part in zip(masks, self.parts, strict=True):
            region, mask = part.window()
            frame[region] = mask
        return masks

    def labels(self) -> Ints:
        return np.array([part.label for part in self.parts], np.int64)

    def label_map(self, crowd: int = 0) -> Ints:
        """(H, W) labels, and `crowd` in the rest of crowd regions. Smaller parts are on top."""
        labels = np.zeros(self.size, np.int16)
        if crowd and (ignored := self.ignored()) is not None:
            labels[ignored] = crowd
        for part in sorted(self.parts, key=lambda part: -int(coco_mask.area(part.rle))):
            region, mask = part.window()
            labels[region][mask] = part.label
        return labels

    def ignored(self) -> Bools | None:
        """(H, W), true in crowd regions; None if there are none."""
        return decode_mask(coco_mask.merge(list(self.crowds))) if self.crowds else None


@dataclass(frozen=True)
class Dataset:
    """Labelled photos, as `read_dataset` found them.

    Attributes:
        root: The folder that was read.
        format: The name of its format, or of several.
        class_names: K + 1 names. Index 0 is "background".
        category_ids: The data's own id for each of the K classes.
        splits: The photos of any of "train", "validation" and "test".
        skipped: The labels and photos that were left out, each with the reason.
        notes: Choices that were made in reading it, and that its owner should know of.
        unlabelled: The photos in the folder that have no labels.
    """

    root: Path
    format: str
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...]
    splits: dict[str, list[LabelledImage]]
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)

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

    @checks_arguments
    def for_training(
        self, validation_share: float
    ) -> tuple[list[LabelledImage], list[LabelledImage]]:
        """Training and validation photos. Without a validation split, whole groups are held out.

        A share of 0 trains on the validation split too, if a test split is left for scoring.
        """
        photos = self.splits.get("train", [])
        if not any(photo.parts for photo in photos):
            cause = ""
            if any(photo.crowds for photo in photos):
                cause = " All its masks are regions to ignore. Set iscrowd to 0 on the parts."
            elif not photos:
                cause = (
                    f" All its photos are in the {' and '.join(self.splits)} split. "
                    "Add a train split, or rename this one."
                )
            raise SurehandError(f"{self.root} has no labelled parts to train on.{cause}")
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
