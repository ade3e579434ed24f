"""Folding fixed batch norm into convolutions, which spares a pass over each map both ways."""

from functools import partial
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def fold_batch_norm(backbone: nn.Module) -> None:
    """Changes how a backbone in inference mode computes, but neither its weights nor its answers.

    It acts where timm names a convolution and its norm as a pair, such as `conv_pw` and `bn1`.
    """
    for module in backbone.modules():
        for (_, conv), (name, norm) in pairwise(module.named_children()):
            paired = type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d)
            if paired and name.startswith("bn") and conv.bias is None:
                # Or else a fixed kernel's gradient would be worked out after all, for its norm.
                if not conv.weight.requires_grad:
                    norm.requires_grad_(False)
                conv.forward = partial(_folded, conv, norm)
                norm.forward = partial(_activated, norm)


def _folded(conv: nn.Conv2d, norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
    assert norm.running_var is not None and norm.running_mean is not None
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight, bias = conv.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
    return functional.conv2d(
        features, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups
    )


def _activated(norm: nn.BatchNorm2d, features: Tensor) -> Tensor:
    """timm's norms hold their activation."""
    return getattr(norm, "act", lambda same: same)(features)
