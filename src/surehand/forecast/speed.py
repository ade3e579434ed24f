"""From the blur that a frame shows to the loss at another speed, and how far to trust that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.forecast.quality import blur_length
from surehand.utils.arrays import Floats

SCENE_DEPTH = 1.0  # metres, to weigh turning against travel
GRAVE_BLUR = 0.05  # longer sides; the unit of blur, so that the weights are near 1
MIN_CONFIDENCE = 0.02  # that is taken to be left, even in a frame that has lost all

# At this speed, an exposure of 1/25 s at half a metre streaks a 640-pixel frame by 11 pixels.
CREEP_SPEED = 0.25  # m/s
# Blur that is too fine to measure is still harmless when it is this many times as long.
MAX_SPEED_UP = 3.0


@dataclass(frozen=True, eq=False)
class BlurScaling:
    """The loss at another speed.

    A streak's length is speed x exposure / depth. The frame shows it for the present speed, so
    neither the exposure nor the depth need be known. Each added length of streak then takes the
    same share of the confidence that is left. A slow frame says little about its streak, so faster
    speeds are also charged for blur that it may not yet show.
    """

    weights: Floats  # (3,) the cost of blur that is seen and unseen, and the speed that shows it

    def losses(self, features: Mapping[str, Any], loss: Any, proposed: Any, highest: float) -> Any:
        """From a frame's features and forecast `loss`. Values are numbers, or arrays of one length.

        `highest` is the loss of all confidence. An unknown speed counts as rest.
        """
        seen, unseen, telling = self.weights
        own = features.get("velocity", 0)
        # Where a table has no measure of blur, a part of the loss itself is put down to it.
        has_blur = "motion_blur" in features
        blur = (
            blur_length(features["motion_blur"]) / GRAVE_BLUR if has_blur else np.maximum(loss, 0)
        )
        motion = own + SCENE_DEPTH * features.get("angular_velocity", 0) + telling
        added = (seen * blur * (proposed - own) + unseen * np.maximum(proposed - own, 0)) / motion
        left = np.maximum(highest - loss, MIN_CONFIDENCE)
        changed = loss - left * np.expm1(np.minimum(-added, 20))
        return np.clip(changed, np.minimum(loss, 0), np.maximum(loss, highest))


def evidence_limit(features: Mapping[str, float]) -> float:
    """The highest speed, in m/s, that a frame is evidence for.

    A frame taken at rest or at an unknown speed does not show what motion would do to it, and a
    bare surface shows no blur at any speed.
    """
    factor = 1.0 if features.get("bare", 0) > 0.5 else MAX_SPEED_UP
    return max(factor * features.get("velocity", 0), CREEP_SPEED)
