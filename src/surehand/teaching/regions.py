"""Small operations on masks that turn coarse class maps into prompts, crops and clean parts."""

import cv2
import numpy as np

from surehand.structures.boxes import Region, tight_boxes
from surehand.teaching.foundation import Prompt
from surehand.utils.arrays import Bools, Floats


def components(mask: Bools, min_area: float = 1) -> list[Bools]:
    """The connected pieces of an (H, W) mask that have `min_area` pixels, largest first."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    order = sorted(range(1, count), key=lambda label: -areas[label])
    return [labels == label for label in order if areas[label] >= min_area]


def without_specks(mask: Bools, share: float = 0.05) -> Bools:
    """The mask without islands and holes that are smaller than `share` of its area."""
    least = share * mask.sum()

    def large(pixels: Bools) -> Bools:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(pixels.astype(np.uint8))
        return pixels & (stats[:, cv2.CC_STAT_AREA] >= least)[np.asarray(labels, np.int32)]

    return ~large(~large(mask))


def grown(mask: Bools, pixels: float) -> Bools:
    """All that lies within so many pixels of the mask."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels


def mask_iou(first: Bools, second: Bools) -> float:
    return int((first & second).sum()) / max(int((first | second).sum()), 1)


def deep_points(mask: Bools, count: int) -> Floats:
    """Up to `count` (x, y) points that lie deep inside the mask and far from each other."""
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    spacing = int(np.ptp(tight_boxes(mask).reshape(2, 2), axis=0).max() / (count + 1)) + 1
    floor, points = 0.4 * depth.max(), list[tuple[int, int]]()
    while len(points) < count and depth.max() > floor:
        y, x = divmod(int(depth.argmax()), depth.shape[1])
        points.append((x, y))
        depth[max(y - spacing, 0) : y + spacing, max(x - spacing, 0) : x + spacing] = 0
    return np.array(points, float).reshape(-1, 2)


def prompt_for(mask: Bools, points: int = 2) -> Prompt:
    """Asks SAM 2 for the thing that a coarse mask roughly covers."""
    return Prompt(tight_boxes(mask), deep_points(mask, points))


def window_around(box: Floats, size: tuple[int, int], margin: float = 0.15) -> Region:
    """A square around the box, with `margin` of its long side to spare, within an (H, W) frame."""
    side = (1 + 2 * margin) * max(box[2:] - box[:2]) + 4
    limits = np.array(size[::-1])
    start = np.clip((box[:2] + box[2:] - side) / 2, 0, np.maximum(limits - side, 0))
    (x1, y1), (x2, y2) = start.astype(int), np.minimum(np.ceil(start + side), limits).astype(int)
    return slice(int(y1), int(y2)), slice(int(x1), int(x2))


def corner_of(window: Region) -> Floats:
    """The (x, y) of a window's top left corner."""
    return np.array([window[1].start, window[0].start], float)
