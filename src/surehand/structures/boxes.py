"""Box geometry. A box is x1, y1, x2, y2 along pixel edges: one pixel is (0, 0, 1, 1)."""

import numpy as np

from surehand.utils.arrays import Bools, Floats

Region = tuple[slice, slice]  # the rows and columns of a frame that a local map covers
XYXY = np.array([0, 1, 0, 1])


def box_areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_areas(first: Floats, second: Floats) -> Floats:
    """The area common to each pair: (N, 4), (M, 4) -> (N, M)."""
    x1, y1, x2, y2 = first.T[:, :, None]
    width = np.minimum(x2, second[:, 2]) - np.maximum(x1, second[:, 0])
    height = np.minimum(y2, second[:, 3]) - np.maximum(y1, second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def box_ious(first: Floats, second: Floats) -> Floats:
    """Intersection over union of each pair: (N, 4), (M, 4) -> (N, M)."""
    shared = shared_areas(first, second)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-9)


def tight_boxes(masks: Bools) -> Floats:
    """The box around each mask, in its own cells: (..., h, w) -> (..., 4). Zeros if empty."""
    if masks.shape[-1] == 64:  # a row of the live model's masks fits in one integer
        words = np.packbits(masks.ravel()).view(np.uint64).reshape(masks.shape[:-1])
        merged = np.bitwise_or.reduce(words, -1, keepdims=True)
        rows, columns = words != 0, np.unpackbits(merged.view(np.uint8), -1).view(np.bool_)
    else:
        rows, columns = (np.asarray(masks.any(axis)) for axis in (-1, -2))
    edges = [
        columns.argmax(-1),
        rows.argmax(-1),
        columns.shape[-1] - columns[..., ::-1].argmax(-1),
        rows.shape[-1] - rows[..., ::-1].argmax(-1),
    ]
    return np.stack(edges, axis=-1).astype(np.float32) * rows.any(-1, keepdims=True)


def cells_to_pixels(boxes: Floats, window: Floats, shape: tuple[int, ...]) -> Floats:
    """Boxes counted in the cells of an (h, w) map that spans `window`, as frame pixels."""
    cell = (window[..., 2:] - window[..., :2]) / (shape[1], shape[0])
    return boxes * cell.take(XYXY, -1) + window.take(XYXY, -1)
