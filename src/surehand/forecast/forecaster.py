"""The forecaster: what a frame will cost a detector, and what another speed would."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surehand.arrays import Floats
from surehand.errors import SurehandError
from surehand.forecast.causes import main_cause
from surehand.forecast.features import MOTION_FEATURES, frame_features
from surehand.forecast.regressors import Calibration, Regressor
from surehand.images import ImageSource

UNKNOWN_SPEED = -1.0  # as the speed model's trees see it
RANGE_MARGIN = 0.05  # share of a feature's fitted range that a frame may lie beyond it
ADVICE_STEPS = 17
DEFAULT_LOSS_LIMIT = 0.25
NOTABLE_LOSS = 0.05  # a smaller one is given no cause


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
    calibration: Calibration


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
