"""The safe region of a part, and the threshold that conformal risk control gives it."""

import hashlib
import json
import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from surehand.errors import SurehandError
from surehand.grasping.rules import match_classes
from surehand.merging.clustering import Merged
from surehand.structures.observations import Observations
from surehand.structures.part_maps import RoiMask
from surehand.utils.arrays import Bools, Floats, Ints, Pixels
from surehand.utils.files import digest, read_json, write_json
from surehand.utils.formats import Format, damaged
from surehand.utils.outputs import check_output

CALIBRATION_FILE = "calibration.json"
FORMAT = Format("calibration", CALIBRATION_FILE, version=2, made_by="surehand calibrate")
DEFAULT_RISK = 0.05
UNCALIBRATED_THRESHOLD = 0.9
# From 0.5, so that a safe region lies inside its part's mask. Above 1, nothing is safe.
THRESHOLDS = np.append(np.arange(500, 1000) / 1000, 1.001)
GRASPABLE = {"grasp", "wrap grasp", "w grasp", "handle", "grip"}

Parts = Observations | Merged


@dataclass(frozen=True)
class Calibration:
    """How sure a pixel must be to be grasped, as `calibrate` found it for one model.

    Attributes:
        threshold: Pixels whose score x probability is at least this are safe.
        risk: The promise: in expectation over photos, at most this share of them is wrong.
        model: A hash of the model's weights.
        samples: The number of Monte Carlo samples for which the promise holds.
        graspable: The classes to grasp.
        photos: How many photos it was made from.
        fingerprint: A hash of all that decides the model's results. Format version 1 has none.
    """

    threshold: float
    risk: float
    model: str
    samples: int
    graspable: tuple[str, ...]
    photos: int
    fingerprint: str | None = None

    def write(self, path: str | os.PathLike[str]) -> None:
        """As JSON. It replaces no file but an earlier calibration."""
        check_output(Path(path), FORMAT.output)
        write_json(Path(path), FORMAT.header | asdict(self))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Calibration:
        """From a file that `write` or `surehand calibrate` made."""
        stored = FORMAT.read_file(Path(path))
        if isinstance(stored.get("graspable"), str):  # as people edit it
            stored["graspable"] = [stored["graspable"]]
        try:
            calibration = msgspec.convert(stored, cls)
            if not 0.5 <= calibration.threshold < 2 or not calibration.graspable:
                raise ValueError("its threshold is out of range, or it has no graspable class")
        except (ValueError, msgspec.ValidationError) as error:
            raise damaged(Path(path), error) from error
        return calibration

    def check(
        self, path: Path, identity: str, folders: Sequence[Path], class_names: Sequence[str]
    ) -> None:
        """Raises unless it was made for the model in `folders`. `path` is for the message."""
        if self.model != identity:
            raise SurehandError(f"{path} is for other weights. Run `surehand calibrate` again.")
        if self.fingerprint and self.fingerprint != model_fingerprint(folders):
            raise SurehandError(
                f"The model's graphs or settings have changed since {path} was made, so its "
                "promise no longer holds. Run `surehand calibrate` again."
            )
        try:
            match_classes(self.graspable, class_names)
        except SurehandError as error:
            raise SurehandError(f"{path} lists a graspable class by mistake. {error}") from None


def model_fingerprint(folders: Sequence[Path]) -> str:
    """A hash of the graphs, the weights and the settings in model folders."""
    hashed = hashlib.sha256()
    for folder in folders:
        # As they are stored, so that a later release's defaults do not change the hash.
        settings = read_json(folder / "model.json") | {"training": None}
        files = sorted(
            path
            for path in folder.iterdir()
            if path.suffix in (".onnx", ".safetensors") and not path.name.startswith(".")
        )
        hashed.update((json.dumps(settings, sort_keys=True) + digest(files)).encode())
    return hashed.hexdigest()[:16]


@lru_cache(4096)
def plain_name(name: str) -> str:
    """In lower case, with spaces for hyphens and underscores."""
    return re.sub(r"[-_\s]+", " ", name.casefold())


def graspable_names(
    class_names: Sequence[str], chosen: str | Sequence[str] | None = None
) -> tuple[str, ...]:
    """The chosen classes, or else those whose whole name is one such as "grasp" or "handle"."""
    if chosen:
        return match_classes(chosen, class_names)
    return tuple(name for name in class_names[1:] if plain_name(name) in GRASPABLE)


def claims(seen: Parts) -> Pixels:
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
    check_photo_count(len(curves), risk)
    worst = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    bounds = (worst.sum(0) + 1) / (len(curves) + 1)
    return float(THRESHOLDS[bounds <= risk + 1e-12].min())


def check_photo_count(count: int, risk: float) -> None:
    """Raises if no threshold could promise so small a risk from so few photos."""
    if count + 1 < 1 / risk:
        raise SurehandError(
            f"A risk of {risk:.1%} needs at least {math.ceil(1 / risk) - 1} different photos, and "
            f"there are {count}. Add photos, or raise `risk`."
        )
