"""One grasp for each graspable part, or the reason why it gets none."""

import logging
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.grasping import grasps as reasons
from surehand.grasping import spans
from surehand.grasping.depth import EMPTY_DEPTH, DepthImage
from surehand.grasping.grasps import MAX_CLEARANCE, Grasp, Grasps
from surehand.grasping.hazards import Hazards
from surehand.grasping.placement import Placed, Placement
from surehand.grasping.rules import GraspRules, match_classes
from surehand.grasping.safe_region import Parts, certainty
from surehand.grasping.spans import Points, SafeRegion, Span
from surehand.grasping.targets import Layout, Target
from surehand.structures.camera import IntrinsicsLike

log = logging.getLogger(__name__)

# The default floors. Raw scores run high. A calibrated one also counts a poor outline as wrong,
# though a point well inside that outline is still on the part.
RAW_CERTAINTY, CALIBRATED_CERTAINTY = 0.9, 0.6
WORKING_SIDE = 160  # cells; a larger part is searched on every second pixel, or fewer
# Without depth a finger's thickness is a guess: this share of the part's width, up to this share
# of the image's diagonal.
FINGER_SHARE, MAX_FINGER_SHARE = 0.25, 0.01


def find_grasps(
    seen: Parts,
    threshold: float,
    graspable: Collection[str],
    rules: GraspRules,
    depth: Any = None,
    intrinsics: IntrinsicsLike | None = None,
    depth_scale: float | None = None,
    near: Points = (),
) -> Grasps:
    """The grasps, best first, with the reasons for those that are missing.

    Args:
        seen: One image's parts, or a selection of them. A selection gets the grasps that its
            parts have in the whole result, whose other parts still count.
        threshold: The certainty from which a pixel is safe.
        graspable: The classes to take, unless the rules name others.
        rules: The gripper, and the grasps that are wanted.
        depth: It gives the grasps poses, and shows obstacles that are not parts.
        intrinsics: Of the camera that the image and the depth share.
        depth_scale: The metres in one unit of `depth`.
        near: Earlier grasp points. A part keeps one for as long as it is good.
    """
    rules.check(seen.class_names)
    if rules.max_width and depth is None:
        raise SurehandError("`max_width` is in metres, so it needs depth. Try `max_width_pixels`.")
    image = None if depth is None else DepthImage(depth, intrinsics, depth_scale, seen.image_size)
    if rules.graspable:
        graspable = match_classes(rules.graspable, seen.class_names)
    whole, chosen = seen.origin or (seen, np.arange(len(seen.names)))
    places = {part: place for place, part in enumerate(chosen.tolist())}
    found = Grasps()
    if image and image.is_empty:
        found.depth_fault = EMPTY_DEPTH
        log.warning("No poses. %s", EMPTY_DEPTH)
    names = whole.names
    if wanted := [part for part in places if names[part] in graspable]:
        search = _Search(whole, threshold, graspable, rules, image, near)
        for part in wanted:
            if isinstance(grasp := search.grasp(part), str):
                found.refusals[places[part]] = grasp
            else:
                working = places.get(grasp.working_part)
                found.append(replace(grasp, part=places[part], working_part=working))
    found.sort(key=lambda grasp: -grasp.rank)
    return found


class _Search:
    def __init__(
        self,
        seen: Parts,
        threshold: float,
        graspable: Collection[str],
        rules: GraspRules,
        depth: DepthImage | None,
        near: Points,
    ) -> None:
        self._seen, self._scores, self._layout = seen, seen.scores, Layout(seen, graspable)
        self._threshold, self._rules, self._depth, self._near = threshold, rules, depth, near
        self._held, self._unfamiliar = seen.held, seen.unfamiliar
        self._min_certainty = _min_certainty(rules, seen)
        self._paired: set[int] = set()

    @cached_property
    def _hazards(self) -> Hazards:
        return Hazards(self._seen)

    def grasp(self, part: int) -> Grasp | str:
        """The first of the part's spans that passes every check, or why the best one failed."""
        layout, rules = self._layout, self._rules
        if self._held[part]:
            return reasons.HELD
        if self._unfamiliar[part]:
            return reasons.UNFAMILIAR
        if part in self._paired:
            return reasons.PAIRED
        if not layout.maps[part].area:
            return reasons.TOO_UNCERTAIN
        target = layout.target(part)
        working = None if target.working is None else layout.names[target.working]
        if rules.working and rules.working.strip().casefold() != (working or "").casefold():
            return reasons.NOT_WANTED
        if self._scores[part] < max(self._threshold, self._min_certainty):
            return reasons.TOO_UNCERTAIN

        head = None if target.working is None else layout.outline(target.working).mean(0)
        fork = None
        for handles in () if target.is_body else filter(None, (layout.pair(part), target)):
            if fork := spans.fork_profile(handles, head, _step(handles)):
                target = handles
                break
        region = self._safe_region(target)
        if isinstance(region, str):
            return region
        choices: Iterator[Span]
        if target.is_body:
            profile = spans.Profile(target, spans.body_axis(target, layout), region.step)
            choices = spans.across_body(profile, region, self._near)
        elif fork:
            choices = spans.across_fork(fork, region, self._near)
        else:
            choices = spans.along_handle(target, region, head, self._near)

        placement = Placement(target, region, layout, self._depth, rules) if self._depth else None
        failures = []
        for span in choices:
            outcome = self._checked(target, span, placement, fork is not None)
            if isinstance(outcome, str):
                failures.append(outcome)
            elif outcome.pose or reasons.BLOCKED not in failures or not self._depth:
                self._paired.update(target.members)
                return outcome
        return failures[0] if failures else reasons.TOO_UNCERTAIN

    def _safe_region(self, target: Target) -> SafeRegion | str:
        grip, step = target.grip, _step(target)
        sureness = certainty(grip, self._scores[target.part], self._layout.claimed, step)
        safe = sureness >= self._threshold
        usable = safe & (sureness >= self._min_certainty)
        if not usable.any():
            return reasons.TOO_UNCERTAIN
        if self._rules.workspace is not None:
            x1, y1, x2, y2 = self._rules.workspace
            ys, xs = (np.arange(each.start, each.stop, step) for each in grip.region)
            safe &= ((y1 <= ys) & (ys < y2))[:, None] & (x1 <= xs) & (xs < x2)
            usable &= safe
            if not usable.any():
                return reasons.NOT_WANTED
        return SafeRegion(np.array([grip.left, grip.top]), step, sureness, safe, usable)

    def _checked(
        self, target: Target, span: Span, placement: Placement | None, is_forked: bool
    ) -> Grasp | str:
        rules, names = self._rules, self._layout.names
        if self._layout.owners_at(span.point) < 0 or not rules.reaches(*span.point):
            return reasons.NOT_WANTED
        if hazard := self._hazards.at(span):
            return hazard
        if span.width > (rules.max_width_pixels or math.inf):
            return reasons.TOO_WIDE
        finger = min(
            FINGER_SHARE * span.width, MAX_FINGER_SHARE * math.hypot(*self._seen.image_size)
        )
        clearance, pose = self._clearance(target, span, finger), None
        is_free = clearance >= finger
        placed = placement and placement.place(span, is_forked, clearance)
        if isinstance(placed, Placed):
            # A flat tool may not show in the depth, so the parts beside a lying one still count.
            # Those beside an upright one may be far behind it.
            clearance, pose, is_free = placed.clearance, placed.pose, is_free or placed.is_upright
        elif placed and (placed != reasons.NO_DEPTH or rules.max_width):
            return placed
        if not is_free:
            return reasons.BLOCKED
        return Grasp(
            target.part,
            names[target.part],
            tuple(span.point.tolist()),
            tuple(span.direction.tolist()),
            span.width,
            clearance,
            span.certainty,
            target.working,
            None if target.working is None else names[target.working],
            pose,
        )

    def _clearance(self, target: Target, span: Span, finger: float) -> float:
        """Pixels from the nearer jaw to another part, or to the edge of the view."""
        limit = MAX_CLEARANCE * span.width
        # The pixel just past an edge may still belong to the part.
        distances = np.arange(1.5, max(limit, 2), max(span.width / 50, 1))
        owners = self._layout.owners_at(span.beyond(distances, (0, -finger, finger)))
        # The jaws can turn about a mug to miss its handle.
        harmless = (-1, *target.members, *(target.attached if target.is_body else ()))
        hits = ~self._layout.table(harmless)[owners].all((0, 1))
        if not target.is_body:  # the far side of a ring or a hook
            hits |= (owners[:, 0, :] == target.part + 1).any(0) & (distances > 3)
        return min(float(distances[hits.argmax()]), limit) if hits.any() else limit


def _min_certainty(rules: GraspRules, seen: Parts) -> float:
    if rules.min_certainty is not None:
        return rules.min_certainty
    # A model has calibrated scores if it has guards, and then it maps people.
    return RAW_CERTAINTY if seen.person is None else CALIBRATED_CERTAINTY


def _step(target: Target) -> int:
    return -(-max(target.grip.probability.shape) // WORKING_SIDE)
