"""One stage of the bundled model's training. It goes on from its checkpoint, if it has one."""

import argparse
import logging
from pathlib import Path

import surehand
from recipes.household.mixture import backgrounds, household_data

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with tools and stop_signs")
    parser.add_argument("work", type=Path, help="the folder with renders, objects, people and arms")
    parser.add_argument("out", type=Path)
    parser.add_argument("--init", default="bundled")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--input-size", type=int, default=384)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("surehand").setLevel(logging.INFO)
    options = surehand.TrainingOptions(
        init=given.init,
        dropout_rate=0.5,
        minutes=given.minutes,
        learning_rate=given.learning_rate,
        input_size=given.input_size,
        batch_size=8,
        seed=given.seed,
        backgrounds=backgrounds(given.data, given.work),
        arms=given.work / "arms",
    )
    surehand.train(household_data(given.data, given.work), given.out, options, resume=True)
