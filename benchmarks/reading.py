"""Time and memory for label files, tables and detections of the usual size, and of ten times that.

Each case runs in a process of its own. Time is processor time after the imports, and memory is the
whole process's peak (Linux). Cases past a limit show how quickly they are refused.
"""

import base64
import json
import logging
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image
from tabulate import tabulate

import surehand

Work = Callable[[], object]
PHOTO = (4000, 3000)


def ring(points: int, centre: np.ndarray, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return (centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])).round(2)


def labels(format: str, rings: list[np.ndarray], folder: Path) -> Work:
    """One photo of 12 megapixels with these polygons."""
    Image.new("RGB", PHOTO).save(folder / "a.jpg")
    if format == "labelme":
        shapes = [{"label": "grasp", "points": points.tolist()} for points in rings]
        # labelme embeds the photo by default, saved again at its own quality.
        Image.new("RGB", PHOTO).save(folder / "copy", "JPEG", quality=50)
        copy = base64.b64encode((folder / "copy").read_bytes()).decode()
        content = {"imagePath": "a.jpg", "imageData": copy, "shapes": shapes}
        (folder / "a.json").write_text(json.dumps(content))
    elif format == "YOLO":
        rows = (" ".join(f"{x:.6f}" for x in (0, *(points / PHOTO).flat)) for points in rings)
        (folder / "a.txt").write_text("\n".join(rows))
        (folder / "classes.txt").write_text("grasp")
    else:
        content = {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "categories": [{"id": 1, "name": "grasp"}],
            "annotations": [
                {"image_id": 1, "category_id": 1, "segmentation": [points.ravel().tolist()]}
                for points in rings
            ],
        }
        (folder / "labels.json").write_text(json.dumps(content))
    return partial(surehand.read_dataset, folder)


def shapes(count: int, folder: Path) -> Work:
    centres = np.random.default_rng(0).uniform(300, 2700, (count, 2))
    return labels("labelme", [ring(40, centre, 250) for centre in centres], folder)


def outline(format: str, points: int, folder: Path) -> Work:
    return labels(format, [ring(points, np.array([2000, 1500]), 1400)], folder)


def scribble(folder: Path) -> Work:
    return labels("COCO", [np.random.default_rng(0).uniform(0, 3000, (100_000, 2))], folder)


def nested(folder: Path) -> Work:
    (folder / "data.yaml").write_text("names: " + "[" * 100_000)
    return partial(surehand.read_dataset, folder)


def detections(classes: int, parts: int, _: Path) -> Work:
    """24 passes, each with a class vector and a 28x28 mask for each part."""
    rng = np.random.default_rng(0)
    corners, labels = rng.uniform(0, 400, (parts, 2)), rng.integers(1, classes + 1, parts)
    vectors = np.full((parts, classes + 1), 0.1 / classes, np.float32)
    vectors[np.arange(parts), labels] = 0.9
    mask = np.pad(np.full((20, 20), 0.9, np.float32), 4)
    passes = [
        [
            surehand.Detection(np.append(corner, corner + 70) + rng.normal(0, 1, 4), mask, vector)
            for corner, vector in zip(corners, vectors, strict=True)
        ]
        for _ in range(24)
    ]
    return partial(surehand.merge, passes, image_size=(480, 640))


def one_detection(label: int, _: Path) -> Work:
    found = surehand.Detection((0, 0, 9, 9), np.ones((9, 9)), label=label, score=0.9)
    return partial(surehand.merge, [[found]])


def table(megabytes: float, separator: str, folder: Path) -> Work:
    from surehand.forecast.table import read_rows

    rng = np.random.default_rng(0)
    with (folder / "table.csv").open("w") as file:
        header = "trial,control,distance,contrast,edge_length,brightness,velocity,confidence\n"
        file.write(header.replace(",", separator))
        trial = 0
        while file.tell() < megabytes * 1e6:
            for values in rng.random((200, 6)).round(4).tolist():
                line = ",".join(map(str, (f"run{trial}", int(trial == 0), *values))) + "\n"
                file.write(line if separator == "," else line.replace(",", ";").replace(".", ","))
            trial += 1
    return partial(read_rows, folder / "table.csv")


CASES: dict[str, Callable[[Path], Work]] = {
    **{f"labelme, 12 MP, {count} shapes": partial(shapes, count) for count in (15, 150, 1500)},
    **{
        f"{format}, an outline of {points:,} points": partial(outline, format, points)
        for format in ("COCO", "labelme", "YOLO")
        for points in (10_000, 100_000)
    },
    "COCO, a scribble of 100,000 points": scribble,
    "YAML nested 100,000 deep": nested,
    **{
        f"merge, {classes:,} classes, 24 x {parts} detections": partial(detections, classes, parts)
        for classes, parts in ((120, 100), (1203, 100), (120, 1000))
    },
    **{f"merge, label {label:,}": partial(one_detection, label) for label in (21_000, 10**9)},
    "Table of 1.2 MB": partial(table, 1.2, ","),
    "Table of 12 MB": partial(table, 12, ","),
    "Table of 12 MB, decimal commas": partial(table, 12, ";"),
}


def measure(name: str) -> tuple[str, str, str, str]:
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        work, outcome = CASES[name](Path(folder)), "read"
        start = time.process_time()
        try:
            work()
        except surehand.SurehandError:
            outcome = "refused"
        seconds = time.process_time() - start
    status = Path("/proc/self/status").read_text()
    kibibytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    return name, outcome, f"{seconds:.2f}", f"{kibibytes * 1024 / 1e6:.0f}"


def in_own_process(name: str) -> tuple[str, str, str, str]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, name).result()


if __name__ == "__main__":
    rows = [in_own_process(name) for name in CASES]
    print(tabulate(rows, ["Input", "Outcome", "Seconds", "Peak MB"], "github"))
