"""Simulated frames for the quality network, each with what is wrong with it."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from surehand.datasets import read_dataset
from surehand.datasets.scenes import draw_scene
from surehand.forecast.collect import camera, patterns
from surehand.forecast.collect.lens_faults import shake_length
from surehand.forecast.collect.shots import FAULTS, Shot, draw_shots
from surehand.forecast.features import working_copy
from surehand.forecast.quality import CAUSES, blur_strength, local_statistics
from surehand.utils.images import images_under, read_image

ASPECTS = (0.75, 0.75, 0.75, 0.75, 0.5625, 0.5625, 1, 1.333, 0.4)  # height over width
SIDES = (320, 320, 320, 320, 480, 640)
# The weakest and strongest `corruption` of the faults that do not span all of it.
CORRUPTION = {"wrong_stride": (0.7, 1), "warp": (0, 0.5), "interlacing": (0.1, 0.5)}
CELLS = 20, 15  # columns and rows of the maps that the network learns
FAINT = 1.0  # grey levels; structure below this counts as none


class Scenes:
    """Clean views: photos, things on plain surfaces, a simulator's shapes, and bare benches."""

    def __init__(self, labelled: Path, folders: Sequence[Path]) -> None:
        photos = read_dataset(labelled).for_scoring()[1]
        self.benches = [photo.pixels() for photo in photos]
        self.things = [
            _cut_out(rgb, photo.masks().any(0))
            for rgb, photo in zip(self.benches, photos, strict=True)
            if photo.parts
        ]
        self.benches += [draw_scene(seed).pixels for seed in range(100, 112)]
        self.photos = [read_image(path) for folder in folders for path in images_under(folder)]

    def draw(self, rng: Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """A view, and sometimes the same one without its things."""
        aspect, side, kind = rng.choice(ASPECTS), rng.choice(SIDES), rng.random()
        size = round(side * min(aspect, 1)), round(side / max(aspect, 1))
        if kind < 0.6:
            return _regraded(
                _crop(self.benches if kind < 0.27 else self.photos, size, rng), rng
            ), None
        bench = patterns.bare_surface(size, rng)
        if kind > 0.9 and rng.random() < 0.6:
            bench = _tiled(bench, rng)
        elif rng.random() < 0.3:
            bench = self._with_mat(bench, rng)
        view = bench.copy()
        for _ in range(rng.integers(1, 7)):
            if kind > 0.9 and rng.random() < 0.5:
                _draw_solid(view, rng)
            else:
                self._paste(view, rng, flat=kind > 0.9)
        return view, bench if rng.random() < 0.25 else None

    def _with_mat(self, mat: np.ndarray, rng: Generator) -> np.ndarray:
        """A mat or belt that fills most of the view, with the room or another surface around it."""
        size = mat.shape[:2]
        around = _crop(self.photos, size, rng) if rng.random() < 0.5 else None
        around = patterns.bare_surface(size, rng) if around is None else around
        across = abs(patterns.ramp(size, rng) - rng.uniform(-0.06, 0.06))
        if rng.random() < 0.5:
            xs, ys = patterns.coordinates(size)
            across = np.maximum(abs(xs) * size[0], abs(ys) * size[1])
        return patterns.blended(around, mat, patterns.lowest(across, rng.uniform(0.5, 0.92)))

    def _paste(self, view: np.ndarray, rng: Generator, flat: bool) -> None:
        thing, size = self.things[rng.integers(len(self.things))], view.shape[1::-1]
        scale = rng.uniform(0.2, 0.8) * max(size) / max(thing.shape)
        middle = np.array(thing.shape[1::-1]) / 2
        affine = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), scale)
        affine[:, 2] += rng.uniform(0.2, 0.8, 2) * size - middle
        layer = cv2.warpAffine(thing, affine, size)
        colours = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
        colours = rng.uniform(10, 240) * rng.uniform(0.6, 1.2, 3) if flat else colours
        view[:] = patterns.blended(view, colours, layer[..., 3] / np.float32(255))


def examples(scenes: Scenes, rng: Generator) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For a few frames of one scene: the network's input, its outputs, and its maps."""
    view, bench = scenes.draw(rng)
    clean, found = _bands(cv2.cvtColor(working_copy(view), cv2.COLOR_RGB2GRAY)), []
    for _ in range(3):
        shots, swept = draw_shots(rng, max_speed=2.5)
        if swept and rng.random() < 0.6:  # fewer sweeps than a table has, and more faults
            shots = draw_shots(rng, max_speed=2.5)[0]
        shot = shots[rng.integers(len(shots))]
        if rng.random() < 0.05:
            shot = Shot(camera.Conditions(exposure=0), {}, shot.seed)
        statistics, grey = _measured(shot.take(view))
        lost, maps = _losses(clean, _bands(grey))
        outputs = [*_strengths(shot).values(), *lost]
        found.append((statistics, np.float32([*outputs, 0]), maps))
        if bench is not None:  # an empty bench is judged by what things on it would lose
            found.append((_measured(shot.take(bench))[0], np.float32([*outputs, 1]), maps))
    return found


def _measured(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rgb = working_copy(frame)
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return local_statistics(rgb, grey), grey


def _strengths(shot: Shot) -> dict[str, float]:
    """The camera's conditions are put on the scales of the faults that look like them."""
    strengths, how = dict.fromkeys(CAUSES, 0.0), shot.conditions
    streak = math.hypot(*how.streak, how.zoom / 4)
    if how.exposure:
        light = how.light * how.exposure / camera.SHORTEST_EXPOSURE
        level, electrons = (light * how.gain) ** (1 / camera.GAMMA), 0.2 * light * how.full_well
        sigma = 123 * level * math.sqrt(electrons + camera.READ_NOISE**2) / electrons / camera.GAMMA
        strengths["darkness"] = -math.log(level, 40)
        strengths["grain"] = (max(sigma - 4, 0) / 80) ** (2 / 3)
        strengths["defocus"] = (max(how.defocus - 0.001, 0) / 0.02) ** (2 / 3)
        strengths["haze"] = 0.1 * bool(how.haze) - math.log(1 - how.haze) / 3.2
        strengths["glare"] = math.sqrt(how.glare / 12)
    for name, strength in shot.faults.items():
        if name == "shake":
            streak = math.hypot(streak, shake_length(strength))
        else:
            scaled = np.interp(strength, (0, 1), CORRUPTION.get(name, (0, 1)))
            strengths[FAULTS[name].feature] = max(strengths[FAULTS[name].feature], scaled)
    strengths["motion_blur"] = blur_strength(streak)
    return {name: min(max(value, 0), 1) for name, value in strengths.items()}


def _bands(grey: np.ndarray) -> list[np.ndarray]:
    """The three finest levels of a Laplacian pyramid."""
    level, bands = grey.astype(np.float32), []
    for _ in range(3):
        coarser = cv2.pyrDown(level)
        bands.append(level - cv2.pyrUp(coarser, dstsize=level.shape[::-1]))
        level = coarser
    return bands


def _losses(clean: list[np.ndarray], taken: list[np.ndarray]) -> tuple[list[float], np.ndarray]:
    """The share of the scene's detail that each band lost, as one less the local correlation.

    The maps (4, 15, 20) hold each band's loss by cell, and where the middle band has its detail.
    """
    lost, maps, details = [], [], []
    for x, y in zip(clean, taken, strict=True):
        xx, yy, xy = (
            cv2.resize(each, CELLS, interpolation=cv2.INTER_AREA) + FAINT**2
            for each in (x * x, y * y, x * y)
        )
        maps.append((1 - xy / np.sqrt(xx * yy)).clip(0, 1))
        details.append(np.sqrt(xx) - FAINT + 1e-3)
        lost.append(np.average(maps[-1], weights=details[-1]))
    return lost, np.array([*maps, details[1] / details[1].sum()], np.float16)


def _cut_out(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.dstack([rgb, 255 * mask.astype(np.uint8)])[y : y + height, x : x + width].copy()


def _crop(photos: Sequence[np.ndarray], size: tuple[int, int], rng: Generator) -> np.ndarray:
    photo = photos[rng.integers(len(photos))]
    photo = photo[::-1] if rng.random() < 0.2 else photo
    scale = min(np.divide(photo.shape[:2], size)) * min(rng.uniform(0.6, 1.3), 1)
    height, width = (int(side * scale) for side in size)
    top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
    return cv2.resize(photo[top : top + height, left : left + width], size[::-1])


def _regraded(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """As another sound camera would show it."""
    if rng.random() < 0.4:
        return rgb
    grey = np.tile([0.299, 0.587, 0.114], (3, 1))
    saturation = rng.uniform(0.6, 1.4) * (rng.random() < 0.9)
    gains = rng.uniform(0.8, 1.15) * rng.normal(1, 0.04, (3, 1))
    return cv2.transform(rgb, gains * (grey + saturation * (np.eye(3) - grey)))


def _tiled(floor: np.ndarray, rng: Generator) -> np.ndarray:
    """A chequered floor, from above or at a slant."""
    (xs, ys), tiles = patterns.coordinates(floor.shape), patterns.log_uniform(rng, 4, 25)
    nearness = 1 + rng.uniform(0, 1.5) * (rng.random() < 0.5) * ys
    odd = (np.floor(tiles * xs / nearness + rng.random()) + np.floor(tiles * ys / nearness)) % 2
    return patterns.times(floor, 1 - patterns.log_uniform(rng, 0.08, 0.7) * odd)


def _draw_solid(view: np.ndarray, rng: Generator) -> None:
    """A box, a disc or a floor's grid, as a simulator draws them."""
    size, colour, kind = np.array(view.shape[1::-1]), rng.uniform(10, 250, 3), rng.random()
    centre, reach = rng.uniform(0.15, 0.85, 2) * size, rng.uniform(0.03, 0.16) * max(size)
    if kind < 0.15:
        for step in np.linspace(0, 1, rng.integers(5, 15)):
            x, y = (step * size).astype(int).tolist()
            cv2.line(view, (x, 0), (2 * x - size[0] // 2, size[1]), colour.tolist(), 1, cv2.LINE_AA)
            cv2.line(view, (0, y), (size[0], y), colour.tolist(), 1, cv2.LINE_AA)
    elif kind < 0.4:
        cv2.circle(view, centre.astype(int), int(reach), colour.tolist(), -1, cv2.LINE_AA)
    else:
        edges = reach * rng.normal(size=(3, 2))
        for shade, (a, b) in zip((1, 0.75, 0.5), ((0, 1), (1, 2), (2, 0)), strict=True):
            face = centre + np.array([(0, 0), edges[a], edges[a] + edges[b], edges[b]])
            cv2.fillConvexPoly(view, face.astype(np.int32), (shade * colour).tolist(), cv2.LINE_AA)
