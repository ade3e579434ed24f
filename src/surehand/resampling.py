"""Bilinear reading of small maps that each span a window of the frame.

Rows are gathered, not multiplied by a matrix: a product would wake the BLAS thread pool, whose
busy waiting then slows the network's next pass.
"""

import numpy as np

from surehand.arrays import Bools, Floats, Ints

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

    def exceeds(self, level: float, maps: Floats, rows: Ints, columns: Ints) -> Bools:
        """(P, n) whether maps (n, h, w) over one window are above `level`, at P grid points."""
        by_cell = np.ascontiguousarray(maps.reshape(len(maps), -1).T)
        cells = self.rows.take(rows, 2) * maps.shape[2] + self.columns[:, 0].take(columns, 1)
        weights = self.down.take(rows, 2) * self.across[:, 0].take(columns, 1)
        above = np.empty((len(rows), len(maps)), bool)
        for start in range(0, len(rows), POINTS_AT_ONCE):
            run = slice(start, start + POINTS_AT_ONCE)
            corners = by_cell.take(cells[..., run], axis=0)
            np.greater(np.einsum("ijp,ijpn->pn", weights[..., run], corners), level, out=above[run])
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
