"""An aligned depth image: checking it, reading points from it, and fitting surfaces to them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.structures.camera import Intrinsics, IntrinsicsLike
from surehand.utils.arrays import Floats, Ints

MIN_RANGE, MAX_RANGE = 0.07, 10.0  # metres; no depth camera sees a part to grasp outside these
MIN_READING = 0.02  # metres; anything less is a camera's code for a hole
SATURATED = 65535
MIN_POINTS, MAX_POINTS = 8, 160  # for the fit to a part's surface
PIXELS_PER_READING = 25  # depth cameras smooth, so that neighbouring pixels share their error
NEIGHBOURS = np.array([(x, y) for x in (-2, 0, 2) for y in (-2, 0, 2)])
TRIPLES = np.random.default_rng(0).random((3, 64))  # fixed, so that a frame has one answer
EMPTY_DEPTH = (
    "The depth has no reading: all of it is 0 or NaN. Metres that were cast to whole numbers "
    "look like that. Give uint16 millimetres or float metres."
)


class DepthError(SurehandError):
    """Depth or intrinsics that cannot be right, so that any pose from them would be wrong."""


class DepthImage:
    """Depth in metres along the optical axis, with the camera that it is aligned to."""

    def __init__(
        self,
        depth: Any,
        intrinsics: IntrinsicsLike | None,
        scale: float | None,
        image_size: tuple[int, int],
    ) -> None:
        values = np.asarray(depth)
        self._values = values[..., 0] if values.shape == (*image_size, 1) else values
        if self._values.shape != image_size:
            raise DepthError(
                f"The depth has shape {values.shape}, and the image {image_size}. "
                "Give depth that is aligned to the colour image."
            )
        is_float = values.dtype.kind == "f"
        if not (is_float or values.dtype == np.uint16 or (scale and values.dtype.kind in "iu")):
            raise DepthError(
                f"Depth must be uint16 millimetres or float metres, not {values.dtype}. "
                "For other units, give `depth_scale`."
            )
        if intrinsics is None:
            raise DepthError("Depth needs the camera's intrinsics: fx, fy, cx and cy.")
        try:
            self.camera = Intrinsics.of(intrinsics)
            self.camera.check(image_size)
        except SurehandError as error:
            raise DepthError(str(error)) from None
        self._scale = check_scale(scale) or (1.0 if is_float else 1e-3)
        self.resolution = 0.0 if is_float else self._scale
        self.is_empty = not self._check_range(scale is not None)

    def _check_range(self, has_scale: bool) -> bool:
        """Whether there is any reading. Raises if the readings cannot be in the assumed unit."""
        stride = max(len(self._values) // 40, 1)
        for values in (self._values[::stride, ::stride], self._values):
            if len(readings := values[np.isfinite(values) & (values > 0) & (values != SATURATED)]):
                break
        else:
            if (self._values == SATURATED).any():
                raise DepthError(
                    f"The depth holds only {SATURATED}, which means out of range. Check the "
                    "camera's range, and how the depth was converted to 16 bits."
                )
            return False
        near, middle, far = (self._scale * value for value in quantiles(readings, 0.05, 0.5, 0.9))
        if far < MIN_RANGE or near > MAX_RANGE:
            unit = "millimetres" if self.resolution else "metres"
            slip = "metres cast to whole numbers" if self.resolution else "millimetres"
            likely = not has_scale and (far < MIN_RANGE) == bool(self.resolution)
            raise DepthError(
                f"Read {f'at {self._scale:g} metres a unit' if has_scale else f'as {unit}'}, the "
                f"depth puts the scene {middle:g} m away, and a grasp needs {MIN_RANGE:g} to "
                f"{MAX_RANGE:g} m. {f'It may hold {slip}. ' * likely}Give uint16 millimetres or "
                "float metres, or set `depth_scale` to the metres in one unit."
            )
        return True

    def read(self, pixels: Ints) -> Floats:
        """For pixels (..., 2), metres. NaN in holes, and out of view."""
        (height, width), x, y = self._values.shape, pixels[..., 0], pixels[..., 1]
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        values = self._values[y * inside, x * inside].astype(float)
        metres = values * self._scale
        valid = inside & (metres >= MIN_READING) & (values != SATURATED) & (metres < math.inf)
        return np.where(valid, metres, math.nan)

    def read_smoothed(self, pixels: Ints) -> Floats:
        """(n,) the median around each pixel, so that a stray reading is no obstacle."""
        readings = np.sort(self.read(pixels[:, None] + NEIGHBOURS), axis=1)
        counts = np.count_nonzero(np.isfinite(readings), axis=1)
        return np.where(counts >= 3, readings[np.arange(len(pixels)), counts // 2], math.nan)

    def points(self, pixels: Ints) -> Floats:
        """(m, 3) what the pixels (n, 2) show, without the holes."""
        metres = self.read(pixels)
        valid = np.isfinite(metres)
        return self.camera.rays(pixels[valid]) * metres[valid, None]

    def project(self, points: Floats) -> Ints:
        """(n, 3) -> (n, 2) pixels. A point that is far out of view gets (-9, -9)."""
        # There a lens's polynomial turns back, and would put the point inside the image.
        seen = (abs(points[:, :2]) < self._field_of_view * points[:, 2:]).all(1)
        pixels = np.full((len(points), 2), -9)
        if seen.any():
            pixels[seen] = np.rint(self.camera.project(points[seen]))
        return pixels

    @cached_property
    def _field_of_view(self) -> Floats:
        height, width = self._values.shape
        border = np.array([(x, y) for x in (0, width / 2, width) for y in (0, height / 2, height)])
        return 1.02 * abs(self.camera.rays(border)[:, :2]).max(0)


@dataclass(frozen=True)
class Plane:
    """The surface that a part rests on."""

    normal: Floats  # a unit vector, up from the surface
    offset: float  # the camera's height above it
    noise: float  # of the readings on it, in metres

    @property
    def tolerance(self) -> float:
        """Metres by which a reading must stand out to be a thing, and not the surface."""
        return max(0.005, 2.5 * self.noise)

    def heights(self, points: Floats) -> Any:
        return points @ self.normal + self.offset

    def meet(self, rays: Floats, height: float) -> Floats:
        """(n, 3) where rays are at a height above the plane."""
        return rays * ((height - self.offset) / (rays @ self.normal))[:, None]


@dataclass(frozen=True)
class Surface:
    """A part's own surface, at one pixel."""

    point: Floats  # (3,)
    along: Floats  # (3,) a unit vector along the part
    noise: float  # of one reading, in metres
    variance: float  # of the point's depth


def fit_support(around: Floats, part: Floats) -> Plane | None:
    """The plane that most points `around` (n, 3) lie on, of those that `part` (m, 3) is not under.

    It is RANSAC, followed by least squares on inverse depth, which is linear in a pixel's ray.
    """
    if len(around) < 20:
        return None
    first, second, third = around[(TRIPLES * len(around)).astype(int)]
    normals = np.cross(second - first, third - first)
    offsets = -(normals * first).sum(1)
    lengths = np.copysign(np.linalg.norm(normals, axis=1), offsets)
    spans = abs(lengths) > 1e-7
    normals, offsets = normals[spans] / lengths[spans, None], offsets[spans] / lengths[spans]
    tolerance = 0.003 + 0.005 * part[:, 2].mean()
    votes = np.maximum(1 - np.square((normals @ around.T + offsets[:, None]) / tolerance), 0)
    heights = np.sort(normals @ part[:: -(-len(part) // 40)].T + offsets[:, None], axis=1)
    middle, lowest = heights[:, heights.shape[1] // 2], heights[:, heights.shape[1] // 8]
    # The floor may fill more of the view than a table's corner does, but the part is far above it.
    scores = votes.sum(1) * (middle > -1.5 * tolerance) * np.where(lowest > 0.2, 0.2, 1)
    if not scores.any():
        return None
    kept, rays = votes[scores.argmax()] > 0, around / around[:, 2:]
    for _ in range(3):
        if np.count_nonzero(kept) < max(0.15 * len(around), 12):
            return None
        gram = rays[kept].T @ rays[kept] + 1e-9 * np.eye(3)
        slopes = np.linalg.solve(gram, rays[kept].T @ (1 / around[kept, 2]))
        offset = 1 / math.sqrt(slopes @ slopes)
        errors = abs(1 - around @ slopes) * offset
        noise = 1.48 * quantiles(errors[kept], 0.5)[0]
        kept = errors <= 3 * noise + 0.001
    return Plane(-slopes * offset, offset, noise)


def fit_surface(
    depth: DepthImage, region: Ints, point: Ints, direction: Floats, narrowness: float
) -> Surface | None:
    """Fits a plane to the pixels of `region` (n, 2) nearest the point. None if they are holes.

    A pixel across the part counts as `narrowness` times as far, since a round part falls away.
    """
    metres = depth.read(region)
    valid = np.flatnonzero((metres >= MIN_RANGE) & (metres <= MAX_RANGE))
    if len(valid) < MIN_POINTS:
        return None
    offsets = (region[valid] - point) @ np.array([direction, (-direction[1], direction[0])]).T
    distances = np.square(offsets) @ (1, narrowness**2)
    nearest = np.argpartition(distances, min(MAX_POINTS, len(valid) - 1))[:MAX_POINTS]
    design = np.column_stack([np.ones(len(nearest)), offsets[nearest]])
    inverses = 1 / metres[valid[nearest]]
    (typical,) = quantiles(inverses, 0.5)
    errors = abs(inverses - typical)
    for _ in range(3):  # without the stray readings that edges give
        kept = errors <= 4 * quantiles(errors, 0.5)[0] + 2e-3 * typical
        # The small penalty keeps a slope at 0 where the points cannot tell it.
        spread = np.linalg.inv(design[kept].T @ design[kept] + np.diag([0, 1e-3, 1e-3]))
        plane = spread @ design[kept].T @ inverses[kept]
        errors = abs(inverses - design @ plane)
    inverses = plane[0] + plane[1] * np.array([0, -1, 1])
    if not (abs(inverses / typical - 1) < 0.5).all():
        return None
    centre, behind, ahead = (
        depth.camera.rays(point + np.outer((0, -1, 1), direction)) / inverses[:, None]
    )
    noise = 1.48 * quantiles(errors, 0.5)[0] / plane[0] ** 2
    variance = noise**2 * min(PIXELS_PER_READING * spread[0, 0], 4) + depth.resolution**2 / 12
    return Surface(centre, (ahead - behind) / math.dist(ahead, behind), noise, variance)


def check_scale(scale: float | None) -> float | None:
    if scale is not None and not 0 < scale <= 1:
        raise SurehandError(
            f"`depth_scale` is the metres in one unit, such as 0.001 for millimetres, not {scale}."
        )
    return scale


def quantiles(values: Floats, *shares: float) -> list[float]:
    """The values at the nearest ranks. On arrays this small, NumPy's own takes ten times longer."""
    ordered = np.sort(values)
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]
