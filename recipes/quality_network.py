"""Trains the quality network in about an hour of one core.

    python recipes/quality_network.py DATA/tools/train RENDERS DATA/objects DATA/no_parts/train \\
        DATA/backgrounds/train DATA/stop_signs --out quality.onnx

The bundled weights are a mean of three runs that went on from one another, with more overexposed,
bare and sound frames in the later ones. So this repeats their recipe but not their values.
Stored forecasters need those values: see forecast/quality.py.
"""

from argparse import ArgumentParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from quality_frames import Scenes, examples
from torch import Tensor, nn
from torch.nn import functional

from surehand.forecast.quality import MAP_SIZE, OUTPUTS
from surehand.network.training.optimisers import Muon

WIDTHS = (10, 24, 32, 48, 64)
FRAMES, EPOCHS, BATCH, RATE = 84_000, 22, 64, 8e-3
# Verdicts and speed advice rest on these outputs directly.
WEIGHTS = {"motion_blur": 4, "cover": 3, "dirt": 2, "corruption": 2, "bare": 0.3}
WEIGHTS |= {"overexposure": 3, "lost_features": 3, "lost_parts": 5}
LOST = slice(OUTPUTS.index("lost_fine"), OUTPUTS.index("lost_features") + 1)
SHARES = [0, 0, 0, 1]  # the detail weighs the cells of three losses, and the parts the fourth's
CELL_WEIGHTS = torch.tensor([0.6, 0.6, 0.6, 2.5]).view(4, 1, 1)


class QualityNetwork(nn.Module):
    """Four halvings, summed up for the whole frame, and a way back to a map of cells.

    Each cell says how much it lost, and how much of the scene's detail and parts it held. Learning
    300 cells of each frame, and not one number, is what carries over to new kinds of fault.
    """

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_block(a, b, 3, 2) for a, b in pairwise(WIDTHS))
        self.deeper = nn.ModuleList(_block(width, width, 3, 1) for width in WIDTHS[2:4])
        summaries = 2 * sum(WIDTHS[2:])
        self.summary = nn.Sequential(
            *(nn.BatchNorm1d(summaries), nn.Linear(summaries, 160), nn.ReLU()),
            *(nn.Linear(160, 96), nn.ReLU()),
        )
        self.whole, self.context = nn.Linear(96, len(OUTPUTS)), nn.Linear(96, WIDTHS[-1])
        nn.init.constant_(self.whole.bias, -2.5)  # most faults are absent from most frames
        self.back = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(WIDTHS[2:]))
        self.cells = nn.Sequential(_block(WIDTHS[2], 32, 1, 1), nn.Conv2d(32, 6, 1))

    def logits(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """(N, outputs), and (N, 6, 15, 20) for the maps of `Reference.losses`."""
        levels = [self.levels[0](statistics.float() / 64 - 2)]
        for level, deeper in zip(self.levels[1:3], self.deeper, strict=True):
            halved = level(levels[-1])
            levels.append(halved + deeper(halved))
        levels.append(self.levels[3](levels[-1]))
        pools = functional.avg_pool2d, functional.max_pool2d
        pooled = [pool(maps, maps.shape[2:]).flatten(1) for maps in levels[1:] for pool in pools]
        summary = self.summary(torch.cat(pooled, 1))
        maps = (levels[-1] + self.context(summary)[..., None, None]).relu()
        for back, finer in zip(self.back[::-1], levels[2:0:-1], strict=True):
            maps = (finer + functional.interpolate(back(maps), finer.shape[2:])).relu()
        return self.whole(summary), self.cells(maps)

    def forward(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        whole, cells = self.logits(statistics)
        outputs = whole.sigmoid()
        lost = (outputs[:, LOST] + _weighted_loss(cells)) / 2
        outputs = torch.cat([outputs[:, : LOST.start], lost, outputs[:, LOST.stop :]], 1)
        return outputs, functional.avg_pool2d(cells[:, 1:2].sigmoid(), (5, 5))[:, 0]


def _block(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _weighted_loss(cells: Tensor) -> Tensor:
    """(N, 4) the cells' losses, each weighed by the detail or parts that it seems to have held."""
    held = cells[:, 4:].flatten(2).softmax(2)[:, SHARES]
    return (cells[:, :4].flatten(2).sigmoid() * held).sum(2)


def _objective(whole: Tensor, cells: Tensor, outputs: Tensor, maps: Tensor) -> Tensor:
    weights = torch.tensor([WEIGHTS.get(name, 1.0) for name in OUTPUTS]) * ~outputs.isnan()
    held = maps[:, 4:]
    emphasis = (0.5 + 0.5 * held[:, SHARES] * held[0, 0].numel()) * CELL_WEIGHTS
    return (
        functional.binary_cross_entropy_with_logits(whole, outputs.nan_to_num(), weights)
        + 0.6 * functional.binary_cross_entropy_with_logits(cells[:, :4], maps[:, :4], emphasis)
        + 0.07 * functional.cross_entropy(cells[:, 4:].flatten(2).mT, held.flatten(2).mT)
        + functional.mse_loss(_weighted_loss(cells), outputs[:, LOST])
    )


def simulate(scenes: Scenes, frames: int, seed: int) -> list[Tensor]:
    rng, rows = np.random.default_rng(seed), []
    while len(rows) < frames:
        rows += examples(scenes, rng)
    return [torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)]


def train(network: QualityNetwork, frames: list[Tensor], epochs: int, rate: float = RATE) -> None:
    network.to(memory_format=torch.channels_last).train()
    inner = network.levels, network.deeper, network.summary, network.context, network.back
    inner += (network.cells[0],)
    matrices = [weights for module in inner for weights in module.parameters()]
    matrices = [weights for weights in matrices if weights.ndim > 1]
    others = [weights for weights in network.parameters() if weights not in set(matrices)]
    optimisers = [Muon([{"params": matrices, "weight_decay": 0.03}]), torch.optim.AdamW(others)]
    count = len(frames[0]) // BATCH
    for epoch in range(epochs):
        total, order = 0.0, torch.randperm(len(frames[0]))[: count * BATCH]
        for step, batch in enumerate(order.view(count, BATCH), epoch * count + 1):
            statistics, outputs, maps = _flipped(*(column[batch] for column in frames))
            statistics = statistics.contiguous(memory_format=torch.channels_last)
            loss = _objective(*network.logits(statistics), outputs, maps.float())
            network.zero_grad()
            loss.backward()
            for optimiser in optimisers:
                schedule = min(step / 50, 1, 1.5 * (1 - step / (epochs * count)))
                optimiser.param_groups[0]["lr"] = rate * schedule
                optimiser.step()
            total += loss.item()
        print(f"Epoch {epoch + 1}: loss {total / count:.4f}", flush=True)
    network.to(memory_format=torch.contiguous_format).eval()


def export(network: QualityNetwork, out: Path) -> None:
    example = torch.zeros(1, WIDTHS[0], *MAP_SIZE[::-1], dtype=torch.uint8)
    program = torch.onnx.export(network, (example,), opset_version=18, verbose=False)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(out, external_data=False)


def _flipped(statistics: Tensor, outputs: Tensor, maps: Tensor) -> tuple[Tensor, ...]:
    axes = [axis for axis in (-1, -2) if torch.rand(()) < 0.5]
    if len(axes) == 1:  # a mirror swaps the two diagonals
        statistics = statistics[:, [0, 1, 2, 3, 4, 5, 6, 8, 7, 9]]
    return statistics.flip(axes), outputs, maps.flip(axes)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="a data set whose masks give things to paste")
    parser.add_argument("renders", type=Path, help="the bundled model's rendered scenes")
    parser.add_argument("photos", type=Path, nargs="+", help="folders of sound everyday photos")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    torch.manual_seed(0)
    trained = QualityNetwork()
    scenes = Scenes(given.labelled, given.renders, given.photos)
    train(trained, simulate(scenes, FRAMES, seed=0), EPOCHS)
    export(trained, given.out)
