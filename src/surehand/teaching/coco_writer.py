"""Writes labelled photos as a COCO file that `read_dataset` gives back unchanged."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from surehand.datasets import LabelledImage
from surehand.datasets.coco import OWN_INFO
from surehand.utils.files import write_json

ANNOTATIONS_FILE = "_annotations.coco.json"


def write_coco(folder: Path, photos: Sequence[LabelledImage], class_names: Sequence[str]) -> None:
    """Writes the labels into `folder`, with the path from there to each photo."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, photo in enumerate(photos, 1):
        name, (height, width) = Path(os.path.relpath(photo.path, folder)).as_posix(), photo.size
        images.append({"id": image_id, "file_name": name, "height": height, "width": width})
        entries: list[dict[str, Any]] = [
            {"category_id": p.label, "segmentation": p.rle, "iscrowd": 0, "object_id": p.object_id}
            for p in photo.parts
        ]
        entries += [{"category_id": 1, "segmentation": rle, "iscrowd": 1} for rle in photo.crowds]
        for entry in entries:
            rle = entry["segmentation"]
            extent = {"bbox": coco_mask.toBbox(rle).tolist(), "area": int(coco_mask.area(rle))}
            annotations.append({"id": len(annotations) + 1, "image_id": image_id} | entry | extent)
    categories = [{"id": label, "name": name} for label, name in enumerate(class_names) if label]
    content = {"images": images, "annotations": annotations, "categories": categories}
    write_json(folder / ANNOTATIONS_FILE, {"info": OWN_INFO} | content, indent=None)
