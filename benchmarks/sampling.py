"""Times 24 samples of `r50` against a plain loop of torchvision passes with the same weights."""

from functools import partial

import numpy as np
import torch
from common import cores, seconds

from surehand import MergeRules
from surehand.datasets.scenes import CLASS_NAMES, draw_scene
from surehand.inference.config import ModelConfig
from surehand.inference.presets import PRESETS, RcnnShape
from surehand.network.designs import build, engine_for
from surehand.network.rcnn.dropout import sampling
from surehand.network.rcnn.engine import sample_generators
from surehand.network.storage import on_device
from surehand.utils.process_group import own_device
from surehand.visualization.tables import Table

SAMPLES, DETECTIONS, NO_HINTS = 24, 5, np.zeros((0, 4))
preset, device, rgb = PRESETS["r50"], own_device(), draw_scene(0).pixels


@torch.no_grad()
def plain_loop(network: torch.nn.Module, samples: int) -> None:
    images = [torch.tensor(rgb, device=device).permute(2, 0, 1) / 255]
    for generator in sample_generators(np.random.default_rng(0), samples, device):
        with sampling([(generator, None)]):
            (found,) = network(images)
        assert len(found["boxes"].cpu()) == DETECTIONS


def best_seconds(work: partial) -> float:
    """A GPU spends its first run on choosing kernels for the batch."""
    return min(seconds(work) for _ in range(5 if device.type == "cuda" else 1))


def expect_all_proposals(_module: object, _inputs: object, outputs: tuple) -> None:
    assert all(len(proposals) == 1000 for proposals in outputs[0])


rows = []
for sites in ("fc-m", "enc-fc"):
    torch.manual_seed(0)
    # Weights are random, so the threshold is just under chance and the best five are kept.
    rules = MergeRules(min_score=0.16)
    config = ModelConfig(
        "r50",
        preset.backbone,
        preset.input_size,
        CLASS_NAMES,
        (1, 2, 3, 4, 5),
        sites,
        0.5,
        RcnnShape(),
        rules,
    )
    network = build(config).eval().to(device)
    network.roi_heads.detections_per_img = DETECTIONS
    network.rpn.register_forward_hook(expect_all_proposals)
    plain_loop(network, 1)
    plain = best_seconds(partial(plain_loop, network, SAMPLES))

    engine = engine_for(config, on_device(network, device))
    assert (
        len(engine.sample(rgb, 2, np.random.default_rng(0), NO_HINTS).stacks[0]) == 2 * DETECTIONS
    )
    fast = best_seconds(partial(engine.sample, rgb, SAMPLES, np.random.default_rng(0), NO_HINTS))
    rows.append([sites, f"{plain:.3g}", f"{fast:.3g}", f"{plain / fast:.2f}"])
header = ["Dropout", "Plain loop, s", "surehand, s", "Times as fast"]
print(Table(f"{SAMPLES} samples on {device.type}, {cores()} cores", header, rows))
