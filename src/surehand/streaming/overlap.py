"""Working on a recording's next frames while the present one is finished."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from surehand.errors import SurehandError
from surehand.sources.frames import Frame

T = TypeVar("T")

FRAMES_AHEAD = 2


def started_ahead(
    frames: Iterable[Frame | None], start: Callable[[Frame], Future[T]]
) -> Iterator[tuple[Frame | None, Future[T] | None]]:
    """Each frame in order, with the work that `start` began on it.

    A live frame would grow old while later ones are awaited, so it comes at once, with no work.
    """
    waiting: deque[tuple[Frame | None, Future[T] | None]] = deque()
    try:
        for frame in frames:
            work = start(frame) if frame and not frame.live else None
            waiting.append((frame, work))
            while len(waiting) > (FRAMES_AHEAD if work else 0):
                yield waiting.popleft()
    except SurehandError:
        yield from waiting  # what was read before the fault still counts
        raise
    yield from waiting
