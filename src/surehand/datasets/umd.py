"""UMD part affordance (Myers et al. 2015): turntable frames, each with a MATLAB label map."""

from pathlib import Path

from surehand.arrays import Ints
from surehand.datasets.collecting import Collector
from surehand.datasets.label_maps import collect_label_maps
from surehand.errors import SurehandError
from surehand.files import read_lines

CLASSES = ("grasp", "cut", "scoop", "contain", "pound", "support", "wrap-grasp")
SPLITS = {"1": "train", "2": "test"}


def read_umd(files: list[Path], collector: Collector) -> bool:
    labels = [file for file in files if file.name.endswith("_label.mat")]
    if not labels:
        return False
    lists = [
        f for name in ("category_split.txt", "novel_split.txt") for f in files if f.name == name
    ]
    splits = {}
    for number, line in read_lines(lists[0]) if lists else []:
        words = line.split()
        if len(words) != 2 or words[0] not in SPLITS:
            raise SurehandError(f"{lists[0]}, line {number}: expected 1 or 2, then a tool's name.")
        splits[words[1]] = SPLITS[words[0]]
    entries = []
    for file in labels:
        frame = file.name.removesuffix("_label.mat")
        tool = frame.rpartition("_")[0]  # the frames of one tool look alike, so they are a group
        entries.append((splits.get(tool), file.with_name(f"{frame}_rgb.jpg"), file, tool))
    collect_label_maps(entries, _parse, CLASSES, collector)
    return True


def _parse(path: Path) -> Ints:
    from scipy.io import loadmat, matlab  # slow to import, and only this format needs it

    try:
        return loadmat(path, variable_names=["gt_label"])["gt_label"]
    except (matlab.MatReadError, NotImplementedError, OSError) as error:
        raise ValueError(f"not a MATLAB file of version 7 or earlier ({error})") from error
