"""Random ways to take a frame: the light and motion of a scene, and the faults of its camera."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from surehand.forecast.collect import camera, lens_faults, signal_faults
from surehand.forecast.collect.camera import Conditions
from surehand.forecast.collect.patterns import log_uniform
from surehand.forecast.collect.rare_faults import RARE_FAULTS
from surehand.utils.arrays import Pixels

SPEEDS = 3  # frames in a scene
SWEPT_SHARE = 0.4  # of scenes, whose frames differ only in speed


class Fault(NamedTuple):
    apply: Callable[[Pixels, float, Generator], Pixels]
    feature: str  # the one of the quality network's features that it raises
    weight: float = 1.0  # how often it is drawn


# In the order in which light and data meet them.
FAULTS = {
    fault.apply.__name__: fault
    for fault in (
        Fault(lens_faults.shadow, "darkness"),
        Fault(lens_faults.smoke, "haze", 1.5),
        Fault(lens_faults.ghost, "smear", 0.7),
        Fault(lens_faults.warp, "corruption"),
        Fault(lens_faults.scattering, "smear"),
        Fault(lens_faults.shake, "motion_blur", 2),
        Fault(lens_faults.defocus, "defocus", 1.5),
        Fault(lens_faults.smear, "smear", 2),
        Fault(lens_faults.droplets, "smear"),
        Fault(lens_faults.scratches, "dirt"),
        Fault(lens_faults.specks, "dirt"),
        Fault(lens_faults.mesh, "dirt", 0.7),
        Fault(lens_faults.mud, "dirt", 2.5),
        Fault(lens_faults.cover, "cover", 4),
        Fault(lens_faults.flare, "glare"),
        Fault(lens_faults.overexposure, "overexposure", 2),
        Fault(lens_faults.underexposure, "darkness", 1.5),
        Fault(signal_faults.banding, "interference", 1.5),
        Fault(signal_faults.grain, "grain", 1.5),
        Fault(signal_faults.dead_pixels, "grain", 0.7),
        Fault(signal_faults.raw_mosaic, "false_colour", 0.3),
        Fault(signal_faults.denoising, "compression"),
        Fault(signal_faults.sharpening, "compression", 0.4),
        Fault(signal_faults.colour_cast, "false_colour"),
        Fault(signal_faults.wrong_levels, "false_colour"),
        Fault(signal_faults.fringing, "false_colour", 0.5),
        Fault(signal_faults.lettering, "interference", 0.4),
        Fault(signal_faults.posterizing, "compression", 0.7),
        Fault(signal_faults.upscaling, "compression", 1.5),
        Fault(signal_faults.compression, "compression", 1.5),
        Fault(signal_faults.interlacing, "corruption", 0.5),
        Fault(signal_faults.tearing, "corruption"),
        Fault(signal_faults.lost_blocks, "corruption"),
        Fault(signal_faults.wrong_stride, "corruption"),
        Fault(signal_faults.truncation, "corruption", 1.5),
    )
}
_RARE = {fault.__name__: fault for fault in RARE_FAULTS}
_EFFECTS = {name: fault.apply for name, fault in FAULTS.items()} | _RARE
_CHANCES = np.array([fault.weight for fault in FAULTS.values()])


@dataclass(frozen=True)
class Shot:
    """All that decides how a clean scene becomes a frame. Any scene can be taken the same way."""

    conditions: Conditions
    faults: dict[str, float]  # the strength of each, from 0 to 1
    seed: int

    def take(self, scene: Pixels) -> Pixels:
        rng = np.random.default_rng(self.seed)
        # With no exposure time, the photo stands for a frame from a camera that freezes motion.
        frame = (
            camera.photograph(scene, self.conditions, rng) if self.conditions.exposure else scene
        )
        for name, effect in _EFFECTS.items():
            if name in self.faults:
                frame = effect(frame, self.faults[name], rng)
        # Sound cameras differ too, and none of this is a fault.
        if rng.random() < 0.5:
            frame = signal_faults.with_noise(frame, log_uniform(rng, 0.7, 4), rng)
        return signal_faults.as_jpeg(frame, rng.uniform(50, 95)) if rng.random() < 0.25 else frame


def draw_shots(rng: Generator, max_speed: float) -> tuple[list[Shot], bool]:
    """A scene's three shots, and whether they differ only in speed, and not in their faults."""
    speeds = draw_speeds(rng, max_speed)
    if rng.random() < SWEPT_SHARE:
        shot = Shot(_surroundings(rng), _faults(rng, rng.random() < 0.1), _seed(rng))
        return [
            replace(shot, conditions=replace(shot.conditions, velocity=speed)) for speed in speeds
        ], True
    shots = []
    for speed in speeds:
        turning = round(rng.uniform(0, 2), 3) * (rng.random() < 0.2)
        sharp = Conditions(exposure=0, velocity=speed * (rng.random() < 0.7))
        count = rng.choice(4, p=(0.1, 0.6, 0.23, 0.07))
        shots.append(
            Shot(replace(sharp, angular_velocity=turning), _faults(rng, count), _seed(rng))
        )
    return shots, False


def with_rare_fault(shot: Shot, rng: Generator) -> Shot:
    return replace(shot, faults={str(rng.choice(list(_RARE))): round(rng.uniform(0.05, 1), 3)})


def draw_speeds(rng: Generator, max_speed: float) -> list[float]:
    """One from each third of the range. Robots often stand still, so the lowest is often 0."""
    shares = (np.arange(SPEEDS) + rng.random(SPEEDS)) / SPEEDS
    shares[0] *= rng.random() < 0.6
    return (max_speed * shares**1.5).round(3).tolist()


def draw_lighting(rng: Generator) -> Conditions:
    """Light from full down to 1/3000, with a camera whose limits vary."""
    light = 10 ** min(rng.uniform(-3.5, 0.3), 0)
    longest = camera.LONGEST_EXPOSURE / 2 ** rng.uniform(0, 2)
    return Conditions(light, *camera.auto_exposure(light, longest, 2 ** rng.uniform(0, 6)))


def _surroundings(rng: Generator) -> Conditions:
    room = log_uniform(rng, 0.03, 0.5)  # indoors, frames are bright and exposures long
    indoors = Conditions(room, *camera.auto_exposure(room, camera.LONGEST_EXPOSURE, 8))
    return replace(
        indoors if rng.random() < 0.55 else draw_lighting(rng),
        angular_velocity=round(rng.uniform(0, 2), 3) * (rng.random() < 0.2),
        full_well=2000 * 2 ** rng.uniform(0, 5),
        defocus=0.002 * 2 ** rng.uniform(0, 3.3) * (rng.random() < 0.06),
        depth=2 ** rng.uniform(-1.5, 1.2),
        sideways=math.sin(rng.uniform(0.2, math.pi / 2)),
        direction=rng.uniform(0, math.pi),
        haze=rng.uniform(0.3, 0.97) * (rng.random() < 0.1),
        glare=2 ** rng.uniform(-1, 3) * (rng.random() < 0.1),
    )


def _faults(rng: Generator, count: int) -> dict[str, float]:
    names = rng.choice(list(FAULTS), int(count), replace=False, p=_CHANCES / _CHANCES.sum())
    highest = 1.1 if count == 1 else 0.8  # some covers hide all, and a pair need not ruin all
    return {str(name): round(min(rng.uniform(0.05, highest), 1), 3) for name in names}


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**62))
