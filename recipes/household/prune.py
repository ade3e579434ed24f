"""Narrows a trained model's backbone, which makes both training and predicting quicker.

Channels go one at a time, by the optimal brain surgeon's rule (Hassibi and Stork 1993): the one
that the others can best stand in for goes first, and the layer that read it is fitted anew.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from recipes.household.mixture import backgrounds, household_data
from surehand.datasets.augmentation import Augmenter
from surehand.datasets.mixture import mixed
from surehand.inference.config import ModelConfig, locate
from surehand.network.live.model import Trunk
from surehand.network.live.widths import Expansion
from surehand.network.storage import load_network, save_model
from surehand.network.training.scene_stream import SceneSource
from surehand.utils.images import images_under

# Multiples of 16, which ONNX Runtime pads to. Whole, they are 64, 72, 72, 120, 120, 240, 200, 184,
# 184, 480, 672, 672, 960, 960 and 960.
WIDTHS = (48, 64, 64, 96, 96, 176, 144, 128, 128, 320, 416, 416, 480, 416, 480)
BATCHES = 32


@torch.no_grad()
def moments(trunk: Trunk, batches: list[Tensor], layers: list[nn.Conv2d]) -> list[Tensor]:
    """For each layer, the sum of x x' over its input vectors x, each with a 1 at its end."""
    sums = {layer: torch.zeros((layer.in_channels + 1,) * 2).double() for layer in layers}

    def add(layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        cells = inputs[0].movedim(1, -1).flatten(0, 2)
        cells = nn.functional.pad(cells[:: 1 + len(cells) // 4000], (0, 1), value=1)
        sums[layer] += cells.T @ cells

    hooks = [layer.register_forward_pre_hook(add) for layer in layers]
    for images in batches:
        trunk(images)
    for hook in hooks:
        hook.remove()
    return list(sums.values())


def mean_and_covariance(moment: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    mean = moment[-1, :-1] / moment[-1, -1]
    covariance = moment[:-1, :-1] / moment[-1, -1] - mean.outer(mean)
    return mean, covariance + ridge * covariance.diag().mean() * torch.eye(len(mean))


def best_channels(weights: Tensor, covariance: Tensor, count: int) -> Tensor:
    """The `count` inputs from which a layer's outputs (outputs, inputs) are best rebuilt."""
    inverse, kept = covariance.inverse(), torch.ones(len(covariance), dtype=torch.bool)
    while kept.sum() > count:
        least = (weights.square().sum(0) / inverse.diag()).where(kept, torch.inf).argmin()
        row = inverse[least] / inverse[least, least]
        weights = weights - weights[:, least].outer(row)
        inverse = inverse - inverse[least].outer(row)
        kept[least] = False
    return kept.nonzero()[:, 0]


def refit(layer: nn.Conv2d, mean: Tensor, covariance: Tensor, kept: Tensor) -> Tensor:
    """Gives the kept inputs the work of all, by least squares. Returns the offset left over."""
    weights = layer.weight.flatten(1).double()
    fitted = torch.linalg.solve(covariance[kept][:, kept], covariance[kept] @ weights.T).T
    layer.weight[:, kept, 0, 0] = fitted.float()
    return (weights @ mean - fitted @ mean[kept]).float()


@torch.no_grad()
def narrow(expansion: Expansion, width: int, measured: dict[nn.Conv2d, Tensor]) -> None:
    reader, norm, gate = expansion.reader, expansion.reader_norm, expansion.gate
    mean, covariance = mean_and_covariance(measured[reader], 1e-4)
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    kept = best_channels((gain[:, None] * reader.weight.flatten(1)).double(), covariance, width)
    norm.running_mean -= refit(reader, mean, covariance, kept)
    if gate:  # it reads one vector for each image, so its fit needs a firmer ridge
        pooled = mean_and_covariance(measured[gate.conv_reduce], 1e-2)
        gate.conv_reduce.bias += refit(gate.conv_reduce, *pooled, kept)
    expansion.keep(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    config = ModelConfig.read(folder := locate(given.model))
    network = load_network(folder, config)
    photos = mixed([household_data(given.data, given.work)], 0)
    extras = images_under(backgrounds(given.data, given.work)), images_under(given.work / "arms")
    source = SceneSource(config, Augmenter(photos, config.input_size, *extras, False), 8, 0, None)
    batches = [source[n].batch.images for n in range(BATCHES)]
    wide = network.trunk.expansions()
    layers = [each.reader for each in wide] + [each.gate.conv_reduce for each in wide if each.gate]
    measured = dict(zip(layers, moments(network.trunk, batches, layers), strict=True))
    for expansion, width in zip(wide, WIDTHS, strict=True):
        narrow(expansion, width, measured)
    given.out.mkdir(parents=True)
    save_model(network, replace(config, inner_widths=WIDTHS), given.out)


if __name__ == "__main__":
    main()
