"""IIT-AFF (Nguyen et al. 2017): photos in rgb/, and a text matrix of classes for each."""

from pathlib import Path

import numpy as np

from surehand.arrays import Floats
from surehand.datasets.collecting import Collector
from surehand.datasets.label_maps import collect_label_maps
from surehand.files import read_lines
from surehand.images import IMAGE_SUFFIXES

CLASSES = ("contain", "cut", "display", "engine", "grasp", "hit", "pound", "support", "w-grasp")
# Later lists win: val.txt is a subset of train_and_val.txt.
LISTS = {
    "train_and_val.txt": "train",
    "train.txt": "train",
    "val.txt": "validation",
    "test.txt": "test",
}


def read_iit_aff(files: list[Path], collector: Collector) -> bool:
    labels = {
        file.stem: file
        for file in files
        if file.parent.name == "affordances_labels" and file.suffix == ".txt"
    }
    if not labels:
        return False
    images = {
        file.stem: file
        for file in files
        if file.parent.name == "rgb" and file.suffix.lower() in IMAGE_SUFFIXES
    }
    splits = {
        Path(line).stem: split
        for name, split in LISTS.items()
        for file in files
        if file.name == name
        for _, line in read_lines(file)
    }
    entries = [
        (
            splits.get(stem),
            images.get(stem, collector.root / "rgb" / f"{stem}.jpg"),
            labels.get(stem, collector.root / "affordances_labels" / f"{stem}.txt"),
            None,
        )
        for stem in sorted({*labels, *images, *splits})
    ]
    collect_label_maps(entries, _parse, CLASSES, collector)
    return True


def _parse(path: Path) -> Floats:
    lines = read_lines(path)
    if not lines:
        raise ValueError("the file is empty")
    try:
        return np.loadtxt([line for _, line in lines], ndmin=2, comments=None)
    except ValueError as error:
        width = len(lines[0][1].split())
        for number, line in lines:
            cells = line.split()
            if len(cells) != width or not "".join(cells).isdecimal():
                raise ValueError(f"line {number} is not {width} whole numbers") from error
        raise
