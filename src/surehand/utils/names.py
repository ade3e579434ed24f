"""Names of classes and trials, as people type them."""

import re
import unicodedata

COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")  # left in text that was copied from a terminal
JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # part of emoji and of Persian spelling


def one_line(text: str) -> str:
    """Printable characters only, with single spaces and composed accents."""
    line = " ".join(unicodedata.normalize("NFC", COLOUR_CODES.sub("", text)).split())
    if not line.isprintable():
        line = "".join(each for each in line if each.isprintable() or each in JOINERS)
    return line.strip(f" {JOINERS}")


def name_key(text: str) -> str:
    """Equal for names that differ only in letter case, spacing or the width of their letters."""
    plain = unicodedata.normalize("NFKC", one_line(text)).casefold()
    return "".join(filter(str.isprintable, plain))


def class_name(written: object) -> str:
    """A class's name as one printable line, however it was typed."""
    if isinstance(written, list | dict):
        raise ValueError("a class name must be text")
    if name := one_line("" if written is None else str(written)):
        return name
    raise ValueError("a class has no name")


def class_key(name: str) -> str:
    """Class names match whatever their case."""
    return name_key(class_name(name))
