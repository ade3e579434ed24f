"""Measuring a part: its deepest point, its direction and width there, and what it is joined to."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from surehand.structures.observations import RoiMask
from surehand.utils.arrays import Bools, Floats, Pixels

OUTLINE_POINTS = 40
STEP = 0.25  # pixels between readings along a line


def deep_cell(safe: Bools, mask: Bools) -> tuple[Any, Floats]:
    """The (x, y) of a cell mid-way along the region's ridge, and the part's direction there."""
    padded = cv2.copyMakeBorder(safe.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]
    deepest = float(depth.max())
    rows, columns = np.divmod(np.flatnonzero(depth >= 0.6 * deepest), depth.shape[1])
    offsets = abs(columns - columns.sum() / len(rows) + 1j * (rows - rows.sum() / len(rows)))
    # Giving up a cell of depth must bring the point ten cells nearer the middle.
    best = (offsets - 10 * depth[rows, columns]).argmin()
    x, y = int(columns[best]), int(rows[best])

    reach = round(3.5 * deepest + 4)
    left, top = max(x - reach, 0), max(y - reach, 0)
    near = mask[top : y + reach + 1, left : x + reach + 1]
    disc: Any = cv2.circle(np.zeros(near.shape, np.uint8), (x - left, y - top), reach, (1,), -1)
    disc &= near
    cv2.floodFill(disc, None, (x - left, y - top), (2,))  # pliers have two handles in one part
    moments = cv2.moments(disc >> 1)
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return np.array([x, y]), np.array([math.cos(angle), math.sin(angle)])


def edges(shape: RoiMask, point: Floats, normal: Floats) -> Floats:
    """(2,) how far the mask reaches from the point, along `normal` and against it."""
    local, reach = point - (shape.left, shape.top), math.hypot(*shape.mask.shape) + 2
    inside = _both_ways(shape.probability, local, normal, reach) > 0.5
    return STEP * (inside.argmin(1) - 0.5)


def clearance(parts: Pixels, point: Floats, normal: Floats, starts: Floats, most: float) -> float:
    """The free length beyond the nearer of the two `starts`. `parts` (H, W) is 0 where free."""
    rows = _both_ways(parts, point, normal, starts.max() + most + 2) > 0
    # The pixel just past an edge may still belong to the part.
    beyond = (row[int((start + 1.5) / STEP) :] for row, start in zip(rows, starts, strict=True))
    return min([most, *(1.5 + STEP * int(row.argmax()) for row in beyond if row.any())])


def outline(shape: RoiMask) -> Any:
    """Some points around the mask, as x + iy."""
    if not shape.area:
        return np.zeros(0, complex)
    mask, corner = shape.mask.view(np.uint8), (shape.left, shape.top)
    rings, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=corner)
    points = np.concatenate(rings)[:, 0]
    return points[:: -(-len(points) // OUTLINE_POINTS)].astype(float).view(complex)[:, 0]


def joined(handle: Any, heads: Mapping[int, Any], width: float) -> tuple[int, Floats] | None:
    """Of the outlines that touch the handle's, the one most in line with it, and its middle."""
    centre = handle.sum() / len(handle)
    offsets = handle - centre
    along = np.exp(0.5j * np.angle(offsets @ offsets))  # the principal axis
    farthest = 0.5 * width + 4 * abs(offsets).max() / OUTLINE_POINTS + 3  # the points are sparse
    choices = []
    for part, head in heads.items():
        if len(head) and (gap := abs(handle[:, None] - head).min()) <= farthest:
            middle = head.sum() / len(head)
            choices.append((gap + 0.5 * abs(((middle - centre) / along).imag), part, middle))
    if not choices:
        return None
    _, part, middle = min(choices)
    return part, np.array([middle.real, middle.imag])


def _both_ways(values: Any, point: Floats, direction: Floats, reach: float) -> Any:
    """(2, n) a map along `direction` from the point, and against it. It is 0 beyond its edge."""
    count, (x, y), (dx, dy) = math.ceil(reach / STEP), point.tolist(), (STEP * direction).tolist()
    line = np.array([[dx, 0, x - count * dx], [dy, 0, y - count * dy]])
    read = cv2.warpAffine(
        values, line, (2 * count + 1, 1), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )[0]
    return np.array([read[count:], read[count::-1]])
