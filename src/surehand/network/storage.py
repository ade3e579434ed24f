"""Building a network from its config, and moving it to and from a model folder."""

import copy
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from surehand.datasets.scenes import draw_scene
from surehand.inference.config import WEIGHTS_FILE, ModelConfig
from surehand.inference.live_engine import LiveEngine
from surehand.network.live.export import export, torch_graphs
from surehand.network.live.model import LiveNetwork
from surehand.network.rcnn.engine import RcnnEngine
from surehand.network.rcnn.model import RcnnNetwork
from surehand.utils.formats import damaged
from surehand.utils.process_group import own_device

Network = LiveNetwork | RcnnNetwork


def build(config: ModelConfig, pretrained: bool = False) -> Network:
    """With `pretrained`, the backbone has its ImageNet weights from timm."""
    if config.preset == "live":
        classes = len(config.class_names) - 1
        return LiveNetwork(config.backbone, classes, config.rate_at("fc"), pretrained)
    return RcnnNetwork(config, pretrained)


def engine_for(config: ModelConfig, network: Network) -> LiveEngine | RcnnEngine:
    """Runs a network that is in inference mode, in torch."""
    if isinstance(network, LiveNetwork):
        return LiveEngine(config, *torch_graphs(network), next(network.parameters()).device.type)
    return RcnnEngine(config, network)


def load_network(folder: Path, config: ModelConfig) -> Network:
    network = build(config)
    try:
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise damaged(folder / WEIGHTS_FILE, error) from error
    return network.eval()


def load_engine(folder: Path, config: ModelConfig) -> LiveEngine | RcnnEngine:
    return engine_for(config, on_device(load_network(folder, config), own_device()))


def on_device(network: Network, device: torch.device) -> Network:
    """Moved, with channels last in memory, which is faster for convolutions."""
    return network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def save_model(network: Network, config: ModelConfig, folder: Path) -> None:
    network = copy.deepcopy(network).cpu().eval()
    weights = {name: values.contiguous() for name, values in network.state_dict().items()}
    if isinstance(network, LiveNetwork):
        # Kernels are rounded to 16 bits, which halves both the safetensors and the ONNX files.
        rounded = {name: each.half() for name, each in weights.items() if each.ndim > 1}
        weights |= {name: each for name, each in rounded.items() if each.isfinite().all()}
        network.load_state_dict(weights)
    (folder / WEIGHTS_FILE).write_bytes(save(weights))
    config.write(folder)
    if isinstance(network, LiveNetwork):
        export(network, folder, draw_scene(seed=0).pixels)
