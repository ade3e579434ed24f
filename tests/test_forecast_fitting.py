import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import surehand
from surehand import SurehandError
from surehand.forecast.fit.methods import calibrate, learn
from surehand.forecast.fit.validation import coverage_and_width, folds_of, paper_scores
from surehand.forecast.table import read_rows

HEADER = "trial,control,distance,contrast,edge_length,brightness,velocity,confidence"


def track_table(trials=15, signal=1.0):
    """The paper's columns. Darkness and speed cost confidence, and so does distance."""
    rng, lines = np.random.default_rng(0), [HEADER]
    for trial in range(trials + 1):
        light, speed = (1, 0.1) if trial == 0 else rng.uniform(0.1, 1, 2)
        for distance in np.arange(0.05, 1, 0.1):
            cost = signal * (0.3 * (1 - light) + 0.1 * speed) + rng.normal(0, 0.02)
            cells = (distance, rng.uniform(20, 60), rng.random(), 200 * light, speed)
            numbers = ",".join(f"{x:.4f}" for x in (*cells, 0.9 - 0.2 * distance - cost))
            lines.append(f"run{trial},{int(trial == 0)},{numbers}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def rows_of(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_rows(tmp_path / "table.csv")

    return read


def test_rows_are_bin_means_less_the_controls(rows_of):
    frames = ["c1,1,0.30,0.9", "c1,1,0.39,0.7", "c2,1,0.35,1.0"]  # a baseline of 0.9 in bin 3
    frames += [f"t{n},0,{d},{c}" for n in range(5) for d, c in ((0.3, 0.1), (0.35, 0.5), (2, 1))]
    header = "trial,control,distance,confidence,contrast,edge_length,brightness,velocity"
    rows = rows_of("\n".join([header, *(f"{frame},1,2,3,-4" for frame in frames)]))
    assert rows.loss == pytest.approx([0.6] * 5)
    assert rows.bin.tolist() == [3] * 5 and rows.lost.all()
    assert rows.features["velocity"].tolist() == [4] * 5


def test_the_filter_removes_a_bin_that_is_high_in_every_trial(rows_of):
    rows = rows_of(track_table())
    rows.loss[:] = 0.1 * rows.trial + (rows.bin == 4) - (rows.bin == 7)
    assert set(rows.filtered().bin) == set(range(10)) - {4}


def test_a_trial_never_lies_in_two_folds(rows_of):
    rows = rows_of(track_table())
    assert len(set(zip(rows.trial, folds_of(rows, 0), strict=True))) == 15


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace(",", ";").replace(".", ","), "utf-8-sig"),
        (lambda text: text.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (lambda text: text.upper().replace("EDGE_LENGTH", " Edge Length"), "utf-8"),
        (lambda text: "Trials, März; robot 2\n\n" + text.replace("\n", "\n,,,\n\n"), "cp1252"),
        (lambda text: text.replace("distance", "Distance (m)").replace(",1,", ",TRUE,"), "utf-8"),
    ],
)
def test_a_spreadsheets_table_reads_like_a_clean_one(rows_of, change, encoding):
    clean, saved = rows_of(track_table()), rows_of(change(track_table()), encoding)
    assert saved.loss.tolist() == clean.loss.tolist()
    assert (saved.matrix(list(clean.features)) == clean.matrix(list(clean.features))).all()
    assert saved.group.tolist() == clean.group.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (track_table().replace("brightness", "light"), "no column named brightness"),
        (track_table().replace("run0,1", "run0,0"), "no control trial"),
        (track_table(trials=4), "too few trials: 4"),
        (track_table().replace("run1,0,0.1500", "run1,0,far"), "row 13: distance is 'far'"),
        (track_table().replace("run1,0,0.1500", "run1,0,0,15"), "row 13 has more cells"),
        (track_table().replace("run1,0,0.1500", "run1,1,0.15"), "its trial has both kinds"),
        (track_table() + "x,0,1,1,1,1,1,87", "row 162: confidence is '87', not in 0..1"),
        (track_table().replace("distance", "distance (ft)"), "distance is in ft"),
        ("", "no header"),
    ],
    ids=lambda value: value[:20] if len(value) < 50 else "",
)
def test_a_bad_table_is_named_with_its_row(rows_of, text, message):
    with pytest.raises(SurehandError, match=message):
        rows_of(text)


def test_a_percentage_counts_once(rows_of):
    header, *lines = track_table().splitlines()
    marked = [
        f"{start},{100 * float(end):.2f}%" for start, _, end in (x.rpartition(",") for x in lines)
    ]
    assert rows_of("\n".join([f"{header} (%)", *marked])).loss == pytest.approx(
        rows_of(track_table()).loss
    )


def test_an_unknown_speed_is_not_zero(rows_of):
    lines = [line.split(",") for line in track_table().splitlines()]
    lines[20][6] = ""
    rows = rows_of("\n".join(map(",".join, lines)))
    assert len(rows) == 149 and rows.features["velocity"].min() > 0


def test_the_stored_forest_answers_as_scikit_learns(rows_of):
    rows, names = rows_of(track_table()), ("contrast", "brightness", "velocity")
    ours, _ = learn("forest", rows, names, seed=3)
    inputs = ours.standardised(rows.matrix(names))
    target = (rows.loss - ours.target[2]) / ours.target[3]
    theirs = RandomForestRegressor(100, random_state=3).fit(inputs, target)
    probes = np.random.default_rng(0).normal(size=(300, 3))
    assert ours.forest.predict(probes) == pytest.approx(theirs.predict(probes), abs=1e-5)


def test_intervals_cover_nine_in_ten_of_a_two_humped_loss():
    rng = np.random.default_rng(0)
    forecasts = rng.beta(0.3, 0.6, 21_500)
    lost = rng.random(len(forecasts)) < forecasts
    loss = lost + rng.normal(0, 0.02, len(lost))
    calibration = calibrate(forecasts[:1500], loss[:1500], lost[:1500])
    scores = coverage_and_width(calibration.intervals(forecasts[1500:]), loss[1500:])
    assert 0.88 <= scores["coverage"] <= 0.93 and scores["width"] < 0.75
    assert calibration.lost_chances(np.array([0.1, 0.8])) == pytest.approx([0.1, 0.8], abs=0.1)


def test_the_papers_protocol_flatters_a_model_that_only_knows_its_trials(rows_of):
    rows = rows_of(track_table(signal=0))
    rows.loss[:] += np.random.default_rng(1).normal(0, 0.1, 16)[rows.trial]
    paper = paper_scores(rows, seed=0, repeats=4)
    assert paper["forest"]["r2"] > 0.5 and paper["forest"]["p"]["mean"] < 0.05
    assert sum(paper["network"]["importances"].values()) == pytest.approx(1)
    assert surehand.fit_forecaster(rows).scores["methods"]["forest"]["r2"] < 0.1


def test_fit_saves_a_forecaster_that_opens_without_scikit_learn(cli, tmp_path, scene):
    table, out = tmp_path / "table.csv", tmp_path / "forecaster"
    table.write_text(track_table(trials=25))
    status, printed, _ = cli("forecast", "fit", table, "--out", out, "--json")
    scores = json.loads(printed)
    assert status == 0 and scores["r2"] > 0.7 and scores["rmse"] < 0.05
    importances = scores["methods"]["forest"]["importances"]
    assert max(importances, key=importances.get) == "brightness"
    assert (out / "report.html").read_text().count("<img") == 3
    assert "already holds a forecaster" in cli("forecast", "fit", table, "--out", out)[2]
    (out / "report.html").write_text("<!doctype html><title>Mine</title>")
    assert "not from surehand" in cli("forecast", "fit", table, "--out", out, "--overwrite")[2]
    surehand.save_forecaster(surehand.load_forecaster(out), out, overwrite=True)
    assert "Mine" in (out / "report.html").read_text()

    forecaster = surehand.load_forecaster(out)
    slow, unknown, fast = (forecaster.predict(scene.pixels, v).loss for v in (0.1, None, 1))
    assert slow < unknown < fast
    assert "velocity" in forecaster.predict(scene.pixels, 9).outside
    assert "velocity" not in forecaster.predict(scene.pixels, np.nan).outside
    assert "velocity" not in forecaster.predict(scene.pixels, 0).outside
    with pytest.raises(SurehandError, match="cannot compare speeds"):
        forecaster.speed_limit(forecaster.predict(scene.pixels))
    code = (
        "import sys, numpy, surehand; f = surehand.load_forecaster(sys.argv[1]);"
        "f.predict(numpy.zeros((9, 9, 3), 'u1')); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, out], check=True)


def test_it_says_so_first_when_nothing_beats_the_mean(cli, tmp_path):
    rows = list(csv.reader(track_table(trials=6).splitlines()))
    for number, row in enumerate(rows[11:]):
        row[3:] = ["1", "1", "1", "1", "0.2" if number % 2 else "0.4"]
    (tmp_path / "table.csv").write_text("\n".join(map(",".join, rows)))
    status, printed, _ = cli("forecast", "fit", tmp_path / "table.csv", "--out", tmp_path / "f")
    assert status == 0 and printed.startswith("No model")
