"""Image files as the frames of a recording."""

import logging
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from surehand.errors import SurehandError
from surehand.sources.frames import LEVEL_SAMPLES, Frame
from surehand.utils.files import name_files
from surehand.utils.images import fit_levels, photos_under, read_pages
from surehand.utils.levels import Levels

log = logging.getLogger(__name__)


def frame_paths(folder: Path) -> list[Path]:
    """The folder's own images, or those of its only subfolder that has any, in frame order."""
    paths = photos_under(folder, by_number=True)
    homes = sorted({path.parent for path in paths})
    if not paths:
        raise SurehandError(f"{folder} has no images and no bag. Check the path.")
    if folder not in homes and len(homes) > 1:
        raise SurehandError(f"{folder} has images in {homes[0]} and {homes[1]}. Name one folder.")
    if deeper := [path for path in paths if path.parent != homes[0]]:
        log.warning("Passed over the subfolders of %s: %s.", folder, name_files(deeper, folder))
    return [path for path in paths if path.parent == homes[0]]


def shared_levels(paths: Sequence[Path]) -> Levels:
    """One scale for images of more than 8 bits, from files all through a recording."""
    levels = Levels()
    for path in paths[:: max(len(paths) // LEVEL_SAMPLES, 1)]:
        with suppress(SurehandError):  # it is reported when its turn comes
            fit_levels(levels, path)
    return levels


def image_frames(paths: Sequence[Path], fps: float) -> Generator[Frame]:
    """Each page of each file. Only an animation has times of its own."""
    levels, time = shared_levels(paths), 0.0
    for path in paths:
        try:
            for page in read_pages(path, levels=levels):
                yield Frame(page.rgb, round(time, 6), name=path.name)
                time += page.duration or 1 / fps
        except SurehandError as error:
            log.warning("Skipped %s", error)
            time += 1 / fps
