"""Masks as labelme files, with few enough vertices to correct by hand."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surehand.utils.arrays import Bools, Ints

MIN_IOU = 0.95  # of a polygon with the piece that it stands for
MAX_DEVIATION = 0.02  # of a polygon from the outline, as a share of the piece's diagonal
MIN_DEVIATION = 0.8  # pixels; any less would follow the steps of the pixel grid
MIN_PIECE = 0.01  # as a share of the largest piece; less is a speck, or a pinhole


def labelme_shapes(
    mask: Bools,
    name: str,
    group_id: int,
    description: str = "model-labelled",
    corner: tuple[int, int] = (0, 0),
) -> tuple[list[dict[str, Any]], int]:
    """A polygon for each piece of one part.

    Args:
        mask: The part (h, w).
        name: Its class.
        group_id: Joins its pieces. Parts of one object may share it, if their classes differ.
        description: Shown beside each shape in labelme.
        corner: The x and y of the mask's first pixel in the image.

    Returns:
        The shapes, and how many holes they fill in.
    """
    if not mask.any():
        return [], 0
    outlines, nesting = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    matters, is_hole = areas > MIN_PIECE * areas.max(), nesting[0, :, 3] >= 0
    shapes = [
        {
            "label": name,
            "points": (_simplified(outlines[piece]) + corner).tolist(),
            "group_id": group_id,
            "description": description,
            "shape_type": "polygon",
            "flags": {},
        }
        for piece in np.flatnonzero(matters & ~is_hole).tolist()
    ]
    return shapes, int(np.count_nonzero(matters & is_hole))


def labelme_content(
    shapes: list[dict[str, Any]], image: Path, size: tuple[int, int], folder: Path
) -> dict[str, Any]:
    """The content of a labelme file in `folder` that points at an image of (height, width)."""
    return {
        "version": "5.4.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": Path(os.path.relpath(image.resolve(), folder.resolve())).as_posix(),
        "imageData": None,
        "imageHeight": size[0],
        "imageWidth": size[1],
    }


def _simplified(outline: Any) -> Ints:
    """The coarsest Douglas-Peucker polygon (n, 2) that still covers the same pixels."""
    x, y, width, height = cv2.boundingRect(outline)

    def filled(points: Any) -> Bools:
        canvas = np.zeros((height, width), np.uint8)
        return cv2.fillPoly(canvas, [points], (1,), offset=(-x, -y)) > 0

    piece, deviation = filled(outline), MAX_DEVIATION * float(np.hypot(width, height))
    while True:
        points = cv2.approxPolyDP(outline, max(deviation, MIN_DEVIATION), closed=True)
        drawn = filled(points)
        fits = np.count_nonzero(drawn & piece) >= MIN_IOU * np.count_nonzero(drawn | piece)
        if len(points) >= 3 and fits:
            return points[:, 0]
        if deviation <= MIN_DEVIATION:
            return (points if len(points) >= 3 else outline)[:, 0]
        deviation *= 0.8
