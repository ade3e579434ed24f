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


def score(model: Path | None, test: Path | Dataset) -> float:
    return 100 * surehand.evaluate(surehand.load(model), test, baseline=False).weighted_f


def outcome(model: Path, test: Path | Dataset) -> str:
    """With its steps, since machines differ in how many a minute buys."""
    steps = surehand.load(model).config.training["steps"]
    return f"F {score(model, test):.1f} after {steps:,} steps"


def teacher(data: Path, scratch: Path, arguments) -> None:
    """The teacher's own labels. What it is unsure of counts as missed."""
    for name, labelled in (("tools", 10), ("cars", 20)):
        train, test = (read_dataset(data / name / split) for split in ("train", "test"))
        model = Teacher(shuffled(train)[:labelled], train.class_names, scratch)
        model.practise([photo.path for photo in shuffled(train)[labelled:]])
        photos = relabelled(shuffled(test)[: arguments.photos], test.class_names, train.class_names)
        scores: dict[int, list[float]] = {}
        for truth in photos:
            lesson = model.label(truth.path).photo
            for label in set(truth.labels().tolist()):
                masks = (each.masks()[each.labels() == label].any(0) for each in (truth, lesson))
                scores.setdefault(label, []).append(weighted_f(*masks))
        mean = 100 * np.mean([np.mean(each) for each in scores.values()])
        print(f"{name}, {labelled} labelled: the teacher has F {mean:.1f} on {len(photos)} photos")


def taught(data: Path, scratch: Path, labelled: int, minutes: float, unlabelled: bool) -> None:
    photos = users_folder(read_dataset(data / "train"), scratch / "photos", labelled, unlabelled)
    surehand.teach(photos, scratch / "model", init="imagenet", minutes=minutes)
    print(f"{labelled} labelled: {outcome(scratch / 'model', data / 'test')}")


def tools(data: Path, scratch: Path, arguments) -> None:
    taught(data / "tools", scratch, 10, arguments.minutes, unlabelled=True)


def tools_alone(data: Path, scratch: Path, arguments) -> None:
    """Without the unlabelled photos."""
    taught(data / "tools", scratch, 10, arguments.minutes, unlabelled=False)


def cars(data: Path, scratch: Path, arguments) -> None:
    taught(data / "cars", scratch, 20, arguments.minutes, unlabelled=True)


def cars_whole(data: Path, scratch: Path, arguments) -> None:
    """Plain training on all the labels."""
    options = surehand.TrainingOptions(init="imagenet", minutes=arguments.minutes)
    surehand.train(read_dataset(data / "cars/train"), scratch / "model", options)
    print(f"All labelled: {outcome(scratch / 'model', data / 'cars/test')}")


def wheels(folder: Path) -> Dataset:
    """Up to 200 photos of cars, with only their wheels labelled."""
    data = read_dataset(folder)
    wheel = data.class_names.index("wheel")
    photos = [
        replace(photo, parts=tuple(replace(p, label=1) for p in photo.parts if p.label == wheel))
        for photo in shuffled(data)[:200]
    ]
    return Dataset(data.root, data.format, ("background", "wheel"), (1,), {"train": photos})


def keeping(data: Path, scratch: Path, arguments) -> None:
    """How well the bundled model learns car wheels, and what that costs it."""
    out = scratch / "model"
    folder = users_folder(wheels(data / "cars/train"), scratch / "photos", 10)
    surehand.teach(folder, out, minutes=arguments.minutes)
    print(f"Wheels: {outcome(out, wheels(data / 'cars/test'))}")
    for test in ("tools/test", "household/val"):
        print(
            f"{test}: F {score(None, data / test):.1f} before, {score(out, data / test):.1f} after"
        )
    model, empty = surehand.load(out), images_under(data / "no_parts/test")
    fired = [model.segment(path).scores.max(initial=0) > 0.7 for path in empty]
    print(f"no_parts/test: {np.mean(fired):.0%} give a part above 0.7")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (teacher, tools, tools_alone, cars, cars_whole, keeping)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tools/ and cars/")
    parser.add_argument("run", choices=runs)
    parser.add_argument("--minutes", type=float, default=58, help="for each model")
    parser.add_argument("--photos", type=int, default=100, help="that the teacher is scored on")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (out := arguments.out or Path(scratch)).mkdir(exist_ok=True)
        runs[arguments.run](arguments.data, out, arguments)
