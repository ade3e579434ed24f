"""`surehand benchmark`."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import surehand
from surehand.cli.options import (
    Json,
    Models,
    Samples,
    Seed,
)
from surehand.cli.terminal import show
from surehand.errors import SurehandError

MAX_IMAGES = 20


def benchmark(
    *sources: Path,
    seconds: float = 6.0,
    threads: int | None = None,
    as_json: Json = False,
    model: Models = None,
    samples: Samples = None,
    seed: Seed = 0,
) -> int:
    """Time a model on this machine.

    Args:
        sources: Images or folders of them. Without any, it draws benches.
        seconds: The time to spend in all.
        threads: The most cores to use. By default, it uses all.
    """
    import cv2
    import numpy as np

    from surehand.datasets.scenes import draw_scene
    from surehand.utils.images import images_under, read_image
    from surehand.visualization.tables import Table

    if not 0 < seconds <= 600:
        raise SurehandError(f"--seconds takes up to 600, not {seconds}.")
    segmenter, forecaster = surehand.load(model, threads), surehand.load_forecaster()
    passes = sum(segmenter.passes_per_member(samples))
    paths = [p for s in sources for p in (images_under(s) or [s])][:MAX_IMAGES]
    images = [read_image(path) for path in paths] or [draw_scene(seed).pixels for seed in range(6)]
    watcher = surehand.Watcher(segmenter, samples=samples)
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
    calls: dict[str, tuple[Callable[[Any], object], list[Any]]] = {
        f"segment, {passes} samples": (
            lambda rgb: segmenter.segment(rgb, samples, seed),
            images,
        ),
        "segment, dropout off": (lambda rgb: segmenter.segment(rgb, 1), images),
        "forecast": (forecaster.predict, images),
        "watch, on the first image": (lambda rgb: watcher.update(rgb, time.monotonic()), drifting),
    }
    figures = {name: _timed(*call, seconds / len(calls)) for name, call in calls.items()}
    height, width = images[0].shape[:2]
    if as_json:
        print(
            json.dumps(
                {"device": segmenter.device, "width": width, "height": height, "calls": figures}
            )
        )
    else:
        rows = [
            [name, *(f"{value:.1f}" for value in row.values())] for name, row in figures.items()
        ]
        kind = "images" if paths else "drawn benches"
        title = f"{len(images)} {kind} of {width}x{height}, on {segmenter.device}"
        show(Table(title, ["Call", "Mean, ms", "95th percentile", "Frames a second"], rows))
    return 0


def _timed(call: Callable[[Any], object], images: list[Any], seconds: float) -> dict[str, float]:
    import numpy as np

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
