"""The one rule for every writer: never replace an input, or a file that surehand did not write.

A file shows that it is ours by a mark near its start. A name proves nothing, and a list of files
kept beside them would go stale as soon as one was moved.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from surehand.errors import SurehandError

SOFTWARE = "surehand"  # a PNG's `Software` text, a JPEG's comment, and a page's generator
LOCK_FILE = ".surehand.lock"
HEAD_BYTES = 16384


@dataclass(frozen=True)
class Kind:
    """A kind of file that surehand writes, with a pattern that the start of such a file matches."""

    name: str
    mark: bytes

    def marks(self, path: Path) -> bool:
        """Whether `path` is a file of this kind."""
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    return re.match(self.mark, file.read(HEAD_BYTES), re.DOTALL) is not None
        return False


PICTURE = Kind(
    "picture", rb"\x89PNG.*?tEXtSoftware\x00surehand|\xff\xd8.*?\xff\xfe\x00\x0asurehand"
)
PAGE = Kind("report", rb'<!doctype html>.*?<meta name="generator" content="surehand">')
VIDEO = Kind("video", rb"....ftyp.{0,64}freesurehand")


def table(*columns: str) -> Kind:
    """A CSV file from `write_csv` whose header has all of these columns."""
    cells = (rb"(?=(?:[^\n]*,)?%b[,\r\n])" % re.escape(name.encode()) for name in columns)
    return Kind("table", b"".join(cells))


def check_output(
    path: Path, kind: Kind, inputs: Iterable[str | os.PathLike[str]] = (), overwrite: bool = True
) -> None:
    """Raises unless `path` may be written. Call it before the work, so that it refuses quickly.

    Args:
        path: The file that is to be written.
        kind: Only an earlier file of this kind is ever replaced.
        inputs: Files that the run reads. None of them is replaced, even if it is of that kind.
        overwrite: False also refuses an earlier file of ours, for work that is costly to repeat.
    """
    if not os.path.lexists(path):
        _check_folder(path.parent)
        return
    _check_no_input(path, inputs)
    if not kind.marks(path):
        raise SurehandError(
            f"{path} exists and is not from surehand, or is no {kind.name}. "
            "Move it, or write somewhere else."
        )
    if not overwrite:
        raise SurehandError(f"{path} exists. Write somewhere else, or add `overwrite`.")


def check_output_folder(
    folder: Path,
    file: str,
    kind: Kind,
    inputs: Iterable[str | os.PathLike[str]] = (),
    overwrite: bool = True,
) -> None:
    """The same rule for a folder that is replaced whole. It is ours if its `file` is of `kind`."""
    if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
        _check_folder(folder)
        return
    _check_no_input(folder, inputs)
    if not kind.marks(folder / file):
        raise SurehandError(f"{folder} exists and is not a {kind.name}. Write somewhere else.")
    if not overwrite:
        raise SurehandError(
            f"{folder} already holds a {kind.name}. Write somewhere else, or add `overwrite`."
        )


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes `folder`, and refuses a second run that would write there before this one has ended.

    The system frees the lock when a run is killed. A new folder that stays empty is removed.
    """
    from filelock import FileLock, Timeout  # it imports asyncio, which is slow

    _check_folder(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise SurehandError(
            f"Another run is writing to {folder}. Wait for it, or write somewhere else."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows, releasing the lock deletes it
            (folder / LOCK_FILE).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _check_folder(folder: Path) -> None:
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)), None)
    if nearest and not nearest.is_dir():
        raise SurehandError(f"{nearest} exists and is not a folder. Write somewhere else.")


def _check_no_input(path: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    for source in inputs:
        with suppress(OSError):  # an input need not be a file: it may be a camera, or a Hub id
            if path.samefile(source):
                raise SurehandError(f"{path} is an input of this run. Write somewhere else.")
