"""Can this frame be trusted? A verdict gets worse at once, and better only after a while."""

import math
from typing import Literal, NamedTuple

import numpy as np

from surehand.forecast.forecaster import Forecast
from surehand.utils.arrays import Pixels

Level = Literal["ok", "caution", "blind"]

LEVELS: tuple[Level, ...] = ("ok", "caution", "blind")
BLIND_LOSS = 0.6
EASING = 0.75  # to leave a level, the loss must fall to this share of the one that brings it on
RECOVERY_SECONDS, RECOVERY_FRAMES = 0.5, 3
FROZEN_REPEATS = 2  # one repeat may be an encoder filling a gap, which earns only a caution
MAX_AGE = 0.5  # seconds


class Verdict(NamedTuple):
    level: Level
    reason: str


STALE = Verdict("blind", "stale camera")


def is_covered(forecast: Forecast) -> bool:
    """Nothing has an edge, or all that varies is white noise."""
    features = forecast.features
    return features["strong_gradient"] < math.log1p(12) or (
        features["power_1"] - features["power_5"] < 1.5
    )


class HealthMonitor:
    def __init__(self, caution_loss: float) -> None:
        self._limits = {"blind": max(BLIND_LOSS, caution_loss), "caution": caution_loss}
        self.verdict = Verdict("ok", "clear view")
        self._better: list[
            Verdict
        ] = []  # of the last frames, while they are better than the verdict
        self._better_since = 0.0
        self._rows: list[Pixels] = []  # of two frames, since a stuck driver may swap two buffers
        self._repeats = 0

    def camera_fault(self, rgb: Pixels, forecast: Forecast) -> Verdict | None:
        """A real sensor's noise changes every frame, however still the scene is."""
        rows = rgb[:: -(-len(rgb) // 240)]
        same = any(np.array_equal(rows, before) for before in self._rows)
        self._rows = [*self._rows[-1:], rows.copy()]
        self._repeats = self._repeats + 1 if same else 0
        if is_covered(forecast):
            dark = forecast.features["highlights"] < 30
            return Verdict(
                "blind",
                "camera covered, or too dark" if dark else "camera covered, or a blank view",
            )
        if same:
            return Verdict(
                "blind" if self._repeats >= FROZEN_REPEATS else "caution", "frozen camera"
            )
        return None

    def of_view(self, forecast: Forecast) -> Verdict:
        for level in LEVELS[:0:-1]:
            held = LEVELS.index(self.verdict.level) >= LEVELS.index(level)
            if forecast.loss > self._limits[level] * (EASING if held else 1):
                return Verdict(level, forecast.cause or "poor view")
        if forecast.outside:
            return Verdict("caution", f"{forecast.outside[0]} is outside the forecaster's range")
        return Verdict("ok", "clear view")

    def debounce(self, now: Verdict, time: float) -> Verdict:
        """The verdict to give, when the frame by itself deserves `now`."""
        if LEVELS.index(now.level) >= LEVELS.index(self.verdict.level):
            self.verdict, self._better = now, []
            return now
        if not self._better or time < self._better_since:
            self._better_since = time
        self._better = [*self._better[-RECOVERY_FRAMES:], now]
        waited = time - self._better_since >= RECOVERY_SECONDS - 1e-6
        if waited and len(self._better) >= RECOVERY_FRAMES:
            self.verdict = max(self._better, key=lambda each: LEVELS.index(each.level))
            self._better = []
            return self.verdict
        return Verdict(self.verdict.level, f"recovering from: {self.verdict.reason}")
