"""From the live network's dense guesses to a few candidate parts.

This step has a variable length, so it stays outside the ONNX graphs. Training uses it too.
"""

import numpy as np

from surehand.arrays import Floats
from surehand.boxes import box_ious

MOST_CELLS = 2000
# Lenient, because parts that lie side by side on a diagonal have much the same box.
SAME_PART_IOU = 0.6


def propose(scores: Floats, boxes: Floats, min_score: float, limit: int) -> Floats:
    """Candidate boxes (N, 4), best first, from each cell's score (C,) and box (C, 4).

    The best cell left takes all that agree with it, and their weighted mean is the candidate.
    """
    cells = np.flatnonzero(scores > min_score)
    cells = cells[np.argsort(-scores[cells], kind="stable")[:MOST_CELLS]]
    weights, boxes = scores[cells] ** 2, boxes[cells]
    candidates: list[Floats] = []
    while len(boxes) and len(candidates) < limit:
        agree = box_ious(boxes[:1], boxes)[0] > SAME_PART_IOU
        agree[0] = True
        candidates.append(weights[agree] @ boxes[agree] / weights[agree].sum())
        weights, boxes = weights[~agree], boxes[~agree]
    return np.array(candidates, np.float32).reshape(-1, 4)
