"""What a frame has lost against the clean view of its scene: the quality network's targets."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

import surehand
from surehand.inference.live_engine import Graph
from surehand.inference.proposals import propose
from surehand.structures.boxes import box_ious

CELLS = 20, 15  # columns and rows of the maps that the network learns
FAINT = 1.0  # grey levels; structure below this counts as none
SURE_PEAK, WEAK_PEAK = 0.45, 0.2  # a part counts from one score, and is wholly lost at the other


class Seen(NamedTuple):
    """What the bundled model's trunk makes of a frame."""

    scores: np.ndarray  # (h, w)
    features: np.ndarray  # (C, h / 2, w / 2) unit vectors
    boxes: np.ndarray  # (N, 4)
    peaks: np.ndarray  # (N,)


class Reference:
    """A clean view, as a working copy."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.bands, self.seen = _bands(rgb), _seen(rgb)

    def losses(self, rgb: np.ndarray) -> tuple[list[float], np.ndarray]:
        """The shares that a frame has lost: of three bands' detail, of features and of parts.

        The maps (6, 15, 20) hold the first four by cell, then where the detail and the parts lie.
        """
        lost, maps, details = [], [], []
        for x, y in zip(self.bands, _bands(rgb), strict=True):
            xx, yy, xy = (_cells(each) + FAINT**2 for each in (x * x, y * y, x * y))
            maps.append((1 - xy / np.sqrt(xx * yy)).clip(0, 1))  # one less the local correlation
            details.append(np.sqrt(xx) - FAINT + 1e-3)
            lost.append(np.average(maps[-1], weights=details[-1]))
        seen, detail = _seen(rgb), details[1] / details[1].sum()
        maps.append(_cells(1.5 * (1 - (seen.features * self.seen.features).sum(0))).clip(0, 1))
        parts = _cells(self.seen.scores**2) + 0.1 * detail
        lost += [np.average(maps[-1], weights=parts), self._lost_parts(seen)]
        return lost, np.array([*maps, detail, parts / parts.sum()], np.float16)

    def _lost_parts(self, seen: Seen) -> float:
        """NaN if the clean view has none."""
        expected = self.seen.boxes[self.seen.peaks > SURE_PEAK]
        peaks = ((box_ious(expected, seen.boxes) > 0.45) * seen.peaks).max(1, initial=0)
        return np.interp(peaks, (WEAK_PEAK, SURE_PEAK), (1, 0)).mean() if len(peaks) else math.nan


@cache
def _trunk() -> Graph:
    return surehand.load(threads=1).engines[0].trunk


def _seen(rgb: np.ndarray) -> Seen:
    size = [32 * round(11 * side / max(rgb.shape)) for side in rgb.shape[1::-1]]
    scores, cell_boxes, deep, *_ = (each[0] for each in _trunk()(cv2.resize(rgb, size)[None]))
    boxes, peaks = propose(scores, cell_boxes, WEAK_PEAK, 30, strict=True)
    return Seen(scores, deep / np.linalg.norm(deep, axis=0), boxes[:, :4], peaks)


def _cells(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, CELLS, interpolation=cv2.INTER_AREA)


def _bands(rgb: np.ndarray) -> list[np.ndarray]:
    """The three finest levels of a Laplacian pyramid."""
    level, bands = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32), []
    for _ in range(3):
        coarser = cv2.pyrDown(level)
        bands.append(level - cv2.pyrUp(coarser, dstsize=level.shape[::-1]))
        level = coarser
    return bands
