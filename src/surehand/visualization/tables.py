"""Tables that are shown both in the terminal and in pages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        """Markdown, which also reads well as plain text."""
        alignment = ["left"] + ["right"] * (len(self.header) - 1)
        grid = tabulate(self.rows, self.header, "pipe", disable_numparse=True, colalign=alignment)
        return f"{self.title}\n\n{grid}"


def percent(score: float | None) -> str:
    return "-" if score is None or math.isnan(score) else f"{100 * score:.1f}"


def evaluation_tables(scores: Mapping[str, Any]) -> list[Table]:
    """From `Evaluation.as_dict()`."""
    classes = scores["classes"]
    by_class = [
        [
            name,
            str(row["images"]),
            str(row["parts"]),
            percent(row["weighted_f"]),
            percent(row["mask_ap"]),
        ]
        for name, row in classes.items()
    ]
    by_class += [[name, "0", "0", "-", "-"] for name in scores["missing_classes"]]
    totals = [str(scores["images"]), str(sum(row["parts"] for row in classes.values()))]
    by_class.append(["All", *totals, percent(scores["weighted_f"]), percent(scores["mask_ap"])])
    quality = [
        [
            name,
            *(percent(row[key]) for key in ("pmq", "ppmq", "qs", "ql", "fg", "bg")),
            *(str(row[key]) for key in ("tp", "fp", "fn")),
        ]
        for name, row in (
            ("Probability", scores),
            ("Votes", scores["votes"] | {"pmq": scores["pmq_votes"]}),
        )
    ]
    errors = [
        [name, "-" if scores[key] is None else f"{scores[key]:.3f}"]
        for name, key in (("Calibration (ACE)", "ace"), ("Sparsification (AUSE)", "ause"))
    ]
    return [
        Table(
            "Segmentation, x100", ["Class", "Photos", "Parts", "Weighted F", "Mask AP"], by_class
        ),
        Table(
            "Probability-based mask quality, x100",
            ["Map", "PMQ", "pPMQ", "Qs", "Ql", "FG", "BG", "Matched", "False", "Missed"],
            quality,
        ),
        Table("Errors of the uncertainty; lower is better", ["Measure", "Error"], errors),
    ]
