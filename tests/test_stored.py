"""What users stored must open in every release. Never regenerate tests/stored: add a folder."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import surehand
from surehand import SurehandError
from surehand.inference.segmenter import Segmenter
from surehand.network.designs import build, engine_for
from surehand.network.storage import load_network
from surehand.utils.files import replace_folder
from surehand.utils.images import read_image

V1 = Path(__file__).parent / "stored/v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())


@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_a_version_1_model_gives_the_parts_that_it_gave(engine):
    model = surehand.load(V1 / "model")
    assert model.calibration.threshold == EXPECTED["threshold"]
    if engine == "torch":
        model = Segmenter([engine_for(model.config, load_network(V1 / "model", model.config))])
    seen = model.segment(V1 / "scene.png", samples=1)
    assert seen.names == EXPECTED["names"]
    assert seen.scores == pytest.approx(EXPECTED["scores"], abs=0.02)
    assert [maps.area for maps in seen.maps] == pytest.approx(EXPECTED["areas"], rel=0.03)
    assert model.segment(V1 / "scene.png").epistemic(0).any()


def test_a_version_1_forecaster_gives_the_answers_that_it_gave():
    forecaster = surehand.load_forecaster(V1 / "forecaster")
    answers = [forecaster.predict(V1 / "scene.png", *known) for known in ((), (1,), (1, 0.5))]
    numbers = [[each.loss, *each.interval, each.lost_chance] for each in answers]
    np.testing.assert_allclose(numbers, EXPECTED["forecasts"], atol=0.02)
    assert forecaster.losses_at(answers[1], [0, 1, 2]) == pytest.approx(
        EXPECTED["losses_at"], abs=0.02
    )
    assert forecaster.detector == surehand.load(V1 / "model").identity


@pytest.mark.parametrize("version", ["v2", "v3"])
@pytest.mark.parametrize(("name", "dimming"), [("clear", 1), ("dark", 12)])
def test_a_later_forecaster_gives_the_answers_that_it_gave(version, name, dimming):
    """They rest on a quality network too, which therefore may never be retrained in place."""
    forecaster = surehand.load_forecaster(V1.parent / version / "forecaster")
    expected = json.loads((V1.parent / version / "forecasts.json").read_text())[name]
    rgb = read_image(V1 / "scene.png") // dimming
    answers = [forecaster.predict(rgb, *known) for known in ((), (1,), (1, 0.5))]
    numbers = [[each.loss, *each.interval, each.lost_chance, each.novelty] for each in answers]
    np.testing.assert_allclose(numbers, expected["forecasts"], atol=0.03)
    losses = forecaster.losses_at(answers[1], [0, 1, 2])
    assert losses == pytest.approx(expected["losses_at"], abs=0.03)
    quality = {feature: answers[0].features[feature] for feature in expected["quality"]}
    assert quality == pytest.approx(expected["quality"], abs=0.02)


def test_a_version_1_forecaster_is_saved_again_as_it_was(tmp_path):
    surehand.save_forecaster(surehand.load_forecaster(V1 / "forecaster"), tmp_path / "again")
    for file in ("forecaster.json", "arrays.safetensors"):
        assert (tmp_path / "again" / file).read_bytes() == (V1 / "forecaster" / file).read_bytes()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (
            "arrays.safetensors",
            lambda data: data[:-1] + b"\x01",
            "arrays.safetensors is missing or",
        ),
        ("forecaster.json", lambda data: data.replace(b'_version": 1', b'_version": 9'), "Upgrade"),
        ("forecaster.json", lambda data: data.replace(b'"inputs"', b'"other"'), "damaged"),
        ("forecaster.json", lambda data: data.replace(b"      0.0,", b"NaN,"), "damaged"),
        ("forecaster.json", lambda data: b"{}", "not a forecaster"),
    ],
)
def test_a_damaged_newer_or_foreign_forecaster_is_explained(tmp_path, file, change, message):
    folder = shutil.copytree(V1 / "forecaster", tmp_path / "copy")
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(SurehandError, match=message):
        surehand.load_forecaster(folder)


@pytest.mark.parametrize("fault", [None, OSError, KeyboardInterrupt])
def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch, fault):
    for folder, names in {"out": "both notes stale", "draft": "both"}.items():
        (tmp_path / folder).mkdir()
        for name in names.split():
            (tmp_path / folder / name).write_text(folder)
    rename = Path.rename

    def failing(path, target):
        if path.name == "draft":
            raise fault
        return rename(path, target)

    if fault:
        monkeypatch.setattr(Path, "rename", failing)
        with pytest.raises(fault):
            replace_folder(tmp_path / "draft", tmp_path / "out", ["stale"])
    else:
        replace_folder(tmp_path / "draft", tmp_path / "out", ["stale"])
    contents = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    old = {"both": "out", "notes": "out", "stale": "out"}
    assert contents == (old if fault else {"both": "draft", "notes": "out"})


def test_a_hub_id_loads_from_the_cache_while_offline(tmp_path):
    repository, commit = tmp_path / "models--owner--tiny", "a" * 40
    shutil.copytree(V1 / "model", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/stable").write_text(commit)

    def segment(name):
        command = [sys.executable, "-m", "surehand", "segment", V1 / "scene.png", "--model", name]
        offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
        return subprocess.run(command, env=offline, cwd=tmp_path, capture_output=True, text=True)

    assert "1 grasp" in segment("owner/tiny@stable").stdout
    assert "nor could it be had from the Hugging Face Hub" in segment("owner/absent").stderr


@pytest.mark.parametrize("version", ["v2", "v3", "v4"])
@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_a_model_with_guards_gives_the_parts_and_novelty_that_it_gave(version, engine):
    folder = V1.with_name(version)
    expected, model = (
        json.loads((folder / "parts.json").read_text()),
        surehand.load(folder / "model"),
    )
    if engine == "torch":
        model = Segmenter([engine_for(model.config, load_network(folder / "model", model.config))])
    seen = model.segment(V1 / "scene.png", samples=1)
    assert seen.names == expected["names"] != []
    assert seen.scores == pytest.approx(expected["scores"], abs=0.02)
    assert seen.novelty == pytest.approx(expected["novelty"], abs=0.02)
    assert [maps.area for maps in seen.maps] == pytest.approx(expected["areas"], rel=0.03)


@pytest.mark.parametrize("widths", [[8], [8] * 40, [0] * 15, [10_000] * 15])
def test_widths_that_do_not_fit_the_backbone_are_named(widths):
    config = replace(surehand.load().config, inner_widths=tuple(widths))
    with pytest.raises(SurehandError, match="inner_widths"):
        build(config)
