import json
import shutil
import subprocess
import sys
from inspect import signature

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import surehand
from surehand.cli import app
from surehand.datasets import read_dataset
from surehand.datasets.scenes import draw_scene, write_scenes


@pytest.fixture(scope="module")
def benches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benches")
    write_scenes(folder, 2, first_seed=1)
    return folder


def test_scenes_repeat_by_seed_and_have_disjoint_parts(scene):
    assert np.array_equal(draw_scene(0).pixels, scene.pixels)
    assert not np.array_equal(draw_scene(1).pixels, scene.pixels)
    assert sorted(scene.labels) == [1, 1, 1, 1, 2, 3, 4, 5]
    assert scene.masks.sum(0).max() == 1


def test_the_plain_install_never_needs_torch(benches, tmp_path):
    def without_torch(*arguments):
        code = (
            "import sys; sys.modules['torch'] = None; from surehand.cli import main; exit(main())"
        )
        command = [sys.executable, "-c", code, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    plain = [["segment", benches], ["evaluate", benches, "--report", "r.html"], ["watch", benches]]
    for command in (["demo"], *plain):
        assert without_torch(*command).returncode == 0
    assert Image.open(tmp_path / "out/demo.png").width > 3 * 640
    refused = without_torch("train", benches, "--out", "model")
    assert ".[train]" in refused.stderr and "Traceback" not in refused.stderr


def test_results_load_in_pycocotools_and_score_like_the_model(cli, benches, tmp_path):
    assert cli("segment", benches, "--out", tmp_path)[0] == 0
    results = tmp_path / "results.json"
    truth = COCO(benches / "_annotations.coco.json")
    truth.dataset["info"] = {}
    entries = truth.loadRes(str(results)).dataset["annotations"]
    assert all(0 < entry["epistemic"] < entry["aleatoric"] < 0.25 for entry in entries)
    cli("segment", benches, "--out", tmp_path)  # a second run replaces the first
    direct = json.loads(cli("evaluate", benches, "--json")[1])
    from_file = json.loads(cli("evaluate", benches, "--results", results, "--json")[1])
    assert from_file["weighted_f"] == pytest.approx(direct["weighted_f"], abs=0.01)
    assert from_file["mask_ap"] == pytest.approx(direct["mask_ap"])
    assert direct["weighted_f"] > 0.7


def test_bad_images_are_named_and_the_rest_are_done(cli, scene, tmp_path):
    Image.fromarray(scene.pixels).save(tmp_path / "good.jpg")
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:9000])
    names = ["missing.jpg", "empty.jpg", "cut.jpg", "good.jpg"]
    status, _, errors = cli("segment", *(tmp_path / n for n in names), "--out", tmp_path / "out")
    assert status == 1 and all(name in errors for name in names[:3])
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "good.png",
        "results.json",
    ]
    before = (tmp_path / "out/results.json").read_text()
    assert cli("segment", tmp_path / "cut.jpg", "--out", tmp_path / "out")[0] == 1
    assert (tmp_path / "out/results.json").read_text() == before


def test_outputs_overwrite_neither_inputs_nor_each_other(cli, scene, tmp_path):
    for name in ("é a.png", "é a.JPG"):
        Image.fromarray(scene.pixels).save(tmp_path / name)
    original = (tmp_path / "é a.png").read_bytes()
    for _ in range(2):  # the second run must not take the first one's pictures for input
        assert cli("segment", tmp_path, "--out", tmp_path / "out")[0] == 0
    assert len(list((tmp_path / "out").glob("*.png"))) == 2
    assert cli("segment", tmp_path / "é a.png", "--out", tmp_path)[0] == 1
    assert (tmp_path / "é a.png").read_bytes() == original


def test_labelme_predictions_read_back_and_corrections_are_kept(cli, benches, tmp_path):
    cli("segment", benches, "--out", tmp_path, "--labelme")
    assert read_dataset(tmp_path / "labelme").format == "labelme"
    assert json.loads(cli("evaluate", tmp_path / "labelme", "--json")[1])["weighted_f"] > 0.95
    corrected = tmp_path / "labelme/scene_0001.json"
    corrected.write_text("corrected")
    cli("segment", benches, "--out", tmp_path, "--labelme")
    assert corrected.read_text() == "corrected"


def test_evaluate_prints_a_row_for_each_class(cli, benches):
    table = cli("evaluate", benches)[1]
    assert all(
        f"| {name} " in table for name in ("grasp", "pound", "drive", "clamp", "turn", "All")
    )


def test_the_most_uncertain_images_are_listed_first(cli, model, benches):
    listing = cli("segment", benches, "--out", benches / "out", "--no-pictures", "--most-uncertain")
    doubts = {path: model.segment(path).doubt for path in benches.glob("*.[jp]*g")}
    expected = [f"{doubts[p]:.4f}\t{p}" for p in sorted(doubts, key=doubts.get, reverse=True)]
    assert listing[1].splitlines() == expected and len(expected) == 2


def test_benchmark_times_each_call(cli):
    calls = json.loads(cli("benchmark", "--seconds", 0.2, "--samples", 4, "--json")[1])["calls"]
    assert len(calls) == 4 and calls["segment, 4 samples"]["fps"] > 0


def test_help_imports_nothing_heavy():
    code = (
        "import sys, surehand.cli as c; c.main(['train', '-h']); assert 'numpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_version_is_shown_and_wrong_usage_is_named(cli):
    assert cli("--version")[:2] == (0, f"{surehand.__version__}\n")
    status, _, errors = cli("segment", "photo.jpg", "--sampels", 4)
    assert status == 2 and "--samples" in errors


def test_a_library_argument_is_shown_as_the_commands_flag(cli, small_scenes, tmp_path):
    with pytest.raises(surehand.SurehandError, match="`samples` must"):
        surehand.run_study(small_scenes, tmp_path, samples=1)
    assert "--samples must" in cli("study", small_scenes, "--out", tmp_path, "--samples", 1)[2]


def test_escape_codes_in_names_never_reach_the_terminal(cli, benches, tmp_path):
    folder = shutil.copytree(benches, tmp_path / "a\x1b[2Jb")
    for arguments in ([folder, "--samples", 1], [folder / "none"], [folder, "--\x1b[2J"]):
        shown = "".join(cli("evaluate", *arguments)[1:])
        assert "\x1b" not in shown and "\\x1b[2J" in shown


@pytest.mark.parametrize(
    "command, library",
    [
        (app["watch"].default_command, "Watcher"),
        (app["watch"].default_command, "open_source"),
        (app["train"].default_command, "TrainingOptions"),
        (app["calibrate"].default_command, "calibrate"),
        (app["evaluate"].default_command, "evaluate"),
        (app["study"].default_command, "run_study"),
        (app["forecast"]["collect"].default_command, "CollectOptions"),
    ],
)
def test_the_defaults_in_the_help_are_the_librarys(command, library):
    shown, own = (signature(each).parameters for each in (command, getattr(surehand, library)))
    names = [
        name for name in shown.keys() & own.keys() if type(shown[name].default) in (int, float)
    ]
    assert names and [shown[n].default for n in names] == [own[n].default for n in names]
