"""Random materials: steel, wood, plastic, glass, print and table tops."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.utils.images import read_image

Texture = NDArray[np.float32]  # (h, w, 3) sRGB in 0..1


@dataclass(frozen=True, eq=False)
class Material:
    texture: Texture
    roughness: float = 0.5
    metallic: float = 0
    transmission: float = 0


class Palette:
    """Draws materials, and the numbers that shapes need, from one generator."""

    def __init__(self, rng: np.random.Generator, photos: Sequence[Path]) -> None:
        self.rng, self.photos = rng, photos

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def colour(self) -> Texture:
        """(1, 1, 3). Black and white are common in a home."""
        kind = self.rng.random()
        if kind < 0.22:
            hsv = self.rng.uniform((0, 0, 0.05), (1, 0.3, 0.22))
        elif kind < 0.42:
            hsv = self.rng.uniform((0, 0, 0.7), (1, 0.15, 0.97))
        else:
            hsv = self.rng.uniform((0, 0.15, 0.25), (1, 1, 0.95))
        return np.array(colorsys.hsv_to_rgb(*hsv), np.float32).reshape(1, 1, 3)

    def noise(self, rows: int, columns: int, size: int) -> Texture:
        """Smooth noise (size, size, 1) with about this many bumps each way."""
        coarse = self.rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]

    def photo(self, size: int, smallest: float = 0.15, largest: float = 0.6) -> Texture:
        """A square piece of a photo or, without photos, coloured blotches."""
        if not self.photos:
            return (self.colour() + 0.2 * np.dstack([self.noise(6, 6, size) for _ in "rgb"])).clip(
                0, 1
            )
        pixels = read_image(self.photos[self.rng.integers(len(self.photos))])
        side = int(min(pixels.shape[:2]) * self.between(smallest, largest))
        top, left = (self.rng.integers(extent - side + 1) for extent in pixels.shape[:2])
        piece = cv2.resize(pixels[top : top + side, left : left + side], (size, size))
        return piece.astype(np.float32) / 255

    def plastic(self) -> Material:
        return Material(self.colour(), self.between(0.12, 0.7))

    def steel(self) -> Material:
        """Polished, brushed, worn or blackened."""
        tone = self.between(0.6, 0.95) if self.chance(0.8) else self.between(0.15, 0.5)
        tint = self.rng.uniform(0.96, 1.04, 3).astype(np.float32)
        stains = 1 + self.between(0, 0.08) * self.noise(12, 8, 32)
        return Material(
            (tone * tint * stains).clip(0, 1), self.between(0.15, 0.5), self.between(0.7, 1)
        )

    def wood(self, size: int = 64) -> Material:
        hsv = self.rng.uniform((0.04, 0.2, 0.25), (0.12, 0.7, 0.9))
        grain = self.noise(4, size // 2, size) + 0.6 * self.noise(size // 8, size // 8, size)
        texture = np.array(colorsys.hsv_to_rgb(*hsv), np.float32) * (
            1 + self.between(0.03, 0.13) * grain
        )
        return Material(texture.clip(0, 1), self.between(0.3, 0.8))

    def glass(self) -> Material:
        return Material(
            1 - self.between(0.02, 0.3) * (1 - self.colour()), self.between(0.03, 0.15), 0, 0.92
        )

    def printed(self, size: int = 192) -> Material:
        """A plain ground with bands, pictures and lettering."""
        texture = np.tile(self.colour(), (size, size, 1))
        for _ in range(self.rng.integers(3)):
            top = self.rng.integers(size)
            texture[top : top + self.rng.integers(4, size // 2)] = self.colour()
        if self.chance(0.6):
            picture, margin = self.photo(size), self.rng.integers(1, size // 3)
            shown = self.noise(5, 9, size) > self.between(-2.5, 0.6)
            shown[:margin] = shown[-margin:] = False
            texture = np.where(shown, picture, texture)
        ink = (texture * 255).astype(np.uint8)
        for _ in range(self.rng.integers(7)):
            word = "".join(map(chr, self.rng.integers(65, 91, 9)))
            place, colour = self.rng.integers(size, size=2).tolist(), (255 * self.colour()).ravel()
            cv2.putText(ink, word, place, 0, self.between(0.3, 1.2), colour.tolist(), 2)
        return Material(ink.astype(np.float32) / 255, self.between(0.15, 0.6))

    def two_tone(self) -> Material:
        """A moulded grip, with inlays or bands of a second colour."""
        inlay = self.noise(self.rng.integers(2, 8), self.rng.integers(1, 6), 64) > 0.3
        return Material(np.where(inlay, self.colour(), self.colour()), self.between(0.3, 0.7))

    def mix(self, **shares: float) -> Material:
        """One of the named materials, each as often as its share says."""
        odds = np.array(list(shares.values()))
        return getattr(self, self.rng.choice(list(shares), p=odds / odds.sum()))()

    def grip(self) -> Material:
        return self.mix(plastic=4, wood=3, two_tone=2.5, steel=0.7)

    def sheet(self) -> Material:
        """White paper, or a black mat."""
        tone = self.between(0.8, 0.97) if self.chance(0.55) else self.between(0.04, 0.2)
        return Material(tone * (0.95 + 0.05 * self.colour()), self.between(0.5, 1))

    def ground(self, size: int = 384) -> Material:
        """A table top, a mat or a floor."""
        kind = self.rng.random()
        if kind < 0.3:
            texture = self.wood(size).texture
        elif kind < 0.5:
            texture = self.photo(size, 0.08, 0.35)
        elif kind < 0.6:
            rows, columns = np.indices((size, size, 1))[:2] // self.rng.integers(4, 40)
            weave = (rows % 2 * self.chance(0.7) + columns % 2) / 2
            texture = (weave * self.colour() + (1 - weave) * self.colour()).astype(np.float32)
        else:
            specks = self.between(0, 0.3) ** 2 * self.noise(size // 2, size // 2, size)
            texture = self.colour() * (1 + specks + self.between(0, 0.06) * self.noise(8, 8, size))
        return Material(texture.clip(0, 1), self.between(0.3, 1))
