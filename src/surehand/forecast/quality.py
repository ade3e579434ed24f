"""What is wrong with a frame, and where, by a small network that serves any detector.

`recipes/quality_network.py` trains it on simulated faults. Stored forecasters were fitted on its
answers, so its weights are as fixed as a formula. A better network is added beside it, with a new
feature by which its tables and forecasters are known.
"""

import math
from collections.abc import Container, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from surehand.inference.onnx_graph import OnnxGraph
from surehand.utils.arrays import Pixels
from surehand.utils.formats import BUNDLED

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
LOST_DETAIL = ("lost_fine", "lost_medium", "lost_coarse")
OUTPUTS = (*CAUSES, *LOST_DETAIL, "lost_features", "lost_parts", "bare")
QUALITY_FEATURES = (*OUTPUTS, "damage", "damage_centre", "damage_worst")

FINEST_BLUR, LONGEST_BLUR = 0.004, 0.15  # longer sides; `motion_blur` is logarithmic between them
_BLUR_SPAN = math.log1p(LONGEST_BLUR / FINEST_BLUR)

_LOGARITHM = (255 * np.log1p(np.arange(256)) / math.log(256)).round().astype(np.uint8)


class QualityNetwork(NamedTuple):
    file: Path
    outputs: tuple[str, ...]
    max_aspect: float  # a longer frame is measured in halves: squeezed, it would look cluttered


LATEST = QualityNetwork(BUNDLED / "quality.onnx", OUTPUTS, 2.2)
FIRST = QualityNetwork(BUNDLED / "quality_first.onnx", (*CAUSES, *LOST_DETAIL, "bare"), math.inf)


def network_of(features: Container[str]) -> QualityNetwork:
    """The one that measured a table with these features."""
    return LATEST if "lost_parts" in features else FIRST


def quality_features(rgb: Pixels, network: QualityNetwork) -> dict[str, float]:
    """Its share of QUALITY_FEATURES, from a frame's working copy."""
    outputs = _graph(network.file)(local_statistics(rgb)[None])
    whole, damage = (each[0] for each in outputs)  # damage is by region: 3 rows of 4
    ranked = sorted(damage.ravel().tolist())
    return {
        **dict(zip(network.outputs, whole.tolist(), strict=True)),
        "damage": sum(ranked) / len(ranked),
        "damage_centre": float(damage[1, 1:3].mean()),
        "damage_worst": sum(ranked[-3:]) / 3,
    }


def of_halves(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """A frame's `quality_features` from those of its two halves."""
    means = {name: (first[name] + second[name]) / 2 for name in first}
    return means | {"motion_blur": float(blur_strength(blur_length(means["motion_blur"]) / 2))}


def local_statistics(rgb: Pixels) -> Pixels:
    """(10, 60, 80): each cell's colour, and the logs of seven mean differences between pixels.

    Second against first differences give the width of edges, and so the blur in each direction.
    """
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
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
def _graph(file: Path) -> OnnxGraph:
    return OnnxGraph(file, threads=1)  # too small to share between threads
