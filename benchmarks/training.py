"""Trains briefly on the five classes of hand tools. Gives the speed, the scores, and how well
novelty tells the parts that the model finds on household objects from those on test tools."""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from common import cores

import surehand
from surehand.metrics import auroc
from surehand.utils.images import images_under

# The household photos hold some hand tools too, whose parts are familiar by rights.
TOOL_HEADS = {"pound", "drive", "clamp", "turn"}


def novelty_auroc(model: surehand.Segmenter, data: Path) -> str:
    household = surehand.read_dataset(data / "household/val")
    strangers = [
        photo.path
        for photo in household.for_scoring()[1]
        if TOOL_HEADS.isdisjoint(household.class_names[label] for label in photo.labels())
    ]
    strange, known = (
        np.concatenate([model.segment(path).novelty for path in paths])
        for paths in (strangers, images_under(data / "tools/test"))
    )
    area = auroc(np.arange(len(strange) + len(known)) < len(strange), np.r_[strange, known])
    return f"Novelty tells {len(strange)} strange parts from {len(known)} at AUROC {area:.3f}."


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tools/ and household/")
    parser.add_argument("--init", default="bundled")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--out", type=Path, help="a folder in which to keep the model")
    given = parser.parse_args()
    options = surehand.TrainingOptions(init=given.init, minutes=given.minutes, batch_size=8)
    with tempfile.TemporaryDirectory() as scratch:
        began, out = time.monotonic(), given.out or Path(scratch, "model")
        surehand.train(given.data / "tools/train", out, options)
        whole, model = time.monotonic() - began, surehand.load(out)
        rate = 8 * model.config.training["steps"] / (60 * given.minutes) / cores()
        print(f"{rate:.1f} images a second on each core, and {whole:.0f} s for the whole command.")
        scores = surehand.evaluate(model, given.data / "tools/test", baseline=False).headline()
        print(f"F {scores['weighted_f']:.1%}, PMQ {scores['pmq']:.1%}.")
        print(novelty_auroc(model, given.data))
