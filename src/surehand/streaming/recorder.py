"""What `surehand watch` writes. Memory does not grow with the length of the recording."""

import heapq
import json
import logging
from contextlib import ExitStack
from pathlib import Path

import cv2
from PIL import Image

from surehand.errors import SurehandError
from surehand.sources.frames import Frame
from surehand.streaming.overlay import overlay
from surehand.streaming.watcher import Report
from surehand.utils.arrays import Pixels
from surehand.utils.files import replacing

log = logging.getLogger(__name__)

LOG_FILE, VIDEO_FILE, TIMELINE_FILE, UNCERTAIN_FOLDER = (
    "frames.jsonl",
    "video.mp4",
    "timeline.png",
    "uncertain",
)
MAX_KEPT = 200
RATE_FRAMES = 8  # the video's rate is measured on this many


class Recorder(ExitStack):
    """Use it in a `with` block. Whatever ends the block, the files are valid."""

    def __init__(self, source: Path, out: Path, video: bool, keep: int, overwrite: bool) -> None:
        super().__init__()
        if not 0 <= keep <= MAX_KEPT:
            raise SurehandError(f"--uncertain takes 0 to {MAX_KEPT} frames, not {keep}.")
        taken = [
            out / name for name in (LOG_FILE, VIDEO_FILE, TIMELINE_FILE) if (out / name).exists()
        ]
        if source.resolve() in [path.resolve() for path in taken]:
            raise SurehandError(f"{source} is where this run would write. Choose another --out.")
        if taken and not _is_own_log(out / LOG_FILE):
            raise SurehandError(
                f"{taken[0]} exists and is not from surehand. Choose another --out."
            )
        if taken and not overwrite:
            raise SurehandError(f"{taken[0]} exists. Choose another --out, or add --overwrite.")
        self.out, self.count, self._outdated = out, 0, taken
        self._video = _Video(out / VIDEO_FILE) if video else None
        self._uncertain = _MostUncertain(keep)

    def add(self, report: Report, frame: Frame | None) -> None:
        if not self.count:  # an earlier run is replaced only once this one has something to show
            self._begin()
        named = {"file_name": frame.name} if frame and frame.name else {}
        line = json.dumps({"frame": self.count, **named, **report.as_dict()}, allow_nan=False)
        self._lines.write(line + "\n")
        self.count += 1
        if frame and self._video:
            self._video.add(overlay(frame.rgb, report), report.time)
        if frame and self._uncertain.count and report.verdict != "blind":
            self._uncertain.offer(report.parts.doubt, self.count - 1, frame)

    def _begin(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        for path in self._outdated:
            path.unlink()
        self.callback(self._write_timeline)
        self.callback(self._uncertain.save, self.out / UNCERTAIN_FOLDER)
        self._lines = self.enter_context((self.out / LOG_FILE).open("w", buffering=1))
        if self._video:
            self.callback(self._video.close)

    def _write_timeline(self) -> None:
        from surehand.visualization.plots import save_figure  # Matplotlib is slow to import
        from surehand.visualization.timeline import timeline

        if self.count:
            with (self.out / LOG_FILE).open() as lines:
                figure = timeline(map(json.loads, lines), self.count)
            save_figure(figure, self.out / TIMELINE_FILE)


def _is_own_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"forecast_loss"' in file.read(4096)


class _Video:
    def __init__(self, path: Path) -> None:
        self._path, self._writer = path, cv2.VideoWriter()
        self._waiting: list[tuple[Pixels, float]] = []

    def add(self, rgb: Pixels, time: float) -> None:
        self._waiting.append((rgb, time))
        if self._writer.isOpened() or len(self._waiting) >= RATE_FRAMES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.release()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting and not self._writer.isOpened():
            span = waiting[-1][1] - waiting[0][1]
            rate = min(max((len(waiting) - 1) / span, 1), 120) if span > 0 else 10
            self._size = [side + side % 2 for side in waiting[0][0].shape[1::-1]]  # as MPEG-4 needs
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            if not self._writer.open(str(self._path.resolve()), codec, round(rate, 2), self._size):
                raise SurehandError(f"{self._path} cannot be written. Add --no-video.")
        for rgb, _ in waiting:
            self._writer.write(cv2.cvtColor(cv2.resize(rgb, self._size), cv2.COLOR_RGB2BGR))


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
