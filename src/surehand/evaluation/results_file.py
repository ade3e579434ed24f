"""Observations as other tools read them: COCO results entries, and labelme drafts."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from surehand.datasets.drafts import labelme_content, labelme_shapes
from surehand.datasets.photos import encode_window
from surehand.grasping.grasps import Grasp
from surehand.structures.observations import Observations


def result_entries(
    seen: Observations,
    grasps: Sequence[Grasp],
    image_id: int,
    file_name: str,
    category_ids: Sequence[int],
) -> list[dict[str, Any]]:
    """One COCO results entry for each part, with its uncertainty and grasp in extra keys."""
    entries, by_part = [], {grasp.part: grasp.as_dict() for grasp in grasps}
    for part, row in enumerate(seen.as_rows()):
        x1, y1, x2, y2 = row.pop("box")
        entries.append(
            {
                "image_id": image_id,
                "file_name": file_name,
                "category_id": category_ids[seen.labels[part] - 1],
                "category_name": row.pop("name"),
                "bbox": [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)],
                "segmentation": encode_window(
                    seen.maps[part].mask, seen.maps[part].region, seen.image_size
                ),
                **row,
                "grasp": by_part.get(part),
            }
        )
    return entries


def as_labelme(seen: Observations, image: Path, folder: Path) -> tuple[dict[str, Any], int]:
    """The content of a labelme file to be kept in `folder`, and how many holes it fills in."""
    shapes, holes, taken = [], 0, set()
    spare_groups = count(int(seen.objects.max(initial=0)) + 2)
    parts = zip(seen.maps, seen.names, seen.scores, seen.objects.tolist(), strict=True)
    for maps, name, score, whole in parts:
        # A group is an object. But two parts of one class in a group would be read back as one.
        group = next(spare_groups) if (name, whole) in taken else whole + 1
        taken.add((name, whole))
        note = f"model-labelled, score {score:.2f}"
        own, filled = labelme_shapes(maps.mask, name, group, note, (maps.left, maps.top))
        shapes += own
        holes += filled
    return labelme_content(shapes, image, seen.image_size, folder), holes
