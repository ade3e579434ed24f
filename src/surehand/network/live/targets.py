"""What the `live` network should answer for a batch, worked out in NumPy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from surehand.datasets.masked_images import IGNORED, PERSON, Instance, MaskedImage
from surehand.inference.config import ModelConfig
from surehand.inference.proposals import propose
from surehand.network.batches import Batch, part_boxes
from surehand.network.live.model import COARSE_STRIDE, FINE_STRIDE, MASK_SIZE
from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Floats, Pixels

MIN_CLAIM = 0.4  # of the cover of a part's best cell, so that a thin shaft owns cells too
MAX_PROPOSED, MAX_JITTERED = 6, 4  # candidates per image: the trunk's own, and from true boxes
MATCH_IOU, NEGATIVE_IOU = 0.5, 0.05  # with a true box: enough to be that part, too little to be any


class CellTargets(NamedTuple):
    """For the coarse cells (B, h, w), unless another shape is given."""

    labels: Tensor  # of the part that owns the cell, or 0
    shares: Tensor  # 1 over that part's number of cells, or 0
    boxes: Tensor  # (B, h, w, 8) that part's box and its object's
    siblings: Tensor  # (B, h, w, K) 1 for each class that its object has
    cover: Tensor  # the share of the cell that any part covers
    person: Tensor
    person_known: Tensor  # 0 where someone may be, unlabelled
    known: Tensor  # 0 in ignored regions
    unlabelled: Tensor  # (B, K + 2) true for classes that the scene does not label; PERSON is last
    pixel_labels: Tensor  # (B, 4h, 4w) at the fine stride, and -1 where ignored


class Candidates(NamedTuple):
    """The N boxes that the heads are trained on."""

    owners: Floats  # (N,) the image in the batch
    boxes: Floats  # (N, 8) with their objects' boxes
    labels: Floats  # (N,) 0 where no part matches
    negatives: Floats  # (N,) true where the box is far from every part
    parts: list[Instance | None]  # the nearest


def live_batch(config: ModelConfig, scenes: Sequence[MaskedImage]) -> Batch:
    """A batch whose targets are the fields of `CellTargets`."""
    batch, classes = Batch.of(scenes), len(config.category_ids)
    columns = zip(*(_scene_targets(scene, classes) for scene in batch.scenes), strict=True)
    return replace(batch, targets=[torch.from_numpy(np.stack(each)) for each in columns])


def _cells(cover: Pixels) -> Floats:
    size = cover.shape[1] // COARSE_STRIDE, cover.shape[0] // COARSE_STRIDE
    return cv2.resize(cover, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _scene_targets(scene: MaskedImage, classes: int) -> tuple[np.ndarray, ...]:
    parts = scene.parts
    person, ignored = (
        scene.cover([e for e in scene.instances if e.label == k]) for k in (PERSON, IGNORED)
    )
    known = _cells(ignored) < 0.1
    covers = np.array(
        [np.zeros(known.shape, np.float32), *(_cells(scene.cover([p])) for p in parts)]
    )
    claims = covers / (covers.max((1, 2), keepdims=True) + 1e-6)
    # Of two parts that fill a cell, the smaller owns it. Row 0 is no part.
    claims /= 1 + 1e-5 * covers.sum((1, 2), keepdims=True)
    claims[0] = MIN_CLAIM
    owners = claims.argmax(0)
    shares = np.float32(1) / np.maximum(np.bincount(owners.ravel(), minlength=len(covers)), 1)
    shares[0] = 0
    labels = np.array([0, *(part.label for part in parts)])
    siblings = np.zeros((len(covers), classes), np.float32)
    for row, part in enumerate(parts, 1):
        siblings[row, [each.label - 1 for each in parts if each.object_id == part.object_id]] = 1

    pixel_labels = np.where(ignored > 127, np.int16(-1), np.int16(0))
    for part in sorted(parts, key=lambda part: -part.area):
        pixel_labels[part.region][part.mask > 127] = part.label
    unlabelled = np.zeros(classes + 2, bool)
    unlabelled[list(scene.unlabelled_classes)] = True
    known |= owners > 0
    things = _cells(scene.cover([each for each in scene.instances if each.label >= 0]))
    return (
        labels[owners],
        shares[owners].astype(np.float32),
        np.vstack([np.zeros((1, 8), np.float32), part_boxes(scene)])[owners],
        siblings[owners],
        np.minimum(covers.sum(0), 1),
        _cells(person),
        things if PERSON in scene.unlabelled_classes else known.astype(np.float32),
        known.astype(np.float32),
        unlabelled,
        pixel_labels[::FINE_STRIDE, ::FINE_STRIDE],
    )


def candidates(
    batch: Batch, scores: Floats, cell_boxes: Floats, rng: np.random.Generator
) -> Candidates:
    """From the trunk's scores (B, h, w) and boxes (B, 8, h, w), and from the true boxes."""
    rows: list[tuple[int, Floats, int, bool, Instance | None]] = []
    for image, scene in enumerate(batch.scenes):
        parts, truth = scene.parts, part_boxes(scene)
        proposed, _ = propose(scores[image], cell_boxes[image], 0.1, 2 * MAX_PROPOSED + len(parts))
        # The best boxes come first, so a draw from all of them holds more of the doubtful ones.
        proposed = rng.permutation(proposed[: len(parts) + 3])[:MAX_PROPOSED]
        some = rng.permutation(truth)[:MAX_JITTERED]
        sides = np.tile((some[:, [2, 3, 6, 7]] - some[:, [0, 1, 4, 5]]).reshape(-1, 2, 2), 2)
        jittered = some + sides.reshape(-1, 8) * rng.normal(0, 0.07, some.shape).clip(-0.3, 0.3)
        boxes = np.concatenate([proposed, jittered], dtype=np.float32)
        ignored = scene.cover([each for each in scene.instances if each.label == IGNORED])
        for box, ious in zip(boxes, box_ious(boxes[:, :4], truth[:, :4]).tolist(), strict=True):
            if (iou := max(ious, default=0)) >= MATCH_IOU:
                nearest = parts[ious.index(iou)]
                rows.append((image, box, nearest.label, False, nearest))
            elif not _is_ignored(box, ignored):
                negative = iou < NEGATIVE_IOU and not scene.unlabelled_classes - {PERSON}
                rows.append((image, box, 0, negative, None))
    if len(rows) < 2:  # batch norm needs input
        rows += [(0, np.array([0, 0, 16, 16] * 2, np.float32), 0, False, None)] * 2
    *arrays, nearests = zip(*rows, strict=True)
    owners, boxes, labels, negatives = map(np.array, arrays)
    return Candidates(owners, boxes, labels, negatives, list(nearests))


def _is_ignored(box: Floats, ignored: Pixels) -> bool:
    x1, y1, x2, y2 = box[:4].clip(0).astype(int)
    inside = ignored[y1 : y2 + 1, x1 : x2 + 1]
    return bool(inside.size and cv2.mean(inside)[0] > 0.1 * 255)


def window_masks(parts: list[Instance | None], windows: Floats) -> Floats:
    """(N, 64, 64) in 0..1, each part over a window (N, 4). None gives an empty mask."""
    masks = np.zeros((len(parts), MASK_SIZE, MASK_SIZE), np.float32)
    for mask, part, window in zip(masks, parts, windows, strict=True):
        if part:
            scale = 2 * MASK_SIZE / (window[2:] - window[:2])
            shift = ((part.left, part.top) - window[:2] + 0.5) * scale - 0.5
            double = cv2.warpAffine(
                part.mask, np.column_stack([np.diag(scale), shift]), (2 * MASK_SIZE,) * 2
            )
            mask[:] = cv2.resize(double, mask.shape) / 255
    return masks
