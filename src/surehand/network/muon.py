"""Muon (Jordan et al. 2024): momentum whose every direction is given the same step length.

torch's own takes no convolution kernels and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, optim

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)  # repeated, it takes each singular value to about 1


class Muon(optim.Optimizer):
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
        matrix = QUINTIC[0] * matrix + (QUINTIC[1] * gram + QUINTIC[2] * gram @ gram) @ matrix
    return matrix
