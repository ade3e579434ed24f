"""A bag's topics and messages, from its storage files themselves.

`metadata.yaml` is written last, so it may be absent or stale. It only tells what has been lost.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from natsort import natsorted

from surehand.errors import SurehandError, briefly
from surehand.sources.bag_files import open_bag_file
from surehand.sources.bag_messages import decoder, type_name
from surehand.utils.files import name_files

log = logging.getLogger(__name__)


class BagStorage:
    """Only known types are read, so a bag needs no definitions of its own."""

    def __init__(self, path: Path) -> None:
        listed, self.promised = _metadata(path / "metadata.yaml")
        paths = _storage_files(path, listed) if path.is_dir() else [path]
        self._scratch = TemporaryDirectory(prefix="surehand-")
        try:
            self._files = [open_bag_file(each, Path(self._scratch.name)) for each in paths]
        except OSError as error:
            self.close()
            raise SurehandError(
                f"{path} could not be read and unpacked ({error.strerror}). Check that it may be "
                "read, and that the folder for temporary files (TMPDIR) has room for it."
            ) from error
        self.types: dict[str, str] = {}  # by topic
        self.counts: Counter[str] = Counter()
        for file in self._files:
            for channel, count in file.counts.items():
                self.types[channel.topic] = type_name(channel)
                self.counts[channel.topic] += count
        missing = natsorted(listed - {_plain_name(each.name) for each in paths})
        self._damage = f"it lacks {', '.join(missing)}" if missing else None
        if not self.counts:
            self.close()
            raise SurehandError(
                f"{path} has no message that can be read ({self.damage or 'it is empty'}). "
                "Check the recording, or copy it again."
            )

    @property
    def damage(self) -> str | None:
        """What is wrong with the parts that have been read so far."""
        return next((file.damage for file in self._files if file.damage), self._damage)

    def messages(self, topic: str) -> Iterator[tuple[Any, float]]:
        """Each message that can be decoded, with its bag time in seconds."""
        for file in self._files:
            for channel, time, content in file.messages(topic):
                try:
                    message = decoder(channel)(content)
                except SurehandError:
                    raise
                except Exception as error:
                    self._damage = f"{topic}: {briefly(error)}"
                    continue
                yield message, time / 1e9

    def close(self) -> None:
        """Deletes what was unpacked."""
        self._scratch.cleanup()


def _plain_name(name: str) -> str:
    return name.removesuffix(".zstd")


def _metadata(path: Path) -> tuple[set[str], dict[str, int]]:
    """The names of the files that it lists, and each topic's number of messages."""
    faults = (OSError, yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError)
    with suppress(*faults):
        about = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        counts = Counter[str]()
        for topic in about["topics_with_message_count"]:
            counts[topic["topic_metadata"]["name"]] += int(topic["message_count"])
        return {_plain_name(Path(name).name) for name in about["relative_file_paths"]}, counts
    return set(), {}


def _storage_files(folder: Path, listed: set[str]) -> list[Path]:
    """The splits of one recording, in order. Their names differ only in their numbers."""
    # A split is there twice if recording ended while it was being compressed. The plain one wins.
    found = {
        _plain_name(path.name): path
        for pattern in ("*.db3.zstd", "*.mcap.zstd", "*.db3", "*.mcap")
        for path in folder.glob(pattern)
        if not path.name.startswith(".")
    }
    series = {name: re.sub(r"\d+", "", name) for name in found}
    wanted = {series[name] for name in listed & found.keys()}
    if not wanted and len(wanted := set(series.values())) > 1:
        names = name_files(sorted(found.values()), folder)
        raise SurehandError(f"{folder} holds several recordings: {names}. Name one of them.")
    if others := sorted(path for name, path in found.items() if series[name] not in wanted):
        log.warning("Passed over what is not part of %s: %s.", folder, name_files(others, folder))
    return [found[name] for name in natsorted(found) if series[name] in wanted]
