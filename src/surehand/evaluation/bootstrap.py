"""How much scores would move with other photos of the same kind: a bootstrap over photos."""

import numpy as np

from surehand.evaluation.scores import Evaluation
from surehand.metrics import Reliability
from surehand.metrics.sparsification import area_between
from surehand.utils.arrays import Floats

RESAMPLES = 1000


def resampled(evaluation: Evaluation) -> dict[str, Floats]:
    """The headline scores of each resample. The draws are fixed, so two models' are paired."""
    photos = evaluation.photos
    chances = np.full(len(photos), 1 / len(photos))
    weights = np.random.default_rng(0).multinomial(len(photos), chances, RESAMPLES).astype(float)

    def ratio(pairs: list[tuple[float, float]]) -> Floats:
        above, below = (weights @ np.array(pairs, float)).T
        return above / np.where(below > 0, below, np.nan)

    labels = {label for each in photos for label in each.f_by_label}
    by_class = [
        ratio([(p.f_by_label.get(k, 0), k in p.f_by_label) for p in photos]) for k in labels
    ]
    qualities = {"pmq": [p.quality for p in photos], "pmq_votes": [p.vote_quality for p in photos]}
    bins = np.tensordot(weights, np.array([each.reliability.sums for each in photos]), 1)
    curves = [each.sparsification for each in photos]
    return {
        "weighted_f": np.ma.masked_invalid(np.reshape(by_class, (-1, RESAMPLES)))
        .mean(0)
        .filled(np.nan),
        **{
            name: ratio([(q.pair_sum, q.tp + q.fp + q.fn) for q in each])
            for name, each in qualities.items()
        },
        "ace": np.array([Reliability(sums).error() for sums in bins]),
        "ause": ratio([(0, 0) if each is None else (area_between(each), 1) for each in curves]),
    }


def interval(values: Floats) -> tuple[float, float]:
    """The middle 95% of the values that are defined."""
    defined = values[np.isfinite(values)]
    low, high = np.quantile(defined, (0.025, 0.975)) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)
