"""The weights that training starts from. A start that cannot be had is an error, never random."""

import logging
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights

from surehand.errors import SurehandError, briefly
from surehand.inference.config import ModelConfig
from surehand.network.designs import Network, build
from surehand.network.storage import load_network
from surehand.training_plan import START_CHOICES

log = logging.getLogger(__name__)

Weights = dict[str, Tensor]


def starting_network(config: ModelConfig, start: str | Path) -> Network:
    if not timm.is_model(config.backbone):
        raise SurehandError(f"timm has no backbone named {config.backbone}. Try resnet18.a1_in1k.")
    logging.getLogger("timm").setLevel(logging.ERROR)  # it reports the classifier that it drops
    try:
        network = build(config, pretrained=start == "imagenet")
        if start == "coco":
            coco = MaskRCNN_ResNet50_FPN_Weights.COCO_V1
            _adopt(network, coco.get_state_dict(check_hash=True, weights_only=True))
            for norm in network.encoder.modules():
                # They were trained with no epsilon in their batch norm, so ours is taken out.
                if isinstance(norm, nn.BatchNorm2d) and norm.running_var is not None:
                    norm.running_var -= norm.eps
        elif isinstance(start, Path) and start.is_dir():
            _inherit(network, config, start)
        elif isinstance(start, Path):
            _adopt(network, read_weights(start))
    except SurehandError:
        raise
    except Exception as error:  # hubs, unpicklers and shape checks share no narrower base
        raise SurehandError(
            f"Could not start {config.backbone} from {start} ({briefly(error)}). {START_CHOICES}"
        ) from error
    return network


def read_weights(path: Path) -> Weights:
    if path.suffix == ".safetensors":
        return load_file(path)
    stored = torch.load(path, "cpu", weights_only=True)
    return stored.get("model", stored.get("state_dict", stored))


def _adopt(network: Network, weights: Weights) -> None:
    """Loads all but the class layers, which stay new."""
    class_layers = tuple(f"{name}." for name in network.CLASS_LAYERS) + network.MEASURED
    shared = {name: values for name, values in weights.items() if not name.startswith(class_layers)}
    absent = network.load_state_dict(shared, strict=False).missing_keys
    if missing := [
        name for name in absent if not name.startswith(class_layers + network.GUARD_LAYERS)
    ]:
        raise ValueError(f"it lacks {len(missing)} of the network's tensors, such as {missing[0]}")


def _inherit(network: Network, config: ModelConfig, folder: Path) -> None:
    """Loads a model. Classes that keep their names keep what was learned about them, and new
    ones start as the mean of the old."""
    parent = ModelConfig.read(folder)
    theirs, ours = load_network(folder, parent).state_dict(), network.state_dict()
    _adopt(network, theirs)
    if dropped := [name for name in parent.class_names if name not in config.class_names]:
        log.warning(
            "The new model drops %s, which the data does not label. `surehand teach` keeps them.",
            ", ".join(dropped),
        )
    shared = [
        (label, parent.class_names.index(name))
        for label, name in enumerate(config.class_names)
        if name in parent.class_names
    ]

    def copy_classes(key: str, has_background: bool, rows: int = 1) -> None:
        new, old, first = ours[key].split(rows), theirs[key].split(rows), int(not has_background)
        if key not in network.MEASURED:
            # Trained logits can all lie far below 0, and a random row would then win everywhere.
            typical = torch.stack(old[1 - first : len(parent.class_names) - first]).mean(0)
            for label in range(1, len(config.class_names)):
                new[label - first].copy_(typical)
        for label, former in shared[first:]:
            new[label - first].copy_(old[former - first])
        # Rows of no class come last.
        new_end, old_end = ((len(each.class_names) - first) * rows for each in (config, parent))
        ours[key][new_end:] = theirs[key][old_end:]

    for key in network.MEASURED:  # training measures them again, and may build on these
        if key.startswith("trunk."):
            ours[key].copy_(theirs[key])
        else:
            copy_classes(key, has_background=False)
    for layer, layout in network.CLASS_LAYERS.items():
        copy_classes(f"{layer}.weight", *layout)
        copy_classes(f"{layer}.bias", *layout)
