"""Graspable parts, each with what it belongs to: its working part, opening or second handle."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.grasping import geometry
from surehand.grasping.safe_region import Parts, claims, plain_name
from surehand.structures.part_maps import RoiMask
from surehand.utils.arrays import Bools, Floats, Ints

BODIES = {"wrap grasp", "w grasp"}  # taken around their axis
OPENINGS = {"contain"}
HINGED = {"clamp", "cut"}  # the working parts of tools that may have two handles


@dataclass(frozen=True)
class Target:
    """What the jaws are to close on."""

    part: int
    grip: RoiMask  # where they may be centred: the part, or both handles of a pair
    silhouette: RoiMask  # what lies between them: the grip, and a vessel's opening
    outline: Floats  # (n, 2) around the silhouette
    members: tuple[int, ...]  # the parts that make up the silhouette
    working: int | None
    is_body: bool
    # A body's handles, or a handle's body.
    attached: tuple[int, ...]


class Layout:
    """One frame's parts, and how they lie to each other."""

    def __init__(self, seen: Parts, graspable: Collection[str]) -> None:
        self.names, self.maps, self.image_size = list(seen.names), seen.maps, seen.image_size
        self._objects = seen.objects.tolist()
        self._kinds = [plain_name(name) for name in self.names]
        self._visible = [part for part, shape in enumerate(self.maps) if shape.area]
        self._grips = [part for part in self._visible if self.names[part] in graspable]
        self._outlines: dict[int, Floats] = {}
        self._working: dict[int, int | None] = {}
        self.claimed = claims(seen)

    @cached_property
    def _owners(self) -> Ints:
        """What `owners_at` gives, over the image and a rim of one pixel around it."""
        rimmed = np.zeros(np.add(self.image_size, 2), np.min_scalar_type(-len(self.maps) - 1))
        rimmed[[0, -1]] = rimmed[:, [0, -1]] = -1
        owners = rimmed[1:-1, 1:-1]
        for part in reversed(self._visible):
            np.copyto(owners[self.maps[part].region], part + 1, "unsafe", self.maps[part].mask)
        return rimmed

    def owners_at(self, pixels: Ints) -> Ints:
        """For pixels (..., 2), the part that shows there plus 1; 0 for none, -1 out of view."""
        places = pixels[..., 1] + 1, pixels[..., 0] + 1
        return self._owners.take(np.ravel_multi_index(places, self._owners.shape, "clip"))

    def table(self, parts: Collection[int]) -> Bools:
        """True at the values that `owners_at` gives for these parts."""
        table = np.zeros(len(self.maps) + 2, bool)
        table[[part + 1 for part in parts]] = True
        return table

    def outline(self, part: int) -> Floats:
        if part not in self._outlines:
            shape = self.maps[part]
            self._outlines[part] = geometry.outline(shape.mask, shape.left, shape.top)
        return self._outlines[part]

    def target(self, part: int) -> Target:
        """The part by itself, or with its opening if it is a vessel's body."""
        working, is_body = self.working_part(part), self._kinds[part] in BODIES
        has_opening = is_body and working is not None and self._kinds[working] in OPENINGS
        members = (part, working) if has_opening and working is not None else (part,)
        attached = tuple(
            other
            for other in self._grips
            if (self._kinds[other] in BODIES) != is_body
            and (
                self._objects[other] == self._objects[part]
                or (self._is_alone(other) and self._is_alone(part) and self._touch(part, other))
            )
        )
        return self._joined(part, (part,), members, attached)

    def pair(self, part: int) -> Target | None:
        """The part with the other handle of its tool, if the model found the two apart."""
        working = self.working_part(part)
        if working is None or self._kinds[working] not in HINGED or self._kinds[part] in BODIES:
            return None
        for other in self._grips:
            if other != part and self.names[other] == self.names[part]:
                same_object = self._objects[other] == self._objects[part]
                if same_object or self.working_part(other) == working:
                    return self._joined(part, (part, other), (part, other), ())
        return None

    def working_part(self, part: int) -> int | None:
        """Of its object's other parts, or else of loose parts that touch it, the most in line."""
        if part not in self._working:
            others = [each for each in self._visible if each not in self._grips]
            choices = [each for each in others if self._objects[each] == self._objects[part]]
            if not choices:
                taken = {self._objects[each] for each in self._grips}
                loose = (each for each in others if self._objects[each] not in taken)
                fits = self._is_rim if self._kinds[part] in BODIES else self._touch
                choices = [each for each in loose if fits(part, each)]
            if self._kinds[part] in BODIES:
                choices = [each for each in choices if self._kinds[each] in OPENINGS] or choices
            if len(choices) > 1:
                choices.sort(key=lambda each: self._misfit(part, each))
            self._working[part] = choices[0] if choices else None
        return self._working[part]

    def _joined(
        self, part: int, grips: tuple[int, ...], members: tuple[int, ...], attached: tuple[int, ...]
    ) -> Target:
        grip = geometry.union([self.maps[each] for each in grips])
        silhouette = grip if members == grips else geometry.union([self.maps[m] for m in members])
        outline = np.concatenate([self.outline(each) for each in members])
        is_body = self._kinds[part] in BODIES
        return Target(
            part, grip, silhouette, outline, members, self.working_part(part), is_body, attached
        )

    def _is_alone(self, part: int) -> bool:
        """As every part is for a model that does not tell objects apart."""
        return self._objects.count(self._objects[part]) == 1

    def _gap(self, part: int, other: int) -> float:
        own, theirs = (self.outline(each).view(complex) for each in (part, other))
        return float(abs(own - theirs.T).min())

    def _touch(self, part: int, other: int) -> bool:
        own, theirs = self.maps[part], self.maps[other]
        length = math.hypot(*np.ptp(self.outline(part), axis=0)) + 1
        # Half a handle's width, and more since the outlines' points are sparse.
        reach = (
            min(0.5 * own.area / length, 0.1 * length) + 2 * length / geometry.OUTLINE_POINTS + 3
        )
        windows = zip(own.region, theirs.region, strict=True)
        if any(max(a.start - b.stop, b.start - a.stop) > reach for a, b in windows):
            return False
        return self._gap(part, other) <= reach

    def _is_rim(self, body: int, other: int) -> bool:
        """A body's own opening runs along its edge, and is no wider. A bowl beside it is not."""
        if self._kinds[other] not in OPENINGS or not self._touch(body, other):
            return False
        own, theirs = (self.outline(each).view(complex) for each in (body, other))
        size, its_size = (float(abs(each - each.T).max()) for each in (own, theirs))
        gaps = abs(own - theirs.T)
        is_sliver = (gaps.min(1) < 0.08 * its_size + 2).mean() > 0.8  # as seen from above
        is_shared = its_size < 1.3 * size and (gaps.min(0) < 0.08 * size + 2).mean() > 0.25
        return bool(is_sliver or is_shared)

    def _misfit(self, part: int, other: int) -> float:
        """Pixels between the two, and half of those by which the other is off the part's axis."""
        own = self.outline(part)
        across = geometry.perpendicular(geometry.principal_axis(own))
        return self._gap(part, other) + 0.5 * abs(
            (self.outline(other).mean(0) - own.mean(0)) @ across
        )
