"""Seeded pictures of tools on a bench, with exact part labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from surehand.datasets.photos import encode_mask
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Bools, Floats, Ints, Pixels
from surehand.utils.files import write_json

Colour = tuple[float, float, float]

STEEL, DARK_STEEL, RUBBER = (0.78, 0.79, 0.82), (0.42, 0.43, 0.46), (0.11, 0.11, 0.12)
ASH = (0.86, 0.68, 0.42)
PAINTS = ((0.8, 0.1, 0.08), (0.95, 0.72, 0.06), (0.1, 0.28, 0.72), (0.95, 0.4, 0.07))

CLASS_NAMES = ("background", "grasp", "pound", "drive", "clamp", "turn")
OVERSAMPLING = 2
LIGHT = np.array([-0.45, -0.55, 0.7], np.float32)  # from the upper left


@dataclass(frozen=True)
class Piece:
    """A region of one material. Later pieces lie on earlier ones."""

    part: str
    outline: Floats  # (P, 2)
    colour: Colour
    metal: bool = False
    bevel: float = 0.02  # how far in from the edge the surface stops rising
    holes: Sequence[Floats] = ()


def _smooth(points: Sequence[tuple[float, float]] | Floats) -> Floats:
    """A closed outline with its corners cut, three times over (Chaikin's method)."""
    outline = np.array(points, float)
    for _ in range(3):
        following = np.roll(outline, -1, axis=0)
        cuts = [0.8 * outline + 0.2 * following, 0.2 * outline + 0.8 * following]
        outline = np.stack(cuts, axis=1).reshape(-1, 2)
    return outline


def _turned(*profile: tuple[float, float]) -> Floats:
    """A shape that is symmetric about the x axis, from (x, half width) pairs."""
    return _smooth([*profile, *((x, -half) for x, half in reversed(profile))])


def _disc(x: float, y: float, radius: float, sides: int = 32) -> Floats:
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def _paint(rng: np.random.Generator) -> Colour:
    return PAINTS[rng.integers(len(PAINTS))]


def hammer(rng: np.random.Generator) -> list[Piece]:
    shaft = _turned(
        (0, 0.045), (0.03, 0.05), (0.35, 0.045), (0.62, 0.028), (0.88, 0.034), (0.9, 0.034)
    )
    grip = _turned(
        (-0.01, 0.05), (0.02, 0.058), (0.12, 0.048), (0.3, 0.054), (0.44, 0.044), (0.45, 0.04)
    )
    cheek = [(0.83, -0.042), (0.84, -0.045), (0.89, -0.05), (0.915, -0.09), (0.915, -0.115)]
    face = [(0.893, -0.125), (0.893, -0.185), (0.9, -0.19), (0.985, -0.19), (0.992, -0.185)]
    crown = [(0.992, -0.125), (0.97, -0.115), (0.97, -0.09), (1.0, -0.04), (1.0, 0.05)]
    claw = [(0.97, 0.14), (0.9, 0.215), (0.86, 0.235), (0.905, 0.16), (0.92, 0.09), (0.89, 0.05)]
    head = _smooth([*cheek, *face, *crown, *claw, (0.84, 0.045), (0.83, 0.042)])
    return [
        Piece("grasp", shaft, ASH if rng.random() < 0.5 else _paint(rng), bevel=0.04),
        Piece("grasp", grip, RUBBER, bevel=0.05),
        Piece("pound", head, DARK_STEEL if rng.random() < 0.5 else STEEL, True, 0.03),
    ]


def screwdriver(rng: np.random.Generator) -> list[Piece]:
    end, paint = rng.uniform(0.38, 0.46), _paint(rng)
    blade = _turned(
        (end - 0.03, 0.015), (0.88, 0.015), (0.9, 0.015), (0.93, 0.024), (1, 0.014), (1.002, 0.013)
    )
    profile = [
        (0, 0.03),
        (0.06, 0.064),
        (0.5, 0.068),
        (0.72, 0.04),
        (0.85, 0.04),
        (0.94, 0.06),
        (1, 0.03),
    ]
    handle = _turned(*((x * end, half) for x, half in profile))
    inlay = _turned((0.1 * end, 0.008), (0.2 * end, 0.014), (0.5 * end, 0.014), (0.6 * end, 0.005))
    return [
        Piece("drive", blade, STEEL, True, 0.015),
        Piece("grasp", handle, paint, bevel=0.06),
        *(Piece("grasp", np.add(inlay, (0, y)), RUBBER, bevel=0.006) for y in (-0.03, 0.03)),
    ]


def pliers(rng: np.random.Generator) -> list[Piece]:
    spread, paint = rng.uniform(0.85, 1.2), _paint(rng)
    spine = np.array(
        [(0, 0.1), (0.03, 0.11), (0.22, 0.145), (0.42, 0.125), (0.56, 0.065), (0.58, 0.055)]
    )
    spine[:4, 1] *= spread
    handle = _smooth(np.concatenate([np.add(spine, (0, 0.034)), np.add(spine, (0, -0.034))[::-1]]))
    outer = [(0.54, 0.035), (0.56, 0.09), (0.63, 0.05), (0.68, 0.085), (0.76, 0.08), (0.99, 0.024)]
    jaw = _smooth([*outer, (1, 0.003), (0.98, 0.003), (0.78, 0.004), (0.74, -0.04), (0.64, -0.04)])
    return [
        *(Piece("clamp", jaw * (1, side), DARK_STEEL, True, 0.02) for side in (1, -1)),
        Piece("clamp", _disc(0.69, 0, 0.028), STEEL, True, 0.012),
        *(Piece("grasp", handle * (1, side), paint, bevel=0.034) for side in (1, -1)),
    ]


def wrench(rng: np.random.Generator) -> list[Piece]:
    shank = _turned((0, 0.02), (0.03, 0.062), (0.2, 0.056), (0.7, 0.042), (0.79, 0.05), (0.8, 0.05))
    groove = _turned((0.16, 0.02), (0.18, 0.028), (0.64, 0.02), (0.66, 0.015))
    head = _turned((0.72, 0.044), (0.78, 0.058), (0.83, 0.12), (0.935, 0.135), (1.02, 0.08))
    gap, tilt = rng.uniform(0.045, 0.055), 0.035
    slot = [(1.1, gap + tilt), (0.9, gap), (0.865, 0), (0.91, -gap), (1.1, tilt - gap)]
    eye = _disc(0.075, 0, 0.027)
    return [
        Piece("grasp", shank, STEEL, True, 0.014, [eye]),
        Piece("grasp", groove, (0.6, 0.61, 0.64), True, 0.006),
        Piece("turn", head, STEEL, True, 0.016, [np.array(slot)]),
    ]


# Each with its usual length, as a share of the scene's height.
TOOLS: tuple[tuple[Callable[[np.random.Generator], list[Piece]], float], ...] = (
    (hammer, 0.8),
    (screwdriver, 0.62),
    (pliers, 0.56),
    (wrench, 0.62),
)


@dataclass(frozen=True)
class Scene:
    pixels: Pixels  # (H, W, 3)
    masks: Bools  # (G, H, W), the visible pixels of each part
    labels: Ints  # (G,) indexes into CLASS_NAMES


def draw_scene(seed: int, size: tuple[int, int] = (480, 640), tools: int = 4) -> Scene:
    """Tools side by side on a wooden bench of (height, width). Four tools are one of each kind."""
    rng = np.random.default_rng(seed)
    height, width = (OVERSAMPLING * side for side in size)
    canvas, owners = _bench(height, width, rng), np.zeros((height, width), np.uint8)
    labels: list[int] = []
    lean = rng.uniform(-0.25, 0.25)
    for slot, kind in enumerate(rng.permutation(max(tools, len(TOOLS)))[:tools] % len(TOOLS)):
        shape, share = TOOLS[kind]
        pieces, length = (
            shape(rng),
            share * min(height, 3 * width / tools) * rng.uniform(0.92, 1.08),
        )
        angle = -np.pi / 2 + lean + rng.normal(0, 0.1) + np.pi * (rng.random() < 0.25)
        turn = length * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = np.array(
            [width * (0.08 + 0.84 * (slot + 0.5) / tools), height * rng.uniform(0.46, 0.54)]
        )
        masks = [_rasterise(piece, turn, centre, owners.shape) for piece in pieces]
        _cast_shadow(canvas, np.any(masks, axis=0), length)
        numbers: dict[str, int] = {}
        for piece, mask in zip(pieces, masks, strict=True):
            if piece.part not in numbers:
                labels.append(CLASS_NAMES.index(piece.part))
                numbers[piece.part] = len(labels)
            owners[mask] = numbers[piece.part]
            _shade(canvas, mask, piece, length, rng)

    def shrunk(values: Floats) -> Floats:
        return np.asarray(cv2.resize(values, size[::-1], interpolation=cv2.INTER_AREA), np.float32)

    pixels = 255 * shrunk(canvas) + rng.normal(0, 2, (*size, 3))
    covers = [shrunk((owners == number + 1).astype(np.float32)) for number in range(len(labels))]
    # A pixel split evenly between two parts goes to the first.
    winners = np.argmax([*covers, 1 - sum(covers, np.zeros(size))], axis=0)
    visible = winners == np.arange(len(labels))[:, None, None]
    seen = visible.any((1, 2))
    return Scene(pixels.clip(0, 255).astype(np.uint8), visible[seen], np.array(labels, int)[seen])


@checks_arguments
def write_scenes(
    folder: str | Path,
    count: int,
    size: tuple[int, int] = (480, 640),
    tools: int = 4,
    first_seed: int = 0,
) -> None:
    """Writes scenes as a COCO data set."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for seed in range(first_seed, first_seed + count):
        scene, name = draw_scene(seed, size, tools), f"scene_{seed:04d}.png"
        Image.fromarray(scene.pixels).save(folder / name)
        images.append({"id": seed, "file_name": name, "height": size[0], "width": size[1]})
        annotations += [
            {"image_id": seed, "category_id": int(label), "segmentation": encode_mask(mask)}
            for mask, label in zip(scene.masks, scene.labels, strict=True)
        ]
    content = {
        "images": images,
        "annotations": [{"id": n, "iscrowd": 0, **each} for n, each in enumerate(annotations, 1)],
        "categories": [{"id": k, "name": name} for k, name in enumerate(CLASS_NAMES) if k],
    }
    write_json(folder / "_annotations.coco.json", content, indent=None)


def _noise(shape: tuple[int, ...], cells: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Smooth noise of about unit size, with (rows, columns) of independent values."""
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _bench(height: int, width: int, rng: np.random.Generator) -> Floats:
    shape, rows = (height, width), np.linspace(0, 1, height, dtype=np.float32)[:, None]
    plank, within = np.divmod(rows * 3 + np.float32(rng.random()), 1)
    rings = np.sin(170 * rows + 5 * _noise(shape, (9, 3), rng) + 40 * plank)
    grain = 0.025 * rings + 0.03 * _noise(shape, (260, 14), rng) + 0.03 * _noise(shape, (6, 6), rng)
    tone = rng.uniform(0.93, 1.05, 5).astype(np.float32)[plank.astype(int)]
    joints = 1 - 0.3 * np.exp(-np.square(np.minimum(within, 1 - within) / 0.006))
    wood = np.array([0.78, 0.63, 0.45]) * rng.uniform(0.85, 1.08)
    return ((tone + grain) * joints * (1.04 - 0.12 * rows))[..., None] * wood.astype(np.float32)


def _rasterise(piece: Piece, turn: Floats, centre: Floats, shape: tuple[int, ...]) -> Bools:
    mask = np.zeros(shape, np.uint8)
    for outline, value in ((piece.outline, 1), *((hole, 0) for hole in piece.holes)):
        points = np.subtract(outline, (0.5, 0)) @ turn + centre
        cv2.fillPoly(mask, [np.round(16 * points).astype(np.int32)], (value,), shift=4)
    return mask > 0


def _cast_shadow(canvas: Floats, mask: Bools, length: float) -> None:
    fall = np.column_stack([np.eye(2), -0.03 * length * LIGHT[:2]])
    shadow = cv2.warpAffine(mask.astype(np.float32), fall, mask.shape[::-1])
    spread = (int(0.025 * length) + 1,) * 2
    canvas *= 1 - 0.45 * cv2.blur(cv2.blur(shadow, spread), spread)[..., None]


def _shade(
    canvas: Floats, mask: Bools, piece: Piece, length: float, rng: np.random.Generator
) -> None:
    """Paints a piece as a rounded solid: matt with a highlight, or metal that mirrors the room."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if not width:
        return
    canvas, mask = canvas[y : y + height, x : x + width], mask[y : y + height, x : x + width]
    radius = piece.bevel * length
    inward = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)
    relief = radius * np.sqrt(1 - np.square(1 - np.minimum(inward / radius, 1)))
    down, across = np.gradient(cv2.GaussianBlur(relief, (0, 0), 0.004 * length + 0.3))
    normals = np.dstack([-across, -down, np.ones_like(down)])[1:-1, 1:-1]
    facing = (normals @ LIGHT / np.linalg.norm(normals, axis=2)).clip(0, 1)
    wear = _noise(mask.shape, (height // 3 + 1, width // 3 + 1), rng)
    if piece.metal:
        room = 0.16 * np.sin(9 * facing) + 0.07 * _noise(mask.shape, (5, 3), rng)
        brightness, shine = 0.3 + 0.85 * facing + room + 0.025 * wear, 0.35 * facing**24
    else:
        brightness, shine = 0.4 + 0.75 * facing + 0.015 * wear, 0.3 * facing**30
    canvas[mask] = (brightness[..., None] * piece.colour + shine[..., None])[mask]
