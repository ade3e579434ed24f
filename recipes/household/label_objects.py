"""Part labels for the everyday photos that have only boxes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import binary_fill_holes
from tqdm import tqdm

from recipes.household import label_parts
from recipes.household.label_boxes import (
    Thing,
    convex_hull,
    outline_strokes,
    outline_things,
    photo_pixels,
)
from recipes.household.label_output import Labels
from recipes.household.label_parts import Parts, Splitter
from surehand.structures.boxes import box_ious, tight_boxes
from surehand.teaching.foundation import Outliner, PatchEncoder
from surehand.teaching.part_head import UNKNOWN, PartHead, Patches
from surehand.teaching.regions import corner_of, grown

Review = Mapping[str, Any]

CLASS_NAMES = (
    "grasp", "cut", "contain", "wrap-grasp", "scoop", "support", "hit", "engine", "display",
    "person",
)  # fmt: skip
# The shortest long side, in pixels, at which a kind's parts can still be told apart.
MIN_SIDES = {
    "knife": 48, "fork": 48, "spoon": 48, "scissors": 48, "cup": 48, "glass": 64,
    "tennis racket": 64, "bowl": 56, "wine glass": 64, "bottle": 64,
    "tv": 64, "laptop": 80, "cell phone": 72,
}  # fmt: skip
SCREENS = ("tv", "laptop", "cell phone")
MIN_QUALITY = 0.88  # of an outline that nobody has looked at closely
SCENE_SIDE = 280  # pixels, as DINOv2 sees a whole photo


def split_things(
    things: Sequence[Thing], review: Review, encoder: PatchEncoder, outliner: Outliner
) -> dict[Thing, Parts]:
    """The parts of each thing that could be labelled."""
    kinds = {
        kind: [thing for thing in things if thing.kind == kind and thing.side >= side]
        for kind, side in MIN_SIDES.items()
    }
    for kind in tqdm([kind for kind in kinds if kind not in SCREENS], "Outlining"):
        outline_things(kinds[kind], outliner)
    outlines = {thing: thing.outline for thing in things if thing.outline}
    masks = {thing: outline.mask for thing, outline in outlines.items() if outline.mask.any()}
    sure = {thing for thing in masks if outlines[thing].quality >= MIN_QUALITY}
    by_id = {thing.id: thing for thing in things}

    found: dict[Thing, Parts | None] = {}
    for thing_id, (kind, end, share) in review["utensils"].items():
        thing = by_id[thing_id]
        thing.kind, found[thing] = kind, label_parts.split_utensil(masks[thing], kind, end, share)
    for thing in kinds["tennis racket"]:
        if outlines[thing].quality > 0.7:
            found[thing] = label_parts.split_racket(masks[thing])

    marked = {
        by_id[i]: label_parts.split_marked_vessel(by_id[i], masks[by_id[i]], np.reshape(b, (-1, 4)))
        for i, b in review["vessels"].items()
    }
    splitter = Splitter(encoder, ["contain", "wrap-grasp", "grasp"], marked)
    for thing in sure.intersection(kinds["cup"] + kinds["glass"] + kinds["wine glass"]):
        found[thing] = label_parts.split_vessel(masks[thing], splitter.probabilities(thing))
    found |= marked
    for thing in sure.intersection(kinds["bottle"]):
        found[thing] = {"wrap-grasp": binary_fill_holes(masks[thing])}
    for thing in [*sure.intersection(kinds["bowl"]), *map(by_id.get, review["glass_bowls"])]:
        found[thing] = {"contain": convex_hull(masks[thing])}  # with the food in it

    screens = [thing for kind in SCREENS for thing in kinds[kind]]
    found |= _split_screens(screens, review, encoder, outliner)
    wrong = set(review["wrong_objects"])
    return {thing: parts for thing, parts in found.items() if parts and thing.id not in wrong}


def _split_screens(
    things: Sequence[Thing], review: Review, encoder: PatchEncoder, outliner: Outliner
) -> dict[Thing, Parts]:
    marks = {
        thing: review["screens"][thing.id] for thing in things if thing.id in review["screens"]
    }
    fronts = [thing for thing, box in marks.items() if box]
    boxes = np.array([marks[thing] - np.tile(corner_of(thing.window), 2) for thing in fronts])
    examples: dict[Thing, Parts] = {thing: {} for thing in marks}
    for thing, mask in zip(
        fronts, label_parts.outline_screens(fronts, boxes, outliner), strict=True
    ):
        examples[thing] = {"display": mask}
    others = [thing for thing in things if thing not in marks]
    splitter = Splitter(encoder, ["display"], examples)
    return examples | label_parts.find_screens(others, splitter, outliner)


def unboxed_utensils(folder: Path, review: Review, outliner: Outliner) -> dict[Thing, Parts]:
    """The cutlery that has no box, from the strokes that were drawn along it."""
    marks = review["unboxed_utensils"]
    strokes = [(folder / m[0], m[4], np.reshape(m[5:], (-1, 2)).astype(float)) for m in marks]
    found = {}
    for number, (thing, mask) in enumerate(outline_strokes(strokes, outliner)):
        thing.id, thing.kind = 10_000 + number, marks[number][1]
        found[thing] = label_parts.split_utensil(mask, *marks[number][1:4])
    return {
        thing: parts for thing, parts in found.items() if thing.id not in review["wrong_objects"]
    }


def photo_labels(path: Path, things: Sequence[Thing], found: Mapping[Thing, Parts]) -> Labels:
    """Knives lie in front, then small things. A box that has no labels is ignored."""
    labels = Labels(path)
    areas = {thing: sum(mask.sum() for mask in found.get(thing, {}).values()) for thing in things}
    for thing in sorted(things, key=lambda thing: (thing.kind != "knife", areas[thing])):
        parts = found.get(thing, {})
        if (
            sum((mask & labels.taken[thing.window]).sum() for mask in parts.values())
            > areas[thing] / 2
        ):
            parts = {}  # one thing with two boxes
        for name, mask in parts.items():
            if (mask & ~labels.taken[thing.window]).sum() >= 20:
                labels.add(name, mask, thing.window, thing)
        if thing.kind != "plate" and not (parts and _fills_box(thing, parts)):
            labels.ignore(thing.box_mask(), thing.window)
    return labels


def _fills_box(thing: Thing, parts: Parts) -> bool:
    """False if the outline has missed some of the thing, as it often does a mug's handle."""
    box = tight_boxes(np.any(list(parts.values()), 0))
    return "display" in parts or box_ious(box[None], thing.local_box[None]).item() > 0.75


def ignore_unlabelled(
    photos: Sequence[Labels], pots: Sequence[Thing], encoder: PatchEncoder
) -> None:
    """Ignores what looks like a person, a pot or a part, but has no label."""
    rows = []
    for pot in pots:
        label_map = np.full(photo_pixels(pot.path).shape[:2], UNKNOWN)
        label_map[pot.window][pot.box_mask(-round(0.12 * pot.side))] = 1
        rows.append(
            Patches.labelled(encoder.features(photo_pixels(pot.path), SCENE_SIDE), label_map, 2)
        )
    features = [encoder.features(photo_pixels(p.path), SCENE_SIDE) for p in tqdm(photos, "Scenes")]
    for photo, each in zip(photos, features, strict=True):
        label_map = np.where(photo.taken, 1, np.where(photo.ignored, UNKNOWN, 0))
        rows.append(Patches.labelled(each, label_map, 2))
    head = PartHead(Patches.joined(rows), steps=300)
    for photo, each in zip(photos, features, strict=True):
        # Next to a label, the head's coarse map only repeats that label.
        suspect = (head.probabilities(each, photo.size)[1] > 0.6) & ~grown(photo.taken, 16)
        if suspect.any():
            photo.ignore(grown(suspect, 12))
