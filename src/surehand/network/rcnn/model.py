"""The paper's network: torchvision's Mask R-CNN with dropout in the encoder and the heads.

Parameters keep torchvision's names, so its weight files load as they are.
"""

from typing import Any, ClassVar

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from surehand.datasets.masked_images import IGNORED
from surehand.errors import SurehandError
from surehand.inference.config import ModelConfig
from surehand.network.batches import Batch, part_boxes
from surehand.network.rcnn.dropout import SampledDropout

STAGES = ("layer1", "layer2", "layer3", "layer4")


class Encoder(nn.Module):
    """A ResNet and its pyramid. A stage's dropped output feeds the next stage and the pyramid."""

    def __init__(self, name: str, width: int, rate: float, pretrained: bool) -> None:
        super().__init__()
        self.body: Any = timm.create_model(name, pretrained, num_classes=0)
        if not isinstance(self.body, timm.models.ResNet):
            raise SurehandError(f"{name} is not a ResNet or ResNeXt, which r50 and rx101 need.")
        widths = [stage["num_chs"] for stage in self.body.feature_info[1:]]
        self.fpn = FeaturePyramidNetwork(widths, width, LastLevelMaxPool())
        self.dropout, self.out_channels = SampledDropout(rate), width

    def before_dropout(self, pixels: Tensor) -> Tensor:
        body = self.body
        return body.layer1(body.maxpool(body.act1(body.bn1(body.conv1(pixels)))))

    def from_dropout(self, features: Tensor) -> dict[str, Tensor]:
        stages = [self.dropout(features)]
        for name in STAGES[1:]:
            stages.append(self.dropout(getattr(self.body, name)(stages[-1])))
        return self.fpn({str(level): stage for level, stage in enumerate(stages)})

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.from_dropout(self.before_dropout(pixels))


class BoxHead(TwoMLPHead):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, rate: float) -> None:
        super().__init__(inputs, width)
        self.dropout = SampledDropout(rate)

    def before_dropout(self, regions: Tensor) -> Tensor:
        return self.fc6(regions.flatten(1)).relu()

    def from_dropout(self, hidden: Tensor) -> Tensor:
        return self.dropout(self.fc7(self.dropout(hidden)).relu())

    def forward(self, regions: Tensor) -> Tensor:
        return self.from_dropout(self.before_dropout(regions))


class RcnnNetwork(MaskRCNN):  # type: ignore[misc]
    # The layers with rows for each class: (has background rows, rows per class).
    CLASS_LAYERS: ClassVar = {
        "roi_heads.box_predictor.cls_score": (True, 1),
        "roi_heads.box_predictor.bbox_pred": (True, 4),
        "roi_heads.mask_predictor.mask_fcn_logits": (True, 1),
    }
    GUARD_LAYERS: ClassVar[tuple[str, ...]] = ()
    MEASURED: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: ModelConfig, pretrained: bool) -> None:
        shape, classes = config.rcnn, len(config.class_names)
        assert shape is not None
        width = shape.width
        mask_head = MaskRCNNHeads(width, (width,) * 4, dilation=1)
        for block in mask_head:
            block.add_module("dropout", SampledDropout(config.rate_at("m")))
        sizes = tuple((shape.smallest_anchor * 2**level,) for level in range(5))
        super().__init__(
            Encoder(config.backbone, width, config.rate_at("enc"), pretrained),
            min_size=config.input_size,
            max_size=config.input_size,
            rpn_anchor_generator=AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * 5),
            rpn_pre_nms_top_n_train=2 * shape.proposals,
            rpn_post_nms_top_n_train=2 * shape.proposals,
            rpn_pre_nms_top_n_test=shape.proposals,
            rpn_post_nms_top_n_test=shape.proposals,
            box_head=BoxHead(width * 7 * 7, 4 * width, config.rate_at("fc")),
            box_predictor=FastRCNNPredictor(4 * width, classes),
            box_score_thresh=config.merging.min_score,
            box_batch_size_per_image=shape.training_regions,
            mask_head=mask_head,
            mask_predictor=MaskRCNNPredictor(width, width, classes),
        )
        # torchvision's own scale gives a new mask head a loss of 20, which takes long to undo.
        nn.init.normal_(self.roi_heads.mask_predictor.mask_fcn_logits.weight, std=0.01)

    @property
    def encoder(self) -> nn.Module:
        return self.backbone.body

    def early_layers(self) -> list[nn.Module]:
        """What torchvision keeps fixed: the stem, the first stage, and all batch norm."""
        body = self.backbone.body
        norms = [each for each in body.modules() if isinstance(each, nn.BatchNorm2d)]
        return [body.conv1, body.layer1, *norms]

    def normalised(self, images: Tensor) -> Tensor:
        """uint8 (B, H, W, 3) as the backbone wants it."""
        mean, deviation = (
            255 * torch.tensor(values, device=images.device)
            for values in (self.transform.image_mean, self.transform.image_std)
        )
        return ((images - mean) / deviation).permute(0, 3, 1, 2)


def rcnn_losses(network: RcnnNetwork, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
    """The five Mask R-CNN losses."""
    pixels, targets = network.normalised(batch.images), []
    for image, scene in zip(pixels, batch.scenes, strict=True):
        # Ignored regions are greyed out, so that they teach neither part nor ground.
        ignored = scene.cover([each for each in scene.instances if each.label == IGNORED])
        image[:, torch.from_numpy(ignored > scene.cover(scene.parts)).to(pixels.device)] = 0
        masks = np.array([scene.cover([part]) / 255 for part in scene.parts], np.float32)
        target = {
            "masks": masks.reshape(-1, *pixels.shape[2:]),
            "labels": np.array([part.label for part in scene.parts], np.int64),
            "boxes": part_boxes(scene)[:, :4],
        }
        targets.append(
            {name: torch.tensor(each, device=pixels.device) for name, each in target.items()}
        )
    images = ImageList(pixels, [tuple(pixels.shape[2:])] * len(pixels))
    features = network.backbone(pixels)
    proposals, proposal_losses = network.rpn(images, features, targets)
    _, head_losses = network.roi_heads(features, proposals, images.image_sizes, targets)
    losses = proposal_losses | head_losses
    return {name.removeprefix("loss_"): loss for name, loss in losses.items()}
