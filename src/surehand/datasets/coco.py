"""COCO instance files, as Roboflow, CVAT, Label Studio, COCO Annotator and others export them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from surehand.datasets.collector import (
    BOX_ONLY,
    MAX_PARTS,
    Collector,
    Label,
    check_limit,
    object_number,
    plain_id,
    shared_end,
)
from surehand.datasets.polygons import segmentation_rle
from surehand.datasets.splits import SplitHint, Strength, folder_hint, split_hint
from surehand.errors import SurehandError, reading
from surehand.utils.images import images_under
from surehand.utils.names import class_name, name_key

# The files that the official layout keeps beside `instances_*.json`, for the same photos.
OTHER_TASKS = re.compile(r"(person_keypoints|captions|stuff|panoptic|image_info|labels)_.+")
FLAGS = {"0": False, "false": False, "": False, "none": False, "1": True, "true": True}

Annotations = list[tuple[str, dict[str, Any]]]  # each with its source

OWN_INFO = {"contributor": "surehand"}  # marks files whose crowd regions need no explaining


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and len(content.keys() & {"images", "annotations"}) > (
        "categories" not in content
    )


def is_for_another_task(path: Path) -> bool:
    """Told by name, since these files are large."""
    return bool(OTHER_TASKS.fullmatch(path.stem)) and any(path.parent.glob("instances_*.json"))


def read_coco(path: Path, content: dict[str, Any], collector: Collector) -> None:
    if reason := _other_task(content):
        collector.skipped.append(f"{path}: {reason}")
        return
    names = _categories(path, content["categories"])
    collector.begin("COCO", names)
    images = {plain_id(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    by_image: dict[int | str, Annotations] = defaultdict(list)
    for place, annotation in enumerate(content["annotations"], 1):
        source = f"{path}, annotation {annotation.get('id', f'number {place}')}"
        with reading(source):
            if (image_id := plain_id(annotation["image_id"])) not in images:
                raise ValueError(f"there is no image with id {annotation['image_id']!r}")
            if plain_id(annotation["category_id"]) not in names:
                raise ValueError(f"there is no category with id {annotation['category_id']!r}")
            by_image[image_id].append((source, annotation))

    hint = split_hint(*path.parent.relative_to(collector.root).parts, path.stem)
    finder = _ImageFinder(path, collector.root, hint, images.values())
    exporter, flagged = _crowd_flag_exporter(content), 0
    for image_id, image in images.items():
        if collector.partly_labelled and not by_image[image_id]:
            continue
        with reading(f"{path}, image {image_id}"):
            check_limit(len(by_image[image_id]), MAX_PARTS, "annotations")
            # Label Studio and CVAT write null or 0 for a photo that they could not open.
            height, width = (int(float(image.get(side) or 0)) for side in ("height", "width"))
            photo = collector.photo(finder.find(image), (height, width) if width else None)
        if photo is None:
            continue
        labels = _labels(by_image[image_id], names, photo.size, exporter is not None, collector)
        flagged += sum(_is_set(annotation, "iscrowd") for _, annotation in by_image[image_id])
        group = None if image.get("group") is None else str(plain_id(image["group"]))
        photo = replace(photo, group=group, image_id=image_id, categories=names)
        collector.add(photo, labels, path, hint)
    if flagged and content.get("info") != OWN_INFO:
        meaning = "They are regions to ignore. Set iscrowd to 0 on any that are parts."
        if exporter:
            meaning = f"{exporter} sets it on every run-length mask, so they are read as parts."
        collector.notes.append(f"{path} has iscrowd on {flagged} of its masks. {meaning}")


def _other_task(content: dict[str, Any]) -> str | None:
    """Why a COCO file holds no instances, if that is so."""
    if "annotations" not in content:
        return "it lists images, and has no annotations"
    first: dict[str, Any] = next(iter(content["annotations"]), {})
    if "caption" in first:
        return "it holds captions, not masks"
    if "segments_info" in first:
        return "it holds panoptic labels, not instances"
    return None


def _categories(path: Path, categories: list[dict[str, Any]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for place, category in enumerate(categories, 1):
        with reading(f"{path}, category number {place}"):
            number, name = plain_id(category["id"]), class_name(category["name"])
        if not isinstance(number, int):
            raise ValueError(f"the id of category {name} is {number!r}, not a whole number")
        if names.setdefault(number, name) != name:
            raise ValueError(f"categories {names[number]} and {name} both have id {number}")
    return names


def _crowd_flag_exporter(content: dict[str, Any]) -> str | None:
    """The tool that wrote the file, if it is one that uses `iscrowd` to mean "not a polygon"."""
    attributes = (annotation.get("attributes") for annotation in content["annotations"])
    if any(isinstance(each, dict) and "occluded" in each for each in attributes):
        return "CVAT"
    if {each.get("supercategory") for each in content["categories"]} == {"common-objects"}:
        return "supervision"
    if any("darwin_url" in image for image in content["images"]):
        return "V7 Darwin"
    return None


def _is_set(fields: dict[str, Any], name: str) -> bool:
    written = str(fields.get(name)).strip().lower().removesuffix(".0")
    if written not in FLAGS:
        raise ValueError(f"{name} is {fields[name]!r}, not 0 or 1")
    return FLAGS[written]


def _labels(
    annotations: Annotations,
    names: dict[int, str],
    size: tuple[int, int],
    crowd_means_rle: bool,
    collector: Collector,
) -> list[Label]:
    labels = []
    for source, annotation in annotations:
        with reading(source):
            segmentation = annotation.get("segmentation")
            rle, short_rings = segmentation_rle(segmentation, size)
            is_crowd = _is_set(annotation, "iscrowd")
            if crowd_means_rle and isinstance(segmentation, dict):
                is_crowd = False
            is_crowd |= _is_set(annotation, "ignore")
            number = int(plain_id(annotation["category_id"]))
            object_id = object_number(annotation.get("object_id"))
        collector.skipped += [f"{source}: a ring has under three points"] * short_rings
        if rle is not None:
            labels.append(Label(names[number], rle, source, number, object_id, is_crowd))
        elif not short_rings:
            reason = BOX_ONLY if annotation.get("bbox") else "it has no mask"
            collector.skipped.append(f"{source}: {reason}")
    return labels


class _ImageFinder:
    """Looks where exporters put images, and then anywhere in the data set by name."""

    def __init__(
        self, file: Path, root: Path, hint: SplitHint, images: Iterable[dict[str, Any]]
    ) -> None:
        self.folder, self.hint = file.parent, hint
        nested = self.folder.resolve().name.lower().startswith(("annotation", "label"))
        self.top = self.folder.resolve().parent if nested else self.folder
        self.root = root
        subset, inner = file.stem.removeprefix("instances_"), self.top / "images"
        self.usual = (self.folder, inner / subset, self.top / subset, inner, self.top)
        self.namesakes = Counter(keys[-1] for keys in {_keys(_written(x)) for x in images})

    def find(self, image: dict[str, Any]) -> Path:
        """Where the image is, or else where it should have been."""
        written = _written(image)
        for folder in self.usual:
            if os.path.isfile(folder / written):  # noqa: PTH113, see `Collector.photo`
                return folder / written
        keys = _keys(written)
        matches = self._near.get(keys[-1]) or self._anywhere.get(keys[-1], [])
        # Where the file lists cam1/a.jpg and cam2/a.jpg, the name alone proves nothing.
        needed = 2 if self.namesakes[keys[-1]] > 1 else 1
        shared = {path: shared_end(_keys(path), keys) for path in matches}
        most = max([needed, *shared.values()])
        best = [path for path in matches if shared[path] == most]
        if len(best) > 1:
            raise SurehandError(
                f"The image {written} could be {best[0]} or {best[1]}. "
                "Put its folder in its file_name."
            )
        return best[0] if best else self.folder / written

    @cached_property
    def _near(self) -> dict[str, list[Path]]:
        return self._by_name(self.top)

    @cached_property
    def _anywhere(self) -> dict[str, list[Path]]:
        """In the whole data set, but not in a folder that has JSON labels of its own."""
        found = self._by_name(self.root)
        folders = {path.parent for paths in found.values() for path in paths}
        taken = {
            folder
            for folder in folders
            if any(any((self.root / x).glob("*.json")) for x in self._steps_to(folder))
        }
        return {key: [x for x in paths if x.parent not in taken] for key, paths in found.items()}

    def _steps_to(self, folder: Path) -> list[Path]:
        relative = folder.relative_to(self.root)
        return [relative, *relative.parents][:-1]

    def _by_name(self, folder: Path) -> dict[str, list[Path]]:
        """Without the images that lie in another split's folder."""
        by_name = defaultdict(list)
        for path in images_under(folder):
            own = folder_hint(path, folder)
            plain = min(own.strength, self.hint.strength) >= Strength.LAST
            if not plain or own.split == self.hint.split:
                by_name[_keys(path)[-1]].append(path)
        return by_name


def _written(image: dict[str, Any]) -> Path:
    """COCO Annotator keeps an image's folder only in `path`, and LVIS has only an address."""
    name = str(image.get("file_name") or image.get("coco_url") or image["file_name"])
    whole = str(image.get("path", "")).replace("\\", "/")
    return Path(PureWindowsPath(whole if whole.endswith(f"/{name}") else name).as_posix())


def _keys(path: Path) -> tuple[str, ...]:
    """A path's names, whatever their case, accents and URL escapes."""
    return tuple(name_key(name) for name in unquote(path.as_posix()).split("/"))
