"""Fitting with scikit-learn. What it learns is copied out through its public attributes."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import IsotonicRegression
from sklearn.neural_network import MLPRegressor

from surehand.forecast.features import FRAME_FEATURES, HARMLESS_FEATURES, PAPER_FEATURES
from surehand.forecast.regressors import (
    ConformalIntervals,
    Forest,
    Neighbours,
    Perceptron,
    Regressor,
)
from surehand.forecast.speed import BlurScaling
from surehand.forecast.table import Rows
from surehand.utils.arrays import Bools, Floats

COVERAGE = 0.9
BAND_ROWS, MAX_BANDS = 120, 12
MAX_LEAVES = 150  # in each of the extended trees, which bounds a forecaster's size and time
MAX_PAIRS = 40_000
MAX_NEIGHBOURS = 1000
SPEED_MATTERS = 0.25  # the loss that speed adds in a view where it matters
MILD_WEIGHT = 0.15  # of the other views in the speed model's fit


@dataclass(frozen=True)
class Method:
    title: str
    paper: bool = True  # the paper's features and settings, or else all features and ours
    forest: bool = False
    network: bool = False

    def inputs(self, rows: Rows) -> tuple[str, ...]:
        return tuple(name for name in rows.features if name in PAPER_FEATURES or not self.paper)


BASELINES = ("zero", "mean")
METHODS = {
    "zero": Method("Always 0"),
    "mean": Method("Mean"),
    "network": Method("Network, paper's features", network=True),
    "forest": Method("Forest, paper's features", forest=True),
    "extended_network": Method("Network, all features", paper=False, network=True),
    "extended_forest": Method("Forest, all features", paper=False, forest=True),
    "blend": Method("Both, all features", paper=False, forest=True, network=True),
}


def learn(key: str, rows: Rows, names: Sequence[str], seed: int) -> tuple[Regressor, Floats | None]:
    """The fitted method, and its forest's decrease in impurity for each feature."""
    method, features = METHODS[key], rows.matrix(names)
    blank, inputs, target = _standardised(names, features, rows.loss)
    if key == "zero":
        return replace(blank, target=np.zeros(4)), None
    if method.network:
        blank = replace(blank, network=_network(inputs, target, method.paper, seed))
    if not method.forest:
        return blank, None
    trees = RandomForestRegressor(100) if method.paper else _extra_trees(60, len(rows))
    trees.set_params(random_state=seed, n_jobs=-1).fit(inputs, target)
    return replace(blank, forest=_forest(trees)), trees.feature_importances_


def learn_speed_effect(rows: Rows, forecasts: Floats, seed: int) -> BlurScaling | None:
    """From pairs of rows that differ only in speed, and their held-out forecasts. None without any.

    Views in which speed matters count for more, because advice that is too fast does more harm.
    """
    if "velocity" not in rows.features:
        return None
    order, rng = np.argsort(rows.view, kind="stable"), np.random.default_rng(seed)
    views = np.split(order, np.flatnonzero(np.diff(rows.view[order])) + 1)
    speed = rows.features["velocity"]
    swept = [rng.permutation(view)[:8] for view in views if np.ptp(speed[view]) > 0]
    if not swept:
        return None
    pairs = [
        (taken, proposed, matters)
        for view in swept
        for matters in [np.ptp(rows.loss[view]) > SPEED_MATTERS]
        for taken, proposed in permutations(view, 2)
    ]
    taken, proposed, matters = rng.permutation(pairs)[:MAX_PAIRS].T
    frames, highest = rows[taken].features, float(rows.loss.max(initial=0))
    weights = np.sqrt(np.where(matters, 1, MILD_WEIGHT))

    def errors(logs: Floats) -> Floats:
        answers = BlurScaling(np.exp(logs)).losses(
            frames, forecasts[taken], speed[proposed], highest
        )
        return np.append(weights * (answers - rows.loss[proposed]), 0.05 * logs)  # a weak prior

    return BlurScaling(np.exp(least_squares(errors, np.array([0, -1, -1])).x))


def learn_neighbours(rows: Rows, seed: int) -> Neighbours:
    """Frames of other photos or trials set how far a familiar frame may lie from those kept."""
    names = [n for n in FRAME_FEATURES if n in rows.features and n not in HARMLESS_FEATURES]
    features, rng = rows.matrix(names), np.random.default_rng(seed)
    scales = np.where(np.ptp(features, 0) > 0, features.std(0), 1)
    groups = rng.permutation(np.unique(rows.group))
    probing = np.isin(rows.group, groups[: max(len(groups) // 5, 1)])
    kept = rng.permutation(features[~probing] / scales)[:MAX_NEIGHBOURS].astype(np.float32)
    unscaled = Neighbours(tuple(names), scales, kept, np.zeros(2))
    usual = np.quantile(unscaled.distances(features[probing][:MAX_NEIGHBOURS]), 0.9) + 1e-3
    return replace(unscaled, reach=usual * np.array([1, 1.5]))


def calibrate(forecasts: Floats, loss: Floats, lost: Bools) -> ConformalIntervals:
    """Conformal intervals from held-out forecasts, for each band of forecast by itself.

    Losses gather near 0 and near 1, so an interval is the shortest that holds enough of its band.
    """
    count = min(max(len(loss) // BAND_ROWS, 1), MAX_BANDS) if np.ptp(forecasts) else 1
    bands = np.array_split(np.argsort(forecasts, kind="stable"), count)
    spans = []
    for band in bands:
        errors = np.sort(loss[band] - forecasts[band])
        # One rank more than a one-sided bound needs, and one for the choice among spans.
        held = min(math.ceil(COVERAGE * (len(band) + 1)) + 2, len(band))
        start = np.argmin(errors[held - 1 :] - errors[: len(band) - held + 1])
        spans.append((min(errors[start], 0), max(errors[start + held - 1], 0)))
    chance = IsotonicRegression(y_min=0.005, y_max=0.995).fit(forecasts, lost)
    return ConformalIntervals(
        np.array([forecasts[band[0]] for band in bands[1:]]),
        np.array(spans),
        np.array([min(loss.min(), 0), max(loss.max(), 0)]),
        np.array([chance.X_thresholds_, chance.y_thresholds_], float),
    )


def _standardised(
    names: Sequence[str], features: Floats, loss: Floats
) -> tuple[Regressor, Floats, Floats]:
    """A regressor that only scales, and the scaled inputs and loss. A constant maps to 0."""
    scaling, target = (
        np.array([x.min(0), x.max(0), x.mean(0), np.where(np.ptp(x, 0) > 0, x.std(0), 1)])
        for x in (features, loss)
    )
    blank = Regressor(tuple(names), scaling, target)
    return blank, blank.standardised(features), (loss - target[2]) / target[3]


def _extra_trees(count: int, rows: int) -> Any:
    leaf = max(min(4, rows // 20), round(rows / (1.7 * MAX_LEAVES)), 1)
    return ExtraTreesRegressor(count, min_samples_leaf=leaf, max_features=0.5)


def _forest(fitted: Any) -> Forest:
    trees = [each.tree_ for each in fitted.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    columns = []
    for tree, root in zip(trees, roots, strict=True):
        leaf, sides = tree.children_left < 0, [tree.children_left, tree.children_right]
        children = root + np.where(leaf, np.arange(tree.node_count), sides).T
        # Rounded down, so that a float32 input takes the same side as in scikit-learn.
        split = tree.threshold.astype(np.float32)
        split = np.where(split > tree.threshold, np.nextafter(split, np.float32(-np.inf)), split)
        columns.append((tree.feature.clip(0), np.where(leaf, tree.value[:, 0, 0], split), children))
    feature, threshold, children = (np.concatenate(each) for each in zip(*columns, strict=True))
    depth = np.array([max(tree.max_depth for tree in trees)])
    return Forest(roots, feature.astype("u1"), threshold.astype("f4"), children.astype("i4"), depth)


def _network(inputs: Floats, target: Floats, paper: bool, seed: int) -> Perceptron:
    """With all features, rows of one photo would pass early stopping, so a penalty restrains it."""
    batch = min(max(64, len(target) // 40), max(len(target) * 4 // 5, 1))
    settings: dict[str, Any] = (
        {"early_stopping": len(target) >= 40, "max_iter": 300}
        if paper
        else {"alpha": 1.5 * batch / 64, "max_iter": 30, "learning_rate_init": 2e-3}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = MLPRegressor(
            hidden_layer_sizes=(64, 32), batch_size=batch, random_state=seed, **settings
        )
        fitted.fit(inputs, target)
    layers = zip(fitted.coefs_, fitted.intercepts_, strict=True)
    return Perceptron(*(np.vstack(layer).astype(np.float32) for layer in layers))
