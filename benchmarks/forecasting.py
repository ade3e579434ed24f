"""Repeats the forecasting paper on a simulated track, and then compares on degraded real photos.

Tables are kept in runs/forecast. Delete them to collect again, which takes 20 minutes on one core.
"""

import csv
from pathlib import Path

import numpy as np
from common import data_folder

import surehand
from surehand import CollectOptions
from surehand.forecast.fit.methods import METHODS, calibrate, learn
from surehand.forecast.fit.report import conclusion, score_tables
from surehand.forecast.fit.validation import coverage_and_width, folds_of, held_out, paper_scores
from surehand.forecast.table import FOLDS, Rows, read_rows
from surehand.visualization.tables import Table

DETR, SPLITS = "facebook/detr-resnet-50", 10
KINDS = ("haze", "glare", "defocus", "clutter")


def table(name: str, photos: Path, detector: str | None, **options: object) -> Path:
    path = Path("runs/forecast", f"{name}.csv")
    if not path.exists():
        surehand.collect_table(photos, path, detector, CollectOptions(**options))
    return path


def r2(forecasts: np.ndarray, rivals: np.ndarray, loss: np.ndarray) -> str:
    return f"{1 - np.mean((forecasts - loss) ** 2) / np.mean((rivals - loss) ** 2):.2f}"


def repeated_splits(rows: Rows) -> list[str]:
    """The whole of `fit` runs on four fifths of the photos, and is judged on the others."""
    pooled, swept = [], []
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
        for row, loss in enumerate(forecasts):
            features = {name: values[row] for name, values in test.features.items()}
            others = test[(test.view == test.view[row]) & (test.trial != test.trial[row])]
            answers = forecaster.losses_at(
                surehand.Forecast(loss, (0, 0), 0, None, (), features), others.features["velocity"]
            )
            swept += [
                (true, answer, loss, mean[0])
                for true, answer in zip(others.loss, answers, strict=True)
            ]
    loss, forecasts, papers, mean, *ends = np.concatenate(pooled).T
    ours, plain = (coverage_and_width(np.transpose(pair), loss) for pair in (ends[:2], ends[2:]))
    true, answers, unchanged, mean_too = np.transpose(swept)
    return [
        r2(papers, mean, loss),
        r2(forecasts, mean, loss),
        f"{ours['coverage']:.1%}",
        f"{ours['width'] / plain['width']:.2f}",
        f"{r2(answers, mean_too, true)} ({r2(unchanged, mean_too, true)})",
    ]


def left_out(rows: Rows, has_kind: np.ndarray, key: str) -> str:
    """R² and coverage on rows with a kind of fault, from a fit on other photos without it."""
    names, folds, others = METHODS[key].inputs(rows), folds_of(rows, 0), rows[~has_kind]
    forecasts = np.zeros(len(rows))
    for fold in range(FOLDS):
        regressor = learn(key, rows[~has_kind & (folds != fold)], names, fold)[0]
        forecasts[folds == fold] = regressor.predict(rows[folds == fold].matrix(names))
    calibration = calibrate(held_out(key, others, names, 0).forecasts, others.loss, others.lost)
    forecasts, loss = forecasts[has_kind], rows.loss[has_kind]
    covered = coverage_and_width(calibration.intervals(forecasts), loss)["coverage"]
    return f"{r2(forecasts, loss.mean(), loss)}, {covered:.0%}"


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

    by_fit, by_split, by_kind = [], [], []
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
        frames = [
            row for row in csv.DictReader(path.read_text().splitlines()) if row["control"] == "0"
        ]
        kinds = (
            np.array([float(row[f"simulated_{kind}"]) > 0 for row in frames]) for kind in KINDS
        )
        by_kind.append([name, *(left_out(rows, each, scores["model"]) for each in kinds)])
    pair = ["R², paper's forest", "R², default"]
    more = ["Covered", "Width, x the mean's", "R² at another speed (ignoring it)"]
    print(
        Table("\nFolds by photo", ["Detector", "Photos", "Rows", *pair], by_fit),
        Table(f"{SPLITS} outer splits by photo", ["Detector", *pair, *more], by_split),
        Table("A kind left out of training: R², covered", ["Detector", *KINDS], by_kind),
        sep="\n\n",
    )


if __name__ == "__main__":
    main(data_folder(__doc__))
