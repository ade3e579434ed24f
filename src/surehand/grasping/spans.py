"""Places in the image where the jaws could close on a target, the best first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from surehand.grasping import geometry
from surehand.grasping.targets import Layout, Target
from surehand.utils.arrays import Bools, Floats, Ints

MAX_SPANS = 10  # that are tried on one target
MAX_SOLIDITY = 0.88  # a handle that fills more of its convex hull is not a pair
MIN_FORKED_SHARE = 0.3  # of a pair's length, along which a gap shows between the two

Points = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Span:
    """A line across a target, from one jaw to the other."""

    point: Ints  # x, y
    direction: Floats  # along the target
    edges: Floats  # (2,) pixels from the point to each jaw: along `normal`, and against it
    certainty: float

    @property
    def normal(self) -> Floats:
        return geometry.perpendicular(self.direction)

    @property
    def width(self) -> float:
        return float(self.edges[0] + self.edges[1])

    @property
    def ends(self) -> Floats:
        """(2, 2) the pixels where the jaws touch."""
        return np.outer(self.edges * (1, -1), self.normal) + self.point

    def beyond(self, distances: Floats, offsets: Sequence[float] = (0,)) -> Ints:
        """(2, offsets, distances, 2) pixels outside each jaw, on lines shifted along the target."""
        across = (self.edges[:, None] + distances) * np.array([[1], [-1]])
        starts = self.point + np.multiply.outer(offsets, self.direction)
        return np.rint(starts[:, None] + across[:, None, :, None] * self.normal).astype(int)


@dataclass(frozen=True)
class SafeRegion:
    """A target's grip on a grid of cells, each `step` pixels wide."""

    corner: Ints  # the pixel of the first cell
    step: int
    certainty: Floats  # (h, w)
    safe: Bools  # (h, w) within the calibrated threshold and the workspace
    usable: Bools  # (h, w) safe, and certain enough to hold the point

    def pixels(self) -> Ints:
        """(n, 2) of the safe cells."""
        return self.corner + self.step * np.argwhere(self.safe)[:, ::-1]


def along_handle(
    target: Target, region: SafeRegion, head: Floats | None, near: Points
) -> Iterator[Span]:
    """Along the ridge of the safe region, from its middle outwards."""
    safe, step = region.safe.view(np.uint8), region.step
    padded = cv2.copyMakeBorder(safe, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, 5)[1:-1, 1:-1]
    deepest = float(depth.max())
    depth *= region.usable

    def span(point: Ints) -> Span:
        x, y = ((point - region.corner) // step).tolist()
        mask = target.grip.mask[::step, ::step]
        direction = geometry.local_axis(mask, x, y, round(3.5 * deepest + 4))
        if head is not None and direction @ (head - point) < 0:
            direction = -direction
        edges = geometry.edges(target.grip, point, geometry.perpendicular(direction))
        return Span(point, direction, edges, float(region.certainty[y, x]))

    for point in near:
        x, y = ((round(point[axis]) - region.corner[axis]) // step for axis in (0, 1))
        if 0 <= y < len(depth) and 0 <= x < depth.shape[1] and depth[y, x] >= 0.7 * deepest:
            yield span(np.rint(point).astype(int))

    rows, columns = np.divmod(np.flatnonzero(depth >= 0.6 * deepest), depth.shape[1])
    if not len(rows):
        return
    cells = columns + 1j * rows
    offsets = abs(cells - cells.sum() / len(cells))
    # Giving up a cell of depth must bring the point four cells nearer the middle.
    costs = offsets - 4 * depth[rows, columns]
    spacing = max(deepest, 2 * offsets.max() / MAX_SPANS)
    for _ in range(MAX_SPANS):
        if costs[best := costs.argmin()] == math.inf:
            return
        yield _centred(span(region.corner + step * np.array([columns[best], rows[best]])), region)
        costs[abs(cells - cells[best]) <= spacing] = math.inf


def _centred(span: Span, region: SafeRegion) -> Span:
    """With its point midway between the edges, if that pixel is usable too."""
    shift = np.rint((span.edges[0] - span.edges[1]) / 2 * span.normal).astype(int)
    x, y = ((span.point + shift - region.corner) // region.step).tolist()
    if not (shift.any() and min(x, y) >= 0 and region.usable[y : y + 1, x : x + 1].any()):
        return span
    edges = span.edges - (shift @ span.normal) * np.array([1, -1])
    return Span(span.point + shift, span.direction, edges, float(region.certainty[y, x]))


class Profile:
    """A target turned so that each row of cells crosses its axis. Rows run along `direction`."""

    def __init__(self, target: Target, direction: Floats, step: int) -> None:
        self.direction, self.step = direction, step
        self._axes = np.array([geometry.perpendicular(direction), direction])
        turned = target.outline @ self._axes.T
        margin = 0.05 * np.ptp(turned, axis=0).max() + 2 * step  # the outline's points are sparse
        self._origin = (turned.min(0) - margin) @ self._axes
        self._size = np.ceil((np.ptp(turned, axis=0) + 2 * margin) / step).astype(int).tolist()
        shape = target.silhouette
        self.inside = self._turned(shape.mask.view(np.uint8), (shape.left, shape.top), 1) > 0
        self.occupied = self.inside.any(1)
        self.low = np.where(self.occupied, self.inside.argmax(1), self._size[0]) - 0.5
        self.high = self.occupied * (self._size[0] - self.inside[:, ::-1].argmax(1)) - 0.5

    @property
    def is_forked(self) -> bool:
        runs = np.count_nonzero(self.inside[:, 1:] > self.inside[:, :-1], axis=1)
        return bool(np.count_nonzero(runs > 1) > MIN_FORKED_SHARE * np.count_nonzero(runs))

    @property
    def widths(self) -> Floats:
        """Of each row, in cells."""
        return np.maximum(self.high - self.low, 0)

    def certainty(self, region: SafeRegion) -> Floats:
        """In each cell; 0 where the point may not lie."""
        return self._turned(region.certainty * region.usable, region.corner, region.step)

    def cell(self, point: Sequence[float]) -> tuple[float, int]:
        """A pixel's column and row."""
        column, row = (self._axes @ (point - self._origin) / self.step).tolist()
        return column, round(row)

    def span(self, column: float, row: int, reach: int, certainty: float) -> Span:
        """With the jaws outside all that lies within `reach` rows."""
        rows = slice(max(row - reach, 0), row + reach + 1)
        edges = self.step * np.array(
            [self.high[rows].max() - column, column - self.low[rows].min()]
        )
        point = np.rint(self._origin + self.step * np.array([column, row]) @ self._axes)
        return Span(point.astype(int), self.direction, edges, float(certainty))

    def _turned(self, values: Any, corner: Any, step: int) -> Any:
        affine = np.column_stack([self.step * self._axes.T, self._origin - corner]) / step
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, affine, self._size, flags=flags)


def fork_profile(target: Target, head: Floats | None, step: int) -> Profile | None:
    """The profile of a pair of handles, as on pliers or scissors, running towards their pivot."""
    if target.attached or geometry.solidity(target.grip, target.outline) > MAX_SOLIDITY:
        return None
    if head is not None:
        profile = Profile(target, geometry.unit(head - geometry.centroid(target.grip)), step)
        return profile if profile.is_forked else None
    cells = np.argwhere(target.grip.mask[::step, ::step])[:, ::-1].astype(float, order="C")
    profile = Profile(target, geometry.principal_axis(cells), step)
    if not profile.is_forked:
        return None
    first, last = np.array_split(profile.widths[profile.occupied], 2)
    return profile if last.mean() <= first.mean() else Profile(target, -profile.direction, step)


def across_fork(profile: Profile, region: SafeRegion, near: Points) -> Iterator[Span]:
    """Across both handles, from the pivot outwards. A jaw between them would only spread them."""
    certainty, widths = profile.certainty(region), profile.widths
    columns, middles = np.arange(certainty.shape[1]), (profile.low + profile.high) / 2
    on_left = columns < middles[:, None]
    # Where the handles end at a slant, a row may cross only one of them.
    centred = abs(middles - np.median(middles[profile.occupied])) < 0.25 * widths
    rows = np.flatnonzero(centred & (certainty * on_left).any(1) & (certainty * ~on_left).any(1))
    reach = max(len(rows) // 20, 1)

    def span(column: float, row: int) -> Span:
        found = profile.span(column, row, reach, certainty[row].max())
        # The point may be a little off the middle, and jaws close evenly about it.
        return Span(found.point, found.direction, np.full(2, found.edges.max()), found.certainty)

    for column, row in map(profile.cell, near):
        if row in rows and abs(column - middles[row]) <= 0.2 * widths[row]:
            yield span(column, row)
    for row in rows[::-1][reach :: max(len(rows) // MAX_SPANS, 1)].tolist():
        # The point is on a handle if the gap is narrow enough, and else in the gap.
        inner = cv2.erode(certainty[row - 1 : row + 2], np.ones((3, 3), np.uint8))[1] > 0
        offsets = np.where(inner, abs(columns - middles[row]), math.inf)
        column = int(offsets.argmin())
        yield span(column if offsets[column] <= 0.15 * widths[row] else middles[row], row)


def body_axis(target: Target, layout: Layout) -> Floats:
    """A vessel's axis in the image, from its base to its opening."""
    if len(target.members) == 1:
        return geometry.revolution_axis(target.grip)
    body, opening = (geometry.centroid(layout.maps[part]) for part in target.members)
    if math.dist(body, opening) > 0.05 * math.sqrt(target.silhouette.area):
        return geometry.unit(opening - body)
    # From straight above any diameter will do, but the one through a mug's handle.
    handles = [layout.outline(part).mean(0) - opening for part in target.attached]
    return geometry.unit(handles[0]) if handles else np.array([0.0, -1.0])


def across_body(profile: Profile, region: SafeRegion, near: Points) -> Iterator[Span]:
    """Across a cup or a bottle, from the middle of its body outwards, and not at its neck."""
    certainty, widths = profile.certainty(region), profile.widths
    middles = (profile.low + profile.high) / 2
    on_axis = certainty[np.arange(len(middles)), np.rint(middles).astype(int)]
    rows = np.flatnonzero((on_axis > 0) & (widths >= 0.6 * widths.max()))
    # From above, the body shows as a crescent, and the cup is wider further along its axis.
    reach = round(0.35 * widths.max())
    if not len(rows):
        widest = np.flatnonzero(widths >= 0.95 * widths.max())
        rows, on_axis = widest[len(widest) // 2 :][:1], np.full(len(widths), certainty.max())
    for column, row in map(profile.cell, near):
        if abs(rows - row).min() <= 2 and abs(column - middles[rows].mean()) <= 0.1 * widths.max():
            yield profile.span(column, row, reach, on_axis[rows[abs(rows - row).argmin()]])
    spaced = rows[len(rows) // 2 % (stride := max(len(rows) // 5, 1)) :: stride]
    for row in sorted(spaced.tolist(), key=lambda row: abs(row - rows[len(rows) // 2])):
        yield profile.span(middles[row], row, reach, on_axis[row])
