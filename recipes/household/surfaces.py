"""Triangle meshes from a few profiles. Lengths are in metres, and z points up."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Mesh:
    vertices: Array  # (V, 3)
    faces: NDArray[np.int64]  # (F, 3)
    uv: Array  # (V, 2) in 0..1

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> Mesh:
        return replace(self, vertices=self.vertices + np.array([x, y, z]))

    def turned(self, axis: str, degrees: float) -> Mesh:
        turn = Rotation.from_euler(axis, degrees, degrees=True)
        return replace(self, vertices=turn.apply(self.vertices))

    def scaled(self, factors: ArrayLike) -> Mesh:
        return replace(self, vertices=self.vertices * np.asarray(factors))


def grid_mesh(points: Array) -> Mesh:
    """The surface through a grid of points (rows, columns, 3)."""
    rows, columns = points.shape[:2]
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), -1)
    return Mesh(points.reshape(-1, 3), faces, uv.reshape(-1, 2))


def curve(knots: ArrayLike, at: Array) -> Array:
    """A smooth curve through evenly spaced knots, or a constant, read at places in 0..1."""
    values = np.atleast_1d(np.asarray(knots, float))
    if len(values) == 1:
        return np.full_like(at, values[0])
    return PchipInterpolator(np.linspace(0, 1, len(values)), values)(at)


def ring(power: float, steps: int = 16) -> tuple[Array, Array]:
    """A closed superellipse: a circle at power 2, and nearly a square at 10."""
    angles = np.linspace(0, 2 * np.pi, steps + 1)
    first, second = (
        np.sign(wave) * abs(wave) ** (2 / power) for wave in (np.cos(angles), np.sin(angles))
    )
    return first, second


def loft(
    start: float,
    end: float,
    width: ArrayLike,
    height: ArrayLike,
    y: ArrayLike = 0,
    z: ArrayLike = 0,
    power: float = 2,
    dish: ArrayLike = 0,
    caps: tuple[float, float] = (0.02, 0.02),
) -> Mesh:
    """A closed body along x, from knots of its section's size and centre.

    `dish` lowers the middle of the section, as in a spoon. `caps` are the shares of the length
    over which the two ends are rounded off.
    """
    along = (1 - np.cos(np.linspace(0, np.pi, 26))) / 2
    taper = np.ones_like(along)
    for distance, cap in zip((along, 1 - along), caps, strict=True):
        taper *= np.sqrt(1 - (1 - np.minimum(distance / cap, 1)) ** 2) + 1e-3
    wide, high, side, lift, depth = (curve(k, along)[:, None] for k in (width, height, y, z, dish))
    across, up = ring(power)
    taper = taper[:, None]
    xs = np.broadcast_to((start + along * (end - start))[:, None], (len(along), len(up)))
    zs = lift + taper * high / 2 * up - depth * taper**2 * (1 - across**2)
    if end < start:
        across = -across  # keeps the faces pointing outwards
    return grid_mesh(np.stack([xs, side + taper * wide / 2 * across, zs], -1))


def block(length: float, width: float, height: float, power: float = 14) -> Mesh:
    """A box with rounded edges, standing on the origin."""
    return loft(-length / 2, length / 2, width, height, z=height / 2, power=power)


def lathe(radii: ArrayLike, heights: ArrayLike, power: float = 2) -> Mesh:
    """A profile turned about z. Its faces point outwards where the profile rises."""
    radius, height = (np.asarray(each, float)[:, None] for each in (radii, heights))
    first, second = ring(power, 32)
    return grid_mesh(np.stack(np.broadcast_arrays(radius * first, radius * second, height), -1))


def tube(xs: ArrayLike, ys: ArrayLike, width: ArrayLike, height: ArrayLike | None = None) -> Mesh:
    """A bent rod along a path in the plane z = 0."""
    path = np.stack([xs, ys], -1)
    tangent = np.gradient(path, axis=0)
    normal = tangent[:, ::-1] * (-1, 1) / np.linalg.norm(tangent, axis=1, keepdims=True)
    along = np.linspace(0, 1, len(path))
    wide, high = (
        curve(k, along)[:, None] / 2 for k in (width, width if height is None else height)
    )
    across, up = ring(2.4, 8)
    flat = path[:, None] + normal[:, None] * (wide * across)[..., None]
    return grid_mesh(np.concatenate([flat, (high * up)[..., None]], -1))


def hoop(length: float, width: float, thickness: float, height: float | None = None) -> Mesh:
    """An elliptical ring about the origin."""
    first, second = ring(2, 28)
    return tube(first * length / 2, second * width / 2, thickness, height)
