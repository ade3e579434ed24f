"""Optimisers and their schedules. `progress` runs from 0 to 1 over the budget."""

from typing import Any

import torch
from torch import Tensor, nn, optim

from surehand.network.designs import Network

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)  # repeated, it takes each singular value to about 1


class Muon(optim.Optimizer):
    """Muon (Jordan et al. 2024): momentum whose every direction is given the same step length.

    torch's own takes no convolution kernels and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                velocity = self.state[weights].setdefault("velocity", torch.zeros_like(weights))
                velocity.lerp_(weights.grad, 1 - MOMENTUM)
                update = _orthogonal(weights.grad.lerp(velocity, MOMENTUM).flatten(1))
                like_adam = 0.2 * max(update.shape) ** 0.5  # so that one rate serves both
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(update.reshape(weights.shape), alpha=group["lr"] * like_adam)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        higher = gram.addmm(gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        matrix = matrix.addmm(higher, matrix, beta=QUINTIC[0])
    return matrix


class QuickRecipe:
    """For new heads on ImageNet features, and for fine-tuning. It needs no long schedule."""

    augments = True
    max_gradient_norm = 10.0
    ema_decay = 0.998  # the weights that are kept are a running mean with this memory

    def optimisers(self, network: Network, pretrained: bool) -> list[optim.Optimizer]:
        """Muon for the heads' matrices, and AdamW for the rest. `share` scales a group's rate."""
        gentle = set(network.encoder.parameters()) if pretrained else set()
        groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
        for weights in (each for each in network.parameters() if each.requires_grad):
            # Orthogonalising a matrix this large would cost more than the rest of the step.
            slow = weights in gentle or weights.numel() > 1_000_000
            matrix = weights.ndim > 1 and weights.shape[1] > 1 and len(weights) >= 16
            key = (matrix and not slow, 0.12 if slow else 1.0, 0.05 * (weights.ndim > 1))
            groups.setdefault(key, []).append(weights)
        for_muon, for_adam = (
            [
                {"params": members, "share": share, "weight_decay": decay}
                for (muon, share, decay), members in groups.items()
                if muon == wanted
            ]
            for wanted in (True, False)
        )
        return [Muon(for_muon), optim.AdamW(for_adam, betas=(0.9, 0.99), fused=True)]

    def rate_share(self, step: int, progress: float) -> float:
        """Warms up for 100 steps or a tenth of the run, holds, and falls over the last 70%."""
        warmup = min(max((step + 1) / 100, progress / 0.1), 1)
        return warmup * (0.02 + 0.98 * min((1 - progress) / 0.7, 1))


class PaperRecipe:
    """The affordance paper's rates, and its public code for what the paper leaves out."""

    augments = False
    max_gradient_norm = float("inf")
    ema_decay = 0.0

    def optimisers(self, network: Network, pretrained: bool) -> list[optim.Optimizer]:
        trained = [weights for weights in network.parameters() if weights.requires_grad]
        return [optim.SGD([{"params": trained, "share": 1.0}], momentum=0.9)]

    def rate_share(self, step: int, progress: float) -> float:
        """Rises from a tenth over 500 steps, and falls by 10% at epochs 15, 20, 25, 30 of 31."""
        cuts = sum(31 * progress >= epoch for epoch in (15, 20, 25, 30))
        return min(0.1 + 0.9 * step / 500, 1) * 0.9**cuts


RECIPES: dict[str, QuickRecipe | PaperRecipe] = {"quick": QuickRecipe(), "paper": PaperRecipe()}
