"""The `live` network: a trunk that runs once per image, and heads that are cheap to sample.

Every layer with a spatial extent comes before the first dropout site. A sample then costs two
small dense layers for the class, and one weighted sum of 16 basis maps for the mask.
"""

from typing import Any, ClassVar, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_align

from surehand.errors import SurehandError
from surehand.inference.live_engine import LIVE_SITE_WIDTHS

DEEP_STRIDE, COARSE_STRIDE, FINE_STRIDE = 16, 8, 2  # input pixels per cell of the trunk's maps
DEEP_WIDTH, COARSE_WIDTH, FINE_WIDTH = 128, 48, 8  # channels
CROP_SIZE, MASK_SIZE = 16, 64  # cells across a part's window


class Maps(NamedTuple):
    """What the trunk hands to the heads, each (B, channels, h, w)."""

    cell_boxes: Tensor  # at the coarse stride
    deep: Tensor
    coarse: Tensor
    fine: Tensor


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Context(nn.Module):
    """A residual block that widens the field of view, for about the price of a 1x1 convolution."""

    def __init__(self, width: int, size: int = 5) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(width, width, size, groups=width), conv(width, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def mask_windows(boxes: Tensor) -> Tensor:
    """Boxes (N, 4) with a margin, so that a box that is a little off still holds its part."""
    sides = boxes[:, 2:] - boxes[:, :2]
    margin = 0.1 * sides + 0.06 * sides.amax(1, keepdim=True) + 4
    return torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1)


def crop(
    maps: Tensor, owners: Tensor, windows: Tensor, size: int, stride: int, taps: int = 1
) -> Tensor:
    """Windows (N, 4) of maps (B, C, h, w) as (N, C, size, size); `owners` (N,) index into B."""
    regions = torch.cat([owners[:, None].to(windows.dtype), windows], 1)
    return roi_align(maps, regions, (size, size), 1 / stride, taps, aligned=True)


class Trunk(nn.Module):
    """Backbone and feature pyramid. Each coarse cell guesses the class and box of its part."""

    def __init__(self, backbone: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone: Any = timm.create_model(backbone, pretrained, features_only=True)
        stages: Any = self.backbone.feature_info
        if stages.reduction() != [2, 4, 8, 16, 32]:
            raise SurehandError(
                f"{backbone} has features at strides {stages.reduction()}, and `live` needs "
                "2, 4, 8, 16 and 32. Choose a MobileNet, an EfficientNet or a ResNet."
            )
        at2, at4, at8, at16, at32 = stages.channels()
        self.from32 = nn.Sequential(conv(at32, DEEP_WIDTH, 1), Context(DEEP_WIDTH, 7))
        self.from16 = conv(at16, DEEP_WIDTH, 1)
        self.mix16 = nn.Sequential(Context(DEEP_WIDTH), Context(DEEP_WIDTH))
        self.down8, self.from8 = conv(DEEP_WIDTH, COARSE_WIDTH, 1), conv(at8, COARSE_WIDTH, 1)
        self.mix8 = conv(COARSE_WIDTH, COARSE_WIDTH)
        answers = nn.Conv2d(COARSE_WIDTH, classes + 4, 1)
        self.guess = nn.Sequential(Context(COARSE_WIDTH), answers)
        self.down4, self.from4 = conv(COARSE_WIDTH, 24, 1), conv(at4, 24, 1)
        self.mix4 = nn.Sequential(conv(24, 16), nn.Conv2d(16, FINE_WIDTH, 1))
        self.from2 = nn.Conv2d(at2, FINE_WIDTH, 1)
        self.mix2 = nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 3, padding=1)
        answers.bias = nn.Parameter(torch.tensor([-4.0] * classes + [1.0] * 4))  # parts are rare
        statistics: Any = self.backbone.pretrained_cfg
        self.mean = nn.Buffer(255 * torch.tensor(statistics["mean"]).view(3, 1, 1))
        self.deviation = nn.Buffer(255 * torch.tensor(statistics["std"]).view(3, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Maps]:
        """uint8 (B, H, W, 3), sides multiples of 32 -> class logits of coarse cells, and maps."""
        pixels = (images.permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        at2, at4, at8, at16, at32 = self.backbone(pixels)
        deep = self.mix16(self.from16(at16) + doubled(self.from32(at32)))
        top_down = doubled(self.down8(deep))
        coarse = top_down + self.mix8(self.from8(at8) + top_down)
        top_down = self.mix4(self.from4(at4) + doubled(self.down4(coarse)))
        fine = self.mix2(functional.relu(self.from2(at2) + doubled(top_down)))

        guesses = self.guess(coarse)
        reach = guesses[:, -4:].clamp(max=5).exp() * COARSE_STRIDE  # to the four sides, pixels
        rows, columns = (torch.arange(side, device=images.device) for side in coarse.shape[2:])
        centres = (torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + 0.5) * COARSE_STRIDE
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
        return guesses[:, :-4], Maps(boxes, deep, coarse, fine)


class Heads(nn.Module):
    """A class vector and a mask for each candidate box, under each row of dropout noise."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        first, second, bases = LIVE_SITE_WIDTHS
        self.near = conv(COARSE_WIDTH + 4, 32)
        self.far = nn.Sequential(conv(32, 48, stride=2), conv(48, 48))
        self.shape = nn.Sequential(conv(48, 32, stride=2), nn.Flatten(), nn.Linear(32 * 16, first))
        self.content = nn.Linear(DEEP_WIDTH, first)
        self.hidden = nn.Linear(first, second)
        self.classify = nn.Linear(second, classes + 1)
        self.from_far = nn.Conv2d(48, 32, 1)
        self.outline = nn.Sequential(conv(32, 32), nn.Conv2d(32, bases, 1))
        self.detail = nn.Conv2d(FINE_WIDTH, bases, 1, bias=False)
        # Half of the bases start as evidence for the part, and half against it.
        self.basis_weights = nn.Parameter(torch.tensor([0.5, -0.5]).repeat(bases // 2))
        # Bilinear scaling as a (16, 64) matrix, which ONNX Runtime applies four times as fast.
        widening = functional.interpolate(torch.eye(CROP_SIZE)[None], MASK_SIZE, mode="linear")[0]
        self.widening = nn.Buffer(widening, persistent=False)

    def encode(self, maps: Maps, owners: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features of each candidate: (N, 32, 16, 16), (N, 48, 8, 8) and (N, 192)."""
        windows = mask_windows(boxes)
        features = crop(maps.coarse, owners, windows, CROP_SIZE, COARSE_STRIDE)
        # Cells whose own box is the candidate's belong to it. This tells neighbours apart.
        claimed = crop(maps.cell_boxes, owners, windows, CROP_SIZE, COARSE_STRIDE)
        sides = (windows[:, 2:] - windows[:, :2]).repeat(1, 2)[:, :, None, None]
        agreement = torch.exp(-6 * (claimed - boxes[:, :, None, None]).abs() / sides)
        near = self.near(torch.cat([features, 3 * agreement], 1))
        far = self.far(near)
        # The class is read mostly from the deep map, where the candidate's own cells lie.
        own = functional.avg_pool2d(agreement.mean(1, keepdim=True) ** 4, 4) + 1e-6
        deep = (crop(maps.deep, owners, windows, CROP_SIZE // 4, DEEP_STRIDE) * own).sum((2, 3))
        return near, far, functional.relu(self.shape(far) + self.content(deep / own.sum((2, 3))))

    def class_logits(self, summary: Tensor, noise: Tensor) -> Tensor:
        """(N, S, K + 1), given noise (N or 1, S, units)."""
        first, second, _ = noise.split(LIVE_SITE_WIDTHS, -1)
        return self.classify(functional.relu(self.hidden(summary[:, None] * first)) * second)

    def mask_logits(
        self, near: Tensor, far: Tensor, fine: Tensor, owners: Tensor, boxes: Tensor, noise: Tensor
    ) -> Tensor:
        """(N, S, 64, 64) over each box's window, given noise (N or 1, S, units)."""
        outline = self.outline(near + doubled(self.from_far(far)))
        outline = self.widening.T @ (outline @ self.widening)
        detail = self.detail(crop(fine, owners, mask_windows(boxes), MASK_SIZE, FINE_STRIDE))
        bases = functional.relu(outline + detail)
        weights = self.basis_weights * noise.split(LIVE_SITE_WIDTHS, -1)[2]
        return (weights @ bases.flatten(2)).unflatten(2, (MASK_SIZE, MASK_SIZE))

    def forward(
        self,
        cell_boxes: Tensor,
        deep: Tensor,
        coarse: Tensor,
        fine: Tensor,
        boxes: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One image's windows (N, 4), class vectors (N, S, K + 1) and masks (N, S, 64, 64)."""
        owners = torch.zeros_like(boxes[:, 0])
        near, far, summary = self.encode(Maps(cell_boxes, deep, coarse, fine), owners, boxes)
        class_probs = self.class_logits(summary, noise[None]).softmax(-1)
        masks = self.mask_logits(near, far, fine, owners, boxes, noise[None]).sigmoid()
        return mask_windows(boxes), class_probs, masks


class LiveNetwork(nn.Module):
    # The layers with rows for each class: (has background rows, rows per class).
    CLASS_LAYERS: ClassVar = {
        "trunk.guess.1": (False, 1),
        "heads.classify": (True, 1),
        "deep_classes": (True, 1),
        "pixel_classes": (True, 1),
    }

    def __init__(self, backbone: str, classes: int, dropout_rate: float, pretrained: bool) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.trunk = Trunk(backbone, classes, pretrained)
        self.heads = Heads(classes)
        # Only training reads these. A class for every cell teaches the maps quickly.
        self.deep_classes = nn.Conv2d(DEEP_WIDTH, classes + 1, 1)
        self.pixel_classes = nn.Conv2d(FINE_WIDTH, classes + 1, 1)

    @property
    def encoder(self) -> nn.Module:
        return self.trunk.backbone

    def early_layers(self) -> list[nn.Module]:
        """The layers down to stride 4. Training them would take 40% of each step."""
        last = self.trunk.backbone.feature_info.module_name(1)
        names, modules = zip(*self.encoder.named_modules(), strict=True)
        end = max(i for i, name in enumerate(names) if f"{name}.".startswith(f"{last}."))
        return [each for each in modules[: end + 1] if isinstance(each, nn.Conv2d | nn.BatchNorm2d)]
