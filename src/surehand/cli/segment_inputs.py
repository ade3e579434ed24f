"""What `surehand segment` reads: each photo, each page, and a video's frames at an interval."""

import logging
import os
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from surehand.errors import SurehandError
from surehand.sources.videos import VIDEO_SUFFIXES, Interval, Video
from surehand.utils.arrays import Pixels
from surehand.utils.files import files_under, name_files
from surehand.utils.images import is_photo, read_pages, report_passed_over

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputFile:
    path: Path  # as it was given
    source: str  # its absolute path without links, by which later runs know it
    name: str  # its path below the folder that was given


@dataclass(frozen=True, eq=False)
class InputImage:
    file: InputFile
    rgb: Pixels
    place: dict[str, float] = field(default_factory=dict)  # its `page` or `time`, if one of several

    @property
    def fragment(self) -> str:
        """What follows the file's name, as in a URL: #page=2 or #t=1.500."""
        return fragment(self.place)

    @property
    def stem(self) -> str:
        """For the names of its outputs. It leaves room for an ending in 255 bytes."""
        stem = os.fsencode(Path(self.file.name).stem)[:200].decode(errors="ignore") or "image"
        if "time" in self.place:
            return f"{stem}-{self.place['time']:08.3f}s"
        return f"{stem}-page{self.place['page']}" if self.place else stem


def fragment(place: dict[str, float]) -> str:
    if "time" in place:
        return f"#t={place['time']:.3f}"
    return f"#page={place['page']}" if "page" in place else ""


def input_files(sources: Sequence[Path]) -> tuple[list[InputFile], int]:
    """Each file once, and how many folders had no photo."""
    found: dict[str, tuple[Path, Path]] = {}
    empty = 0
    for source in sources:
        if not os.path.isdir(source):  # noqa: PTH112  Path.is_dir raises for an overlong name.
            found.setdefault(os.path.realpath(source), (source, Path(source.name)))
            continue
        photos = _photos(source, set(sources))
        for path in photos:
            first, _ = found.setdefault(os.path.realpath(path), (path, path.relative_to(source)))
            if first.absolute() != path.absolute():
                log.warning("Passed over %s, which is the same file as %s.", path, first)
        if not photos:
            log.error("surehand: %s has no images. Give JPEG, PNG, HEIC or WebP files.", source)
            empty += 1
    uses = Counter(name for _, name in found.values())
    return [
        InputFile(path, source, (name if uses[name] == 1 else path).as_posix())
        for source, (path, name) in found.items()
    ], empty


def read_ahead(
    files: Sequence[InputFile], interval: float, exif: bool
) -> Generator[InputImage | InputFile | SurehandError]:
    """Each file's images, and then the file itself once it is done, or the error that ended it.

    The next image is decoded while the caller works on this one.
    """

    def in_turn() -> Iterator[InputImage | InputFile | SurehandError]:
        for file in files:
            try:
                yield from _images(file, interval, exif)
                yield file
            except SurehandError as error:
                yield error

    items = in_turn()
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        # Each file ends with a marker, which must not use up the turn of the next image.
        later = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming, later = later, reader.submit(next, items, None)
            yield item


def _photos(folder: Path, named: set[Path]) -> list[Path]:
    photos, videos, others = list[Path](), list[Path](), list[Path]()
    for path in files_under(folder):
        if is_photo(path):
            photos.append(path)
        elif path not in named:
            (videos if path.suffix.lower() in VIDEO_SUFFIXES else others).append(path)
    report_passed_over(folder, others)
    if videos:
        names = name_files(videos, folder)
        log.warning("Passed over videos in %s: %s. Name one to segment it.", folder, names)
    return photos


def _images(file: InputFile, interval: float, exif: bool) -> Iterator[InputImage]:
    if file.path.suffix.lower() in VIDEO_SUFFIXES:
        video = Video(file.path)
        _say_interval(file, interval)
        for frame in video.frames(interval):
            yield InputImage(file, frame.rgb, {"time": round(frame.time, 3)})
        return
    time, spacing = 0.0, Interval(interval)
    for number, page in enumerate(read_pages(file.path, exif), 1):
        if page.duration is None:
            yield InputImage(file, page.rgb, {"page": number} if page.total > 1 else {})
            continue
        if number == 1:
            _say_interval(file, interval)
        if spacing.takes(time):
            yield InputImage(file, page.rgb, {"time": round(time, 3)})
        time += page.duration


def _say_interval(file: InputFile, interval: float) -> None:
    if interval:
        log.info("%s: taking a frame every %g s. --interval changes that.", file.path, interval)
