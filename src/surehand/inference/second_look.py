"""Where to look again, more closely, after the first pass. Boxes are in that pass's pixels."""

from typing import NamedTuple

import numpy as np

from surehand.structures.boxes import box_areas, shared_areas
from surehand.utils.arrays import Bools, Floats

MIN_PEAK, SURE_PEAK = 0.3, 0.4  # the trunk's scores that earn a look, and that need none
FAINT_PEAK = 0.06  # earns a look in a frame that has no sure part, where time is to spare
SMALL, LARGE = 110, 190  # object diagonals: a look is always due below one, never above the other
SEEN_AT = 190  # the diagonal that a look gives an object, if the zoom allows
MIN_ZOOM, MAX_ZOOM = 1.4, 4.0
MARGIN = 0.15  # around an object, as a share of its diagonal
MAX_PLACES, MAX_LOOKS = 24, 4
BUDGET = 1.3  # the pixels of all looks together, over those of the first pass


class Look(NamedTuple):
    window: Floats  # (4,)
    zoom: float

    @property
    def cost(self) -> float:
        return float(box_areas(self.window)) * self.zoom**2

    def joined(self, other: Look) -> Look:
        corners = (
            np.minimum(self.window, other.window)[:2],
            np.maximum(self.window, other.window)[2:],
        )
        return Look(np.concatenate(corners), (self.zoom + other.zoom) / 2)


def weakest_peak(scores: Floats) -> float:
    """The score from which a cell of the first pass may earn a look."""
    return MIN_PEAK if scores.max() > SURE_PEAK else FAINT_PEAK


def diagonals(boxes: Floats) -> Floats:
    return np.hypot(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def unsettled(part_boxes: Floats, object_boxes: Floats, peaks: Floats) -> Bools:
    """(C,) the candidates that are small, or are weak and no piece of a settled object."""
    sizes = diagonals(object_boxes)
    settled = (sizes > LARGE) | ((sizes > SMALL) & (peaks > SURE_PEAK))
    shared = shared_areas(part_boxes, object_boxes[settled & (peaks > SURE_PEAK)])
    explained = shared.max(1, initial=0) > 0.8 * box_areas(part_boxes)
    return ~settled & (~explained | (peaks > SURE_PEAK))


def plan_looks(objects: Floats, size: tuple[int, int]) -> list[Look]:
    """Windows that hold as many of the objects (N, 4) as the budget allows, in their order."""
    frame, budget = np.array(size[::-1] * 2, np.float32), BUDGET * size[0] * size[1]
    looks: list[Look] = []
    for box, diagonal in zip(objects[:MAX_PLACES], diagonals(objects), strict=False):
        margin = MARGIN * diagonal + 10
        zoom = min(max(SEEN_AT / max(diagonal, 1), MIN_ZOOM), MAX_ZOOM)
        wanted = Look((box + margin * np.array([-1, -1, 1, 1], np.float32)).clip(0, frame), zoom)
        if not wanted.cost:
            continue
        # It gets a look of its own, or widens the look that then grows least.
        options = [
            [*looks[:i], look.joined(wanted), *looks[i + 1 :]] for i, look in enumerate(looks)
        ]
        options += [[*looks, wanted]] * (len(looks) < MAX_LOOKS)
        cheapest = min(options, key=lambda option: _cost(option) + 0.05 * budget * len(option))
        if _cost([Look(look.window, MIN_ZOOM) for look in cheapest]) <= budget:
            looks = cheapest
    while _cost(looks) > budget:
        looks = [Look(look.window, max(0.93 * look.zoom, MIN_ZOOM)) for look in looks]
    return looks


def _cost(looks: list[Look]) -> float:
    return sum(look.cost for look in looks)
