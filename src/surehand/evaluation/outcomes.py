"""Which parts and grasps were right, and how well the model's own signals told that."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from scipy.optimize import linear_sum_assignment
from scipy.special import betaincinv

from surehand.datasets.photos import LabelledImage, Rle
from surehand.grasping.grasps import Grasp
from surehand.metrics.bootstrap import interval, resampled_ratio, resamples
from surehand.metrics.ranking import auroc, weighted_aurocs
from surehand.structures.observations import Observations
from surehand.utils.arrays import Floats

MIN_IOU = 0.5
STEPS = 32  # from a grasp's point to each jaw
SCORE_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.97, 1.0)  # finer near 1, where most scores lie
LOWER_IS_WORSE = ("score", "support", "lowest_score")


@dataclass(frozen=True)
class Outcome:
    """One photo's found parts, matched one to one with its true parts."""

    labels: list[int]  # of the found parts
    true_labels: list[int]  # of the true part that each matches, or 0
    missed: list[int]  # the labels of the true parts that nothing matches
    part_signals: dict[str, list[float]]
    photo_signals: dict[str, float]

    @property
    def right(self) -> list[bool]:
        return [own == true for own, true in zip(self.labels, self.true_labels, strict=True)]

    @property
    def true_parts(self) -> int:
        return len(self.missed) + sum(label > 0 for label in self.true_labels)

    @property
    def half_missed(self) -> bool:
        """Whether half of the true parts, or more, were not found with their class."""
        return 2 * sum(self.right) <= self.true_parts > 0


@dataclass(frozen=True)
class GraspOutcome:
    offered: int
    right: int  # of those, how many take a true graspable part
    graspable: int  # true parts
    covered: int  # of those, how many a grasp takes


def match_parts(photo: LabelledImage, seen: Observations, masks: Sequence[Rle]) -> Outcome:
    """`masks` are those of `seen`. Pairs of one class are made first, then those of two."""
    truths, partners = photo.labels(), np.zeros(len(seen), int)
    missed = np.ones(len(truths), bool)
    if len(seen) and len(truths):
        ious = coco_mask.iou(list(masks), [part.rle for part in photo.parts], [0] * len(truths))
        worth = (ious >= MIN_IOU) * (ious + 3 * (seen.labels[:, None] == truths))
        for part, truth in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
            if worth[part, truth]:
                partners[part], missed[truth] = truths[truth], False
    signals = {
        "score": seen.scores,
        "epistemic": seen.mean_epistemic,
        "aleatoric": seen.mean_aleatoric,
        "support": seen.support,
        "novelty": seen.novelty,
    }
    areas = [maps.area for maps in seen.maps]
    return Outcome(
        seen.labels.tolist(),
        partners.tolist(),
        truths[missed].tolist(),
        {name: values.tolist() for name, values in signals.items()},
        {
            "doubt": seen.doubt,
            "epistemic": float(signals["epistemic"] @ areas / max(sum(areas), 1)),
            "lowest_score": float(min(seen.scores, default=0)),
        },
    )


def match_grasps(
    photo: LabelledImage, grasps: Sequence[Grasp], graspable: Collection[int]
) -> GraspOutcome:
    """A grasp takes the part under its point, or else a part that both of its jaws close on.

    That may be a pair of handles with a gap between them. A grasp in a crowd is not counted.
    """
    lines = np.array([_between_jaws(grasp) for grasp in grasps], int).reshape(-1, 2 * STEPS + 1, 2)
    touched = np.zeros((len(photo.parts), *lines.shape[:2]), bool)  # (parts, grasps, steps)
    for row, part in zip(touched, photo.parts, strict=True):
        (rows, columns), mask = part.window()
        x, y = np.moveaxis(lines - (columns.start, rows.start), -1, 0)
        inside = (x >= 0) & (x < mask.shape[1]) & (y >= 0) & (y < mask.shape[0])
        row[inside] = mask[y[inside], x[inside]]
    under = touched[..., STEPS]
    taken = under | ~under.any(0) & touched[..., :STEPS].any(-1) & touched[..., STEPS:].any(-1)
    counted, ignored = np.ones(len(grasps), bool), photo.ignored()
    if ignored is not None:
        counted = taken.any(0) | ~ignored[lines[:, STEPS, 1], lines[:, STEPS, 0]]
    hits = taken[np.isin(photo.labels(), list(graspable))]
    return GraspOutcome(
        int(counted.sum()), int(hits.any(0).sum()), len(hits), int(hits.any(1).sum())
    )


def _between_jaws(grasp: Grasp) -> Floats:
    """(2 STEPS + 1, 2) pixels from jaw to jaw, with the grasp's point in the middle."""
    across = np.array([-grasp.direction[1], grasp.direction[0]]) * grasp.width / 2
    return np.round(grasp.point + np.outer(np.linspace(-1, 1, 2 * STEPS + 1), across))


def part_summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "found": sum(len(each.labels) for each in outcomes),
        "right": sum(sum(each.right) for each in outcomes),
        "true": sum(each.true_parts for each in outcomes),
        "precision": _share([(sum(each.right), len(each.labels)) for each in outcomes]),
        "recall": _share([(sum(each.right), each.true_parts) for each in outcomes]),
        "half_missed_photos": sum(each.half_missed for each in outcomes),
    }


def grasp_summary(outcomes: Sequence[GraspOutcome]) -> dict[str, Any]:
    counts = {name: sum(vars(each)[name] for each in outcomes) for name in vars(outcomes[0])}
    return counts | {
        "precision": _share([(each.right, each.offered) for each in outcomes]),
        "coverage": _share([(each.covered, each.graspable) for each in outcomes]),
    }


def score_reliability(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """For each range of scores that has parts: their mean score, and the share that is right."""
    scores = np.array([score for each in outcomes for score in each.part_signals["score"]])
    right = np.array([is_right for each in outcomes for is_right in each.right])
    bins, rows = np.digitize(scores.round(6), SCORE_EDGES[1:-1]), []
    for place in np.unique(bins):
        hits, count = int(right[bins == place].sum()), int(np.sum(bins == place))
        rows.append(
            {
                "from": SCORE_EDGES[place],
                "to": SCORE_EDGES[place + 1],
                "parts": count,
                "mean_score": float(scores[bins == place].mean()),
                "right": {"value": hits / count, "interval": _exact_interval(hits, count)},
            }
        )
    return rows


def signal_summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Each signal's AUROC for telling wrong parts, and photos with half their parts missed."""
    photos = np.arange(len(outcomes))
    homes = np.repeat(photos, [len(each.labels) for each in outcomes])
    wrong = [not is_right for each in outcomes for is_right in each.right]
    half_missed = [each.half_missed for each in outcomes]

    def area(events: list[bool], name: str, values: list[float], units: Any) -> dict[str, Any]:
        signal = np.multiply(values, -1 if name in LOWER_IS_WORSE else 1)
        if len(set(events)) < 2 or len(set(values)) < 2:  # a model may lack a signal
            return {"value": math.nan, "interval": [math.nan] * 2}
        weights = (drawn[units] for drawn in resamples(len(outcomes)))
        spread = interval(weighted_aurocs(events, signal, weights))
        return {"value": auroc(events, signal), "interval": list(spread)}

    return {
        "wrong_parts": {
            name: area(wrong, name, [v for o in outcomes for v in o.part_signals[name]], homes)
            for name in outcomes[0].part_signals
        },
        "half_missed_photos": {
            name: area(half_missed, name, [o.photo_signals[name] for o in outcomes], photos)
            for name in outcomes[0].photo_signals
        },
    }


def confusion(outcomes: Sequence[Outcome], class_names: Sequence[str]) -> dict[str, Any]:
    """Counts by true class (rows) and found class (columns). The background stands for no part."""
    pairs = Counter[tuple[int, int]]()
    for each in outcomes:
        pairs.update(zip(each.true_labels, each.labels, strict=True))
        pairs.update((label, 0) for label in each.missed)
    labels = [*sorted({label for pair in pairs for label in pair} - {0}), 0]
    return {
        "classes": [class_names[label] for label in labels],
        "counts": [[pairs[true, found] for found in labels] for true in labels],
    }


def _share(pairs: Sequence[tuple[int, int]]) -> dict[str, Any]:
    """From each photo's count and total."""
    count, total = np.sum(pairs, axis=0).tolist()
    spread = interval(resampled_ratio(pairs))
    return {"value": count / total if total else math.nan, "interval": list(spread)}


def _exact_interval(hits: int, count: int) -> list[float]:
    """Clopper and Pearson's 95%. A bootstrap would claim certainty where no part is wrong."""
    low = betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
    return [float(low), float(high)]
