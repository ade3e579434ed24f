"""What is wrong with a frame, and where, by a small network that knows no detector.

`recipes/quality_network.py` trains it on simulated faults. Stored forecasters were fitted on its
answers, so its weights are as fixed as a formula. A better network needs new feature names.
"""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np

from surehand.inference.onnx_graph import OnnxGraph
from surehand.utils.arrays import Pixels
from surehand.utils.formats import BUNDLED

NETWORK_FILE = BUNDLED / "quality.onnx"
MAP_SIZE = 80, 60  # width and height of the network's input

# Each feature runs from 0 to 1. First comes the strength of each kind of fault, with its name.
CAUSES = {
    "darkness": "too dark",
    "overexposure": "too bright",
    "grain": "sensor noise",
    "motion_blur": "motion blur",
    "defocus": "out of focus",
    "haze": "haze",
    "glare": "glare",
    "cover": "lens covered",
    "dirt": "dirty lens",
    "smear": "smeared lens",
    "compression": "compressed or upscaled",
    "corruption": "corrupt frame",
    "interference": "stripes or flicker",
    "false_colour": "wrong colours",
}
OUTPUTS = (*CAUSES, "lost_fine", "lost_medium", "lost_coarse", "bare")
QUALITY_FEATURES = (*OUTPUTS, "damage", "damage_centre", "damage_worst")

FINEST_BLUR, LONGEST_BLUR = 0.004, 0.15  # longer sides; `motion_blur` is logarithmic between them
_BLUR_SPAN = math.log1p(LONGEST_BLUR / FINEST_BLUR)

_LOGARITHM = (255 * np.log1p(np.arange(256)) / math.log(256)).round().astype(np.uint8)


def quality_features(rgb: Pixels, grey: Pixels) -> dict[str, float]:
    """Each of QUALITY_FEATURES, from a frame's working copy and its grey version."""
    outputs = _network()(local_statistics(rgb, grey)[None])
    whole, damage = (each[0] for each in outputs)  # damage is by region: 3 rows of 4
    ranked = sorted(damage.ravel().tolist())
    return {
        **dict(zip(OUTPUTS, whole.tolist(), strict=True)),
        "damage": sum(ranked) / len(ranked),
        "damage_centre": float(damage[1, 1:3].mean()),
        "damage_worst": sum(ranked[-3:]) / 3,
    }


def local_statistics(rgb: Pixels, grey: Pixels) -> Pixels:
    """(10, 60, 80): each cell's colour, and the logs of seven mean differences between pixels.

    Second against first differences give the width of edges, and so the blur in each direction.
    """
    padded = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    # Doubled, so that rounding a cell's mean keeps faint noise.
    padded, (height, width) = np.add(padded, padded, dtype=np.int16), grey.shape

    def at(down: int, across: int) -> Any:
        return padded[1 + down : 1 + down + height, 1 + across : 1 + across + width]

    twice = cv2.add(at(0, 0), at(0, 0))
    sums = [cv2.add(at(y, x), at(-y, -x)) for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))]
    pairs = [(at(0, 1), at(0, -1)), (at(1, 0), at(-1, 0)), *((each, twice) for each in sums)]
    pairs.append((sums[2], sums[3]))  # the mixed difference
    means = np.concatenate([_pooled(cv2.absdiff(*pair)) for pair in pairs])
    logs = cv2.LUT(cv2.convertScaleAbs(means), _LOGARITHM).reshape(-1, *MAP_SIZE[::-1])
    return np.concatenate([_pooled(rgb).transpose(2, 0, 1), logs])


def blur_length(motion_blur: Any) -> Any:
    """The length of the streak that the feature `motion_blur` stands for, in longer sides."""
    return FINEST_BLUR * np.expm1(motion_blur * _BLUR_SPAN)


def blur_strength(length: Any) -> Any:
    """The inverse of `blur_length`. It passes 1 for streaks longer than LONGEST_BLUR."""
    return np.log1p(length / FINEST_BLUR) / _BLUR_SPAN


def _pooled(values: Any) -> Any:
    """Means over cells. Linear reading is a mean when it halves, and much the quickest."""
    return cv2.resize(cv2.resize(values, (2 * MAP_SIZE[0], 2 * MAP_SIZE[1])), MAP_SIZE)


@cache
def _network() -> OnnxGraph:
    return OnnxGraph(NETWORK_FILE, threads=1)  # too small to share between threads
