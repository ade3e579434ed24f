"""Nav2's speed limit topic, on which the node both listens and speaks."""

import threading
import time
from typing import Any

from std_msgs.msg import Header

from surehand.errors import SurehandError
from surehand.ros.settings import Settings
from surehand.ros.speed_limit import SpeedLimiter

MARK = "surehand"  # starts our messages' frame_id, since a message does not say who sent it


class SpeedLimitTopic:
    def __init__(self, node: Any, settings: Settings) -> None:
        try:
            from nav2_msgs.msg import SpeedLimit
        except ImportError:
            raise SurehandError(
                "publish_speed_limit needs nav2_msgs. Install Nav2, or turn it off."
            ) from None
        self._node, self._kind, self._lock = node, SpeedLimit, threading.Lock()
        self._mark = f"{MARK} {node.get_fully_qualified_name()}"
        self._name = node.resolve_topic_name(settings.speed_limit_topic)
        initial = settings.initial_limit_percent or None
        self._limiter = SpeedLimiter(
            settings.top_speed, settings.min_speed_limit, initial, time.monotonic()
        )
        self._publisher = node.create_publisher(SpeedLimit, settings.speed_limit_topic, 10)
        node.create_subscription(SpeedLimit, settings.speed_limit_topic, self._hear, 10)

    @property
    def problem(self) -> str | None:
        if not (names := self._limiter.waits_for):
            return None
        return (
            f"The speed stays at min_speed_limit, because {', '.join(names)} may have set a limit "
            f"on {self._name} before this node started. Start this node before Nav2, or set "
            "initial_limit_percent to the limit in force (100 for none)."
        )

    def advise(self, speed: float | None) -> None:
        """Takes the speed that the view allows, in m/s."""
        names = [each.node_name for each in self._node.get_publishers_info_by_topic(self._name)]
        others = [n for n in names if n != self._node.get_name() and not n.startswith(MARK)]
        with self._lock:
            self._limiter.discover(others, time.monotonic())
            self._limiter.advise(speed)
            self._send()

    def _hear(self, message: Any) -> None:
        """Another source's message has replaced ours, so ours is sent again at once."""
        if (sender := message.header.frame_id) != self._mark:
            peer = sender if sender.startswith(f"{MARK} ") else None
            with self._lock:
                now = time.monotonic()
                if self._limiter.hear(message.speed_limit, message.percentage, now, peer):
                    self._send()

    def _send(self) -> None:
        if (percent := self._limiter.to_send(time.monotonic())) is not None:
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._mark)
            self._publisher.publish(self._kind(header=header, percentage=True, speed_limit=percent))
