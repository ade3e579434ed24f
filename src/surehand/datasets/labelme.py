"""labelme: one JSON file of shapes for each image. Read as labels, and written as predictions."""

import base64
import io
import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from surehand.datasets.collector import Collector, split_named_by
from surehand.datasets.photos import encode_mask
from surehand.errors import reading
from surehand.utils.files import read_json
from surehand.utils.names import class_name


def read_labelme(files: list[Path], collector: Collector) -> bool:
    found = False
    for path in (file for file in files if file.suffix.lower() == ".json"):
        content = read_json(path)
        if isinstance(content, dict) and "shapes" in content:
            with reading(path):
                _read_file(path, content, collector)
            found = True
    return found


def _read_file(path: Path, content: dict[str, Any], collector: Collector) -> None:
    written = PureWindowsPath(content["imagePath"])
    image = path.parent / written.as_posix()
    size = (
        (int(content["imageHeight"]), int(content["imageWidth"]))
        if content.get("imageWidth")
        else None
    )
    photo = collector.photo(image if image.is_file() else path.with_name(written.name), size)
    if photo is None:
        return
    parts: dict[tuple[str, object], tuple[Image.Image, str]] = {}
    for number, shape in enumerate(content["shapes"], 1):
        source = f"{path}, shape {number}"
        with reading(source):
            group = shape.get("group_id")
            key = (class_name(shape["label"]), source if group is None else group)
            part = parts.get(key) or (Image.new("1", photo.size[::-1]), source)
            if problem := _draw(shape, ImageDraw.Draw(part[0])):
                collector.skipped.append(f"{source}: {problem}")
            else:
                parts[key] = part
    masks = [(key[0], encode_mask(np.array(mask)), source) for key, (mask, source) in parts.items()]
    collector.add(split_named_by(path.parent.relative_to(collector.root)), photo, masks)


def _draw(shape: dict[str, Any], pen: ImageDraw.ImageDraw) -> str | None:
    """Fills a shape, its outline included as in labelme. Gives the reason if it has no area."""
    kind = shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not all(abs(value) < 1e6 for point in points for value in point):
        raise ValueError("it has a point that is no number, or far outside the image")
    if kind in ("polygon", "oriented_rectangle"):
        if len(points) < 3:
            return "a ring has under three points"
        pen.polygon(points, fill=1, outline=1)
    elif kind == "rectangle":
        xs, ys = zip(*points, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1)
    elif kind == "circle":
        (x, y), radius = points[0], math.dist(points[0], points[1])
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
    elif kind == "mask":
        try:
            patch = np.array(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))).convert("L"))
        except OSError as error:
            raise ValueError("its mask is not a PNG image") from error
        pen.bitmap((int(points[0][0]), int(points[0][1])), Image.fromarray(patch > 0), fill=1)
    else:
        return f"a {kind} is not an area"
    return None
