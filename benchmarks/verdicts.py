"""The share of frames that are `ok` under camera faults and in sound scenes, and steady grasps.

It takes about two minutes of one core.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import clips
import numpy as np
from common import data_folder
from faults import Trial

import surehand
from surehand.datasets import read_dataset
from surehand.forecast.collect.detectors import open_detector
from surehand.visualization.tables import Table

FPS, CLIPS = 10, 30
JUMP = 20  # pixels
FORECASTER = surehand.load_forecaster()


def share_ok(streams: Iterable[list[np.ndarray]], skip: int = 0, step: float = 1 / FPS) -> str:
    """Each stream is seen by a new monitor, at an unknown speed. `skip` frames warm it up."""
    verdicts = []
    for frames in streams:
        monitor = surehand.CameraMonitor(FORECASTER)
        verdicts += [monitor.update(f, n * step).verdict for n, f in enumerate(frames)][skip:]
    return f"{verdicts.count('ok') / len(verdicts):.0%}"


def faults(photos: list[np.ndarray], rng: np.random.Generator) -> Table:
    detector, rows = open_detector(), []
    trials = [trial for photo in photos if (trial := Trial(photo, detector)).expected]
    for name, fault in clips.EVERYDAY_FAULTS.items():
        frames = [clips.filmed(fault(trial.rgb, rng), 1, rng) for trial in trials]
        lost = np.mean([t.loss(f[0])[0] for t, f in zip(trials, frames, strict=True)])
        rows.append([name, f"{lost:.2f}", share_ok(frames)])
    streams = [clips.filmed(photo, 8, rng) for photo in photos[::3]]
    for name, stuck in clips.STUCK_STREAMS.items():
        rows.append([name, "-", share_ok((live + stuck(live) for live in streams), skip=8)])
    rows.append(["Stamps run backwards", "-", share_ok(streams, skip=1, step=-1 / FPS)])
    return Table("Camera faults", ["Fault", "Confidence lost", "ok"], rows)


def sound_scenes(data: Path, sets: dict[str, list[np.ndarray]], rng: np.random.Generator) -> Table:
    labelled = read_dataset(data / "tools/test").for_scoring()[1][::2]

    def tables(low: int, high: int) -> Iterable[np.ndarray]:
        return (clips.table(np.full(3, rng.uniform(low, high)), rng) for _ in range(CLIPS))

    stills = sets | {
        "Everyday photos": clips.photos_in(data / "backgrounds/test"),
        "Tools on a coloured mat": (clips.on_mat(photo, rng) for photo in labelled),
        "Empty white table": tables(215, 250),
        "Empty black table": tables(20, 45),
        "Empty belt": (clips.belt(rng) for _ in range(CLIPS)),
    }
    streams = {
        **{name: (clips.filmed(rgb, 2, rng) for rgb in each) for name, each in stills.items()},
        "A still bench in H.264": (clips.compressed(rgb, 30, rng) for rgb in sets["Tools"][::4]),
        "A simulator at rest": ([clips.simulated(photo, rng)] * 4 for photo in labelled),
        "A street, from a car": [[frame.rgb for frame in surehand.open_source(data / "drive")]],
    }
    return Table("Sound scenes", ["Scene", "ok"], [[n, share_ok(s)] for n, s in streams.items()])


def steadiness(photos: list[np.ndarray], rng: np.random.Generator) -> str:
    model, jumps = surehand.load(), []
    for photo in photos:
        watcher = surehand.Watcher(model, FORECASTER)
        frames = enumerate(clips.filmed(photo, 30, rng, sigma=3))
        offers = [watcher.update(frame, n / FPS, 0).grasps[:1] for n, frame in frames]
        points = [grasps[0].point for grasps in offers if grasps]
        jumps += [math.dist(a, b) > JUMP for a, b in pairwise(points)]
    return f"In still scenes the best grasp jumped in {sum(jumps)} of {len(jumps)} frames."


if __name__ == "__main__":
    folder, generator = data_folder(__doc__), np.random.default_rng(0)
    by_set = clips.photo_sets(folder)
    every = [photo for photos in by_set.values() for photo in photos]
    print(sound_scenes(folder, by_set, generator), faults(every[::3], generator), sep="\n\n")
    print(steadiness(every[::7], generator))
