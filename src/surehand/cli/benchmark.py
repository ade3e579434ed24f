"""`surehand benchmark`."""

import json
import time
from argparse import Namespace
from collections.abc import Callable

import cv2
import numpy as np

from surehand.datasets.scenes import draw_scene
from surehand.errors import SurehandError
from surehand.forecast.forecaster import load_forecaster
from surehand.loading import load
from surehand.streaming.watcher import Watcher
from surehand.utils.arrays import Pixels
from surehand.utils.images import images_under, read_image
from surehand.visualization.tables import Table

MAX_IMAGES = 20


def run(arguments: Namespace) -> int:
    if not 0 < arguments.seconds <= 600:
        raise SurehandError(f"--seconds takes up to 600, not {arguments.seconds}.")
    model, forecaster = load(arguments.model, arguments.threads), load_forecaster()
    samples = sum(model.passes_per_member(arguments.samples))
    paths = [p for s in arguments.sources for p in (images_under(s) or [s])][:MAX_IMAGES]
    images = [read_image(path) for path in paths] or [draw_scene(seed).pixels for seed in range(6)]
    watcher = Watcher(model, samples=arguments.samples)
    # A stream: one view that drifts a little from frame to frame.
    drifting = [
        cv2.warpAffine(
            images[0],
            np.array([[1.0, 0, x], [0, 1, 0]]),
            images[0].shape[1::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        for x in range(8)
    ]
    calls: dict[str, tuple[Callable[[Pixels], object], list[Pixels]]] = {
        f"segment, {samples} samples": (
            lambda rgb: model.segment(rgb, arguments.samples, arguments.seed),
            images,
        ),
        "segment, dropout off": (lambda rgb: model.segment(rgb, 1), images),
        "forecast": (forecaster.predict, images),
        "watch, on the first image": (lambda rgb: watcher.update(rgb, time.monotonic()), drifting),
    }
    figures = {name: _timed(*call, arguments.seconds / len(calls)) for name, call in calls.items()}
    height, width = images[0].shape[:2]
    if arguments.json:
        print(
            json.dumps({"device": model.device, "width": width, "height": height, "calls": figures})
        )
    else:
        rows = [
            [name, *(f"{value:.1f}" for value in row.values())] for name, row in figures.items()
        ]
        kind = "images" if paths else "drawn benches"
        title = f"{len(images)} {kind} of {width}x{height}, on {model.device}"
        print(Table(title, ["Call", "Mean, ms", "95th percentile", "Frames a second"], rows))
    return 0


def _timed(
    call: Callable[[Pixels], object], images: list[Pixels], seconds: float
) -> dict[str, float]:
    call(images[-1])  # the first call allocates
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        call(images[len(times) % len(images)])
        times.append(time.perf_counter() - start)
    mean = float(np.mean(times))
    return {
        "mean_ms": 1000 * mean,
        "p95_ms": 1000 * float(np.quantile(times, 0.95)),
        "fps": 1 / mean,
    }
