"""What the readers of all formats share: size checks, repeats, class numbering and notes."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from pycocotools import mask as coco_mask

from surehand.datasets.photos import Dataset, LabelledImage, Part, Rle
from surehand.datasets.splits import SplitHint, Strength, accepted_splits
from surehand.errors import SurehandError
from surehand.structures.detections import MAX_CLASSES
from surehand.utils.arrays import Pixels
from surehand.utils.images import image_size
from surehand.utils.names import class_key

MAX_PARTS = 10_000  # in one photo
IGNORE = "__ignore__"  # labelme's name for a region that does not count
BOX_ONLY = "it is a box, not a mask"
SPLIT_ORDER = ("train", "validation", "test", None)  # a repeated photo stays in the earliest


class Label(NamedTuple):
    """One mask, as a reader found it."""

    name: str
    rle: Rle
    source: str  # the file, and the place in it
    category_id: int | None = None
    object_id: int | None = None
    is_crowd: bool = False


@dataclass
class _Entry:
    photo: LabelledImage
    labels: list[Label]
    file: Path  # of its labels
    format: str
    hint: SplitHint
    split: str | None = None


class Collector:
    """Takes the readers' photos, and makes one data set of them."""

    def __init__(self, root: Path, exif: bool, partly_labelled: bool = False) -> None:
        self.root, self.exif, self.partly_labelled = root, exif, partly_labelled
        self.skipped: list[str] = []
        self.notes: list[str] = []
        self.formats: list[str] = []  # of the label files that were found
        self.labelled: set[str] = set()  # the real paths of the photos that have labels
        self._entries: list[_Entry] = []
        self._spellings: dict[str, str] = {}  # by class key

    def begin(self, format: str, categories: Mapping[int, str] | None = None) -> None:
        """Starts on a file of labels, which may declare its classes."""
        check_limit(len(categories or ()), MAX_CLASSES, "classes")
        self.formats.append(format)
        for name in (categories or {}).values():
            self._spellings.setdefault(class_key(name), name)

    def photo(
        self, path: Path, labelled_size: tuple[int, int] | None = None
    ) -> LabelledImage | None:
        """A photo without parts, once its file is there and has the size its labels assume."""
        if not os.path.isfile(path):  # noqa: PTH113, as `Path.is_file` raises on too long a name
            self.skipped.append(f"{path}: the image is missing")
            return None
        size = image_size(path, self.exif)
        if labelled_size is not None and labelled_size != size:
            advice = "Label the image at its present size."
            if labelled_size == size[::-1]:
                choice = "try `exif=False`" if self.exif else "leave out `exif=False`"
                advice = f"The labels may assume another EXIF rotation: {choice}."
            raise SurehandError(
                f"{path} is {size[1]}x{size[0]}, but its labels are for "
                f"{labelled_size[1]}x{labelled_size[0]}. {advice}"
            )
        return LabelledImage(path, size, exif=self.exif)

    def add(
        self, photo: LabelledImage, labels: Iterable[Label], file: Path, hint: SplitHint
    ) -> None:
        """Adds a photo with the labels that `file` gives it."""
        parts: dict[tuple[object, ...], Label] = {}
        crowds = []
        for label in labels:
            key = class_key(label.name)
            identity = (key, label.category_id, label.rle["counts"])
            if not coco_mask.area(label.rle):
                self.skipped.append(f"{label.source}: its mask is empty")
            elif label.is_crowd or key == IGNORE:
                crowds.append(label.rle)
            elif key.strip("_") == "background":
                self.skipped.append(f"{label.source}: it labels the background")
            elif identity in parts:
                self.skipped.append(f"{label.source}: it repeats another part exactly")
            else:
                self._spellings.setdefault(key, label.name)
                parts[identity] = label._replace(name=key)
        photo = replace(photo, crowds=tuple(crowds))
        self._entries.append(_Entry(photo, list(parts.values()), file, self.formats[-1], hint))
        self.labelled.add(os.path.realpath(photo.path))

    def dataset(self) -> Dataset:
        """Numbers the classes that have parts. Photos of no split train, unless others do."""
        self._assign_splits()
        entries = self._without_repeats()
        # Where labelling goes on, new labels arrive outside the splits.
        if any(entry.split == "train" for entry in entries) and not self.partly_labelled:
            strays = [entry.photo.path for entry in entries if entry.split is None]
            self.skipped += [f"{path}: it is in no train, val or test split" for path in strays]
            entries = [entry for entry in entries if entry.split]
        format = " and ".join(dict.fromkeys(self.formats))
        if not any(entry.labels for entry in entries):
            self._refuse_boxes()
        if not entries:
            first = f" {self.skipped[0]}." if self.skipped else ""
            raise SurehandError(
                f"{self.root} is in {format} format but has no usable photo.{first}"
            )
        ids = self._category_ids(entries)
        numbers = {key: number for number, key in enumerate(ids, 1)}
        names = {own: self._spellings[key] for key, own in ids.items()}
        splits: dict[str, list[LabelledImage]] = {}
        for entry in entries:
            parts = tuple(Part(numbers[x.name], x.rle, x.object_id) for x in entry.labels)
            photo = replace(entry.photo, parts=parts, categories=entry.photo.categories or names)
            splits.setdefault(entry.split or "train", []).append(photo)
        self._note_similar_names(names.values())
        class_names = ("background", *names.values())
        return Dataset(
            self.root, format, class_names, tuple(names), splits, self.skipped, self.notes
        )

    def _assign_splits(self) -> None:
        splits = accepted_splits(dict.fromkeys(entry.hint for entry in self._entries))
        for entry in self._entries:
            entry.split = splits[entry.hint]
        for hint, split in splits.items():
            if split and hint.strength == Strength.INSIDE:
                self.notes.append(
                    f"The photos of {hint.name} are in the {split} split, because of that name."
                )

    def _without_repeats(self) -> list[_Entry]:
        """Each photo once. Of two sets of labels for it, one must contain the other."""
        kept: dict[str, _Entry] = {}  # by the photo's place
        by_stem: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for entry in self._entries:
            path = entry.photo.path
            place = str(path.parent.resolve() / path.name)
            # A converter copies the photos beside its output, and keeps their names.
            namesakes = by_stem[path.stem]
            others = (p for kind, own in namesakes.items() if kind != entry.format for p in own)
            place = next((p for p in others if _is_copy(kept[p].photo, entry.photo)), place)
            if place in kept:
                kept[place] = self._one_of(kept[place], entry)
            else:
                kept[place] = entry
                namesakes[entry.format].append(place)
        return list(kept.values())

    def _one_of(self, first: _Entry, second: _Entry) -> _Entry:
        # Formats draw one outline a little differently, so only classes compare between them.
        exact = first.format == second.format
        mine, theirs = (
            Counter((x.name, exact and x.rle["counts"]) for x in entry.labels)
            for entry in (first, second)
        )
        if mine - theirs and theirs - mine and first.file != second.file:
            raise SurehandError(
                f"{first.photo.path} has different labels in {first.file} and in {second.file}. "
                "Move one of them out of the folder, or give the one to read in place of it."
            )
        better, worse = (second, first) if mine < theirs else (first, second)
        split = min(first.split, second.split, key=SPLIT_ORDER.index)
        reason = "is in an earlier split" if first.split != second.split else "is listed twice"
        self.skipped.append(f"{worse.photo.path}, in {worse.file}: the photo {reason}")
        return replace(better, split=split)

    def _refuse_boxes(self) -> None:
        if boxes := [note for note in self.skipped if note.endswith(BOX_ONLY)]:
            raise SurehandError(
                f"{self.root} has boxes for object detection, and no masks "
                f"({boxes[0].rpartition(': ')[0]}). Export it for instance segmentation, with "
                "polygons or masks."
            )

    def _category_ids(self, entries: list[_Entry]) -> dict[str, int]:
        """A distinct id for each class that has parts, in order: its own wherever possible."""
        claims: dict[str, dict[int, None]] = {}
        for entry in sorted(entries, key=lambda entry: SPLIT_ORDER.index(entry.split)):
            for label in entry.labels:
                own = claims.setdefault(label.name, {})
                if label.category_id is not None:
                    own[label.category_id] = None
        if len(claims) > MAX_CLASSES:
            raise SurehandError(
                f"{self.root} has {len(claims):,} classes, over the limit of {MAX_CLASSES:,}."
            )
        owners: dict[int, str] = {}
        for key, own in claims.items():
            if free := [number for number in own if number not in owners]:
                owners[free[0]] = key
            if len(own) > 1:
                self.notes.append(
                    f"The categories with ids {', '.join(map(str, sorted(own)))} share the name "
                    f"{self._spellings[key]}, so they are one class."
                )
        # Classes without ids go by name, so that the order of files cannot change them.
        rest = sorted(claims.keys() - owners.values())
        owners.update(zip(count(max(owners, default=0) + 1), rest))
        return {owners[number]: number for number in sorted(owners)}

    def _note_similar_names(self, names: Iterable[str]) -> None:
        by_letters = defaultdict(list)
        for name in names:
            by_letters[re.sub(r"[\s._-]", "", class_key(name))].append(repr(name))
        self.notes += [
            f"{' and '.join(similar)} are separate classes. If they are one, spell them alike."
            for similar in by_letters.values()
            if len(similar) > 1
        ]


def check_limit(number: int, limit: int, what: str) -> None:
    """For use inside `reading`, which names the file."""
    if number > limit:
        raise ValueError(f"it has {number:,} {what}, over the limit of {limit:,}")


def plain_id(written: Any) -> int | str:
    """One value for 7, 7.0 and "7", which converters mix."""
    if not isinstance(written, int | float | str):
        raise ValueError("an id must be a number or text")
    whole = re.fullmatch(r"(0|-?[1-9]\d{0,30})(\.0+)?", str(written).strip())
    return int(whole[1]) if whole else str(written)


def object_number(written: Any) -> int | None:
    """An object's id as a number. Other text, such as a UUID, is hashed."""
    if written is None or written == "":
        return None
    own = plain_id(written)
    return own if isinstance(own, int) else zlib.crc32(own.encode(errors="replace"))


def shared_end(first: Sequence[str], second: Sequence[str]) -> int:
    """How many names two paths have in common at their ends."""
    return sum(takewhile(bool, map(eq, reversed(first), reversed(second), strict=False)))


def same_picture(first: Pixels, second: Pixels) -> bool:
    """Whether two images differ only as saving one again would make them."""
    if first.shape != second.shape:
        return False
    # JPEG keeps the mean brightness of each block of 8 pixels, and a moved edge does not.
    cells = max(first.shape[1] // 8, 1), max(first.shape[0] // 8, 1)
    one, other = (
        cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cells, interpolation=cv2.INTER_AREA)
        for rgb in (first, second)
    )
    return bool(cv2.absdiff(one, other).max() <= 6)


def _is_copy(first: LabelledImage, second: LabelledImage) -> bool:
    if first.size != second.size:
        return False
    return first.path.samefile(second.path) or same_picture(first.pixels(), second.pixels())
