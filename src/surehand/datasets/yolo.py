"""YOLO-seg: one text file of polygons for each image, with a data.yaml or a classes.txt."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from surehand.datasets.collector import Collector, plain_id
from surehand.datasets.splits import SPLIT_WORDS, SplitHint, folder_hint, split_hint
from surehand.datasets.yolo_rows import RowReader
from surehand.errors import SurehandError, briefly, reading
from surehand.utils.files import files_under, read_bytes, read_json, read_lines
from surehand.utils.images import images_under
from surehand.utils.names import class_name, name_key

MAX_YAML_BYTES = 2_000_000
MAX_YAML_DEPTH = 32
NULLS = ("", "~", "null", "Null", "NULL", "None")
CLASS_LISTS = ("classes.txt", "obj.names")  # of Label Studio and labelImg, and of Darknet
OTHER_TASKS = {
    "detect": "object detection",
    "pose": "pose estimation",
    "obb": "oriented boxes (OBB)",
    "classify": "classification",
}


def read_yolo(files: list[Path], collector: Collector) -> None:
    """Reads each data set that a YAML file describes, or else that has a list of classes."""
    homes: list[Path] = []
    settings = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    for path in sorted(settings, key=lambda file: (len(file.parts), file.stem.lower() != "data")):
        if (content := _dataset_settings(path, collector)) is None:
            continue
        if any(path.is_relative_to(home) for home in homes):
            collector.skipped.append(f"{path}: another YAML file describes this folder")
            continue
        homes.append(path.parent)
        with reading(path):
            _read_described(path, content, collector)
    for path in (file for file in files if file.name.lower() in CLASS_LISTS):
        folders = path.parent.relative_to(collector.root).parts
        inside = [name.lower() for name in folders].index("labels") if _in_labels(folders) else None
        home = collector.root.joinpath(*folders[:inside])
        if not any(home.is_relative_to(other) for other in homes):
            with reading(path):
                homes += [home] * _read_listed(path, home, collector)


def _in_labels(folders: tuple[str, ...]) -> bool:
    return "labels" in map(str.lower, folders)


def _dataset_settings(path: Path, collector: Collector) -> dict[str, Any] | None:
    """The content of a YAML file, unless it is for something else, such as a camera."""
    try:
        content = _read_yaml(path)
    except SurehandError as error:
        if path.stem.lower() in ("data", "dataset") or _mentions_names(path):
            raise
        collector.notes.append(f"Passed over {path}, which names no classes. {error}")
        return None
    if not isinstance(content, dict):
        return None
    content = {name_key(key): value for key, value in content.items() if value not in NULLS}
    has_classes, has_splits = bool(content.keys() & {"names", "nc"}), bool(_places(content))
    if has_classes and has_splits:
        return content
    if (has_classes or has_splits) and (path.parent / "labels").is_dir():
        missing = "a train, val or test entry that names its images" if has_classes else "names"
        collector.skipped.append(f"{path}: it needs {missing}")
    return None


def _mentions_names(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.search(rb"(?m)^names\b", file.read(MAX_YAML_BYTES)))


def _read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class named `no`, `on` or `007` keeps its name."""
    content, depth = read_bytes(path, MAX_YAML_BYTES), 0
    try:
        for event in yaml.parse(content, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise SurehandError(
                    f"{path} is nested too deeply, past the limit of {MAX_YAML_DEPTH} levels."
                )
        return yaml.load(content, yaml.BaseLoader)
    except yaml.reader.ReaderError as error:
        raise SurehandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except yaml.YAMLError as error:
        hint = " It has no-break spaces; use plain ones." * ("\xa0".encode() in content)
        raise SurehandError(f"{path} is not valid YAML ({briefly(error)}).{hint}") from error


def _places(content: dict[str, Any]) -> dict[str, Any]:
    """The entries that name images. CVAT writes `batch1: batch1.txt` for a subset of any name."""
    usual = {word: content[word] for word in SPLIT_WORDS if content.get(word)}
    lists = {k: v for k, v in content.items() if isinstance(v, str) and name_key(v) == f"{k}.txt"}
    return usual | lists


def _read_described(path: Path, content: dict[str, Any], collector: Collector) -> None:
    task = "pose" if "kpt_shape" in content else content.get("task")
    if task in OTHER_TASKS:
        raise SurehandError(
            f"{path} describes a YOLO data set for {OTHER_TASKS[task]}. "
            "Export it for instance segmentation, with polygons."
        )
    images: list[tuple[Path, SplitHint]] = []
    homes = (path.parent, collector.root)
    for word, places in _places(content).items():
        for place in places if isinstance(places, list) else [places]:
            if not isinstance(place, str) or not isinstance(content.get("path", ""), str):
                raise ValueError(f"path and {word} must name folders or lists of images")
            found = _images(homes, content.get("path", "."), place)
            if not found:
                collector.skipped.append(f"{path}, {word} at {place}: the split has no images")
            images += [(image, split_hint(word)) for image in found]
    _read_images(path, images, RowReader(_names(content), task == "segment", collector), collector)


def _names(content: dict[str, Any]) -> dict[int, str]:
    count = plain_id(content["nc"]) if "nc" in content else None
    if isinstance(count, str):
        raise ValueError(f"nc is {count!r}, not a whole number")
    if "names" not in content:
        raise ValueError("it needs names, a list of its classes")
    declared = content["names"]
    if not isinstance(declared, dict | list):
        raise ValueError("names must be a list, or a map from numbers to names")
    pairs = declared.items() if isinstance(declared, dict) else enumerate(declared)
    names = {int(number): class_name(name) for number, name in pairs}
    if count not in (None, len(names)):
        raise ValueError(f"nc is {count}, but names has {len(names)} classes")
    return names


def _read_listed(path: Path, home: Path, collector: Collector) -> bool:
    """Reads the images under `home`, if any has YOLO labels. Folder names give the splits."""
    finder, photos = _LabelFinder(), images_under(home)
    folders = {image.parent for image in photos if finder.find(image)}
    if not folders:
        return False
    notes = path.with_name("notes.json")  # Label Studio's ids need not follow its list
    if (
        notes.is_file()
        and isinstance(content := read_json(notes), dict)
        and "categories" in content
    ):
        names = {int(each["id"]): class_name(each["name"]) for each in content["categories"]}
    else:
        lines = read_lines(path)
        if not lines:
            raise ValueError("it names no classes")
        if lines[-1][0] - lines[0][0] >= len(lines):
            raise ValueError("a blank line among its names leaves their numbers in doubt")
        names = {number: class_name(line) for number, (_, line) in enumerate(lines)}
    images = [(x, folder_hint(x, collector.root)) for x in photos if x.parent in folders]
    _read_images(path, images, RowReader(names, False, collector), collector)
    return True


def _read_images(
    path: Path, images: list[tuple[Path, SplitHint]], rows: RowReader, collector: Collector
) -> None:
    collector.begin("YOLO-seg", rows.names)
    finder, used, bare = _LabelFinder(), set(), []
    for image, hint in images:
        if file := finder.find(image):
            used.add(file)
        elif collector.partly_labelled:
            continue
        if photo := collector.photo(image):
            labels = rows.read(file, photo.size) if file else []
            collector.add(replace(photo, categories=rows.names), labels, file or path, hint)
            bare += [] if file else [image]
    rows.check_task(path)
    if bare and not used:
        raise SurehandError(
            f"No image of {path} has a label file. For {bare[0]}, that would be "
            f"{_label_folder(bare[0].parent) / bare[0].stem}.txt."
        )
    if bare:
        collector.notes.append(
            f"{len(bare)} of the images of {path} have no label file, such as {bare[0]}. "
            "As in YOLO, they count as having no parts."
        )
    for folder in sorted({file.parent for file in used if _in_labels(file.parent.parts)}):
        collector.skipped += [
            f"{file}: no listed image has its name"
            for file in files_under(folder)
            if file.parent == folder and file.suffix.lower() == ".txt"
            if file not in used and file.name.lower() not in CLASS_LISTS
        ]


def _images(homes: tuple[Path, ...], base: str, place: str) -> list[Path]:
    """The images of a folder, or those that a text file lists."""
    written, top = (Path(PureWindowsPath(text).as_posix()) for text in (place, base))
    near = Path(written.as_posix().removeprefix("../"))  # Roboflow climbs one level too far
    usual = (homes[0] / near, homes[0] / top / written, homes[0] / written)
    path = _existing(*usual) or _existing(*_tails(top / written, homes))
    if path is None:
        return []
    if path.is_dir():
        return images_under(path)
    listed = (Path(PureWindowsPath(line).as_posix()) for _, line in read_lines(path))
    homes = (path.parent, *homes)
    return [
        _existing(path.parent / image) or _existing(*_tails(image, homes)) or path.parent / image
        for image in listed
    ]


def _tails(path: Path, homes: tuple[Path, ...]) -> Iterator[Path]:
    """Ever shorter ends of a path under each home: it may be from another machine, or have
    CVAT's `data/` before it. A split's own folder is never dropped."""
    parts = path.parts
    for start in range(bool(path.anchor), len(parts)):
        if start and parts[start - 1].lower() in SPLIT_WORDS and len(parts) - start < 3:
            return
        yield from (home.joinpath(*parts[start:]) for home in homes if parts[start] != "..")


def _existing(*paths: Path) -> Path | None:
    return next(filter(os.path.exists, paths), None)


def _label_folder(folder: Path) -> Path:
    """The last folder named `images` becomes `labels`."""
    names = list(folder.parts)
    for place in reversed(range(len(names))):
        if names[place].lower() == "images":
            options = (Path(*names[:place], x, *names[place + 1 :]) for x in ("labels", "Labels"))
            return _existing(*options) or Path(*names[:place], "labels", *names[place + 1 :])
    return folder


class _LabelFinder:
    """An image's labels are in `labels/`, or else beside it, whatever the case of their name."""

    def __init__(self) -> None:
        self._files_for = cache(self._list)

    def find(self, image: Path) -> Path | None:
        files = self._files_for(image.parent)
        return files.get(f"{image.stem}.txt") or files.get(name_key(f"{image.stem}.txt"))

    def _list(self, folder: Path) -> dict[str, Path]:
        files = [file for own in (folder, _label_folder(folder)) for file in own.glob("*")]
        return {name_key(file.name): file for file in files} | {file.name: file for file in files}
