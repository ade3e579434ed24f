"""How well a method forecasts: on whole held-out trials, or by the paper's random splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import ttest_rel
from tqdm import tqdm

from surehand.forecast.fit.methods import BASELINES, METHODS, calibrate, learn
from surehand.forecast.regressors import Regressor
from surehand.forecast.table import FOLDS, Rows
from surehand.metrics.bootstrap import interval, resampled_sums
from surehand.utils.arrays import Floats, Ints

RESAMPLES = 2000  # of whole trials
PAPER_REPEATS, PAPER_TEST_SHARE = 200, 0.2
PAPER_METHODS = ("zero", "mean", "network", "forest")
SHUFFLES = 10


@dataclass(frozen=True)
class HeldOut:
    """Each row's forecast by a model that saw nothing of its group."""

    forecasts: Floats
    importances: dict[str, float]  # shares that sum to 1; empty for a baseline or a blend


def folds_of(rows: Rows, seed: int) -> Ints:
    groups = np.unique(rows.group, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS


def held_out(
    key: str, rows: Rows, names: Sequence[str], seed: int, explain: bool = False
) -> HeldOut:
    """The filter and the scaling are fitted on the training folds. Test rows are not filtered."""
    folds, forecasts, shares = folds_of(rows, seed), np.zeros(len(rows)), []
    for fold in range(FOLDS):
        test = folds == fold
        regressor, impurity = learn(key, rows[~test].filtered(), names, seed + fold)
        forecasts[test] = regressor.predict(rows[test].matrix(names))
        if explain:
            shares.append(_importances(regressor, impurity, rows[test], seed))
    return HeldOut(forecasts, _averaged(names, shares))


def trial_scores(rows: Rows, results: dict[str, HeldOut], seed: int) -> dict[str, dict[str, Any]]:
    """For each method: errors, 95% intervals and p-values from resampling whole groups."""
    groups = np.unique(rows.group, return_inverse=True)[1]
    sizes = np.bincount(groups)
    sums = np.array([np.bincount(groups, (r.forecasts - rows.loss) ** 2) for r in results.values()])
    drawn = resampled_sums(np.vstack([sums, sizes]).T, RESAMPLES, seed)
    resampled = drawn[:, :-1] / drawn[:, -1:]
    errors = dict(zip(results, np.sqrt(resampled.T), strict=True))
    whole = dict(zip(results, np.sqrt(sums.sum(1) / len(rows)).tolist(), strict=True))

    def p_value(key: str, rival: str) -> float:
        return float(1 + np.sum(errors[key] >= errors[rival])) / (RESAMPLES + 1)

    return {
        key: {
            "rmse": whole[key],
            "r2": float(_r2(whole[key], whole["mean"])),
            "r2_interval": list(interval(_r2(errors[key], errors["mean"]))),
            "p": {rival: p_value(key, rival) for rival in ("mean", "network", "forest")},
            **interval_scores(rows, steadied(key, result.forecasts), seed),
            "importances": result.importances,
        }
        for key, result in results.items()
    }


def steadied(key: str, forecasts: Floats) -> Floats:
    """A baseline's forecast varies only with the fold, which is nothing to calibrate on."""
    return np.full_like(forecasts, forecasts.mean()) if key in BASELINES else forecasts


def interval_scores(rows: Rows, forecasts: Floats, seed: int) -> dict[str, float]:
    """Each fold's intervals come from the other folds' held-out errors."""
    folds, intervals = folds_of(rows, seed), np.zeros((len(rows), 2))
    for test in (folds == fold for fold in range(FOLDS)):
        calibration = calibrate(forecasts[~test], rows.loss[~test], rows.lost[~test])
        intervals[test] = calibration.intervals(forecasts[test])
    return coverage_and_width(intervals, rows.loss)


def coverage_and_width(intervals: Floats, loss: Floats) -> dict[str, float]:
    low, high = intervals.T
    inside = (low - 1e-9 <= loss) & (loss <= high + 1e-9)
    return {"coverage": float(inside.mean()), "width": float((high - low).mean())}


def paper_scores(rows: Rows, seed: int, repeats: int = PAPER_REPEATS) -> dict[str, dict[str, Any]]:
    """The paper's protocol. It leaks, since neighbouring bins of a trial fall on both sides."""
    rows, names = rows.filtered(), METHODS["forest"].inputs(rows)
    runs = Parallel(-1, return_as="generator")(
        delayed(_paper_repeat)(rows, names, seed + repeat) for repeat in range(repeats)
    )
    done = list(tqdm(runs, "The paper's protocol", repeats, unit="split", delay=2, mininterval=2))
    errors = {key: np.array([run[key][0] for run in done]) for key in PAPER_METHODS}

    def p_value(key: str, rival: str) -> float:
        same = np.allclose(errors[key], errors[rival])
        return 1.0 if same else float(ttest_rel(errors[key], errors[rival]).pvalue)

    return {
        key: {
            "rmse": float(errors[key].mean()),
            "r2": float(_r2(errors[key].mean(), errors["mean"].mean())),
            "p": {rival: p_value(key, rival) for rival in ("mean", "network")},
            "importances": _averaged(names, [run[key][1] for run in done]),
        }
        for key in PAPER_METHODS
    }


def _paper_repeat(rows: Rows, names: Sequence[str], seed: int) -> dict[str, tuple[float, Any]]:
    """Splits first, and resamples only the training part, so that no row is on both sides."""
    rng = np.random.default_rng(seed)
    test, rest = np.split(rng.permutation(len(rows)), [max(round(PAPER_TEST_SHARE * len(rows)), 1)])
    training, scores = rows[rng.choice(rest, len(rest))], {}
    for key in PAPER_METHODS:
        regressor, impurity = learn(key, training, names, seed)
        error = _rmse(regressor.predict(rows[test].matrix(names)), rows.loss[test])
        scores[key] = float(error), _importances(regressor, impurity, rows[test], seed)
    return scores


def _importances(
    regressor: Regressor, impurity: Floats | None, test: Rows, seed: int
) -> Floats | None:
    """For a network, the mean rise in test RMSE when one column is shuffled."""
    if regressor.network is None:
        return impurity
    features, rng, rises = test.matrix(regressor.names), np.random.default_rng(seed), []
    before = _rmse(regressor.predict(features), test.loss)
    for column in range(features.shape[1]):
        shuffled = np.repeat(features[None], SHUFFLES, 0)
        shuffled[..., column] = rng.permuted(shuffled[..., column], axis=1)
        forecasts = regressor.predict(np.concatenate(shuffled)).reshape(SHUFFLES, -1)
        rises.append(max(_rmse(forecasts, test.loss).mean() - before, 0))
    return np.array(rises) / (sum(rises) or 1)


def _averaged(names: Sequence[str], shares: Sequence[Any]) -> dict[str, float]:
    if not shares or shares[0] is None:
        return {}
    return dict(zip(names, np.mean(shares, 0).tolist(), strict=True))


def _rmse(forecasts: Floats, loss: Floats) -> Any:
    return np.sqrt(np.mean((forecasts - loss) ** 2, -1))


def _r2(error: Any, error_of_mean: Any) -> Any:
    return 1 - ((error + 1e-12) / (error_of_mean + 1e-12)) ** 2
