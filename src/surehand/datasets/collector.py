"""What the readers of all formats share: splits, size checks, class numbering and skip notes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pycocotools import mask as coco_mask

from surehand.datasets.photos import Dataset, LabelledImage, Part, Rle
from surehand.errors import SurehandError
from surehand.utils.images import image_size
from surehand.utils.names import class_key

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


def split_named_by(relative: Path) -> str | None:
    """The split that a path such as `valid/a.json` or `instances_val2017.json` belongs to."""
    words = re.findall("[a-z]+", str(relative).lower())
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)


class Collector:
    def __init__(self, root: Path, exif: bool) -> None:
        self.root, self.exif = root, exif
        self.skipped: list[str] = []
        self._classes: dict[str, tuple[str, int | None]] = {}  # by key: name and category id
        self._photos: list[tuple[str | None, LabelledImage, list[tuple[str, Rle]]]] = []

    def declare(self, name: str, category_id: int | None = None) -> None:
        self._classes.setdefault(class_key(name), (name, category_id))

    def photo(
        self, path: Path, labelled_size: tuple[int, int] | None = None
    ) -> LabelledImage | None:
        """A photo without parts, once its file is there and has the size its labels assume."""
        if not path.is_file():
            self.skipped.append(f"{path}: the image is missing")
            return None
        size = image_size(path, self.exif)
        if labelled_size not in (None, size):
            assert labelled_size is not None
            advice = "Label the image at its present size."
            if labelled_size == size[::-1]:
                flag = "try --ignore-exif" if self.exif else "leave out --ignore-exif"
                advice = f"The labels may assume another EXIF rotation: {flag}."
            raise SurehandError(
                f"{path} is {size[1]}x{size[0]}, but its labels are for "
                f"{labelled_size[1]}x{labelled_size[0]}. {advice}"
            )
        return LabelledImage(path, size, exif=self.exif)

    def add(
        self, split: str | None, photo: LabelledImage, parts: Iterable[tuple[str, Rle, str]]
    ) -> None:
        """Adds a photo with its parts, each a class name, a mask and where it was written."""
        kept = []
        for name, rle, source in parts:
            if class_key(name).strip("_") == "background":
                self.skipped.append(f"{source}: it labels the background")
            elif not coco_mask.area(rle):
                self.skipped.append(f"{source}: its mask is empty")
            else:
                self.declare(name)
                kept.append((class_key(name), rle))
        self._photos.append((split, photo, kept))

    def dataset(self, format: str) -> Dataset:
        """Numbers the classes that have parts. Photos of no split train, unless others do."""
        if any(split == "train" for split, _, _ in self._photos):
            strays = [photo for split, photo, _ in self._photos if split is None]
            self.skipped += [
                f"{photo.path}: it is in no train, val or test split" for photo in strays
            ]
            self._photos = [entry for entry in self._photos if entry[0]]
        if not self._photos:
            first = f" {self.skipped[0]}." if self.skipped else ""
            raise SurehandError(
                f"{self.root} is in {format} format but has no usable photo.{first}"
            )
        used = {key for _, _, parts in self._photos for key, _ in parts}
        # Classes without ids go by name, so that the order of files cannot change them.
        order = sorted(
            used, key=lambda key: (self._classes[key][1] is None, self._classes[key][1], key)
        )
        labels = {key: label for label, key in enumerate(order, 1)}
        ids = [self._classes[key][1] for key in order]
        splits: dict[str, list[LabelledImage]] = {}
        for split, photo, parts in self._photos:
            numbered = tuple(Part(labels[key], rle) for key, rle in parts)
            splits.setdefault(split or "train", []).append(replace(photo, parts=numbered))
        return Dataset(
            self.root,
            format,
            ("background", *(self._classes[key][0] for key in order)),
            tuple(label if own is None else own for label, own in enumerate(ids, 1)),
            splits,
            self.skipped,
            {
                own: name
                for key, (name, own) in self._classes.items()
                if key not in used and own is not None
            },
        )
