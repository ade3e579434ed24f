"""Videos and cameras, through OpenCV."""

import logging
import math
import os
import threading
import time
from array import array
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from surehand.errors import SurehandError
from surehand.sources.frames import Frame, report_damage
from surehand.utils import mp4
from surehand.utils.arrays import Floats
from surehand.utils.images import read_image

log = logging.getLogger(__name__)


PATIENCE = 0.5  # seconds that a live source waits before it reports that nothing came
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".mxf"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".dv", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
}
MAX_BAD_FRAMES = 1000  # in a row, before the video counts as ended
TIME_TOLERANCE = 1e-3  # seconds; containers round their times
MATROSKA_SEGMENT, MATROSKA_SOUND = b"\x18\x53\x80\x67", b"\x83\x81\x02"  # an ID, a track type
STEADY_SHARE = 0.75  # of a video's frames that keep its rate, if a gap is to mean anything
# Our requirements rule these out, but any other package's OpenCV installs over ours.
GARBLES_INTERLACED = ("4.13.", "4.14.", "5.0.")
EIGHT_BIT_PLANES = {cv2.VideoWriter.fourcc(*name) for name in ("I420", "Y42B", "Y41B", "444P")}


class Newest[T]:
    """Hands items from one thread to another. A new one replaces one that was not yet taken."""

    def __init__(self) -> None:
        self._item: T | None = None
        self._changed = threading.Condition()

    def put(self, item: T) -> None:
        with self._changed:
            self._item = item
            self._changed.notify()

    def take(self, timeout: float) -> T | None:
        with self._changed:
            self._changed.wait_for(lambda: self._item is not None, timeout)
            item, self._item = self._item, None
            return item


class Interval:
    """Picks the first frame of each span of `seconds`. With 0, it picks them all."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._due = seconds, -math.inf

    def takes(self, time: float) -> bool:
        time += TIME_TOLERANCE
        if not self._seconds or time < self._due:
            return not self._seconds
        self._due = (time // self._seconds + 1) * self._seconds
        return True


class Video:
    """A video file. Its frames come upright, as a player shows them.

    Attributes:
        fps: Its frames a second. The argument stands in if the file does not say.
        frame_count: About how many frames it has, or 0 if it does not say.
    """

    def __init__(self, path: Path, fps: float = 10.0) -> None:
        try:
            with path.open("rb") as file:
                self._start = file.read(1 << 16)
                file.seek(max(file.seek(0, os.SEEK_END) - 1024, 0))
                self._ends_blank = not any(file.read())  # as an interrupted copy may leave it
        except OSError as error:
            raise SurehandError(f"{path}: {error.strerror}. Check the path.") from error
        self.path, self._capture = path, _capture(path)
        code = int(self._capture.get(cv2.CAP_PROP_FOURCC)) % 2**32
        codec = code.to_bytes(4, "little").decode("ascii", "ignore").strip("\0 ")
        if not self._capture.isOpened() or codec == "ansi":  # FFmpeg would play a text file
            raise SurehandError(
                f"{path} is not a video that can be read. An MP4 or MOV file that was cut short "
                "has lost its index; MKV and AVI files survive that."
            )
        self.fps = self._capture.get(cv2.CAP_PROP_FPS) or fps
        self.frame_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self._is_mp4 = self._start[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free")
        self._seconds = mp4.shown_seconds(path) if self._is_mp4 else None
        if self._seconds:  # a trimmed file still counts the frames that it hides
            self.frame_count = min(self.frame_count, math.ceil(self._seconds * self.fps))
        self._failed_first = self._grab()
        if self._failed_first is None:
            raise SurehandError(
                f"{path} has no frame that OpenCV {cv2.__version__} can decode. Either it is "
                f"damaged, or its codec ({codec}) needs another OpenCV: AV1 needs 5.1."
            )
        if cv2.__version__.startswith(GARBLES_INTERLACED) and not _converts_colours(path):
            raise SurehandError(
                f"{path} comes out black or as noise, as interlaced video does in OpenCV "
                f"{cv2.__version__}. Install opencv-python-headless 5.1 or later, or 4.12."
            )

    def frames(self, interval: float = 0.0) -> Generator[Frame]:
        """Every frame, or the first of each `interval` seconds. Damage is reported at the end."""
        lost, last, failed = 0, -1 / self.fps, self._failed_first
        spacing, times = Interval(interval), array("d")
        try:
            while failed is not None:
                stated = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                last, lost = stated if stated > last else last + 1 / self.fps, lost + failed
                times.append(last)
                if spacing.takes(last):
                    bgr = self._capture.retrieve()[1]
                    yield Frame(read_image(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), round(last, 6))
                failed = self._grab()
        finally:
            self.close()
        if lost:
            log.warning("%s is damaged: %d of its frames could not be decoded.", self.path, lost)
        else:
            _report_gaps(self.path, np.array(times))
        count = len(times)
        if self._ends_early(count + lost, last):
            cause = f"it should have {self.frame_count} frames"
            report_damage(
                self.path, count, last, cause if self.frame_count > count else "cut short"
            )

    def close(self) -> None:
        self._capture.release()

    def _grab(self) -> int | None:
        """Moves to the next frame that decodes, and gives how many did not. None at the end."""
        return next((failed for failed in range(MAX_BAD_FRAMES) if self._capture.grab()), None)

    def _ends_early(self, count: int, last: float) -> bool:
        """The stated count proves nothing alone: it may be a guess from the length of the sound."""
        too_few = max(count, last * self.fps + 1) < self.frame_count - 1.5
        is_transport_stream = self._start[:564:188] == b"GGG"  # which states no length
        if self._ends_blank and (too_few or is_transport_stream):
            return True
        if self._is_mp4:
            return mp4.is_cut_short(self.path) or (too_few and self._seconds is not None)
        if (segment := self._start.find(MATROSKA_SEGMENT, 0, 128)) > 0:
            size = self._start[segment + 4 :]  # its leading zeros say how many bytes it has
            length = 9 - size[0].bit_length()
            stated = int.from_bytes(size[:length], "big") % 2 ** (7 * length)
            is_short = stated > self.path.stat().st_size - segment - 4 - length
            return too_few and (is_short or MATROSKA_SOUND not in self._start)
        return too_few and self._start.startswith(b"RIFF")


def _report_gaps(path: Path, times: Floats) -> None:
    """Most containers skip a damaged stretch without an error. Only the frames' times show it."""
    if len(steps := np.diff(times)) < 2:
        return
    beats = np.rint(steps / np.median(steps))
    if np.mean(beats == 1) >= STEADY_SHARE and (gaps := np.flatnonzero(beats > 1)).size:
        log.warning(
            "%s lacks %d of its frames, the first after %.3f s. Either its recorder dropped them, "
            "or the file is damaged.",
            *(path, (beats[gaps] - 1).sum(), times[gaps[0]]),
        )


def _capture(path: Path) -> cv2.VideoCapture:
    address = str(path.resolve())
    if address.encode(errors="ignore").decode() != address:  # it would crash OpenCV
        raise SurehandError(f"{path} has a path that is not UTF-8. Rename it.")
    capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 does not turn it unless asked
    return capture


def _converts_colours(path: Path) -> bool:
    """Where it fails, OpenCV hands back memory that it never wrote: all zeros, or anything.

    So the first frame that is not black must agree with its own plane of brightness.
    """
    colour, plane = _capture(path), _capture(path)
    plane.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    if int(plane.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) not in EIGHT_BIT_PLANES:
        return True
    for _ in range(100):
        (_, bgr), (_, brightness) = colour.read(), plane.read()
        if bgr is None or brightness is None:
            break
        if brightness.mean() > 8:
            grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
            # Video keeps its brightness within 16..235, or else within 0..255.
            gaps = (
                abs(np.clip(g, 0, 255) - grey)
                for g in ((brightness - 16.0) * 255 / 219, brightness * 1.0)
            )
            return bool(min(np.quantile(gap, 0.75) for gap in gaps) < 16)
    return False


class Camera:
    """A thread drains the device, so that a slow reader gets the newest frame and no backlog."""

    def __init__(self, name: str) -> None:
        self.name, self._capture = name, cv2.VideoCapture(int(name) if name.isdigit() else name)
        if not self._capture.isOpened():
            raise SurehandError(f"Camera {name} does not open. Check that it is there, and free.")

    def frames(self) -> Generator[Frame | None]:
        """Frames are timed by `time.monotonic`. None says that none came for PATIENCE seconds."""
        newest: Newest[Frame] = Newest()
        stop = threading.Event()

        def drain() -> None:
            while not stop.is_set() and (read := self._capture.read())[0]:
                rgb = cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
                newest.put(Frame(rgb, time.monotonic(), live=True))
            self._capture.release()

        reader = threading.Thread(target=drain, daemon=True)
        reader.start()
        try:
            while (frame := newest.take(PATIENCE)) or reader.is_alive():
                yield frame
        finally:
            stop.set()
            reader.join(PATIENCE)
        raise SurehandError(f"Camera {self.name} stopped giving frames. Check its connection.")
