"""Stopping a command between two frames, so that it can keep what it has finished."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def interruptions() -> Iterator[list[int]]:
    """Notes Ctrl-C, SIGTERM and a closed terminal in a list. Only the third of them raises."""
    stops: list[int] = []

    def note(number: int, _: object) -> None:
        stops.append(number)
        if len(stops) > 2:
            raise KeyboardInterrupt

    # `nohup` asks for a closed terminal to be ignored.
    heeded = [s for s in STOPS if s.name != "SIGHUP" or signal.getsignal(s) != signal.SIG_IGN]
    before = {stop: signal.signal(stop, note) for stop in heeded}
    try:
        yield stops
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
