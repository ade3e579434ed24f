"""Data sets with a class for each pixel. A part is one 8-connected piece of one class."""

import hashlib
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from platformdirs import user_cache_path
from tqdm import tqdm

from surehand.datasets.collector import MAX_PARTS, Collector, Label, check_limit
from surehand.datasets.photos import Rle, encode_window
from surehand.datasets.splits import SplitHint, Strength
from surehand.errors import SurehandError, reading
from surehand.utils.arrays import Floats, Ints
from surehand.utils.distributed import rank
from surehand.utils.files import read_json, read_lines, write_json
from surehand.utils.images import IMAGE_SUFFIXES

IIT_AFF_CLASSES = (
    "contain",
    "cut",
    "display",
    "engine",
    "grasp",
    "hit",
    "pound",
    "support",
    "w-grasp",
)
# Later lists win: val.txt is a subset of train_and_val.txt.
IIT_AFF_LISTS = {
    "train_and_val.txt": "train",
    "train.txt": "train",
    "val.txt": "validation",
    "test.txt": "test",
}

UMD_CLASSES = ("grasp", "cut", "scoop", "contain", "pound", "support", "wrap-grasp")
UMD_SPLITS = {"1": "train", "2": "test"}


def read_iit_aff(files: list[Path], collector: Collector) -> bool:
    """IIT-AFF (Nguyen et al. 2017): photos in rgb/, and a text matrix of classes for each."""
    labels = {
        file.stem: file
        for file in files
        if file.parent.name == "affordances_labels" and file.suffix == ".txt"
    }
    if not labels:
        return False
    images = {
        file.stem: file
        for file in files
        if file.parent.name == "rgb" and file.suffix.lower() in IMAGE_SUFFIXES
    }
    splits = {
        Path(line).stem: split
        for name, split in IIT_AFF_LISTS.items()
        for file in files
        if file.name == name
        for _, line in read_lines(file)
    }
    entries = [
        (
            splits.get(stem),
            images.get(stem, collector.root / "rgb" / f"{stem}.jpg"),
            labels.get(stem, collector.root / "affordances_labels" / f"{stem}.txt"),
            None,
        )
        for stem in sorted({*labels, *images, *splits})
    ]
    collect_label_maps("IIT-AFF", entries, _parse_iit_aff, IIT_AFF_CLASSES, collector)
    return True


def _parse_iit_aff(path: Path) -> Floats:
    lines = read_lines(path)
    if not lines:
        raise ValueError("the file is empty")
    try:
        return np.loadtxt([line for _, line in lines], ndmin=2, comments=None)
    except ValueError as error:
        width = len(lines[0][1].split())
        for number, line in lines:
            cells = line.split()
            if len(cells) != width or not "".join(cells).isdecimal():
                raise ValueError(f"line {number} is not {width} whole numbers") from error
        raise


def read_umd(files: list[Path], collector: Collector) -> bool:
    """UMD (Myers et al. 2015): turntable frames, each with a MATLAB label map."""
    if not any(file.name.endswith("_label.mat") for file in files):
        return False
    photos = (file for file in files if file.name.endswith("_rgb.jpg"))
    labels = {file.with_name(file.name.replace("_rgb.jpg", "_label.mat")) for file in photos}
    labels.update(file for file in files if file.name.endswith("_label.mat"))
    lists = [
        f for name in ("category_split.txt", "novel_split.txt") for f in files if f.name == name
    ]
    splits = {}
    for number, line in read_lines(lists[0]) if lists else []:
        words = line.split()
        if len(words) != 2 or words[0] not in UMD_SPLITS:
            raise SurehandError(f"{lists[0]}, line {number}: expected 1 or 2, then a tool's name.")
        splits[words[1]] = UMD_SPLITS[words[0]]
    entries = []
    for file in sorted(labels):
        frame = file.name.removesuffix("_label.mat")
        tool = frame.rpartition("_")[0]  # the frames of one tool look alike, so they are a group
        entries.append((splits.get(tool), file.with_name(f"{frame}_rgb.jpg"), file, tool))
    collect_label_maps("UMD", entries, _parse_umd, UMD_CLASSES, collector)
    return True


def _parse_umd(path: Path) -> Ints:
    from scipy.io import loadmat, matlab  # slow to import, and only this format needs it

    try:
        return loadmat(path, variable_names=["gt_label"])["gt_label"]
    except (matlab.MatReadError, NotImplementedError, OSError, zlib.error) as error:
        raise ValueError(f"not a MATLAB file of version 7 or earlier ({error})") from error


def collect_label_maps(
    format: str,
    entries: Sequence[tuple[str | None, Path, Path, str | None]],
    parse: Callable[[Path], Ints | Floats],
    class_names: Sequence[str],
    collector: Collector,
) -> None:
    """Adds each (split, image, label file, group). `class_names` are those of 1, 2, and so on."""
    names = dict(enumerate(class_names, 1))
    collector.begin(format, names)
    for split, image, labels, group in tqdm(entries, "Reading labels", delay=2, disable=rank() > 0):
        if not labels.is_file():
            collector.skipped.append(f"{labels}: the label file is missing")
            continue
        pieces = _cached_pieces(labels, parse, len(class_names))
        if photo := collector.photo(image, (pieces["size"][0], pieces["size"][1])):
            parts = [Label(names[k], rle, str(labels), k) for k, rle in pieces["parts"]]
            hint = SplitHint(split, Strength.ALONE if split else Strength.NONE)
            collector.add(replace(photo, group=group, categories=names), parts, labels, hint)


def _cached_pieces(
    path: Path, parse: Callable[[Path], Ints | Floats], classes: int
) -> dict[str, Any]:
    """The data's own folder may be read-only, so the cache is the user's."""
    status = path.stat()
    key = hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    cache = Path(os.environ.get("SUREHAND_CACHE") or user_cache_path("surehand"))
    entry = cache / "label-maps-1" / f"{key.hexdigest()[:32]}.json"
    with suppress(SurehandError):
        return read_json(entry)
    with reading(path):
        pieces = _pieces(parse(path), classes)
    with suppress(OSError):  # without a cache, reading is only slower
        write_json(entry, pieces, indent=None)
    return pieces


def _pieces(label_map: Ints | Floats, classes: int) -> dict[str, Any]:
    if label_map.ndim != 2 or not label_map.size:
        raise ValueError(f"expected a matrix of classes, not shape {label_map.shape}")
    labels = np.unique(label_map)
    if unknown := [label for label in labels.tolist() if label not in range(classes + 1)]:
        row = np.argwhere(np.isin(label_map, unknown) | (label_map != label_map))[0, 0] + 1
        raise ValueError(f"unknown classes {unknown[:10]} from line {row}; they go up to {classes}")
    parts: list[tuple[int, Rle]] = []
    size = (label_map.shape[0], label_map.shape[1])
    for label in labels[labels > 0]:
        binary = (label_map == label).astype(np.uint8, order="C")
        count, pieces, boxes, _ = cv2.connectedComponentsWithStats(binary)
        check_limit(len(parts) + count - 1, MAX_PARTS, "separate pieces")
        for piece, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            region = slice(y, y + height), slice(x, x + width)
            parts.append((int(label), encode_window(pieces[region] == piece, region, size)))
    return {"size": size, "parts": parts}
