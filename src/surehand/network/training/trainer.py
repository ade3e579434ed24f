"""One optimisation step, and the state that a checkpoint must hold to go on from it."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surehand.errors import SurehandError
from surehand.network.batches import Batch
from surehand.network.live.loss import live_losses
from surehand.network.live.model import LiveNetwork
from surehand.network.rcnn.model import rcnn_losses
from surehand.network.storage import Network, on_device
from surehand.network.training.optimisers import RECIPES
from surehand.network.training.scene_stream import Scenes
from surehand.training_plan import Plan
from surehand.utils import process_group
from surehand.utils.distributed import gathered, rank, world_size
from surehand.utils.files import replacing


class DivergedError(SurehandError):
    """A loss or a gradient was not finite. The averaged weights are still good."""


class _Objective(nn.Module):
    """The losses as a module's output, which is how DistributedDataParallel wants them."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        if isinstance(self.network, LiveNetwork):
            return live_losses(self.network, batch, rng)
        return rcnn_losses(self.network, batch)


class Trainer:
    def __init__(self, network: Network, plan: Plan) -> None:
        self.plan, self.recipe, self.device = plan, RECIPES[plan.recipe], process_group.own_device()
        self.network = on_device(network, self.device).train()
        pretrained = plan.start != "random"
        if pretrained:
            network.encoder.eval()  # batches are too small and mixed for batch statistics
            for layer in network.early_layers():
                layer.requires_grad_(False)
        self.objective: nn.Module = _Objective(network)
        if world_size() > 1:
            process_group.join()
            self.objective = nn.parallel.DistributedDataParallel(self.objective)
        self.averaged = copy.deepcopy(network).eval()
        self.optimisers = self.recipe.optimisers(network, pretrained)
        self.steps, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []

    def step(self, scenes: Scenes, progress: float) -> float:
        """Learns from one batch, `progress` of the way through the budget. Gives the loss."""
        rate = self.plan.learning_rate * self.recipe.rate_share(self.steps, progress)
        # Seeded by step, so that a resumed run repeats an unbroken one.
        rng = np.random.default_rng([self.plan.seed, 2, self.steps * world_size() + rank()])
        torch.manual_seed(int(rng.spawn(1)[0].integers(2**62)))
        losses = self.objective(Batch.of(scenes.layers, self.device), rng)
        total = torch.stack(list(losses.values())).sum()
        self.network.zero_grad()
        total.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.most_gradient_norm)
        terms = {f"the {name} loss": loss for name, loss in losses.items()} | {"the gradient": norm}
        broken = [name for name, value in terms.items() if not math.isfinite(value.item())]
        for names, files in gathered((broken, scenes.files)):
            if names:
                raise DivergedError(
                    f"Training stopped at step {self.steps + 1}: {names[0]} is not finite "
                    f"on {', '.join(files)}. Try a lower --learning-rate."
                )
        self._average()  # before the update: these weights have just given a finite loss
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
        self.steps += 1
        return total.item()

    @torch.no_grad()
    def _average(self) -> None:
        pull = 1 - min(self.recipe.averaging, self.steps / (self.steps + 15))
        newest = self.network.state_dict()
        for name, mean in self.averaged.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(newest[name], pull)

    def _stateful(self) -> dict[str, Any]:
        optimisers = {type(each).__name__: each for each in self.optimisers}
        return {"network": self.network, "averaged": self.averaged, **optimisers}

    def save(self, path: Path) -> None:
        state = {name: each.state_dict() for name, each in self._stateful().items()}
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save({**state, "counts": (self.steps, self.seconds, self.history)}, file)

    def restore(self, path: Path) -> None:
        state = torch.load(path, self.device, weights_only=True)
        for name, each in self._stateful().items():
            each.load_state_dict(state[name])
        self.steps, self.seconds, self.history = state["counts"]
