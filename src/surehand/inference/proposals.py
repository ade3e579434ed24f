"""From the live network's dense guesses to a few candidate parts.

This step has a variable length, so it stays outside the ONNX graphs. Training uses it too.
"""

import cv2
import numpy as np

from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Floats

MAX_CELLS, LEADERS_AT_ONCE = 2000, 16
# Parts that lie side by side on a diagonal have much the same box, so neither can be much lower.
SAME_PART_IOU, STRICT_IOU = 0.6, 0.45


def propose(
    scores: Floats, boxes: Floats, min_score: float, limit: int, strict: bool = False
) -> tuple[Floats, Floats]:
    """Candidates (N, B) and their scores (N,), best first, from each cell's score and boxes.

    `scores` is (h, w). `boxes` is (B, h, w): the part's box, and then perhaps its object's.

    The best cell left takes all that agree with it, and their weighted mean is the candidate.
    Training gains from near misses. Predicting does not, so with `strict` a cell may lead only if
    it beats its neighbours, and it takes cells that agree less.
    """
    cells = np.flatnonzero(scores > min_score)
    cells = cells[np.argsort(-scores.flat[cells], kind="stable")[:MAX_CELLS]]
    weights, boxes = scores.flat[cells] ** 2, boxes.reshape(len(boxes), -1).T[cells]
    to_beat = cv2.dilate(scores, np.ones((3, 3), np.uint8)) if strict else scores
    min_iou = STRICT_IOU if strict else SAME_PART_IOU
    may_lead = (scores >= to_beat).flat[cells]
    leaders, free = np.flatnonzero(may_lead), np.ones(len(cells), bool)
    candidates: list[Floats] = []
    peaks = []
    while len(leaders := leaders[free[leaders]]) and len(candidates) < limit:
        some = leaders[:LEADERS_AT_ONCE]
        for leader, near in zip(
            some, box_ious(boxes[some, :4], boxes[:, :4]) > min_iou, strict=True
        ):
            if free[leader] and len(candidates) < limit:
                near[leader] = True
                votes = weights * (near & free)
                candidates.append(votes @ boxes / votes.sum())
                peaks.append(scores.flat[cells[leader]])
                free &= ~near
    return np.array(candidates, np.float32).reshape(-1, boxes.shape[1]), np.array(peaks, np.float32)
