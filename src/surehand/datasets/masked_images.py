"""Images with their instances as small masks, and the warping and pasting of both together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from surehand.datasets.photos import LabelledImage, Part
from surehand.structures.boxes import Region
from surehand.utils.arrays import Bools, Floats, Pixels
from surehand.utils.images import resized

# Labels of instances that are no parts. 0 marks a thing that is only there to be passed over.
PERSON, IGNORED = -1, -2
MIN_VISIBLE = 0.25  # a part with less than this share in view is ignored
MIN_AREA = 6  # pixels


@dataclass(frozen=True)
class Instance:
    label: int
    object_id: int
    left: int
    top: int
    mask: Pixels  # (h, w) soft, in 0..255

    @property
    def region(self) -> Region:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.mask.shape[1], self.top + self.mask.shape[0]

    @cached_property
    def area(self) -> float:
        return float(cv2.sumElems(self.mask)[0]) / 255

    def warped(self, affine: Floats, size: tuple[int, ...]) -> Instance | None:
        """On a canvas of (height, width), or None if it falls outside."""
        x1, y1, x2, y2 = self.box
        corners = affine @ [[x1 - 1, x2, x2, x1 - 1], [y1 - 1, y1 - 1, y2, y2], [1, 1, 1, 1]]
        left, top = (max(int(low), 0) for low in corners.min(1))
        right, bottom = np.minimum(corners.max(1) + 2, size[1::-1]).astype(int).tolist()
        if right <= left or bottom <= top:
            return None
        local = np.column_stack([affine[:, :2], affine @ (x1, y1, 1) - (left, top)])
        mask = _warp(self.mask, local, (bottom - top, right - left), cv2.BORDER_CONSTANT)
        moved = replace(self, left=left, top=top, mask=mask)
        return moved.reduced_from(self.area * abs(np.linalg.det(affine[:, :2])))

    def reduced_from(self, whole_area: float) -> Instance | None:
        """Trimmed to what is left of it. A sliver of a part is neither part nor background."""
        x, y, width, height = cv2.boundingRect((self.mask > 63).view(np.uint8))
        if not width:
            return None
        mask = self.mask[y : y + height, x : x + width]
        sliver = self.area < max(MIN_VISIBLE * whole_area, MIN_AREA) or mask.max() < 128
        label = IGNORED if self.label > 0 and sliver else self.label
        return Instance(label, self.object_id, self.left + x, self.top + y, mask)


@dataclass(frozen=True)
class MaskedImage:
    """Pixels (H, W, 3), and what is known to be in them."""

    pixels: Pixels
    instances: Sequence[Instance] = ()
    unlabelled_classes: frozenset[int] = frozenset()  # may be there without labels, as may PERSON

    @property
    def parts(self) -> list[Instance]:
        return [each for each in self.instances if each.label > 0]

    def cover(self, instances: Sequence[Instance]) -> Pixels:
        """(H, W) in 0..255, the union of some instances."""
        frame = np.zeros(self.pixels.shape[:2], np.uint8)
        for each in instances:
            frame[each.region] = cv2.add(frame[each.region], each.mask)
        return frame

    def part_masks(self) -> list[Bools]:
        return [self.cover([part]) > 127 for part in self.parts]

    def warped(
        self, affine: Floats, size: tuple[int, ...], fill: Pixels | None = None
    ) -> MaskedImage:
        """On a canvas. Beyond the image's edge is the colour `fill`, or else the edge repeated."""
        border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
        pixels = _warp(self.pixels, affine, size, border, (0,) if fill is None else fill.tolist())
        instances = [moved for each in self.instances if (moved := each.warped(affine, size))]
        return replace(self, pixels=pixels, instances=instances)

    def pasted(self, item: MaskedImage, shadow_offset: Floats, shadow_depth: float) -> MaskedImage:
        """With the instances of `item`, which has the same size, laid on top."""
        cover = item.cover(item.instances)
        x, y, width, height = cv2.boundingRect(cover)
        near = np.s_[max(y - 12, 0) : y + height + 12, max(x - 12, 0) : x + width + 12]
        alpha = cover[near] / np.float32(255)
        fall = np.column_stack([np.eye(2), shadow_offset])
        shadow = cv2.blur(cv2.warpAffine(alpha, fall, alpha.shape[::-1]), (7, 7))
        ground = (1 - alpha) * (1 - np.float32(shadow_depth) * shadow)
        pixels = self.pixels.copy()
        pixels[near] = pixels[near] * ground[..., None] + item.pixels[near] * alpha[..., None]
        instances = []
        for each in self.instances:
            above = cover[each.region]
            left = (
                replace(each, mask=cv2.min(each.mask, 255 - above)).reduced_from(each.area)
                if above.any()
                else each
            )
            instances += [left] if left else []
        first = 1 + max((each.object_id for each in self.instances), default=0)
        instances += [replace(each, object_id=first) for each in item.instances if each.label]
        return replace(self, pixels=pixels, instances=instances)


def _warp(
    pixels: Pixels, affine: Floats, size: tuple[int, ...], border: int, fill: Sequence[int] = (0,)
) -> Pixels:
    """Bilinear reading skips pixels when it shrinks by much, so those are averaged first."""
    scale = abs(np.linalg.det(affine[:, :2])) ** 0.5
    if scale < 0.65:
        margin = 0 if pixels.ndim == 3 else int(1 / scale)  # a mask fades out past its box
        pixels = cv2.copyMakeBorder(pixels, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.33 / scale)
        affine = np.column_stack([affine[:, :2], affine @ (-margin, -margin, 1)])
    return cv2.warpAffine(pixels, affine, size[1::-1], borderMode=border, borderValue=fill)


def masked_image(photo: LabelledImage, long_side: int) -> MaskedImage:
    """A photo at a size. Its crowd regions become one IGNORED instance each."""
    pixels = resized(photo.pixels(), long_side / max(photo.size))
    scale = np.divide(pixels.shape[1::-1], photo.size[::-1])
    affine = np.column_stack([np.diag(scale), (scale - 1) / 2])
    instances: list[Instance] = []
    for part in (*photo.parts, *(Part(IGNORED, rle) for rle in photo.crowds)):
        (rows, columns), mask = part.window()
        # Parts without an object get numbers of their own, below 0.
        number = -1 - len(instances) if part.object_id is None else part.object_id
        whole = Instance(part.label, number, columns.start, rows.start, mask * np.uint8(255))
        if mask.size and (
            kept := whole if (scale == 1).all() else whole.warped(affine, pixels.shape)
        ):
            instances.append(kept)
    return MaskedImage(pixels, _joined_by_touch(instances))


def _joined_by_touch(instances: list[Instance]) -> list[Instance]:
    """Where labels give no objects, parts of different classes that touch are taken for one."""
    numbers = np.array([each.object_id for each in instances])
    loose = [i for i, each in enumerate(instances) if each.label > 0 and each.object_id < 0]
    for place, i in enumerate(loose):
        for j in loose[:place]:
            if instances[i].label != instances[j].label and _touch(instances[i], instances[j]):
                numbers[numbers == numbers[i]] = numbers[j]
    return [replace(each, object_id=n) for each, n in zip(instances, numbers.tolist(), strict=True)]


def _touch(first: Instance, second: Instance) -> bool:
    boxes = np.array([first.box, second.box])
    if (boxes[:, :2].max(0) > boxes[:, 2:].min(0) + 2).any():
        return False
    shift = np.column_stack([np.eye(2), boxes[1, :2] - boxes[0, :2] + 2])
    grown = cv2.dilate(np.pad(first.mask, 2), np.ones((5, 5), np.uint8))
    return bool(cv2.min(grown, cv2.warpAffine(second.mask, shift, grown.shape[::-1])).max() > 127)
