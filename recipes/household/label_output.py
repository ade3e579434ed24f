"""One photo's labels, and the COCO folder that they are written to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recipes.household.label_boxes import Thing, photo_pixels
from surehand.datasets.photos import LabelledImage, Part, encode_mask
from surehand.structures.boxes import Region
from surehand.teaching.coco_writer import write_coco
from surehand.utils.arrays import Bools

WHOLE = (slice(0, None), slice(0, None))
PEOPLE = 100_000  # the first object id of a person, beyond those of the boxes


class Labels:
    """The parts of one photo, which never overlap, and the region that could not be labelled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = photo_pixels(path).shape[:2]
        self.parts: list[tuple[str, Bools, Thing | None]] = []
        self.taken, self.ignored = np.zeros((2, *self.size), bool)

    def add(
        self, name: str, mask: Bools, window: Region = WHOLE, thing: Thing | None = None
    ) -> None:
        """Adds a part, less the pixels that earlier ones hold."""
        full = np.zeros(self.size, bool)
        full[window] = mask & ~self.taken[window]
        if full.any():
            self.parts.append((name, full, thing))
            self.taken |= full

    def ignore(self, mask: Bools, window: Region = WHOLE) -> None:
        self.ignored[window] |= mask


def write_folder(folder: Path, photos: Sequence[Labels], class_names: Sequence[str]) -> None:
    """Writes a COCO file, with links to the photos beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    labelled = []
    for photo in photos:
        if not (link := folder / photo.path.name).exists():
            link.symlink_to(photo.path.resolve())
        parts = tuple(
            Part(1 + class_names.index(name), encode_mask(mask), thing.id if thing else PEOPLE + n)
            for n, (name, mask, thing) in enumerate(photo.parts)
        )
        crowd = photo.ignored & ~photo.taken
        crowds = (encode_mask(crowd),) if crowd.any() else ()
        labelled.append(LabelledImage(link, photo.size, parts, crowds))
    write_coco(folder, labelled, ("background", *class_names))
