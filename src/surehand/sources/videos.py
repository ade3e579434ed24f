"""Videos and cameras, through OpenCV."""

import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import Generic, TypeVar

import cv2

from surehand.errors import SurehandError
from surehand.sources.frames import Frame, report_damage
from surehand.utils.images import read_image

T = TypeVar("T")

PATIENCE = 0.5  # seconds that a live source waits before it reports that nothing came


class Newest(Generic[T]):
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


class Video:
    def __init__(self, path: Path, fps: float) -> None:
        """`fps` stands in if the file does not say."""
        self.path, self._capture = path, cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened() or not self._capture.grab():
            raise SurehandError(
                f"{path} is not a video that can be read. An MP4 or MOV file that was cut short "
                "has lost its index; MKV and AVI files survive that."
            )
        self.fps = self._capture.get(cv2.CAP_PROP_FPS) or fps
        self.frame_count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def frames(self) -> Generator[Frame, None, None]:
        count, last, (ok, bgr) = 0, -1 / self.fps, self._capture.retrieve()
        try:
            while ok:
                stated = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                count, last = count + 1, stated if stated > last else last + 1 / self.fps
                yield Frame(read_image(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)), round(last, 6))
                ok, bgr = self._capture.read()
        finally:
            self._capture.release()
        # A file with a varying rate only estimates its count, so its length is checked too.
        if max(count, last * self.fps + 1) < self.frame_count - 1.5:
            report_damage(self.path, count, last, f"it should have {self.frame_count} frames")


class Camera:
    """A thread drains the device, so that a slow reader gets the newest frame and no backlog."""

    def __init__(self, name: str) -> None:
        self.name, self._capture = name, cv2.VideoCapture(int(name) if name.isdigit() else name)
        if not self._capture.isOpened():
            raise SurehandError(f"Camera {name} does not open. Check that it is there, and free.")

    def frames(self) -> Generator[Frame | None, None, None]:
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
