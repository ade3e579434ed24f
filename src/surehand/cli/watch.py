"""`surehand watch`."""

import itertools
import logging
import signal
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from surehand.cli.choices import grasp_rules
from surehand.errors import SurehandError
from surehand.forecast.forecaster import load_forecaster
from surehand.loading import load
from surehand.sources.bags import Topics
from surehand.sources.source import open_source
from surehand.streaming.recorder import Recorder
from surehand.streaming.watcher import Watcher

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    recorder = Recorder(
        Path(arguments.source),
        arguments.out,
        arguments.video,
        arguments.uncertain,
        arguments.overwrite,
    )
    watcher = Watcher(
        load(arguments.model, calibration=arguments.calibration),
        arguments.forecaster and load_forecaster(arguments.forecaster),
        grasp_rules(arguments, has_depth=bool(arguments.depth_topic)),
        arguments.max_loss,
        arguments.samples,
        arguments.seed,
    )
    names = ("image", "velocity", "depth", "camera_info")
    topics = Topics(*(getattr(arguments, f"{name}_topic") for name in names))
    source, verdicts = open_source(arguments.source, topics, arguments.fps), Counter[str]()
    with _interruptions() as stops, recorder:
        frames = tqdm(source, "Watching", source.count, unit="frame", delay=1, mininterval=1)
        for frame in itertools.takewhile(lambda _: not stops, frames):
            if frame is None:
                report = watcher.no_frame(time.monotonic())
            else:
                report = watcher.update(
                    frame.rgb,
                    frame.time,
                    arguments.velocity if frame.velocity is None else frame.velocity,
                    frame.angular_velocity,
                    frame.depth,
                    frame.intrinsics,
                    time.monotonic() - frame.time if source.count is None else 0,
                )
            recorder.add(report, frame)
            verdicts[report.verdict] += 1
    if not verdicts and not stops:
        raise SurehandError(f"{arguments.source} has no frame that can be read.")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{'Stopped after ' * bool(stops)}{recorder.count} frames: {counts}. See {arguments.out}")
    return 130 if stops and source.count is not None else 0


@contextmanager
def _interruptions() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM instead of raising, so that the files are closed between frames."""
    stops: list[int] = []

    def note(number: int, _: object) -> None:
        stops.append(number)
        if len(stops) > 2:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stops
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
