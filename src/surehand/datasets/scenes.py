"""Seeded pictures of tools on a bench, with exact part labels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from surehand.arrays import Bools, Floats, Ints, Pixels
from surehand.datasets.photos import encode_mask
from surehand.datasets.tool_shapes import TOOLS, Piece
from surehand.files import write_json

CLASS_NAMES = ("background", "grasp", "pound", "drive", "clamp", "turn")
OVERSAMPLING = 2
LIGHT = np.array([-0.45, -0.55, 0.7], np.float32)  # from the upper left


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


def write_scenes(
    folder: Path,
    count: int,
    size: tuple[int, int] = (480, 640),
    tools: int = 4,
    first_seed: int = 0,
) -> None:
    """Writes scenes as a COCO data set."""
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
