"""Reading a bag from its start until the damage, when its index at the end is lost.

That is how a bag is left when the power fails, and `rosbags` reads only through the index.
"""

import bz2
import io
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
import zstandard

Message = tuple[str, str, int, bytes]  # topic, type, nanoseconds in the bag's time, content

MAX_RECORD_BYTES = 2**30
DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"bz2": bz2.open,
    b"lz4": lz4.frame.open,
    b"zstd": zstandard.open,
}


def scan(path: Path) -> Iterator[Message]:
    """A storage file's messages, in the order in which they were written. Raises at the damage."""
    if path.suffix == ".db3":
        yield from _sqlite(path)
        return
    with path.open("rb") as file:
        start, records = (
            (b"#ROSBAG V2.0\n", _ros1) if path.suffix == ".bag" else (b"\x89MCAP0\r\n", _mcap)
        )
        if file.read(len(start)) != start:
            raise ValueError("it does not start as a bag does")
        yield from records(file, {})


def _take(file: BinaryIO, size: int) -> bytes:
    if size > MAX_RECORD_BYTES or len(content := file.read(size)) < size:
        raise EOFError("it ends inside a record")
    return content


def _sized(file: BinaryIO, length: bytes = b"") -> bytes:
    return _take(file, int.from_bytes(length or _take(file, 4), "little"))


def _chunk(file: BinaryIO, compression: bytes, size: int) -> BinaryIO:
    """As much as there is of a compressed chunk. One that was never finished has no size yet."""
    return DECOMPRESSORS[compression](io.BytesIO(file.read(min(size or 2**26, MAX_RECORD_BYTES))))


def _mcap(file: BinaryIO, known: dict[Any, Any]) -> Iterator[Any]:
    while (kind := file.read(1)) not in (
        b"",
        b"\x02",
        b"\x0f",
    ):  # the end, a footer, the data's end
        size = int.from_bytes(_take(file, 8), "little")
        if kind == b"\x06":  # a chunk; if it is not compressed, its records simply follow
            _take(file, 28)
            compression, size = _sized(file), int.from_bytes(_take(file, 8), "little")
            if compression:
                yield from _mcap(_chunk(file, compression, size), known)
            continue
        record = io.BytesIO(_take(file, size))
        number = record.read(2)
        if kind == b"\x03":
            known["schema", number] = _sized(record).decode()
        elif kind == b"\x04":
            schema = known.get(("schema", record.read(2)), "")
            known[number] = _sized(record).decode(), schema
        elif kind == b"\x05":
            _, time, _ = struct.unpack("<IQQ", record.read(20))
            yield *known[number], time, record.read()


def _ros1(file: BinaryIO, known: dict[Any, Any]) -> Iterator[Any]:
    while length := file.read(4):
        header = _fields(_sized(file, length))
        if header[b"op"] == b"\x05":  # a chunk
            size = int.from_bytes(_take(file, 4), "little")
            if header[b"compression"] != b"none":
                yield from _ros1(_chunk(file, header[b"compression"], size), known)
            continue
        content = _sized(file)
        if header[b"op"] == b"\x07":
            kind = _fields(content)[b"type"].decode().replace("/", "/msg/")
            known[header[b"conn"]] = header[b"topic"].decode(), kind
        elif header[b"op"] == b"\x02":
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield *known[header[b"conn"]], seconds * 10**9 + nanoseconds, content


def _fields(content: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(content), {}
    while length := file.read(4):
        name, _, fields[name] = _sized(file, length).partition(b"=")
    return fields


def _sqlite(path: Path) -> Iterator[Message]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        database.execute(
            "PRAGMA writable_schema = ON"
        )  # accepts a file shorter than its header says
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        for topic, time, content in database.execute(
            "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
        ):
            yield *topics[topic], time, content
