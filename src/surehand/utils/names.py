"""Class names, as people type them."""

import unicodedata


def class_name(written: object) -> str:
    """One printable line, with its accents composed, however the name was typed."""
    words = unicodedata.normalize("NFC", "" if written is None else str(written)).split()
    if name := "".join(filter(str.isprintable, " ".join(words))):
        return name
    raise ValueError("a class has no name")


def class_key(name: str) -> str:
    """Class names match whatever their case."""
    return class_name(name).casefold()
