"""Bilinear reading of small maps that each span a window of the frame.

Rows are gathered, not multiplied by a matrix: a product would wake the BLAS thread pool, whose
busy waiting then slows the network's next pass.
"""

import numpy as np

from surehand.arrays import Floats, Ints


def resample(maps: Floats, windows: Floats, xs: Floats, ys: Floats) -> Floats:
    """Maps (n, h, w) over windows (n, 4) or (1, 4), read on a grid: (n, len(ys), len(xs)).

    A map keeps its edge value out to its window's edge, and is 0 beyond.
    """
    across = _read_rows(maps.transpose(0, 2, 1), windows[:, [0]], windows[:, [2]], xs)
    return _read_rows(across.transpose(0, 2, 1), windows[:, [1]], windows[:, [3]], ys)


def read_points(maps: Floats, window: Floats, xs: Floats, ys: Floats) -> Floats:
    """Maps (n, h, w) over one window (4,), read at P points: (P, n)."""
    count, height, width = maps.shape
    by_cell = np.ascontiguousarray(maps.reshape(count, -1).T)
    values = np.zeros((len(xs), count), np.float32)
    column_taps = _taps(xs, window[0], window[2], width)
    for row, row_weight in _taps(ys, window[1], window[3], height):
        for column, column_weight in column_taps:
            values += by_cell.take(row * width + column, 0) * (row_weight * column_weight)[:, None]
    return values


def _taps(at: Floats, start: Floats, end: Floats, cells: int) -> list[tuple[Ints, Floats]]:
    """The two cells nearest each position along one axis, with their weights."""
    place = (at - start) * (cells / (end - start))
    inside = (place >= 0) & (place < cells)
    place = np.minimum(np.maximum(place - 0.5, 0), cells - 1)
    before = place.astype(np.intp)
    share = ((place - before) * inside).astype(np.float32)
    return [(before, inside - share), (np.minimum(before + 1, cells - 1), share)]


def _read_rows(maps: Floats, starts: Floats, ends: Floats, at: Floats) -> Floats:
    count, height, width = maps.shape
    rows, first_rows = maps.reshape(count * height, width), height * np.arange(count)[:, None]
    parts = []
    for cells, weights in _taps(at, starts, ends, height):
        part = rows.take(first_rows + cells, axis=0)
        part *= weights[..., None]
        parts.append(part)
    return np.add(parts[0], parts[1], out=parts[0])
