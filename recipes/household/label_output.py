"""One photo's labels, and the COCO folder that they are written to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from recipes.household.label_boxes import Thing, photo_pixels
from surehand.datasets.photos import encode_mask
from surehand.structures.boxes import Region
from surehand.utils.arrays import Bools
from surehand.utils.files import write_json

WHOLE = (slice(0, None), slice(0, None))


class Labels:
    """The parts of one photo, which never overlap, and the region that could not be labelled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = photo_pixels(path).shape[:2]
        self.parts: list[tuple[str, Bools, Thing | None]] = []
        self.taken, self.ignored = np.zeros((2, *self.size), bool)

    def add(
        self, name: str, mask: Bools, window: Region = WHOLE, thing: Thing | None = None
    ) -> None:
        """Adds a part, less the pixels that earlier ones hold."""
        full = np.zeros(self.size, bool)
        full[window] = mask & ~self.taken[window]
        if full.any():
            self.parts.append((name, full, thing))
            self.taken |= full

    def ignore(self, mask: Bools, window: Region = WHOLE) -> None:
        self.ignored[window] |= mask


def write_coco(folder: Path, photos: Sequence[Labels], class_names: Sequence[str]) -> None:
    """Writes `_annotations.coco.json`, with links to the photos beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for image_id, photo in enumerate(photos, 1):
        if not (link := folder / photo.path.name).exists():
            link.symlink_to(photo.path.resolve())
        height, width = photo.size
        images.append({"id": image_id, "file_name": link.name, "height": height, "width": width})
        entries = [
            (mask, class_names.index(name), {"object_id": thing.id, "kind": thing.kind})
            if thing
            else (mask, class_names.index(name), {"object_id": 100_000 + place})
            for place, (name, mask, thing) in enumerate(photo.parts)
        ]
        if (crowd := photo.ignored & ~photo.taken).any():
            entries.append((crowd, 0, {"iscrowd": 1}))
        for mask, label, extra in entries:
            rle = encode_mask(mask)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": label + 1,
                    "segmentation": rle,
                    "bbox": coco_mask.toBbox(rle).tolist(),
                    "area": int(mask.sum()),
                    "iscrowd": 0,
                    **extra,
                }
            )
    content = {
        "info": {"description": "Model-labelled with DINOv2, SAM 2 and DETR"},
        "categories": [{"id": k, "name": name} for k, name in enumerate(class_names, 1)],
        "images": images,
        "annotations": annotations,
    }
    write_json(folder / "_annotations.coco.json", content, indent=None)
