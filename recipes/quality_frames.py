"""Simulated frames for the quality network, each with what is wrong with it."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from quality_losses import Reference

from surehand.datasets import read_dataset
from surehand.datasets.scenes import draw_scene
from surehand.forecast.collect import camera, patterns, signal_faults
from surehand.forecast.collect.lens_faults import shake_length
from surehand.forecast.collect.shots import FAULTS, Shot, draw_shots
from surehand.forecast.features import working_copy
from surehand.forecast.quality import CAUSES, blur_strength, local_statistics
from surehand.utils.images import images_under, read_image

ASPECTS = (0.75, 0.75, 0.75, 0.75, 0.5625, 0.5625, 1, 1.333, 0.46)  # height over width
SIDES = (320, 320, 320, 320, 480, 640)
# The weakest and strongest `corruption` of the faults that do not span all of it.
CORRUPTION = {"wrong_stride": (0.7, 1), "warp": (0, 0.5), "interlacing": (0.1, 0.5)}
SOUND_SHARE, NAMELESS_SHARE = 0.36, 0.17  # of the frames


class Scenes:
    """Clean views: photos, renders, things on plain surfaces, drawn solids, and bare benches."""

    def __init__(self, labelled: Path, renders: Path, folders: Sequence[Path]) -> None:
        photos = read_dataset(labelled).for_scoring()[1]
        self.benches = [photo.pixels() for photo in photos]
        self.things = [
            _cut_out(rgb, photo.masks().any(0))
            for rgb, photo in zip(self.benches, photos, strict=True)
            if photo.parts
        ]
        self.benches += [draw_scene(seed).pixels for seed in range(100, 112)]
        self.renders = images_under(renders)
        self.photos = [read_image(path) for folder in folders for path in images_under(folder)]

    def draw(self, rng: Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """A view, and sometimes the same one without its things."""
        aspect, side, kind = rng.choice(ASPECTS), rng.choice(SIDES), rng.random()
        size = round(side * min(aspect, 1)), round(side / max(aspect, 1))
        if kind < 0.16:
            render = read_image(self.renders[rng.integers(len(self.renders))])
            return _regraded(_crop([render], size, rng), rng), None
        if kind < 0.7:
            photos = self.benches if kind < 0.4 else self.photos
            return _regraded(_crop(photos, size, rng), rng), None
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
    reference, found = Reference(working_copy(view)), []
    for _ in range(4):
        shots, swept = draw_shots(rng, max_speed=2.5)
        if swept and rng.random() < 0.6:  # fewer sweeps than a table has, and more faults
            shots = draw_shots(rng, max_speed=2.5)[0]
        shot, kind = shots[rng.integers(len(shots))], rng.random()
        if kind < SOUND_SHARE:
            shot = Shot(camera.Conditions(exposure=0), {}, shot.seed)
        frame, strengths = shot.take(view), list(_strengths(shot).values())
        if nameless := kind > 1 - NAMELESS_SHARE:
            frame, strengths = _nameless(view, frame, scenes, rng), [math.nan] * len(CAUSES)
        lost, maps = reference.losses(frame := working_copy(frame))
        found.append((local_statistics(frame), np.float32([*strengths, *lost, 0]), maps))
        if bench is not None and not nameless:  # it is judged by what things on it would lose
            empty = local_statistics(working_copy(shot.take(bench)))
            found.append((empty, np.float32([*strengths, *lost, 1]), maps))
    return found


def _nameless(view: np.ndarray, faulty: np.ndarray, scenes: Scenes, rng: Generator) -> np.ndarray:
    """A fault of no known kind, in all or a random part of the view.

    Random filters (Xu et al. 2021) and mixing with other pictures (Hendrycks et al. 2022) teach
    what a scene should look like, where a list of faults teaches only the list.
    """
    size, kind = view.shape[:2], rng.random()
    other = _crop(scenes.photos, size, rng)
    if kind < 0.3:
        side = int(rng.choice([1, 3, 5]))
        mixed = cv2.transform(np.float32(view) / 128 - 1, rng.normal(0, 1, (3, 3)))
        filtered = np.tanh(cv2.filter2D(mixed, -1, rng.normal(0, 1.5 / side, (side, side))))
        faulty = np.uint8(127.5 + 127 * filtered)
    elif kind < 0.45:
        faulty = other
    elif kind < 0.65:
        faulty = patterns.filled(size, rng.uniform(0, 300) * rng.normal(1, 0.15, 3))
    if rng.random() < 0.3:
        field = cv2.cvtColor(other, cv2.COLOR_RGB2GRAY) / np.float32(rng.choice([-64, 64]))
    else:
        cells, stretch = patterns.log_uniform(rng, 2, 60), patterns.log_uniform(rng, 0.25, 4)
        field = patterns.smooth_noise(size, cells, rng, stretch)
    share = rng.uniform(0.1, 0.7 if 0.3 <= kind < 0.65 else 1.4)
    mask = patterns.lowest(field, share, patterns.log_uniform(rng, 0.03, 2))
    return patterns.blended(view, faulty, mask * min(rng.uniform(0.4, 1.5), 1))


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
    rgb = cv2.transform(rgb, gains * (grey + saturation * (np.eye(3) - grey)))
    if rng.random() < 0.3:  # sunlight: deep shadows, and a white sky
        levels = np.interp(np.arange(256), (rng.uniform(0, 35), rng.uniform(185, 255)), (0, 1))
        rgb = cv2.LUT(rgb, np.uint8(255 * levels ** rng.uniform(0.9, 1.5)))
    if rng.random() < 0.3:  # a cheap sensor, or a digital zoom
        scale = rng.uniform(0.45, 0.9)
        small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=int(rng.integers(2)))
        rgb = cv2.resize(signal_faults.as_jpeg(small, rng.uniform(70, 98)), rgb.shape[1::-1])
    return rgb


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
