"""Can this frame be trusted? A verdict gets worse at once, and better only after a while."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from surehand.forecast.causes import main_cause
from surehand.forecast.features import HARMLESS_FEATURES, MOTION_FEATURES
from surehand.forecast.forecaster import Forecast
from surehand.forecast.quality import CAUSES

Level = Literal["ok", "caution", "blind"]

LEVELS: tuple[Level, ...] = ("ok", "caution", "blind")
BLIND_LOSS = 0.6
EASING = 0.75  # to leave a level, a measure must fall to this share of the one that brings it on
RECOVERY_SECONDS, RECOVERY_FRAMES = 0.5, 3
MAX_AGE = 0.5  # seconds

# These hide part of the view, whatever the detector makes of the rest. Their strengths add up.
OBSTRUCTIONS = ("cover", "dirt", "corruption")
CAUTION_HIDDEN, BLIND_HIDDEN = 0.25, 0.6
CAUTION_COVER = 0.1  # sound frames hardly ever look covered, so less of that is enough
# A large object may still be found with this share of its detail lost, but its outline is unsure.
CAUTION_DETAIL = 0.3
MILD = 0.25  # a fault's strength
HIGH_NOVELTY = 0.8
# A plain white or black surface looks like each of these.
LOOK_ALIKES = ("haze", "overexposure", "darkness", "motion_blur", "defocus")
BLANK_CONTRAST = 30  # a view with less, and with no edges, is one colour under uneven light
DARKEST, BRIGHTEST = 12, 253  # mean levels; no lit surface is beyond them
MAX_CLIPPED = 0.97  # share of white pixels; product photos on white reach 0.95


class Verdict(NamedTuple):
    level: Level
    reason: str


CLEAR, EMPTY = Verdict("ok", "clear view"), Verdict("ok", "empty view")
UNFAMILIAR = Verdict("caution", "unfamiliar view")
STALE = Verdict("blind", "stale camera")
COVERED = Verdict("blind", CAUSES["cover"])


def worst(*verdicts: Verdict | None) -> Verdict:
    """Of equally bad ones, the first."""
    return max(filter(None, verdicts), key=lambda verdict: LEVELS.index(verdict.level))


def is_blank(features: Mapping[str, float]) -> bool:
    return features["edge_length"] < 1e-4 and features["contrast"] < BLANK_CONTRAST


def is_empty(features: Mapping[str, float]) -> bool:
    """Whether the view is of a bare surface, through a sound camera."""
    faults = {name for name in CAUSES if features[name] > MILD}
    if is_blank(features) and features["cover"] < 0.5:
        faults.discard("cover")  # a blank view is covered wholly or not at all, so that is a chance
    if is_blank(features) and faults and faults <= set(LOOK_ALIKES):
        return features["bare"] > (0.6 if "darkness" in faults else 0.35)
    return features["bare"] > 0.5 and not faults


def obstruction(features: Mapping[str, float], standing: Level) -> Verdict | None:
    """What the frame says of the camera itself. `standing` is the verdict until now."""
    if is_blank(features) and features["brightness"] < DARKEST:
        return Verdict("blind", "lens covered, or too dark")
    if is_blank(features) and features["brightness"] > BRIGHTEST:
        return Verdict("blind", CAUSES["overexposure"])
    if features["clipped_bright"] > MAX_CLIPPED and not is_blank(features):
        return Verdict("caution", CAUSES["overexposure"])
    if is_empty(features):
        return None
    hidden = sum(features[name] for name in OBSTRUCTIONS)
    level = _level(hidden, CAUTION_HIDDEN, BLIND_HIDDEN, standing)
    if level == "ok":
        level = _level(features["cover"], CAUTION_COVER, BLIND_HIDDEN, standing)
    cause = CAUSES[max(OBSTRUCTIONS, key=features.__getitem__)]
    return None if level == "ok" else Verdict(level, cause)


def view_verdict(forecast: Forecast, max_loss: float, standing: Level, ranges: bool) -> Verdict:
    """What the forecast says. With `ranges`, a feature beyond its own makes a view unfamiliar."""
    level = _level(forecast.loss, max_loss, max(BLIND_LOSS, max_loss), standing)
    if level == "ok":
        level = _level(forecast.features["lost_medium"], CAUTION_DETAIL, math.inf, standing)
    if level != "ok":
        return Verdict(level, main_cause(forecast.features) or forecast.cause or "poor view")
    if ranges and (beyond := [n for n in forecast.outside if n not in HARMLESS_FEATURES]):
        return Verdict("caution", f"{beyond[0]} is outside the forecaster's range")
    return CLEAR if _level(forecast.novelty, HIGH_NOVELTY, 1, standing) == "ok" else UNFAMILIAR


def speed_verdict(forecast: Forecast) -> Verdict | None:
    beyond = [name for name in forecast.outside if name in MOTION_FEATURES]
    return Verdict("caution", f"{beyond[0]} is outside the forecaster's range") if beyond else None


def _level(value: float, caution: float, blind: float, standing: Level) -> Level:
    if value > blind * (EASING if standing == "blind" else 1):
        return "blind"
    return "caution" if value > caution * (1 if standing == "ok" else EASING) else "ok"


class Debouncer:
    """Holds a bad verdict until the frames have been better for RECOVERY_SECONDS."""

    def __init__(self) -> None:
        self.verdict = CLEAR
        self._better: list[Verdict] = []  # the last frames', while they are better than `verdict`
        self._better_since = 0.0

    def update(self, now: Verdict, time: float) -> Verdict:
        """The verdict to give, when the frame by itself deserves `now`."""
        if LEVELS.index(now.level) >= LEVELS.index(self.verdict.level):
            self.verdict, self._better = now, []
            return now
        if not self._better or time < self._better_since:
            self._better_since = time
        self._better = [*self._better[-RECOVERY_FRAMES:], now]
        waited = time - self._better_since >= RECOVERY_SECONDS - 1e-6
        if waited and len(self._better) >= RECOVERY_FRAMES:
            self.verdict, self._better = worst(*self._better), []
            return self.verdict
        return Verdict(self.verdict.level, f"recovering from: {self.verdict.reason}")
