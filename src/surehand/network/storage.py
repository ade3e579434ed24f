"""Moving a network to and from a model folder."""

import copy
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from surehand.errors import SurehandError
from surehand.inference.config import WEIGHTS_FILE, ModelConfig
from surehand.inference.engine import Engine
from surehand.network.designs import DESIGNS, Network, build, engine_for
from surehand.utils.formats import damaged
from surehand.utils.process_group import own_device


def load_network(folder: Path, config: ModelConfig) -> Network:
    network = build(config)
    optional = () if config.guards else network.GUARD_LAYERS + network.MEASURED
    fresh = {name: each for name, each in network.state_dict().items() if name.startswith(optional)}
    try:
        network.load_state_dict(fresh | load_file(folder / WEIGHTS_FILE))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise damaged(folder / WEIGHTS_FILE, error) from error
    return network.eval()


def load_engine(folder: Path, config: ModelConfig, device: str | None) -> Engine:
    place = torch.device(device) if device else own_device()
    if place.type == "cuda" and (place.index or 0) >= torch.cuda.device_count():
        raise SurehandError(f"This machine has no {device} that can be used. Leave out `device`.")
    return engine_for(config, on_device(load_network(folder, config), place))


def on_device(network: Network, device: torch.device) -> Network:
    """Moved, with channels last in memory, which is faster for convolutions."""
    return network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def save_model(network: Network, config: ModelConfig, folder: Path) -> None:
    network = copy.deepcopy(network).cpu().eval()
    weights = {name: values.contiguous() for name, values in network.state_dict().items()}
    export = DESIGNS[config.design.name].export
    if export:
        # Kernels are rounded to 16 bits, which halves both the safetensors and the ONNX files.
        rounded = {name: each.half() for name, each in weights.items() if each.ndim > 1}
        weights |= {name: each for name, each in rounded.items() if each.isfinite().all()}
        network.load_state_dict(weights)
    (folder / WEIGHTS_FILE).write_bytes(save(weights))
    config.write(folder)
    if export:
        export(network, folder)
