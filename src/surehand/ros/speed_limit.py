"""The limit that is sent to Nav2. It can only ever lower the robot's speed.

Nav2's controllers obey whichever message came last, and some take a limit in m/s as their new top
speed. So ours is a percentage, and is never above the limit that another source has set.
"""

import math

DISCOVERY_SECONDS = 2.0  # a publisher that is found by then may have spoken before we listened
CROSSING_SECONDS = 1.0  # a message heard this soon after ours may have been overwritten by it
PEER_SECONDS = 1.5  # another surehand node repeats its limit at least twice a second


class SpeedLimiter:
    """Decides what to send. Limits are percentages of the top speed, and times are in seconds.

    Args:
        top_speed: The controller's top speed, in m/s.
        floor: The lowest speed to ask for, in m/s. Nav2 reads 0 as no limit.
        initial: The limit that is in force at the start, if the user knows it.
        now: When it began to listen.
    """

    def __init__(self, top_speed: float, floor: float, initial: float | None, now: float) -> None:
        self._top_speed, self._started = top_speed, now
        self._floor = self._own = min(100 * floor / top_speed, 100.0)
        self._other = initial  # None while it is unknown
        self._peers: dict[str, tuple[float, float]] = {}  # each one's limit, and when it came
        self._owes_release, self._sent_at = False, -math.inf
        self._unheard: set[str] = set()

    @property
    def waits_for(self) -> list[str]:
        """The publishers whose limit is unknown. Until one speaks, ours stays at the floor."""
        return sorted(self._unheard) if self._other is None else []

    def advise(self, speed: float | None) -> None:
        """The speed that the view allows, in m/s. None or NaN brings the floor."""
        percent = 100 * (speed or 0) / self._top_speed
        self._own = min(percent, 100.0) if percent > self._floor else self._floor

    def discover(self, publishers: list[str], now: float) -> None:
        """Takes the names of the topic's other publishers.

        A speed filter speaks only when its limit changes, and keeps nothing for late listeners.
        """
        if self._other is None and not self._unheard:
            self._unheard.update(publishers)
            if not publishers and now - self._started >= DISCOVERY_SECONDS:
                self._other = 100.0

    def hear(self, limit: float, is_percentage: bool, now: float, peer: str | None = None) -> bool:
        """Takes another source's message, and returns whether to ask `to_send` at once.

        `peer` names the source if it is another surehand node.
        """
        percent = limit if is_percentage else 100 * limit / self._top_speed
        percent = percent if 0 < percent < 100 else 100.0
        if peer:
            self._peers[peer] = percent, now
            return percent > self._lowest  # two nodes with one limit must not answer each other
        self._other = percent
        self._owes_release |= now - self._sent_at < CROSSING_SECONDS
        return True

    @property
    def _lowest(self) -> float:
        return self._floor if self._other is None else min(self._own, self._other)

    def to_send(self, now: float) -> float | None:
        """Our limit while it is the lowest, then the other source's once, and otherwise None."""
        percent = self._lowest
        restricts = self._other is None or percent < self._other
        peers = (limit for limit, heard in self._peers.values() if now - heard < PEER_SECONDS)
        if min(peers, default=100) < percent or not (restricts or self._owes_release):
            return None
        self._owes_release, self._sent_at = restricts, now
        return percent
