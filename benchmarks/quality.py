"""Scores the bundled model on the test photos, beside baselines that do not sample."""

import itertools
from dataclasses import replace

from common import data_folder

import surehand
from surehand.baselines import blurred
from surehand.datasets import Dataset, read_dataset
from surehand.evaluation import Predictor, evaluate_predictor, predictor
from surehand.images import images_under
from surehand.intervals import interval, resampled
from surehand.reports.tables import Table, evaluation_tables, percent
from surehand.scoring import Evaluation
from surehand.study.measuring import on_contours

data, model = data_folder(__doc__), surehand.load()
train, test = read_dataset(data / "tools/train"), read_dataset(data / "tools/test")
plain = predictor(model, samples=1, seed=0)


def scored(predict: Predictor, photos: Dataset) -> Evaluation:
    return evaluate_predictor(predict, model.class_names, photos)


def with_blur(setting: tuple[float, float]) -> Predictor:
    return lambda photo: blurred(plain(photo), *setting)


# The baseline gets its best blur, chosen on the photos that training held out.
validation = replace(train, splits={"validation": train.for_training(0.1)[1]})
settings = itertools.product((1, 3, 8), (0.03, 0.25, 1))
best = max(settings, key=lambda setting: scored(with_blur(setting), validation).quality.pmq)

results = {
    "Dropout off": scored(plain, test),
    f"Dropout off, blurred ({best[1]:.0%} at {best[0]} px)": scored(with_blur(best), test),
    "24 samples": scored(predictor(model, samples=24, seed=0), test),
}
rows = []
for name, evaluation in results.items():
    scores, spread = evaluation.headline(), resampled(evaluation)
    bracketed = [
        "{} ({} to {})".format(*map(percent, (scores[key], *interval(spread[key]))))
        for key in ("weighted_f", "pmq")
    ]
    rows.append(
        [
            name,
            *bracketed,
            percent(scores["pmq_votes"]),
            f"{scores['ace']:.3f}",
            f"{scores['ause']:.3f}",
        ]
    )
header = ["Prediction", "Weighted F", "PMQ", "PMQ of votes", "ACE", "AUSE"]
print(
    Table("Test photos, with 95% intervals", header, rows),
    *evaluation_tables(results["24 samples"].as_dict()),
    sep="\n\n",
)

empty = images_under(data / "backgrounds/test")
fooled = sum(bool((model.segment(path).scores > 0.7).any()) for path in empty)
print(f"\n{fooled} of {len(empty)} everyday photos yield a part above 0.7.")

photos = test.for_scoring()[1]
near, everywhere = sum(on_contours(photo, model.segment(photo.path)) for photo in photos)
aleatoric, epistemic, area = map(percent, near / everywhere)
print(f"Within 5 px of a true contour: {aleatoric}% of aleatoric and {epistemic}% of epistemic")
print(f"variance, on {area}% of the area in or near parts.")
