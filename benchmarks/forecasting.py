"""Repeats the forecasting paper on a simulated track, and then compares on degraded real photos.

Tables are kept in runs/forecast. Delete them to collect again, which takes 20 minutes on one core.
"""

from pathlib import Path

import numpy as np
from common import data_folder

import surehand
from surehand import CollectOptions
from surehand.forecast.fit.methods import METHODS, calibrate, learn
from surehand.forecast.fit.report import conclusion, score_tables
from surehand.forecast.fit.validation import coverage_and_width, folds_of, paper_scores
from surehand.forecast.table import FOLDS, Rows, read_rows
from surehand.visualization.tables import Table

DETR, SPLITS = "facebook/detr-resnet-50", 10


def table(name: str, photos: Path, detector: str | None, **options: object) -> Path:
    path = Path("runs/forecast", f"{name}.csv")
    if not path.exists():
        surehand.collect_table(photos, path, detector, CollectOptions(**options))
    return path


def r2(forecasts: np.ndarray, rivals: np.ndarray, loss: np.ndarray) -> str:
    return f"{1 - np.mean((forecasts - loss) ** 2) / np.mean((rivals - loss) ** 2):.2f}"


def repeated_splits(rows: Rows) -> list[str]:
    """The whole of `fit` runs on four fifths of the photos, and is judged on the others."""
    pooled = []
    for split in range(SPLITS):
        tested = folds_of(rows, 100 + split // FOLDS) == split % FOLDS
        training, test = rows[~tested], rows[tested]
        forecaster = surehand.fit_forecaster(training).forecaster
        ours = forecaster.predictors[0]
        forecasts = ours.regressor.predict(test.matrix(ours.regressor.names))
        four = METHODS["forest"].inputs(rows)
        papers = learn("forest", training, four, split)[0].predict(test.matrix(four))
        mean = np.full(len(training), training.loss.mean())
        plain = calibrate(mean, training.loss, training.lost).intervals(mean[: len(test)])
        intervals = ours.calibration.intervals(forecasts)
        pooled.append(
            np.column_stack([test.loss, forecasts, papers, mean[: len(test)], intervals, plain])
        )
    loss, forecasts, papers, mean, *ends = np.concatenate(pooled).T
    ours, plain = (coverage_and_width(np.transpose(pair), loss) for pair in (ends[:2], ends[2:]))
    return [
        r2(papers, mean, loss),
        r2(forecasts, mean, loss),
        f"{ours['coverage']:.1%}",
        f"{ours['width'] / plain['width']:.2f}",
    ]


def main(data: Path) -> None:
    signs = data / "stop_signs"
    track = read_rows(table("track", signs, DETR, target="stop sign", track=True))
    scores = surehand.fit_forecaster(track).scores | {"paper": paper_scores(track, 0)}
    print(conclusion(scores), *score_tables(scores), sep="\n\n", flush=True)
    for key in ("forest", "network"):
        print(
            key,
            {name: f"{share:.0%}" for name, share in scores["paper"][key]["importances"].items()},
        )

    by_fit, by_split = [], []
    for name, path in {
        "DETR": table("detr", signs, DETR, target="stop sign"),
        "Bundled model": table(
            "tools", data / "tools/test", None, backgrounds=data / "backgrounds/test"
        ),
    }.items():
        rows = read_rows(path)
        scores = surehand.fit_forecaster(rows).scores
        both = (scores["methods"][key] for key in ("forest", scores["model"]))
        shown = (
            "{:.2f} ({:.2f} to {:.2f})".format(each["r2"], *each["r2_interval"]) for each in both
        )
        by_fit.append([name, str(scores["groups"]), str(scores["rows"]), *shown])
        by_split.append([name, *repeated_splits(rows)])
    pair = ["R², paper's forest", "R², default"]
    more = ["Covered", "Width, x the mean's"]
    print(
        Table("\nFolds by photo", ["Detector", "Photos", "Rows", *pair], by_fit),
        Table(f"{SPLITS} outer splits by photo", ["Detector", *pair, *more], by_split),
        sep="\n\n",
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
