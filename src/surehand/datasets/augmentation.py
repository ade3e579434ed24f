"""Training scenes: photos turned and zoomed, with objects cut out and pasted among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from surehand.datasets.photos import LabelledImage
from surehand.utils.arrays import Floats, Ints, Pixels
from surehand.utils.images import read_image, resized

NEGATIVE_SHARE = 0.08  # scenes with a background and nothing else
BACKGROUND_SHARE = 0.27  # scenes of objects pasted onto a background
EXTRA_OBJECT_SHARE = 0.5  # of the photos, those that get more objects pasted in
MIN_VISIBLE = 0.25  # a part with less than this share in view loses its label
MIN_AREA = 6  # pixels
CACHED_PIXELS = 160_000_000  # in each cache of decoded photos, counting them as square


@dataclass(frozen=True)
class MaskedImage:
    """Pixels (H, W, 3) with the parts in them: soft masks of 0..255 (G, H, W), labels (G,)."""

    pixels: Pixels
    masks: Pixels
    labels: Ints

    @classmethod
    def unlabelled(cls, pixels: Pixels) -> "MaskedImage":
        return cls(pixels, np.zeros((0, *pixels.shape[:2]), np.uint8), np.zeros(0, np.int64))

    def scaled(self, scale: float) -> "MaskedImage":
        pixels = resized(self.pixels, scale)
        masks = np.array([resized(mask, scale) for mask in self.masks], np.uint8)
        return MaskedImage(pixels, masks.reshape(-1, *pixels.shape[:2]), self.labels)


def masked_image(photo: LabelledImage, long_side: int) -> MaskedImage:
    """A photo at a size. Crowd regions are greyed out, so they teach neither part nor ground."""
    pixels, masks, ignored = photo.pixels(), photo.masks(), photo.ignored()
    if ignored is not None:
        pixels = np.where((ignored & ~masks.any(0))[..., None], np.uint8(128), pixels)
    return MaskedImage(pixels, masks * np.uint8(255), photo.labels()).scaled(
        long_side / max(photo.size)
    )


class Augmenter:
    """Draws random scenes. The same generator state gives the same scene."""

    def __init__(
        self, photos: Sequence[LabelledImage], backgrounds: Sequence[Path], long_side: int
    ) -> None:
        self.photos, self.backgrounds = photos, backgrounds
        self.labelled = [photo for photo in photos if photo.parts]
        self.long_side = round(1.25 * long_side)  # leaves some detail for zooming in
        self.cache_size = CACHED_PIXELS // self.long_side**2

    def scene(
        self, photo: LabelledImage, size: tuple[int, int], rng: np.random.Generator
    ) -> MaskedImage:
        """A scene of (height, width) that is built on `photo`, or on an object from it."""
        kind = rng.random()
        if kind < NEGATIVE_SHARE + BACKGROUND_SHARE and self.backgrounds:
            scene = MaskedImage.unlabelled(self._background(size, rng))
            donors = [] if kind < NEGATIVE_SHARE else [photo, *self._donors(rng.integers(4), rng)]
            for _ in range(rng.integers(3)):  # so that a pasted edge does not give a part away
                scene = _paste(scene, _scrap(self._background((96, 96), rng), rng), rng)
        else:
            scene = _reframe(self._layer_of(photo), size, rng)
            donors = self._donors(rng.integers(1, 4) * (rng.random() < EXTRA_OBJECT_SHARE), rng)
        for donor in donors:
            if objects := self._objects_of(donor):
                scene = _paste(scene, objects[rng.integers(len(objects))], rng)
        return MaskedImage(_degrade(_recolour(scene.pixels, rng), rng), scene.masks, scene.labels)

    # The caches are made on first use, in the worker process: they cannot be sent to it.
    @cached_property
    def _layer_of(self) -> Callable[[LabelledImage], MaskedImage]:
        return lru_cache(self.cache_size)(lambda photo: masked_image(photo, self.long_side))

    @cached_property
    def _objects_of(self) -> Callable[[LabelledImage], list[MaskedImage]]:
        return lru_cache(self.cache_size)(lambda photo: _cut_out(self._layer_of(photo)))

    @cached_property
    def _background_at(self) -> Callable[[Path], Pixels]:
        def read(path: Path) -> Pixels:
            pixels = read_image(path)
            return resized(pixels, self.long_side / max(pixels.shape))

        return lru_cache(self.cache_size)(read)

    def _donors(self, count: int | np.integer, rng: np.random.Generator) -> list[LabelledImage]:
        return [self.labelled[index] for index in rng.integers(len(self.labelled), size=count)]

    def _background(self, size: tuple[int, int], rng: np.random.Generator) -> Pixels:
        path = self.backgrounds[int(rng.integers(len(self.backgrounds)))]
        layer = MaskedImage.unlabelled(self._background_at(path))
        # A close zoom turns a cluttered room into something like a table top.
        scale = max(size) / min(layer.pixels.shape[:2]) * _log_uniform(0.55, 3.5, rng)
        centre = rng.uniform(0.3, 0.7, 2) * layer.pixels.shape[1::-1]
        placing = _placing(centre, np.array(size[::-1]) / 2, scale, _angle(rng), rng)
        return _warp(layer.pixels, placing, size, cv2.BORDER_REFLECT)


def _cut_out(layer: MaskedImage) -> list[MaskedImage]:
    """A photo's objects, cropped. Parts that touch are taken for one object."""
    covered = cv2.dilate(layer.masks.max(0, initial=0), np.ones((5, 5), np.uint8))
    _, pieces, extents, _ = cv2.connectedComponentsWithStats(covered)
    homes = np.array([pieces.flat[mask.argmax()] for mask in layer.masks])
    objects = []
    for piece in np.unique(homes[homes > 0]):
        x, y, width, height = extents[piece, :4]
        region, own = np.s_[y : y + height, x : x + width], homes == piece
        objects.append(
            MaskedImage(layer.pixels[region], layer.masks[own][(..., *region)], layer.labels[own])
        )
    return objects


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _placing(
    source: Floats, target: Floats, scale: float, degrees: float, rng: np.random.Generator
) -> Floats:
    """A (2, 3) map that takes `source` to `target`, with a random stretch and mirroring."""
    stretch = _log_uniform(0.87, 1.15, rng)
    turn = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    linear = turn * [stretch * rng.choice([-1, 1]), 1 / stretch]
    return np.column_stack([linear, target - linear @ source])


def _warp(pixels: Pixels, placing: Floats, size: tuple[int, ...], border: int) -> Pixels:
    return cv2.warpAffine(pixels, placing, size[1::-1], borderMode=border)


def _move(
    layer: MaskedImage, placing: Floats, size: tuple[int, ...], fill: Pixels | None
) -> MaskedImage:
    """A layer warped onto a canvas. Beyond its edge is the colour `fill`, or its edge repeated."""
    if fill is None:
        pixels = _warp(layer.pixels, placing, size, cv2.BORDER_REPLICATE)
    else:
        pixels = cv2.warpAffine(layer.pixels, placing, size[1::-1], borderValue=fill.tolist())
    masks = [_warp(mask, placing, size, cv2.BORDER_CONSTANT) for mask in layer.masks]
    return MaskedImage(pixels, np.array(masks, np.uint8).reshape(-1, *size[:2]), layer.labels)


def _areas(masks: Pixels) -> Floats:
    return np.array([cv2.sumElems(mask)[0] / 255 for mask in masks])


def _without_slivers(layer: MaskedImage, whole_areas: Floats) -> MaskedImage:
    kept = _areas(layer.masks) >= np.maximum(MIN_VISIBLE * whole_areas, MIN_AREA)
    kept &= layer.masks.max((1, 2), initial=0) > 127
    return MaskedImage(layer.pixels, layer.masks[kept], layer.labels[kept])


def _angle(rng: np.random.Generator) -> float:
    """Degrees. Objects are often laid square to the frame, so that case is drawn often."""
    return rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4) + rng.normal(0, 3)


def _reframe(layer: MaskedImage, size: tuple[int, int], rng: np.random.Generator) -> MaskedImage:
    """The photo as a camera that is turned, moved and zoomed would see it."""
    extent = np.array(layer.pixels.shape[1::-1])
    longest = max((max(cv2.boundingRect(mask)[2:]) for mask in layer.masks), default=0)
    zoom = (
        _log_uniform(0.8, 1.7, rng) if longest < extent.max() / 4 else _log_uniform(0.7, 1.3, rng)
    )
    layer = layer.scaled(zoom * max(size) / extent.max())
    extent = np.array(layer.pixels.shape[1::-1])
    target = rng.uniform(0.38, 0.62, 2) * size[::-1]
    rim = np.concatenate([layer.pixels[0], layer.pixels[-1]])
    placing = _placing(extent / 2, target, 1, _angle(rng), rng)
    moved = _move(layer, placing, size, np.median(rim, axis=0).astype(np.uint8))
    return _without_slivers(moved, _areas(layer.masks))


def _scrap(texture: Pixels, rng: np.random.Generator) -> MaskedImage:
    """A random polygon of texture. Its label, 0, marks it as no part."""
    mask = np.zeros(texture.shape[:2], np.uint8)
    corners = rng.random((rng.integers(3, 8), 2)) * (1, rng.uniform(0.1, 1)) * len(mask)
    cv2.fillPoly(mask, [cv2.convexHull(corners.astype(np.int32))], (255,), cv2.LINE_AA)
    return MaskedImage(texture, mask[None], np.zeros(1, np.int64))


def _paste(scene: MaskedImage, item: MaskedImage, rng: np.random.Generator) -> MaskedImage:
    """The scene with an object laid on top, with a shadow, where it hides little."""
    size = scene.pixels.shape[:2]
    length = max(size) * _log_uniform(0.22, 0.8, rng) * min(len(item.labels) / 2, 2) ** 0.4
    item = item.scaled(min(length / np.hypot(*item.pixels.shape[:2]), 2))
    taken = cv2.blur(scene.masks.max(0, initial=0)[::8, ::8], (int(length / 16) + 1,) * 2)
    spots = rng.uniform(0.12, 0.88, (3, 2)) * size[::-1]
    spot = min(spots, key=lambda xy: taken[int(xy[1] / 8), int(xy[0] / 8)])
    centre = np.array(item.pixels.shape[1::-1]) / 2
    if rng.random() < 0.5:
        item = MaskedImage(_recolour(item.pixels, rng), item.masks, item.labels)
    moved = _move(item, _placing(centre, spot, 1, _angle(rng), rng), size, None)

    alpha = np.minimum(moved.masks.sum(0, np.float32) / 255, 1)
    fall = np.column_stack([np.eye(2), rng.normal(0, 0.015 * length, 2)])
    shadow = cv2.blur(cv2.warpAffine(alpha, fall, size[::-1]), (int(rng.integers(3, 12)),) * 2)
    ground = (1 - alpha) * (1 - np.float32(max(rng.uniform(-0.3, 0.6), 0)) * shadow)
    # blendLinear divides by the sum of its weights, so shade is blended in as black.
    shaded = cv2.blendLinear(scene.pixels, np.zeros_like(scene.pixels), ground, 1 - alpha - ground)
    pixels = cv2.blendLinear(moved.pixels, shaded, alpha, 1 - alpha)

    real = item.labels > 0
    masks = np.concatenate([scene.masks * (alpha < 0.5), moved.masks[real]])
    pasted = MaskedImage(pixels, masks, np.concatenate([scene.labels, item.labels[real]]))
    return _without_slivers(pasted, np.concatenate([_areas(scene.masks), _areas(item.masks[real])]))


def _recolour(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Other paint and other light: hue, saturation, white balance, exposure and contrast."""
    mixing = np.eye(3)[rng.permutation(3)] if rng.random() < 0.3 else np.eye(3)
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.6, 1.3)
    mixing = saturation * mixing + (1 - saturation) / 3
    gains = _log_uniform(0.7, 1.25, rng) * rng.uniform(0.94, 1.06, (3, 1))
    curve = 255 * np.linspace(rng.uniform(0, 0.06), 1, 256) ** _log_uniform(0.7, 1.45, rng)
    return cv2.LUT(cv2.transform(pixels, gains * mixing), curve.astype(np.uint8))


def _degrade(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """What cheap cameras add: blur, dimness, noise and compression."""
    if rng.random() < 0.15:
        sigmas = rng.uniform(0.3, 1.5, 2)
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=sigmas[0], sigmaY=sigmas[1])
    if rng.random() < 0.06:
        pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.2, 0.6))
    if rng.random() < 0.15:
        noise = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(2, 12)
        pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))]
        _, compressed = cv2.imencode(".jpg", pixels, quality)
        pixels = np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return pixels
