from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

from surehand import MergeRules, SurehandError
from surehand.datasets import read_dataset
from surehand.datasets.masked_images import masked_image
from surehand.datasets.scenes import draw_scene
from surehand.inference.presets import DROPOUT_SITES
from surehand.network.designs import batch_for
from surehand.network.rcnn.dropout import SampledDropout, sampling
from surehand.network.rcnn.engine import sample_generators
from surehand.network.storage import build, engine_for
from surehand.network.training.initial_weights import starting_network
from surehand.network.training.scene_stream import Scenes
from surehand.network.training.trainer import Trainer
from surehand.training_plan import TrainingOptions, make_plan

TINY = {"preset": "r50", "backbone": "test_resnet", "narrow": True, "input_size": 128}


@pytest.fixture(scope="module")
def plan_for(small_scenes):
    data = read_dataset(small_scenes)
    return lambda **options: make_plan(TrainingOptions(**options), [data])


@pytest.fixture(scope="module")
def small():
    return draw_scene(0, (96, 128), tools=2)


def sampled(engine, pixels, count, seed):
    rng = None if seed is None else np.random.default_rng(seed)
    (stack,) = engine.sample(pixels, count, rng, np.zeros((0, 4))).stacks
    return stack


def untrained_engine(plan):
    """With a low score threshold, so that random weights give detections."""
    torch.manual_seed(0)
    config = replace(plan.config, merging=MergeRules(min_score=0.1))
    network = build(config).eval()
    network.roi_heads.detections_per_img = 6
    return engine_for(config, network)


@pytest.mark.parametrize("sites", DROPOUT_SITES)
def test_fast_sampling_equals_the_plain_loop_under_the_same_noise(plan_for, small, sites):
    engine = untrained_engine(plan_for(**TINY, dropout=sites))
    network, before = engine.network, {k: v.clone() for k, v in engine.network.state_dict().items()}
    fast = sampled(engine, small.pixels, 6, 3)
    assert all(torch.equal(before[name], values) for name, values in network.state_dict().items())
    assert not any(module.training for module in network.modules())

    network.transform.postprocess = lambda detections, *sizes: detections  # keep masks box-local
    image = torch.tensor(small.pixels).permute(2, 0, 1) / 255
    for number, generator in enumerate(sample_generators(np.random.default_rng(3), 6, "cpu")):
        with torch.no_grad(), sampling([(generator, None)]):
            (plain,) = network([image])
        own = fast[fast.passes == number]
        assert len(own) == len(plain["boxes"]) == 6
        np.testing.assert_allclose(own.boxes, plain["boxes"], atol=1e-2)
        np.testing.assert_allclose(
            own.class_probs[range(6), plain["labels"]], plain["scores"], atol=1e-4
        )
        np.testing.assert_allclose(own.masks[:, 1:-1, 1:-1], plain["masks"][:, 0], atol=1e-3)
    differ = not np.allclose(fast.masks[:6], fast.masks[6:12], atol=1e-3)
    assert differ == (sites != "none")


@pytest.mark.parametrize(("sites", "backbone_batches"), [("fc-m", [1]), ("enc-fc", [4, 4, 2])])
def test_what_precedes_dropout_runs_once_and_batches_are_bounded(
    plan_for, small, sites, backbone_batches
):
    engine, calls = untrained_engine(plan_for(**TINY, dropout=sites)), {"layer1": [], "layer2": []}
    for name, sizes in calls.items():
        stage = getattr(engine.network.encoder, name)
        stage.register_forward_hook(lambda _, inputs, out, sizes=sizes: sizes.append(len(out)))
    sampled(engine, small.pixels, 10, 0)
    assert calls == {"layer1": [1], "layer2": backbone_batches}


@pytest.mark.parametrize("sites", ["enc-fc-m", "fc-m"])
def test_sampling_survives_having_no_detections(plan_for, small, sites):
    engine = untrained_engine(plan_for(**TINY, dropout=sites))
    engine.network.roi_heads.score_thresh = 1
    assert len(sampled(engine, small.pixels, 3, 0)) == 0


def test_dropout_is_element_wise_inverted_and_off_by_default():
    dropout, ones = SampledDropout(0.25).eval(), torch.ones(1, 8, 40, 40)
    assert torch.equal(dropout(ones), ones)
    with sampling([(torch.Generator().manual_seed(0), None)]):
        dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert dropped.mean((2, 3))[0].tolist() == pytest.approx([1] * 8, abs=0.06)


def test_rx101_has_the_papers_size_and_takes_a_step(plan_for, small_scenes):
    plan = plan_for(preset="rx101", init="random", recipe="paper", input_size=128)
    plan = replace(
        plan, config=replace(plan.config, rcnn=replace(plan.config.rcnn, training_regions=16))
    )
    trainer = Trainer(build(plan.config), plan)
    assert sum(w.numel() for w in trainer.network.parameters()) == pytest.approx(107.1e6, rel=0.005)
    before = trainer.network.roi_heads.box_predictor.cls_score.bias.clone()
    layer = masked_image(read_dataset(small_scenes).splits["train"][0], 128)
    assert np.isfinite(trainer.step(Scenes(["scene"], batch_for(plan.config, [layer])), 0))
    assert not torch.equal(before, trainer.network.roi_heads.box_predictor.cls_score.bias)


def test_r50_starts_from_torchvisions_coco_layout_by_the_papers_recipe(
    plan_for, monkeypatch, tmp_path
):
    stock = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    # The published COCO file predates the present names of these layers.
    old_names = {f"mask_head.{i}.0.": f"mask_head.mask_fcn{i + 1}." for i in range(4)}
    old_names |= {f"_blocks.{i}.0.": f"_blocks.{i}." for i in range(4)} | {"conv.0.0.": "conv."}
    published = {name: values for name, values in stock.items() if "num_batches" not in name}
    for new, old in old_names.items():
        published = {name.replace(new, old): values for name, values in published.items()}
    monkeypatch.setattr(
        "torchvision.models._api.load_state_dict_from_url", lambda *a, **k: published
    )
    torch.save({"model": stock}, tmp_path / "mine.pth")
    for plan in (plan_for(preset="r50"), plan_for(preset="r50", init=str(tmp_path / "mine.pth"))):
        assert (plan.recipe, plan.learning_rate, plan.config.dropout) == ("paper", 0.01, "enc-fc")
        loaded = starting_network(plan.config, plan.start).state_dict()
        shared = [name for name in stock if stock[name].shape == loaded[name].shape]
        assert len(stock) - len(shared) == 6  # weights and biases of the three class layers
        for name in shared:  # COCO's batch norm has no epsilon, and ours has
            epsilon = 1e-5 if plan.start == "coco" and name.endswith("running_var") else 0
            torch.testing.assert_close(loaded[name] + epsilon, stock[name], atol=1e-6, rtol=0)


def test_a_failed_download_names_the_choices(plan_for, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route to host")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", offline)
    plan = plan_for(preset="r50")
    with pytest.raises(SurehandError, match=r"no route.*imagenet.*weights file.*model folder"):
        starting_network(plan.config, plan.start)


@pytest.mark.parametrize("content", [{"other.weight": torch.ones(1)}, {"code": print}])
def test_a_foreign_or_unsafe_weights_file_is_refused(plan_for, tmp_path, content):
    torch.save(content, tmp_path / "weights.pth")
    plan = plan_for(**TINY, init=str(tmp_path / "weights.pth"))
    with pytest.raises(SurehandError, match=r"Could not start .*weights\.pth"):
        starting_network(plan.config, plan.start)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_half_precision_on_cuda_stays_close_to_the_cpu(plan_for, small):
    engine = untrained_engine(plan_for(**TINY))
    on_cpu = sampled(engine, small.pixels, 1, None)
    on_gpu = engine_for(engine.config, engine.network.cuda())
    best = sampled(on_gpu, small.pixels, 1, None).class_probs[0, 1:].max()
    assert best == pytest.approx(on_cpu.class_probs[0, 1:].max(), abs=0.02)
    assert set(sampled(on_gpu, small.pixels, 5, 0).passes) == set(range(5))
