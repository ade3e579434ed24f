"""The forecaster: what a frame will cost a detector, and what another speed would."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load, save

from surehand.errors import SurehandError
from surehand.forecast.causes import main_cause
from surehand.forecast.features import MOTION_FEATURES, frame_features
from surehand.forecast.regressors import ConformalIntervals, Forest, Perceptron, Regressor
from surehand.utils.arrays import Floats
from surehand.utils.files import digest, read_bytes, replace_folder, write_json
from surehand.utils.formats import BUNDLED, Format, damaged
from surehand.utils.images import ImageSource

UNKNOWN_SPEED = -1.0  # as the speed model's trees see it
RANGE_MARGIN = 0.05  # share of a feature's fitted range that a frame may lie beyond it
ADVICE_STEPS = 17
DEFAULT_LOSS_LIMIT = 0.25
NOTABLE_LOSS = 0.05  # a smaller one is given no cause

FORMAT = Format("forecaster", "forecaster.json", version=1, made_by="surehand forecast fit")
ARRAYS_FILE, REPORT_FILE = "arrays.safetensors", "report.html"
MAX_BYTES = 1_000_000_000
BUNDLED_FORECASTER = BUNDLED / "forecaster"


@dataclass(frozen=True)
class Forecast:
    loss: float  # the confidence that the detector is expected to lose
    interval: tuple[float, float]  # holds the actual loss of 90% of frames
    lost_chance: float  # that the detection keeps under half of its confidence
    cause: str | None  # the frame's main fault, such as "too dark"
    outside: tuple[str, ...]  # features beyond the range of the training rows
    features: Mapping[str, float] = field(repr=False)  # an unknown speed is absent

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
    speed_effect: Regressor | None
    ranges: Mapping[str, tuple[float, float]]  # of each feature in the training rows
    detector: str | None  # the identity of the one that it was fitted for, if the table named it
    training: Mapping[str, Any]  # provenance and held-out scores

    def predict(
        self,
        image: ImageSource,
        velocity: float | None = None,
        angular_velocity: float | None = None,
    ) -> Forecast:
        """Speeds are in m/s and rad/s, of either sign. None or NaN means unknown."""
        speeds = {"velocity": velocity, "angular_velocity": angular_velocity}
        known = {
            name: abs(float(v)) for name, v in speeds.items() if v is not None and math.isfinite(v)
        }
        features = frame_features(image) | known
        predictor = next(p for p in self.predictors if features.keys() >= set(p.regressor.names))
        loss = predictor.regressor.predict(
            np.array([[features[name] for name in predictor.regressor.names]])
        )
        low, high = predictor.calibration.intervals(loss)[0].tolist()
        return Forecast(
            float(loss[0]),
            (low, high),
            float(predictor.calibration.lost_chances(loss)[0]),
            main_cause(features) if loss[0] > NOTABLE_LOSS else None,
            tuple(name for name in self.ranges if self._is_outside(name, features.get(name))),
            features,
        )

    def losses_at(self, forecast: Forecast, velocities: ArrayLike) -> Floats:
        """The loss if the forecast's frame were taken at each speed. It never falls with speed."""
        if self.speed_effect is None:
            raise SurehandError(
                "This forecaster cannot compare speeds, because its table has no scene recorded at "
                "several. Collect from photos, or give such trials the same `scene`."
            )
        own = forecast.features.get("velocity", UNKNOWN_SPEED)
        proposed = np.append(abs(np.asarray(velocities, float)), own)
        frame = [forecast.features[name] for name in self.speed_effect.names[:-2]]
        inputs = np.column_stack([np.tile([*frame, own], (len(proposed), 1)), proposed])
        changes = self.speed_effect.predict(inputs)
        # At the frame's own speed, the answer is the forecast itself.
        start = forecast.loss - (0 if own == UNKNOWN_SPEED else changes[-1])
        return (start + changes[:-1]).clip(*self.predictors[0].calibration.limits)

    def speed_limit(self, forecast: Forecast, max_loss: float = DEFAULT_LOSS_LIMIT) -> float:
        """The highest speed whose loss is at most `max_loss`, up to the highest that was fitted.

        It is 0 if the frame would lose more even at rest.
        """
        speeds = np.linspace(0, self.ranges.get("velocity", (0, 0))[1], ADVICE_STEPS)
        return float(speeds[self.losses_at(forecast, speeds) <= max_loss].max(initial=0))

    def _is_outside(self, name: str, value: float | None) -> bool:
        lowest, highest = self.ranges[name]
        lowest = 0 if name in MOTION_FEATURES else lowest  # standing still costs nothing
        margin = RANGE_MARGIN * (highest - lowest) + 1e-6
        return value is not None and not lowest - margin <= value <= highest + margin


def save_forecaster(
    forecaster: Forecaster,
    folder: str | os.PathLike[str],
    overwrite: bool = False,
    write_report: Callable[[Path], None] | None = None,
) -> None:
    """Writes the folder whole, or not at all."""
    out = Path(folder).resolve()
    FORMAT.check_writable(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        _write(forecaster, draft)
        if write_report:
            write_report(draft / REPORT_FILE)
        replace_folder(draft, out, outdated=[REPORT_FILE])


def _write(forecaster: Forecaster, folder: Path) -> None:
    arrays: dict[str, Any] = {}

    def put(prefix: str, part: object) -> None:
        for name, value in vars(part).items():
            if isinstance(value, np.ndarray):
                arrays[f"{prefix}.{name}"] = np.ascontiguousarray(value)
            elif isinstance(value, Forest | Perceptron | Regressor | ConformalIntervals):
                put(f"{prefix}.{name}", value)

    for number, predictor in enumerate(forecaster.predictors):
        put(str(number), predictor)
    if forecaster.speed_effect:
        put("speed", forecaster.speed_effect)
    (folder / ARRAYS_FILE).write_bytes(save(arrays))
    description = {
        "detector": forecaster.detector,
        "inputs": [predictor.regressor.names for predictor in forecaster.predictors],
        "speed_inputs": forecaster.speed_effect.names if forecaster.speed_effect else None,
        "ranges": forecaster.ranges,
        "arrays": digest([folder / ARRAYS_FILE]),
        "training": forecaster.training,
    }
    write_json(folder / FORMAT.file, FORMAT.header | description)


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

    try:
        return Forecaster(
            tuple(
                Predictor(
                    regressor(f"{n}.regressor", names), part(ConformalIntervals, f"{n}.calibration")
                )
                for n, names in enumerate(stored["inputs"])
            ),
            regressor("speed", stored["speed_inputs"]) if stored["speed_inputs"] else None,
            {name: (float(low), float(high)) for name, (low, high) in stored["ranges"].items()},
            stored["detector"],
            stored["training"],
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder / FORMAT.file, error) from error
