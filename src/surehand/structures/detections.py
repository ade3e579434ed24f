"""What goes into merging: any model's detections, checked and stacked into arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surehand.errors import SurehandError
from surehand.structures.boxes import box_ious, cells_to_pixels, tight_boxes
from surehand.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Detection:
    """One part as one pass saw it. Give `class_probs`, or else `label` and `score`."""

    box: ArrayLike  # x1, y1, x2, y2 in pixels
    mask: ArrayLike  # probabilities (h, w): over the box at any size, or over the whole frame
    class_probs: ArrayLike | None = None  # (K + 1,); index 0 is the background
    label: int | None = None  # 1..K
    score: float | None = None


@dataclass(frozen=True)
class DetectionBatch:
    """n detections whose masks have one shape."""

    passes: Ints  # (n,) the sample that made each
    boxes: Floats  # (n, 4)
    class_probs: Floats  # (n, K + 1)
    masks: Floats  # (n, h, w) float32
    windows: Floats  # (n, 4) the stretch of the frame that each mask spans

    def __len__(self) -> int:
        return len(self.passes)

    def __getitem__(self, index: Ints | Bools) -> "DetectionBatch":
        rows = np.arange(len(self))[index]
        if rows.tolist() == list(range(len(self))):
            return self  # copying the masks would take longer than merging them
        return DetectionBatch(*(column[rows] for column in self._columns))

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.passes, self.boxes, self.class_probs, self.masks, self.windows

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest mask value in each cell."""
        return self.masks.min(0), self.masks.max(0)

    @classmethod
    def joined(cls, stacks: Sequence["DetectionBatch"]) -> "DetectionBatch":
        columns = zip(*(stack._columns for stack in stacks), strict=True)
        return stacks[0] if len(stacks) == 1 else cls(*map(np.concatenate, columns))


def stack_detections(
    passes: Sequence[Iterable[Detection | Mapping[str, Any]]],
    class_count: int | None,
    image_size: tuple[int, int] | None,
) -> tuple[list[DetectionBatch], int, tuple[int, int]]:
    """Stacks, with the class count (K + 1) and image size, inferred where not given."""
    rows, places = [], []
    for number, detections in enumerate(passes):
        for place, detection in enumerate(detections):
            places.append(f"passes[{number}][{place}]")
            try:
                rows.append((number, *_as_arrays(detection)))
            except (TypeError, ValueError) as error:
                raise SurehandError(f"{places[-1]}: {error}") from error
    if not rows:
        return [], class_count or 2, image_size or (0, 0)
    numbers, corners, masks, vectors = zip(*rows, strict=True)
    boxes, longest = np.array(corners), max(map(len, vectors))
    if class_count is not None and longest > class_count:
        raise SurehandError(
            f"Detections have classes 0 to {longest - 1}, but there are {class_count} class_names. "
            "Name each class, the background first."
        )
    class_probs = np.zeros((len(rows), class_count or longest), np.float32)
    for padded, vector in zip(class_probs, vectors, strict=True):
        padded[: len(vector)] = vector

    def require(good: Bools, what: str, among: Sequence[int] = range(len(rows))) -> None:
        if not good.all():
            raise SurehandError(f"{places[among[int(good.argmin())]]}: {what}")

    sides = boxes[:, 2:] - boxes[:, :2]
    require(((sides >= 0) & (sides < np.inf)).all(1), "the box needs x1 <= x2 and y1 <= y2.")
    require(_are_probabilities(class_probs), "class_probs and score must be probabilities in 0..1.")
    size = image_size or _infer_image_size(boxes, masks)

    windows, local_masks = boxes.copy(), list(masks)
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for row, mask in enumerate(masks):
        if mask.shape == tuple(size):  # keep just the stretch that is not 0
            left, top, right, bottom = tight_boxes(mask != 0).astype(int).clip((0, 0, 1, 1))
            windows[row], local_masks[row] = (
                (left, top, right, bottom),
                mask[top:bottom, left:right],
            )
        by_shape.setdefault(local_masks[row].shape, []).append(row)
    windows[:, 2:] = np.maximum(windows[:, 2:], windows[:, :2] + 0.01)  # a flat box has no cells
    stacks = [
        DetectionBatch(
            np.array(numbers)[same],
            boxes[same],
            class_probs[same],
            np.array([local_masks[row] for row in same]),
            windows[same],
        )
        for same in by_shape.values()
    ]
    for stack, same in zip(stacks, by_shape.values(), strict=True):
        require(
            _are_probabilities(stack.masks),
            "the mask must be in 0..1, not logits, bytes or NaN.",
            same,
        )
    return stacks, class_probs.shape[1], (int(size[0]), int(size[1]))


def _are_probabilities(rows: Floats) -> Bools:
    values = rows.reshape(len(rows), -1)
    return (values.min(1) >= 0) & (values.max(1) <= 1 + 1e-5)


def _as_arrays(given: Detection | Mapping[str, Any]) -> tuple[Floats, Floats, Floats]:
    """A detection's box, mask and class vector."""
    if not isinstance(given, (Detection, Mapping)):
        raise TypeError(
            f"expected a Detection or a dict of its fields, not {type(given).__name__}."
        )
    detection = given if isinstance(given, Detection) else Detection(**given)
    box, mask = np.asarray(detection.box, np.float64), np.asarray(detection.mask, np.float32)
    if box.shape != (4,):
        raise ValueError(f"the box must be x1, y1, x2, y2, not {box}.")
    if mask.ndim == 3 and len(mask) == 1:
        mask = mask[0]
    if mask.ndim != 2 or not mask.size:
        raise ValueError(f"the mask must have shape (height, width), not {mask.shape}.")
    if detection.class_probs is not None:
        vector = np.asarray(detection.class_probs, np.float32)
        if vector.ndim != 1 or len(vector) < 2:
            raise ValueError("class_probs must hold the background and then each class.")
    elif detection.label is None or detection.score is None or detection.label < 1:
        raise ValueError("give class_probs, or a score and a label from 1 (0 is the background).")
    else:
        vector = np.zeros(int(detection.label) + 1, np.float32)
        vector[0], vector[-1] = 1 - float(detection.score), float(detection.score)
    return box, mask, vector


def _infer_image_size(boxes: Floats, masks: Sequence[Floats]) -> tuple[int, int]:
    """The masks' own shape if they fit their boxes better as frames; else the boxes' reach."""
    shape = masks[0].shape
    if all(mask.shape == shape for mask in masks):
        probes = boxes[:8]
        as_frames = tight_boxes(np.array(masks[:8]) > 0.5)
        as_crops = cells_to_pixels(as_frames, probes, shape)
        inside = (boxes[:, :2] < shape[::-1]).all()
        if inside and box_ious(as_frames, probes).trace() >= box_ious(as_crops, probes).trace():
            return shape[0], shape[1]
    width, height = np.ceil(boxes[:, 2:].max(0)).clip(1).astype(int)
    return height, width
