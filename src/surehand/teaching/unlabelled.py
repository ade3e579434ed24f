"""The photos and video frames for the teacher to label, as upright JPEG files without repeats."""

import hashlib
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from surehand.errors import SurehandError
from surehand.sources.videos import Video
from surehand.utils.arrays import Pixels
from surehand.utils.files import replacing
from surehand.utils.images import read_image, resized

log = logging.getLogger(__name__)


SIDE = 800  # pixels: enough to correct a draft on, and more than the model sees
MAX_PHOTOS = 1000  # and as many frames
MIN_INTERVAL = 0.5  # seconds between the frames that are taken from a video
# Two images are the same view if so few cells of their thumbnails differ by more than noise.
THUMBNAIL, NOISE, MAX_CHANGED_CELLS = 32, 16, 3


@dataclass(frozen=True)
class Pool:
    """The working copies, each with the file that it came from, and how many were repeats."""

    sources: dict[Path, Path]
    repeats: int


class Views:
    """The different views among the images that it has been shown."""

    def __init__(self) -> None:
        self._thumbnails = np.empty((0, THUMBNAIL**2, 3), np.int16)

    def add(self, rgb: Pixels) -> bool:
        """Whether the image is a new view. A change of exposure alone makes none."""
        small = cv2.resize(rgb, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        cells = (small * (128 / max(small.mean(), 16))).astype(np.int16).reshape(1, -1, 3)
        changed = (abs(self._thumbnails - cells) > NOISE).reshape(-1, cells.size).sum(1)
        if is_new := bool((changed > 3 * MAX_CHANGED_CELLS).all()):  # three channels to a cell
            self._thumbnails = np.concatenate([self._thumbnails, cells])
        return is_new


def progress_bar[T](items: Sequence[T], title: str) -> Iterable[T]:
    """Shows the time left: often on a terminal, and twice a minute in a log."""
    return tqdm(items, title, unit="file", delay=2, mininterval=0.5 if sys.stderr.isatty() else 30)


def gather(
    photos: Sequence[Path], videos: Sequence[Path], known: Iterable[Pixels], exif: bool, out: Path
) -> Pool:
    """Copies each new view into `out`. Views that are `known` have labels or drafts already."""
    views, sources, repeats = Views(), {}, 0
    for rgb in known:
        views.add(rgb)
    if len(photos) > MAX_PHOTOS:
        log.info("Taking %d of the %d unlabelled photos, evenly.", MAX_PHOTOS, len(photos))
        photos = [photos[i * len(photos) // MAX_PHOTOS] for i in range(MAX_PHOTOS)]
    for source, name, full in _images(photos, videos, exif):
        rgb = resized(full, min(SIDE / max(full.shape), 1))
        if not views.add(rgb):
            repeats += 1
            continue
        path = out / f"{name}-{hashlib.sha256(rgb.tobytes()).hexdigest()[:8]}.jpg"
        if not path.exists():
            with replacing(path) as draft:
                Image.fromarray(rgb).save(draft, quality=95)
        sources[path] = source
    return Pool(sources, repeats)


def _images(
    photos: Sequence[Path], videos: Sequence[Path], exif: bool
) -> Iterator[tuple[Path, str, Pixels]]:
    """Each image's file, a short name and its pixels. A file that cannot be read is named."""
    for path in progress_bar([*photos, *videos], "Reading the unlabelled files"):
        try:
            if path not in videos:
                yield path, path.stem[:40], read_image(path, exif)
                continue
            video = Video(path)
            spread = video.frame_count / video.fps * len(videos) / MAX_PHOTOS
            for frame in video.frames(max(spread, MIN_INTERVAL)):
                yield path, f"{path.stem[:40]}-{frame.time:.1f}s", frame.rgb
        except SurehandError as error:
            log.warning("Skipped %s", error)
