"""Colours, text and tinted masks, shared by all pictures."""

import colorsys
import hashlib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFont

from surehand.utils.arrays import Bools, Pixels
from surehand.utils.names import name_key

Colour = tuple[int, int, int]

# The first seven are Okabe and Ito's, which stay distinct under colour blindness.
PALETTE = (
    (0, 158, 115),
    (213, 94, 0),
    (0, 114, 178),
    (204, 121, 167),
    (240, 228, 66),
    (86, 180, 233),
    (230, 159, 0),
    (117, 62, 200),
    (150, 30, 60),
    (140, 200, 60),
)
CLASS_COLOURS = {
    "grasp": PALETTE[0],
    "pound": PALETTE[1],
    "drive": PALETTE[2],
    "clamp": PALETTE[3],
    "turn": PALETTE[4],
    "contain": PALETTE[5],
    "scoop": PALETTE[6],
    "wrap-grasp": PALETTE[7],
    "w-grasp": PALETTE[7],  # IIT-AFF's name for it
    "cut": (215, 25, 70),
    "support": PALETTE[9],
    "hit": (235, 70, 220),
    "engine": (135, 85, 45),
    "display": (40, 215, 205),
}
INK = (25, 25, 25)
VERDICT_COLOURS = {"ok": (0, 120, 88), "caution": (240, 180, 30), "blind": (180, 30, 40)}


@lru_cache(1024)
def class_colour(name: str) -> Colour:
    """The colour depends on the name alone, so a class keeps it in every model and data set."""
    key = name_key(name)
    if key in CLASS_COLOURS:
        return CLASS_COLOURS[key]
    hue, lightness, saturation = hashlib.sha256(key.encode()).digest()[:3]
    shares = colorsys.hls_to_rgb(
        hue / 256, 0.3 + 0.4 * lightness / 255, 0.6 + 0.4 * saturation / 255
    )
    red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue


def ink_on(colour: Colour) -> Colour:
    return INK if np.dot(colour, (0.299, 0.587, 0.114)) > 140 else (255, 255, 255)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, which covers many scripts, found without a 0.3 s import."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def tinted(rgb: Pixels, masks: Sequence[Bools], names: Sequence[str]) -> Image.Image:
    """A copy of the image with outlined masks (H, W). Small ones are painted last, so they show."""
    canvas = rgb.copy()
    for part in sorted(range(len(masks)), key=lambda i: -int(np.count_nonzero(masks[i]))):
        mask, colour = masks[part].view(np.uint8), class_colour(names[part])
        x, y, width, height = cv2.boundingRect(mask)
        if not width:
            continue
        region = np.s_[y : y + height, x : x + width]
        tint = np.column_stack([0.45 * np.eye(3), np.multiply(0.55, colour)])
        cv2.copyTo(cv2.transform(rgb[region], tint), mask[region], canvas[region])
        outlines, _ = cv2.findContours(
            mask[region], cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
        )
        cv2.drawContours(canvas, outlines, -1, colour, 1, cv2.LINE_AA)
    return Image.fromarray(canvas)


def hatch(canvas: Pixels, mask: Bools, colour: Colour) -> None:
    """Draws diagonal stripes over the mask (H, W), which show whatever the colours beneath."""
    rows, columns = np.nonzero(mask)
    striped = (rows + columns) % 9 < 2
    canvas[rows[striped], columns[striped]] = colour


def outline(canvas: Pixels, mask: Bools, colour: Colour, dashed: bool = False) -> None:
    """Draws a line around the mask (H, W), on a dark edge that sets it off."""
    loops, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    lines = (
        [loop[n : n + 6] for loop in loops for n in range(0, len(loop), 12)] if dashed else loops
    )
    for ink, thickness in ((INK, 3), (colour, 2)):
        cv2.polylines(canvas, lines, not dashed, ink, thickness, cv2.LINE_AA)
