"""Splits the outline of a whole object into its parts.

Each function gives masks in the thing's window by class name, or None if it is unsure.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from recipes.household.label_boxes import Thing, convex_hull
from surehand.structures.boxes import tight_boxes
from surehand.teaching.foundation import Outliner, PatchEncoder, Prompt
from surehand.teaching.part_head import UNKNOWN, PartHead, Patches
from surehand.teaching.regions import components, corner_of, grown, mask_iou, without_specks
from surehand.utils.arrays import Bools, Floats

Parts = dict[str, Bools]

CROP_SIDE = 224  # pixels, as DINOv2 sees a thing
TOWARDS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
HEADS = {"knife": "cut", "scissors": "cut", "fork": "scoop", "spoon": "scoop", "spatula": "support"}


class Splitter:
    """A part head that has learned `names` from a few things whose parts are known."""

    def __init__(
        self, encoder: PatchEncoder, names: Sequence[str], examples: Mapping[Thing, Parts]
    ) -> None:
        self.encoder, rows = encoder, []
        for thing, parts in examples.items():
            label_map = np.where(thing.box_mask(), 0, UNKNOWN)  # neighbours are not labelled
            for name, mask in parts.items():
                label_map[mask] = 1 + names.index(name)
            features = encoder.features(thing.crop, CROP_SIDE)
            rows.append(Patches.labelled(features, label_map, 1 + len(names)))
        self.head = PartHead(Patches.joined(rows))

    def probabilities(self, thing: Thing) -> Floats:
        """(1 + len(names), h, w), the background first."""
        features = self.encoder.features(thing.crop, CROP_SIDE)
        return self.head.probabilities(features, thing.crop.shape[:2])


def split_utensil(mask: Bools, kind: str, head_end: str, head_share: float) -> Parts:
    """Cuts across the long axis, `head_share` of the way from the end at which the head is."""
    axis = np.linalg.eigh(np.cov(np.argwhere(mask)[:, ::-1].T))[1][:, -1]
    axis *= -np.sign(axis @ TOWARDS[head_end])
    places = np.tensordot(axis, np.indices(mask.shape)[::-1], 1)
    head = places - places[mask].min() < head_share * (np.ptp(places[mask]) + 1)
    return {HEADS[kind]: mask & head, "grasp": mask & ~head}


def split_racket(mask: Bools) -> Parts | None:
    """The head is the ellipse that is left when the thin throat and handle are worn away."""
    mask = binary_fill_holes(mask)
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    if depth.max() < 0.09 * max(mask.shape):  # seen from the edge
        return None
    thick = grown(depth > 0.65 * depth.max(), 0.65 * depth.max())
    head = mask & grown(_ellipse_like(thick), 0.1 * depth.max() + 1)
    rest = [piece for piece in components(mask & ~head) if piece.sum() > 0.04 * mask.sum()]
    if mask_iou(head, _ellipse_like(head)) < 0.88 or len(rest) > 2:
        return None
    handle = np.any([np.zeros_like(mask), *rest], 0)
    return {"hit": mask & ~handle, "grasp": handle}


def split_marked_vessel(thing: Thing, mask: Bools, boxes: Floats) -> Parts:
    """`boxes` holds one around the rim, empty if none shows, and one around any handle."""
    rim, *handles = boxes - np.tile(corner_of(thing.window), 2)
    y, x = np.indices(mask.shape) + 0.5
    centre, radii = (rim[:2] + rim[2:]) / 2, (rim[2:] - rim[:2]) / 2 + 1e-3
    opening = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < 1
    handle = np.zeros_like(mask)
    for x1, y1, x2, y2 in handles:
        handle = mask & (x > x1) & (x < x2) & (y > y1) & (y < y2) & ~opening
    return _vessel_parts(mask, opening, handle)


def split_vessel(mask: Bools, probabilities: Floats) -> Parts | None:
    """`probabilities` are those of background, contain, wrap-grasp and grasp."""
    shares = probabilities[1:] / probabilities[1:].sum(0)
    if shares.max(0)[mask].mean() < 0.8:
        return None
    opening, handle = np.zeros((2, *mask.shape), bool)
    if pieces := components(mask & (shares[0] > 0.45), 0.03 * mask.sum()):
        opening = _ellipse_like(pieces[0])
    if pieces := components(mask & (shares[2] > 0.5) & ~opening, 0.03 * mask.sum()):
        handle = pieces[0]
    return _vessel_parts(mask, opening, handle)


def _vessel_parts(mask: Bools, opening: Bools, handle: Bools) -> Parts:
    body = binary_fill_holes(mask) & ~handle
    wall = body & ~opening
    if opening.any() and wall.any():  # slivers between the ellipse and the outline are rim, too
        reach = 0.035 * max(mask.shape)
        thick = grown(~grown(~wall, reach), reach + 1)
        wall &= thick | ~grown(opening, 2 * reach)
    return {"contain": body & ~wall, "wrap-grasp": wall, "grasp": handle}


def outline_screens(things: Sequence[Thing], boxes: Floats, outliner: Outliner) -> list[Bools]:
    """The panel in each of the (N, 4) boxes, which are given in the things' windows."""
    crops = [thing.crop for thing in things]
    found = outliner.outline_crops(crops, [[Prompt(box)] for box in boxes])
    masks = [without_specks(outline.mask, 0.2) for (outline,) in found]
    # What a screen shows has edges too, so an outline that is nearly convex is made so.
    hulls = [convex_hull(mask) for mask in masks]
    return [h if mask_iou(m, h) > 0.85 else m for m, h in zip(masks, hulls, strict=True)]


def find_screens(
    things: Sequence[Thing], splitter: Splitter, outliner: Outliner
) -> dict[Thing, Parts]:
    """The screens on which the head and SAM 2 agree."""
    rough = {}
    for thing in things:
        likely = (splitter.probabilities(thing)[1] > 0.5) & thing.box_mask()
        if pieces := components(likely, 0.08 * thing.box_mask().sum()):
            rough[thing] = pieces[0]
    boxes = np.array([tight_boxes(mask) for mask in rough.values()])
    outlines = outline_screens(list(rough), boxes, outliner)
    return {
        thing: {"display": outline}
        for (thing, mask), outline in zip(rough.items(), outlines, strict=True)
        if mask_iou(mask, outline) > 0.7
    }


def _ellipse_like(mask: Bools) -> Bools:
    """The ellipse with the same centre and second moments."""
    points = np.argwhere(mask)
    offsets = np.moveaxis(np.indices(mask.shape), 0, -1) - points.mean(0)
    precision = np.linalg.inv(np.cov(points.T) + 0.1 * np.eye(2))
    return (offsets @ precision * offsets).sum(-1) < 4
