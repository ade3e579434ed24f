"""Teaches from a few labels, and scores on the test photos.

`teacher` takes minutes. Each of the others trains for up to an hour for each figure.
"""

import random
import shutil
import tempfile
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np

import surehand
from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.evaluation.loop import relabelled
from surehand.metrics import weighted_f
from surehand.teaching.coco_writer import write_coco
from surehand.teaching.teacher import Teacher
from surehand.utils.images import images_under


def shuffled(data: Dataset) -> list[LabelledImage]:
    photos = data.for_scoring()[1]
    return random.Random(0).sample(photos, len(photos))


def users_folder(data: Dataset, folder: Path, labelled: int, unlabelled: bool = True) -> Path:
    """A folder as a user would have it: a random few of the photos keep their labels."""
    folder.mkdir()
    photos = shuffled(data) if unlabelled else shuffled(data)[:labelled]
    copies = [replace(photo, path=Path(shutil.copy(photo.path, folder))) for photo in photos]
    write_coco(folder, copies[:labelled], data.class_names)
    return folder


def score(model: Path | None, test: Path) -> float:
    return 100 * surehand.evaluate(surehand.load(model), test, baseline=False).weighted_f


def teacher(data: Path, scratch: Path, arguments) -> None:
    """The teacher's own labels. What it is unsure of counts as missed."""
    for name, labelled in (("tools", 10), ("cars", 20)):
        train, test = (read_dataset(data / name / split) for split in ("train", "test"))
        model = Teacher(shuffled(train)[:labelled], len(train.class_names), scratch)
        photos = relabelled(shuffled(test)[: arguments.photos], test.class_names, train.class_names)
        scores: dict[int, list[float]] = {}
        for truth in photos:
            lesson = model.label(truth.path).photo
            for label in set(truth.labels().tolist()):
                masks = (each.masks()[each.labels() == label].any(0) for each in (truth, lesson))
                scores.setdefault(label, []).append(weighted_f(*masks))
        mean = 100 * np.mean([np.mean(each) for each in scores.values()])
        print(f"{name}, {labelled} labelled: the teacher has F {mean:.1f} on {len(photos)} photos")


def tools(data: Path, scratch: Path, arguments) -> None:
    for unlabelled in (True, False):
        photos, out = scratch / f"photos-{unlabelled}", scratch / f"model-{unlabelled}"
        users_folder(read_dataset(data / "tools/train"), photos, 10, unlabelled)
        surehand.teach(photos, out, init="imagenet", minutes=arguments.minutes)
        kind = "with" if unlabelled else "without"
        print(f"10 labelled, {kind} unlabelled photos: F {score(out, data / 'tools/test'):.1f}")


def cars(data: Path, scratch: Path, arguments) -> None:
    train = read_dataset(data / "cars/train")
    photos = users_folder(train, scratch / "photos", 20)
    surehand.teach(photos, scratch / "taught", init="imagenet", minutes=arguments.minutes)
    options = surehand.TrainingOptions(init="imagenet", minutes=arguments.minutes)
    surehand.train(train, scratch / "trained", options)
    few, every = (score(scratch / name, data / "cars/test") for name in ("taught", "trained"))
    print(f"20 labelled: F {few:.1f}. All labelled: F {every:.1f}. Ratio: {few / every:.0%}")


def keeping(data: Path, scratch: Path, arguments) -> None:
    """What teaching the bundled model car wheels costs it."""
    train = read_dataset(data / "cars/train")
    wheel = train.class_names.index("wheel")
    photos = [
        replace(photo, parts=tuple(replace(p, label=1) for p in photo.parts if p.label == wheel))
        for photo in shuffled(train)[:200]
    ]
    wheels = Dataset(train.root, train.format, ("background", "wheel"), (1,), {"train": photos})
    out = scratch / "model"
    taught = surehand.teach(
        users_folder(wheels, scratch / "photos", 10), out, minutes=arguments.minutes
    )
    print(f"Wheels, on its own held-out photos: F {100 * taught.evaluation.weighted_f:.1f}")
    for test in ("tools/test", "household/val"):
        print(
            f"{test}: F {score(None, data / test):.1f} before, {score(out, data / test):.1f} after"
        )
    model, empty = surehand.load(out), images_under(data / "no_parts/test")
    fired = [model.segment(path).scores.max(initial=0) > 0.7 for path in empty]
    print(f"no_parts/test: {np.mean(fired):.0%} give a part above 0.7")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (teacher, tools, cars, keeping)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tools/ and cars/")
    parser.add_argument("run", choices=runs)
    parser.add_argument("--minutes", type=float, default=58, help="for each model")
    parser.add_argument("--photos", type=int, default=100, help="that the teacher is scored on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs[arguments.run](arguments.data, Path(scratch), arguments)
