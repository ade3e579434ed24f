"""Reading a bag from its start until the damage, when its index at the end is lost.

That is how a bag is left when the power fails, and the libraries read only through the index.
"""

import bz2
import io
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard


class Channel(NamedTuple):
    topic: str
    kind: str  # the message type, such as sensor_msgs/msg/Image
    encoding: str  # cdr, ros1 or protobuf
    schema: bytes = b""  # the type's definition, which only protobuf needs


Message = tuple[Channel, int, bytes]  # with nanoseconds in the bag's time, and the content

MAX_RECORD_BYTES = 2**30
DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"bz2": bz2.open,
    b"lz4": lz4.frame.open,
    b"zstd": zstandard.open,
}


def scan(path: Path, is_mcap: bool) -> Iterator[Message]:
    """A storage file's messages, in the order in which they were written. Raises at the damage."""
    start, records = (b"\x89MCAP0\r\n", _mcap) if is_mcap else (b"#ROSBAG V2.0\n", _ros1)
    with path.open("rb") as file:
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
    ends = (b"", b"\x02", b"\x0f")  # the file's end, a footer, the data's end
    while (kind := file.read(1)) not in ends:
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
            name, _, definition = (_sized(record) for _ in range(3))
            known["schema", number] = name.decode(), definition
        elif kind == b"\x04":
            type_name, definition = known.get(("schema", record.read(2)), ("", b""))
            topic, encoding = (_sized(record).decode() for _ in range(2))
            known[number] = Channel(topic, type_name, encoding, definition)
        elif kind == b"\x05":
            _, time, _ = struct.unpack("<IQQ", record.read(20))
            yield known[number], time, record.read()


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
            kind = _fields(content)[b"type"].decode()
            known[header[b"conn"]] = Channel(header[b"topic"].decode(), kind, "ros1")
        elif header[b"op"] == b"\x02":
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield known[header[b"conn"]], seconds * 10**9 + nanoseconds, content


def _fields(content: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(content), {}
    while length := file.read(4):
        name, _, fields[name] = _sized(file, length).partition(b"=")
    return fields
