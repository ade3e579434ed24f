"""The main fault of a frame, in words. It is read from the frame, whatever the detector.

Each scale runs from what clean photos show to what is typical of a simulated fault that costs the
bundled model about half of its confidence.
"""

from collections.abc import Mapping

MIN_SEVERITY = 0.15


def main_cause(features: Mapping[str, float]) -> str | None:
    """The gravest fault, or None if the frame has none to speak of."""

    def severity(name: str, fine: float, grave: float) -> float:
        return max((features[name] - fine) / (grave - fine), 0)

    # Motion leaves the detail across its own direction; a lens leaves none.
    streaked = features["sharpness_across"] > -7.5 or features["streak_high"] > 1.1
    washed_out = features["clipped_bright"] > 0.1
    severities = {
        "too dark": severity("highlights", 160, 60),
        "sensor noise": min(severity("noise", 2.5, 7), 1.2),
        "glare" if washed_out else "haze": min(severity("veil", 0.4, 0.8), 1),
        # Weak, because a white table clips as much as a lamp does.
        "too bright": min(severity("clipped_bright", 0.3, 0.8), 0.2),
        "motion blur" if streaked else "out of focus": min(severity("sharpness", -8.5, -12), 1.3),
        "clutter": min(severity("edge_length", 0.18, 0.4), 0.5),
    }
    worst = max(severities, key=severities.__getitem__)
    return worst if severities[worst] > MIN_SEVERITY else None
