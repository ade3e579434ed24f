"""ROS 1 and ROS 2 bags as frames, each with its speed and depth. No ROS install is needed."""

import logging
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError, needs_extra
from surehand.sources import ros_images
from surehand.sources.frames import Frame, report_damage
from surehand.sources.motion_log import STAMPED_TYPES, UNSTAMPED_TYPE, MotionLog, Reading
from surehand.sources.ros_images import seconds

log = logging.getLogger(__name__)

BAG_SUFFIXES = (".bag", ".db3", ".mcap")
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
DEPTH_GAP = 0.05  # seconds between a frame and its depth


@dataclass(frozen=True)
class Topics:
    """None finds a topic by its type. Depth is read only if it is named."""

    image: str | None = None
    velocity: str | None = None
    depth: str | None = None
    camera_info: str | None = None


def is_bag(path: Path) -> bool:
    inside = path.iterdir() if path.is_dir() else [path]
    return any(Path(each.name.removesuffix(".zstd")).suffix in BAG_SUFFIXES for each in inside)


class Bag:
    def __init__(self, path: Path, topics: Topics | None = None) -> None:
        if not path.exists():
            raise SurehandError(f"{path}: no such file or folder. Check the path.")
        if path.is_dir() and (inside := sorted(path.glob("*.bag"))):
            raise SurehandError(f"{path} holds ROS 1 bags. Name one, such as {inside[0]}.")
        with needs_extra("Reading a bag", "bags"):
            from surehand.sources.bag_storage import BagStorage
        self.path, self._storage, asked = path, BagStorage(path), topics or Topics()
        self._types = {topic: kind for (topic, kind), n in self._storage.counts.items() if n}

        self.image_topic = self._require("image", asked.image, IMAGE_TYPES, self._is_colour)
        if (first := self._first(self.image_topic)) is not None:
            ros_images.check_encoding(first, self.image_topic)
        self.frame_count = self._storage.counts[self.image_topic, self._types[self.image_topic]]
        # A measured speed is better than a commanded one.
        measured = asked.velocity is None and set(STAMPED_TYPES) & set(self._types.values())
        kinds = STAMPED_TYPES if measured else (*STAMPED_TYPES, UNSTAMPED_TYPE)
        self.velocity_topic = self._choose("velocity", asked.velocity, kinds)
        self.depth_topic = asked.depth and self._require("depth", asked.depth, IMAGE_TYPES)
        self._camera = self._camera_info(asked.camera_info) if self.depth_topic else None

    @cached_property
    def motion(self) -> MotionLog | None:
        if self.velocity_topic is None:
            return None
        readings = (Reading.of(*each) for each in self._storage.messages(self.velocity_topic))
        return MotionLog(readings) or None

    @property
    def damage(self) -> str | None:
        return self._storage.damage

    def frames(self) -> Generator[Frame, None, None]:
        depth_at, count, time, unpaired = self._depth_finder(), 0, None, 0
        stamped = any(seconds(m.header.stamp) for m, _ in self._opening(self.image_topic))
        if not stamped or (self.motion and not self.motion.stamped):
            log.warning("%s: some messages have no stamps, so bag time stands in.", self.path)
        skipped, cause = 0, ""
        for message, arrival in self._storage.messages(self.image_topic):
            stamp = seconds(message.header.stamp) if stamped else None
            try:
                rgb = ros_images.to_rgb(message, self.image_topic)
            except SurehandError as error:
                skipped, cause = skipped + 1, str(error)
                continue
            speeds = self.motion.speeds_at(stamp, arrival) if self.motion else (None, None)
            count, time = count + 1, arrival if stamp is None else stamp
            unpaired += speeds[0] is None
            intrinsics = self._camera and ros_images.to_intrinsics(self._camera, rgb.shape[:2])
            yield Frame(rgb, time, *speeds, depth_at(stamp, arrival), intrinsics, arrival=arrival)
        if skipped:
            log.warning("Skipped %d frames of %s. %s", skipped, self.path, cause)
        if self.damage:
            report_damage(self.path, count, time, self.damage)
        if unpaired and self.motion:
            log.warning(
                "%d frames have no %s near in time, and no speed.", unpaired, self.velocity_topic
            )

    def _opening(self, topic: str) -> list[tuple[Any, float]]:
        """Two messages, since a clock may rightly start at 0."""
        return [each for _, each in zip(range(2), self._storage.messages(topic), strict=False)]

    def _first(self, topic: str) -> Any:
        return next(self._storage.messages(topic), [None])[0]

    def _is_colour(self, topic: str) -> bool:
        return (first := self._first(topic)) is not None and not ros_images.is_depth(first)

    def _choose(
        self, role: str, asked: str | None, kinds: Sequence[str], fits: Callable[[str], bool] = bool
    ) -> str | None:
        offered = [topic for topic, kind in self._types.items() if kind in kinds]
        if asked is not None:
            named = [topic for topic in offered if topic.strip("/") == asked.strip("/")]
            if not named:
                raise self._lacks(f"{role} topic {asked}")
            return named[0]
        if len(offered) > 1 and len(offered := list(filter(fits, offered)) or offered) > 1:
            raise SurehandError(
                f"{self.path} has several {role} topics: {', '.join(offered)}. "
                f"Choose one with --{role}-topic."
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

    def _camera_info(self, asked: str | None) -> Any:
        def beside_image(topic: str) -> bool:
            return self.image_topic.startswith(topic.rpartition("/")[0] + "/")

        topic = self._require("camera-info", asked, [INFO_TYPE], beside_image)
        return self._first(topic)

    def _depth_finder(self) -> Callable[[float | None, float], Any]:
        """Walks the depth topic beside the images, so that only two of its messages are held."""
        topic = self.depth_topic or ""
        messages = self._storage.messages(topic) if topic else iter(())
        pair = [next(messages, None), next(messages, None)]

        def depth_at(stamp: float | None, arrival: float) -> Any:
            def gap(each: Any) -> float:
                return abs(
                    each[1] - arrival if stamp is None else seconds(each[0].header.stamp) - stamp
                )

            while pair[1] and (gap(pair[1]) <= gap(pair[0]) or pair[1][1] < arrival - 1):
                pair[:] = pair[1], next(messages, None)
            return (
                ros_images.to_depth(pair[0][0], topic)
                if pair[0] and gap(pair[0]) <= DEPTH_GAP
                else None
            )

        return depth_at
