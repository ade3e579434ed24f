"""The forecaster: what a frame will cost a detector, and what another speed would."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load, save

from surehand.errors import SurehandError
from surehand.forecast.causes import main_cause, texture_cause
from surehand.forecast.features import (
    FRAME_FEATURES,
    MOTION_FEATURES,
    TEXTURE_FEATURES,
    magnitude,
    measured,
)
from surehand.forecast.quality import LATEST, network_of
from surehand.forecast.regressors import (
    ConformalIntervals,
    Forest,
    Neighbours,
    Perceptron,
    Regressor,
)
from surehand.forecast.speed import BlurScaling, evidence_limit
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats
from surehand.utils.files import digest, read_bytes, replace_folder, write_json
from surehand.utils.formats import BUNDLED, Format, damaged
from surehand.utils.images import ImageSource, read_image
from surehand.utils.outputs import Kind, check_output

UNKNOWN_SPEED = -1.0  # as the speed trees of format version 1 see it
RANGE_MARGIN = 0.05  # share of a feature's fitted range that a frame may lie beyond it
ADVICE_STEPS = 17
DEFAULT_LOSS_LIMIT = 0.25
NOTABLE_LOSS = 0.05  # a smaller one is given no cause

FORMAT = Format("forecaster", "forecaster.json", version=3, made_by="surehand forecast fit")
FORECASTER_FOLDER = "forecaster"  # within a model's
ARRAYS_FILE, REPORT_FILE = "arrays.safetensors", "report.html"
MAX_BYTES = 1_000_000_000
REPORT_TITLE = "Forecast of lost detection confidence"
REPORT = Kind("report", rb"<!doctype html>.*?<title>%b" % REPORT_TITLE.encode())
BUNDLED_FORECASTER = BUNDLED / "forecaster"


@dataclass(frozen=True)
class Forecast:
    """What one frame is expected to cost a detector.

    Attributes:
        loss: How much lower its confidence is expected to be than in good conditions, up to 1.
        interval: Holds the actual loss of 90% of frames. It widens with `novelty`.
        lost_chance: The chance that a detection keeps under half of its confidence.
        cause: The frame's main fault, such as "too dark", or None.
        outside: The features that lie beyond their range in the fitted frames.
        features: The frame's features, and the speeds that are known.
        novelty: 0 for a frame like those fitted, rising to 1 for one unlike them all.
    """

    loss: float
    interval: tuple[float, float]
    lost_chance: float
    cause: str | None
    outside: tuple[str, ...]
    features: Mapping[str, float] = field(repr=False)
    novelty: float = 0.0

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "features"}


@dataclass(frozen=True, eq=False)
class Predictor:
    regressor: Regressor
    calibration: ConformalIntervals


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """Get one from `load_forecaster` or `fit_forecaster`."""

    predictors: tuple[Predictor, ...]  # from the one that needs both speeds to the one with none
    speed_effect: BlurScaling | Regressor | None  # trees in format version 1
    ranges: Mapping[str, tuple[float, float]]  # of each feature in the training rows
    detector: str | None  # the identity of the one that it was fitted for, if the table named it
    training: Mapping[str, Any]  # provenance and held-out scores
    neighbours: Neighbours | None = None  # None in format version 1

    @property
    def top_speed(self) -> float:
        """The highest speed that it was fitted on, in m/s. It advises none higher."""
        return float(self.ranges.get("velocity", (0, 0))[1])

    @property
    def is_for_surehand(self) -> bool:
        """False if it was fitted for another detector than a surehand model."""
        return self.detector is None or self.detector.startswith("surehand:")

    def predict(
        self,
        image: ImageSource,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
    ) -> Forecast:
        """Forecasts the loss on a frame.

        Args:
            image: A uint8 (H, W, 3) RGB array, a path or a PIL image.
            velocity: The camera's speed in m/s, as a number or a vector. None or NaN is unknown.
            angular_velocity: The same for its turning, in rad/s.
        """
        given = zip(MOTION_FEATURES, (velocity, angular_velocity), strict=True)
        speeds = {name: magnitude(value, name) for name, value in given}
        known = {name: speed for name, speed in speeds.items() if math.isfinite(speed)}
        features = measured(read_image(image), network_of(self.ranges), self._needs_texture)
        return self.from_features(features | known)

    def from_features(self, features: Mapping[str, float]) -> Forecast:
        """The same from a frame's `frame_features`, with the speeds that are known."""

        def row(names: tuple[str, ...]) -> Floats:
            return np.array([[features[name] for name in names]])

        predictor = next(p for p in self.predictors if features.keys() >= set(p.regressor.names))
        loss = predictor.regressor.predict(row(predictor.regressor.names))
        intervals, novelty = predictor.calibration.intervals(loss), 0.0
        if self.neighbours:
            novelty = float(self.neighbours.novelty(row(self.neighbours.names))[0])
            intervals = predictor.calibration.widened(intervals, novelty)
        low, high = intervals[0].tolist()
        cause = main_cause if self.neighbours else texture_cause
        return Forecast(
            float(loss[0]),
            (low, high),
            float(predictor.calibration.lost_chances(loss)[0]),
            cause(features) if loss[0] > NOTABLE_LOSS else None,
            tuple(n for n, low, high in self._bounds if not low <= features.get(n, low) <= high),
            features,
            novelty,
        )

    @checks_arguments
    def losses_at(self, forecast: Forecast, velocities: ArrayLike) -> Floats:
        """(n,) the loss if the frame were taken at each of n speeds. It never falls with speed."""
        if self.speed_effect is None:
            raise SurehandError(
                "This forecaster cannot compare speeds, because its table has no scene recorded at "
                "several. Collect from photos, or give such trials the same `scene`."
            )
        speeds, limits = abs(np.ravel(velocities)), self.predictors[0].calibration.limits
        if isinstance(self.speed_effect, BlurScaling):
            features = forecast.features
            if "motion_blur" not in self.ranges:  # it was fitted without
                features = {name: features[name] for name in MOTION_FEATURES if name in features}
            return self.speed_effect.losses(features, forecast.loss, speeds, limits[1])
        own = forecast.features.get("velocity", UNKNOWN_SPEED)
        proposed = np.append(speeds, own)
        frame = [forecast.features[name] for name in self.speed_effect.names[:-2]]
        inputs = np.column_stack([np.tile([*frame, own], (len(proposed), 1)), proposed])
        changes = self.speed_effect.predict(inputs)
        # At the frame's own speed, the answer is the forecast itself.
        start = forecast.loss - (0 if own == UNKNOWN_SPEED else changes[-1])
        return (start + changes[:-1]).clip(*limits)

    @checks_arguments
    def speed_limit(self, forecast: Forecast, max_loss: float = DEFAULT_LOSS_LIMIT) -> float:
        """The highest speed, in m/s, whose loss is at most `max_loss`.

        It is 0 if the frame would lose more even at rest. It is never above `top_speed`, nor above
        what the frame is evidence for: three times its own speed, or 0.25 m/s if that is more.
        """
        evidence = evidence_limit(forecast.features) if self.neighbours else math.inf
        speeds = np.linspace(0, min(self.top_speed, evidence), ADVICE_STEPS)
        return float(speeds[self.losses_at(forecast, speeds) <= max_loss].max(initial=0))

    @cached_property
    def _needs_texture(self) -> bool:
        return not self.neighbours or not self.ranges.keys().isdisjoint(TEXTURE_FEATURES)

    @cached_property
    def _bounds(self) -> list[tuple[str, float, float]]:
        """Each feature's range with its margin."""
        bounds = []
        for name, (lowest, highest) in self.ranges.items():
            lowest = 0 if name in MOTION_FEATURES else lowest  # standing still costs nothing
            margin = RANGE_MARGIN * (highest - lowest) + 1e-6
            bounds.append((name, lowest - margin, highest + margin))
        return bounds


@checks_arguments
def save_forecaster(
    forecaster: Forecaster,
    folder: str | os.PathLike[str],
    overwrite: bool = False,
    write_report: Callable[[Path], None] | None = None,
) -> None:
    """Writes a forecaster's folder whole, or not at all.

    Args:
        forecaster: From `fit_forecaster` or `load_forecaster`.
        folder: Where it goes. As `MODEL/forecaster`, a `Watcher` of that model finds it.
        overwrite: Replaces an earlier forecaster there. Nothing else is ever replaced.
        write_report: Is given the path at which to write `report.html`.
    """
    out = Path(folder).resolve()
    FORMAT.check_writable(out, overwrite)
    if write_report:
        check_output(out / REPORT_FILE, REPORT)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        _write(forecaster, draft)
        if write_report:
            write_report(draft / REPORT_FILE)
        replace_folder(draft, out, outdated=[REPORT_FILE] * REPORT.marks(out / REPORT_FILE))


def _write(forecaster: Forecaster, folder: Path) -> None:
    arrays: dict[str, Any] = {}

    def put(prefix: str, part: object) -> None:
        for name, value in vars(part).items():
            if isinstance(value, np.ndarray) and not name.startswith("_"):
                arrays[f"{prefix}.{name}"] = np.ascontiguousarray(value)
            elif is_dataclass(value):
                put(f"{prefix}.{name}", value)

    for number, predictor in enumerate(forecaster.predictors):
        put(str(number), predictor)
    if forecaster.speed_effect:
        put("speed", forecaster.speed_effect)
    if forecaster.neighbours:
        put("neighbours", forecaster.neighbours)
    (folder / ARRAYS_FILE).write_bytes(save(arrays))
    description: dict[str, Any] = {
        "detector": forecaster.detector,
        "inputs": [predictor.regressor.names for predictor in forecaster.predictors],
        "speed_inputs": getattr(forecaster.speed_effect, "names", None),
        "ranges": forecaster.ranges,
        "arrays": digest([folder / ARRAYS_FILE]),
        "training": forecaster.training,
    }
    if forecaster.neighbours:
        description["neighbour_inputs"] = forecaster.neighbours.names
    # The lowest version that can hold it, so that earlier releases read what they can.
    version = 3 if network_of(forecaster.ranges) is LATEST else 2 if forecaster.neighbours else 1
    header = replace(FORMAT, version=version).header
    write_json(folder / FORMAT.file, header | description)


@checks_arguments
def load_forecaster(folder: str | os.PathLike[str] | None = None) -> Forecaster:
    """Loads a forecaster folder, or the bundled forecaster for the bundled model."""
    folder = BUNDLED_FORECASTER if folder is None else Path(folder)
    stored, path = FORMAT.read(folder), folder / ARRAYS_FILE
    content = read_bytes(path, MAX_BYTES)
    if digest([path]) != stored.get("arrays"):
        raise damaged(path, ValueError(f"it is not the file that {FORMAT.file} describes"))
    arrays = load(content)

    def part(kind: type[Any], prefix: str) -> Any:
        keys = [f"{prefix}.{field.name}" for field in fields(kind)]
        return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

    def regressor(prefix: str, names: list[str]) -> Regressor:
        scaling, target = arrays[f"{prefix}.scaling"], arrays[f"{prefix}.target"]
        if scaling.shape != (4, len(names)) or not {*names} <= {*stored["ranges"], "proposed"}:
            raise ValueError("its inputs do not match its arrays")
        forest, network = part(Forest, f"{prefix}.forest"), part(Perceptron, f"{prefix}.network")
        return Regressor(tuple(names), scaling, target, forest, network)

    def neighbours(names: list[str]) -> Neighbours:
        scales, frames, reach = (arrays[f"neighbours.{f.name}"] for f in fields(Neighbours)[1:])
        if len(scales) != len(names) or not {*names} <= {*stored["ranges"]}:
            raise ValueError("its inputs do not match its arrays")
        return Neighbours(tuple(names), scales, frames, reach)

    try:
        if unknown := {*stored["ranges"]} - {*FRAME_FEATURES, *MOTION_FEATURES}:
            raise ValueError(f"{min(unknown)} is not a feature")
        if not np.isfinite(list(stored["ranges"].values())).all():
            raise ValueError("a feature's range is not finite")
        return Forecaster(
            tuple(
                Predictor(
                    regressor(f"{n}.regressor", names), part(ConformalIntervals, f"{n}.calibration")
                )
                for n, names in enumerate(stored["inputs"])
            ),
            regressor("speed", stored["speed_inputs"])
            if stored["speed_inputs"]
            else part(BlurScaling, "speed"),
            {name: (float(low), float(high)) for name, (low, high) in stored["ranges"].items()},
            stored["detector"],
            stored["training"],
            neighbours(stored["neighbour_inputs"]) if "neighbours.reach" in arrays else None,
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder / FORMAT.file, error) from error
