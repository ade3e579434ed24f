"""Changes of light and of camera that leave an image's labels as they are."""

import cv2
import numpy as np

from surehand.utils.arrays import Pixels


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def recoloured(pixels: Pixels, rng: np.random.Generator, repaint: bool = True) -> Pixels:
    """Other white balance, exposure, contrast and saturation and, with `repaint`, other hues."""
    mixing = np.eye(3)[rng.permutation(3)] if repaint and rng.random() < 0.25 else np.eye(3)
    saturation = 0 if rng.random() < 0.06 else rng.uniform(0.6, 1.3)
    mixing = saturation * mixing + (1 - saturation) / 3
    gains = log_uniform(0.55, 1.3, rng) * rng.uniform(0.92, 1.08, (3, 1))
    curve = 255 * np.linspace(rng.uniform(0, 0.06), 1, 256) ** log_uniform(0.7, 1.5, rng)
    return cv2.LUT(cv2.transform(pixels, gains * mixing), curve.astype(np.uint8))


def degraded(pixels: Pixels, rng: np.random.Generator, often: float = 1.0) -> Pixels:
    """What cheap cameras add: blur, shake, sharpening, dimness, noise and compression."""

    def happens(share: float) -> bool:
        return bool(rng.random() < share * often)

    if happens(0.2):
        sigma = log_uniform(0.5, 2.4, rng)
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigma)
    elif happens(0.1):
        streak = np.zeros((13, 13), np.float32)
        x, y = rng.integers(-6, 7, 2).tolist()
        cv2.line(streak, (6 - x, 6 - y), (6 + x, 6 + y), (1,))
        pixels = cv2.filter2D(pixels, -1, streak / streak.sum())
    if happens(0.12):
        amount = rng.uniform(0.4, 1.5)
        pixels = cv2.addWeighted(
            pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), 1.5), -amount, 0
        )
    if happens(0.08):
        pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.2, 0.6))
    if happens(0.25):
        grain = rng.uniform(1, 2.2)  # pixels; a closer look enlarges a sensor's noise too
        noise = rng.standard_normal(
            (*(int(side / grain) for side in pixels.shape[:2]), 3), np.float32
        )
        spread = cv2.resize(noise * log_uniform(2, 14, rng), pixels.shape[1::-1])
        pixels = cv2.add(pixels, spread, dtype=cv2.CV_8U)
    if happens(0.3):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        _, compressed = cv2.imencode(".jpg", pixels, quality)
        pixels = np.asarray(cv2.imdecode(compressed, cv2.IMREAD_COLOR))
    return pixels
