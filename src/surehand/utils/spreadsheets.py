"""CSV files as spreadsheets save them: any separator, decimal mark or case, under a title."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from surehand.errors import SurehandError
from surehand.utils.arrays import Bools, Floats
from surehand.utils.files import read_bytes

MAX_BYTES = 200_000_000
HEADER_SEARCH = 50  # lines
SEPARATORS = ",;\t|"
TRUTHS = dict.fromkeys(("1", "true", "yes", "y", "x", "control", "wahr", "vrai"), True) | (
    dict.fromkeys(("0", "false", "no", "n", "", "falsch", "faux"), False)
)
BLANKS = ("", "nan", "na", "n/a", "none", "null", "-")
# The units that a header may name, each with its size in metres, seconds or radians.
UNITS = {"": 1, "m": 1, "cm": 0.01, "mm": 0.001, "m/s": 1, "cm/s": 0.01, "km/h": 1 / 3.6}
UNITS |= {"s": 1, "ms": 0.001, "rad/s": 1, "deg/s": math.pi / 180, "%": 0.01}
MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 or 1.234
FRACTION = re.compile(r"[-+]?[\d.,' ]*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """The known columns of a table, as stripped text."""

    path: Path
    columns: dict[str, list[str]]
    units: dict[str, str]
    lines: list[int]  # the row number that a spreadsheet shows for each row

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            raise SurehandError(
                f"{self.path} has no column named {' or '.join(missing)}. "
                f"Its header needs {', '.join(names)}."
            )

    def fault(self, row: int, name: str, problem: str) -> SurehandError:
        cell = self.columns[name][row]
        return SurehandError(f"{self.path}, row {self.lines[row]}: {name} is {cell!r}, {problem}.")

    def check(self, name: str, good: Bools, problem: str) -> None:
        if not good.all():
            raise self.fault(int(good.argmin()), name, problem)

    def flags(self, name: str) -> Bools:
        cells = [re.sub(r"[.,]0+$", "", cell.casefold()) for cell in self.columns[name]]
        self.check(name, np.array([cell in TRUTHS for cell in cells]), "not 1 or 0, yes or no")
        return np.array([TRUTHS[cell] for cell in cells])

    def numbers(self, name: str, optional: bool = False) -> Floats:
        """In metres, seconds and radians. With `optional`, an empty cell is NaN."""
        if self.units[name] not in UNITS:
            raise SurehandError(
                f"{self.path}: {name} is in {self.units[name]}. Use one of {', '.join(UNITS)[2:]}."
            )
        values = np.full(len(self.lines), np.nan)
        for row, cell in enumerate(self.columns[name]):
            if not (optional and cell.casefold() in BLANKS):
                values[row] = self._number(row, name)
        return values

    def _number(self, row: int, name: str) -> float:
        text = re.sub(r"[\s']", "", self.columns[name][row]).replace("\N{MINUS SIGN}", "-")
        digits = text.removesuffix("%")
        mark = max(".,", key=digits.rfind)
        if MAYBE_GROUPED.fullmatch(digits):
            if "," in self._decimal_marks and "." in self._decimal_marks and mark == ",":
                raise self.fault(row, name, "which could be a fraction or thousands. Use 1.5 alone")
            mark = mark if mark in self._decimal_marks else ".,"[mark == "."]
        elif digits.count(mark) > 1:
            mark = ".,"[mark == "."]
        group = re.escape(".,"[mark == "."])
        try:
            value = float(re.sub(rf"(?<=\d){group}(?=\d{{3}}(\D|$))", "", digits).replace(",", "."))
        except ValueError:
            value = math.nan
        if not abs(value) < 1e30 or "_" in digits:
            raise self.fault(row, name, "not a number. Correct the cell, or delete the row")
        return value * UNITS["%" if digits != text else self.units[name]]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of the file's fractions that can be read in only one way, or else a point."""
        cells = {cell for column in self.columns.values() for cell in column}
        plain = (cell for cell in cells if not MAYBE_GROUPED.fullmatch(cell))
        marks = {
            m[1] for cell in plain if (m := FRACTION.fullmatch(cell)) and cell.count(m[1]) == 1
        }
        return marks or {"."}


def read_sheet(path: Path, known: Collection[str], synonyms: Mapping[str, str]) -> Sheet:
    """The header is the early line that names the most `known` columns. Others are ignored."""
    text = str(from_bytes(read_bytes(path, MAX_BYTES)).best() or "")

    def named(cells: list[str]) -> list[tuple[str, str]]:
        return [(synonyms.get(name, name), unit) for name, unit in map(_name_and_unit, cells)]

    def matches(guess: tuple[str, int, list[str]]) -> int:
        return len({name for name, _ in named(guess[2])}.intersection(known))

    try:
        guesses = [
            (separator, number, cells)
            for separator in SEPARATORS
            for number, cells in zip(range(HEADER_SEARCH), _rows(text, separator), strict=False)
        ]
        separator, start, header = max(guesses, key=matches, default=(",", 0, []))
        rows = [
            (number + 1, cells)
            for number, cells in enumerate(_rows(text, separator))
            if number > start and any(cells) and cells != header and not cells[0].startswith("# ")
        ]
    except csv.Error as error:
        raise SurehandError(f"{path} is not a CSV table ({error}). Save it as CSV.") from error
    if not matches((separator, start, header)) or not rows:
        raise SurehandError(
            f"{path} has no header with rows below it. Save it as CSV, with columns such as "
            f"{', '.join(list(known)[:4])}."
        )
    columns, units = {}, {}
    for place, (name, unit) in enumerate(named(header)):
        if name in columns:
            raise SurehandError(f"{path} has two columns for {name}. Rename or delete one.")
        if name in known:
            columns[name] = [cells[place] if place < len(cells) else "" for _, cells in rows]
            units[name] = unit
    for number, cells in rows:
        if any(cells[len(header) :]):
            raise SurehandError(
                f"{path}, row {number} has more cells than the header. "
                "Put quotes around cells that hold the separator."
            )
    return Sheet(path, columns, units, [number for number, _ in rows])


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ([cell.strip() for cell in cells] for cells in reader)


def _name_and_unit(title: str) -> tuple[str, str]:
    """From `Edge Length` comes ("edge_length", ""), and from `Distance (cm)` ("distance", "cm")."""
    name, unit, *_ = [*re.split(r"[(\[\])]", re.sub("(?<=[a-z])(?=[A-Z])", " ", title)), ""]
    return "_".join(re.findall(r"[^\W_]+", name.casefold())), unit.strip().casefold()
