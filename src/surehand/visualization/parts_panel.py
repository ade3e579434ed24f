"""A photo with its parts tinted and named, its grasps drawn as jaws, and its doubts marked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from surehand.grasping.grasps import NOT_WANTED, PAIRED, Grasp, Grasps
from surehand.structures.boxes import shared_areas
from surehand.structures.observations import Observations
from surehand.structures.part_maps import PartMaps, RoiMask
from surehand.utils.arrays import Bools, Floats, Pixels
from surehand.visualization.painting import (
    INK,
    Colour,
    class_colour,
    font,
    hatch,
    ink_on,
    outline,
    tinted,
)

# Where a tag may go, in steps of about its own size from its part.
TAG_STEPS = np.array([(x, y) for y in (0, -1, 1, -2, 2, -3, 3) for x in (1, -1, 0, 1.4, -1.4)])
WHITE, PERSON, UNSETTLED = (255, 255, 255), (255, 110, 100), (255, 200, 60)
MIN_PERSON, MIN_UNSETTLED = 0.5, 0.3  # the values from which their maps are outlined
MAX_PLACES = 6  # of each kind get a tag
MIN_PLACE_AREA = 60  # pixels


def at_size_of(photo: Pixels, seen: Observations) -> Observations:
    """With its maps scaled to a resized photo, which spares drawing the cost of a large frame."""
    if photo.shape[:2] == seen.image_size:
        return seen
    scale, limits = np.divide(photo.shape[:2], seen.image_size), np.array(photo.shape[:2])

    def scaled(maps: PartMaps) -> PartMaps:
        start = np.minimum(np.round((maps.top, maps.left) * scale), limits - 1).astype(int)
        end = np.round([span.stop for span in maps.region] * scale).astype(int)
        size = (end - start).clip(1)[::-1].tolist()
        probability, epistemic = (
            np.asarray(cv2.resize(each, size), np.float32)
            for each in (maps.probability, maps.epistemic)
        )
        return PartMaps.of(int(start[1]), int(start[0]), probability, epistemic, probability)

    return replace(seen, image_size=photo.shape[:2], maps=tuple(map(scaled, seen.maps)))


def parts_panel(
    photo: Pixels, seen: Observations, tags: Sequence[str], grasps: Sequence[Grasp], scale: float
) -> Image.Image:
    """`seen` is at the photo's size. The grasps are not, and `scale` takes them there."""
    masks = [seen.mask(part) for part in range(len(seen))]
    canvas = np.array(tinted(photo, masks, seen.names))
    named: list[tuple[RoiMask, str, Colour]] = [
        (maps, " ".join(text.split())[:60] + note, class_colour(name))
        for maps, text, note, name in zip(
            seen.maps, tags, _notes(seen, grasps), seen.names, strict=True
        )
    ]
    for part in np.flatnonzero(seen.unfamiliar | seen.held):
        hatch(canvas, masks[part], WHITE)
    if seen.unsettled is not None and seen.unsettled.max(initial=0) > MIN_UNSETTLED:
        unsettled = seen.unsettled_map() > MIN_UNSETTLED
        outline(canvas, unsettled, UNSETTLED, dashed=True)
        named += [(place, "?", UNSETTLED) for place in _largest_pieces(unsettled)]
    if seen.person is not None and seen.person.max(initial=0) > MIN_PERSON:
        person = seen.person_map() > MIN_PERSON
        hatch(canvas, person, PERSON)
        outline(canvas, person, PERSON)
        named += [(place, "person", PERSON) for place in _largest_pieces(person)]

    panel = Image.fromarray(canvas)
    pen, size = ImageDraw.Draw(panel), 15 if len(named) <= 16 else 11
    # What a tag should not cover: first grasps and other tags, then parts.
    points = scale * np.array([grasp.point for grasp in grasps]).reshape(-1, 2)
    placed = np.hstack([points - 20, points + 20])
    covered = cv2.integral(np.any([*masks, np.zeros(photo.shape[:2], bool)], 0).view(np.uint8))
    for maps, text, colour in named:
        if not maps.area:
            continue
        tag, anchor = _tag(text, colour, size), _middle(maps)
        extent = np.array(tag.size)
        corners = anchor + TAG_STEPS * (extent[0] / 2 + 24, extent[1] + 6) - extent / 2
        corners = np.minimum(corners, panel.size - extent - 1).clip(0).round()
        spots = np.hstack([corners, np.minimum(corners + extent, panel.size)])
        x1, y1, x2, y2 = spots.astype(int).T
        hidden = covered[y2, x2] - covered[y1, x2] - covered[y2, x1] + covered[y1, x1]
        distances = np.linalg.norm(corners + extent / 2 - anchor, axis=1)
        spot = spots[np.argmin(10 * shared_areas(spots, placed).sum(1) + hidden + 5 * distances)]
        placed = np.vstack([placed, spot])
        pen.line([*anchor, *anchor.clip(spot[:2], spot[2:])], "white", 1)
        panel.paste(tag, (int(spot[0]), int(spot[1])), tag)
    canvas = np.array(panel)
    for place, grasp in reversed(list(enumerate(grasps))):
        _draw_jaws(canvas, grasp, scale, best=place == 0)
    return Image.fromarray(canvas)


def _notes(seen: Observations, grasps: Sequence[Grasp]) -> list[str]:
    """For each part's tag: what is amiss with it, or else why it has no grasp."""
    refusals = grasps.refusals if isinstance(grasps, Grasps) else {}
    notes = []
    for part, (unfamiliar, held) in enumerate(zip(seen.unfamiliar, seen.held, strict=True)):
        note = ", unfamiliar" * bool(unfamiliar) + ", held" * bool(held)
        if not note and refusals.get(part) not in (None, NOT_WANTED, PAIRED):
            note = f", no grasp: {refusals[part]}"
        notes.append(note)
    return notes


def _largest_pieces(mask: Bools) -> list[RoiMask]:
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    found = []
    for piece in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:MAX_PLACES]:
        left, top, width, height, area = stats[piece].tolist()
        if area >= MIN_PLACE_AREA:
            window = pieces[top : top + height, left : left + width] == piece
            found.append(RoiMask(left, top, window.astype(np.float32)))
    return found


@lru_cache(512)  # text is slow to draw, and a video repeats it
def _tag(text: str, colour: Colour, size: int) -> Image.Image:
    width, height = round(font(size).getlength(text)) + 10, size + 7
    tag = Image.new("RGBA", (width, height))
    pen = ImageDraw.Draw(tag)
    pen.rounded_rectangle((0, 0, width - 1, height - 1), 4, colour, "white")
    pen.text((width / 2, height / 2), text, ink_on(colour), font(size), "mm")
    return tag


def _middle(maps: RoiMask) -> Floats:
    """The (x, y) of a pixel well inside the mask, and near its centre."""
    depth = cv2.distanceTransform(np.pad(maps.mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    points = np.argwhere(depth >= 0.7 * depth.max())[:, ::-1].astype(float)
    return points[np.linalg.norm(points - points.mean(0), axis=1).argmin()] + (maps.left, maps.top)


def _draw_jaws(canvas: Pixels, grasp: Grasp, scale: float, best: bool) -> None:
    """Two jaws across the part, and an arrow to its working end. The best grasp is yellow."""
    along, half = np.array(grasp.direction), scale * grasp.width / 2 + 4
    strokes = [[(-8, side * half), (8, side * half)] for side in (-1, 1)] + [
        [(0, -half), (0, half)]
    ]
    if grasp.working_name is not None:
        strokes += [[(0, 0), (22, 0)], [(16, -4), (22, 0), (16, 4)]]
    centre, axes = scale * np.add(grasp.point, 0.5) - 0.5, np.array([along, (-along[1], along[0])])
    lines = [np.round(16 * (centre + np.array(each) @ axes)).astype(np.int32) for each in strokes]
    for colour, thickness in ((INK, 4), ((255, 225, 0) if best else (255, 255, 255), 2)):
        cv2.polylines(canvas, lines, False, colour, thickness, cv2.LINE_AA, shift=4)
