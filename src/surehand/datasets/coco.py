"""COCO instance files, as Roboflow, CVAT and others export them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surehand.datasets.collector import Collector, split_named_by
from surehand.datasets.photos import Rle, as_text
from surehand.errors import reading
from surehand.utils.files import read_json
from surehand.utils.images import images_under
from surehand.utils.names import class_name


def read_coco(files: list[Path], collector: Collector) -> bool:
    found = False
    for path in (file for file in files if file.suffix.lower() == ".json"):
        content = read_json(path)
        if isinstance(content, dict) and "shapes" in content and not found:
            return False  # labelme, whose many files need not be parsed twice
        if isinstance(content, dict) and "images" in content and "categories" in content:
            with reading(path):
                _read_file(path, content, collector)
            found = True
    return found


def segmentation_rle(value: Any, size: tuple[int, int]) -> tuple[Rle | None, int]:
    """Polygons, list RLE or string RLE as one mask, and how many rings were too short to use."""
    if isinstance(value, dict):
        if tuple(value["size"]) != size:
            raise ValueError(f"its mask has size {value['size']}, but the image {list(size)}")
        is_text = isinstance(value["counts"], str)
        runs = _runs(value["counts"]) if is_text else value["counts"]
        # pycocotools trusts the runs, and reads or writes out of bounds if they are wrong.
        if sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("its run lengths do not add up to the image")
        return as_text(coco_mask.frPyObjects({"size": size, "counts": runs}, *size)), 0
    rings = [np.array(ring, float).reshape(-1, 2) for ring in value or []]
    if not all((abs(ring) <= 4 * max(size)).all() for ring in rings):
        raise ValueError("its polygon has a point that is no number, or far outside the image")
    usable = [ring.ravel().tolist() for ring in rings if len(ring) >= 3]
    rle = as_text(coco_mask.merge(coco_mask.frPyObjects(usable, *size))) if usable else None
    return rle, len(rings) - len(usable)


def _runs(text: str) -> list[int]:
    """A COCO string's run lengths: signed, 5 bits a character, and relative from the fourth on."""
    runs: list[int] = []
    value = shift = 0
    for character in text.encode("ascii"):
        code = character - 48
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32 or shift > 35:
            value -= (1 << shift) * bool(code & 16)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _read_file(path: Path, content: dict[str, Any], collector: Collector) -> None:
    names = {category["id"]: class_name(category["name"]) for category in content["categories"]}
    for category_id, name in names.items():
        collector.declare(name, int(category_id))
    by_image = defaultdict(list)
    image_ids = {image["id"] for image in content["images"]}
    if len(image_ids) < len(content["images"]):
        raise ValueError("two images have the same id")
    for place, annotation in enumerate(content.get("annotations", [])):
        source = f"{path}, annotation {annotation.get('id', f'number {place + 1}')}"
        with reading(source):
            if annotation["image_id"] not in image_ids:
                raise ValueError(f"there is no image with id {annotation['image_id']!r}")
            if annotation["category_id"] not in names:
                raise ValueError(f"there is no category with id {annotation['category_id']!r}")
            by_image[annotation["image_id"]].append((source, annotation))

    split, finder = split_named_by(path.relative_to(collector.root)), _ImageFinder(path)
    for image in content["images"]:
        with reading(f"{path}, image {image['id']}"):
            size = int(image["height"]), int(image["width"])
            photo = collector.photo(finder.find(image["file_name"]), size)
        if photo is None:
            continue
        parts, crowds = [], []
        for source, annotation in by_image[image["id"]]:
            with reading(source):
                rle, short_rings = segmentation_rle(annotation.get("segmentation"), size)
            collector.skipped += [f"{source}: a ring has under three points"] * short_rings
            if rle is None:
                collector.skipped.append(f"{source}: it has no mask")
            elif annotation.get("iscrowd"):
                crowds.append(rle)
            else:
                parts.append((names[annotation["category_id"]], rle, source))
        group = None if image.get("group") is None else str(image["group"])
        photo = replace(photo, crowds=tuple(crowds), group=group, image_id=image["id"])
        collector.add(split, photo, parts)


class _ImageFinder:
    """Images lie beside their JSON file, or in some folder next to its `annotations` folder."""

    def __init__(self, annotations: Path) -> None:
        self.folder, self.subset = annotations.parent, annotations.stem.removeprefix("instances_")
        nested = self.folder.resolve().name.lower().startswith("annotation")
        self.top = self.folder.resolve().parent if nested else self.folder
        self._by_name: dict[str, list[Path]] | None = None

    def find(self, file_name: str) -> Path:
        relative = Path(PureWindowsPath(file_name).as_posix())
        images = self.top / "images"
        for folder in (self.folder, images / self.subset, self.top / self.subset, images, self.top):
            if (folder / relative).is_file():
                return folder / relative
        if self._by_name is None:
            self._by_name = defaultdict(list)
            for path in images_under(self.top):
                self._by_name[path.name.casefold()].append(path)
        matches = self._by_name.get(relative.name.casefold(), [])
        if len(matches) > 1:
            raise ValueError(f"{file_name} could be {matches[0]} or {matches[1]}")
        return matches[0] if matches else self.folder / relative
