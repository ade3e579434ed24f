"""From the live network's dense guesses to a few candidate parts.

This step has a variable length, so it stays outside the ONNX graphs. Training uses it too.
"""

import cv2
import numpy as np

from surehand.arrays import Floats
from surehand.boxes import box_ious

MOST_CELLS = 2000
# Lenient, because parts that lie side by side on a diagonal have much the same box.
SAME_PART_IOU = 0.6


def propose(
    scores: Floats, boxes: Floats, min_score: float, limit: int, peaks_only: bool = False
) -> Floats:
    """Candidate boxes (N, 4), best first, from each cell's score (h, w) and box (4, h, w).

    The best cell left takes all that agree with it, and their weighted mean is the candidate.
    With `peaks_only`, a cell may lead only if it beats its neighbours, which halves the repeats.
    """
    cells = np.flatnonzero(scores > min_score)
    cells = cells[np.argsort(-scores.flat[cells], kind="stable")[:MOST_CELLS]]
    weights, boxes = scores.flat[cells] ** 2, boxes.reshape(4, -1).T[cells]
    to_beat = cv2.dilate(scores, np.ones((3, 3), np.uint8)) if peaks_only else scores
    may_lead = (scores >= to_beat).flat[cells]
    candidates: list[Floats] = []
    while may_lead.any() and len(candidates) < limit:
        leader = may_lead.argmax()
        agree = box_ious(boxes[leader, None], boxes)[0] > SAME_PART_IOU
        agree[leader] = True
        candidates.append(weights[agree] @ boxes[agree] / weights[agree].sum())
        weights, boxes, may_lead = weights[~agree], boxes[~agree], may_lead[~agree]
    return np.array(candidates, np.float32).reshape(-1, 4)
