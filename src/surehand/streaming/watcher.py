"""The streaming object: a frame and its time go in, and all that a planner needs comes out."""

import logging
import math
import os
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.forecast.forecaster import DEFAULT_LOSS_LIMIT, Forecast, Forecaster, load_forecaster
from surehand.grasping.grasps import Grasp
from surehand.grasping.rules import GraspRules
from surehand.inference.engine import Samples
from surehand.inference.segmenter import Segmenter
from surehand.loading import load
from surehand.sources.frames import Frame
from surehand.streaming.health import MAX_AGE, RECOVERY_SECONDS, STALE, HealthMonitor, Level
from surehand.streaming.tracker import Fusion
from surehand.structures.camera import Intrinsics
from surehand.structures.observations import Observations
from surehand.utils.images import ImageSource, read_image

log = logging.getLogger(__name__)

NO_VIEW = Forecast(1.0, (1.0, 1.0), 1.0, None, (), {})  # with no frame, nothing can be found


@dataclass(frozen=True)
class Report:
    time: float
    verdict: Level
    reason: str
    forecast: Forecast
    speed_limit: float | None  # m/s; None if the forecaster cannot compare speeds
    parts: Observations  # fused over time
    tracks: list[int]  # each part's id
    found_now: list[bool]  # false for a part that is only remembered
    grasps: list[Grasp]  # best first; `part` and `working_part` index into `parts`

    def as_dict(self) -> dict[str, Any]:
        """In plain types, without the maps."""
        parts = zip(self.tracks, self.found_now, self.parts.as_rows(), strict=True)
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
            "parts": [{"track": track, "found_now": now, **row} for track, now, row in parts],
            "grasps": [{"track": self.tracks[g.part], **g.as_dict()} for g in self.grasps],
        }


class Watcher:
    """Watches one camera. Call it from one thread; several may share a model.

    Args:
        model: A loaded model, a model folder, a Hub id, or "bundled", which is the default.
        forecaster: One that was fitted for `model`, or its folder.
        rules: Which grasps are wanted.
        max_loss: The forecast loss above which it says `caution`, and advises slowing down.
    """

    def __init__(
        self,
        model: Segmenter | str | os.PathLike[str] | None = None,
        forecaster: Forecaster | str | os.PathLike[str] | None = None,
        rules: GraspRules | None = None,
        max_loss: float = DEFAULT_LOSS_LIMIT,
        samples: int | None = None,
        seed: int = 0,
    ) -> None:
        self.model = model if isinstance(model, Segmenter) else load(model)
        self.forecaster = (
            forecaster if isinstance(forecaster, Forecaster) else load_forecaster(forecaster)
        )
        self.rules, self.max_loss = rules or GraspRules(), max_loss
        self.samples, self.seed = samples, seed
        self.model.passes_per_member(samples)
        self.rules.check(self.model.class_names)
        if not 0 < max_loss <= 1:
            raise SurehandError(f"The loss limit must be above 0 and at most 1, not {max_loss}.")
        if self.forecaster.detector != self.model.identity:
            remedy = "Make one for this model with `surehand forecast collect` and `fit`."
            if forecaster and self.forecaster.detector:
                raise SurehandError(
                    f"The forecaster is for {self.forecaster.detector}, "
                    f"not for {self.model.identity}. {remedy}"
                )
            log.warning(
                "The forecaster may not be for this model, so it is a rough guide. %s", remedy
            )
        self._fusion, self._health = Fusion(), HealthMonitor(max_loss)
        self._last: Report | None = None
        self._limits: list[tuple[float, float]] = []  # recent times and speeds

    def update(
        self,
        image: Frame | ImageSource | None,
        time: float | None = None,
        velocity: float | None = None,
        angular_velocity: float | None = None,
        depth: NDArray[Any] | None = None,
        intrinsics: Intrinsics | None = None,
        age: float = 0.0,
    ) -> Report:
        """Takes the next frame, and returns its verdict, forecast, tracked parts and grasps.

        Args:
            image: A `Frame` from `open_source`, or a uint8 (H, W, 3) RGB array, a path or a PIL
                image. What a `Frame` knows takes the place of the other arguments. None, which a
                live source gives when its camera is late, brings a `blind` report.
            time: When the image was taken, in seconds. The default is now, on the monotonic clock.
            velocity: The camera's speed in m/s, if it is known.
            angular_velocity: How fast it turns in rad/s, if that is known.
            depth: (H, W), aligned to the image: uint16 millimetres or float metres.
            intrinsics: With `depth`, they give each grasp a pose.
            age: How long ago the image was taken, in seconds.
        """
        if isinstance(image, Frame):
            return self.update(
                image.rgb,
                image.time,
                velocity if image.velocity is None else image.velocity,
                angular_velocity if image.angular_velocity is None else image.angular_velocity,
                depth if image.depth is None else image.depth,
                image.intrinsics or intrinsics,
                monotonic() - image.time if image.live else age,
            )
        time = monotonic() if time is None else time
        if image is None:
            return self.no_frame(time)
        if not math.isfinite(time):
            raise SurehandError(f"A frame's time must be a number of seconds, not {time}.")
        rgb, last = read_image(image), self._last
        forecast = self.forecaster.predict(rgb, velocity, angular_velocity)
        seen = self.model.cluster(self.model.sample(rgb, self.samples, self.seed))

        fault = self._health.camera_fault(rgb, forecast)
        if age > MAX_AGE or (last and time == last.time):
            fault = STALE
        verdicts = [self._health.of_view(forecast), *([fault] if fault else [])]
        blind = [each for each in verdicts if each.level == "blind"]
        verdict = self._health.debounce((blind or verdicts)[-1], time)

        if last and (time < last.time or seen.image_size != last.parts.image_size):
            self._fusion.reset()
        # A faulty camera says nothing about the present.
        quality = 0.0 if fault else 1 - min(max(forecast.loss, forecast.lost_chance), 1)
        fused = self._fusion.update(rgb, time, seen, quality)
        grasps = []
        if not fault and verdict.level != "blind":
            # From this frame alone, which the safe region is calibrated for, and never from memory.
            places: dict[int | None, int] = {
                source: place for place, source in enumerate(fused.sources) if source is not None
            }
            names = fused.parts.names
            grasps = [
                replace(g, part=places[g.part], working_part=places.get(g.working_part))
                for g in self.model.grasps(seen, self.rules, depth, intrinsics)
                if names[places[g.part]] == g.name
            ]
        found_now = [source is not None for source in fused.sources]
        limit = self._speed_limit(forecast, time, usable=not fault and verdict.level != "blind")
        self._last = Report(
            float(time), *verdict, forecast, limit, fused.parts, fused.tracks, found_now, grasps
        )
        return self._last

    def no_frame(self, time: float) -> Report:
        """Call it when a live camera is late. The report is `blind`, and offers nothing."""
        verdict = self._health.debounce(STALE, time)
        nothing = self.model.merge(
            Samples([], 1, self._last.parts.image_size if self._last else (0, 0))
        )
        limit = self._speed_limit(NO_VIEW, time, usable=False)
        return Report(time, *verdict, NO_VIEW, limit, nothing, [], [], [])

    def _speed_limit(self, forecast: Forecast, time: float, usable: bool) -> float | None:
        """Like the verdict, it falls at once, and rises only after a while."""
        if self.forecaster.speed_effect is None:
            return None
        limit = self.forecaster.speed_limit(forecast, self.max_loss) if usable else 0.0
        recent = [each for each in self._limits if 0 < time - each[0] < RECOVERY_SECONDS]
        self._limits = [*recent, (time, limit)]
        return min(limit for _, limit in self._limits)
