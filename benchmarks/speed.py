"""Times the calls that a robot makes against YOLO26n-seg."""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from common import against, cores, data_folder
from sequences import FPS, moving, still
from trials import shrunk

import surehand
from surehand.datasets import read_dataset
from surehand.inference.live_engine import SQUEEZE
from surehand.utils.images import images_under, network_input, read_image
from surehand.visualization.tables import Table


def peer_session(folder: Path, size: tuple[int, int]) -> onnxruntime.InferenceSession:
    """YOLO26n-seg from its yaml, with random weights, by its makers' own export."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics import YOLO

    peer = YOLO("yolo26n-seg.yaml")
    peer.model.pt_path = str(folder / f"peer-{size[1]}.pt")  # the export is written beside it
    with redirect_stdout(sys.stderr):
        path = peer.export(format="onnx", imgsz=size)
    options = onnxruntime.SessionOptions()
    # Random weights can give denormal numbers, which would slow the peer unfairly.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def jittered_passes(rng: np.random.Generator) -> list[list[surehand.Detection]]:
    """24 passes of 5 parts in a 640x480 frame. Every detection has its own box and mask."""
    corners, sides = rng.uniform(0, (400, 260), (5, 2)), rng.uniform(70, 220, (5, 2))
    radii = np.hypot(*np.mgrid[-13.5:14, -13.5:14])
    return [
        [
            surehand.Detection(
                box + rng.normal(0, 2, 4),
                1 / (1 + np.exp(radii - 11 + rng.normal(0, 0.5, radii.shape))),
                rng.dirichlet(1 + 40 * np.eye(6)[1 + part % 3]),
            )
            for part, box in enumerate(np.hstack([corners, corners + sides]))
        ]
        for _ in range(24)
    ]


def main(data: Path, scratch: Path) -> None:
    labelled = read_dataset(data / "tools/test").for_scoring()[1]
    photos, model, peer = (
        [photo.pixels() for photo in labelled],
        surehand.load(),
        peer_session(scratch, (480, 640)),
    )
    frames = [
        {"images": (rgb.transpose(2, 0, 1)[None] / 255).astype("f4", order="C")}
        for rgb in photos[:12]
    ]

    own_input = network_input(photos[0], model.config.input_size, SQUEEZE)[0]
    small_peer = peer_session(scratch, own_input.shape[:2])
    small_frame = {"images": (own_input.transpose(2, 0, 1)[None] / 255).astype("f4", order="C")}
    household = [read_image(path) for path in images_under(data / "household/val")]
    far = [shrunk(photo, 4)[1] for photo in labelled[::3]]

    def segmenting(images: list[np.ndarray], samples: int = 24) -> list[partial]:
        return [partial(model.segment, rgb, samples) for rgb in images]

    def streaming(sequences: list[list[np.ndarray]]) -> list[Callable[[], object]]:
        watcher, clock = surehand.Watcher(model), itertools.count()
        return [
            lambda rgb=rgb: watcher.update(rgb, next(clock) / FPS, 0.3, 0.1)
            for sequence in sequences
            for rgb in sequence
        ]

    def overlapped(sequences: list[list[np.ndarray]]) -> list[partial]:
        """Each call takes one report from an endless recording, which reads ahead."""
        frames = enumerate(itertools.cycle(itertools.chain(*sequences)))
        recording = (surehand.Frame(rgb, n / FPS, 0.3, 0.1) for n, rgb in frames)
        return [partial(next, surehand.Watcher(model).watch(recording))] * sum(map(len, sequences))

    def forecasting(size: tuple[int, int]) -> list[partial]:
        return [partial(forecaster.predict, cv2.resize(rgb, size), 0.5) for rgb in photos[::2]]

    forecaster = surehand.load_forecaster()
    merges = [jittered_passes(np.random.default_rng(seed)) for seed in range(20)]
    crowded = sorted(labelled, key=lambda photo: -len(photo.parts))[: len(labelled) // 10]
    sequences = [[rgb for rgb, _ in moving(photo, n)] for n, photo in enumerate(labelled[::12])]
    benches = [still(rgb, 12, 0) for rgb in photos[::15]]
    passes = [partial(peer.run, None, frame) for frame in frames]
    times = against(
        passes,
        {
            "YOLO26n-seg, bare forward pass": passes,
            "the same, at surehand's input size": [partial(small_peer.run, None, small_frame)] * 30,
            "segment, 24 samples": segmenting(photos),
            "the same, on the most crowded tenth": segmenting([p.pixels() for p in crowded]),
            "the same, on far tools": segmenting(far),
            "the same, on household photos": segmenting(household),
            "segment, dropout off": segmenting(photos, 1),
            "merge, 24 passes of 5 parts": [
                partial(surehand.merge, each, image_size=(480, 640)) for each in merges
            ],
            "forecast": forecasting((640, 480)),
            "forecast, 1920x1080": forecasting((1920, 1080)),
            "Watcher.update, on a still bench": streaming(benches),
            "Watcher.watch, on the same": overlapped(benches),
            "segment, on moving sequences": segmenting(list(itertools.chain(*sequences))),
            "Watcher.update, on those": streaming(sequences),
            "Watcher.watch, on those": overlapped(sequences),
        },
        rounds=3,
    )
    rows = []
    for name, (ms, ratios) in times.items():
        figures = ratios.mean(), np.quantile(ratios, 0.95), ratios.max()
        rows.append([name, f"{ms.mean():.1f}", *(f"{figure:.3f}" for figure in figures)])
    header = ["Call", "Mean, ms", "Mean, x peer", "95th percentile, x peer", "Worst, x peer"]
    print(Table(f"Calls, on {cores()} cores", header, rows), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(data_folder(__doc__), Path(folder))
