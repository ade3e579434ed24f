"""One way in for every kind of source."""

import logging
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from surehand.errors import SurehandError
from surehand.sources.bags import Bag, Topics, is_bag
from surehand.sources.frames import Frame
from surehand.sources.videos import Camera, Video
from surehand.utils.images import IMAGE_SUFFIXES, images_under, read_image

log = logging.getLogger(__name__)

FOLDER_FPS = 10.0


@dataclass(frozen=True)
class Source:
    """Iterate over it once. A live one gives None whenever its camera is late."""

    frames: Generator[Frame | None, None, None]
    count: int | None  # None for a live source

    def __iter__(self) -> Iterator[Frame | None]:
        return self.frames

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self.frames.close()


def open_source(
    source: str | int | os.PathLike[str], topics: Topics | None = None, fps: float = FOLDER_FPS
) -> Source:
    """A video, a folder of frames taken at `fps`, a bag, or a camera's number, device or URL."""
    if not 0 < fps <= 1000:
        raise SurehandError(f"`fps` must be above 0 and at most 1000, not {fps}.")
    name = str(source)
    path = Path(name)
    if path.is_char_device() or "://" in name or (name.isdigit() and not path.exists()):
        return Source(Camera(name).frames(), None)
    if not path.exists():
        raise SurehandError(f"{path}: no such file or folder. Check the path.")
    if is_bag(path):
        bag = Bag(path, topics)
        return Source(bag.frames(), bag.frame_count)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        paths = _frame_paths(path) if path.is_dir() else [path]
        return Source(_folder_frames(paths, fps), len(paths))
    video = Video(path, fps)
    return Source(video.frames(), video.frame_count)


def _frame_paths(folder: Path) -> list[Path]:
    """The folder's own images, or those of its only subfolder that has any."""
    paths = images_under(folder, by_number=True)
    homes = sorted({path.parent for path in paths})
    if not paths:
        raise SurehandError(f"{folder} has no images and no bag. Check the path.")
    if folder not in homes and len(homes) > 1:
        raise SurehandError(f"{folder} has images in {homes[0]} and {homes[1]}. Name one folder.")
    return [path for path in paths if path.parent == homes[0]]


def _folder_frames(paths: Sequence[Path], fps: float) -> Generator[Frame, None, None]:
    for number, path in enumerate(paths):
        try:
            yield Frame(read_image(path), round(number / fps, 6), name=path.name)
        except SurehandError as error:
            log.warning("Skipped %s", error)
