"""Renders tables with Mitsuba 3, and writes them as a COCO data set with exact part masks.

Scene n depends only on n, and finished scenes are kept, so a run can be stopped and repeated.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import drjit as dr
import mitsuba as mi
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from recipes.household.materials import Palette
from recipes.household.objects import CLASSES, Piece
from recipes.household.tables import Table, random_table
from surehand.datasets.photos import encode_mask

mi.set_variant("llvm_ad_rgb")
mi.set_log_level(mi.LogLevel.Error)

ATLAS_WIDTH = 256
MIN_AREA = 12  # pixels


class Film(NamedTuple):
    width: int
    height: int
    object_rays: int  # for each pixel
    table_rays: int


TRAINING_FILM = Film(512, 384, 8, 1)


def merged_mesh(pieces: Sequence[Piece]) -> Any:
    """All pieces as one mesh with one texture atlas. Every scene then runs the same kernel."""
    rows: dict[Any, tuple[int, int]] = {}
    colours, finishes, top = [], [], 0
    for material in dict.fromkeys(piece.material for piece in pieces):
        height = min(max(len(material.texture), 2), ATLAS_WIDTH)
        colours.append(
            cv2.resize(material.texture, (ATLAS_WIDTH, height), interpolation=cv2.INTER_AREA)
        )
        finishes.append(
            np.tile([material.roughness, material.metallic, material.transmission], (height, 2, 1))
        )
        rows[material], top = (top, height), top + height
    spare = -top % 2048  # the size is compiled into the kernel, so it is kept to a few values
    starts = np.cumsum([0] + [len(piece.mesh.vertices) for piece in pieces])
    uv = []
    for piece in pieces:
        first, height = rows[piece.material]
        texels = piece.mesh.uv.clip(0, 1) * (ATLAS_WIDTH - 1, height - 1) + (0.5, first + 0.5)
        uv.append(texels / (ATLAS_WIDTH, top + spare))

    def bitmap(values: NDArray[Any]) -> dict[str, Any]:
        data = mi.TensorXf(np.pad(values.astype(np.float32), ((0, spare), (0, 0), (0, 0))))
        return {"type": "bitmap", "data": data, "raw": True, "wrap_mode": "clamp"}

    finish = np.concatenate(finishes)
    bsdf = mi.load_dict(
        {
            "type": "principled",
            "base_color": bitmap(cv2.pow(np.concatenate(colours), 2.2)),
            "roughness": bitmap(finish[..., :1]),
            "metallic": bitmap(finish[..., 1:2]),
            "spec_trans": bitmap(finish[..., 2:]),
        }
    )
    faces = np.concatenate(
        [piece.mesh.faces + start for piece, start in zip(pieces, starts, strict=False)]
    )
    vertices = np.concatenate([piece.mesh.vertices for piece in pieces], dtype=np.float32)
    mesh = mi.Mesh(
        "table",
        mi.TensorXu(faces.astype(np.uint32)),
        mi.TensorXf(vertices),
        normals=mi.TensorXf(),  # smooth ones are derived
        texcoords=mi.TensorXf(np.concatenate(uv, dtype=np.float32)),
    )
    mesh.set_bsdf(bsdf)
    return mesh


def trace(table: Table, pieces: Sequence[Piece], seed: int, film: Film) -> tuple[NDArray[Any], ...]:
    """Radiance and albedo (H, W, 3), and the piece at each pixel's centre (H, W), or -1."""
    width, height = film.width, film.height
    scene = mi.load_dict(
        {
            "type": "scene",
            "mesh": merged_mesh(pieces),
            "sky": {
                "type": "envmap",
                "bitmap": mi.Bitmap(table.sky.astype(np.float32)),
                "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], 90),
            },
            "camera": {
                "type": "perspective",
                "fov": table.fov,
                "to_world": mi.ScalarTransform4f().look_at(
                    table.eye.tolist(), [0, 0, 0.02], table.up.tolist()
                ),
                "film": {
                    "type": "hdrfilm",
                    "width": width,
                    "height": height,
                    "rfilter": {"type": "box"},
                },
            },
        },
        parallel=False,  # which would wait for ever in a process that has one core
    )
    camera = scene.sensors()[0]

    def rays(pixels: NDArray[Any], offsets: NDArray[Any]) -> Any:
        xs, ys = (pixels % width + offsets[0]) / width, (pixels // width + offsets[1]) / height
        on_film = mi.Point2f(xs.astype("f"), ys.astype("f"))
        return camera.sample_ray(0, 0, on_film, mi.Point2f(0.5))[0]

    everywhere = np.arange(width * height)
    hit = scene.ray_intersect(rays(everywhere, np.full(2, 0.5)))
    albedo, face = (
        hit.bsdf().eval_attribute_3("base_color", hit),
        dr.select(hit.is_valid(), mi.Int32(hit.prim_index), -1),
    )
    dr.eval(albedo, face)
    owners = np.repeat(np.arange(len(pieces)), [len(piece.mesh.faces) for piece in pieces])
    piece_map = np.append(owners, -1)[np.array(face)].reshape(height, width)

    # The light on a table is smooth, so one ray a pixel is enough there. Objects get the rest.
    near_objects = cv2.dilate((piece_map >= len(table.furniture)).view(np.uint8), np.ones((3, 3)))
    counts = np.where(near_objects.ravel(), film.object_rays, film.table_rays)
    counts[: -counts.sum() % 65536] += 1  # as for the atlas
    pixels = np.repeat(everywhere, counts)
    offsets = np.where(
        counts[pixels] > 2, np.random.default_rng(seed).random((2, len(pixels))), 0.5
    )
    sampler = mi.load_dict({"type": "independent"})
    sampler.seed(seed, len(pixels))
    paths = mi.load_dict({"type": "path", "max_depth": 5, "rr_depth": 3}).sample(
        scene, sampler, rays(pixels, offsets)
    )[0]
    dr.eval(paths)
    radiance = np.stack(
        [np.bincount(pixels, channel) / counts for channel in np.nan_to_num(np.array(paths))]
    )
    radiance, albedo = (
        np.ascontiguousarray(np.array(each).T, np.float32).reshape(height, width, 3)
        for each in (radiance, albedo)
    )
    return radiance, albedo, piece_map


def developed(
    radiance: NDArray[Any], albedo: NDArray[Any], piece_map: NDArray[Any], furniture: int
) -> NDArray[np.uint8]:
    """An sRGB picture. The light on each piece is smoothed, and its texture is kept sharp."""
    albedo = albedo + 0.03
    light = np.minimum(radiance / albedo, 10)
    smooth = light.copy()
    edges = cv2.morphologyEx(piece_map.astype(np.int16), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    for piece in np.unique(piece_map[~edges]):
        own = piece_map == piece
        x, y, width, height = cv2.boundingRect(own.view(np.uint8))
        region, sigma = np.s_[y : y + height, x : x + width], 3.5 if piece < furniture else 1.2
        inner = (own & ~edges)[region]  # a pixel on an edge mixes two pieces
        total = cv2.GaussianBlur(light[region] * inner[..., None], (0, 0), sigma)
        weight = cv2.GaussianBlur(inner.astype(np.float32), (0, 0), sigma)
        kept = own[region] & (weight > 0.01) if piece < furniture else inner
        np.copyto(smooth[region], total / (weight[..., None] + 1e-9), where=kept[..., None])
    picture = cv2.GaussianBlur(smooth * albedo, (3, 3), 0.5) / (
        1.15 * np.median(smooth[::4, ::4]) + 1e-6
    )
    return (255 * cv2.pow(np.tanh(np.maximum(picture, 0)), 1 / 2.2)).astype(np.uint8)


def render_table(
    table: Table, seed: int, film: Film = TRAINING_FILM
) -> tuple[NDArray[np.uint8], list[dict[str, Any]]]:
    """An RGB picture, and its COCO annotations without ids."""
    pieces = table.furniture + [piece for _, own in table.objects for piece in own]
    radiance, albedo, piece_map = trace(table, pieces, seed, film)
    annotations, first = [], len(table.furniture)
    for number, (kind, own) in enumerate(table.objects):
        for part in sorted({piece.part for piece in own if piece.part}):
            chosen = np.zeros(len(pieces) + 1, bool)
            chosen[first : first + len(own)] = [piece.part == part for piece in own]
            mask = chosen[piece_map]
            if (
                part == "hit" and mask.any()
            ):  # a racket's head includes the gaps between its strings
                hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8)))
                inside = cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), hull, 1) > 0
                mask |= inside & (piece_map < len(table.furniture))
            if mask.sum() >= MIN_AREA:
                annotations.append(
                    {
                        "category_id": CLASSES.index(part) + 1,
                        "segmentation": encode_mask(mask),
                        "object_id": number,
                        "kind": kind,
                    }
                )
        first += len(own)
    return developed(radiance, albedo, piece_map, len(table.furniture)), annotations


def render_set(out: Path, seeds: range, data: Path | None) -> None:
    """Without `data`, the scenes hold no scans and no photo textures."""
    photos = (
        []
        if data is None
        else sorted([*data.glob("backgrounds/train/*.jpg"), *data.glob("stop_signs/*.jpg")])
    )
    out.mkdir(parents=True, exist_ok=True)
    for seed in tqdm(seeds, "Rendering", mininterval=10):
        labels = out / f"{seed:06}.labels"
        if not labels.exists():
            palette = Palette(np.random.default_rng(seed), photos)
            picture, annotations = render_table(
                random_table(palette, data and data / "scans"), seed
            )
            cv2.imwrite(
                str(labels.with_suffix(".jpg")), picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95]
            )
            labels.write_text(json.dumps(annotations))
        if seed % 100 == 99 or seed == seeds[-1]:
            write_index(out)


def write_index(out: Path) -> None:
    images, annotations, (width, height, *_) = [], [], TRAINING_FILM
    for labels in sorted(out.glob("*.labels")):
        image_id = int(labels.stem)
        images.append(
            {"id": image_id, "file_name": f"{labels.stem}.jpg", "width": width, "height": height}
        )
        for entry in json.loads(labels.read_text()):
            annotations.append(entry | {"id": len(annotations) + 1, "image_id": image_id})
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)]
    draft = out / "index.draft"
    draft.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    draft.replace(out / "_annotations.coco.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--data", type=Path, help="the folder with scans, backgrounds and stop_signs"
    )
    parser.add_argument("--first", type=int, default=0, help="the first scene's seed")
    parser.add_argument("--scenes", type=int, default=3000)
    options = parser.parse_args()
    render_set(options.out, range(options.first, options.first + options.scenes), options.data)
