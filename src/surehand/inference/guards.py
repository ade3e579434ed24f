"""After merging: how far each part can be trusted, whose it is, and what may have been missed."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.inference.engine import Cues
from surehand.merging.clustering import Merged
from surehand.merging.merged_part import MergedPart
from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Bools, Floats, Ints

SAME_OBJECT_IOU = 0.3  # between the boxes that two parts give for their objects
PERSON = 0.5  # the chance from which a cell counts as showing one
NEIGHBOURS = np.ones((3, 3), np.uint8)


def assessed(merged: Merged, cues: Cues) -> Merged:
    """The parts with calibrated scores, novelty and objects, and the maps of people and misses."""
    parts, rows = merged.parts, candidate_rows(merged, cues)
    logits = score_features(parts, rows, cues) @ np.array(cues.guards.score_weights, np.float32)
    for part, row, logit in zip(parts, rows, logits.tolist(), strict=True):
        part.score = float(1 / (1 + np.exp(-logit)))
        ratio = float(_distance(part, row, cues)) / cues.guards.part_distance
        part.novelty = ratio**4 / (1 + ratio**4)
    kept = [
        i for i in np.argsort(-logits, kind="stable") if parts[i].score >= cues.guards.min_score
    ]
    parts, rows = [parts[i] for i in kept], rows[kept]

    footprints = _footprints(parts, cues.person.shape, merged.image_size)
    objects = _objects(
        parts,
        footprints,
        cues.candidates.object_boxes[rows] if len(cues.candidates.peaks) else None,
    )
    touched = np.count_nonzero(footprints & (cues.person > PERSON), (1, 2))
    for part, number in zip(parts, objects.tolist(), strict=True):
        part.object_id, part.held = number, bool(touched[objects == number].any())
    explained = cv2.dilate(footprints.view(np.uint8).max(0, initial=0), NEIGHBOURS) > 0
    unsettled = np.maximum(cues.any_part, cues.unfamiliar * (1 - cues.person)) * ~explained
    return replace(merged, parts=parts, person=cues.person, unsettled=unsettled)


def candidate_rows(merged: Merged, cues: Cues) -> Ints:
    """(N,) the candidate that each part came from or, in an ensemble, lies nearest to; or -1."""
    if not len(cues.candidates.peaks):
        return np.full(len(merged.parts), -1)
    windows = np.array([part.members.windows[0] for part in merged.parts]).reshape(-1, 4)
    return box_ious(windows, cues.candidates.windows).argmax(1)


def score_features(parts: list[MergedPart], rows: Ints, cues: Cues) -> Floats:
    """(N, 6) what the chance of being right is estimated from. The last is the constant 1."""
    features = []
    for part, row in zip(parts, rows, strict=True):
        peak = cues.candidates.peaks[row] if row >= 0 else 0.5
        crispness = np.vdot(part.mean, part.mean) / max(part.mean.sum(), 1e-6)
        odds = np.clip([part.class_probs[part.label], peak, crispness], 1e-3, 1 - 1e-3)
        distance = np.log(_distance(part, row, cues) + 0.05)
        features.append([*np.log(odds / (1 - odds)), np.log(part.support), distance, 1])
    return np.array(features, np.float32).reshape(-1, 6)


def _distance(part: MergedPart, row: int, cues: Cues) -> float:
    return max(cues.candidates.distances[row, part.label - 1], 0) if row >= 0 else 1.0


def _footprints(
    parts: list[MergedPart], shape: tuple[int, ...], image_size: tuple[int, int]
) -> Bools:
    """(N, h, w) the cells of a small map that each part covers or borders on."""
    footprints = np.zeros((len(parts), *shape), np.uint8)
    per_pixel = np.divide(shape, image_size)[::-1]
    for footprint, part in zip(footprints, parts, strict=True):
        window = part.members.windows[0]
        step = (window[2:] - window[:2]) / part.mean.shape[::-1]
        inside = np.column_stack(np.nonzero(part.mean[::2, ::2] > 0.4)[::-1]) * 2 + 0.5
        xs, ys = ((window[:2] + inside * step) * per_pixel).astype(np.intp).T
        footprint[ys.clip(0, shape[0] - 1), xs.clip(0, shape[1] - 1)] = 1
        cv2.dilate(footprint, NEIGHBOURS, footprint)
    return footprints.view(np.bool_)


def _objects(parts: list[MergedPart], footprints: Bools, object_boxes: Floats | None) -> Ints:
    """(N,) numbers from 0. A part joins its best neighbour of another class, if they agree on
    where their object lies."""
    objects = np.arange(len(parts))
    if object_boxes is None:
        return objects
    ious = box_ious(object_boxes, object_boxes)
    for own, part in enumerate(parts):
        for other in np.argsort(-ious[own]):
            if ious[own, other] < SAME_OBJECT_IOU:
                break
            if parts[other].label != part.label and (footprints[own] & footprints[other]).any():
                low, high = sorted(objects[[own, other]])
                objects[objects == high] = low
                break
    return np.unique(objects, return_inverse=True)[1]
