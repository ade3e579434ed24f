"""Tables that are shown both in the terminal and in pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()  # what the figures mean, a line for each

    def __str__(self) -> str:
        """Markdown, which also reads well as plain text."""
        alignment = ["left"] + ["right"] * (len(self.header) - 1)
        grid = tabulate(
            self.rows,
            self.header,
            "pipe",
            disable_numparse=True,
            colalign=alignment if self.rows else None,
        )
        notes = "".join(f"\n- {note}" for note in self.notes)
        return f"{self.title}\n\n{grid}\n{notes}".rstrip()


def percent(score: float | None) -> str:
    return "-" if score is None or math.isnan(score) else f"{100 * score:.1f}"
