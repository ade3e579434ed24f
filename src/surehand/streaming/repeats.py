"""Telling a frozen camera from a still scene.

A sensor's noise changes every frame, so a noisy frame that comes again is an old one. A video
encoder or a simulator leaves no noise, and repeats its frames whenever nothing moves.
"""

from collections import deque
from functools import lru_cache

import cv2
import numpy as np

from surehand.utils.arrays import Bools, Floats, Ints, Pixels

GRID, TILE = (6, 8), 16  # tiles sampled from each frame, and their side in pixels
HISTORY = 64  # frames; a stuck driver goes round its ring of buffers
REPEATED_SHARE = 0.8  # of the tiles; the rest may hold a clock that still ticks
CHANGED_SHARE, STEPS = 0.9, 3  # a live sensor changes this many tiles, this many frames running
WHITE_NOISE, GRAIN = 0.7, 0.35  # levels; rounding to 8 bits alone gives 0.29
SUDDEN_CHANGE = 2.0  # levels in one step, from which no real motion stops dead
TRAVEL = 0.1  # metres or radians, over which no real view stays the same

_WEIGHTS = np.random.default_rng(0).integers(2**63, size=TILE * TILE * 3 // 8, dtype=np.uint64) | 1


class RepeatCounter:
    """Counts how many frames running have been old ones."""

    def __init__(self) -> None:
        self._checksums = np.zeros((HISTORY, GRID[0] * GRID[1]), np.uint64)
        self._frames = self._repeats = 0
        self._tiles: Pixels | None = None
        self._steps: deque[Floats] = deque(maxlen=STEPS)  # each tile's change, while all change
        self._has_noise, self._travel = False, 0.0

    def update(self, rgb: Pixels, travel: float) -> int:
        """0 if the frame may be new. `travel` is the metres or radians moved since the last one."""
        tiles, before = _tiles(rgb), self._tiles
        flat = tiles.reshape(len(tiles), -1)
        detailed = (flat[:, 3:] != flat[:, :-3]).any(1)  # a clipped or painted tile never changes
        checksums = flat.view(np.uint64) @ _WEIGHTS
        same = (self._checksums == checksums) & detailed
        repeated = same[same.sum(1).argmax()]
        self._checksums[self._frames % HISTORY], self._tiles = checksums, tiles
        self._frames += 1
        if before is not None and detailed.any():
            change = cv2.absdiff(flat, before.reshape(flat.shape))
            means = cv2.reduce(change, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
            self._note(np.asarray(means[detailed, 0], np.float32))

        if repeated.sum() < max(REPEATED_SHARE * detailed.sum(), 1):
            self._repeats, self._travel = 0, 0.0
            return 0
        self._travel += travel
        proven = self._repeats or self._has_noise or self._travel > TRAVEL
        self._repeats = self._repeats + 1 if proven or self._is_from_sensor(tiles[repeated]) else 0
        return self._repeats

    def _note(self, change: Floats) -> None:
        """Learns whether the stream has noise. Compression hides it within a frame, not between."""
        share = np.count_nonzero(change) / len(change)
        if share >= CHANGED_SHARE:
            self._steps.append(np.sort(change))
            # Noise changes all tiles alike. Motion changes those with edges far more.
            tenth = len(change) // 10
            self._has_noise = self._has_noise or (
                len(self._steps) == STEPS
                and all(len(s) > tenth > 0 and s[-tenth] < 4 * s[tenth] for s in self._steps)
            )
        elif share > 1 - REPEATED_SHARE:
            self._steps.clear()
            self._has_noise, self._repeats = False, 0

    def _is_from_sensor(self, tiles: Pixels) -> bool:
        """Whether tiles (N, 16, 16, 3) hold white noise, or are a photo's that stopped dead."""
        red, green = (tiles[..., channel].astype(np.float32) for channel in (0, 1))
        stopped = len(self._steps) == STEPS and np.median(self._steps[-1]) > SUDDEN_CHANGE
        if stopped and np.quantile(_roughness(green), 0.25) > GRAIN:
            return True
        return any(_is_white_noise(plane).mean() > 0.4 for plane in (green, red - green))


def _is_white_noise(tiles: Floats) -> Bools:
    """Averaging 2x2 pixels halves white noise, but not a texture."""
    fine = _roughness(tiles)
    halved = sum(tiles[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
    return (fine > WHITE_NOISE) & (_roughness(np.divide(halved, 4)) < 0.7 * fine)


def _roughness(tiles: Floats) -> Floats:
    """(N,) the deviation of the white noise that would be as rough (Immerkaer 1996)."""
    return abs(np.diff(np.diff(tiles, 2, 1), 2, 2)).mean((1, 2)) * np.sqrt(np.pi / 2) / 6


def _tiles(rgb: Pixels) -> Pixels:
    """(48, 16, 16, 3), at the frame's own scale, because scaling would smooth the noise away."""
    rows, columns = _places(*rgb.shape[:2])
    sampled = rgb.take(rows, 0).take(columns, 1).reshape(GRID[0], TILE, GRID[1], TILE, 3)
    return sampled.swapaxes(1, 2).reshape(-1, TILE, TILE, 3)


@lru_cache(8)
def _places(height: int, width: int) -> tuple[Ints, ...]:
    starts = (
        (np.arange(n) + 0.5) * side / n for n, side in zip(GRID, (height, width), strict=True)
    )
    return tuple(
        ((start.astype(int) // TILE * TILE)[:, None] + np.arange(TILE)).ravel().clip(0, side - 1)
        for start, side in zip(starts, (height, width), strict=True)
    )
