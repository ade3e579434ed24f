"""The main fault of a frame, in words. It is read from the frame, whatever the detector."""

from collections.abc import Mapping

from surehand.forecast.quality import CAUSES, blur_length

MIN_SEVERITY = 0.15
GRAVE_BLUR = 0.08  # longer sides
CLUTTER = 0.18, 0.4  # shares of edge pixels: in a tidy view, and in a heap
BURNT_OUT = 0.3, 0.8  # shares of white pixels: in a bright view, and in a ruined one


def main_cause(features: Mapping[str, float]) -> str | None:
    """The strongest fault that the quality network sees, or None if there is none to speak of."""
    severities = {cause: features[name] for name, cause in CAUSES.items()}
    severities["motion blur"] = min(float(blur_length(features["motion_blur"])) / GRAVE_BLUR, 1)
    # Nearly every fault is worse than clutter, and many add edges of their own.
    severities["clutter"] = min(_severity(features["edge_length"], *CLUTTER), 0.2)
    # The network takes a burnt-out table for a white one. This names it if nothing else is wrong.
    burnt = min(_severity(features["clipped_bright"], *BURNT_OUT), MIN_SEVERITY + 0.01)
    severities["too bright"] = max(severities["too bright"], burnt)
    return _worst(severities)


def texture_cause(features: Mapping[str, float]) -> str | None:
    """The cause that forecasters of format version 1 give, from whole-frame statistics.

    Each scale runs from what clean photos show to what costs a detector half of its confidence.
    """

    def severity(name: str, fine: float, grave: float) -> float:
        return _severity(features[name], fine, grave)

    # Motion leaves the detail across its own direction; a lens leaves none.
    streaked = features["sharpness_across"] > -7.5 or features["streak_high"] > 1.1
    washed_out = features["clipped_bright"] > 0.1
    severities = {
        "too dark": severity("highlights", 160, 60),
        "sensor noise": min(severity("noise", 2.5, 7), 1.2),
        "glare" if washed_out else "haze": min(severity("veil", 0.4, 0.8), 1),
        # Weak, because a white table clips as much as a lamp does.
        "too bright": min(severity("clipped_bright", *BURNT_OUT), 0.2),
        "motion blur" if streaked else "out of focus": min(severity("sharpness", -8.5, -12), 1.3),
        "clutter": min(severity("edge_length", *CLUTTER), 0.5),
    }
    return _worst(severities)


def _severity(value: float, fine: float, grave: float) -> float:
    return max((value - fine) / (grave - fine), 0)


def _worst(severities: Mapping[str, float]) -> str | None:
    worst = max(severities, key=severities.__getitem__)
    return worst if severities[worst] > MIN_SEVERITY else None
