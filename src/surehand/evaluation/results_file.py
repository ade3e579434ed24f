"""COCO results lists: written from observations, and read back from any model to be scored."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from surehand.datasets import Dataset, LabelledImage
from surehand.datasets.coco import segmentation_rle
from surehand.datasets.photos import Rle, decode_mask, encode_window
from surehand.errors import SurehandError, reading
from surehand.grasping.candidates import Grasp
from surehand.merging.clustering import MergeRules, merge
from surehand.structures.detections import Detection
from surehand.structures.observations import Observations
from surehand.utils.files import read_json
from surehand.utils.names import class_key

OUTLINE_TOLERANCE = 0.8  # pixels; fewer vertices are easier to correct
ONE_PASS = MergeRules(min_iou=1)  # no two detections are merged


def result_entries(
    seen: Observations,
    grasps: Sequence[Grasp],
    image_id: int,
    file_name: str,
    category_ids: Sequence[int],
) -> list[dict[str, Any]]:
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


@dataclass(frozen=True)
class Results:
    """A results file, matched to a data set's photos."""

    class_names: tuple[str, ...]  # the data's, then any others that were predicted
    found: dict[Path, list[tuple[int, float, Rle]]]  # label, score and mask, by photo

    def observations(self, photo: LabelledImage) -> Observations:
        """The detections that score at least 0.5, as one pass of hard masks."""
        detections = []
        for label, score, rle in self.found[photo.path]:
            if score >= ONE_PASS.min_score:
                x, y, width, height = coco_mask.toBbox(rle)
                box = (x, y, x + width, y + height)
                detections.append(Detection(box, decode_mask(rle), label=label, score=score))
        return merge([detections], self.class_names, photo.size, ONE_PASS)


def read_results(path: Path, data: Dataset) -> Results:
    """Entries are matched by `file_name` and `category_name` where they have them, else by id."""
    entries = read_json(path)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SurehandError(f"{path} is not a COCO results file, which is a list of detections.")
    split, photos = data.for_scoring()
    by_key: dict[object, list[LabelledImage]] = defaultdict(list)
    for photo in photos:
        by_key[photo.path.stem if photo.image_id is None else str(photo.image_id)].append(photo)
        by_key["file", photo.path.name].append(photo)
    by_id = data.unused | dict(zip(data.category_ids, data.class_names[1:], strict=True))
    unnamed = {str(entry.get("category_id")) for entry in entries if "category_name" not in entry}
    if unknown := sorted(unnamed - set(map(str, by_id))):
        known = ", ".join(f"{number} {name}" for number, name in sorted(by_id.items()))
        raise SurehandError(
            f"{path} has unknown category ids: {', '.join(unknown)}. The data has {known}."
        )

    names = {class_key(name): name for name in data.class_names}
    found: dict[Path, list[tuple[int, float, Rle]]] = {photo.path: [] for photo in photos}
    for number, entry in enumerate(entries, 1):
        with reading(f"{path}, entry {number}"):
            if "file_name" in entry:
                file = PureWindowsPath(entry["file_name"])
                matches = by_key["file", file.name]
                if len(matches) > 1:
                    matches = [p for p in matches if p.path.parts[-len(file.parts) :] == file.parts]
            else:
                matches = by_key[str(entry["image_id"])]
            if len(matches) != 1:
                image = entry.get("file_name") or entry["image_id"]
                raise ValueError(f"image {image} matches {len(matches)} of the {split} photos")
            name = entry.get("category_name") or by_id[int(entry["category_id"])]
            names.setdefault(class_key(name), name)
            if not 0 <= entry["score"] <= 1:
                raise ValueError(f"its score, {entry['score']}, is not in 0..1")
            rle, _ = segmentation_rle(entry["segmentation"], matches[0].size)
            if rle is not None and (label := list(names).index(class_key(name))):
                found[matches[0].path].append((label, float(entry["score"]), rle))
    return Results(tuple(names.values()), found)


def as_labelme(seen: Observations, image: Path, folder: Path) -> tuple[dict[str, Any], int]:
    """The content of a labelme file to be kept in `folder`, and how many holes it fills in."""
    shapes, holes = [], 0
    for part, (maps, name, score) in enumerate(
        zip(seen.maps, seen.names, seen.scores, strict=True)
    ):
        outlines, nesting = cv2.findContours(
            maps.mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        for index, outline in enumerate(outlines):
            points = cv2.approxPolyDP(outline, OUTLINE_TOLERANCE, closed=True)[:, 0]
            if nesting[0, index, 3] >= 0:
                holes += 1
            elif len(points) >= 3:
                shape = {
                    "label": name,
                    "points": np.add(points, (maps.left, maps.top)).tolist(),
                    "group_id": part + 1,
                    "description": f"model-labelled, score {score:.2f}",
                    "shape_type": "polygon",
                    "flags": {},
                }
                shapes.append(shape)
    content: dict[str, Any] = {
        "version": "5.4.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": Path(os.path.relpath(image.resolve(), folder.resolve())).as_posix(),
        "imageData": None,
        "imageHeight": seen.image_size[0],
        "imageWidth": seen.image_size[1],
    }
    return content, holes
