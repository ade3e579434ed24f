"""What the commands show. Names come from users' files, so they must not steer the terminal."""

import logging
import re
from collections.abc import Collection
from typing import Any

from cyclopts.help import DefaultFormatter, HelpPanel

CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
ARGUMENT = re.compile(r"`(topics\.)?(\w+)(?:=True)?`")


def printable(text: str) -> str:
    """Spells out control codes other than tabs and line feeds, as in \\x1b."""
    return CONTROL_CODES.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def show(*values: object, sep: str = " ") -> None:
    """`print`, for anything that may hold a name."""
    print(*(printable(str(value)) for value in values), sep=sep)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class HelpFormatter(DefaultFormatter):
    """Cyclopts' own panels, with docstrings rewrapped and no default shown for a switch."""

    def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
        entries = []
        for entry in panel.entries:
            text = "".join(segment.text for segment in console.render(entry.description or ""))
            default = None if entry.type is bool else entry.default
            entries.append(entry.copy(description=" ".join(text.split()), default=default))
        super().__call__(console, options, panel.copy(entries=entries))


def with_flags(message: str, flags: Collection[str]) -> str:
    """Turns the library's `max_width` or `overwrite=True` into a flag, if the command has it."""

    def flag(argument: re.Match[str]) -> str:
        name = "--" + argument[2].replace("_", "-") + "-topic" * bool(argument[1])
        return name if name in flags else argument[0]

    return ARGUMENT.sub(flag, message.replace("`exif=False`", "--ignore-exif"))
