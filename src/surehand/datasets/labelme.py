"""labelme: one JSON file of shapes for each image."""

import base64
import binascii
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from surehand.datasets.collector import (
    MAX_PARTS,
    Collector,
    Label,
    check_limit,
    object_number,
    same_picture,
)
from surehand.datasets.photos import LabelledImage, Rle, embedded_image, encode_window
from surehand.datasets.polygons import checked_rings, region_around, union, without
from surehand.datasets.splits import folder_hint
from surehand.errors import SurehandError, reading
from surehand.utils.arrays import Floats
from surehand.utils.images import decode_image, image_size, read_image
from surehand.utils.names import class_name, name_key

ERASER = "_background_"  # labelme's way to cut a hole in the shapes drawn before
NOT_AREAS = ("line", "linestrip", "point", "points", "cuboid")
# The fewest points of each kind of area. `rotation` is X-AnyLabeling's oriented rectangle.
AREAS = {
    "polygon": 3,
    "oriented_rectangle": 3,
    "rotation": 3,
    "quadrilateral": 3,
    "rectangle": 2,
    "circle": 2,
    "mask": 1,
}


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and not content.keys().isdisjoint({"shapes", "imagePath"})


def read_labelme(
    path: Path, content: dict[str, Any], namesakes: Sequence[Path], collector: Collector
) -> None:
    """`namesakes` are the images that it may be for, going by its own name."""
    collector.begin("labelme")
    check_limit(len(content["shapes"]), MAX_PARTS, "shapes")
    height, width = (int(float(content.get(side) or 0)) for side in ("imageHeight", "imageWidth"))
    size = (height, width) if height and width else None
    written = PureWindowsPath(content.get("imagePath") or "")
    named = [path.parent / written.as_posix(), path.parent / written.name]
    photo: LabelledImage | None
    if content.get("imageData"):
        photo = _embedded_photo(path, content, size, [*named, *namesakes], collector)
    else:
        photo = collector.photo(_image_file(path, named, namesakes, collector), size)
    if photo:
        labels = _labels(path, content["shapes"], photo.size, collector)
        collector.add(photo, labels, path, folder_hint(path, collector.root))


def _image_file(
    path: Path, named: list[Path], namesakes: Sequence[Path], collector: Collector
) -> Path:
    """The file that `imagePath` names. That goes stale when photos are renamed or moved."""
    found = next(filter(os.path.isfile, named), None)
    beside = [image for image in namesakes if image.parent == path.parent]
    if found and beside and name_key(found.stem) != name_key(path.stem):
        raise SurehandError(
            f"{path} has imagePath {found.name}, but is named after {beside[0].name}. "
            "Correct imagePath, or rename the file."
        )
    if found is None and len(namesakes) == 1:
        found = namesakes[0]
        if not beside or name_key(found.name) != name_key(named[1].name):
            collector.notes.append(
                f"{path} has an imagePath that does not exist, so its labels go with {found}."
            )
    return found or named[0]


def _embedded_photo(
    path: Path,
    content: dict[str, Any],
    declared: tuple[int, int] | None,
    files: list[Path],
    collector: Collector,
) -> LabelledImage:
    """labelme shows `imageData`, whatever `imagePath` says. A file with that picture is sharper."""
    source = f"{path}, imageData"
    try:
        data = embedded_image(content)
        size = image_size(io.BytesIO(data), exif=False)
    except (binascii.Error, SurehandError) as error:
        raise SurehandError(
            f"{source} holds no usable image ({error}). Set it to null to use imagePath."
        ) from error
    # labelme does not turn it. Other writers embed the camera's file, and label it upright.
    exif = declared != size and declared == image_size(io.BytesIO(data))
    size = size[::-1] if exif else size
    if declared not in (None, size):
        collector.notes.append(
            f"{source} is {size[1]}x{size[0]}, which is not what imageWidth and imageHeight say. "
            "Check that its shapes fit."
        )
    files = list(filter(os.path.isfile, dict.fromkeys(files)))
    for file in files:
        if file.stat().st_size == len(data) and file.read_bytes() == data:
            return LabelledImage(file, size, exif=exif)
    pixels = decode_image(io.BytesIO(data), source, exif)
    for file in files:
        try:
            if same_picture(read_image(file), pixels):
                return LabelledImage(file, size)
        except SurehandError as error:
            collector.notes.append(str(error))
    if files:
        collector.notes.append(
            f"{path} holds another picture than {files[0]}. Its labels go with its own."
        )
    return LabelledImage(path, size, exif=exif)


def _labels(
    path: Path, shapes: list[dict[str, Any]], size: tuple[int, int], collector: Collector
) -> list[Label]:
    """Shapes with one label and `group_id` are one part. Parts with one `group_id`, one object."""
    parts: dict[tuple[str, int | str], Label] = {}
    for number, shape in enumerate(shapes, 1):
        source = f"{path}, shape {number}"
        with reading(source):
            name, group = class_name(shape["label"]), object_number(shape.get("group_id"))
            kind = name_key(shape.get("shape_type") or "polygon")
            (points,) = checked_rings([shape["points"]], size)
            if kind in NOT_AREAS:
                collector.skipped.append(f"{source}: a {kind} is not an area")
                continue
            if kind not in AREAS:
                raise ValueError(f"shape_type {kind!r} is none of {', '.join(AREAS)}")
            if len(points) < AREAS[kind]:
                problem = "a ring has under three points" if kind == "polygon" else "it has no area"
                collector.skipped.append(f"{source}: {problem}")
                continue
            rle = _pasted(shape, points, size) if kind == "mask" else _drawn(kind, points, size)
        if name == ERASER and _erase(rle, parts):
            collector.notes.append(f"{source} is {ERASER}, and cuts a hole in earlier shapes.")
            continue
        key = (name_key(name), source if group is None else group)
        part = parts.get(key)
        parts[key] = (
            part._replace(rle=union([part.rle, rle]))
            if part
            else Label(name, rle, source, object_id=group)
        )
    # Where no group spans two classes, groups only join a part's pieces, and name no objects.
    names, groups = {name for name, _ in parts}, {group for _, group in parts}
    if len(names) > 1 and len(groups) == len(parts):
        return [part._replace(object_id=None) for part in parts.values()]
    return list(parts.values())


def _erase(hole: Rle, parts: dict[tuple[str, int | str], Label]) -> bool:
    """Cuts `hole` out of the parts, and says whether it touched any."""
    overlaps = coco_mask.iou([part.rle for part in parts.values()], [hole], [0])
    touched = [key for key, overlap in zip(parts, overlaps, strict=True) if overlap[0] > 0]
    for key in touched:
        parts[key] = parts[key]._replace(rle=without(parts[key].rle, hole))
    return bool(touched)


def _drawn(kind: str, points: Floats, size: tuple[int, int]) -> Rle:
    """A filled shape, its outline included, drawn by Pillow as in labelme."""
    if kind == "circle":
        radius = math.dist(points[0], points[1])
        points = np.array([points[0] - radius, points[0] + radius])
    elif kind == "rectangle":
        points = np.array([points.min(0), points.max(0)])
    rows, columns = region = region_around(points, size)
    canvas = Image.new("1", (columns.stop - columns.start, rows.stop - rows.start))
    pen, local = ImageDraw.Draw(canvas), points.astype(int) - (columns.start, rows.start)
    if kind == "circle":
        pen.ellipse(local.ravel().tolist(), fill=1)
    elif kind == "rectangle":
        pen.rectangle(local.ravel().tolist(), fill=1)
    else:
        # Pillow's time grows with the square of the points, and dense outlines repeat pixels.
        moved = np.append(True, np.diff(local, axis=0).any(1)) | (len(local) < 1000)
        pen.polygon(local[moved].ravel().tolist(), fill=1, outline=1)
    return encode_window(np.asarray(canvas), region, size)


def _pasted(shape: dict[str, Any], points: Floats, size: tuple[int, int]) -> Rle:
    """A mask shape: a PNG whose corner lies at the first point."""
    try:
        patch = decode_image(io.BytesIO(base64.b64decode(shape["mask"])), "mask").max(2) > 0
    except (binascii.Error, SurehandError) as error:
        raise ValueError("its mask is not a PNG image") from error
    x, y = points[0].astype(int).tolist()
    left, top = max(x, 0), max(y, 0)
    patch = patch[top - y : max(size[0] - y, 0), left - x : max(size[1] - x, 0)]
    return encode_window(patch, (slice(top, None), slice(left, None)), size)
