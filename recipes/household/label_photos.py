"""Model-labels the real photos that the bundled model trains on.

    python -m recipes.household.label_photos DATA OUT

DATA holds `no_parts/train` and `objects`. This writes `people`, `arms` and `objects` to OUT, and
`arms_held_out` and `objects_held_out`, which come from photos that are in none of the others.
The encoders' work is cached in OUT, so a run that was stopped goes on where it was.

`label_review.yaml` holds what was noted on contact sheets: strokes along arms, examples for the
part heads, where each utensil's handle ends, and the labels that came out wrong.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from recipes.household.label_arms import cut_out_arms
from recipes.household.label_boxes import read_boxes
from recipes.household.label_objects import (
    CLASS_NAMES,
    Review,
    ignore_unlabelled,
    photo_labels,
    split_things,
    unboxed_utensils,
)
from recipes.household.label_output import Labels, write_folder
from recipes.household.label_people import DETR, PersonDetector, label_people
from surehand.teaching.foundation import DINOV2, SAM2, Outliner, PatchEncoder
from surehand.utils.images import images_under

REVIEW = Path(__file__).with_name("label_review.yaml")


def is_held_out(photo: Path, share: float = 0.2) -> bool:
    return random.Random(photo.name).random() < share


def write_arms(data: Path, out: Path, review: Review, outliner: Outliner) -> None:
    strokes = [
        (data / photo, radius, np.reshape(points, (-1, 2)).astype(float))
        for photo, radius, *points in review["arms"]
    ]
    arms = cut_out_arms(strokes, outliner)
    for number, ((photo, _, _), arm) in enumerate(zip(strokes, arms, strict=True)):
        if number not in review["wrong_arms"]:
            folder = out / ("arms_held_out" if is_held_out(photo) else "arms")
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(arm).save(folder / f"{photo.stem}-{number}.png")


def label_objects(
    folder: Path, review: Review, encoder: PatchEncoder, outliner: Outliner
) -> list[Labels]:
    """The photos in which at least one part could be labelled."""
    boxes = read_boxes(folder)
    pots = [thing for things in boxes.values() for thing in things if thing.kind == "pot"]
    tableware = {f"tableware_{number:03}" for number in review["tableware"]}
    photos = {p: things for p, things in boxes.items() if p.stem.isdigit() or p.stem in tableware}
    found = split_things(
        [t for things in photos.values() for t in things], review, encoder, outliner
    )
    for thing, parts in unboxed_utensils(folder, review, outliner).items():
        photos[thing.path].append(thing)
        found[thing] = parts
    labelled = [photo_labels(path, things, found) for path, things in sorted(photos.items())]
    labelled = [photo for photo in labelled if photo.parts]
    label_people(labelled, PersonDetector(DETR, outliner.cache), outliner)
    ignore_unlabelled(labelled, pots, encoder)
    return labelled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    review, cache = yaml.safe_load(REVIEW.read_text()), out / ".labelling-cache"
    outliner = Outliner(SAM2, cache)

    write_arms(data, out, review, outliner)
    unseen = {data / photo for photo, *_ in review["arms"] if is_held_out(Path(photo))}
    people = [Labels(path) for path in images_under(data / "no_parts/train")]
    label_people(people, PersonDetector(DETR, cache), outliner)
    write_folder(out / "people", [each for each in people if each.path not in unseen], ["person"])

    photos = label_objects(data / "objects", review, PatchEncoder(DINOV2, cache), outliner)
    write_objects(out, photos, unseen)


def write_objects(out: Path, photos: list[Labels], unseen: set[Path]) -> None:
    """More rackets are held out than other things, since no other real photos can score them."""
    training, held_out = [], []
    for photo in photos:
        share = 0.28 if any(name == "hit" for name, _, _ in photo.parts) else 0.13
        scored = photo.path.stem.isdigit() and is_held_out(photo.path, share)  # tableware repeats
        (held_out if scored or photo.path in unseen else training).append(photo)
    write_folder(out / "objects", training, CLASS_NAMES)
    write_folder(out / "objects_held_out", held_out, CLASS_NAMES)


if __name__ == "__main__":
    main()
