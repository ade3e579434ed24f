"""What goes into merging: any model's detections, checked and stacked into arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surehand.errors import SurehandError
from surehand.structures.boxes import box_ious, cells_to_pixels, tight_boxes
from surehand.utils.arrays import Bools, Floats, Ints

MAX_CLASSES = 25_000  # ImageNet-21k has 21,843
MAX_DETECTIONS = 50_000  # of one image, in all its passes
MAX_CLASS_VALUES = 50_000_000  # detections x classes
MAX_FRAME_PIXELS = 80_000_000


@dataclass(frozen=True)
class Detection:
    """One part as one pass saw it. Give `class_probs`, or else `label` and `score`.

    Attributes:
        box: x1, y1, x2, y2 in pixels.
        mask: Probabilities (h, w), over the box at any size or over the whole frame.
        class_probs: (K + 1,) probabilities. Index 0 is the background.
        label: A class from 1 to K.
        score: That class's probability. The rest goes to the background.
    """

    box: ArrayLike
    mask: ArrayLike
    class_probs: ArrayLike | None = None
    label: int | None = None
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

    def __getitem__(self, index: Ints | Bools) -> DetectionBatch:
        rows = np.arange(len(self))[index]
        if len(rows) == len(self) and rows.tolist() == list(range(len(self))):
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
    def joined(cls, stacks: Sequence[DetectionBatch]) -> DetectionBatch:
        columns = zip(*(stack._columns for stack in stacks), strict=True)
        return stacks[0] if len(stacks) == 1 else cls(*map(np.concatenate, columns))


class _Row(NamedTuple):
    sample: int
    place: str  # for messages
    box: Floats
    mask: NDArray[Any]  # in the caller's own type, since whole frames are cropped before copying
    classes: Floats | tuple[int, float]  # a vector, or a label and its score

    @property
    def class_count(self) -> int:
        return self.classes[0] + 1 if isinstance(self.classes, tuple) else len(self.classes)


def stack_detections(
    passes: Sequence[Iterable[Detection | Mapping[str, Any]]],
    class_count: int | None,
    image_size: tuple[int, int] | None,
) -> tuple[list[DetectionBatch], int, tuple[int, int]]:
    """Batches, with the class count (K + 1) and image size, inferred where not given."""
    size = None if image_size is None else _checked_size(image_size)
    rows = _rows(passes)
    count = _checked_class_count(rows, class_count)
    if not rows:
        return [], count, size or (0, 0)
    boxes = np.array([row.box for row in rows])
    sides = boxes[:, 2:] - boxes[:, :2]
    _require(rows, ((sides >= 0) & (sides < np.inf)).all(1), "the box needs x1 <= x2 and y1 <= y2.")
    _require(rows, (abs(boxes) < 1e7).all(1), "the box is far outside any image.")
    size = size or _checked_size(_infer_image_size(boxes, [row.mask for row in rows]))

    windows, masks = boxes.copy(), [row.mask for row in rows]
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for index, mask in enumerate(masks):
        if mask.shape == size:  # keep just the stretch that is not 0
            left, top, right, bottom = tight_boxes(mask != 0).astype(int).clip((0, 0, 1, 1))
            windows[index], masks[index] = (left, top, right, bottom), mask[top:bottom, left:right]
        by_shape.setdefault(masks[index].shape, []).append(index)
    windows[:, 2:] = np.maximum(windows[:, 2:], windows[:, :2] + 0.01)  # a flat box has no cells
    batches = []
    for same in by_shape.values():
        own = [rows[index] for index in same]
        class_probs, stacked = _class_probs(own, count), np.array([masks[k] for k in same], "f4")
        for values, problem in (
            (class_probs, "class_probs and score must be probabilities in 0..1."),
            (stacked, "the mask must be in 0..1, not logits, bytes or NaN."),
        ):
            flat = values.reshape(len(own), -1)
            _require(own, (flat.min(1) >= 0) & (flat.max(1) <= 1 + 1e-5), problem)
        samples = np.array([row.sample for row in own])
        batches.append(DetectionBatch(samples, boxes[same], class_probs, stacked, windows[same]))
    return batches, count, size


def _require(rows: Sequence[_Row], good: Bools | np.bool_, problem: str) -> None:
    if not good.all():
        raise SurehandError(f"{rows[int(good.argmin())].place}: {problem}")


def _checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = (int(side) for side in size if side == int(side) and side > 0)
    except (OverflowError, TypeError, ValueError) as error:
        raise SurehandError(f"`image_size` must be (height, width), not {size!r}.") from error
    if height * width > MAX_FRAME_PIXELS:
        raise SurehandError(
            f"The frame is {width}x{height}, over the limit of {MAX_FRAME_PIXELS // 10**6} "
            "megapixels. Check `image_size` and the boxes."
        )
    return height, width


def _checked_class_count(rows: Sequence[_Row], named: int | None) -> int:
    longest = max((row.class_count for row in rows), default=2)
    if named is not None and rows and longest > named:
        raise SurehandError(
            f"Detections have classes 0 to {longest - 1}, but there are {named} `class_names`. "
            "Name each class, the background first."
        )
    count = named or longest
    if count - 1 > MAX_CLASSES:
        raise SurehandError(
            f"There are {count - 1:,} classes, over the limit of {MAX_CLASSES:,}. "
            "Number the classes from 1, without gaps."
        )
    if count * len(rows) > MAX_CLASS_VALUES:
        raise SurehandError(
            f"{len(rows):,} detections of {count - 1:,} classes are over the limit of "
            f"{MAX_CLASS_VALUES:,} class probabilities. Leave out the weak detections."
        )
    return count


def _class_probs(rows: Sequence[_Row], count: int) -> Floats:
    class_probs = np.zeros((len(rows), count), np.float32)
    for vector, row in zip(class_probs, rows, strict=True):
        if isinstance(row.classes, tuple):
            label, score = row.classes
            vector[0], vector[label] = 1 - score, score
        else:
            vector[: len(row.classes)] = row.classes
    return class_probs


def _rows(passes: Sequence[Iterable[Detection | Mapping[str, Any]]]) -> list[_Row]:
    rows: list[_Row] = []
    for sample, detections in enumerate(passes):
        if isinstance(detections, Mapping | str) or not isinstance(detections, Iterable):
            raise SurehandError(
                f"passes[{sample}] is a {type(detections).__name__}. "
                "Give one list of detections for each sample."
            )
        for number, detection in enumerate(detections):
            place = f"passes[{sample}][{number}]"
            if len(rows) == MAX_DETECTIONS:
                raise SurehandError(
                    f"{place}: the passes are over the limit of {MAX_DETECTIONS:,} detections. "
                    "Leave out the weak ones."
                )
            try:
                rows.append(_row(detection, sample, place))
            except (OverflowError, RuntimeError, TypeError, ValueError) as error:
                raise SurehandError(f"{place}: {error}") from error  # torch raises RuntimeError
    return rows


def _row(given: Detection | Mapping[str, Any], sample: int, place: str) -> _Row:
    if not isinstance(given, Detection | Mapping):
        raise TypeError(
            f"expected a Detection or a dict of its fields, not {type(given).__name__}."
        )
    detection = given if isinstance(given, Detection) else Detection(**given)
    box, mask = np.asarray(detection.box, np.float64), np.asarray(detection.mask)
    if box.shape != (4,):
        raise ValueError(f"the box must be x1, y1, x2, y2, not {box}.")
    if mask.ndim == 3 and len(mask) == 1:
        mask = mask[0]
    if mask.ndim != 2 or not mask.size:
        raise ValueError(f"the mask must have shape (height, width), not {mask.shape}.")
    if mask.dtype.kind not in "biuf":
        raise ValueError(f"the mask must hold numbers, not {mask.dtype}.")
    if detection.class_probs is not None:
        vector = np.asarray(detection.class_probs, np.float32)
        if vector.ndim != 1 or len(vector) < 2:
            raise ValueError("class_probs must hold the background and then each class.")
        return _Row(sample, place, box, mask, vector)
    label = math.nan if detection.label is None else float(detection.label)
    if detection.score is None or not label.is_integer() or label < 1:
        raise ValueError("give class_probs, or a score and a label from 1 (0 is the background).")
    return _Row(sample, place, box, mask, (int(label), float(detection.score)))


def _infer_image_size(boxes: Floats, masks: Sequence[NDArray[Any]]) -> tuple[int, int]:
    """The masks' own shape if they fit their boxes better as frames; else the boxes' reach."""
    shape = masks[0].shape
    if all(mask.shape == shape for mask in masks):
        probes = boxes[:8]
        as_frames = np.array([tight_boxes(mask > 0.5) for mask in masks[:8]])
        as_crops = cells_to_pixels(as_frames, probes, shape)
        inside = (boxes[:, :2] < shape[::-1]).all()
        if inside and box_ious(as_frames, probes).trace() >= box_ious(as_crops, probes).trace():
            return shape[0], shape[1]
    width, height = np.ceil(boxes[:, 2:].max(0)).clip(1).astype(int)
    return height, width
