"""Weight decay toward a model's first weights, and not toward 0 (L2-SP, Li et al. 2018)."""

from torch import Tensor, nn

from surehand.network.designs import Network

# As a weight decay: however long the run, a weight strays by at most its inverse. At 2, new classes
# are learned sooner, but the bundled model loses over 4 points of F on tools.
STRENGTH = 10.0


class Anchor:
    """Holds a network near its present weights. Only its class layers are free."""

    def __init__(self, network: Network) -> None:
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()  # it keeps the statistics of the scenes that it knew
        free = tuple(f"{name}." for name in network.CLASS_LAYERS)
        self._weights = {
            name: weights.detach()
            for name, weights in network.named_parameters()
            if weights.requires_grad and not name.startswith(free)
        }
        self._first = {name: weights.clone() for name, weights in self._weights.items()}

    def pull(self, learning_rate: float) -> None:
        for name, weights in self._weights.items():
            weights.lerp_(self._first[name], min(STRENGTH * learning_rate, 1))

    def state_dict(self) -> dict[str, Tensor]:
        return self._first

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._first = state
