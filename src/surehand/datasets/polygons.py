"""Outlines as masks. Each is drawn within its own box, so a large photo costs no more."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surehand.datasets.photos import Rle, as_text, decode_runs, encode_runs
from surehand.structures.boxes import Region
from surehand.utils.arrays import Floats

MAX_POINTS = 200_000  # in one mask's polygons
MAX_OUTLINE = 1_000_000  # pixels around one mask; pycocotools needs 100 bytes for each


def checked_rings(rings: Sequence[Any], size: tuple[int, int]) -> list[Floats]:
    """One mask's polygons as (n, 2) arrays of x and y, if they can be drawn at a fair cost."""
    arrays = [np.array(ring, float) for ring in rings]
    if any(ring.size % 2 or (ring.ndim > 1 and ring.shape[-1] != 2) for ring in arrays):
        raise ValueError("its points are not pairs of x and y")
    arrays = [ring.reshape(-1, 2) for ring in arrays]
    if (count := sum(map(len, arrays))) > MAX_POINTS:
        raise ValueError(f"its polygon has {count:,} points, over the limit of {MAX_POINTS:,}")
    if not all((abs(ring) <= 4 * max(size)).all() for ring in arrays):
        raise ValueError("it has a point that is no number, or far outside the image")
    length = sum(abs(ring - np.roll(ring, 1, 0)).max(1, initial=0).sum() for ring in arrays)
    if length > MAX_OUTLINE:
        raise ValueError(
            f"its polygon's {count:,} points make an outline of {length:,.0f} pixels, "
            f"over the limit of {MAX_OUTLINE:,}"
        )
    return arrays


def region_around(points: Floats, size: tuple[int, int]) -> Region:
    """The rows and columns of the frame that hold the pixels of points (n, 2). It may be empty."""
    left, top = np.floor(points.min(0)).clip(0, size[::-1]).astype(int).tolist()
    right, bottom = (np.floor(points.max(0)) + 2).clip(0, size[::-1]).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def union(masks: Sequence[Rle]) -> Rle:
    return masks[0] if len(masks) == 1 else as_text(coco_mask.merge(list(masks)))


def without(mask: Rle, hole: Rle) -> Rle:
    runs = decode_runs(hole["counts"]).tolist()
    outside = encode_runs(runs[1:] if runs[0] == 0 else [0, *runs], tuple(hole["size"]))
    return as_text(coco_mask.merge([mask, outside], intersect=True))


def segmentation_rle(value: Any, size: tuple[int, int]) -> tuple[Rle | None, int]:
    """COCO's polygons, list RLE or string RLE as one mask, and how many rings were too short."""
    if isinstance(value, dict):
        return _checked_rle(value, size), 0
    if not value:
        return None, 0
    if not isinstance(value, list):
        raise ValueError("its segmentation is neither a list of polygons nor a run-length code")
    if isinstance(value[0], dict):
        return union([_checked_rle(piece, size) for piece in value]), 0
    # Converters often leave out the outer list of a single ring.
    is_ring = not isinstance(value[0], list) or all(np.shape(item) == (2,) for item in value)
    rings = checked_rings([value] if is_ring else value, size)
    usable = [ring.ravel().tolist() for ring in rings if len(ring) >= 3]
    rle = as_text(coco_mask.merge(coco_mask.frPyObjects(usable, *size))) if usable else None
    return rle, len(rings) - len(usable)


def _checked_rle(value: dict[str, Any], size: tuple[int, int]) -> Rle:
    if tuple(map(int, value["size"])) != size:
        raise ValueError(f"its mask has size {value['size']}, but the image {list(size)}")
    counts = value["counts"]
    runs = decode_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64, ndmin=1)
    # pycocotools trusts the runs, and reads or writes out of bounds if they are wrong.
    area = size[0] * size[1]
    if runs.ndim != 1 or runs.sum() != area or not 0 <= runs.min() <= runs.max() <= area:
        raise ValueError("its run lengths do not add up to the image")
    return encode_runs(runs.tolist(), size)
