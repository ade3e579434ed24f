"""COCO's average precision for masks, with each photo matched as soon as it is predicted."""

import contextlib
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from surehand.datasets.photos import LabelledImage, Rle
from surehand.utils.arrays import Floats

IOU_THRESHOLDS = 10  # 0.5, 0.55 ... 0.95
RECALLS = np.linspace(0, 1, 101)

Found = Sequence[tuple[int, float, Rle]]  # each detection's label, score and mask


@dataclass(frozen=True)
class RankedMatches:
    """What average precision needs from one photo. It holds no mask."""

    true_labels: list[int]
    # (D, 12): label, score, then at each threshold 1 for a match, 0 for none and NaN in a crowd
    detections: Floats


def ranked_matches(photo: LabelledImage, found: Found) -> RankedMatches:
    """pycocotools does the matching, on up to 100 detections of each class."""
    labels = sorted({label for label, _, _ in found})
    truths = [_annotation(part.label, part.rle) for part in photo.parts]
    truths += [_annotation(k, rle) | {"iscrowd": 1} for rle in photo.crowds for k in labels]
    detections = [_annotation(label, rle) | {"score": score} for label, score, rle in found]
    with contextlib.redirect_stdout(io.StringIO()):
        judge = COCOeval(_coco(photo, labels, truths), _coco(photo, labels, detections), "segm")
        judge.params.areaRng, judge.params.maxDets = [[0, math.inf]], [100]
        judge.evaluate()
    rows = [
        [each["category_id"], score, *np.where(ignored, np.nan, partners > 0)]
        for each in judge.evalImgs
        for score, partners, ignored in zip(
            each["dtScores"], each["dtMatches"].T, each["dtIgnore"].T, strict=True
        )
    ]
    return RankedMatches(photo.labels().tolist(), np.array(rows, float).reshape(-1, 12))


def average_precision(photos: Sequence[RankedMatches], label: int) -> Floats:
    """(10,) one class's AP at each IoU threshold. NaN if no photo has the class."""
    truths = sum(each.true_labels.count(label) for each in photos)
    if not truths:
        return np.full(IOU_THRESHOLDS, np.nan)
    rows = np.concatenate([each.detections[each.detections[:, 0] == label] for each in photos])
    areas = []
    for matched in rows[np.argsort(-rows[:, 1], kind="stable"), 2:].T:
        hits = matched[~np.isnan(matched)].cumsum()
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        best_ahead = np.maximum.accumulate(precision[::-1])[::-1]
        areas.append(best_ahead[np.searchsorted(hits / truths, RECALLS)].mean())
    return np.array(areas)


def _coco(photo: LabelledImage, labels: Iterable[int], annotations: list[dict[str, Any]]) -> COCO:
    """Built directly, because pycocotools' own loader fails on an empty result."""
    coco = COCO()
    coco.dataset = {
        "images": [{"id": 0, "height": photo.size[0], "width": photo.size[1]}],
        "categories": [{"id": label} for label in labels],
        "annotations": [each | {"id": n} for n, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def _annotation(label: int, rle: Rle) -> dict[str, Any]:
    area = float(coco_mask.area(rle))
    return {"image_id": 0, "category_id": label, "segmentation": rle, "area": area, "iscrowd": 0}
