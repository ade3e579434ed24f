"""Finding and reading files, and writing so that a kill or a full disk never leaves half a file."""

import csv
import hashlib
import io
import json
import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from natsort import natsorted

from surehand.errors import SurehandError

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1_000_000_000  # twice COCO's largest file of labels
FRACTION = re.compile(r"(?<=\d)\.(\d+)(?!\.?\d)")
NAMES_SHOWN = 5
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def files_under(folder: Path) -> list[Path]:
    """The files in a folder and its subfolders, in order, without hidden ones. Follows links."""
    files, visited = [], set()

    def report(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            log.warning("Passed over %s: %s.", error.filename, error.strerror)

    for parent, subfolders, names in os.walk(folder, onerror=report, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def in_frame_order(paths: Sequence[Path]) -> list[Path]:
    """Sorted by the numbers in their names, which may be counters or decimal time stamps.

    Digits on both sides of a dot are a decimal, so that 7.25 comes before 7.5. But no writer of
    decimals gives both 7.9 and 7.10: where one name shows that, they all count.
    """
    fractions = {match[1] for path in paths for match in FRACTION.finditer(path.stem)}
    width = max(map(len, fractions), default=0)
    if any(len(digits) > 1 and digits.endswith("0") for digits in fractions):
        width = 0

    def key(path: Path) -> tuple[Any, ...]:
        stem = FRACTION.sub(lambda match: "." + match[1].ljust(width, "0"), path.stem)
        return path.parent.parts, stem, path.suffix

    return natsorted(paths, key)


def name_files(paths: Sequence[Path], folder: Path) -> str:
    """A short list for a message, which shows the first few files of every suffix."""
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix[path.suffix.lower()].append(path.relative_to(folder).as_posix())
    return ", ".join(
        ", ".join(names[:NAMES_SHOWN])
        + f" and {len(names) - NAMES_SHOWN} more {suffix or 'such'} files"
        * bool(names[NAMES_SHOWN:])
        for suffix, names in by_suffix.items()
    )


def read_bytes(path: Path, most: int) -> bytes:
    try:
        if (size := path.stat().st_size) <= most:
            return path.read_bytes()
    except OSError as error:
        raise SurehandError(f"{path}: {error.strerror}. Check the path.") from error
    raise SurehandError(
        f"{path} has {size // 10**6} MB, over the limit of {most // 10**6} MB. "
        "Check that it is the right file, or split it."
    )


def read_json(path: Path) -> Any:
    content = read_bytes(path, MAX_TEXT_BYTES)
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise SurehandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise SurehandError(f"{path} is nested too deeply, past about 1,000 levels.") from error
    except ValueError as error:
        raise SurehandError(f"{path} is not valid JSON ({error}). Export it again.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """A text file's lines that are not blank, stripped, with their numbers from 1."""
    try:
        lines = read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise SurehandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def digest(paths: Iterable[Path]) -> str:
    """A short hash of the files' contents."""
    hashed = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                hashed.update(block)
    return hashed.hexdigest()[:16]


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    for row in rows:
        formulas = (k for k, v in row.items() if isinstance(v, str) and v.startswith(FORMULA_MARKS))
        writer.writerow({**row, **{name: f"'{row[name]}" for name in formulas}})
    write_text(path, text.getvalue())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the system's errors, since a full disk does not say which file it was."""
    try:
        yield
    except OSError as error:
        if str(error).startswith(f"{path} could not"):
            raise
        raise OSError(f"{path} could not be written: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well."""
    # It is short, since the name of `path` may be as long as the system allows.
    draft = path.with_name(f".{os.urandom(6).hex()}{path.suffix[:16]}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def replace_folder(draft: Path, out: Path, outdated: Sequence[str] = ()) -> None:
    """Moves `draft` to `out`. Files that only the old folder has stay, unless they are `outdated`.

    The old folder is deleted only once the new one is in place.
    """
    if not out.exists():
        draft.rename(out)
        return
    replaced = {*outdated, *(path.name for path in draft.iterdir())}
    shutil.copytree(
        out,
        draft,
        symlinks=True,
        ignore=lambda folder, _: replaced if Path(folder) == out else (),
        dirs_exist_ok=True,
    )
    old = out.rename(out.with_name(f"{out.name}.old{os.getpid()}"))
    try:
        draft.rename(out)
    except BaseException:
        if not out.exists():
            old.rename(out)
        raise
    shutil.rmtree(old)
