"""How a forecaster was validated: tables for the terminal, and a page with plots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from surehand.forecast.fit.methods import METHODS
from surehand.forecast.fit.selection import Fit
from surehand.forecast.forecaster import REPORT_TITLE
from surehand.visualization.pages import Illustration, Section, save_page
from surehand.visualization.plots import COLOURS, panels
from surehand.visualization.tables import Table

MAX_POINTS, MAX_BARS = 3000, 10


def conclusion(scores: Mapping[str, Any]) -> str:
    best = scores["methods"][scores["model"]]
    rows = f"{scores['rows']} rows in {scores['groups']} groups, each held out whole"
    if not scores["beats_mean"]:
        return (
            f"No model beats the mean on {rows}. The saved forecaster gives every frame the same "
            "answer. Collect more trials, over a wider range of light and speed."
        )
    doubt = "No model clearly beats the mean. " if best["p"]["mean"] > 0.05 else ""
    return (
        f"{doubt}The choice is “{METHODS[scores['model']].title}”, with R² {best['r2']:.2f} and "
        f"RMSE {best['rmse']:.3f} on {rows}. "
        f"Its 90% interval covers {best['coverage']:.0%} of them."
    )


def score_tables(scores: Mapping[str, Any]) -> list[Table]:
    def p(value: float) -> str:
        return "< 0.0001" if value < 1e-4 else f"{value:.4f}"

    def start(key: str, row: Mapping[str, Any]) -> list[str]:
        return [METHODS[key].title, f"{row['rmse']:.4f}", f"{row['r2']:.2f}"]

    header = ["Method", "RMSE", "R²"]
    held_out = [
        [
            *start(key, row),
            "{:.2f} to {:.2f}".format(*row["r2_interval"]),
            "-" if key == "mean" else p(row["p"]["mean"]),
            "-" if key == "forest" else p(row["p"]["forest"]),
            f"{row['coverage']:.1%}",
            f"{row['width']:.3f}",
        ]
        for key, row in scores["methods"].items()
    ]
    more = ["95% interval", "p vs mean", "p vs paper's forest", "Covered", "Width"]
    tables = [Table("Held-out trials", header + more, held_out)]
    if "paper" in scores:
        rows = [
            start(key, row) + ["-" if rival == key else p(v) for rival, v in row["p"].items()]
            for key, row in scores["paper"].items()
        ]
        title = (
            f"The paper's protocol: 200 random splits of {scores['rows_after_filter']} filtered "
            "rows. It leaks between trials, so it flatters"
        )
        tables.append(Table(title, [*header, "p vs mean", "p vs network"], rows))
    return tables


def save_report(path: Path, fit: Fit) -> None:
    pictures = {
        "Forecast against actual loss, for held-out rows": _agreement(fit),
        "What the models rely on": _importances(fit.scores),
        "Correlations and principal components": _structure(fit),
    }
    sections = [Section(table.title, table) for table in score_tables(fit.scores)]
    sections += [Section(title, None, [Illustration("", each)]) for title, each in pictures.items()]
    save_page(path, REPORT_TITLE, conclusion(fit.scores), sections)


def _agreement(fit: Fit) -> Figure:
    figure, (scatter, chance) = panels(2, width=5.4)
    some = np.random.default_rng(0).permutation(len(fit.rows))[:MAX_POINTS]
    calibration = fit.forecaster.predictors[0].calibration
    grid = np.linspace(fit.forecasts.min(), fit.forecasts.max(), 200)
    scatter.fill_between(grid, *calibration.intervals(grid).T, alpha=0.15, label="90% interval")
    scatter.plot(fit.forecasts[some], fit.rows.loss[some], ".", ms=3, alpha=0.5)
    scatter.plot(grid, grid, "--", color="grey")
    scatter.set(xlabel="Forecast loss", ylabel="Actual loss")
    scatter.legend(loc="lower right")
    chance.plot(grid, calibration.lost_chances(grid))
    chance.set(xlabel="Forecast loss", ylabel="Chance that the detection is lost", ylim=(0, 1))
    return figure


def _importances(scores: Mapping[str, Any]) -> Figure:
    figure, sides = panels(2, width=5.4)
    paper = scores.get("paper", scores["methods"])
    pairs = {
        "The paper's features": (paper["forest"], paper["network"]),
        "All features": [scores["methods"][f"extended_{kind}"] for kind in ("forest", "network")],
    }
    for axes, (title, pair) in zip(sides, pairs.items(), strict=True):
        forest, network = (each["importances"] for each in pair)
        names = sorted(forest, key=lambda name: forest[name] + network[name])[-MAX_BARS:]
        places = np.arange(len(names))
        axes.barh(places + 0.2, [100 * forest[n] for n in names], 0.4, label="Forest (impurity)")
        axes.barh(places - 0.2, [100 * network[n] for n in names], 0.4, label="Network (shuffling)")
        axes.set(yticks=places, yticklabels=names, xlabel="Importance, %", title=title)
        axes.legend(loc="lower right")
    return figure


def _structure(fit: Fit) -> Figure:
    names = [*fit.rows.features, "loss"]
    values = np.column_stack([*fit.rows.features.values(), fit.rows.loss])
    standard = (values - values.mean(0)) / np.where(np.ptp(values, 0) > 0, values.std(0), np.inf)
    correlations = standard.T @ standard / len(standard)
    figure, (matrix, plane) = panels(2, width=5.6, height=5)
    figure.colorbar(matrix.imshow(correlations, "RdBu_r", vmin=-1, vmax=1), ax=matrix, shrink=0.7)
    size = 7 if len(names) > 10 else 10
    matrix.set_xticks(range(len(names)), names, rotation=90, size=size)
    matrix.set_yticks(range(len(names)), names, size=size)
    matrix.grid(False)

    variances, directions = (each[..., :-3:-1] for each in np.linalg.eigh(correlations[:-1, :-1]))
    some = np.random.default_rng(0).permutation(len(standard))[:MAX_POINTS]
    x, y = (standard[some, :-1] @ directions).T
    dots = plane.scatter(x, y, 6, fit.rows.loss[some], cmap="viridis")
    figure.colorbar(dots, ax=plane, shrink=0.7, label="Actual loss")
    for name, tip in zip(names, directions * np.sqrt(abs(variances)) * 2.5 * x.std(), strict=False):
        if name in METHODS["forest"].inputs(fit.rows):
            plane.plot([0, tip[0]], [0, tip[1]], color=COLOURS[1])
            plane.text(
                tip[0], tip[1], name, bbox={"color": "white", "alpha": 0.7, "pad": 1}, ha="center"
            )
    first, second = variances / max(np.trace(correlations[:-1, :-1]), 1e-9)
    plane.set(xlabel=f"Component 1 ({first:.0%} of variance)", ylabel=f"Component 2 ({second:.0%})")
    return figure
