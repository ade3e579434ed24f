"""Matplotlib figures. None touches pyplot, so they need no display."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from surehand.metrics import Reliability
from surehand.metrics.sparsification import REMOVED
from surehand.utils.arrays import Floats
from surehand.utils.files import replacing
from surehand.utils.outputs import PICTURE, SOFTWARE, check_output
from surehand.visualization.painting import PALETTE

COLOURS = ["#{:02x}{:02x}{:02x}".format(*PALETTE[i]) for i in (2, 1, 0, 3, 5, 6, 7, 8, 9)]
STUDY_CURVES = {
    "weighted_f": ("Weighted F x100", 100),
    "pmq": ("PMQ x100", 100),
    "pmq_votes": ("PMQ of votes x100", 100),
    "ace": ("ACE (lower is better)", 1),
    "ause": ("AUSE (lower is better)", 1),
}


def save_figure(figure: Figure, path: Path) -> None:
    check_output(path, PICTURE)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110, metadata={"Software": SOFTWARE})


def panels(count: int, width: float = 4.6, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * count, height), layout="constrained")
    sides = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in sides:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, sides


def training_curves(history: Sequence[Mapping[str, float]]) -> Figure:
    validated = [point for point in history if "validation_f" in point]
    figure, sides = panels(2 if validated else 1)
    sides[0].plot([point["step"] for point in history], [point["loss"] for point in history])
    sides[0].set(xlabel="Step", title="Training loss")
    if validated:
        steps = [point["step"] for point in validated]
        for key, name in (("validation_f", "Weighted F"), ("validation_pmq", "PMQ")):
            sides[1].plot(steps, [100 * point[key] for point in validated], "o-", label=name)
        sides[1].set(xlabel="Step", title="Validation x100, dropout off", ylim=(0, 100))
        sides[1].legend()
    return figure


def reliability_diagram(reliability: Reliability) -> Figure:
    figure, (axes,) = panels(1, 3.55, 3.3)
    axes.plot(*reliability.curve(), "o-", label="This model", clip_on=False)
    axes.plot([0, 1], [0, 1], "--", color="grey", label="Perfectly calibrated")
    axes.set(xlabel="Confidence", ylabel="Share of pixels that are right", xlim=(0, 1), ylim=(0, 1))
    axes.legend()
    return figure


def score_diagram(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """From an evaluation's `score_reliability`."""
    figure, (axes,) = panels(1, 3.55, 3.3)
    scores, right = [row["mean_score"] for row in rows], [row["right"] for row in rows]
    reach = [[abs(each["interval"][end] - each["value"]) for each in right] for end in (0, 1)]
    shares = [each["value"] for each in right]
    axes.errorbar(scores, shares, reach, fmt="o", capsize=3, label="This model", clip_on=False)
    axes.plot([0, 1], [0, 1], "--", color="grey", label="Perfectly calibrated")
    axes.set(xlabel="Score", ylabel="Share of parts that are right", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left")
    return figure


def sparsification_plot(curves: Floats) -> Figure:
    figure, (axes,) = panels(1, 3.55, 3.3)
    axes.plot(REMOVED, curves[0], "o-", label="Most uncertain first")
    axes.plot(REMOVED, curves[1], "--", color="grey", label="Most wrong first (the ideal)")
    axes.set(xlabel="Share of pixels removed", ylabel="Brier error left, relative")
    axes.legend()
    return figure


def sample_curves(curves: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Each configuration's rows, which hold `samples` and a value for each of STUDY_CURVES."""
    figure, sides = panels(len(STUDY_CURVES), width=3.3)
    for axes, (key, (title, scale)) in zip(sides, STUDY_CURVES.items(), strict=True):
        for place, (name, rows) in enumerate(curves.items()):
            values = [scale * row[key] for row in rows]
            style = ("-", "--", ":")[place // len(COLOURS) % 3]
            axes.plot([row["samples"] for row in rows], values, "o", ls=style, ms=3.5, label=name)
        axes.set(title=title, xlabel="Samples (1 is dropout off)")
    columns = math.ceil(len(curves) / 12)
    figure.legend(*sides[0].get_legend_handles_labels(), loc="outside right center", ncols=columns)
    return figure
