"""The study's tables, from the measurements of each configuration and seed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surehand.metrics.bootstrap import RESAMPLES, interval
from surehand.study.measurement import BLURRED, CONTOUR_REACH
from surehand.utils.arrays import Floats
from surehand.visualization.tables import Table, percent

Row = dict[str, Any]
BASELINE = "none"


class Configuration:
    """One choice of sites and rate, with a measurement for each seed."""

    def __init__(self, name: str, runs: Sequence[Mapping[str, Any]]) -> None:
        self.name, self.runs = name, runs
        self.counts = [key for key in runs[0]["scores"] if key != BLURRED]
        self.most = self.counts[-1]

    def mean(self, *keys: str) -> float:
        return float(self._by_seed(keys).mean())

    def resamples(self, count: str, score: str) -> Floats:
        """Each resample of the photos is given its own resample of the seeds."""
        values = self._by_seed(("scores", count, "resamples", score))
        seeds = np.random.default_rng(0).integers(len(values), size=(len(values), RESAMPLES))
        return np.take_along_axis(values, seeds, axis=0).mean(0)

    def row(self, count: str) -> Row:
        first = self.runs[0]["scores"][count]
        row: Row = {"configuration": self.name, "seeds": len(self.runs)}
        row |= {"samples": 1 if count == BLURRED else int(count), "blurred": count == BLURRED}
        for score in first["values"]:
            row[score] = self.mean("scores", count, "values", score)
            if score in first["resamples"]:
                row[f"{score}_low"], row[f"{score}_high"] = interval(self.resamples(count, score))
        return row

    def _by_seed(self, keys: Sequence[str]) -> Floats:
        values: Sequence[Any] = self.runs
        for key in keys:
            values = [each[key] for each in values]
        return np.array(values, float)  # None becomes NaN


def class_rows(configurations: Sequence[Configuration]) -> list[Row]:
    return [
        {
            "configuration": each.name,
            "class": name,
            "weighted_f": each.mean("scores", each.most, "classes", name),
        }
        for each in configurations
        for name in each.runs[0]["scores"]["1"]["classes"]
    ]


def tables(configurations: Sequence[Configuration]) -> list[Table]:
    """The paper's two tables, then the evidence on its claims."""
    classes = list(configurations[0].runs[0]["scores"]["1"]["classes"])
    most = max(int(each.most) for each in configurations)
    baseline = next((each for each in configurations if each.name == BASELINE), None)
    by_class, paper, soft, claims = [], [], [], []
    for each in configurations:
        off, sampled, smooth = (each.row(count) for count in ("1", each.most, BLURRED))
        class_scores = (each.mean("scores", each.most, "classes", name) for name in classes)
        by_class.append([each.name, *map(percent, class_scores), _spread(sampled, "weighted_f")])
        votes = (sampled[f"{name}_votes"] for name in ("pmq", "ppmq", "qs", "ql", "fg", "bg"))
        paper.append(
            [
                each.name,
                percent(off["weighted_f"]),
                "-" if each.most == "1" else percent(sampled["weighted_f"]),
                f"{sampled['ause']:.3f}",
                f"{1000 * sampled['ace']:.1f}",
                *map(percent, votes),
            ]
        )
        gain = "-" if each.most == "1" else _gain(each, each.most, each, BLURRED, "pmq")
        last = "-" if each.most == "1" else _spread(sampled, "pmq")
        soft.append([each.name, percent(off["pmq"]), percent(smooth["pmq"]), last, gain])
        comparable = baseline is not None and each is not baseline
        past_16 = "16" in each.counts[:-1]
        claims.append(
            [
                each.name,
                *(
                    _gain(each, each.most, baseline, "1", score) if baseline and comparable else "-"
                    for score in ("weighted_f", "pmq_votes")
                ),
                _gain(each, each.most, each, "16", "pmq_votes") if past_16 else "-",
                *(percent(each.mean("contours", kind)) for kind in ("aleatoric", "epistemic")),
            ]
        )
    band = percent(configurations[0].mean("contours", "area"))
    return [
        Table("Weighted F by class", ["Dropout", *classes, "Mean"], by_class),
        Table(
            "Configurations, with PMQ on vote maps as in the paper",
            [
                "Dropout",
                "F, off",
                f"F, {most}",
                "AUSE",
                "ACE x1000",
                "PMQ",
                "pPMQ",
                "Qs",
                "Ql",
                "FG",
                "BG",
            ],
            paper,
        ),
        Table(
            "PMQ on probability maps",
            ["Dropout", "Off", "Off, blurred", f"{most} samples", "Gain over blurred"],
            soft,
        ),
        Table(
            f"Gains, and the % of variance within {CONTOUR_REACH} px of a true contour "
            f"(a band that is {band}% of the area in or near parts)",
            [
                "Dropout",
                "F over none",
                "Vote PMQ over none",
                f"Vote PMQ, {most} over 16",
                "Aleatoric",
                "Epistemic",
            ],
            claims,
        ),
    ]


def _spread(row: Row, score: str) -> str:
    return (
        f"{percent(row[score])} ({percent(row[f'{score}_low'])} to {percent(row[f'{score}_high'])})"
    )


def _gain(first: Configuration, at: str, second: Configuration, other: str, score: str) -> str:
    """A paired difference, with its interval."""
    gain = first.mean("scores", at, "values", score) - second.mean("scores", other, "values", score)
    low, high = interval(first.resamples(at, score) - second.resamples(other, score))
    return f"{100 * gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
