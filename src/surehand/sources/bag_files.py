"""One storage file of a bag: SQLite, MCAP or ROS 1, whole or as an interruption left it."""

import shutil
import sqlite3
from abc import ABC, abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import zstandard
from mcap.reader import make_reader
from rosbags import rosbag1

from surehand.errors import briefly
from surehand.sources.salvage import Channel, Message, scan


class BagFile(ABC):
    """Damage never raises. It ends the messages, and is kept in `damage`."""

    def __init__(self, path: Path) -> None:
        self.path, self.counts = path, Counter[Channel]()
        self.damage: str | None = None
        with self._noting_damage():
            self._count()

    def messages(self, topic: str) -> Iterator[Message]:
        if any(channel.topic == topic for channel in self.counts):
            with self._noting_damage():
                yield from self._read(topic)

    @abstractmethod
    def _count(self) -> None: ...

    @abstractmethod
    def _read(self, topic: str) -> Iterator[Message]: ...

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # damage surfaces as almost any error
            self.damage = f"{self.path.name}: {briefly(error)}"


class SqliteFile(BagFile):
    """It is read without `rosbags`, which ignores the write-ahead log and stops at any damage."""

    def __init__(self, path: Path, scratch: Path) -> None:
        logs = [path.with_name(path.name + end) for end in ("-wal", "-journal")]
        logs = [log for log in logs if log.is_file() and log.stat().st_size]
        if logs:  # SQLite writes them into the database, so it gets a copy
            *_, path = (Path(shutil.copyfile(each, scratch / each.name)) for each in (*logs, path))
        self._address = path.resolve().as_uri() + ("" if logs else "?immutable=1")
        self._rows: dict[Channel, array[int]] = defaultdict(lambda: array("q"))  # time, id, ...
        super().__init__(path)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        opened = sqlite3.connect(self._address, uri=True, check_same_thread=False)
        with closing(opened) as database:
            # This accepts a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield database

    def _count(self) -> None:
        with self._database() as database:
            topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
            channels = {number: Channel(*rest) for number, *rest in topics}
            for topic, *row in database.execute("SELECT topic_id, timestamp, id FROM messages"):
                self._rows[channels[topic]].extend(row)
                self.counts[channels[topic]] += 1

    def _read(self, topic: str) -> Iterator[Message]:
        rows = [
            (time, number, channel)
            for channel, found in self._rows.items()
            if channel.topic == topic
            for time, number in np.reshape(found, (-1, 2)).tolist()
        ]
        with self._database() as database:
            for time, number, channel in sorted(rows):
                with self._noting_damage():
                    found = database.execute("SELECT data FROM messages WHERE id = ?", [number])
                    yield channel, time, found.fetchone()[0]


class RecordFile(BagFile):
    """A row of records with an index at its end. Without the index, it is read from the start."""

    def _count(self) -> None:
        self._indexed = False
        with self._noting_damage():
            self.counts = self._index()
            self._indexed = bool(self.counts)
        if not self._indexed:
            for channel, _, _ in self._scan():
                self.counts[channel] += 1

    def _read(self, topic: str) -> Iterator[Message]:
        if self._indexed:
            return self._by_index(topic)
        return (message for message in self._scan() if message[0].topic == topic)

    def _scan(self) -> Iterator[Message]:
        return scan(self.path, isinstance(self, McapFile))

    @abstractmethod
    def _index(self) -> Counter[Channel]: ...

    @abstractmethod
    def _by_index(self, topic: str) -> Iterator[Message]: ...


class McapFile(RecordFile):
    def _index(self) -> Counter[Channel]:
        with self.path.open("rb") as file:
            try:
                summary = make_reader(file).get_summary()
            except Exception as error:
                raise EOFError("its index is lost") from error
        counts, self._channels = Counter[Channel](), {}
        if summary and summary.statistics and summary.chunk_indexes:  # a writer may leave them out
            for number, channel in summary.channels.items():
                if schema := summary.schemas.get(channel.schema_id):
                    known = Channel(
                        channel.topic, schema.name, channel.message_encoding, schema.data
                    )
                    self._channels[number] = known
                    counts[known] += summary.statistics.channel_message_counts.get(number, 0)
        return +counts

    def _by_index(self, topic: str) -> Iterator[Message]:
        with self.path.open("rb") as file:
            for _, channel, message in make_reader(file).iter_messages([topic]):
                yield self._channels[channel.id], message.log_time, message.data


class Ros1File(RecordFile):
    def _index(self) -> Counter[Channel]:
        counts = Counter[Channel]()
        with rosbag1.Reader(self.path) as reader:
            for each in reader.connections:
                counts[Channel(each.topic, each.msgtype, "ros1")] += each.msgcount
        return +counts

    def _by_index(self, topic: str) -> Iterator[Message]:
        with rosbag1.Reader(self.path) as reader:
            chosen = [each for each in reader.connections if each.topic == topic]
            for each, time, content in reader.messages(chosen):
                yield Channel(topic, each.msgtype, "ros1"), time, content


def open_bag_file(path: Path, scratch: Path) -> BagFile:
    """A compressed file is unpacked into `scratch`, once, and as far as it goes."""
    damage = None
    if path.suffix == ".zstd":
        packed, path = path, scratch / path.stem
        with packed.open("rb") as source, path.open("wb") as target:
            try:
                zstandard.ZstdDecompressor().copy_stream(source, target)
            except zstandard.ZstdError as error:
                damage = f"{packed.name}: {briefly(error)}"
    file: BagFile
    if path.suffix == ".db3":
        file = SqliteFile(path, scratch)
    else:
        file = (McapFile if path.suffix == ".mcap" else Ros1File)(path)
    file.damage = damage or file.damage
    return file
