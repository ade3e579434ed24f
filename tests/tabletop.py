"""Exact masks and depth of simple solids on a table, by casting rays. Lengths are in metres."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import surehand
from surehand import GraspRules, Intrinsics
from surehand.grasping.candidates import find_grasps

CLASSES = ("background", "grasp", "pound", "drive", "clamp", "cut", "contain", "wrap-grasp")
SIZE, CAMERA = (240, 320), Intrinsics(300, 300, 160, 120)


def observed(*parts, size=SIZE):
    """From each part's class, its probabilities, and optionally its score or class vector."""

    def detection(name, mask, score=0.99):
        x, y, width, height = cv2.boundingRect((mask > 0).astype("u1"))
        box = (max(x - 2, 0), max(y - 2, 0), x + width + 2, y + height + 2)
        if isinstance(score, dict):
            return {"box": box, "mask": mask, "class_probs": [score.get(c, 0) for c in CLASSES]}
        return {"box": box, "mask": mask, "label": CLASSES.index(name), "score": score}

    return surehand.merge([[detection(*part) for part in parts]], CLASSES, size)


def grasps_of(seen, depth=None, camera=CAMERA, depth_scale=None, near=(), **rules):
    """As `model.grasps` gives them, whatever the bundled model's classes and threshold are."""
    graspable = ("grasp", "wrap-grasp")
    return find_grasps(seen, 0.7, graspable, GraspRules(**rules), depth, camera, depth_scale, near)


@dataclass
class Solid:
    """A box, or with `is_round` a cylinder about its own z. `name` is None for an obstacle."""

    name: str | None
    centre: tuple
    size: tuple
    turn: Rotation = None
    is_round: bool = False
    is_open: bool = False  # a cup, whose top is a part of its own

    def hit(self, origin, rays):
        """Where each ray enters it, and whether that is through its top."""
        to_own = (self.turn or Rotation.identity()).inv()
        start, rays = to_own.apply(origin - self.centre), to_own.apply(rays) + 1e-12
        half = np.array(self.size) / 2
        near, far = np.sort([(-half - start) / rays, (half - start) / rays], axis=0)
        if self.is_round:
            a, b = (rays[:, :2] ** 2).sum(1), rays[:, :2] @ start[:2]
            root = np.sqrt(np.maximum(b**2 - a * (start[:2] @ start[:2] - half[0] ** 2), 0))
            near[:, :2], far[:, :2] = ((-b - root) / a)[:, None], ((-b + root) / a)[:, None]
        depth = np.where(near.max(1) < far.min(1), near.max(1), np.inf)
        top = (near.argmax(1) == 2) & (rays[:, 2] < 0)
        return np.where(top & self.is_open & (depth < np.inf), far.min(1) - 0.003, depth), top


def lying(name, degrees, length=0.16, width=0.026, at=(0, 0), is_round=True):
    turn = Rotation.from_euler("yz", (90, degrees), degrees=True)
    return Solid(name, (*at, width / 2), (width, width, length), turn, is_round)


def standing(name, width, height, at=(0, 0), is_open=False):
    return Solid(name, (*at, height / 2), (width, width, height), None, True, is_open)


class View:
    """A camera that looks at the table's origin, `tilt` degrees from straight down. z is up."""

    def __init__(self, *solids, tilt=0, roll=0, distance=0.55, camera=CAMERA, size=SIZE):
        self.camera, self.size = camera, size
        turn = Rotation.from_euler("zx", (roll, 180 + tilt), degrees=True).as_matrix()
        origin = -distance * turn[:, 2]
        self.table_from_camera = np.block([[turn, origin[:, None]], [np.array([0, 0, 0, 1])]])
        rays = camera.rays(np.indices(size)[::-1].reshape(2, -1).T) @ turn.T
        hits = [solid.hit(origin, rays) for solid in solids]
        table = np.where(rays[:, 2] < -0.05, -origin[2] / np.minimum(rays[:, 2], -0.05), np.inf)
        depths = np.array([*(depth for depth, _ in hits), table])
        self.depth, nearest = depths.min(0).reshape(size), depths.argmin(0)
        self.parts = []
        for index, (solid, (depth, top)) in enumerate(zip(solids, hits, strict=True)):
            shows, opening = (nearest == index) & (depth < np.inf), top & solid.is_open
            for name, mask in ((solid.name, shows & ~opening), ("contain", shows & opening)):
                if name and mask.any():
                    self.parts.append((name, mask.reshape(size).astype("f4")))
        self.seen = observed(*self.parts, size=size)

    def noisy_depth(self, seed=0, noise=0.002):
        """uint16 millimetres, with a fifth of the readings missing and one in fifty astray."""
        rng = np.random.default_rng(seed)
        depth = np.minimum(self.depth, 9) + rng.normal(0, noise, self.size)
        depth += rng.uniform(-0.2, 0.3, self.size) * (rng.random(self.size) < 0.02)
        return np.round(1000 * depth * (rng.random(self.size) > 0.2)).astype(np.uint16)

    def grasps(self, seed=0, noise=0.002, **rules):
        return grasps_of(self.seen, self.noisy_depth(seed, noise), self.camera, **rules)

    def pose(self, **options):
        """Of the best grasp, in the table's frame."""
        grasps = self.grasps(**options)
        assert grasps, grasps.refusals
        return grasps[0].pose.transformed(self.table_from_camera)


def degrees_between(first, second):
    cosine = np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)
    return math.degrees(math.acos(np.clip(cosine, -1, 1)))
