"""Times every call and command on small and large input, to show how the cost grows."""

import itertools
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import Calls, data_folder, in_turns, process
from PIL import Image
from sequences import FPS, still

import surehand
from surehand.datasets.scenes import draw_scene
from surehand.utils.images import images_under, read_image
from surehand.visualization.tables import Table

model, forecaster = surehand.load(), surehand.load_forecaster()


def many_parts() -> np.ndarray:
    """As many small tools as the model can still make out."""
    tiles = [draw_scene(seed, (120, 320), tools=6).pixels for seed in range(8)]
    return np.vstack([np.hstack(tiles[row : row + 2]) for row in range(0, 8, 2)])


def streamed(update: Callable[..., object], images: list[np.ndarray]) -> Calls:
    """Each image twice, a grey level apart, so that the camera does not count as frozen."""
    clock = itertools.count()
    frames = [cv2.add(rgb, (level,) * 3) for rgb in images for level in (0, 1)]
    return [lambda rgb=rgb: update(rgb, next(clock) / FPS) for rgb in frames]


def calls(photos: list[np.ndarray]) -> Table:
    cases = {
        f"{w}x{h}": ([cv2.resize(p, (w, h)) for p in photos], 24)
        for w, h in ((320, 240), (640, 480), (1920, 1080), (4000, 3000))
    }
    cases |= {"1 sample": (photos, 1), "128 samples": (photos, 128)}
    cases |= {
        "blank": ([np.full_like(photos[0], 128)] * 5, 24),
        "crowded": ([many_parts()] * 5, 24),
    }
    rows = []
    for name, (images, samples) in cases.items():
        results = [model.segment(rgb, samples) for rgb in images]
        watcher, monitor = surehand.Watcher(model, samples=samples), surehand.CameraMonitor()
        height, width = images[0].shape[:2]
        table = np.full((height, width), 600, np.uint16), (width, width, width / 2, height / 2)
        times = in_turns(
            {
                "segment": [partial(model.segment, rgb, samples) for rgb in images],
                "grasps": [partial(model.grasps, seen) for seen in results],
                "with depth": [partial(model.grasps, seen, None, *table) for seen in results],
                "label_map": [seen.label_map for seen in results],
                "variance_maps": [seen.variance_maps for seen in results],
                "draw": [
                    partial(surehand.draw, *pair) for pair in zip(images, results, strict=True)
                ],
                "forecast": [partial(forecaster.predict, rgb) for rgb in images],
                "monitor": streamed(monitor.update, images),
                "watch": streamed(watcher.update, images),
            },
            rounds=1,
        )
        parts = np.mean([len(seen) for seen in results])
        rows.append([name, f"{parts:.0f}", *(f"{ms.mean():.1f}" for ms in times.values())])
    return Table("Calls, in ms", ["Input", "Parts", *times], rows)


def pan(path: Path, rgb: np.ndarray, size: tuple[int, int], count: int) -> Path:
    """A video of 30 frames a second, which drifts across one photo."""
    wide = cv2.resize(rgb[..., ::-1], (size[0] + count, size[1]))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for number in range(count):
        writer.write(wide[:, number : number + size[0]].copy())
    writer.release()
    return path


def commands(paths: list[Path], drive: Path, scratch: Path) -> Table:
    def folder(name: str, files: list[Path], count: int) -> Path:
        (scratch / name).mkdir()
        for number in range(count):
            shutil.copy(files[number % len(files)], scratch / name / f"{number}.jpg")
        return scratch / name

    rgb = read_image(paths[0])
    Image.fromarray(cv2.resize(rgb, (4000, 3000))).save(scratch / "large.jpg")
    bench = [scratch / f"bench{number}.jpg" for number in range(20)]
    for path, frame in zip(bench, still(cv2.resize(rgb, (320, 240)), 20, 0), strict=True):
        Image.fromarray(frame).save(path, quality=95)
    thousand, table = folder("thousand", paths, 1000), scratch / "table.csv"
    video = pan(scratch / "pan.mp4", rgb, (1920, 1080), 150)
    runs = {
        "--help": ["--help"],
        "demo": ["demo"],
        "segment, one photo": ["segment", paths[0]],
        "segment, 12 megapixels": ["segment", scratch / "large.jpg"],
        f"segment, {len(paths)} photos": ["segment", paths[0].parent],
        "segment --no-pictures, 1,000 photos": ["segment", thousand, "--no-pictures"],
        "segment, 5 s of 1080p video": ["segment", video],
        "forecast predict, one photo": ["forecast", "predict", paths[0]],
        "forecast predict, 1,000 photos": ["forecast", "predict", thousand],
        "forecast collect, 42 photos": ["forecast", "collect", *paths[:42], "--out", table],
        "forecast fit, on that table": ["forecast", "fit", table],
        f"calibrate, {len(paths)} photos": ["calibrate", paths[0].parent],
        f"evaluate, {len(paths)} photos": ["evaluate", paths[0].parent],
        "watch, that video": ["watch", video],
        "watch --no-video, the same": ["watch", video, "--no-video"],
        "watch, the bag `drive`": ["watch", drive],
        "watch --no-segment, the same": ["watch", drive, "--no-segment"],
        "watch, 1,000 frames": ["watch", folder("short", bench, 1000), "--uncertain", 10],
        "watch, 3,000 frames": ["watch", folder("long", bench, 3000), "--uncertain", 10],
    }
    rows = []
    for number, (name, command) in enumerate(runs.items()):
        writes = {"demo", "segment", "fit", "calibrate", "watch"} & set(command)
        wall, memory, _ = process(
            *command, *(["--out", scratch / f"out{number}"] if writes else [])
        )
        rows.append([name, f"{wall:.2f}", f"{memory:.0f}"])
        if "--no-pictures" in command:
            bare = in_turns({"": [partial(model.segment, read_image(path)) for path in paths]})[""]
            rows[-1][1] += f" ({bare.mean() / wall:.0%} of the bare call's rate)"
    return Table("Commands, as whole processes", ["Command", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    data = data_folder(__doc__)
    files = images_under(data / "tools/test")
    print(calls([read_image(path) for path in files[::9]]), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        print(commands(files, data / "drive", Path(temporary)))
