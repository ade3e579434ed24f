"""Tells a data set's format from its files, and says what was found."""

import os
from collections import Counter
from pathlib import Path

from surehand.datasets.coco import read_coco
from surehand.datasets.collector import Collector
from surehand.datasets.label_maps import read_iit_aff, read_umd
from surehand.datasets.labelme import read_labelme
from surehand.datasets.photos import Dataset
from surehand.datasets.yolo import read_yolo
from surehand.errors import SurehandError
from surehand.utils.files import files_under

# Each reader takes the files that are its own, and says whether there were any.
READERS = {
    "IIT-AFF": read_iit_aff,
    "UMD": read_umd,
    "YOLO-seg": read_yolo,
    "COCO": read_coco,
    "labelme": read_labelme,
}
MAX_NOTES = 8


def read_dataset(path: str | os.PathLike[str], exif: bool = True) -> Dataset:
    """Reads the labels in a folder, a COCO file or a YOLO data.yaml. Pixels stay on disk.

    Without `exif`, photos are not turned as their EXIF tags say.
    """
    path = Path(path)
    if not path.exists():
        raise SurehandError(f"{path}: no such file or folder. Give the data set's folder.")
    root, files = (path, files_under(path)) if path.is_dir() else (path.parent, [path])
    for format, reader in READERS.items():
        collector = Collector(root, exif)
        if reader(files, collector):
            return collector.dataset(format)
    if any(file.suffix == ".sm" for file in files):
        raise SurehandError(
            f"{path} is AffordanceNet's repack, whose .sm masks are pickles and unsafe to load. "
            "Use the native archive, IIT_Affordances_2017, which has affordances_labels/."
        )
    raise SurehandError(
        f"Found no labels in {path}. Expected a COCO JSON file, YOLO's data.yaml, labelme JSON "
        "files, IIT-AFF's affordances_labels/ or UMD's *_label.mat files."
    )


def describe(data: Dataset) -> str:
    lines = [f"{data.root}: {data.format} format"]
    for split, photos in data.splits.items():
        counts = Counter(part.label for photo in photos for part in photo.parts)
        classes = ", ".join(f"{name} {counts[k]}" for k, name in enumerate(data.class_names) if k)
        empty = sum(not photo.parts for photo in photos)
        lines.append(f"  {split}: {len(photos)} photos, {empty} without parts. Parts: {classes}")
        if crowds := sum(len(photo.crowds) for photo in photos):
            lines.append(f"  {split}: {crowds} crowd regions, which are ignored")
    return "\n".join(lines + skip_notes(data))


def skip_notes(data: Dataset) -> list[str]:
    """The first few things skipped for each reason, and how many more there were."""
    by_reason: dict[str, list[str]] = {}
    for note in data.skipped:
        what, _, reason = note.rpartition(": ")
        by_reason.setdefault(reason, []).append(what)
    lines = []
    for reason, items in by_reason.items():
        lines.append(f"  Skipped {len(items)}, as {reason}:")
        lines += [f"    {item}" for item in items[:MAX_NOTES]]
        lines += [f"    and {len(items) - MAX_NOTES} more"] * (len(items) > MAX_NOTES)
    return lines
