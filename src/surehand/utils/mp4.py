"""MP4 files: writing one that browsers play, and reading how long one says it is.

OpenCV's wheels have no H.264 encoder and a very slow one for VP9, and the wheels of other video
libraries carry GPL code. Pillow's wheels have a quick AV1 encoder, for animated AVIF. So Pillow
encodes a group of frames at a time, and this module only puts them into an MP4 container.
"""

import io
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from surehand.utils.outputs import SOFTWARE

TICKS = 1000  # a second
ENCODING = {"quality": 55, "speed": 10, "range": "limited", "autotiling": False, "max_threads": 1}
IDENTITY = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
TEMPORAL_DELIMITER = b"\x12\x00"  # it starts each AV1 frame, and MP4 leaves it out
DESCRIPTION = (b"moov", b"trak", b"mdia", b"minf", b"stbl")


class Mp4Writer:
    """Writes AV1 video to a file that is open for writing. It plays once `finish` has returned."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size, self._codec = file, (0, 0), b""
        self._sizes, self._keyframes = array("L"), array("L")
        file.write(_box(b"ftyp", b"isom\0\0\2\0isomav01mp41") + _box(b"free", SOFTWARE.encode()))
        self._start = file.tell()
        file.write(bytes(16))  # for the size of the frames, which is not known yet

    def add(self, frames: Sequence[Image.Image]) -> None:
        """A keyframe and those that follow it. All frames of a video have one even size."""
        avif = io.BytesIO()
        # A lone frame would be encoded as a still image.
        rest = frames[1:] or frames
        frames[0].save(avif, "AVIF", save_all=True, append_images=rest, **ENCODING)
        sizes = struct.unpack_from(f">{len(frames)}I", _read(avif, *DESCRIPTION, b"stsz"), 12)
        [first] = struct.unpack_from(">I", _read(avif, *DESCRIPTION, b"stco"), 8)
        self._size, self._codec = frames[0].size, _read(avif, *DESCRIPTION, b"stsd")
        self._keyframes.append(len(self._sizes) + 1)
        content = avif.getvalue()
        for start, end in pairwise(accumulate(sizes, initial=first)):
            self._sizes.append(
                self._file.write(content[start:end].removeprefix(TEMPORAL_DELIMITER))
            )

    def finish(self, durations: Sequence[float]) -> None:
        """Writes the index. `durations` are the seconds for which each frame is shown."""
        ticks = np.diff(np.round(np.cumsum([0, *durations]) * TICKS)).clip(1).astype(int)
        count, total, end = len(self._sizes), int(ticks.sum()), self._file.tell()
        width, height = (side << 16 for side in self._size)
        tables = _box(
            b"stbl",
            _box(b"stsd", self._codec),
            _box(
                b"stts",
                _words(0, count),
                np.insert(ticks[:, None], 0, 1, 1).astype(">u4").tobytes(),
            ),
            _box(b"stss", _words(0, len(self._keyframes), *self._keyframes)),
            _box(b"stsc", _words(0, 1, 1, count, 1)),  # all frames lie in one chunk
            _box(b"stsz", _words(0, 0, count, *self._sizes)),
            _box(b"stco", _words(0, 1, self._start + 16)),
        )
        in_this_file = _box(b"dinf", _box(b"dref", _words(0, 1), _box(b"url ", _words(1))))
        media = _box(
            b"mdia",
            _box(b"mdhd", _words(0, 0, 0, TICKS, total, 0x55C40000)),  # no language
            _box(b"hdlr", _words(0, 0), b"vide", bytes(13)),
            _box(b"minf", _box(b"vmhd", _words(1, 0, 0)), in_this_file, tables),
        )
        track = _box(
            b"tkhd", _words(3, 0, 0, 1, 0, total), bytes(16), IDENTITY, _words(width, height)
        )
        movie = _words(0, 0, 0, TICKS, total, 1 << 16, 1 << 24, 0, 0) + IDENTITY + bytes(24)
        self._file.write(
            _box(b"moov", _box(b"mvhd", movie, _words(2)), _box(b"trak", track, media))
        )
        self._file.seek(self._start)
        self._file.write(struct.pack(">I4sQ", 1, b"mdat", end - self._start))


def shown_seconds(path: Path) -> float | None:
    """How long an MP4 or MOV file shows video, after any trimming. None if it does not say."""
    with path.open("rb") as file, suppress(StopIteration, IndexError, struct.error):
        movie = io.BytesIO(_read(file, b"moov"))
        header = _read(movie, b"mvhd")
        [ticks] = struct.unpack_from(">I", header, 20 if header[0] else 12)
        for kind, start, end in _boxes(movie):
            track = io.BytesIO(movie.getbuffer()[start:end])
            if kind == b"trak" and _read(track, b"mdia", b"hdlr")[8:12] == b"vide":
                header = _read(track, b"tkhd")
                [total] = struct.unpack_from(
                    *((">Q", header, 28) if header[0] else (">I", header, 20))
                )
                return total / ticks if total and ticks else None
    return None


def is_cut_short(path: Path) -> bool:
    """Whether an MP4 or MOV file ends inside its frames."""
    with path.open("rb") as file:
        ends = [end for kind, _, end in _boxes(file) if kind in (b"mdat", b"moof")]
    return max(ends, default=0) > path.stat().st_size


def _box(kind: bytes, *contents: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, contents)), kind) + b"".join(contents)


def _words(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each outermost box's kind, and where its content starts and ends."""
    start, length = 0, file.seek(0, io.SEEK_END)
    while start + 8 <= length:
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header, size = (16, long_size) if size == 1 else (8, size or length - start)
        if size < header:
            return
        yield kind, start + header, start + size
        start += size


def _read(file: BinaryIO, *kinds: bytes) -> bytes:
    """The content of the first box of each kind, each inside the one before."""
    start, end = next((start, end) for kind, start, end in _boxes(file) if kind == kinds[0])
    end = min(end, file.seek(0, io.SEEK_END))
    file.seek(start)
    content = file.read(end - start)
    return _read(io.BytesIO(content), *kinds[1:]) if kinds[1:] else content
