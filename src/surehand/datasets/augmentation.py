"""Training scenes: photos turned and zoomed, with objects and arms cut out and pasted on them."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from surehand.datasets.degradations import degraded, log_uniform, recoloured
from surehand.datasets.distractors import (
    clutter_besides,
    draw_arm,
    draw_cloth,
    draw_ground,
    draw_scrap,
)
from surehand.datasets.masked_images import PERSON, Instance, MaskedImage, masked_image
from surehand.datasets.mixture import Mixture
from surehand.datasets.photos import LabelledImage
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.images import read_image, resized
from surehand.utils.names import class_key

# Shares of the scenes.
NEGATIVE_SHARE = 0.03  # a background and nothing else
BACKGROUND_SHARE = 0.14  # objects pasted onto a background
EXTRA_OBJECT_SHARE = 0.3  # of the photos, those that get more objects pasted in
CLOTH_SHARE = 0.3  # of the backgrounds
ARM_SHARE, CLUTTER_SHARE = 0.17, 0.1  # the second is for each kind of clutter
CLOSE_SHARE, FAR_SHARE = 0.4, 0.12  # a small object as a second look sees it, and a distant view

# Gravity shapes these, so photos that hold them are seldom turned far.
STANDING_CLASSES = {class_key(name) for name in ("contain", "wrap-grasp", "w-grasp", "display")}
SIDE = re.compile(r"(?<![a-z])(left|right)(?![a-z])")
CACHED_PIXELS = 700_000_000  # of decoded photos, counting them as square
DRAWN_ARMS = 600


def mirrored_labels(class_names: Sequence[str]) -> list[int] | None:
    """Each class in a mirror, where left and right swap; None if one of them has no twin."""
    words = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in class_names]
    twins = [
        SIDE.sub(lambda side: "right" if side[0] == "left" else "left", each) for each in words
    ]
    return [words.index(twin) for twin in twins] if set(twins) <= set(words) else None


def has_sides(class_names: Sequence[str]) -> bool:
    """Whether the classes tell left from right. Such things stay upright."""
    return mirrored_labels(class_names) != list(range(len(class_names)))


class Augmenter:
    """Draws random scenes. The same generator state gives the same scene."""

    def __init__(
        self,
        data: Mixture,
        input_size: int,
        backgrounds: Sequence[Path] = (),
        arms: Sequence[Path] = (),
        upright: bool = False,
    ) -> None:
        """`arms` are cut-outs with transparency. `upright` scenes are never turned or mirrored
        unless their classes' names say how."""
        self.photos, self.unlabelled_classes = data.photos, data.unlabelled_classes
        self.input_size, self.backgrounds, self.arms = input_size, backgrounds, arms
        self.labelled, self.clutter = _labelled(data.photos), clutter_besides(data.class_names)
        sided = has_sides(data.class_names)
        self.upright = upright or sided
        self.twins = None if upright and not sided else mirrored_labels(data.class_names)
        keys = [class_key(name) for name in data.class_names]
        self.standing = {PERSON} | {k for k, key in enumerate(keys) if key in STANDING_CLASSES}
        # Without its frame, a screen would teach that any rectangle is one.
        self.uncuttable = {k for k, key in enumerate(keys) if key == "display"}
        self.long_side = round(1.45 * input_size)  # leaves some detail for zooming in

    def of(self, photos: Sequence[LabelledImage]) -> Augmenter:
        """The same kinds of scene, from other photos of the mixture."""
        other = copy(self)
        other.photos, other.labelled = list(photos), _labelled(photos)
        return other

    def scene(
        self,
        photo: LabelledImage,
        size: tuple[int, int],
        rng: np.random.Generator,
        difficulty: float = 1.0,
    ) -> MaskedImage:
        """A scene of (height, width) that is built on `photo`, or on objects from others.

        Below a `difficulty` of 1, the other scenes are only the photo, turned and recoloured.
        """
        if difficulty < 1 and rng.random() > difficulty:
            image, canvas = self._image_of(photo), np.array(size[::-1])
            extent = np.array(image.pixels.shape[1::-1])
            scale = self.input_size / extent.max() * log_uniform(0.8, 1.2, rng)
            target = canvas * rng.uniform(0.4, 0.6, 2)
            scene = self._placed(image, extent / 2, target, scale, size, rng, _rim_colour(image))
            return MaskedImage(
                recoloured(scene.pixels, rng), scene.instances, self.unlabelled_classes[photo]
            )
        kind = rng.random()
        if kind < NEGATIVE_SHARE + BACKGROUND_SHARE:
            scene, donors = (
                self._background(size, rng),
                rng.integers(1, 5) * (kind > NEGATIVE_SHARE),
            )
            if rng.random() < CLOTH_SHARE:
                scene = _laid_on(scene, draw_cloth(size, rng), rng)
            for _ in range(rng.integers(3)):
                scrap = draw_scrap(self._background((96, 96), rng).pixels, rng)
                scene = self._with_object(scene, scrap, rng)
        else:
            scene = self._reframed(self._image_of(photo), size, rng)
            scene = replace(scene, unlabelled_classes=self.unlabelled_classes[photo])
            donors = rng.integers(1, 3) * (rng.random() < EXTRA_OBJECT_SHARE and not self.upright)
        for draw in self.clutter:
            if rng.random() < CLUTTER_SHARE:
                scene = self._with_object(scene, draw(rng), rng, longest=0.4)
        for index in rng.integers(len(self.labelled), size=donors):
            if item := self._cut_out(self._image_of(self.labelled[index]), rng):
                scene = self._with_object(scene, item, rng)
        if rng.random() < ARM_SHARE:
            scene = self._with_arm(scene, rng)
        has_person = any(each.label == PERSON for each in scene.instances)
        return replace(scene, pixels=degraded(recoloured(scene.pixels, rng, not has_person), rng))

    # The caches are made on first use, in the worker process: they cannot be sent to it.
    @cached_property
    def _image_of(self) -> Callable[[LabelledImage], MaskedImage]:
        cache = lru_cache(CACHED_PIXELS // self.long_side**2 * 2)
        return cache(lambda photo: masked_image(photo, min(self.long_side, max(photo.size))))

    @cached_property
    def _background_at(self) -> Callable[[Path], Pixels]:
        def read(path: Path) -> Pixels:
            pixels = read_image(path)
            return resized(pixels, self.long_side / max(pixels.shape))

        return lru_cache(400)(read)

    @cached_property
    def _arm_at(self) -> Callable[[Path | int], MaskedImage]:
        def make(source: Path | int) -> MaskedImage:
            if isinstance(source, int):
                return draw_arm(np.random.default_rng(source))
            with Image.open(source) as image:
                rgba = np.asarray(image.convert("RGBA"))
            return MaskedImage(
                rgba[..., :3].copy(), [Instance(PERSON, 0, 0, 0, rgba[..., 3].copy())]
            )

        return lru_cache(None)(make)

    def _background(self, size: tuple[int, int], rng: np.random.Generator) -> MaskedImage:
        if not self.backgrounds or rng.random() < 0.35:
            return MaskedImage(draw_ground(size, rng))
        pixels = self._background_at(self.backgrounds[int(rng.integers(len(self.backgrounds)))])
        # A close zoom turns a cluttered room into something like a table top.
        scale = max(size) / min(pixels.shape[:2]) * log_uniform(0.8, 3.5, rng)
        centre = rng.uniform(0.3, 0.7, 2) * pixels.shape[1::-1]
        affine = _affine(centre, np.array(size[::-1]) / 2, scale, rng.uniform(0, 360), False, rng)
        pixels = cv2.warpAffine(pixels, affine, size[::-1], borderMode=cv2.BORDER_REFLECT)
        return MaskedImage(pixels, unlabelled_classes=frozenset({PERSON}))

    def _placed(
        self,
        image: MaskedImage,
        source: Floats,
        target: Floats,
        scale: float,
        size: tuple[int, ...],
        rng: np.random.Generator,
        fill: Pixels | None = None,
    ) -> MaskedImage:
        """The image turned and perhaps mirrored, with the point `source` at `target`."""
        stands = any(each.label in self.standing for each in image.instances)
        if self.upright or (stands and rng.random() < 0.8):
            degrees = rng.normal(0, 6)
        elif rng.random() < 0.65:
            degrees = rng.uniform(0, 360)
        else:  # objects are often laid square to the frame
            degrees = 90 * rng.integers(4) + rng.normal(0, 3)
        twins = self.twins if rng.random() < 0.5 else None
        moved = image.warped(_affine(source, target, scale, degrees, bool(twins), rng), size, fill)
        if not twins:
            return moved
        swapped = [replace(e, label=twins[e.label]) if e.label > 0 else e for e in moved.instances]
        return replace(moved, instances=swapped)

    def _reframed(
        self, image: MaskedImage, size: tuple[int, int], rng: np.random.Generator
    ) -> MaskedImage:
        """The photo as a camera that is turned, moved and zoomed would see it."""
        extent, canvas = np.array(image.pixels.shape[1::-1]), np.array(size[::-1])
        usual, kind = self.input_size / extent.max(), rng.random()
        scale, centre = usual * log_uniform(0.65, 1.25, rng), extent * rng.uniform(0.3, 0.7, 2)
        if parts := image.parts:
            low, high = _extent(_object_of(image, parts[rng.integers(len(parts))]))
            diagonal = np.hypot(*(high - low)) / self.input_size
            if kind < CLOSE_SHARE and diagonal * usual < 0.35:
                scale = min(rng.uniform(0.25, 0.5) / diagonal, 3 * usual)
            elif kind > 1 - FAR_SHARE * (1 + (diagonal * usual > 0.4)) and not self.upright:
                scale = max(usual * log_uniform(0.22, 0.6, rng), min(0.09 / diagonal, usual))
            # The object stays in view, if it fits.
            room = np.maximum(canvas / scale - (high - low), 0.15 * canvas / scale) / 2
            centre = (low + high) / 2 + rng.uniform(-0.9, 0.9, 2) * room
        half = np.minimum(0.4 * canvas / scale, 0.4 * extent)  # little of the canvas is left empty
        fill = _rim_colour(image)
        return self._placed(
            image, centre.clip(half, extent - half), canvas / 2, scale, size, rng, fill
        )

    def _cut_out(self, image: MaskedImage, rng: np.random.Generator) -> MaskedImage | None:
        """One of a photo's objects, cropped, unless the photo's edge cuts most of its side."""
        if not (parts := [part for part in image.parts if part.label not in self.uncuttable]):
            return None
        own = _object_of(image, parts[rng.integers(len(parts))])
        (left, top), (right, bottom) = _extent(own).tolist()
        height, width = image.pixels.shape[:2]
        if (
            min(left, top) == 0 or right == width or bottom == height
        ) and right - left < 0.6 * width:
            return None
        shifted = [replace(each, left=each.left - left, top=each.top - top) for each in own]
        return MaskedImage(image.pixels[top:bottom, left:right], shifted)

    def _with_object(
        self, scene: MaskedImage, item: MaskedImage, rng: np.random.Generator, longest: float = 0.6
    ) -> MaskedImage:
        """The scene with an object, up to `longest` input sizes long, where it hides little."""
        size, extent = scene.pixels.shape[:2], np.array(item.pixels.shape[1::-1])
        length = self.input_size * log_uniform(0.11, longest, rng) * (1.5 if self.upright else 1)
        scale = min(length / np.hypot(*extent), 1.6)
        taken = cv2.blur(scene.cover(scene.parts)[::8, ::8], (int(length / 16) + 1,) * 2)
        spots = rng.uniform(0.15, 0.85, (3, 2)) * size[::-1]
        spot = min(spots, key=lambda xy: taken[int(xy[1] / 8), int(xy[0] / 8)])
        if rng.random() < 0.5:
            item = replace(item, pixels=recoloured(item.pixels, rng))
        return _laid_on(scene, self._placed(item, extent / 2, spot, scale, size, rng), rng)

    def _with_arm(self, scene: MaskedImage, rng: np.random.Generator) -> MaskedImage:
        """The scene with an arm that reaches in from an edge, often for a part."""
        real = self.arms and rng.random() < 0.55
        arm = self._arm_at(
            self.arms[int(rng.integers(len(self.arms)))] if real else int(rng.integers(DRAWN_ARMS))
        )
        tone = log_uniform(0.35, 1.2, rng) if real else 1.0
        pixels = recoloured(cv2.convertScaleAbs(arm.pixels, alpha=tone), rng, rng.random() < 0.4)
        size, extent = scene.pixels.shape[:2], np.array(pixels.shape[1::-1])
        target: Floats = rng.uniform(0.15, 0.85, 2) * size[::-1]
        if (parts := scene.parts) and rng.random() < 0.5:
            target = _extent([parts[rng.integers(len(parts))]]).mean(0) + rng.normal(0, 12, 2)
        scale = self.input_size * log_uniform(0.22, 0.9, rng) / extent[0]
        outward = target - np.array(size[::-1]) / 2
        degrees = np.degrees(np.arctan2(outward[1], -outward[0])) + rng.normal(0, 45)
        affine = _affine(extent * (0.82, 0.5), target, scale, degrees, False, rng)
        if rng.random() < 0.5:  # the other hand
            affine = affine @ [[1, 0, 0], [0, -1, extent[1]], [0, 0, 1]]
        return _laid_on(scene, replace(arm, pixels=pixels).warped(affine, size), rng)


def _labelled(photos: Sequence[LabelledImage]) -> list[LabelledImage]:
    return [photo for photo in photos if any(part.label > 0 for part in photo.parts)]


def _rim_colour(image: MaskedImage) -> Pixels:
    rim = np.concatenate([image.pixels[0, ::8], image.pixels[-1, ::8]])
    return np.median(rim, axis=0).astype(np.uint8)


def _object_of(image: MaskedImage, part: Instance) -> list[Instance]:
    return [each for each in image.parts if each.object_id == part.object_id]


def _extent(instances: Sequence[Instance]) -> Floats:
    """(2, 2) the top left and the bottom right of them all."""
    boxes = np.array([each.box for each in instances])
    return np.array([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def _laid_on(scene: MaskedImage, item: MaskedImage, rng: np.random.Generator) -> MaskedImage:
    return scene.pasted(item, rng.normal(0, 2.5, 2), max(rng.uniform(-0.3, 0.6), 0))


def _affine(
    source: Floats,
    target: Floats,
    scale: float,
    degrees: float,
    mirror: bool,
    rng: np.random.Generator,
) -> Floats:
    """A (2, 3) map that takes `source` to `target`, with a random stretch."""
    stretch = log_uniform(0.89, 1.12, rng)
    turn = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    linear = turn * [-stretch if mirror else stretch, 1 / stretch]
    return np.column_stack([linear, target - linear @ source])
