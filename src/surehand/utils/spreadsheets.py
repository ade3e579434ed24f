"""CSV files as spreadsheets save them: any separator, decimal mark or case, under a title."""

import csv
import io
import logging
import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np
from bs4.dammit import UnicodeDammit

from surehand.errors import SurehandError
from surehand.utils.arrays import Bools, Floats
from surehand.utils.files import read_bytes
from surehand.utils.names import name_key, one_line

log = logging.getLogger(__name__)

MAX_BYTES = 200_000_000
MAX_COLUMNS = 16_384  # as in Excel
HEADER_SEARCH = 50  # lines
SEPARATORS = ",;\t|"
TRUTHS = dict.fromkeys(("1", "true", "yes", "y", "x", "control", "wahr", "vrai"), True) | (
    dict.fromkeys(("0", "false", "no", "n", "", "falsch", "faux"), False)
)
BLANKS = frozenset(("", "nan", "na", "n/a", "#n/a", "none", "null", "-"))
NAME_COLUMNS = ("trial", "group", "scene")  # rows that share a name in these belong together
TEXT_COLUMNS = (*NAME_COLUMNS, "detector", "file")

# The units that a header may name, each with its size in metres, seconds or radians.
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
TIMES = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SPEEDS = {f"{unit}/s": size for unit, size in LENGTHS.items()} | {"m/min": 1 / 60, "km/h": 1 / 3.6}
UNITS: dict[str, dict[str, float]] = {
    "distance": LENGTHS,
    "time": TIMES,
    "interval": TIMES,
    "velocity": SPEEDS,
    "angular_velocity": {"rad/s": 1.0, "deg/s": math.pi / 180, "rpm": math.pi / 30},
    "pulses": {"count": 1.0, "ticks": 1.0},
    "brightness": {"0-255": 1.0},
    "contrast": {"0-255": 1.0},
}
SHARES = {"%": 0.01, "0-1": 1.0}  # for every other column
UNIT_SPELLINGS = {
    r"[\s^]|^(-|1|a\.u\.)$": "",
    r"met(er|re)s?": "m",
    r"sec(ond)?s?": "s",
    r"degrees?|°": "deg",
    "\N{GREEK SMALL LETTER MU}": "u",
    r"^percent$|^pct$": "%",
    r"\.\.": "-",
    r"(?<=[md])(_per_|_|p)s$|(?<=deg)(_per_|_)s$|[·*]?s-1$": "/s",
    r"^km(_|p)?h$": "km/h",
}

TOTALS = re.compile(r"(grand )?totals?|sum|average|mean")
# Full-width characters, as Chinese and Japanese keyboards type them, and the typographic minus.
PLAIN_SIGNS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}
MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
FRACTIONS = {
    mark: re.compile(
        rf"^(?!{MAYBE_GROUPED.pattern}$)[-+]?[\d{other}' ]*[{mark}]\d+([eE][-+]?\d+)?%?$", re.M
    )
    for mark, other in (".,", ",.")
}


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
        cell = self.columns[name][row][:80]
        return SurehandError(f"{self.path}, row {self.lines[row]}: {name} is {cell!r}, {problem}.")

    def check(self, name: str, good: Bools, problem: str) -> None:
        if not good.all():
            raise self.fault(int(good.argmin()), name, problem)

    def flags(self, name: str) -> Bools:
        cells = self.columns[name]
        truths = {x: TRUTHS.get(re.sub(r"[.,]0+$", "", name_key(x)), -1) for x in set(cells)}
        values = np.array([truths[cell] for cell in cells], np.int8)
        self.check(name, values >= 0, "not 1 or 0, yes or no")
        return values == 1

    def numbers(self, name: str, optional: bool = False) -> Floats:
        """In metres, seconds and radians. With `optional`, an empty cell is NaN."""
        scale, cells = self._scale(name), self.columns[name]
        text = "\n".join(cells)
        # Nearly every column is plain numbers with the file's own decimal mark, or is blank.
        for mark, other in (".,", ",."):
            if other not in text and "_" not in text and self._is_decimal(mark, text):
                with suppress(ValueError):
                    plain = text.replace(",", ".").split("\n") if mark == "," else cells
                    values = np.array([float(cell or "nan") for cell in plain])
                    if (
                        len(values) == len(cells)
                        and ((abs(values) < 1e30) | (optional & np.isnan(values))).all()
                    ):
                        return values * scale
        parsed: dict[str, float] = {}
        for row, cell in enumerate(cells):
            if cell not in parsed:
                blank = optional and cell.casefold() in BLANKS
                parsed[cell] = math.nan if blank else self._number(row, name, scale)
        return np.array([parsed[cell] for cell in cells])

    def _scale(self, name: str) -> float:
        unit, allowed = self.units[name], UNITS.get(name, SHARES)
        if unit and unit not in allowed:
            raise SurehandError(
                f"{self.path}: {name} is in {unit}, which does not fit it or is not known. "
                f"Use {' or '.join(allowed)}."
            )
        return allowed.get(unit, 1.0)

    def _is_decimal(self, mark: str, text: str) -> bool:
        return mark not in text or self._decimal_marks == {mark}

    def _number(self, row: int, name: str, scale: float) -> float:
        text = re.sub(r"[\s']", "", self.columns[name][row]).translate(PLAIN_SIGNS)
        digits = text.removesuffix("%")
        if digits != text and name in UNITS:
            raise self.fault(row, name, "but it cannot be a percentage")
        mark = max(".,", key=digits.rfind)
        if MAYBE_GROUPED.fullmatch(digits):
            if mark == "," and len(self._decimal_marks) != 1:
                raise self.fault(row, name, "which could be a fraction or thousands. Use 1.5 alone")
            mark = mark if mark in (self._decimal_marks or ".") else ".,"[mark == "."]
        elif digits.count(mark) > 1:
            mark = ".,"[mark == "."]
        group = re.escape(".,"[mark == "."])
        try:
            value = float(re.sub(rf"(?<=\d){group}(?=\d{{3}}(\D|$))", "", digits).replace(",", "."))
        except ValueError:
            value = math.nan
        if not abs(value) < 1e30 or "_" in digits:
            raise self.fault(row, name, "not a number. Correct the cell, or delete the row")
        return value * (scale if digits == text else 0.01)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of the file's fractions that can be read in only one way."""
        texts = ["\n".join(own) for name, own in self.columns.items() if name not in TEXT_COLUMNS]
        return {
            mark
            for mark, fraction in FRACTIONS.items()
            if any(mark in text and fraction.search(text) for text in texts)
        }


def read_sheet(
    path: str | os.PathLike[str], known: Collection[str], synonyms: Mapping[str, str]
) -> Sheet:
    """The header is the early line that names the most `known` columns. Others are ignored."""
    path = Path(path)
    # A byte-order mark decides, then valid UTF-8. Only other bytes are guessed at.
    text = UnicodeDammit(read_bytes(path, MAX_BYTES), user_encodings=["utf-8"]).unicode_markup or ""
    separator, start, titles = _header(path, text, known, synonyms)
    places: dict[str, int] = {}
    for place, (name, _) in enumerate(titles):
        if name in known and places.setdefault(name, place) != place:
            raise SurehandError(f"{path} has two columns for {name}. Rename or delete one.")
    lines, cells = [], []
    pick = itemgetter(*places.values(), 0)  # the spare 0 makes it give a tuple for one column too
    for number, row in _data_rows(path, text, separator, start):
        lines.append(number)
        cells.extend(pick(row))
    step = len(places) + 1
    columns = {name: list(map(str.strip, cells[k::step])) for k, name in enumerate(places)}
    units = {name: titles[place][1] for name, place in places.items()}
    if lines and (second := _row_of_units({name: own[0] for name, own in columns.items()})):
        units = {name: second[name] or unit for name, unit in units.items()}
        lines, columns = lines[1:], {name: own[1:] for name, own in columns.items()}
    if _ends_in_totals(columns):
        log.warning("Skipped row %d of %s, which sums up the others.", lines[-1], path)
        lines, columns = lines[:-1], {name: own[:-1] for name, own in columns.items()}
    if not lines:
        raise _no_table(path, known)
    columns |= {name: _spelt_alike(columns[name]) for name in NAME_COLUMNS if name in columns}
    return Sheet(path, columns, units, lines)


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _header(
    path: Path, text: str, known: Collection[str], synonyms: Mapping[str, str]
) -> tuple[str, int, list[tuple[str, str]]]:
    """The separator, the header's row number, and the name and unit of each column."""
    best, most = None, 0
    for separator in SEPARATORS:
        with suppress(csv.Error):  # as with a wrong separator, or a file that is not text
            rows = islice(_reader(text[: 2**20], separator), HEADER_SEARCH)
            for number, cells in enumerate(rows, 1):
                if len(cells) > MAX_COLUMNS:
                    raise SurehandError(
                        f"{path}, row {number} is over the limit of {MAX_COLUMNS:,} columns."
                    )
                titles = [_name_and_unit(cell, known, synonyms) for cell in cells]
                if (count := len({name for name, _ in titles}.intersection(known))) > most:
                    best, most = (separator, number, titles), count
    if best is None:
        raise _no_table(path, known)
    return best


def _no_table(path: Path, known: Collection[str]) -> SurehandError:
    return SurehandError(
        f"{path} has no header with rows below it. Save it as CSV, with columns such as "
        f"{', '.join(list(known)[:4])}."
    )


def _data_rows(
    path: Path, text: str, separator: str, start: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, padded to its length, with their numbers."""
    rows, number, comments = _reader(text, separator), start, []
    has_quotes = '"' in text
    try:
        header = next(islice(rows, start - 1, None))
        for number, cells in enumerate(rows, start + 1):
            joined = "".join(cells).strip()
            if not joined or cells == header or joined.startswith("```"):
                continue
            if joined.startswith("#") and (len(cells) == 1 or cells[0].startswith("# ")):
                comments.append(number)
                continue
            if has_quotes and any(_holds_a_row(cell, separator, header) for cell in cells):
                raise SurehandError(
                    f"{path}, row {number} opens a quote that takes in the rows below. Close it."
                )
            if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
                raise SurehandError(
                    f"{path}, row {number} has more cells than the header. "
                    "Put quotes around cells that hold the separator."
                )
            yield number, cells + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise SurehandError(
            f"{path}, row {number + 1} is not CSV ({error}). Look for a quote that is left open."
        ) from error
    if comments:
        log.warning(
            "Skipped %d rows of %s that start with #, from row %d.",
            len(comments),
            path,
            comments[0],
        )


def _holds_a_row(cell: str, separator: str, header: list[str]) -> bool:
    return "\n" in cell and cell.partition("\n")[2].count(separator) >= max(len(header) - 1, 2)


def _name_and_unit(
    title: str, known: Collection[str], synonyms: Mapping[str, str]
) -> tuple[str, str]:
    """`Edge Length` is ("edge_length", ""). `Distance (cm)` and `distance_cm` have a unit."""
    spaced = name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", title[:200]))
    head, unit, *_ = [*re.split(r"[(\[\])]", spaced), ""]
    words = re.findall(r"[^\W_]+|%|°", head)
    for end in range(len(words), max(len(words) - 4, 0), -1):
        name = "_".join(words[:end])
        name, rest = synonyms.get(name, name), _unit("_".join(words[end:]).removeprefix("in_"))
        if name in known and (not words[end:] or _is_unit(rest)):
            return name, _unit(unit) or rest
    return "_".join(words), ""


def _unit(written: str) -> str:
    unit = name_key(written).strip("()[]").translate(PLAIN_SIGNS)
    for pattern, usual in UNIT_SPELLINGS.items():
        unit = re.sub(pattern, usual, unit)
    return unit


def _is_unit(unit: str) -> bool:
    return any(unit in units for units in (*UNITS.values(), SHARES))


def _row_of_units(cells: dict[str, str]) -> dict[str, str] | None:
    """The units in the first row, if it has some and holds no number."""
    units = {name: "" if name in TEXT_COLUMNS else _unit(cell) for name, cell in cells.items()}
    has_number = any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in cells.values())
    has_unit = any(map(_is_unit, units.values())) or set(cells.values()) - {""} == {"-"}
    return units if has_unit and not has_number else None


def _ends_in_totals(columns: dict[str, list[str]]) -> bool:
    return any(
        own and TOTALS.fullmatch(name_key(own[-1]).rstrip(":")) and own.count(own[-1]) == 1
        for own in columns.values()
    )


def _spelt_alike(cells: list[str]) -> list[str]:
    """Each name in its commonest spelling, so that `bright` and `BRIGHT` are one trial."""
    counts, usual = Counter(cells), dict[str, str]()
    spellings = {
        cell: usual.setdefault(name_key(cell).rstrip("."), one_line(cell))
        for cell in sorted(counts, key=lambda x: (-counts[x], x != name_key(x).rstrip(".")))
    }
    return [spellings[cell] for cell in cells]
