"""What to label next: labelme drafts of the photos that would teach the most.

A draft counts as labels only once a person has changed it, or has ticked its `checked` flag.
"""

import hashlib
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surehand.datasets import LabelledImage
from surehand.datasets.drafts import labelme_content, labelme_shapes
from surehand.errors import reading
from surehand.utils.arrays import Floats
from surehand.utils.files import read_json, write_json

if TYPE_CHECKING:
    from surehand.teaching.teacher import Lesson

MAX_DRAFTS = 10
CHECKED, AS_WRITTEN = "checked", "surehandDraft"  # labelme keeps both when it saves


def sort_drafts(folder: Path) -> tuple[list[Path], list[Path]]:
    """The labelme files in `folder` that a person has corrected, and those that still wait."""
    corrected, waiting = list[Path](), list[Path]()
    for path in sorted(folder.glob("[!.]*.json")):
        content = read_json(path)
        with reading(path):
            is_checked = (content.get("flags") or {}).get(CHECKED)
            is_changed = content.get(AS_WRITTEN) != _digest(content["shapes"])
        (corrected if is_checked or is_changed else waiting).append(path)
    return corrected, waiting


def most_useful(lessons: Sequence[Lesson], known: Sequence[Floats], count: int) -> list[Lesson]:
    """The most doubtful lessons that look unlike each other, and unlike the `known` appearances."""
    if not lessons:
        return []
    appearances = np.array([lesson.appearance for lesson in lessons])
    distances = 1 - (appearances @ np.transpose(known)).max(1)
    doubts, chosen = np.array([lesson.doubt for lesson in lessons]) + 0.05, list[int]()
    for _ in range(min(count, len(lessons))):
        worth = doubts * distances
        worth[chosen] = -np.inf
        chosen.append(int(worth.argmax()))
        distances = np.minimum(distances, 1 - appearances @ appearances[chosen[-1]])
    return [lessons[index] for index in chosen]


def write_draft(photo: LabelledImage, class_names: Sequence[str], folder: Path) -> None:
    """Puts a copy of the photo and its draft into `folder`. No file there is ever replaced."""
    image = folder / photo.path.name
    if image.with_suffix(".json").exists():
        return
    shapes = []
    groups, repeats = dict[tuple[int | None, int], int](), Counter[tuple[int | None, int]]()
    for part in photo.parts:
        # A group is an object, but two shapes of one class in a group would be read as one part.
        repeats[part.object_id, part.label] += 1
        key = part.object_id, repeats[part.object_id, part.label]
        number = groups.setdefault(key, len(groups) + 1)
        (rows, columns), mask = part.window()
        corner = columns.start, rows.start
        shapes += labelme_shapes(mask, class_names[part.label], number, corner=corner)[0]
    folder.mkdir(parents=True, exist_ok=True)
    if not image.exists():
        shutil.copyfile(photo.path, image)
    marks = {"flags": {CHECKED: False}, AS_WRITTEN: _digest(shapes)}
    content = labelme_content(shapes, image, photo.size, folder) | marks
    write_json(image.with_suffix(".json"), content)


def _digest(shapes: list[dict[str, Any]]) -> str:
    """The same however a file was saved: labelme turns whole numbers into floats."""
    drawn = [(shape["label"], np.array(shape["points"], float).tolist()) for shape in shapes]
    return hashlib.sha256(repr(drawn).encode()).hexdigest()[:16]
