"""The YCB scans (Calli et al. 2015), split into parts by planes and cylinders fitted to each."""

import gzip
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import trimesh
from numpy.typing import NDArray

from recipes.household.materials import Material, Palette
from recipes.household.objects import Piece
from recipes.household.surfaces import Array, Mesh
from surehand.utils.images import read_image

Rule = Callable[[Array, Array], NDArray[np.str_]]  # face centres and normals -> part names, or ""


def whole(part: str) -> Rule:
    return lambda centres, normals: np.full(len(centres), part)


def beyond(part: str, point: tuple[float, float], direction: tuple[float, float]) -> Rule:
    """`part` lies past a vertical plane, and the handle before it."""
    return lambda centres, normals: np.where(
        (centres[:, :2] - point) @ direction > 0, part, "grasp"
    )


def open_vessel(centres: Array, normals: Array) -> NDArray[np.str_]:
    """The rim and what faces the axis contain. What reaches out past the rim is a handle."""
    rim = centres[:, 2] > centres[:, 2].max() - 0.004
    low, high = centres[rim, :2].min(0), centres[rim, :2].max(0)
    outward = centres[:, :2] - (low + high) / 2
    reach = np.linalg.norm(outward, axis=1)
    inside = ((outward * normals[:, :2]).sum(1) < -0.3 * reach) | (normals[:, 2] > 0.8)
    body = np.where(inside | rim, "contain", "wrap-grasp")
    return np.where(reach > (high - low).max() / 2 + 0.001, "grasp", body)


def hammer(centres: Array, normals: Array) -> NDArray[np.str_]:
    along, aside = ((centres[:, :2] - (-0.072, 0.088)) @ [(-0.37, 0.93), (0.93, 0.37)]).T
    return np.where((along > 0) | ((along > -0.06) & (abs(aside) > 0.028)), "pound", "grasp")


RULES: dict[str, Rule] = {
    "adjustable_wrench": beyond("turn", (0.015, -0.042), (0.5, -0.86)),
    "flat_screwdriver": beyond("drive", (-0.022, 0.02), (-0.7, 0.7)),
    "phillips_screwdriver": beyond("drive", (-0.053, -0.004), (-0.88, -0.47)),
    "fork": beyond("scoop", (-0.06, 0), (-1, 0)),
    "hammer": hammer,
    "knife": beyond("cut", (-0.02, 0), (-1, 0)),
    "large_clamp": beyond("clamp", (-0.01, 0.003), (0.1, -1)),
    "power_drill": beyond("engine", (0, 0.045), (0, 1)),
    "scissors": beyond("cut", (0.02, 0.03), (0.3, 0.95)),
    "spatula": beyond("support", (0.03, -0.1), (0.96, -0.28)),
    "spoon": beyond("scoop", (-0.062, 0.005), (-0.94, 0.34)),
    "bowl": whole("contain"),
    **dict.fromkeys(("mug", "a_cups", "e_cups", "j_cups"), open_vessel),
    **dict.fromkeys(
        ("bleach_cleanser", "master_chef_can", "mustard_bottle", "tomato_soup_can"),
        whole("wrap-grasp"),
    ),
    **dict.fromkeys(
        (
            "apple",
            "b_lego_duplo",
            "banana",
            "baseball",
            "chain",
            "cracker_box",
            "foam_brick",
            "large_marker",
            "padlock",
            "rubiks_cube",
            "sponge",
            "sugar_box",
        ),
        whole(""),
    ),
}


@cache
def _read(folder: Path) -> tuple[list[tuple[str, Mesh]], NDArray[np.float32]]:
    with gzip.open(folder / "scan.obj.gz") as file:
        scan = trimesh.load_mesh(file, file_type="obj", process=False)
    parts = RULES[folder.name](scan.triangles_center, scan.face_normals)
    uv = scan.visual.uv * (1, -1) + (0, 1)
    meshes = []
    for part in np.unique(parts):
        used, faces = np.unique(scan.faces[parts == part], return_inverse=True)
        meshes.append(
            (str(part), Mesh(np.array(scan.vertices[used]), faces.reshape(-1, 3), uv[used]))
        )
    return meshes, cv2.resize(
        read_image(folder / "texture.jpg"), (256, 256), interpolation=cv2.INTER_AREA
    ) / np.float32(255)


def scanned(p: Palette, folder: Path) -> list[Piece]:
    """A scan, stretched a little, and often in other colours."""
    meshes, texture = _read(folder)
    if p.chance(0.6):
        texture = texture[..., p.rng.permutation(3)]
    material, stretch = Material(texture, p.between(0.3, 0.8)), p.rng.uniform(0.85, 1.2, 3)
    stands = folder.name == "power_drill" and p.chance(0.5)
    return [
        Piece(part or None, mesh.scaled(stretch).turned("x", 90 * stands), material)
        for part, mesh in meshes
    ]
