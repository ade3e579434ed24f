"""A random table with objects on it, and a camera that looks at them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import cKDTree

from recipes.household.materials import Palette, Texture
from recipes.household.objects import KINDS, Maker, Piece, changed, pliers, wrench
from recipes.household.scans import RULES, scanned
from recipes.household.surfaces import Array, block, grid_mesh, lathe

SCAN_SHARE = 0.17


@dataclass(frozen=True)
class Table:
    furniture: list[Piece]
    objects: list[tuple[str, list[Piece]]]  # each with its kind
    eye: Array  # the camera looks from here at the origin
    up: Array
    fov: float  # degrees across the frame
    sky: Texture  # the radiance from every direction, by latitude and longitude


def random_table(p: Palette, scans: Path | None, kinds: Sequence[Maker] = ()) -> Table:
    """With `kinds`, the table holds one of each, in place of a random choice."""
    view = float(np.exp(p.between(np.log(0.45), np.log(1.25))))  # metres across the frame
    elevation, fov = (
        np.radians(p.between(22, 65) if p.chance(0.7) else p.between(65, 89)),
        p.between(35, 65),
    )
    eye = (
        view
        / 2
        / np.tan(np.radians(fov / 2))
        * np.array([0, -np.cos(elevation), np.sin(elevation)])
    )
    extent = view * np.array([0.42, min(0.3 / np.sin(elevation), 0.5)])
    count = round(p.between(7, 15) * view**0.8)
    objects, taken = [], np.zeros((0, 2))
    for make in kinds or [None] * count:
        kind, pieces = (make.__name__, make(p)) if make else _random_object(p, scans)
        pieces, footprint = _placed(p, pieces, extent, taken)
        if pieces:
            objects.append((kind, pieces))
            taken = np.concatenate([taken, footprint])
    up = np.array([p.rng.normal(0, 0.06), np.sin(elevation), np.cos(elevation)])
    return Table(_furniture(p, extent), objects, eye, up, fov, _sky(p))


def _random_object(p: Palette, scans: Path | None) -> tuple[str, list[Piece]]:
    if p.chance(SCAN_SHARE):
        if scans is None:  # the scans hold most of these two kinds
            return ("wrench", wrench(p)) if p.chance(0.6) else ("pliers", pliers(p))
        name = str(p.rng.choice(list(RULES)))
        return name, scanned(p, scans / name)
    odds = np.array(list(KINDS.values()))
    make = list(KINDS)[p.rng.choice(len(odds), p=odds / odds.sum())]
    return make.__name__, make(p)


def _placed(
    p: Palette, pieces: list[Piece], extent: Array, taken: Array
) -> tuple[list[Piece], Array]:
    """The object on a free spot, or now and then across another, and the points that it covers."""
    heading = p.between(0, 360)
    pieces = changed(pieces, lambda mesh: mesh.turned("z", heading))
    points = np.concatenate([piece.mesh.vertices for piece in pieces])
    low, high = points.min(0), points.max(0)
    footprint = points[:: len(points) // 200 + 1, :2] - (low + high)[:2] / 2
    others, may_cross = cKDTree(taken), high[2] - low[2] < 0.04 and p.chance(0.12)
    for _ in range(12):
        spot = p.rng.uniform(-extent, extent)
        free = others.query(footprint + spot)[0].min() > 0.014
        if free or may_cross:
            shift = (*(spot - (low + high)[:2] / 2), 0.002 + 0.02 * (not free) - low[2])
            return changed(pieces, lambda mesh, shift=shift: mesh.moved(*shift)), footprint + spot
    return [], footprint


def _furniture(p: Palette, extent: Array) -> list[Piece]:
    """A floor, a table top, and mats or papers on it."""

    def sheet(half: Array, z: float) -> Piece:
        xs, ys = np.meshgrid([-half[0], half[0]], [-half[1], half[1]])
        return Piece(None, grid_mesh(np.stack([xs, ys, np.full((2, 2), z)], -1)), p.ground())

    half = extent.max() * p.rng.uniform(1.15, 2.6, 2)
    heading = p.between(-40, 40) + 90 * p.chance(0.5)
    pieces = [
        sheet(half, 0),
        Piece(None, block(*(2 * half + p.between(0, 0.03)), 0.04, 60).moved(z=-0.041), p.grip()),
    ]
    if p.chance(0.15):
        radius = half.max()
        pieces = [
            Piece(
                None,
                lathe([radius, radius, radius - 0.01, 1e-4], [-0.04, -0.002, 0, 0]),
                p.plastic(),
            )
        ]
    pieces = changed(pieces, lambda mesh: mesh.turned("z", heading))
    for layer in range(p.rng.choice([0, 0, 1, 1, 2, 3])):
        mat = sheet(extent.max() * p.rng.uniform(0.15, 0.8, 2), 0.0005 * (layer + 1))
        spot = p.rng.uniform(-extent, extent) * 0.6
        mesh = mat.mesh.turned("z", p.between(0, 180)).moved(*spot)
        # Plain black and white sheets are what passes most easily for a screen.
        pieces.append(Piece(None, mesh, p.sheet() if p.chance(0.5) else mat.material))
    floor = sheet(np.full(2, 4.0), -p.between(0.3, 0.7))
    return [*pieces, floor._replace(mesh=floor.mesh.moved(y=2))]


def _sky(p: Palette) -> Texture:
    """A room from a photo, with a few lamps above."""
    room = cv2.resize(p.photo(64, 0.6, 1), (64, 32), interpolation=cv2.INTER_AREA) ** 2.2
    tint = p.between(0.1, 0.6)
    room = tint * room + (1 - tint) * room.mean(2, keepdims=True) + 0.03
    lamps = np.zeros((32, 64), np.float32)
    for _ in range(p.rng.integers(1, 4)):
        row, column, size = p.rng.integers(1, 10), p.rng.integers(60), p.rng.integers(1, 6)
        lamps[row : row + size, column : column + size + 1] += p.between(0.3, 1) / size**2
    direct = p.between(0.15, 0.75)
    return (1 - direct) * room / room.mean() + direct * 0.6 * (lamps / lamps.mean())[..., None]
