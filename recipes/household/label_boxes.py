"""The boxed objects of the everyday photos, and their whole outlines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from surehand.structures.boxes import Region
from surehand.teaching.foundation import Outline, Outliner, Prompt
from surehand.teaching.regions import corner_of, grown, window_around, without_specks
from surehand.utils.arrays import Bools, Floats, Pixels
from surehand.utils.files import read_json
from surehand.utils.images import read_image

Stroke = tuple[Path, float, Floats]  # a photo, half a thing's width, and (N, 2) points along it

photo_pixels = cache(read_image)  # all the photos together take under 1 GB


@dataclass(eq=False)
class Thing:
    """A boxed object. Its masks cover `window`, a square around the box."""

    id: int
    kind: str
    path: Path
    box: Floats
    window: Region
    outline: Outline | None = None

    @classmethod
    def at(cls, id: int, kind: str, path: Path, box: Floats) -> Thing:
        return cls(id, kind, path, box, window_around(box, photo_pixels(path).shape[:2]))

    @property
    def crop(self) -> Pixels:
        return photo_pixels(self.path)[self.window]

    @property
    def side(self) -> float:
        return float(max(self.box[2:] - self.box[:2]))

    @property
    def local_box(self) -> Floats:
        return self.box - np.tile(corner_of(self.window), 2)

    def box_mask(self, margin: int = 2) -> Bools:
        x1, y1, x2, y2 = np.maximum(self.local_box + margin * np.array([-1, -1, 1, 1]), 0).round()
        mask = np.zeros(self.crop.shape[:2], bool)
        mask[int(y1) : int(y2), int(x1) : int(x2)] = True
        return mask


def read_boxes(folder: Path) -> dict[Path, list[Thing]]:
    """Each photo's objects. Those that people outlined come with that outline."""
    content = read_json(folder / "boxes.json")
    kinds = {category["id"]: category["name"] for category in content["categories"]}
    images = {image["id"]: image for image in content["images"]}
    photos = defaultdict(list)
    for annotation in content["annotations"]:
        image = images[annotation["image_id"]]
        x, y, width, height = annotation["bbox"]
        kind = "crowd" if annotation["iscrowd"] else kinds[annotation["category_id"]]
        box = np.array([x, y, x + width, y + height])
        thing = Thing.at(annotation["id"], kind, folder / image["file_name"], box)
        if kind != "crowd" and (rings := annotation.get("segmentation")):
            rle = coco_mask.merge(coco_mask.frPyObjects(rings, image["height"], image["width"]))
            thing.outline = Outline(coco_mask.decode(rle)[thing.window] > 0, 1.0)
        photos[thing.path].append(thing)
    return dict(photos)


def outline_things(things: list[Thing], outliner: Outliner) -> None:
    """Gives SAM 2's outline to each thing that has none."""
    bare = [thing for thing in things if thing.outline is None]
    prompts = [[Prompt(thing.local_box)] for thing in bare]
    found = outliner.outline_crops([thing.crop for thing in bare], prompts)
    for thing, (outline,) in zip(bare, found, strict=True):
        thing.outline = Outline(without_specks(outline.mask & thing.box_mask()), outline.quality)


def outline_strokes(strokes: Sequence[Stroke], outliner: Outliner) -> list[tuple[Thing, Bools]]:
    """The long thing that each stroke runs along, and its mask."""
    things, prompts = [], []
    for path, radius, points in strokes:
        box = np.concatenate([points.min(0) - 1.2 * radius, points.max(0) + 1.2 * radius])
        things.append(thing := Thing.at(0, "", path, box))
        prompts.append([Prompt(thing.local_box, points - corner_of(thing.window))])
    outlines = outliner.outline_crops([thing.crop for thing in things], prompts)
    masks = []
    for (_, radius, _), (prompt,), (outline,) in zip(strokes, prompts, outlines, strict=True):
        line = np.zeros(outline.mask.shape, np.uint8)
        cv2.polylines(line, [prompt.inside.round().astype(np.int32)], False, 1)
        # A sleeve has no edge at the shoulder, so the stroke says where the thing ends.
        masks.append(without_specks(outline.mask & grown(line > 0, 1.8 * radius)))
    return list(zip(things, masks, strict=True))


def convex_hull(mask: Bools) -> Bools:
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1)
    return hull > 0
