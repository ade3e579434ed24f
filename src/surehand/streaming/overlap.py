"""Working on a recording's next frames while the present one is finished."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

from surehand.errors import SurehandError
from surehand.inference.live_engine import LiveEngine
from surehand.inference.onnx_graph import OnnxGraph
from surehand.inference.segmenter import Segmenter
from surehand.sources.frames import Frame

FRAMES_AHEAD = 2


def side_by_side(model: Segmenter) -> tuple[Segmenter, int]:
    """The model for overlapped frames, and how many of its passes may run at once.

    A small ONNX graph gains little from more cores, so each pass gets a share of them. torch
    keeps all cores busy with one pass.
    """
    engines, ways = [], FRAMES_AHEAD
    for engine in model.engines:
        match engine:
            case LiveEngine(trunk=OnnxGraph() as trunk, heads=OnnxGraph() as heads):
                ways = min(ways, trunk.cores)
                graphs = trunk.shared(ways), heads.shared(ways)
                engines.append(LiveEngine(engine.config, *graphs, engine.device))
            case _:
                return model, 1
    shared = copy.copy(model)
    shared.engines = engines
    return shared, ways


def started_ahead[T](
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
