import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tabletop import SIZE, observed

import surehand
from surehand import Calibration, SurehandError
from surehand.datasets.scenes import write_scenes
from surehand.evaluation.conformal import photo_keys
from surehand.grasping.safe_region import THRESHOLDS, controlled_threshold, risk_curve

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "v1/model", tmp_path / "model")


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("calibration")
    for name, seed in (("first", 0), ("second", 50)):
        write_scenes(root / name, 5, (96, 128), tools=1, first_seed=seed)
    return root / "first", root / "second"


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def test_the_risk_is_the_share_of_safe_pixels_outside_the_true_part():
    mask, truth = np.zeros((2, *SIZE))
    mask[:10, :30], mask[:10, 30:40], truth[:10, :35] = 0.95, 0.7, 1
    curve = risk_curve(observed(("grasp", mask, 1)), truth[None] > 0, np.array([1]), ["grasp"])
    assert np.interp([0.6, 0.8, 0.99], THRESHOLDS, curve) == pytest.approx([5 / 40, 0, 0])


def test_the_threshold_keeps_its_promise_though_the_loss_is_not_monotone():
    rng = np.random.default_rng(0)

    def curves(count):
        falling = rng.uniform(0, 0.4, (count, 1)) * (1.001 - THRESHOLDS)
        return falling + (rng.random((count, 1)) < 0.01) * (abs(THRESHOLDS - 0.95) < 0.02)

    truth = curves(5000).mean(0)
    chosen = [controlled_threshold(curves(60), 0.05) for _ in range(200)]
    assert 0.015 < np.interp(chosen, THRESHOLDS, truth).mean() <= 0.05
    bump = np.tile(abs(THRESHOLDS - 0.8) < 0.01, (30, 1))
    assert controlled_threshold(bump, 0.05) == pytest.approx(0.81, abs=0.002)
    with pytest.raises(SurehandError, match="at least 19 different photos"):
        controlled_threshold(curves(18), 0.05)


def test_calibrate_pools_data_sets_and_keeps_the_earlier_file(cli, folder, sets):
    before = surehand.load(folder).calibration
    status, said, _ = cli("calibrate", *sets, sets[0], "--model", folder, "--risk", 0.2)
    assert status == 0 and "Graspable classes: grasp" in said
    made = surehand.load(folder).calibration
    assert (made.risk, made.photos, made.model) == (0.2, 10, before.model)
    (earlier,) = folder.glob("calibration.*.json")
    assert Calibration.read(earlier) == before


def test_photos_that_mostly_lack_the_class_are_refused(folder, sets):
    model = surehand.load(folder)
    assert surehand.calibrate(model, sets, 0.2, graspable="Grasp").graspable == ("grasp",)
    with pytest.raises(SurehandError, match=r"Only \d of the 10 photos .* labelled drive"):
        surehand.calibrate(model, sets, 0.2, graspable=["drive"])


def test_a_file_that_is_no_calibration_is_not_replaced(cli, folder, sets):
    settings = (folder / "model.json").read_text()
    refused = cli(
        "calibrate", *sets, "--model", folder, "--risk", 0.2, "--out", folder / "model.json"
    )
    assert refused[0] and (folder / "model.json").read_text() == settings


@pytest.mark.parametrize("disguise", ["saved again", "labelled again"])
def test_one_training_photo_among_the_others_is_refused(folder, sets, tmp_path, disguise):
    data = surehand.read_dataset(sets[1])
    photo, *others = data.for_scoring()[1]
    edit(folder / "model.json", lambda stored: stored["training"].update(photos=photo_keys(photo)))
    model, copy = surehand.load(folder), tmp_path / f"renamed{photo.path.suffix}"
    if disguise == "saved again":
        Image.open(photo.path).point(lambda value: value ^ 1).save(copy)
        twin = replace(photo, path=copy)
    else:
        twin = replace(photo, path=shutil.copy(photo.path, copy), parts=photo.parts[:1])
    assert surehand.calibrate(model, replace(data, splits={"test": others}), 0.3).photos == 4
    with pytest.raises(SurehandError, match=r"trained on 1 of the 5 photos .*\(renamed"):
        surehand.calibrate(model, [sets[0], replace(data, splits={"test": [*others, twin]})], 0.3)


@pytest.mark.parametrize("change", ["input_size", "merging", "graph", "weights", "notes"])
def test_a_calibration_is_refused_once_anything_that_decides_results_changes(folder, change):
    shutil.copy(STORED / "v2/calibration.json", folder)
    if change in ("graph", "weights"):
        path = folder / {"graph": "heads.onnx", "weights": "weights.safetensors"}[change]
        path.write_bytes(path.read_bytes() + b"\x32\x01x")  # an ONNX model's doc string
    else:
        new = {
            "input_size": {"input_size": 160},
            "merging": {"merging": {"min_score": 0.3}},
            "notes": {"training": {"notes": "these decide nothing"}},
        }
        edit(folder / "model.json", lambda stored: stored.update(new[change]))
    if change == "notes":
        assert surehand.load(folder).calibration.photos == 10
    else:
        with pytest.raises(SurehandError, match="Run `surehand calibrate` again"):
            surehand.load(folder).calibration  # noqa: B018


@pytest.mark.parametrize("written", [["Grasp"], "grasp", ["grip"], []])
def test_a_calibrations_classes_are_checked_against_the_model(folder, written):
    edit(folder / "calibration.json", lambda stored: stored.update(graspable=written))
    if written in (["grip"], []):
        with pytest.raises(SurehandError, match=r"no class 'grip'|no graspable class"):
            surehand.load(folder).graspable  # noqa: B018
    else:
        assert surehand.load(folder).graspable == ("grasp",)
