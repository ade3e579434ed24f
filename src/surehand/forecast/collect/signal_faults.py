"""What goes wrong between the sensor and the program: processing, compression and transport.

Each fault is called like those in `lens_faults`.
"""

import cv2
import numpy as np
from numpy.random import Generator

from surehand.forecast.collect.patterns import (
    blurred,
    coordinates,
    log_uniform,
    plus,
    ramp,
    times,
    white_noise,
)
from surehand.utils.arrays import Pixels

# What a decoder shows where it has no data. Zeros in YUV are green.
EMPTY_BUFFERS = ((0, 135, 0), (0, 255, 0), (0, 154, 0), (128, 128, 128), (0, 0, 0), (255, 0, 255))


def with_noise(rgb: Pixels, sigma: float, rng: Generator) -> Pixels:
    """White noise of `sigma` levels, in brightness alone or in each colour."""
    return plus(rgb, sigma * white_noise(rgb.shape[: 2 if rng.random() < 0.3 else 3], rng))


def as_jpeg(rgb: Pixels, quality: float) -> Pixels:
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1])


def grain(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Noise at high gain. Demosaicing and scaling leave it in clumps."""
    sigma = 4 + 80 * strength**1.5
    if rng.random() < 0.5:
        return with_noise(rgb, sigma, rng)
    clump = rng.uniform(1.5, 4)
    coarse = white_noise((int(rgb.shape[0] / clump) + 1, int(rgb.shape[1] / clump) + 1, 3), rng)
    return plus(rgb, np.asarray(cv2.resize(0.7 * sigma * coarse, rgb.shape[1::-1]), np.float32))


def dead_pixels(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    frame = rgb.copy()
    cells = frame.reshape(-1, rng.choice([1, 3]))
    count = int(0.3 * strength**2 * len(cells))
    cells[rng.integers(len(cells), size=count)] = 255 * (rng.random((count, 1)) < 0.6)
    return frame


def denoising(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A camera's noise reduction, which leaves edges and wipes out texture and thin things."""
    scale = min(640 / max(rgb.shape) / (1 + 5 * strength), 1)
    noisy = with_noise(_scaled(rgb, scale), 10 * strength * rng.random(), rng)
    if rng.random() < 0.6:
        smooth = cv2.medianBlur(noisy, 5)
    else:
        smooth = cv2.bilateralFilter(cv2.medianBlur(noisy, 3), 5, 30 + 60 * strength, 3)
    return np.asarray(cv2.resize(smooth, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC), np.uint8)


def compression(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Too few bits, at the frame's own size or at a smaller one."""
    small = _scaled(rgb, 1 if rng.random() < 0.6 else 1 / (1 + 2 * strength))
    return np.asarray(cv2.resize(as_jpeg(small, 30 ** (1 - strength)), rgb.shape[1::-1]), np.uint8)


def upscaling(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    small = _scaled(rgb, min(320 / 10**strength / max(rgb.shape), 1))
    how = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    return np.asarray(cv2.resize(small, rgb.shape[1::-1], interpolation=how), np.uint8)


def posterizing(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    step = 16 * 8**strength
    levels = (np.arange(256) // step + rng.choice([0, 0.5])) * step
    rgb = with_noise(rgb, step / 3, rng) if rng.random() < 0.4 else rgb  # dithering
    return np.asarray(cv2.LUT(rgb, levels.clip(0, 255).astype(np.uint8)), np.uint8)


def sharpening(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    amount, soft = 1 + 8 * strength**2, blurred(rgb, log_uniform(rng, 0.002, 0.01))
    return np.asarray(cv2.addWeighted(rgb, 1 + amount, soft, -amount, 0), np.uint8)


def tearing(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Bands of rows come from other moments, or slip sideways."""
    frame, (height, width) = rgb.copy(), rgb.shape[:2]
    cuts = np.sort(rng.integers(height, size=1 + int(log_uniform(rng, 1, 60) * strength)))
    for top, bottom in zip(cuts, [*cuts[1:], height], strict=True):
        shift = int(rng.normal() * width * (0.02 + 0.15 * strength))
        frame[top:bottom] = np.roll(rgb[top:bottom], shift, 1)
    return frame


def interlacing(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Every second row is from another moment, or is missing."""
    frame = rgb.copy()
    frame[::2] = np.roll(rgb[::2], int(0.08 * strength * rgb.shape[1]) + 1, 1)
    if rng.random() < 0.25:
        frame[::2] = 0
    return frame


def wrong_stride(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Rows are read too short or too long, so each starts further off than the last."""
    height, width = rgb.shape[:2]
    extra = int(rng.choice([-1, 1]) * 40**strength) * int(rng.choice([1, 3, 3]))  # bytes a row
    starts = np.arange(height) * (3 * width + extra) % max(rgb.size - 3 * width, 1)
    rows = np.lib.stride_tricks.sliding_window_view(rgb.ravel(), 3 * width)
    return rows[starts].reshape(rgb.shape)


def truncation(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """The share `strength` of the frame never arrived."""
    frame = rgb.copy()
    view = frame if rng.random() < 0.8 else np.rot90(frame, int(rng.integers(1, 4)))
    last = max(int((1 - strength) * len(view)), 1)
    repeated = rng.random() < 0.25
    view[last:] = view[last - 1] if repeated else EMPTY_BUFFERS[rng.integers(len(EMPTY_BUFFERS))]
    return frame


def lost_blocks(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Lost packets leave blocks that are blank, random or from the wrong place."""
    cells = log_uniform(rng, 8, 60) / max(rgb.shape)
    grid = [int(side * cells) + 1 for side in rgb.shape[:2]]
    grid[1] = grid[1] if rng.random() < 0.65 else int(rng.integers(1, 4))  # or whole slices

    def blocks(values: Pixels) -> Pixels:
        size = rgb.shape[1::-1]
        return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_NEAREST), np.uint8)

    kind = rng.random()
    if kind < 0.4:
        wrong = np.roll(rgb, (rng.normal(0, 0.08, 2) * max(rgb.shape)).astype(int), (0, 1))
    elif kind < 0.7:
        wrong = blocks(rng.integers(256, size=(*grid, 3), dtype=np.uint8))
    else:
        wrong = blocks(np.array([[EMPTY_BUFFERS[rng.integers(len(EMPTY_BUFFERS))]]], np.uint8))
    lost = blocks((rng.random(grid) < 0.7 * strength).astype(np.uint8))
    return np.asarray(cv2.copyTo(wrong, lost, rgb.copy()), np.uint8)


def banding(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Stripes from a flickering lamp, or from electrical interference."""
    size, kind = rgb.shape[:2], rng.random()
    if kind < 0.3:
        lines = white_noise((size[0], 1) if rng.random() < 0.6 else (1, size[1]), rng)
        return plus(rgb, np.broadcast_to(70 * strength * lines, size))
    place = coordinates(size)[1] if rng.random() < 0.6 else ramp(size, rng)
    wave = np.sin(log_uniform(rng, 15, 700) * place + rng.uniform(0, 6))
    wave = np.broadcast_to((wave * rng.choice([1, 10])).clip(-1, 1), size)
    if kind < 0.6:
        return plus(rgb, 90 * strength * wave)
    return times(rgb, 1 - 0.5 * strength**0.5 * (1 + wave))


def lettering(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A menu, a log or a watermark is burnt into the picture."""
    frame, scale = rgb.copy(), log_uniform(rng, 0.4, 2) * max(rgb.shape) / 640
    colour = [int(rng.choice([0, 255, 255]))] * 3
    for y in rng.integers(len(rgb), size=int(strength * len(rgb) / (25 * scale)) + 1).tolist():
        text = bytes(rng.integers(32, 127, rng.integers(10, 100), np.uint8)).decode()
        cv2.putText(
            frame, text, (0, y), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, int(2 * scale) + 1
        )
    return frame


def raw_mosaic(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """A Bayer image that was not demosaiced, or was with the wrong pattern."""
    raw = rgb[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    raw[::2, ::2] //= 1 + int(2 * strength)  # before white balance, red is weak
    ways = (cv2.COLOR_GRAY2RGB, cv2.COLOR_BayerGB2RGB, cv2.COLOR_BayerGR2RGB)
    return np.asarray(cv2.cvtColor(raw, ways[rng.integers(3)]), np.uint8)


def colour_cast(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Wrong white balance, a coloured lamp, or channels that are mixed up or lost."""
    kind = rng.random()
    if kind < 0.5:
        mixing = np.diag(np.exp(0.9 * strength * rng.normal(size=3)))
    elif kind < 0.7:
        mixing = np.eye(3)[rng.permutation(3)] * (rng.random(3) > 0.4 * strength)
    else:
        mixing = np.eye(3) + 0.8 * strength * rng.normal(size=(3, 3))
        mixing += (1 - mixing.sum(1, keepdims=True)) / 3  # grey stays grey
    return np.asarray(cv2.transform(rgb, mixing), np.uint8)


def wrong_levels(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """Levels or colour spaces are misread: bent, inverted or shown as YUV."""
    if strength > 0.5 and rng.random() < 0.3:
        as_yuv = cv2.cvtColor(rgb, int(rng.choice([cv2.COLOR_RGB2YUV, cv2.COLOR_YUV2RGB])))
        return np.asarray(as_yuv if rng.random() < 0.5 else 255 - rgb, np.uint8)
    knots = np.linspace(0, 255, rng.integers(3, 9))
    curves = [
        np.interp(np.arange(256), knots, knots + 130 * strength * rng.normal(size=len(knots)))
        for _ in range(rng.choice([1, 3]))
    ]
    return np.asarray(cv2.LUT(rgb, np.dstack(curves).clip(0, 255).astype(np.uint8)), np.uint8)


def fringing(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    """The colour planes do not line up."""
    shifts = (0.025 * strength * max(rgb.shape) * rng.normal(size=(3, 2))).astype(int)
    planes = [np.roll(p, shift, (0, 1)) for p, shift in zip(cv2.split(rgb), shifts, strict=True)]
    return np.asarray(cv2.merge(planes), np.uint8)


def _scaled(rgb: Pixels, scale: float) -> Pixels:
    size = [max(round(side * scale), 1) for side in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), np.uint8)
