"""One optimisation step, and the state that a checkpoint must hold to go on from it."""

import math
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from surehand.errors import SurehandError
from surehand.network.batches import Batch
from surehand.network.designs import DESIGNS, Network
from surehand.network.storage import on_device
from surehand.network.training.anchor import Anchor
from surehand.network.training.folding import fold_batch_norm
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

    def __init__(self, network: Network, design: str) -> None:
        super().__init__()
        self.network, self.losses = network, DESIGNS[design].losses

    def forward(self, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
        return self.losses(self.network, batch, rng)


class Trainer:
    def __init__(self, network: Network, plan: Plan) -> None:
        self.plan, self.recipe, self.device = plan, RECIPES[plan.recipe], process_group.own_device()
        self.network = on_device(network, self.device).train()
        self.ema = AveragedModel(network, multi_avg_fn=self._average, use_buffers=True).eval()
        self.averaged = cast(Network, self.ema.module)
        pretrained = plan.start != "random"
        if pretrained:
            network.encoder.eval()  # batches are too small and mixed for batch statistics
            for layer in [network.encoder] if plan.anchored else network.early_layers():
                layer.requires_grad_(False)
            fold_batch_norm(network.encoder)
        self.anchor = Anchor(network) if plan.anchored else None
        self.objective: nn.Module = _Objective(network, plan.config.design.name)
        if world_size() > 1:
            process_group.join()
            self.objective = nn.parallel.DistributedDataParallel(self.objective)
        self.optimisers = self.recipe.optimisers(network, pretrained)
        self.steps, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []

    def step(self, scenes: Scenes, progress: float) -> float:
        """Learns from one batch, `progress` of the way through the budget. Gives the loss."""
        rate = self.plan.learning_rate * self.recipe.rate_share(self.steps, progress)
        # Seeded by step, so that a resumed run repeats an unbroken one.
        rng = np.random.default_rng([self.plan.seed, 2, self.steps * world_size() + rank()])
        torch.manual_seed(int(rng.spawn(1)[0].integers(2**62)))
        losses = self.objective(scenes.batch.to(self.device), rng)
        total = torch.stack(list(losses.values())).sum()
        self.network.zero_grad()
        total.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.max_gradient_norm)
        terms = {f"the {name} loss": loss for name, loss in losses.items()} | {"the gradient": norm}
        values = torch.stack(list(terms.values())).tolist()
        broken = [name for name, each in zip(terms, values, strict=True) if not math.isfinite(each)]
        for names, files in gathered((broken, scenes.files)):
            if names:
                raise DivergedError(
                    f"Training stopped at step {self.steps + 1}: {names[0]} is not finite "
                    f"on {', '.join(files)}. Try a lower `learning_rate`."
                )
        self.ema.update_parameters(
            self.network
        )  # before the update: these weights have just given a finite loss
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
        if self.anchor:
            self.anchor.pull(rate)
        self.steps += 1
        return sum(values[:-1])

    def _average(self, means: Any, newest: Any, count: Tensor | int) -> None:
        """The memory starts short, so that a brief run is not held back by its first weights."""
        decay = min(self.recipe.ema_decay, self.steps / (self.steps + 15))
        if means[0].is_floating_point():
            torch._foreach_lerp_(means, newest, 1 - decay)

    def _stateful(self) -> dict[str, Any]:
        optimisers = {type(each).__name__: each for each in self.optimisers}
        anchor = {"anchor": self.anchor} if self.anchor else {}
        return {"network": self.network, "averaged": self.ema, **optimisers, **anchor}

    def save(self, path: Path) -> None:
        state = {name: each.state_dict() for name, each in self._stateful().items()}
        with replacing(path) as draft, draft.open("wb") as file:
            torch.save({**state, "counts": (self.steps, self.seconds, self.history)}, file)

    def restore(self, path: Path) -> None:
        state = torch.load(path, self.device, weights_only=True)
        for name, each in self._stateful().items():
            each.load_state_dict(state[name])
        self.steps, self.seconds, self.history = state["counts"]
