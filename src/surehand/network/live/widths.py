"""Narrowing a MobileNetV3: each block keeps only some of the channels that it expands to."""

from typing import Any

import torch
from timm.models._efficientnet_blocks import ConvBnAct, InvertedResidual
from torch import Tensor, nn


class Expansion:
    """The layers that make one wide map of the backbone, and the 1x1 convolution that reads it."""

    def __init__(self, block: Any, reader: nn.Conv2d, reader_norm: nn.BatchNorm2d) -> None:
        self.block, self.reader, self.reader_norm = block, reader, reader_norm
        self.gate = block.se if hasattr(getattr(block, "se", None), "conv_reduce") else None

    def keep(self, channels: Tensor) -> None:
        """Drops all other channels, in place."""
        makers = [
            each for each in self.block.children() if each not in (self.reader, self.reader_norm)
        ]
        readers = [self.reader]
        if self.gate:
            makers.append(self.gate.conv_expand)
            readers.append(self.gate.conv_reduce)
        for layer in makers:
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                _keep_outputs(layer, channels)
        for layer in readers:
            layer.weight, layer.in_channels = nn.Parameter(layer.weight[:, channels]), len(channels)


def expansions(backbone: nn.Module, reader: nn.Conv2d, norm: nn.BatchNorm2d) -> list[Expansion]:
    """In the order that they run. `reader` and `norm` take the backbone's last map."""
    blocks = [each for each in backbone.modules() if isinstance(each, InvertedResidual | ConvBnAct)]
    inner = [Expansion(b, b.conv_pwl, b.bn3) for b in blocks if isinstance(b, InvertedResidual)]
    return inner + [Expansion(b, reader, norm) for b in blocks[-1:] if isinstance(b, ConvBnAct)]


@torch.no_grad()
def _keep_outputs(layer: nn.Conv2d | nn.BatchNorm2d, channels: Tensor) -> None:
    for name, values in layer.state_dict(keep_vars=True).items():
        if values.ndim:
            kept = values[channels]
            setattr(layer, name, nn.Parameter(kept) if isinstance(values, nn.Parameter) else kept)
    if isinstance(layer, nn.BatchNorm2d):
        layer.num_features = len(channels)
        return
    layer.out_channels = len(channels)
    if layer.groups > 1:
        layer.groups = layer.in_channels = len(channels)
