"""Finds the labels in a folder, whatever their format, and says what was found."""

import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from surehand.datasets.coco import is_coco, is_for_another_task, read_coco
from surehand.datasets.collector import Collector
from surehand.datasets.label_maps import read_iit_aff, read_umd
from surehand.datasets.labelme import is_labelme, read_labelme
from surehand.datasets.photos import Dataset
from surehand.datasets.splits import split_hint
from surehand.datasets.yolo import read_yolo
from surehand.errors import SurehandError, reading
from surehand.utils.arguments import checks_arguments
from surehand.utils.distributed import rank
from surehand.utils.files import files_under, read_json
from surehand.utils.images import IMAGE_SUFFIXES, is_photo
from surehand.utils.names import name_key

log = logging.getLogger(__name__)

MAX_NOTES = 8  # shown of each kind
LABEL_KEYS = re.compile(rb'"(shapes|imagePath|imageData|annotations|images|categories|licenses)"')
LABEL_NAMES = re.compile("annotation|instances|coco|label|result", re.IGNORECASE)
# Labels that cannot be read, by a pattern for their paths, and what to do about them.
UNREAD_FORMATS = {
    r"\.sm$": "It is AffordanceNet's repack, whose .sm masks are pickles and unsafe to load. "
    "Use the native archive, IIT_Affordances_2017, which has affordances_labels/.",
    r"(^|/)labels/.*\.txt$": "YOLO labels need their images, and a data.yaml or classes.txt "
    "that names the classes.",
    r"\.xml$": "XML labels, as from CVAT or Pascal VOC, are not read. Export them as COCO.",
    r"project-\d+-at-.*\.json$": "Label Studio's own JSON is not read. Export it as COCO or YOLO.",
    r"\.(zip|tar|tgz|tar\.gz)$": "If the labels are in an archive, unpack it first.",
}


@checks_arguments
def read_dataset(
    path: str | os.PathLike[str], exif: bool = True, *, partly_labelled: bool = False
) -> Dataset:
    """Reads labels in any known format, and logs what it leaves out. Pixels stay on disk.

    Args:
        path: A folder, a COCO or labelme file, or a YOLO data.yaml.
        exif: Whether photos are turned as their EXIF tags say.
        partly_labelled: Whether some photos are still to be labelled. A YOLO image without a label
            file, or a COCO image without annotations, is then `unlabelled` and not a photo
            without parts, and labelled photos outside the splits are for training.

    Returns:
        The photos by split, with their classes.
    """
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110, as `Path.exists` raises on too long a name
        raise SurehandError(f"{path}: no such file or folder. Give the data set's folder.")
    root, files = (path, files_under(path)) if path.is_dir() else (path.parent, [path])
    collector = Collector(root, exif, partly_labelled)
    # These two keep depth images and the like beside their photos.
    has_other_images = read_iit_aff(files, collector) | read_umd(files, collector)
    read_yolo(files, collector)
    _read_json_files(files, collector)
    if not collector.formats:
        raise _no_labels(path, files, collector)
    data = collector.dataset()
    if not has_other_images:
        others = (file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)
        unlabelled = (file for file in others if os.path.realpath(file) not in collector.labelled)
        data = replace(data, unlabelled=list(filter(is_photo, unlabelled)))
    if lines := _notes(data, with_unlabelled=not partly_labelled):
        log.warning("%s", "\n".join([f"In {path}:", *lines]))
    return data


@checks_arguments
def describe(data: Dataset, notes: bool = True) -> str:
    """A few lines on the photos and parts of each split and, with `notes`, on what was left out."""
    lines = [f"{data.root}: {data.format} format"]
    for split, photos in data.splits.items():
        counts = Counter(part.label for photo in photos for part in photo.parts)
        classes = ", ".join(f"{name} {counts[k]}" for k, name in enumerate(data.class_names) if k)
        empty = sum(not photo.parts for photo in photos)
        lines.append(f"  {split}: {len(photos)} photos, {empty} without parts. Parts: {classes}")
        if crowds := sum(len(photo.crowds) for photo in photos):
            lines.append(f"  {split}: {crowds} crowd regions, which are ignored")
    return "\n".join(lines + (_notes(data) if notes else []))


def _read_json_files(files: list[Path], collector: Collector) -> None:
    by_stem, by_place = defaultdict(list), defaultdict(list)
    for file in files:
        if file.suffix.lower() in IMAGE_SUFFIXES:
            by_stem[name_key(file.stem)].append(file)
            by_place[file.parent, name_key(file.stem)].append(file)
    photo_folders = {folder for folder, _ in by_place}
    paths = [file for file in files if file.suffix.lower() == ".json"]
    for path in tqdm(paths, "Reading labels", delay=2, leave=False, disable=rank() > 0 or None):
        if len(files) > 1 and is_for_another_task(path):
            collector.skipped.append(f"{path}: it is for another COCO task")
            continue
        stem = name_key(path.stem)
        # Only a folder of labels alone has its photos elsewhere.
        namesakes = by_place[path.parent, stem] if path.parent in photo_folders else by_stem[stem]
        content = _json_or_none(path, len(files) == 1 or bool(namesakes), collector)
        with reading(path):
            if is_labelme(content):
                read_labelme(path, content, namesakes, collector)
            elif is_coco(content):
                read_coco(path, content, collector)


def _json_or_none(path: Path, is_expected: bool, collector: Collector) -> Any:
    """A damaged file is an error if it may hold labels. Other programs' files are passed over."""
    try:
        return read_json(path)
    except SurehandError:
        if is_expected or LABEL_NAMES.search(path.stem) or split_hint(path.stem).split:
            raise
        if not path.is_file():
            raise
        with path.open("rb") as file:
            if LABEL_KEYS.search(file.read(2**20)):
                raise
        collector.skipped.append(f"{path}: it is not valid JSON, and shows no sign of labels")
        return None


def _no_labels(path: Path, files: list[Path], collector: Collector) -> SurehandError:
    names = [file.relative_to(collector.root).as_posix() for file in files]
    hints = [
        hint
        for pattern, hint in UNREAD_FORMATS.items()
        if any(re.search(pattern, name, re.IGNORECASE) for name in names)
    ]
    causes = [f"{note}." for note in collector.skipped[:1]] + collector.notes[:1] + hints[:1]
    expected = (
        "Expected a COCO JSON file, YOLO's data.yaml or classes.txt, labelme JSON files, "
        "IIT-AFF's affordances_labels/ or UMD's *_label.mat files."
    )
    return SurehandError(" ".join([f"Found no labels in {path}.", *causes, expected]))


def _notes(data: Dataset, with_unlabelled: bool = True) -> list[str]:
    """The first few things skipped for each reason, and then the other notes."""
    by_reason = defaultdict(list)
    for note in data.skipped:
        what, _, reason = note.rpartition(": ")
        by_reason[reason].append(what)
    if data.unlabelled and with_unlabelled:
        by_reason["the photo has no labels"] = [str(path) for path in data.unlabelled]
    lines = []
    for reason, items in by_reason.items():
        lines += [f"  Skipped {len(items)}, as {reason}:", *_first_few(items, "    ")]
    return lines + _first_few(data.notes, "  ")


def _first_few(items: list[str], indent: str) -> list[str]:
    more = [f"and {len(items) - MAX_NOTES} more"] if items[MAX_NOTES:] else []
    return [indent + item for item in items[:MAX_NOTES] + more]
