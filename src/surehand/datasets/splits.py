"""Tells from the names of files and folders which split their photos are in."""

import re
from collections.abc import Collection
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
# What exporters put around a split's name, as in `instances_val2017` or `coco_train_v2`.
FILLERS = re.compile(r"instances?|annotations?|coco|labels?|images?|data|dataset|set|split|v")


class Strength(IntEnum):
    NONE = 0
    INSIDE = 1  # test_bench
    LAST = 2  # tools_test
    ALONE = 3  # instances_test2017


class SplitHint(NamedTuple):
    """What a name says of a split, and how plainly."""

    split: str | None
    strength: Strength = Strength.ALONE
    name: str = ""


def split_hint(*names: str) -> SplitHint:
    """The plainest hint among the names along a path, and of equals the innermost."""
    hints = map(_hint_of, reversed(names))
    return max(hints, key=lambda hint: hint.strength, default=SplitHint(None, Strength.NONE))


def folder_hint(file: Path, root: Path) -> SplitHint:
    """The hint of the folders between `root` and a file below it."""
    return split_hint(*file.parent.relative_to(root).parts)


def accepted_splits(hints: Collection[SplitHint]) -> dict[SplitHint, str | None]:
    """A name that says more than its split counts only where the data is in fact divided."""
    splits = {hint.split for hint in hints}
    if len(splits - {None}) > 1:
        needed = Strength.INSIDE
    else:
        needed = Strength.LAST if None in splits else Strength.ALONE
    return {hint: hint.split if hint.strength >= needed else None for hint in hints}


def _hint_of(name: str) -> SplitHint:
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if not FILLERS.fullmatch(word)]
    splits = [SPLIT_WORDS.get(word.removesuffix("set")) for word in words]
    named = set(splits) - {None}
    if len(named) != 1:
        return SplitHint(None, Strength.NONE)
    strength = Strength.ALONE if all(splits) else Strength.LAST if splits[-1] else Strength.INSIDE
    return SplitHint(named.pop(), strength, name)
