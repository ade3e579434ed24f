"""What a frame says about its own quality, in about a millisecond.

Every frame is first scaled to one size, so the values hardly depend on the camera's resolution.
"""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from surehand.errors import SurehandError
from surehand.forecast.quality import (
    LATEST,
    QUALITY_FEATURES,
    QualityNetwork,
    of_halves,
    quality_features,
)
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Ints, Pixels
from surehand.utils.images import ImageSource, read_image

PAPER_FEATURES = ("contrast", "edge_length", "brightness", "velocity")
MOTION_FEATURES = ("velocity", "angular_velocity")  # given by the robot, in m/s and rad/s
# These take as long as all the others, and add nothing to the quality network's.
TEXTURE_FEATURES = (
    *("noise", "signal_to_noise", "gradient", "strong_gradient", "sharpness", "sharpness_across"),
    *("power_1", "power_2", "power_3", "power_4", "power_5", "slope_low", "slope_high"),
    *("streak_low", "streak_high", "blur_direction"),
)
FRAME_FEATURES = (
    *PAPER_FEATURES[:3],
    *("shadows", "highlights", "clipped_dark", "clipped_bright", "veil", "colour"),
    *TEXTURE_FEATURES,
    *QUALITY_FEATURES,
)
# A new value of these does not make a frame unfamiliar: a coloured mat is no fault.
HARMLESS_FEATURES = ("colour", "false_colour", "blur_direction")

LONG_SIDE, SHORTEST_SIDE = 320, 32  # pixels
EDGE_THRESHOLD = 100.0  # of the Sobel magnitude
GREY = np.array([0.299, 0.587, 0.114])
BAND_STARTS = (1 / 80, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # cycles per pixel; the last band ends at 1/2
SECTORS = 12  # directions in half a turn
# Immerkaer's filter, which cancels smooth structure and multiplies white noise by 6.
SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)


@checks_arguments
def frame_features(
    image: ImageSource, edge_threshold: float = EDGE_THRESHOLD, *, texture: bool = True
) -> dict[str, float]:
    """Measures a frame's light, noise, edges, spectrum and faults.

    Args:
        image: A uint8 (H, W, 3) RGB array, a path or a PIL image.
        edge_threshold: The Sobel magnitude above which a pixel counts towards `edge_length`.
        texture: False leaves out noise, gradients and the spectrum, as `collect_table` does.

    Returns:
        A finite number for each feature. docs/forecasting.md defines them.
    """
    return measured(read_image(image), LATEST, texture, edge_threshold)


def measured(
    frame: Pixels, network: QualityNetwork, texture: bool, edge_threshold: float = EDGE_THRESHOLD
) -> dict[str, float]:
    rgb = working_copy(frame)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    across, down = cv2.spatialGradient(grey, borderType=cv2.BORDER_REPLICATE)
    sobel = cv2.magnitude(across.astype(np.float32), down.astype(np.float32))
    if max(frame.shape[:2]) > network.max_aspect * min(frame.shape[:2]):
        halves = np.array_split(frame, 2, np.argmax(frame.shape[:2]))
        quality = of_halves(*(quality_features(working_copy(half), network) for half in halves))
    else:
        quality = quality_features(rgb, network)
    features = {
        "edge_length": np.count_nonzero(sobel > edge_threshold) / grey.size,
        **_light(rgb, grey),
        **quality,
    }
    if texture:
        noise = _noise(grey)
        ratio = math.log((features["contrast"] + 1) / (noise + 0.3))
        features |= {"noise": noise, "signal_to_noise": ratio}
        features |= _gradients(sobel) | _spectrum(grey)
    return features


def magnitude(speed: ArrayLike | None, name: str) -> float:
    """The size of a speed that is given as a number, or as a vector. NaN if it is None."""
    if speed is None:
        return math.nan
    try:
        parts = np.ravel(speed)
        if not 1 <= len(parts) <= 3 or parts.dtype.kind not in "fiu":
            raise ValueError
    except ValueError:
        raise SurehandError(
            f"`{name}` must be a number, a vector of up to three, or None, not {speed!r:.60}."
        ) from None
    return math.hypot(*parts.tolist())


def wheel_velocity(
    pulses: float, seconds: float, wheel_diameter: float, pulses_per_revolution: float
) -> float:
    """Metres a second, from the pulses that a wheel encoder counted. The diameter is in metres."""
    if not (seconds > 0 and wheel_diameter > 0 and pulses_per_revolution > 0):
        raise SurehandError("The interval, wheel diameter and pulses per turn must be above 0.")
    return pulses * math.pi * wheel_diameter / (pulses_per_revolution * seconds)


def working_copy(rgb: Pixels) -> Pixels:
    """Read at twice the working size, then halved: the cost stays flat as frames grow."""
    scale = LONG_SIDE / max(rgb.shape[:2])
    width, height = (
        cv2.getOptimalDFTSize(max(round(side * scale), SHORTEST_SIDE)) for side in rgb.shape[1::-1]
    )
    if rgb.shape[:2] == (height, width):
        return rgb
    if rgb.shape[:2] != (2 * height, 2 * width):
        rgb = cv2.resize(rgb, (2 * width, 2 * height))
    return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)


def _cumulative(levels: Pixels) -> Floats:
    """(256,) the share of pixels at or below each level."""
    return np.cumsum(cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()) / levels.size


def _quantile(cumulative: Floats, share: float) -> float:
    return float(np.interp(share, cumulative, np.arange(256)))


def _light(rgb: Pixels, grey: Pixels) -> dict[str, float]:
    means, deviations = (each.ravel() for each in cv2.meanStdDev(rgb))
    brightness, cumulative = float(GREY @ means), _cumulative(grey)
    shadows, highlights = _quantile(cumulative, 0.005), _quantile(cumulative, 0.995)
    coarse = cv2.resize(rgb, None, fx=0.25, fy=0.25)
    return {
        "contrast": float(np.linalg.norm(deviations)),
        "brightness": brightness,
        "shadows": shadows,
        "highlights": highlights,
        "clipped_dark": float(cumulative[5]),
        "clipped_bright": float(1 - cumulative[249]),
        "veil": shadows / (highlights + 1),
        "colour": cv2.mean(cv2.cvtColor(coarse, cv2.COLOR_RGB2HSV))[1] / 255,
    }


def _noise(grey: Pixels) -> float:
    """The deviation of white noise in grey levels, from a median, which edges do not move."""
    rough = cv2.sepFilter2D(grey, cv2.CV_16S, SECOND_DIFFERENCE, SECOND_DIFFERENCE)
    return _quantile(_cumulative(cv2.convertScaleAbs(rough)), 0.5) / (6 * 0.6745)


def _gradients(sobel: Any) -> dict[str, float]:
    strong = 4 * _quantile(_cumulative(cv2.convertScaleAbs(sobel, alpha=0.25)), 0.995)
    return {"gradient": math.log1p(cv2.mean(sobel)[0]), "strong_gradient": math.log1p(strong)}


@lru_cache(8)
def _spectrum_layout(height: int, width: int) -> tuple[Floats, Ints, Ints]:
    """A window (h, w); the places in OpenCV's packed DFT, by band and sector; each one's count."""
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in (height, width)))
    down, across = np.meshgrid(
        np.fft.fftfreq(height), (np.arange(width) + 1) // 2 / width, indexing="ij"
    )
    radius = np.hypot(down, across)
    sector = np.round(np.arctan2(down, across) / np.pi * SECTORS).astype(int) % SECTORS
    # The first column, and the last, are packed along the other axis instead.
    radius[:, 0], sector[:, 0] = (np.arange(height) + 1) // 2 / height, SECTORS // 2
    radius[:, -1] = 1
    band = np.where(radius < 0.5, np.digitize(radius, BAND_STARTS), 0)  # band 0 is left out
    cells = (band * SECTORS + sector).ravel()
    counts = np.bincount(cells, minlength=(len(BAND_STARTS) + 1) * SECTORS)
    order = np.argsort(cells, kind="stable")[counts[:SECTORS].sum() :]
    return (window / np.linalg.norm(window)).astype(np.float32), order, counts[SECTORS:]


def _spectrum(grey: Pixels) -> dict[str, float]:
    """Blur drains the high bands, motion drains those along its direction, and noise fills them."""
    window, order, counts = _spectrum_layout(*grey.shape)
    packed = cv2.dft((grey - np.float32(cv2.mean(grey)[0])) * window)
    sums = np.add.reduceat(np.square(packed.take(order)), counts.cumsum() - counts) * (counts > 0)
    power = np.log(sums / np.maximum(counts, 1) + 0.05).reshape(-1, SECTORS)  # (bands, sectors)
    bands = power.mean(1)
    # The second harmonic over direction: its size is the streaking, its phase the direction.
    turns = power @ np.exp(2j * np.pi * np.arange(SECTORS) / SECTORS) / (SECTORS / 2)
    floor = np.exp(power[-1].min())  # noise is white, so it is at most the weakest high sector
    detail = np.log(np.exp(power[3]) - 0.9 * np.minimum(floor, np.exp(power[3]))) - bands[0]
    return {
        **{f"power_{band}": float(value) for band, value in enumerate(bands, 1)},
        "slope_low": float(bands[2] - bands[0]),
        "slope_high": float(bands[4] - bands[2]),
        "sharpness": float(detail.min()),
        "sharpness_across": float(detail.max()),
        "streak_low": float(abs(turns[1] + turns[2]) / 2),
        "streak_high": float(abs(turns[3])),
        "blur_direction": float(np.degrees(np.angle(-turns[2] - turns[3])) / 2 % 180),
    }
