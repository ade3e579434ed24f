"""One way in for every kind of source."""

import logging
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from surehand.errors import SurehandError
from surehand.sources.bags import Bag, Topics, is_bag
from surehand.sources.folders import frame_paths, image_frames
from surehand.sources.frames import Frame
from surehand.sources.videos import Camera, Video
from surehand.utils.arguments import checks_arguments
from surehand.utils.images import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

FOLDER_FPS = 10.0


@dataclass(frozen=True)
class Source:
    """Frames to iterate over, once. A `with` block frees the camera or the files at its end.

    Attributes:
        frames: The frames. A live source gives None whenever its camera is late.
        count: About how many there are: 0 if a recording does not say, and None if it is live.
    """

    frames: Generator[Frame | None]
    count: int | None
    _release: Callable[[], None] = lambda: None

    def __iter__(self) -> Iterator[Frame | None]:
        return self.frames

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *_: object) -> None:
        self.frames.close()
        self._release()


@checks_arguments
def open_source(
    source: str | int | os.PathLike[str], topics: Topics | None = None, fps: float = FOLDER_FPS
) -> Source:
    """Opens a recording or a camera, and returns its frames.

    Args:
        source: A video, a folder of frames, an image file of one or more pages, a ROS bag, or a
            camera's number, device or URL.
        topics: Which topics of a bag to read.
        fps: The frames a second of a source that has no times of its own.
    """
    if not 0 < fps <= 1000:
        raise SurehandError(f"`fps` must be above 0 and at most 1000, not {fps}.")
    name = str(source)
    path = Path(name)
    if "://" in name or (name.isdigit() and not path.exists()) or path.is_char_device():
        return Source(Camera(name).frames(), None)
    if not path.exists():
        raise SurehandError(f"{path}: no such file or folder. Check the path.")
    if path.name == "metadata.yaml":
        path = path.parent
    if is_bag(path):
        bag = Bag(path, topics)
        return Source(bag.frames(), bag.frame_count, bag.close)
    if topics and topics != Topics():
        log.warning("%s is not a bag, so the topics are not used.", path)
    if path.is_dir():
        paths = frame_paths(path)
        return Source(image_frames(paths, fps), len(paths))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Source(image_frames([path], fps), 1)
    video = Video(path, fps)
    return Source(video.frames(), video.frame_count, video.close)
