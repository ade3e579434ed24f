"""Fine-tunes the bundled model for 5 minutes on 50 photos whose classes all have new names."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

from common import data_folder

import surehand
from surehand.datasets import read_dataset
from surehand.network.training import train
from surehand.training_plan import TrainingOptions
from surehand.visualization.evaluation_tables import evaluation_tables

NEW_NAMES = ("background", "handle", "hammer head", "shaft", "jaws", "wrench head")

if __name__ == "__main__":
    data = data_folder(__doc__)
    own, test = (
        replace(read_dataset(data / "tools" / name), class_names=NEW_NAMES)
        for name in ("train", "test")
    )
    # The photos that the bundled model never trained on come first; there are only 35 of them.
    seen_before, unseen = own.for_training(0.1)
    photos = unseen + random.Random(0).sample(seen_before, 50 - len(unseen))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        train(
            replace(own, splits={"train": photos}),
            folder,
            TrainingOptions(init="bundled", minutes=5),
        )
        print(
            *evaluation_tables(surehand.evaluate(surehand.load(folder), test).as_dict()), sep="\n\n"
        )
