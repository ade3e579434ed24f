"""Verdicts and speed advice for any detector, from the frames alone."""

import math
import os
from dataclasses import dataclass
from time import monotonic
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from surehand.errors import SurehandError
from surehand.forecast.features import magnitude
from surehand.forecast.forecaster import DEFAULT_LOSS_LIMIT, Forecast, Forecaster, load_forecaster
from surehand.forecast.speed import CREEP_SPEED, evidence_limit
from surehand.sources.frames import Frame
from surehand.streaming import health
from surehand.streaming.health import MAX_AGE, RECOVERY_SECONDS, STALE, Level, Verdict
from surehand.streaming.repeats import RepeatCounter
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Pixels
from surehand.utils.images import ImageSource, read_image

NO_VIEW = Forecast(1.0, (1.0, 1.0), 1.0, None, (), {})  # with no frame, nothing can be found
FROZEN_REPEATS = 2  # one repeat may be an encoder filling a gap, which earns only a caution
SAME_SURFACE = 20  # levels, by which a bench's colour may change when it is cleared


@dataclass(frozen=True)
class Health:
    """Whether a frame can be trusted, and how fast the robot may go.

    Attributes:
        time: The frame's, in seconds.
        verdict: "ok", "caution" or "blind".
        reason: Why, in a few words.
        forecast: The confidence that the detector is expected to lose on the frame.
        speed_limit: In m/s, and 0 when blind. None if the forecaster cannot compare speeds.
        usable: False if nothing found in the frame should be acted on: it is blind, old or corrupt.
    """

    time: float
    verdict: Level
    reason: str
    forecast: Forecast
    speed_limit: float | None
    usable: bool

    def as_dict(self) -> dict[str, Any]:
        """In plain types."""
        return {
            "time": self.time,
            "velocity": self.forecast.features.get("velocity"),
            "angular_velocity": self.forecast.features.get("angular_velocity"),
            "verdict": self.verdict,
            "reason": self.reason,
            "forecast_loss": self.forecast.loss,
            "forecast_interval": self.forecast.interval,
            "lost_chance": self.forecast.lost_chance,
            "outside": self.forecast.outside,
            "speed_limit": self.speed_limit,
        }


class CameraMonitor:
    """Judges the frames of one camera, for any detector. It runs none itself.

    Args:
        forecaster: One that was fitted for your detector, or its folder. The default is the bundled
            model's, which is a rough guide to others.
        max_loss: The forecast loss above which it says `caution`, and advises slowing down.
    """

    @checks_arguments
    def __init__(
        self,
        forecaster: Forecaster | str | os.PathLike[str] | None = None,
        max_loss: float = DEFAULT_LOSS_LIMIT,
    ) -> None:
        if not 0 < max_loss <= 1:
            raise SurehandError(f"`max_loss` must be above 0 and at most 1, not {max_loss}.")
        self.max_loss = max_loss
        self.forecaster = (
            forecaster if isinstance(forecaster, Forecaster) else load_forecaster(forecaster)
        )
        self._debouncer, self._repeats = health.Debouncer(), RepeatCounter()
        self._time: float | None = None  # of the last frame
        # A few pixels of the last view that was not blank, and its verdict.
        self._last_seen: tuple[Pixels, Verdict] | None = None
        self._limits: list[tuple[float, float]] = []  # recent times and speeds

    @checks_arguments
    def update(
        self,
        image: Frame | ImageSource | None,
        time: float | None = None,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
        age: float = 0.0,
    ) -> Health:
        """Takes the next frame, and returns its verdict, forecast and speed limit.

        Args:
            image: A `Frame` from `open_source`, or a uint8 (H, W, 3) RGB array, a path or a PIL
                image. What a `Frame` knows takes the place of the other arguments. None, which a
                live source gives when its camera is late, is `blind`.
            time: When the image was taken, in seconds. The default is now, on the monotonic clock.
            velocity: The camera's speed in m/s, as a number or a vector. None or NaN is unknown.
            angular_velocity: The same for its turning, in rad/s.
            age: How long ago the image was taken, in seconds.
        """
        if isinstance(image, Frame):
            return self.update(
                image.rgb,
                image.time,
                velocity if image.velocity is None else image.velocity,
                angular_velocity if image.angular_velocity is None else image.angular_velocity,
                monotonic() - image.time if image.live else age,
            )
        time = monotonic() if time is None else time
        if image is None:
            return self.no_frame(time)
        if not math.isfinite(time):
            raise SurehandError(f"`time` must be a number of seconds, not {time}.")
        rgb, standing = read_image(image), self._debouncer.verdict.level
        speeds = magnitude(velocity, "velocity"), magnitude(angular_velocity, "angular_velocity")
        forecast = self.forecaster.predict(rgb, *speeds)
        stream = self._stream_fault(rgb, time, age, speeds, forecast)
        lens = health.obstruction(forecast.features, standing)
        view = self._view_verdict(rgb, forecast, standing)
        if lens:  # it is the better reason, even if the forecast is the worse news
            view = Verdict(health.worst(lens, view).level, lens.reason)
        now = health.worst(stream, view, health.speed_verdict(forecast))
        verdict = self._debouncer.update(now, time)

        corrupt = lens is not None and forecast.features["corruption"] > health.CAUTION_HIDDEN
        usable = not (stream or corrupt or verdict.level == "blind")
        limit = None
        if self.forecaster.speed_effect:
            limit = self._speed_limit(forecast, lens is not None, view) if usable else 0.0
        return Health(float(time), *verdict, forecast, self._steadied(limit, time), usable)

    @checks_arguments
    def no_frame(self, time: float) -> Health:
        """Call it when a live camera is late. The answer is `blind`."""
        limit = self._steadied(0.0 if self.forecaster.speed_effect else None, time)
        return Health(time, *self._debouncer.update(STALE, time), NO_VIEW, limit, usable=False)

    def _stream_fault(
        self, rgb: Pixels, time: float, age: float, speeds: tuple[float, ...], forecast: Forecast
    ) -> Verdict | None:
        """Why the frame may not show the present."""
        step, self._time = None if self._time is None else time - self._time, time
        # A bare surface looks the same however far the robot goes.
        known = [speed for speed in speeds if speed < math.inf and forecast.features["bare"] < 0.5]
        repeats = self._repeats.update(rgb, max(known, default=0) * max(step or 0, 0))
        if not age >= 0:
            return Verdict("blind", "the frame's age is negative or unknown")
        if age > MAX_AGE or step == 0:
            return STALE
        if step and step < 0:
            return Verdict("blind", "time runs backwards")
        if math.inf in speeds:
            return Verdict("blind", "the speed is infinite")
        if repeats:
            return Verdict("blind" if repeats >= FROZEN_REPEATS else "caution", "frozen camera")
        return None

    def _view_verdict(self, rgb: Pixels, forecast: Forecast, standing: Level) -> Verdict:
        """A bare table looks like a card over the lens, or like fog. The past tells them apart."""
        has_ranges = self.forecaster.neighbours is None
        verdict = health.view_verdict(forecast, self.max_loss, standing, has_ranges)
        sample = np.asarray(cv2.resize(rgb, (8, 6), interpolation=cv2.INTER_NEAREST), np.uint8)
        is_empty = health.is_empty(forecast.features)
        if not health.is_blank(forecast.features):
            self._last_seen = sample, health.EMPTY if is_empty else verdict
        elif self._last_seen is not None:
            before, verdict_before = self._last_seen
            # A bench that is cleared keeps its colour.
            if np.quantile(cv2.absdiff(sample, before).max(2), 0.25) > SAME_SURFACE:
                return verdict if verdict.level == "blind" else health.COVERED
            if verdict_before.level == "blind":
                return verdict_before
            self._last_seen = None  # from here on, the light may change
        return health.EMPTY if is_empty else verdict

    def _speed_limit(self, forecast: Forecast, obstructed: bool, view: Verdict) -> float:
        limit = self.forecaster.speed_limit(forecast, self.max_loss)
        if obstructed or view == health.UNFAMILIAR:  # the forecast cannot vouch for what is hidden
            return min(limit, CREEP_SPEED)
        if view == health.EMPTY:
            limit = max(limit, min(CREEP_SPEED, self.forecaster.top_speed))
        return min(limit, evidence_limit(forecast.features))

    def _steadied(self, limit: float | None, time: float) -> float | None:
        """Like the verdict, it falls at once, and rises only after a while."""
        if limit is None:
            return None
        recent = [each for each in self._limits if 0 < time - each[0] < RECOVERY_SECONDS]
        self._limits = [*recent, (time, limit)]
        return min(limit for _, limit in self._limits)
