"""Training frames without a test track: clean photos, seen through a simulated camera."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from surehand.errors import SurehandError
from surehand.forecast.collect import camera
from surehand.forecast.collect.camera import Conditions
from surehand.forecast.collect.detectors import SURE, Detector, Found, kept_score
from surehand.forecast.collect.jobs import Cells, Job, table_row
from surehand.forecast.collect.patterns import bare_surface
from surehand.forecast.collect.shots import (
    SPEEDS,
    Shot,
    draw_lighting,
    draw_shots,
    draw_speeds,
    with_rare_fault,
)
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.images import read_image, resized

PHOTO_SIDE = 640  # longer photos are scaled down to this
# An empty bench is no fault. Its loss is what things on it would lose.
BARE_SHARE = 0.04  # of scenes, which are taken again with nothing in view
SOUND_BARE_SHARE = 0.25  # of scenes, which add an empty bench in good conditions
CLUTTER_PHOTOS, MAX_PATCHES = 24, 30
RECORDED = ("light", "exposure", "defocus", "haze", "glare")

TRACK_SIZE = 240, 320  # height, width
TRACK_DISTANCES = np.arange(2.15, 0.2, -0.1)  # metres: the middle of each of 20 bins
SIGN_SIZE, SIGN_OFFSET = 0.15, 0.04  # metres: its longer side, and how far right of the track
CONTROL_TRIALS = 2
WALL, FLOOR = (205, 203, 196), (128, 120, 110)


@dataclass(frozen=True)
class Simulation:
    photos: Sequence[Path]
    detector: Detector
    scenes: int  # settings of light, air and clutter: for each photo, or for the whole track
    max_speed: float  # m/s
    seed: int
    backgrounds: Sequence[Path] = ()  # what clutter is cut from; by default, the photos

    def __post_init__(self) -> None:
        if not (1 <= self.scenes <= 1000 and 0 < self.max_speed <= 50 and self.seed >= 0):
            raise SurehandError("`scenes` takes 1 to 1000, `max_speed` up to 50, `seed` 0 or more.")

    def photo_jobs(self) -> list[Job]:
        """Each photo is the control of its own degraded copies."""
        frames = 1 + self.scenes * (SPEEDS + 2)
        return [
            Job(f"{number + 1} {path.name}", frames, partial(self._photo, number))
            for number, path in enumerate(self.photos)
        ]

    def track_jobs(self) -> list[Job]:
        """The paper's experiment: approaches to one sign, varying light, clutter and speed."""
        slowest = Conditions(velocity=0.05 * self.max_speed, sideways=0.2)
        trials = [(f"control {n + 1}", None, slowest, 0) for n in range(CONTROL_TRIALS)]
        runs: list[tuple[str, int | None, Conditions, int]] = list(trials)
        for scene in range(self.scenes):
            rng = np.random.default_rng([self.seed, scene])
            lit, patches = draw_lighting(rng), int(rng.integers(MAX_PATCHES + 1) * (scene % 3 > 0))
            for step, speed in enumerate(draw_speeds(rng, self.max_speed)):
                moving = replace(lit, velocity=max(speed, slowest.velocity), sideways=0.2)
                runs.append((f"scene {scene + 1} speed {step + 1}", scene, moving, patches))
        return [
            Job(run[0], len(TRACK_DISTANCES), partial(self._approach, number, *run))
            for number, run in enumerate(runs)
        ]

    def _photo(self, number: int) -> Iterator[Cells]:
        path = self.photos[number]
        clean, group = _read(path), f"{number + 1} {path.name}"
        expected = [each for each in self.detector(clean) if each.score >= SURE]
        if not expected:
            return

        def row(
            trial: str,
            shot: Shot,
            frame: Pixels,
            confidence: float,
            scene: str = "",
            patches: int = 0,
        ) -> Cells:
            names = {"trial": f"{group} {trial}", "control": int(trial == "clean"), "group": group}
            cells = names | {"scene": scene, "distance": 0} | _cells(shot.conditions, patches)
            faults = " ".join(f"{name}={strength}" for name, strength in shot.faults.items())
            return table_row(cells | {"simulated_faults": faults}, frame, confidence)

        baseline, boxes = kept_score(expected, expected), np.array([e.box for e in expected])
        sound = Shot(Conditions(exposure=0), {}, number)
        yield row("clean", sound, clean, baseline)
        for scene in range(self.scenes):
            rng = np.random.default_rng([self.seed, number, scene])
            shots, swept = draw_shots(rng, self.max_speed)
            patches = int(rng.integers(1, MAX_PATCHES + 1) * (rng.random() < 0.12))
            view = camera.cluttered(clean, boxes, patches, self._clutter, rng)
            bare = (
                bare_surface(clean.shape, rng)
                if rng.random() < BARE_SHARE * (not patches)
                else None
            )
            for step, shot in enumerate(shots):
                trial, name = f"{scene + 1}.{step + 1}", str(scene + 1) * swept
                frame = shot.take(view)
                confidence = kept_score(self.detector(frame), expected)
                yield row(trial, shot, frame, confidence, name, patches)
                if bare is not None:
                    yield row(f"{trial} bare", shot, shot.take(bare), confidence)
            # Most of a robot's frames are sound. Without some, every view would be suspect.
            speed = shots[rng.integers(SPEEDS)].conditions.velocity
            shot = Shot(Conditions(exposure=0, velocity=speed), {}, shots[0].seed + 1)
            for kind, each in {"sound": shot, "rare": with_rare_fault(shot, rng)}.items():
                frame = each.take(clean)
                confidence = kept_score(self.detector(frame), expected)
                yield row(f"{scene + 1} {kind}", each, frame, confidence)
            if rng.random() < SOUND_BARE_SHARE:
                yield row(
                    f"{scene + 1} bare", shot, shot.take(bare_surface(clean.shape, rng)), baseline
                )

    def _approach(
        self, number: int, trial: str, scene: int | None, conditions: Conditions, patches: int
    ) -> Iterator[Cells]:
        height, width = TRACK_SIZE
        room = np.empty((height, width, 3), np.uint8)
        room[:], room[height * 2 // 3 :] = WALL, FLOOR
        layout = np.random.default_rng([self.seed, scene or 0, 1])
        room = camera.cluttered(room, np.zeros((0, 4)), patches, self._clutter, layout)
        rng, (name, sign) = np.random.default_rng([self.seed, number, 2]), self._sign
        cells = {
            "trial": trial,
            "control": int(scene is None),
            "scene": "" if scene is None else scene + 1,
        }
        for distance in TRACK_DISTANCES.tolist():
            view, box = _track_view(room, sign, distance)
            # The wheels shake the camera across the view, in a direction that keeps changing.
            now = replace(conditions, depth=distance, direction=rng.uniform(0, math.pi))
            frame = camera.photograph(view, now, rng)
            confidence = kept_score(self.detector(frame), [Found(name, 1, box)])
            place = {"distance": round(distance, 2)}
            yield table_row(cells | place | _cells(now, patches), frame, confidence)

    @cached_property
    def _clutter(self) -> list[Pixels]:
        return _some_of(self.backgrounds or self.photos)

    @cached_property
    def _sign(self) -> tuple[str, Pixels]:
        """The name and pixels of the largest, squarest object that the detector is sure of."""
        found = [(each, rgb) for rgb in _some_of(self.photos) for each in self.detector(rgb)]
        sizes = [
            (each.score >= SURE) * min(each.box[2:] - each.box[:2]) * each.score**8
            for each, _ in found
        ]
        if not any(size >= 1 for size in sizes):
            raise SurehandError("The detector finds no sign in the photos. Check `target`.")
        best, rgb = found[int(np.argmax(sizes))]
        x1, y1, x2, y2 = np.round(best.box).astype(int).clip(0)
        return best.name, rgb[y1:y2, x1:x2]


def _read(path: Path) -> Pixels:
    rgb = read_image(path)
    return resized(rgb, min(PHOTO_SIDE / max(rgb.shape), 1))


def _some_of(paths: Sequence[Path]) -> list[Pixels]:
    return [_read(path) for path in paths[:: -(-len(paths) // CLUTTER_PHOTOS)]]


def _cells(conditions: Conditions, patches: int) -> Cells:
    """The speeds, and what was simulated. `fit` never reads the `simulated_` columns."""
    simulated = {name: getattr(conditions, name) for name in RECORDED}
    return {
        "velocity": conditions.velocity,
        "angular_velocity": conditions.angular_velocity,
        **{f"simulated_{name}": round(value, 5) for name, value in simulated.items()},
        "simulated_clutter": patches,
    }


def _track_view(room: Pixels, sign: Pixels, distance: float) -> tuple[Pixels, Floats]:
    """The room with the sign on its pole, `distance` metres away, and the sign's box."""
    height, width = TRACK_SIZE
    nearness = (TRACK_DISTANCES[0] + 2) / (distance + 2)  # the wall is 2 m behind the sign
    placing = cv2.getRotationMatrix2D((width / 2, height / 2), 0, nearness)
    view = cv2.warpAffine(room, placing, (width, height))
    per_metre = camera.FOCAL_LENGTH * width / distance
    card = resized(sign, SIGN_SIZE * per_metre / max(sign.shape[:2]))
    middle = round(width / 2 + SIGN_OFFSET * per_metre)
    left, top = middle - card.shape[1] // 2, (height - card.shape[0]) // 2
    right, bottom = left + card.shape[1], top + card.shape[0]
    pole = max(round(0.005 * per_metre), 1)
    view[bottom : bottom + round(0.15 * per_metre), middle - pole : middle + pole] = 90
    view[top:bottom, left:right] = card
    return view, np.array([left, top, right, bottom], float)
