import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file

import surehand
from surehand.cli import main
from surehand.datasets import read_dataset
from surehand.datasets.masked_images import IGNORED, Instance, MaskedImage, masked_image
from surehand.datasets.scenes import draw_scene
from surehand.inference.config import BUNDLED_MODEL
from surehand.inference.segmenter import Segmenter
from surehand.network.designs import DESIGNS, batch_for, build, engine_for
from surehand.network.live import export
from surehand.network.live.loss import live_losses
from surehand.network.storage import load_network
from surehand.network.training import trainer
from surehand.network.training.folding import fold_batch_norm
from surehand.network.training.initial_weights import starting_network
from surehand.network.training.scene_stream import Scenes
from surehand.training_plan import TrainingOptions, make_plan


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *launcher.split(), "-m", "surehand", *map(str, arguments)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.check_output(command, text=True, env=os.environ | loopback, timeout=300)


@pytest.fixture(scope="module")
def tiny_live(small_scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live") / "model"
    options = "--input-size 160 --epochs 22 --batch-size 4 --validation 0"
    assert main(["train", str(small_scenes), "--out", str(folder), *options.split()]) == 0
    return folder


def test_a_tiny_model_learns_generated_scenes(tiny_live, small_scenes):
    losses = [float(row["loss"]) for row in rows(tiny_live / "curves.csv")]
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:3])
    model = surehand.load(tiny_live)
    untrained = Segmenter([engine_for(model.config, build(model.config).eval())])
    before, after = (
        surehand.evaluate(each, small_scenes, baseline=False).weighted_f
        for each in (untrained, model)
    )
    assert before < 0.1 and after > 0.5
    written = {path.name for path in tiny_live.parent.rglob("*")}
    assert {"curves.png", "contact_sheet.jpg"} <= written
    assert not written & {"checkpoint.pt", "model.partial"}
    assert not any(b"site-packages" in path.read_bytes() for path in tiny_live.iterdir())


def test_onnx_and_torch_give_the_same_variance_maps(model, scene):
    in_torch = Segmenter([engine_for(model.config, load_network(BUNDLED_MODEL, model.config))])
    for pixels in (scene.pixels, scene.pixels[:, 200:]):
        ours, theirs = model.segment(pixels), in_torch.segment(pixels)
        np.testing.assert_allclose(ours.class_probs, theirs.class_probs, atol=1e-3)
        np.testing.assert_allclose(ours.variance_maps(), theirs.variance_maps(), atol=2e-3)


def test_predicting_changes_no_weight_or_statistic(model, scene):
    network = load_network(BUNDLED_MODEL, model.config)
    before = {name: values.clone() for name, values in network.state_dict().items()}
    Segmenter([engine_for(model.config, network)]).segment(scene.pixels)
    assert all(torch.equal(before[name], now) for name, now in network.state_dict().items())


def test_the_export_check_catches_other_weights_and_lost_dropout(model, scene, monkeypatch):
    network = load_network(BUNDLED_MODEL, model.config)
    assert export.check_export(network, BUNDLED_MODEL, scene.pixels) < 1e-3
    monkeypatch.setattr(export, "dropout_noise", lambda rng, n, rate: np.ones((n, 336), np.float32))
    with pytest.raises(surehand.SurehandError, match="same answer"):
        export.check_export(network, BUNDLED_MODEL, scene.pixels)
    network.heads.basis_weights.data *= 2
    with pytest.raises(surehand.SurehandError, match="differs from torch"):
        export.check_export(network, BUNDLED_MODEL, scene.pixels)


@pytest.mark.parametrize("preset", ["live", "r50"])
def test_a_batch_without_parts_trains(small_scenes, preset):
    options = TrainingOptions(preset, "random", "test_resnet", narrow=preset != "live")
    plan = make_plan(options, [read_dataset(small_scenes)])
    layers = [MaskedImage(np.zeros((*size, 3), np.uint8)) for size in ((60, 90), (90, 60))]
    scenes = Scenes(["a", "b"], batch_for(plan.config, layers))
    assert 0 < trainer.Trainer(build(plan.config), plan).step(scenes, 0) < 100


def test_anchored_weights_stay_near_their_start_and_classes_still_learn(small_scenes):
    data = read_dataset(small_scenes)
    start = Path(__file__).parent / "stored/v3/model"
    images = [masked_image(photo, 128) for photo in data.splits["train"][:4]]
    drifts = {}
    for anchored in (False, True):
        options = TrainingOptions(init=start, anchored=anchored, learning_rate=0.04, epochs=1)
        plan = make_plan(options, [data])
        run = trainer.Trainer(starting_network(plan.config, plan.start), plan)
        first = {name: each.clone() for name, each in run.network.state_dict().items()}
        for _ in range(12):
            run.step(Scenes([], batch_for(plan.config, images)), 0.1)
        now = run.network.state_dict()
        drifts[anchored] = {name: (now[name] - first[name]).float().norm() for name in first}
    fixed = [name for name in first if name.startswith("trunk.backbone") or "running" in name]
    assert not any(drifts[True][name] for name in fixed)
    assert 0 < drifts[True]["heads.hidden.weight"] < 0.6 * drifts[False]["heads.hidden.weight"]
    assert drifts[True]["heads.classify.weight"] > 0.3 * drifts[False]["heads.classify.weight"]


def test_fine_tuning_keeps_the_classes_that_keep_their_names(model, small_scenes):
    data = replace(
        read_dataset(small_scenes), class_names=("background", "new", "grasp"), category_ids=(1, 2)
    )
    plan = make_plan(TrainingOptions(init="bundled"), [data])
    old, new = load_network(BUNDLED_MODEL, model.config), starting_network(plan.config, plan.start)
    assert torch.equal(new.heads.classify.weight[[0, 2]], old.heads.classify.weight[[0, 1]])
    assert torch.equal(
        new.trunk.guess[1].weight[1:], old.trunk.guess[1].weight[[0, -4, -3, -2, -1]]
    )
    assert torch.equal(new.heads.hidden.weight, old.heads.hidden.weight)


def test_a_new_class_takes_no_part_from_the_old_ones_before_it_is_trained(model):
    known = model.config
    config = replace(
        known,
        class_names=(*known.class_names, "wheel"),
        category_ids=(*known.category_ids, len(known.class_names)),
    )
    extended = Segmenter([engine_for(config, starting_network(config, BUNDLED_MODEL).eval())])
    rgb = draw_scene(0).pixels
    assert set(extended.segment(rgb).names) == set(model.segment(rgb).names) > {"grasp"}


def test_a_non_finite_loss_stops_and_keeps_good_weights(
    cli, small_scenes, tiny_rcnn, tmp_path, monkeypatch
):
    real, factors = DESIGNS["rcnn"].losses, iter([1, 1, np.nan])

    def poisoned(network, batch, rng):
        losses = real(network, batch, rng)
        return losses | {"mask": losses["mask"] * next(factors)}

    monkeypatch.setitem(DESIGNS, "rcnn", replace(DESIGNS["rcnn"], losses=poisoned))
    status, _, errors = cli("train", small_scenes, "--out", tmp_path / "m", *tiny_rcnn)
    assert status == 1 and "step 3: the mask loss is not finite on scene_" in errors
    assert surehand.load(tmp_path / "m.partial").config.training["steps"] == 2
    assert all(
        w.isfinite().all() for w in load_file(tmp_path / "m.partial/weights.safetensors").values()
    )


@pytest.mark.parametrize("preset", ["live", "r50"])
def test_a_wild_learning_rate_ends_in_a_clear_stop(small_scenes, preset):
    options = TrainingOptions(
        preset, "random", "test_resnet", narrow=preset != "live", learning_rate=1e30
    )
    plan = make_plan(options, [read_dataset(small_scenes)])
    learner = trainer.Trainer(build(plan.config), plan)
    layer = masked_image(read_dataset(small_scenes).splits["train"][0], 128)
    with pytest.raises(trainer.DivergedError):
        for _ in range(10):
            learner.step(Scenes(["a"], batch_for(plan.config, [layer, layer])), 0.2)
    assert all(weights.isfinite().all() for weights in learner.averaged.state_dict().values())


def test_nothing_is_overwritten_unasked(cli, small_scenes, tiny_rcnn, tmp_path):
    folder = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    command = ["train", small_scenes, *tiny_rcnn, "--recipe", "paper", "--minutes", 0.01, "--out"]
    assert "--overwrite" in cli(*command, folder)[2]
    assert "not a model" in cli(*command, tmp_path, "--overwrite")[2]
    assert surehand.load(folder).config.preset == "live"
    assert cli(*command, folder, "--overwrite")[0] == 0
    assert surehand.load(folder).config.preset == "r50"
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_killed_run_resumes_to_the_same_weights(cli, small_scenes, tiny_rcnn, tmp_path):
    command = ["train", str(small_scenes), *tiny_rcnn, "--epochs", "3", "--out"]
    process = subprocess.Popen(
        [sys.executable, "-m", "surehand", *command, tmp_path / "killed"], stdout=subprocess.PIPE
    )
    while not (tmp_path / "killed.partial/checkpoint.pt").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.kill()
    process.communicate(timeout=30)  # ends only when the data-loading worker has gone too
    assert "--resume" in cli(*command, tmp_path / "killed")[2]
    assert "started with seed 0" in cli(*command, tmp_path / "killed", "--resume", "--seed", 1)[2]
    assert "Resuming at step" in cli(*command, tmp_path / "killed", "--resume")[2]
    cli(*command, tmp_path / "whole")
    killed, whole = (
        load_file(tmp_path / name / "weights.safetensors") for name in ("killed", "whole")
    )
    if not torch.cuda.is_available():  # some CUDA kernels add in no fixed order
        torch.testing.assert_close(killed, whole, atol=1e-4, rtol=1e-3)


def test_two_processes_train_one_model(small_scenes, tiny_rcnn, tmp_path):
    torchrun(
        "train", small_scenes, *tiny_rcnn, "--epochs", 2, "--validation", 0, "--out", tmp_path / "m"
    )
    assert surehand.load(tmp_path / "m").config.training["steps"] == 2 * 24 // (2 * 4)


def test_sharded_evaluation_equals_one_process(cli, small_scenes):
    sharded = json.loads(torchrun("evaluate", small_scenes, "--json"))
    assert sharded == json.loads(cli("evaluate", small_scenes, "--json")[1])
    assert sharded["images"] == 7 and sharded["tp"] > 0


def test_a_study_writes_its_findings_and_resumes(cli, small_scenes, tiny_rcnn, tmp_path):
    choices = "--dropout none fc-m --rates 0.1 --seeds 0 1 --samples 4 --epochs 0.5"
    command = ["study", small_scenes, "--out", tmp_path, *tiny_rcnn, *choices.split()]
    status, tables, _ = cli(*command)
    assert status == 0 and "| fc-m_0.1 " in tables
    curve = [
        (row["configuration"], row["samples"], row["seeds"])
        for row in rows(tmp_path / "curves.csv")
    ]
    assert curve[:4] == [("none", "1", "2"), *(("fc-m_0.1", n, "2") for n in "124")]
    assert (tmp_path / "report.html").read_text().count("<img") == 3
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/none_*")}
    shutil.rmtree(tmp_path / "models/fc-m_0.1_seed1")
    assert cli(*command)[:2] == (0, tables)
    assert len(kept) == 6 and kept == {path: path.stat().st_mtime_ns for path in kept}
    assert "other settings (epochs " in cli(*command[:-1], 9)[2]


def test_an_unlabelled_class_and_an_ignored_region_are_not_background(model):
    """Whatever the network finds there, the trunk's score loss must not push it down."""
    network = load_network(BUNDLED_MODEL, model.config)
    pixels = draw_scene(0, (192, 256), tools=2).pixels
    everywhere = Instance(IGNORED, 0, 0, 0, np.full((192, 256), 255, np.uint8))

    def score_loss(*arguments):
        batch = batch_for(model.config, [MaskedImage(pixels, *arguments)])
        return live_losses(network, batch, np.random.default_rng(0))["score"].item()

    assert score_loss() > 0.5
    assert score_loss([everywhere]) == 0
    assert score_loss([], frozenset(range(1, 6))) < 0.1 * score_loss()


@pytest.mark.parametrize("backbone", ["mobilenetv3_large_100", "test_resnet", "test_efficientnet"])
def test_folding_batch_norm_changes_no_answer(backbone):
    torch.manual_seed(0)
    network, pixels = timm.create_model(backbone, features_only=True), torch.randn(2, 3, 64, 64)
    network(pixels)  # gives the norms statistics of their own
    expected = network.eval()(pixels)
    fold_batch_norm(network)
    torch.testing.assert_close(network(pixels), expected, atol=1e-4, rtol=1e-3)


def test_a_version_1_model_is_fine_tuned_into_one_with_guards(small_scenes, tmp_path):
    start = Path(__file__).parent / "stored/v1/model"
    surehand.train(small_scenes, tmp_path / "m", TrainingOptions(init=start, epochs=0.5))
    model = surehand.load(tmp_path / "m")
    assert model.segment(start.parent / "scene.png").person is not None
    assert load_network(tmp_path / "m", model.config).heads.prototypes.any()
