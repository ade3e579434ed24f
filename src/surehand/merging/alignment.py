"""Puts detections that could be the same part on one small grid, where they can be compared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from surehand.merging.resampling import Resampler
from surehand.structures.boxes import box_areas, cells_to_pixels, shared_areas, tight_boxes
from surehand.structures.detections import DetectionBatch
from surehand.structures.observations import labels_and_scores
from surehand.utils.arrays import Floats, Ints

# A grid that would hold more values than this, and more than its masks do, is made coarser.
MAX_GRID_VALUES = 64_000_000
MAX_PAIRS = 250_000  # of detections that are compared at once


def aligned(
    stacks: Sequence[DetectionBatch], image_size: tuple[int, int]
) -> Iterator[DetectionBatch]:
    """The same detections, restacked so that each stack has one window and one label."""
    if not stacks:
        return
    homes = np.repeat(np.arange(len(stacks)), [len(stack) for stack in stacks])
    rows = np.concatenate([np.arange(len(stack)) for stack in stacks])
    columns = zip(*map(_outlines, stacks), strict=True)
    labels, extents, areas = (np.concatenate(column) for column in columns)
    for group in _groups(labels, extents, areas):
        pieces = [
            stacks[home][rows[group[homes[group] == home]]]
            for home in sorted(set(homes[group].tolist()))
        ]
        yield _on_one_grid(pieces, image_size)


def _outlines(stack: DetectionBatch) -> tuple[Ints, Floats, Floats]:
    """Each detection's label, and the box and area of its binary mask, in pixels."""
    binary = stack.masks > 0.5
    extents = cells_to_pixels(tight_boxes(binary), stack.windows, binary.shape[1:])
    areas = np.einsum("nij->n", binary, dtype=np.int32) / binary[0].size * box_areas(stack.windows)
    return labels_and_scores(stack.class_probs)[0], extents, areas


def _groups(labels: Ints, extents: Floats, areas: Floats) -> Iterator[Ints]:
    """Chains of detections that may overlap enough to be merged.

    Masks with an IoU above a half share over half of the larger. Asking for just a quarter leaves
    room for a cluster's mean to differ from its members.
    """
    # Sorted by label and then by left edge, a detection's possible neighbours lie in one stretch.
    widest = float((extents[:, 2] - extents[:, 0]).max())
    offsets = labels * (float(np.ptp(extents)) + widest + 4)
    lefts = offsets + extents[:, 0]
    order = np.argsort(lefts, kind="stable")
    starts = np.searchsorted(lefts[order], lefts - widest - 1)
    stops = np.searchsorted(lefts[order], offsets + extents[:, 2] + 1)
    waiting = np.ones(len(labels), bool)
    for first in range(len(labels)):
        if not waiting[first]:
            continue
        waiting[first] = False
        group, done = [first], 0
        while done < len(group):
            newest = np.array(group[done : done + max(MAX_PAIRS // len(labels), 1)])
            done += len(newest)
            near = order[starts[newest].min() : stops[newest].max()]
            if len(near := near[waiting[near]]):
                mine, theirs = areas[newest, None], areas[near]
                most = np.minimum(
                    shared_areas(extents[newest], extents[near]), np.minimum(mine, theirs)
                )
                joining = near[(most > np.maximum(mine, theirs) / 4).any(0)]
                waiting[joining] = False
                group += joining.tolist()
        yield np.sort(group)


def _on_one_grid(pieces: list[DetectionBatch], image_size: tuple[int, int]) -> DetectionBatch:
    windows = np.concatenate([piece.windows for piece in pieces])
    if len(pieces) == 1 and (windows == windows[0]).all():
        return pieces[0]
    frame = np.array(image_size[::-1])
    start = np.floor(windows[:, :2].min(0)).clip(0, frame - 1)
    span = (np.ceil(windows[:, 2:].max(0)).clip(0, frame) - start).clip(1)
    # A grid finer than the masks' own limits the blur of interpolating twice. One pixel is exact.
    own_cells = [(p.windows[:, 2:] - p.windows[:, :2]) / p.masks.shape[:0:-1] for p in pieces]
    counts = span / np.maximum(np.concatenate(own_cells).mean(0) / 1.5, 1)
    allowed = max(MAX_GRID_VALUES, 4 * sum(piece.masks.size for piece in pieces))
    counts = np.ceil(counts * min(1, (allowed / len(windows) / counts.prod()) ** 0.5))
    xs, ys = (start[i] + (np.arange(counts[i]) + 0.5) * span[i] / counts[i] for i in (0, 1))
    joined = DetectionBatch.joined(
        [
            replace(p, masks=Resampler(p.masks.shape[1:], p.windows, xs, ys).grid(p.masks))
            for p in pieces
        ]
    )
    return replace(joined, windows=np.tile([*start, *(start + span)], (len(joined), 1)))
