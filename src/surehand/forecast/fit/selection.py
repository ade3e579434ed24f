"""From rows to a forecaster: validate every method, keep the best, and calibrate it."""

import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from surehand.errors import SurehandError
from surehand.forecast.features import MOTION_FEATURES
from surehand.forecast.fit.methods import (
    BASELINES,
    METHODS,
    calibrate,
    learn,
    learn_neighbours,
    learn_speed_effect,
)
from surehand.forecast.fit.validation import HeldOut, held_out, steadied, trial_scores
from surehand.forecast.forecaster import Forecaster, Predictor
from surehand.forecast.table import Rows, read_rows
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats

TREE_COST = 0.02  # share of the RMSE that trees must save, since they are slower and larger


@dataclass(frozen=True)
class Fit:
    forecaster: Forecaster
    rows: Rows
    forecasts: Floats  # the chosen method's, for held-out rows
    scores: dict[str, Any]  # in plain types


@checks_arguments
def fit_forecaster(table: Rows | str | os.PathLike[str], seed: int = 0) -> Fit:
    """Fits a forecaster to a table from `collect_table`, or to a CSV file with its columns.

    Returns:
        The `forecaster`, and the `scores` of each method on held-out photos or trials.
    """
    if not 0 <= seed < 2**31:
        raise SurehandError(f"The seed must be a whole number from 0, not {seed}.")
    rows = table if isinstance(table, Rows) else read_rows(Path(table))
    with threadpool_limits(1):  # the matrices are so small that threads only get in the way
        return _fit(rows, seed)


def _fit(rows: Rows, seed: int) -> Fit:
    results = {
        key: held_out(key, rows, method.inputs(rows), seed, explain=True)
        for key, method in METHODS.items()
        if key != "blend"
    }
    pair = results["extended_forest"].forecasts + results["extended_network"].forecasts
    results["blend"] = HeldOut(pair / 2, {})
    methods = trial_scores(rows, results, seed)
    best = min(
        methods, key=lambda key: methods[key]["rmse"] * (1 + TREE_COST * METHODS[key].forest)
    )
    training = rows.filtered()

    # A robot may know both its speeds, one or neither. Each case gets its own fit and intervals.
    predictors, names, forecasts = [], METHODS[best].inputs(rows), results[best].forecasts
    for unknown in (None, *MOTION_FEATURES[::-1]):
        if unknown in names:
            names = tuple(name for name in names if name != unknown)
            forecasts = held_out(best, rows, names, seed).forecasts
        elif unknown:
            continue
        calibration = calibrate(steadied(best, forecasts), rows.loss, rows.lost)
        predictors.append(Predictor(learn(best, training, names, seed)[0], calibration))

    headline = {name: methods[best][name] for name in ("r2", "rmse", "coverage", "width")}
    summary = {"model": best, **headline, "beats_mean": best not in BASELINES, "rows": len(rows)}
    summary |= {"rows_after_filter": len(training), "groups": len(set(rows.group.tolist()))}
    forecaster = Forecaster(
        tuple(predictors),
        None if best in BASELINES else learn_speed_effect(rows, results[best].forecasts, seed),
        {name: (float(v.min()), float(v.max())) for name, v in training.features.items()},
        rows.detector,
        summary | {"surehand": version("surehand"), "seed": seed},
        learn_neighbours(rows, seed),
    )
    return Fit(forecaster, rows, results[best].forecasts, summary | {"methods": methods})
