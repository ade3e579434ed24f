"""A bag's topics and messages, through `rosbags` if it is whole, and as far as it goes if not."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from natsort import natsorted
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from surehand.errors import SurehandError, briefly
from surehand.sources.salvage import Message, scan


class BagStorage:
    """Only standard types are read, so a bag needs no definitions of its own."""

    def __init__(self, path: Path) -> None:
        self.path, self._ros1 = path, path.suffix == ".bag"
        self._types = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self.damage: str | None = None
        self.counts: Counter[tuple[str, str]] = Counter()  # by topic and type
        self._indexed = True
        try:
            with self._reader() as reader:
                for connection in reader.connections:
                    self.counts[connection.topic, connection.msgtype] += connection.msgcount
        except Exception as error:  # damage surfaces as almost any error
            self._indexed = False
            if not path.is_dir() or (path / "metadata.yaml").exists():
                self.damage = briefly(error)
            self.counts = Counter((topic, kind) for topic, kind, _, _ in self._raw(None))
        if not self.counts.total():
            raise SurehandError(
                f"{path} has no message that can be read ({self.damage or 'it is empty'}). "
                "Check the recording, or copy it again."
            )

    def messages(self, topic: str) -> Iterator[tuple[Any, float]]:
        """Each message with its bag time in seconds. Damage ends them, and is kept in `damage`."""
        decode = self._types.deserialize_ros1 if self._ros1 else self._types.deserialize_cdr
        for _, kind, time, content in self._raw(topic):
            try:
                yield decode(content, kind), time / 1e9
            except Exception as error:
                self.damage = briefly(error)
                return

    def _reader(self) -> Any:
        return (rosbag1 if self._ros1 else rosbag2).Reader(self.path)

    def _raw(self, topic: str | None) -> Iterator[Message]:
        try:
            if self._indexed:
                with self._reader() as reader:
                    chosen = [each for each in reader.connections if each.topic == topic]
                    for connection, time, content in reader.messages(chosen):
                        yield connection.topic, connection.msgtype, time, content
            else:
                inside = [*self.path.glob("*.mcap"), *self.path.glob("*.db3")]
                for file in natsorted(inside) or [self.path]:
                    yield from (each for each in scan(file) if topic in (None, each[0]))
        except Exception as error:
            self.damage = briefly(error)
