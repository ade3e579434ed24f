"""Measuring masks: outlines, axes, and what lies along a line. Points are x, y in pixels."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from surehand.structures.part_maps import RoiMask
from surehand.utils.arrays import Bools, Floats, Ints

OUTLINE_POINTS = 40
STEP = 0.25  # pixels between readings along a line
ANGLES = 120  # at which a silhouette's radius is read


def perpendicular(direction: Floats) -> Floats:
    return np.array([-direction[1], direction[0]])


def unit(vector: Floats) -> Floats:
    return vector / (math.sqrt(vector @ vector) or 1)


def cross(first: Floats, second: Floats) -> Floats:
    """Of two 3-vectors. NumPy's own spends twenty times as long on its checks."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def union(masks: Sequence[RoiMask]) -> RoiMask:
    """One mask over all of their windows. Probabilities add, so that no seam is left."""
    if len(masks) == 1:
        return masks[0]
    left, top = min(each.left for each in masks), min(each.top for each in masks)
    bottom, right = (max(each.region[axis].stop for each in masks) for axis in (0, 1))
    total = np.zeros((bottom - top, right - left), np.float32)
    for each in masks:
        height, width = each.probability.shape
        total[each.top - top :, each.left - left :][:height, :width] += each.probability
    return RoiMask(left, top, np.minimum(total, 1, out=total))


def outline(mask: Bools, left: int, top: int, count: int = OUTLINE_POINTS) -> Floats:
    """(n, 2) up to `count` points around a mask that is not empty."""
    rings, _ = cv2.findContours(
        mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(left, top)
    )
    points = np.concatenate(rings)[:, 0]
    return points[:: -(-len(points) // count)].astype(float)


def principal_axis(points: Floats) -> Floats:
    """The unit vector along which points (n, 2) spread most."""
    offsets = (points - points.sum(0) / len(points)).view(complex)[:, 0]
    angle = np.angle(offsets @ offsets) / 2
    return np.array([math.cos(angle), math.sin(angle)])


def solidity(shape: RoiMask, points: Floats) -> float:
    """The share of its convex hull that a mask fills, given points (n, 2) on its outline."""
    return shape.area / max(cv2.contourArea(cv2.convexHull(points.astype(np.float32))), 1)


def centroid(shape: RoiMask) -> Floats:
    moments = cv2.moments(shape.mask.view(np.uint8), True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (shape.left, shape.top)


def local_axis(mask: Bools, x: int, y: int, reach: int) -> Floats:
    """The direction of the piece of `mask` that holds (x, y), within `reach` cells of it."""
    left, top = max(x - reach, 0), max(y - reach, 0)
    near = mask[top : y + reach + 1, left : x + reach + 1]
    disc: Any = cv2.circle(np.zeros(near.shape, np.uint8), (x - left, y - top), reach, (1,), -1)
    disc &= near
    cv2.floodFill(disc, None, (x - left, y - top), (2,))
    moments = cv2.moments(disc >> 1)
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return np.array([math.cos(angle), math.sin(angle)])


def revolution_axis(shape: RoiMask) -> Floats:
    """The axis of a bottle, a can or a cup whose opening does not show.

    Seen from anywhere, such a body is mirrored about its axis. Between equally good mirror lines
    the longer one wins, and between equally long ones the more upright. A long, solid body needs
    no such test, and a spout or a strap would only mislead it.
    """
    points = outline(shape.mask, 0, 0)
    along = principal_axis(points)
    is_long = np.ptp(points @ along) > 1.8 * np.ptp(points @ perpendicular(along))
    if is_long and solidity(shape, points) > 0.72:  # which a cup's crescent is not
        return along if along[1] < 0 else -along
    centre = centroid(shape) - (shape.left, shape.top)
    reach = math.hypot(*shape.mask.shape)
    polar = cv2.warpPolar(
        shape.mask.view(np.uint8), (256, ANGLES), centre.tolist(), reach, cv2.WARP_FILL_OUTLIERS
    )
    radii = (polar * np.arange(1, 257)).max(1).astype(float)
    axes, turns = np.arange(ANGLES // 2)[:, None], np.arange(ANGLES // 2)
    mismatch = abs(radii[axes + turns] - radii[axes - turns]).mean(1) / max(radii.mean(), 1)
    angles = 2 * np.pi * axes[:, 0] / ANGLES
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    spread = (points @ directions.T).std(0) + 1
    length = np.log(spread / np.roll(spread, ANGLES // 4))
    return -directions[(0.12 * length + 0.06 * directions[:, 1] - mismatch).argmax()]


def edges(shape: RoiMask, point: Ints, normal: Floats) -> Floats:
    """(2,) how far the mask reaches from the point, along `normal` and against it."""
    return STEP * ((_both_ways(shape, point, normal) > 0.5).argmin(1) - 0.5)


def centre_variance(shape: RoiMask, point: Ints, normal: Floats) -> float:
    """Of the point midway between the mask's edges, in square pixels.

    An edge with a Gaussian deviation s adds s / sqrt(pi) to the integral of p(1 - p).
    """
    probability = _both_ways(shape, point, normal)
    deviations = math.sqrt(math.pi) * STEP * (probability * (1 - probability)).sum(1)
    return float(deviations @ deviations) / 4 + 1 / 12


def _both_ways(shape: RoiMask, point: Ints, direction: Floats) -> Any:
    """(2, n) the probability along `direction` from the point, and against it, until it is 0."""
    count = math.ceil((math.hypot(*shape.probability.shape) + 2) / STEP)
    (x, y), (dx, dy) = (point - (shape.left, shape.top)).tolist(), (STEP * direction).tolist()
    line = np.array([[dx, 0, x - count * dx], [dy, 0, y - count * dy]])
    read = cv2.warpAffine(
        shape.probability, line, (2 * count + 1, 1), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )[0]
    return np.array([read[count:], read[count::-1]])
