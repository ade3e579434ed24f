"""Small label files, as the tests of the readers write them."""

import json

import numpy as np
from PIL import Image

SIZE = (40, 60)
TRIANGLE = [5, 5, 30, 5, 5, 30]
OTHER_TRIANGLE = [35, 5, 55, 5, 55, 35]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, quality=95)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8")


def blank(path):
    write(path, np.zeros((*SIZE, 3), np.uint8))


def coco_content(annotations, file_name="a.jpg", size=SIZE):
    return {
        "images": [{"id": 1, "file_name": file_name, "height": size[0], "width": size[1]}],
        "categories": [
            {"id": 0, "name": "tools"},
            {"id": 7, "name": "grasp"},
            {"id": 90, "name": "pound"},
        ],
        "annotations": [
            {"id": 11 + n, "image_id": 1, "category_id": 7} | a for n, a in enumerate(annotations)
        ],
    }


def one_part(file_name="a.jpg", **fields):
    return coco_content([{"segmentation": [TRIANGLE]} | fields], file_name)


def shape(label, points=TRIANGLE, kind="polygon", **fields):
    return {
        "label": label,
        "points": np.reshape(points, (-1, 2)).tolist(),
        "shape_type": kind,
    } | fields


def only_photo(data):
    (photo,) = data.for_scoring()[1]
    return photo


def counts(data):
    """The photos and the parts of each split."""
    return {name: (len(own), sum(len(p.parts) for p in own)) for name, own in data.splits.items()}
