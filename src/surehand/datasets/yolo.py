"""YOLO-seg: a data.yaml, and one text file of polygons for each image."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
import yaml

from surehand.datasets.collector import SPLIT_WORDS, Collector
from surehand.datasets.photos import Rle, encode_mask
from surehand.errors import SurehandError, reading
from surehand.utils.files import read_lines
from surehand.utils.images import images_under
from surehand.utils.names import class_name

OVERSHOOT = 0.05  # coordinates this far outside 0..1 are clipped; further is an error


def read_yolo(files: list[Path], collector: Collector) -> bool:
    candidates = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    for path in sorted(candidates, key=lambda file: file.stem != "data"):
        try:
            content = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise SurehandError(f"{path} is not valid YAML. {error}") from error
        if isinstance(content, dict) and "names" in content:
            with reading(path):
                _read_splits(path, content, collector)
            return True
    return False


def _read_splits(path: Path, content: dict[str, Any], collector: Collector) -> None:
    declared = content["names"]
    if not isinstance(declared, dict | list):
        raise ValueError("names must be a list, or a map from numbers to names")
    pairs = declared.items() if isinstance(declared, dict) else enumerate(declared)
    names = {int(number): class_name(name) for number, name in pairs}
    for number, name in names.items():
        collector.declare(name, number)
    if not any(map(content.get, SPLIT_WORDS)):
        raise ValueError("it needs a train, val or test entry that names a folder of images")
    taken: set[Path] = set()
    for word, split in SPLIT_WORDS.items():
        places = content.get(word) or []
        for place in places if isinstance(places, list) else [places]:
            images = _images(path.parent, str(content.get("path") or "."), place)
            if not images:
                collector.skipped.append(f"{path}, {word} at {place}: the split has no images")
            for image in images:
                if image.resolve() in taken:  # `val` often just repeats `train`
                    collector.skipped.append(f"{image}, in {word}: it is in an earlier split")
                elif photo := collector.photo(image):
                    taken.add(image.resolve())
                    collector.add(
                        split, photo, _parts(_labels_of(image), photo.size, names, collector)
                    )


def _images(folder: Path, base: str, place: str) -> list[Path]:
    """Roboflow's paths climb one level too far, so the nearer reading is tried first."""
    written = PureWindowsPath(place).as_posix()
    near = written.removeprefix("../")
    for path in (folder / near, folder / base / written, folder / written):
        if path.is_dir():
            return images_under(path)
        if path.is_file():
            return [path.parent / line for _, line in read_lines(path)]
    return []


def _labels_of(image: Path) -> Path:
    """The last folder named `images` becomes `labels`; without one, labels lie beside images."""
    folders = list(image.parent.parts)
    if "images" in folders:
        folders[len(folders) - 1 - folders[::-1].index("images")] = "labels"
    return Path(*folders, f"{image.stem}.txt")


def _parts(
    path: Path, size: tuple[int, int], names: dict[int, str], collector: Collector
) -> Iterator[tuple[str, Rle, str]]:
    for number, line in read_lines(path) if path.is_file() else []:  # no file means no parts
        source = f"{path}, line {number}"
        with reading(source):
            label, *values = map(float, line.split())
            if label not in names:
                raise ValueError(f"class {label:g} is not one of {sorted(names)}")
            if len(values) == 4:
                collector.skipped.append(f"{source}: it is a box, not a polygon")
                continue
            if len(values) < 6 or len(values) % 2:
                raise ValueError(f"expected three or more x y pairs, not {len(values)} numbers")
            points = np.reshape(values, (-1, 2))
            if not (abs(points - 0.5) <= 0.5 + OVERSHOOT).all():
                raise ValueError("coordinates must be shares of the image in 0..1, not pixels")
        # As YOLO trainers do, fill up to the pixels that the points lie in. The small step keeps
        # a point that was rounded down in print from falling into the pixel before.
        corners = (points * size[::-1] + 0.05).clip(0, np.subtract(size[::-1], 1)).astype(np.int32)
        mask = np.zeros(size, np.uint8)
        cv2.fillPoly(mask, [corners], (1,))
        yield names[int(label)], encode_mask(mask > 0), source
