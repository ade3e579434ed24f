"""Measures poses against known geometry, what the guards cost on real photos, and the time."""

import logging
import math
import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import data_folder

import surehand
from surehand.datasets import Dataset
from surehand.evaluation.loop import relabelled
from surehand.visualization.tables import Table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tabletop import Solid, View, degrees_between, grasps_of, lying, standing

SIZE, CAMERA = (480, 640), surehand.Intrinsics(600, 600, 320, 240)
WIDE = surehand.Intrinsics(600, 600, 320, 240, (-0.3, 0, 0, 0, 0))
TRIALS = 12


def rough(view: View, seed: int) -> np.ndarray:
    """3 mm of noise in each pixel and 1.5 mm in patches, with holes and stray readings."""
    patches = np.random.default_rng(seed).normal(0, 1.5, (40, 54))
    depth = view.noisy_depth(seed, 0.003)
    smooth = cv2.resize(patches, view.size[::-1], interpolation=cv2.INTER_CUBIC)
    return ((depth + smooth).round() * (depth > 0)).astype(np.uint16)


def posed(view: View, seed: int) -> surehand.Pose | None:
    grasps = grasps_of(view.seen, rough(view, seed), view.camera)
    return grasps[0].pose.transformed(view.table_from_camera) if grasps and grasps[0].pose else None


def tilted() -> Table:
    """The error of the angle is from the table's normal, or for a cup from its plane."""
    rng, rows = np.random.default_rng(0), []
    for kind in ("Handle", "Cup"):
        for tilt in (0, 30, 50):
            errors = []
            for seed in range(TRIALS):
                width, turn = rng.uniform(0.015, 0.04), rng.uniform(0, 180)
                solid = lying("grasp", turn, width=width, is_round=seed % 2 == 0)
                if kind == "Cup":
                    size = rng.uniform(0.06, 0.09), rng.uniform(0.07, 0.13)
                    solid = standing("wrap-grasp", *size, at=(0.06, 0), is_open=True)
                roll, distance = rng.uniform(-180, 180), rng.uniform(0.5, 0.9)
                view = View(
                    solid, tilt=tilt, roll=roll, distance=distance, camera=CAMERA, size=SIZE
                )
                if pose := posed(view, seed):
                    _, closing, approach = pose.matrix[:3, :3].T
                    angle = degrees_between(approach, (0, 0, -1))
                    offset = abs(np.subtract(pose.position, solid.centre) @ closing)
                    deviation = math.sqrt(closing @ pose.covariance @ closing)
                    angle = min(angle, abs(90 - angle)) if kind == "Cup" else angle
                    errors.append((angle, 1000 * offset, offset < 2 * deviation))
            angles, offsets, covered = np.array(errors).T
            figures = (f"{value:.1f}" for value in (angles.max(), offsets.mean(), offsets.max()))
            rows.append([kind, tilt, f"{len(errors)} of {TRIALS}", *figures, int(covered.sum())])
    columns = ["Part", "Tilt", "Poses", "Worst angle", "Off centre, mm", "Worst", "Within 2 sigma"]
    return Table("Poses on generated depth", columns, rows)


def refused() -> str:
    rng, between, errors = np.random.default_rng(1), 0, []
    for seed in range(TRIALS):
        gap = rng.uniform(0.03, 0.11)
        walls = [Solid(None, (s * (gap / 2 + 0.02), 0, 0.05), (0.04, 0.4, 0.1)) for s in (1, -1)]
        view = View(lying("grasp", 90), *walls, tilt=rng.uniform(0, 50), camera=CAMERA, size=SIZE)
        between += posed(view, seed) is not None
        at = rng.choice([-1, 1], 2) * rng.uniform((0.15, 0.1), (0.23, 0.16))
        plate = Solid("grasp", (*at, 0.001), (0.09, 0.024, 0.002))
        view = View(plate, distance=0.6, camera=WIDE, size=SIZE)
        (grasp,) = grasps_of(view.seen, view.noisy_depth(seed), WIDE)
        truth = WIDE.rays(np.array([grasp.point]))[0] * view.depth[grasp.point[::-1]]
        errors.append(1000 * math.dist(grasp.pose.position, truth))
    return (
        f"Between walls 10 cm high: {between} poses in {TRIALS} scenes.\n"
        f"Near the corners, with k1 = -0.3: off by {np.mean(errors):.1f} mm on average, and "
        f"{max(errors):.1f} mm at most."
    )


def on_photos(model: surehand.Segmenter, data: Dataset) -> str:
    """The model's own masks, without depth and then on a bench tilted by up to 50 degrees."""
    rng, reasons, counts, angles = np.random.default_rng(2), Counter(), Counter(), []
    rays = CAMERA.rays(np.indices(SIZE)[::-1].reshape(2, -1).T).reshape(*SIZE, 3)
    seconds = Counter()
    known = [name for name in data.class_names if name in model.class_names]
    if len(known) < len(data.class_names):
        return f"{data.root}: the model lacks some of its classes."
    photos = relabelled(data.for_scoring()[1], data.class_names, model.class_names)
    for photo in photos:
        pixels, start = photo.pixels(), time.process_time()
        seen = model.segment(pixels)
        seconds["segment"] += time.process_time() - start
        start = time.process_time()
        grasps = model.grasps(seen)
        seconds["pixels"] += time.process_time() - start
        reasons.update(grasps.refusals.values())
        counts["grasps"] += len(grasps)
        names = np.array(model.class_names)[photo.labels()]
        blades, handles = (photo.masks()[names == name].any(0) for name in ("cut", "grasp"))
        counts["on a blade"] += sum(int(blades[g.point[::-1]]) for g in grasps)
        counts["photos with a blade"] += int(blades.any())
        counts["of those, taken by a handle"] += int(
            blades.any() and any(handles[g.point[::-1]] for g in grasps)
        )
        if photo.size == SIZE:
            tilt, turn = math.radians(rng.uniform(0, 50)), rng.uniform(0, 2 * math.pi)
            down = np.array([math.cos(turn), math.sin(turn), 0]) * math.sin(tilt)
            down[2] = math.cos(tilt)
            depth = 500 * down[2] / np.maximum(rays @ down, 0.05) + rng.normal(0, 3, SIZE)
            depth, start = depth.astype(np.uint16), time.process_time()
            placed = model.grasps(seen, None, depth, CAMERA)
            seconds["poses"] += time.process_time() - start
            angles += [degrees_between(g.pose.matrix[:3, 2], down) for g in placed if g.pose]
    return (
        f"{data.root}, {len(photos)} photos: {dict(counts)}. Refused: {dict(reasons)}.\n"
        f"  On a tilted bench, {len(angles)} poses are within {max(angles, default=0):.1f} degrees "
        f"of its normal.\n  CPU time, as a share of `segment`'s: "
        f"{seconds['pixels'] / seconds['segment']:.2f} in pixels, and "
        f"{seconds['poses'] / seconds['segment']:.2f} with depth."
    )


if __name__ == "__main__":
    folder, bundled = data_folder(__doc__), surehand.load(threads=1)
    logging.disable(logging.WARNING)
    print(tilted(), refused(), sep="\n\n", flush=True)
    for name in ("tools/test", "household/val"):
        print(on_photos(bundled, surehand.read_dataset(folder / name)), flush=True)
