"""The torch code behind each design in `inference.presets`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surehand.datasets.masked_images import MaskedImage
from surehand.errors import SurehandError
from surehand.inference.config import CONFIG_FILE, ModelConfig
from surehand.inference.engine import Engine
from surehand.inference.live_engine import LiveEngine
from surehand.network.batches import Batch
from surehand.network.live.export import export, torch_graphs
from surehand.network.live.loss import live_losses
from surehand.network.live.model import LiveNetwork
from surehand.network.live.targets import live_batch
from surehand.network.rcnn.engine import RcnnEngine
from surehand.network.rcnn.model import RcnnNetwork, rcnn_losses

Network = LiveNetwork | RcnnNetwork


@dataclass(frozen=True)
class TorchDesign:
    build: Callable[[ModelConfig, bool], Network]  # true gives the backbone its ImageNet weights
    batch: Callable[[ModelConfig, Sequence[MaskedImage]], Batch]
    losses: Callable[[Any, Batch, np.random.Generator], dict[str, Tensor]]
    engine: Callable[[ModelConfig, Any], Engine]  # for a network in inference mode
    export: Callable[[Any, Path], object] | None


def _live_network(config: ModelConfig, pretrained: bool) -> LiveNetwork:
    classes, rate = len(config.category_ids), config.rate_at("fc")
    network = LiveNetwork(config.backbone, classes, rate, pretrained)
    if not (widths := config.inner_widths):
        return network
    expansions = network.trunk.expansions()
    whole = [each.reader.in_channels for each in expansions]
    if len(widths) != len(whole) or min(widths) < 1 or np.greater(widths, whole).any():
        raise SurehandError(
            f"`inner_widths` in {CONFIG_FILE} does not fit {config.backbone}, whose blocks are "
            f"{whole} wide. Restore the file that `train` wrote."
        )
    for expansion, width in zip(expansions, widths, strict=True):
        expansion.keep(torch.arange(width))
    return network


def _live_engine(config: ModelConfig, network: LiveNetwork) -> LiveEngine:
    return LiveEngine(config, *torch_graphs(network), next(network.parameters()).device.type)


DESIGNS = {
    "live": TorchDesign(_live_network, live_batch, live_losses, _live_engine, export),
    "rcnn": TorchDesign(
        RcnnNetwork, lambda _, scenes: Batch.of(scenes), rcnn_losses, RcnnEngine, None
    ),
}


def build(config: ModelConfig, pretrained: bool = False) -> Network:
    return DESIGNS[config.design.name].build(config, pretrained)


def batch_for(config: ModelConfig, scenes: Sequence[MaskedImage]) -> Batch:
    return DESIGNS[config.design.name].batch(config, scenes)


def engine_for(config: ModelConfig, network: Network) -> Engine:
    return DESIGNS[config.design.name].engine(config, network)
