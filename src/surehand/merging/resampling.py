"""Bilinear reading of small maps that each span a window of the frame.

Rows are gathered, not multiplied by a matrix: a product would wake the BLAS thread pool, whose
busy waiting then slows the network's next pass.
"""

import numpy as np

from surehand.utils.arrays import Bools, Floats, Ints

POINTS_AT_ONCE = 1024  # so that the work stays in the processor's cache


class Resampler:
    """Reads maps of (h, w), which span windows (n, 4) or one window (1, 4), on the grid xs by ys.

    A map keeps its edge value out to its window's edge, and is 0 beyond.
    """

    def __init__(self, shape: tuple[int, ...], windows: Floats, xs: Floats, ys: Floats) -> None:
        left, top, right, bottom = windows.T[..., None]
        self.columns, self.across = _taps(xs, left, right, shape[1])
        self.rows, self.down = _taps(ys, top, bottom, shape[0])

    def grid(self, maps: Floats) -> Floats:
        """(n, h, w) -> (n, len(ys), len(xs))."""
        turned = _read_rows(maps.transpose(0, 2, 1), self.columns, self.across)
        return _read_rows(turned.transpose(0, 2, 1), self.rows, self.down)

    def single(self, values: Floats) -> Floats:
        """One map (h, w), on a grid inside its window. Quicker than `grid` when scaling up."""
        wide = np.einsum("ykx,kx->yx", values.take(self.columns[:, 0], 1), self.across[:, 0])
        rises = wide.take(np.arange(1, len(wide) + 1), 0, mode="clip") - wide
        scaled = rises.take(self.rows[0, 0], 0)
        scaled *= self.down[1, 0, :, None]
        scaled += wide.take(self.rows[0, 0], 0)
        return scaled

    def exceeds(self, level: float, maps: Floats, points: Ints) -> Bools:
        """(n, P) whether maps (n, h, w) over one window are above `level`, at P grid points."""
        flat, width = maps.reshape(len(maps), -1), self.columns.shape[2]
        above = np.empty((len(maps), len(points)), bool)
        for start in range(0, len(points), POINTS_AT_ONCE):
            run = slice(start, start + POINTS_AT_ONCE)
            rows = points[run] // width
            columns = points[run] - rows * width
            cells = self.rows.take(rows, 2) * maps.shape[2] + self.columns[:, 0].take(columns, 1)
            weights = self.down.take(rows, 2) * self.across[:, 0].take(columns, 1)
            corners = flat.take(cells.reshape(4, -1), 1)
            np.greater(
                np.einsum("nkp,kp->np", corners, weights.reshape(4, -1)), level, out=above[:, run]
            )
        return above


def _taps(at: Floats, start: Floats, end: Floats, cells: int) -> tuple[Ints, Floats]:
    """The two cells nearest each position along one axis, and their weights: (2, n, positions)."""
    place = (at - start) * (cells / (end - start))
    inside = (place >= 0) & (place < cells)
    place = np.minimum(np.maximum(place - 0.5, 0), cells - 1)
    before = place.astype(np.intp)
    share = ((place - before) * inside).astype(np.float32)
    return np.array([before, np.minimum(before + 1, cells - 1)]), np.array([inside - share, share])


def _read_rows(maps: Floats, cells: Ints, weights: Floats) -> Floats:
    count, height, width = maps.shape
    pairs = maps.reshape(count * height, width).take(cells + height * np.arange(count)[:, None], 0)
    return np.einsum("kny,knyx->nyx", weights, pairs)
