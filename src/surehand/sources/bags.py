"""ROS 1 and ROS 2 bags as frames, each with its speed and depth. No ROS install is needed."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError, needs_extra
from surehand.sources import ros_images
from surehand.sources.frames import LEVEL_SAMPLES, Frame, report_damage
from surehand.sources.motion_log import (
    POSE_TYPES,
    STAMPED_TYPES,
    UNSTAMPED_TYPE,
    MotionLog,
    Reading,
)
from surehand.sources.ros_images import seconds
from surehand.sources.video_topics import decoded_packets
from surehand.structures.camera import Intrinsics, check_same_frame
from surehand.utils.arguments import checks_arguments
from surehand.utils.levels import Levels

log = logging.getLogger(__name__)

BAG_ENDINGS = (".bag", ".bag.active", ".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
IMAGE_TYPES = (
    *(f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage")),
    *(f"foxglove_msgs/msg/{name}" for name in ("RawImage", "CompressedImage", "CompressedVideo")),
)
INFO_TYPES = ("sensor_msgs/msg/CameraInfo", "foxglove_msgs/msg/CameraCalibration")
DEPTH_GAP = 0.05  # seconds between a frame and its depth

Timed = tuple[Any, float]  # a message, and when the bag recorded it


@checks_arguments
@dataclass(frozen=True)
class Topics:
    """Which topics of a bag to read. None finds a topic by its type.

    Attributes:
        image: The camera's images.
        velocity: Odometry, a twist or, only when it is named, a pose.
        depth: Depth that is aligned to the image. It is read only when it is named.
        camera_info: The image's intrinsics, which are needed only with depth.
    """

    image: str | None = None
    velocity: str | None = None
    depth: str | None = None
    camera_info: str | None = None


def is_bag(path: Path) -> bool:
    inside = path.iterdir() if path.is_dir() else [path]
    return any(each.name.endswith(BAG_ENDINGS) for each in inside)


class Bag:
    def __init__(self, path: Path, topics: Topics | None = None) -> None:
        if not path.exists():
            raise SurehandError(f"{path}: no such file or folder. Check the path.")
        if path.is_dir() and (inside := sorted([*path.glob("*.bag"), *path.glob("*.bag.active")])):
            raise SurehandError(f"{path} holds ROS 1 bags. Name one, such as {inside[0]}.")
        with needs_extra("Reading a bag", "bags"):
            from surehand.sources.bag_storage import BagStorage
        self.path, self._storage, asked = path, BagStorage(path), topics or Topics()
        self._types = self._storage.types

        self.image_topic = self._require("image", asked.image, IMAGE_TYPES, self._cameras)
        self._opening = self._first(self.image_topic, 2)  # two, since a clock may start at 0
        for message, _ in self._opening[:1]:
            ros_images.check_encoding(message, self.image_topic)
        self.frame_count = self._storage.counts[self.image_topic]
        # A measured speed is better than a commanded one.
        kinds: Sequence[str] = (*STAMPED_TYPES, UNSTAMPED_TYPE, *POSE_TYPES)
        if asked.velocity is None:
            measured = set(STAMPED_TYPES) & set(self._types.values())
            kinds = STAMPED_TYPES if measured else [UNSTAMPED_TYPE]
        self.velocity_topic = self._choose("velocity", asked.velocity, kinds)
        self.depth_topic = self.info_topic = ""
        if asked.depth:
            self.depth_topic = self._require("depth", asked.depth, IMAGE_TYPES)
            self.info_topic = self._require(
                "camera_info", asked.camera_info, INFO_TYPES, self._closest_to_image
            )
            self._check_depth()

    @cached_property
    def motion(self) -> MotionLog | None:
        if self.velocity_topic is None:
            return None
        readings = (Reading.of(*each) for each in self._storage.messages(self.velocity_topic))
        return MotionLog(readings) or None

    @property
    def damage(self) -> str | None:
        return self._storage.damage

    def close(self) -> None:
        """Deletes any files that were unpacked. The bag cannot be read after that."""
        self._storage.close()

    def frames(self) -> Generator[Frame]:
        """Every frame that can be decoded. At the end, warnings count whatever was lost."""
        stamped = any(seconds(message.header.stamp) for message, _ in self._opening)
        if not stamped or (self.motion and not self.motion.stamped):
            log.warning("%s: some messages have no stamps, so bag time stands in.", self.path)
        depths = _Companion(self._storage.messages(self.depth_topic))
        infos = _Companion(self._storage.messages(self.info_topic))
        levels, tally, causes, time = self._levels(), Counter[str](), {}, None
        for message, arrival in self._images():
            stamp = seconds(message.header.stamp) if stamped else None
            try:
                rgb = ros_images.to_rgb(message, self.image_topic, levels)
            except SurehandError as error:
                tally["skipped"], causes["skipped"] = tally["skipped"] + 1, str(error)
                continue
            depth = intrinsics = None
            try:
                if info := infos.latest(stamp, arrival):
                    intrinsics = Intrinsics.from_camera_info(info, rgb.shape, self.image_topic)
                    if nearest := depths.nearest(stamp, arrival):
                        depth = ros_images.to_depth(nearest, self.depth_topic)
            except SurehandError as error:
                causes["no depth"] = str(error)
            speeds = self.motion.speeds_at(stamp, arrival) if self.motion else (None, None)
            tally.update({"read": 1, "no speed": speeds[0] is None, "no depth": depth is None})
            time = arrival if stamp is None else stamp
            yield Frame(rgb, time, *speeds, depth, intrinsics, arrival=arrival)
        self._report(tally, causes, time)

    def _report(self, tally: Counter[str], causes: dict[str, str], time: float | None) -> None:
        if tally["skipped"]:
            log.warning(
                "Skipped %d frames of %s. %s", tally["skipped"], self.path, causes["skipped"]
            )
        if self.damage:
            report_damage(self.path, tally["read"], time, self.damage)
        recorded = max(self.frame_count, self._storage.promised.get(self.image_topic, 0))
        if (lost := recorded - tally["read"] - tally["skipped"]) > 0:
            log.warning("%s has lost %d of its %d frames.", self.path, lost, recorded)
        if tally["no speed"] and self.velocity_topic:
            log.warning(
                "%d frames have no %s near in time, and no speed.",
                tally["no speed"],
                self.velocity_topic,
            )
        if tally["no depth"] and self.depth_topic:
            cause = causes.get("no depth", f"{self.depth_topic} has none within {DEPTH_GAP} s.")
            log.warning("%d frames have no depth, and so no poses. %s", tally["no depth"], cause)

    def _images(self) -> Iterator[Timed]:
        messages = self._storage.messages(self.image_topic)
        codec = self._opening and ros_images.video_codec(self._opening[0][0])
        return decoded_packets(messages, codec, self.image_topic) if codec else messages

    def _levels(self) -> Levels:
        """One scale for images of more than 8 bits, from frames all through the recording."""
        levels, stride = Levels(), max(self.frame_count // LEVEL_SAMPLES, 1)
        for message, _ in islice(self._storage.messages(self.image_topic), 0, None, stride):
            with suppress(SurehandError):  # it is reported when its turn comes
                ros_images.fit_levels(levels, message, self.image_topic)
            if not levels.white and "16" not in ros_images.encoding_of(message):
                break
        return levels

    def _check_depth(self) -> None:
        """Refuses at once what would leave every frame without poses."""
        firsts = (self._opening[:1], self._first(self.depth_topic), self._first(self.info_topic))
        for (image, _), (depth, _), (info, _) in zip(*firsts, strict=False):
            size = ros_images.to_depth(depth, self.depth_topic).shape
            check_same_frame(image, depth)
            with suppress(SurehandError):  # it is reported when its turn comes
                size = ros_images.to_rgb(image, self.image_topic).shape
            Intrinsics.from_camera_info(info, size, self.image_topic)

    def _first(self, topic: str, count: int = 1) -> list[Timed]:
        return list(islice(self._storage.messages(topic), count))

    def _cameras(self, topics: list[str]) -> list[str]:
        """Those that are not depth, nor another transport of one of the others."""
        fitting = []
        for topic in topics:
            with suppress(SurehandError):
                if any(not ros_images.is_depth(first, topic) for first, _ in self._first(topic)):
                    fitting.append(topic)
        transports = {f"{base}/{name}" for base in fitting for name in ("compressed", "zstd")}
        return [topic for topic in fitting if topic not in transports]

    def _closest_to_image(self, topics: list[str]) -> list[str]:
        """Those that share most of their namespace with the image, and leave it the least."""

        def rank(topic: str) -> tuple[int, int]:
            same = map(str.__eq__, topic.split("/"), self.image_topic.split("/"), strict=False)
            return sum(takewhile(bool, same)), -topic.count("/")

        return [topic for topic in topics if rank(topic) == max(map(rank, topics))]

    def _choose(
        self,
        role: str,
        asked: str | None,
        kinds: Sequence[str],
        narrow: Callable[[list[str]], list[str]] = list,
    ) -> str | None:
        offered = [topic for topic, kind in self._types.items() if kind in kinds]
        if asked is not None:
            named = [topic for topic in offered if topic.strip("/") == asked.strip("/")]
            if not named:
                raise self._lacks(f"{role} topic {asked}")
            return named[0]
        if len(offered) > 1 and len(offered := narrow(offered) or offered) > 1:
            raise SurehandError(
                f"{self.path} has several {role} topics: {', '.join(offered)}. "
                f"Choose one with `topics.{role}`."
            )
        return offered[0] if offered else None

    def _require(self, role: str, *how: Any) -> str:
        if (topic := self._choose(role, *how)) is None:
            raise self._lacks(f"{role} topic")
        return topic

    def _lacks(self, what: str) -> SurehandError:
        present = ", ".join(
            f"{topic} ({kind.split('/')[-1]})" for topic, kind in self._types.items()
        )
        return SurehandError(f"{self.path} has no {what}. It has: {present}.")


class _Companion:
    """Walks a topic beside the images, so that only two of its messages are held."""

    def __init__(self, messages: Iterator[Timed]) -> None:
        self._messages = messages
        self._now, self._next = next(messages, None), next(messages, None)

    def nearest(self, stamp: float | None, arrival: float) -> Any:
        """The message of the same moment, or None."""

        def gap(each: Timed) -> float:
            return abs(
                each[1] - arrival if stamp is None else seconds(each[0].header.stamp) - stamp
            )

        self._advance(lambda now, later: gap(later) <= gap(now) or later[1] < arrival - 1)
        return self._now[0] if self._now and gap(self._now) <= DEPTH_GAP else None

    def latest(self, stamp: float | None, arrival: float) -> Any:
        """The last message up to that moment, or else the first of all."""

        def has_come(_: Timed, later: Timed) -> bool:
            own = seconds(later[0].header.stamp)
            if stamp is None or not own or abs(later[1] - arrival) > 1:
                return later[1] <= arrival
            return own <= stamp

        self._advance(has_come)
        return self._now and self._now[0]

    def _advance(self, is_better: Callable[[Timed, Timed], bool]) -> None:
        while self._now and self._next and is_better(self._now, self._next):
            self._now, self._next = self._next, next(self._messages, None)
