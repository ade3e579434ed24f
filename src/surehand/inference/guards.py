"""After merging: how far each part can be trusted, whose it is, and what may have been missed."""

import math
from dataclasses import replace

import cv2
import numpy as np

from surehand.inference.engine import Cues
from surehand.inference.evidence import NEIGHBOURS, evidence_for
from surehand.merging.clustering import Merged
from surehand.merging.merged_part import MergedPart
from surehand.structures.boxes import box_ious
from surehand.structures.observations import LIKELY_PERSON
from surehand.utils.arrays import Bools, Floats, Ints

# Between the boxes that two parts give for their objects: to make a pair, and to join a group.
PAIR_IOU, GROUP_IOU = 0.1, 0.3
LACKING = 0.08, 0.3  # shares of its object's length that a lone part may lack, and surely does


def assessed(merged: Merged, cues: Cues) -> Merged:
    """The parts with calibrated scores, novelty and objects, and the maps of people and misses."""
    parts, evidence = merged.parts, evidence_for(merged, cues)
    logits = evidence.features @ cues.guards.score_weights
    for part, distance, logit in zip(parts, evidence.distances.tolist(), logits, strict=True):
        part.score = float(1 / (1 + np.exp(-logit)))
        ratio = distance / cues.guards.part_distance
        part.novelty = ratio**4 / (1 + ratio**4)
    kept = [
        i for i in np.argsort(-logits, kind="stable") if parts[i].score >= cues.guards.min_score
    ]
    parts, footprints = [parts[i] for i in kept], evidence.footprints[kept]

    object_boxes = evidence.sources.object_boxes[kept]
    objects = _objects(parts, footprints, object_boxes)
    touched = np.count_nonzero(footprints & (cues.person > LIKELY_PERSON), (1, 2))
    for part, number in zip(parts, objects.tolist(), strict=True):
        part.object_id, part.held = number, bool(touched[objects == number].any())
    explained = cv2.dilate(footprints.view(np.uint8).max(0, initial=0), NEIGHBOURS) > 0
    unsettled = np.maximum(cues.any_part, cues.unfamiliar * (1 - cues.person)) * ~explained
    for number in set(objects.tolist()):
        if len(members := np.flatnonzero(objects == number)) == 1:
            part, whole = parts[members[0]], object_boxes[members[0]]
            _mark_missing_rest(unsettled, part, whole, merged.image_size)
    return replace(merged, parts=parts, person=cues.person, unsettled=unsettled)


def _mark_missing_rest(
    unsettled: Floats, part: MergedPart, whole: Floats, image_size: tuple[int, int]
) -> None:
    """A lone part whose object reaches well beyond it has lost a sibling. Marks that end."""
    box = part.box()
    sides, reach = box[2:] - box[:2], whole[2:] - whole[:2]
    lack = 1 - math.hypot(*sides) / max(math.hypot(*reach), 1)
    if (chance := part.score * float(np.interp(lack, LACKING, (0, 1)))) and reach.all():
        centre = whole[:2] + reach / 2
        away = centre - box[:2] - sides / 2
        x, y = centre + sides / 2 * away / abs(away).max(initial=1)
        per_pixel = unsettled.shape[1] / image_size[1], unsettled.shape[0] / image_size[0]
        rows, columns = np.ogrid[: unsettled.shape[0], : unsettled.shape[1]]
        squares = (columns + 0.5 - x * per_pixel[0]) ** 2 + (rows + 0.5 - y * per_pixel[1]) ** 2
        spread = max(lack * reach.max() * per_pixel[0] / 3, 1)
        np.maximum(unsettled, chance**0.5 * np.exp(-squares / (2 * spread**2)), out=unsettled)


def _objects(parts: list[MergedPart], footprints: Bools, object_boxes: Floats) -> Ints:
    """(N,) numbers from 0. Touching parts of two classes join if they agree on where their object
    lies. Those that agree best go first, and two groups never join."""
    objects, ious = np.arange(len(parts)), box_ious(object_boxes, object_boxes)
    pairs = np.argwhere(np.triu(ious >= PAIR_IOU, 1)).tolist()
    for one, other in sorted(pairs, key=lambda pair: -ious[pair[0], pair[1]]):
        if parts[one].label != parts[other].label and (footprints[one] & footprints[other]).any():
            alone = [np.count_nonzero(objects == objects[each]) == 1 for each in (one, other)]
            if all(alone) or (any(alone) and ious[one, other] >= GROUP_IOU):
                low, high = sorted(objects[[one, other]])
                objects[objects == high] = low
    return np.unique(objects, return_inverse=True)[1]
