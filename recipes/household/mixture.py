"""The bundled model's training data: renders, tool photos and model-labelled everyday photos."""

from dataclasses import replace
from pathlib import Path

from recipes.household.objects import CLASSES
from surehand import read_dataset
from surehand.datasets.masked_images import PERSON
from surehand.datasets.photos import Dataset, LabelledImage

LABELS = {name: label for label, name in enumerate(CLASSES, 1)} | {"person": PERSON}
# The share of the scenes that each source gives.
SHARES = {"renders": 0.45, "tools": 0.36, "objects": 0.14, "people": 0.05}
SCENES_PER_EPOCH = 8000
HELD_OUT = {"renders": 0.03, "tools": 0.1, "objects": 0.08, "people": 0.08}


def household_data(data: Path, work: Path) -> Dataset:
    """One data set, in which photos repeat so that each source has its share."""
    training, validation = [], []
    for source, share in SHARES.items():
        own = read_dataset(data / "tools/train" if source == "tools" else work / source)
        photos, held_out = (
            [_relabelled(p, own) for p in each] for each in own.for_training(HELD_OUT[source])
        )
        if source == "renders":  # by number, so that rendering more scenes moves none across
            everything = photos + held_out
            held_out = [photo for photo in everything if int(photo.path.stem) % 33 == 0]
            photos = [photo for photo in everything if int(photo.path.stem) % 33]
        if source == "objects":  # real cutlery is scarce
            rare = {LABELS["cut"], LABELS["scoop"]}
            photos += 2 * [photo for photo in photos if rare & set(photo.labels().tolist())]
        training += [photos[i % len(photos)] for i in range(round(share * SCENES_PER_EPOCH))]
        validation += held_out
    splits = {"train": training, "validation": validation}
    return Dataset(
        work, "COCO", ("background", *CLASSES), tuple(range(1, len(CLASSES) + 1)), splits
    )


def backgrounds(data: Path, work: Path) -> Path:
    """A folder of links to photos that hold no parts: streets, and everyday scenes with people."""
    folder = work / "backgrounds"
    folder.mkdir(exist_ok=True)
    people = read_dataset(work / "people").for_training(HELD_OUT["people"])[0]
    for path in [*data.glob("stop_signs/*.jpg"), *(photo.path for photo in people)]:
        if not (link := folder / path.name).exists():
            link.symlink_to(path.resolve())
    return folder


def _relabelled(photo: LabelledImage, data: Dataset) -> LabelledImage:
    parts = (replace(part, label=LABELS[data.class_names[part.label]]) for part in photo.parts)
    return replace(photo, parts=tuple(parts))
