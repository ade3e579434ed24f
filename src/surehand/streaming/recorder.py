"""What `surehand watch` writes. It holds no more than a few seconds of frames at a time."""

import heapq
import json
import logging
from array import array
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from surehand.errors import SurehandError
from surehand.sources.frames import Frame
from surehand.streaming.overlay import overlay
from surehand.streaming.watcher import Report
from surehand.utils.arrays import Pixels
from surehand.utils.files import replacing, writing
from surehand.utils.mp4 import Mp4Writer
from surehand.utils.outputs import PICTURE, VIDEO, Kind, check_output, sole_writer

log = logging.getLogger(__name__)

LOG_FILE, VIDEO_FILE, TIMELINE_FILE = "frames.jsonl", "video.mp4", "timeline.png"
UNCERTAIN_FOLDER = "uncertain"
FRAME_LOG = Kind("log of frames", rb'\{"frame": 0, [^\n]*"forecast_loss": ')
MAX_KEPT = 200
GROUP_FRAMES = 24  # from one keyframe to the next
USUAL_DURATION, MAX_DURATION = 0.1, 1.0  # seconds for which the video shows a frame


class Recorder(ExitStack):
    """Use it in a `with` block. Whatever ends the block, the files that it leaves are valid."""

    def __init__(self, source: str, out: Path, video: bool, keep: int, overwrite: bool) -> None:
        super().__init__()
        if not 0 <= keep <= MAX_KEPT:
            raise SurehandError(f"`uncertain` takes 0 to {MAX_KEPT} frames, not {keep}.")
        self.out, self.count, self._source, self._overwrite = out, 0, source, overwrite
        self._has_video, self._uncertain = video, _MostUncertain(keep)

    def __enter__(self) -> Recorder:
        with ExitStack() as unless_refused:
            unless_refused.enter_context(sole_writer(self.out))
            self._outputs = {LOG_FILE: FRAME_LOG, TIMELINE_FILE: PICTURE}
            # An earlier run's video would not match the new log, so it goes too.
            if self._has_video or VIDEO.marks(self.out / VIDEO_FILE):
                self._outputs[VIDEO_FILE] = VIDEO
            for overwrite in (True, self._overwrite):  # first what `overwrite` would not mend
                for name, kind in self._outputs.items():
                    check_output(self.out / name, kind, [self._source], overwrite)
            self.push(unless_refused.pop_all())
        return self

    def add(self, report: Report, frame: Frame | None) -> None:
        if not self.count:  # an earlier run is replaced only once this one has something to show
            self._begin()
        named = {"file_name": frame.name} if frame and frame.name else {}
        line = json.dumps({"frame": self.count, **named, **report.as_dict()}, allow_nan=False)
        self._append(f"{line}\n".encode())
        self.count += 1
        if frame and self._has_video:
            self._video.add(overlay(frame.rgb, report), report.time)
        if frame and self._uncertain.count and report.verdict != "blind":
            self._uncertain.offer(report.parts.doubt, self.count - 1, frame)

    def _begin(self) -> None:
        for name in self._outputs:
            (self.out / name).unlink(missing_ok=True)
        self.push(self._summarise)
        with writing(self.out / LOG_FILE):
            self._lines = self.enter_context((self.out / LOG_FILE).open("wb", buffering=0))
        if self._has_video:
            self._video = self.enter_context(_recording(self.out / VIDEO_FILE))

    def _append(self, line: bytes) -> None:
        """A full disk leaves no half line."""
        end = self._lines.tell()
        with writing(self.out / LOG_FILE):
            try:
                while line:
                    line = line[self._lines.write(line) :]
            finally:
                if line:
                    self._lines.truncate(end)

    def _summarise(self, failure: object, *_: object) -> None:
        """After a failure, such as a full disk, it is the first error that the user must see."""
        with suppress(OSError) if failure else nullcontext():
            self._uncertain.save(self.out / UNCERTAIN_FOLDER)
            self._write_timeline()

    def _write_timeline(self) -> None:
        from surehand.visualization.plots import save_figure  # Matplotlib is slow to import
        from surehand.visualization.timeline import timeline

        if not self.count:
            (self.out / LOG_FILE).unlink(missing_ok=True)
            return
        with (self.out / LOG_FILE).open() as lines:
            figure = timeline(map(json.loads, lines), self.count)
        save_figure(figure, self.out / TIMELINE_FILE)


class _Video:
    """Encodes one group of frames on another thread while the next is gathered."""

    def __init__(self, path: Path, encoder: ThreadPoolExecutor, writer: Mp4Writer) -> None:
        self._path, self._encoder, self._writer = path, encoder, writer
        self._group: list[Image.Image] = []
        self._encoding: Future[None] | None = None
        self.times = array("d")

    def add(self, rgb: Pixels, time: float) -> None:
        picture = Image.fromarray(rgb)
        if not self.times:  # colours are stored for pairs of pixels
            self._size = picture.width // 2 * 2 or 2, picture.height // 2 * 2
        if {picture.width - self._size[0], picture.height - self._size[1]} <= {0, 1}:
            self._group.append(picture.crop((0, 0, *self._size)))
        else:
            self._group.append(ImageOps.pad(picture, self._size))
        self.times.append(time)
        if len(self._group) == GROUP_FRAMES:
            self._flush()

    def finish(self) -> None:
        self._flush()
        self._flush()  # which waits for the last group
        gaps = np.diff(self.times)
        usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else USUAL_DURATION
        durations = np.append(np.where(gaps > 0, gaps, usual), usual)  # stamps may jump back
        self._writer.finish(durations.clip(max=MAX_DURATION).tolist())

    def _flush(self) -> None:
        group, self._group = self._group, []
        if self._encoding:
            with writing(self._path):
                self._encoding.result()
        self._encoding = self._encoder.submit(self._writer.add, group) if group else None


@contextmanager
def _recording(path: Path) -> Iterator[_Video]:
    """A video that cannot be finished is deleted, since it would not play."""
    with writing(path):
        file = path.open("wb")
    with ThreadPoolExecutor(1) as encoder:
        video, plays = _Video(path, encoder, Mp4Writer(file)), False
        try:
            yield video
        finally:
            try:
                with writing(path):
                    if video.times:
                        video.finish()
                    file.close()
                plays = bool(video.times)
            finally:
                if not plays:
                    with suppress(OSError):
                        file.close()
                    path.unlink()


class _MostUncertain:
    """The best `count` frames, but only one of each second: neighbours teach the same thing."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._kept: list[tuple[float, int, Frame]] = []

    def offer(self, doubt: float, number: int, frame: Frame) -> None:
        near = [each for each in self._kept if each[2].time // 1 == frame.time // 1]
        if all(each[0] < doubt for each in near):
            others = [each for each in self._kept if each not in near]
            self._kept = heapq.nlargest(self.count, [*others, (doubt, number, frame)])

    def save(self, folder: Path) -> None:
        for _, number, frame in self._kept:
            path = folder / f"{frame.time:.3f}s-frame{number}.png"
            if path.exists():
                log.warning("Kept %s from an earlier run, since it may have been labelled.", path)
                continue
            with replacing(path) as draft:
                Image.fromarray(frame.rgb).save(draft, "PNG")
