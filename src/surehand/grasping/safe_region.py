"""The safe region of a part, and the threshold that conformal risk control gives it."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from surehand.errors import SurehandError
from surehand.merging.clustering import Merged
from surehand.structures.observations import Observations, RoiMask
from surehand.utils.arrays import Bools, Floats, Ints, Pixels
from surehand.utils.files import write_json
from surehand.utils.formats import Format, damaged

CALIBRATION_FILE = "calibration.json"
FORMAT = Format("calibration", CALIBRATION_FILE, version=1, made_by="surehand calibrate")
DEFAULT_RISK = 0.05
UNCALIBRATED_THRESHOLD = 0.9
# From 0.5, so that a safe region lies inside its part's mask. Above 1, nothing is safe.
THRESHOLDS = np.append(np.arange(500, 1000) / 1000, 1.001)


@dataclass(frozen=True)
class Calibration:
    """Pixels whose score x probability is at least `threshold` are safe to grasp."""

    threshold: float
    risk: float  # the promise: in expectation over photos, at most this share of them is wrong
    model: str  # the identity of the weights
    samples: int
    graspable: tuple[str, ...]  # class names
    photos: int

    def write(self, path: Path) -> None:
        write_json(path, FORMAT.header | asdict(self))

    @classmethod
    def read(cls, path: Path) -> "Calibration":
        stored = FORMAT.read_file(path)
        try:
            if not 0.5 <= stored["threshold"] < 2:
                raise ValueError("its threshold is out of range")
            stored["graspable"] = tuple(stored["graspable"])
            return cls(**stored)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path, error) from error


def graspable_names(class_names: Sequence[str]) -> tuple[str, ...]:
    """Classes such as "grasp", "w-grasp" and "handle"."""
    return tuple(name for name in class_names if re.search("grasp|handle|grip", name.casefold()))


def claims(seen: Observations | Merged) -> Pixels:
    """(H, W) how many parts' masks hold each pixel."""
    counts = np.zeros(seen.image_size, np.uint8)
    for shape in seen.maps:
        counts[shape.region] += shape.mask
    return counts


def certainty(shape: RoiMask, score: float, claimed: Pixels, step: int = 1) -> Floats:
    """Score x probability at every `step`th pixel of a window; 0 unless it is this part's own."""
    alone = shape.mask[::step, ::step] & (claimed[shape.region][::step, ::step] == 1)
    return score * shape.probability[::step, ::step] * alone


def risk_curve(
    seen: Observations, masks: Bools, labels: Ints, graspable: Collection[str]
) -> Floats:
    """At each of THRESHOLDS, the share of a photo's safe pixels that lie outside their true parts.

    A part's truth is the true part of its class that it overlaps most. No safe pixel is no loss.
    """
    safe, wrong = np.zeros((2, len(THRESHOLDS)))
    claimed = claims(seen)
    for maps, score, label, name in zip(
        seen.maps, seen.scores, seen.labels, seen.names, strict=True
    ):
        if name in graspable:
            rivals = [*masks[(labels == label, *maps.region)], np.zeros_like(maps.mask)]
            truth = max(rivals, key=lambda rival: np.count_nonzero(rival & maps.mask))
            values = certainty(maps, score, claimed)
            for counts, chosen in ((safe, values.ravel()), (wrong, values[~truth])):
                counts += len(chosen) - np.searchsorted(np.sort(chosen), THRESHOLDS.astype("f4"))
    return wrong / np.maximum(safe, 1)


def controlled_threshold(curves: Floats, risk: float) -> float:
    """The lowest threshold that keeps the promise, from photos' risk curves (n, thresholds).

    Conformal risk control (Angelopoulos et al. 2022) needs a loss that only falls as the threshold
    rises. This one can rise, so each photo counts with its worst loss at that or any higher one.
    """
    if len(curves) + 1 < 1 / risk:
        raise SurehandError(
            f"A risk of {risk:.1%} needs at least {math.ceil(1 / risk) - 1} photos, and there are "
            f"{len(curves)}. Add photos, or raise --risk."
        )
    worst = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    bounds = (worst.sum(0) + 1) / (len(curves) + 1)
    return float(THRESHOLDS[bounds <= risk + 1e-12].min())
