"""Data sets with a class for each pixel. A part is one 8-connected piece of one class."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from platformdirs import user_cache_path
from tqdm import tqdm

from surehand.arrays import Floats, Ints
from surehand.datasets.collecting import Collector
from surehand.datasets.photos import encode_mask
from surehand.errors import SurehandError, reading
from surehand.files import read_json, write_json
from surehand.ranks import rank


def collect_label_maps(
    entries: Sequence[tuple[str | None, Path, Path, str | None]],
    parse: Callable[[Path], Ints | Floats],
    class_names: Sequence[str],
    collector: Collector,
) -> None:
    """Adds each (split, image, label file, group). `class_names` are those of 1, 2, and so on."""
    for label, name in enumerate(class_names, 1):
        collector.declare(name, label)
    for split, image, labels, group in tqdm(entries, "Reading labels", delay=2, disable=rank() > 0):
        if not labels.is_file():
            collector.skipped.append(f"{labels}: the label file is missing")
            continue
        pieces = _cached_pieces(labels, parse, len(class_names))
        if photo := collector.photo(image, (pieces["size"][0], pieces["size"][1])):
            parts = [(class_names[label - 1], rle, str(labels)) for label, rle in pieces["parts"]]
            collector.add(split, replace(photo, group=group), parts)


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
    parts = []
    for label in labels[labels > 0]:
        count, pieces = cv2.connectedComponents((label_map == label).astype(np.uint8, order="C"))
        parts += [(int(label), encode_mask(pieces == piece)) for piece in range(1, count)]
    return {"size": label_map.shape, "parts": parts}
