"""Other people's detectors, as functions from an RGB array to rows of (name, score, box)."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision.models import mobilenet_v3_large
from torchvision.models.detection import (
    SSDLite320_MobileNet_V3_Large_Weights,
    ssdlite320_mobilenet_v3_large,
)
from torchvision.models.detection.ssdlite import SSDLiteFeatureExtractorMobileNet, SSDLiteHead

from surehand.errors import SurehandError, briefly
from surehand.network.training.initial_weights import read_weights
from surehand.utils.arrays import Pixels
from surehand.utils.process_group import own_device

Detect = Callable[[Pixels], Iterable[tuple[str, float, list[float]]]]

MIN_SCORE = 0.01
SSD_ANCHORS = 6  # for each cell
REDUCED_TAIL = 480  # channels at the end of the stock backbone; from an ImageNet start, twice that
FULL_TAIL_CHANNELS, C4_BLOCK = [672, 960, 512, 256, 256, 128], 13


def hub_detector(name: str) -> tuple[Detect, list[str]]:
    """A Hugging Face object detector, by id or folder. No code from the Hub is run."""
    import transformers  # seconds, which SSDLite need not wait for

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network = transformers.AutoModelForObjectDetection.from_pretrained(
            name, trust_remote_code=False, weights_only=True
        )
    except Exception as error:  # the Hub client and the loaders share no narrower base
        raise SurehandError(
            f"Could not load the detector {name} ({briefly(error)}). `detector` takes a surehand "
            "model, a Hugging Face object detector, an ONNX file, ssdlite, or module:function."
        ) from error
    network, names = network.to(own_device()).eval(), network.config.id2label
    # A model that takes any size gets the frame as it is. Scaling up would cost it 5 times as much.
    fixed_size = not processor.size.get("shortest_edge")

    @torch.inference_mode()
    def detect(rgb: Pixels) -> Any:
        image = torch.tensor(rgb).permute(2, 0, 1)
        inputs = processor(images=image, return_tensors="pt", do_resize=fixed_size)
        outputs = network(**inputs.to(network.device))
        (found,) = processor.post_process_object_detection(outputs, MIN_SCORE, [rgb.shape[:2]])
        return _rows(found, names)

    return detect, list(names.values())


def ssdlite_detector(weights: Path | None) -> tuple[Detect, list[str]]:
    """torchvision's SSDLite-MobileNet. Classes other than COCO's are named 1, 2 and so on."""
    stock = SSDLite320_MobileNet_V3_Large_Weights.COCO_V1
    try:
        state = read_weights(weights) if weights else stock.get_state_dict(weights_only=True)
        classes = len(state["head.classification_head.module_list.0.1.bias"]) // SSD_ANCHORS
        full_tail = len(state["head.classification_head.module_list.1.0.0.weight"]) > REDUCED_TAIL
        network = ssdlite320_mobilenet_v3_large(
            num_classes=classes, weights_backbone=None, score_thresh=MIN_SCORE
        )
        if full_tail:  # torchvision builds this shape only along with a download
            norm = partial(torch.nn.BatchNorm2d, eps=0.001)
            features = mobilenet_v3_large(norm_layer=norm).features
            network.backbone = SSDLiteFeatureExtractorMobileNet(features, C4_BLOCK, norm)
            network.head = SSDLiteHead(FULL_TAIL_CHANNELS, [SSD_ANCHORS] * 6, classes, norm)
        network.load_state_dict(state)
    except Exception as error:  # downloads, unpicklers and shape checks share no narrower base
        raise SurehandError(
            f"Could not load {weights or 'the stock weights'} into SSDLite ({briefly(error)}). "
            "Give `weights` a state dict of ssdlite320_mobilenet_v3_large."
        ) from error
    network, names = network.to(own_device()).eval(), stock.meta["categories"]
    if classes != len(names):
        names = [str(label) for label in range(classes)]

    @torch.inference_mode()
    def detect(rgb: Pixels) -> Any:
        image = torch.tensor(rgb, device=own_device()).permute(2, 0, 1) / 255
        return _rows(network([image])[0], names)

    return detect, names[1:]


def _rows(found: dict[str, torch.Tensor], names: Any) -> list[tuple[str, float, list[float]]]:
    columns = (found[key].tolist() for key in ("labels", "scores", "boxes"))
    return [(names[label], score, box) for label, score, box in zip(*columns, strict=True)]
