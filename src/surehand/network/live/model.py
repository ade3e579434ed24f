"""The `live` network: a trunk that runs once per image, and heads that are cheap to sample.

Every layer with a spatial extent comes before the first dropout site. A sample then costs two
small dense layers for the class, and one weighted sum of 16 basis maps for the mask.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from surehand.errors import SurehandError
from surehand.inference.noise import SITE_WIDTHS
from surehand.network.live.crops import crop, mask_windows
from surehand.network.live.widths import Expansion, expansions

DEEP_STRIDE, COARSE_STRIDE, FINE_STRIDE = 16, 8, 2  # input pixels per cell of the trunk's maps
DEEP_WIDTH, COARSE_WIDTH, FINE_WIDTH = 128, 48, 8  # channels
CROP_SIZE, MASK_SIZE = 16, 64  # cells across a part's window
PART_PROTOTYPES, CELL_PROTOTYPES = 48, 128  # for each class, and for all the training scenes
GROUP_PIXELS = 400_000  # with more, the widest maps pass 32 MB, and malloc asks for fresh pages


class Maps(NamedTuple):
    """What the trunk hands to the heads, each (B, channels, h, w)."""

    cell_boxes: Tensor  # at the coarse stride: the box of the cell's part, then of its object
    deep: Tensor
    coarse: Tensor
    fine: Tensor


class Dense(NamedTuple):
    """The trunk's logits for each coarse cell."""

    class_logits: Tensor  # (B, K, h, w)
    person: Tensor  # (B, h, w)
    any_part: Tensor  # (B, h, w)


class Features(NamedTuple):
    """What the heads know of N candidates before any dropout."""

    near: Tensor  # (N, 32, 16, 16)
    far: Tensor  # (N, 48, 8, 8)
    summary: Tensor  # (N, 192)
    embedding: Tensor  # (N, 128) the deep map over the candidate's own cells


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


class Bottleneck(nn.Module):
    """An inverted residual block. It starts as the identity, so it can join a trained network."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(width, inner, 1),
            conv(inner, inner, groups=inner),
            zeroed(nn.Conv2d(inner, width, 1)),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


def zeroed[Layer: (nn.Conv2d, nn.Linear)](layer: Layer, bias: float | list[float] = 0.0) -> Layer:
    nn.init.zeros_(layer.weight)
    layer.bias = nn.Parameter(torch.zeros(len(layer.weight)) + torch.tensor(bias))
    return layer


def cosine_distance(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """From vectors (N, C) to the nearest of each group of unit prototypes (G, P, C): (N, G)."""
    similarity = functional.normalize(vectors) @ prototypes.flatten(0, 1).T
    return 1 - similarity.unflatten(1, prototypes.shape[:2]).amax(2)


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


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
        self.think32, self.think16 = Bottleneck(DEEP_WIDTH, 384), Bottleneck(DEEP_WIDTH, 192)
        self.down8, self.from8 = conv(DEEP_WIDTH, COARSE_WIDTH, 1), conv(at8, COARSE_WIDTH, 1)
        self.mix8 = conv(COARSE_WIDTH, COARSE_WIDTH)
        answers = nn.Conv2d(COARSE_WIDTH, classes + 4, 1)
        self.guess = nn.Sequential(Context(COARSE_WIDTH), answers)
        self.down4, self.from4 = conv(COARSE_WIDTH, 24, 1), conv(at4, 24, 1)
        self.mix4 = nn.Sequential(conv(24, 16), nn.Conv2d(16, FINE_WIDTH, 1))
        self.from2 = nn.Conv2d(at2, FINE_WIDTH, 1)
        self.mix2 = nn.Conv2d(FINE_WIDTH, FINE_WIDTH, 3, padding=1)
        answers.bias = nn.Parameter(torch.tensor([-4.0] * classes + [1.0] * 4))  # parts are rare
        # A person, any part, and how much further than the part its object reaches on each side.
        self.scene_deep = zeroed(nn.Conv2d(DEEP_WIDTH, 6, 1))
        self.scene_near = zeroed(nn.Conv2d(COARSE_WIDTH, 6, 1), [-3.0, -3.0] + [0.0] * 4)
        self.prototypes = nn.Buffer(torch.zeros(1, CELL_PROTOTYPES, DEEP_WIDTH))
        statistics: Any = self.backbone.pretrained_cfg
        self.mean = nn.Buffer(255 * torch.tensor(statistics["mean"]).view(3, 1, 1))
        self.deviation = nn.Buffer(255 * torch.tensor(statistics["std"]).view(3, 1, 1))

    def forward(self, images: Tensor) -> tuple[Dense, Maps]:
        """From uint8 (B, H, W, 3), whose sides are multiples of 32."""
        at2, at4, at8, at16, at32 = self._stages(images)
        deep = self.from16(at16) + doubled(self.think32(self.from32(at32)))
        deep = self.think16(self.mix16(deep))
        top_down = doubled(self.down8(deep))
        coarse = top_down + self.mix8(self.from8(at8) + top_down)
        top_down = self.mix4(self.from4(at4) + doubled(self.down4(coarse)))
        fine = self.mix2(functional.relu(self.from2(at2) + doubled(top_down), inplace=True))

        mixed = self.guess[0](coarse)
        guesses, scene = (
            self.guess[1](mixed),
            self.scene_near(mixed) + doubled(self.scene_deep(deep)),
        )
        reach = guesses[:, -4:].clamp(max=5).exp() * COARSE_STRIDE  # to the four sides, pixels
        further = reach.detach() + functional.softplus(scene[:, 2:]) * 2 * COARSE_STRIDE
        rows, columns = (torch.arange(side, device=images.device) for side in coarse.shape[2:])
        centres = (torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + 0.5) * COARSE_STRIDE
        corners = [(centres - each[:, :2], centres + each[:, 2:]) for each in (reach, further)]
        boxes = torch.cat([*corners[0], *corners[1]], 1)
        return Dense(guesses[:, :-4], scene[:, 0], scene[:, 1]), Maps(boxes, deep, coarse, fine)

    def _stages(self, images: Tensor) -> Sequence[Tensor]:
        """The backbone's maps. A CPU fine-tunes on a few images at a time, with the same result."""
        pixels = (images.permute(0, 3, 1, 2) - self.mean).div_(self.deviation)
        if not self.training or self.backbone.training or not images.is_cpu:
            return self.backbone(pixels)
        groups = pixels.split(max(GROUP_PIXELS // pixels[0, 0].numel(), 1))
        return [torch.cat(stage) for stage in zip(*map(self.backbone, groups), strict=True)]

    def expansions(self) -> list[Expansion]:
        first: Any = self.from32[0]
        return expansions(self.backbone, first[0], first[1])

    def cell_distances(self, deep: Tensor) -> Tensor:
        """(B, h, w) at the coarse stride: how unlike all the training scenes each place looks."""
        unit = functional.normalize(deep)
        nearest = functional.conv2d(unit, self.prototypes[0, :, :, None, None]).amax(1, True)
        return doubled(functional.avg_pool2d(1 - nearest, 3, 1, 1))[:, 0]


class Heads(nn.Module):
    """A class vector and a mask for each candidate box, under each row of dropout noise."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        first, second, bases = SITE_WIDTHS
        self.near = conv(COARSE_WIDTH + 4, 32)
        self.far = nn.Sequential(conv(32, 48, stride=2), conv(48, 48))
        self.shape = nn.Sequential(conv(48, 32, stride=2), nn.Flatten(), nn.Linear(32 * 16, first))
        self.content = nn.Linear(DEEP_WIDTH, first)
        self.context = zeroed(nn.Linear(DEEP_WIDTH, first))
        self.prototypes = nn.Buffer(torch.zeros(classes, PART_PROTOTYPES, DEEP_WIDTH))
        self.median_distances = nn.Buffer(torch.ones(classes))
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

    def encode(self, maps: Maps, owners: Tensor, boxes: Tensor) -> Features:
        """`boxes` (N, 8) has each candidate's own box, and then its object's."""
        windows = mask_windows(boxes)
        features = crop(maps.coarse, owners, windows, CROP_SIZE, COARSE_STRIDE)
        # Cells whose own box is the candidate's belong to it. This tells neighbours apart.
        claimed = crop(maps.cell_boxes, owners, windows, CROP_SIZE, COARSE_STRIDE)
        sides = (windows[:, 2:] - windows[:, :2]).repeat(1, 2)[:, :, None, None]
        agreement = torch.exp(-6 * (claimed - boxes[:, :4, None, None]).abs() / sides)
        near = self.near(torch.cat([features, 3 * agreement], 1))
        far = self.far(near)
        # The class is read mostly from the deep map, where the candidate's own cells lie.
        own = functional.avg_pool2d(agreement.mean(1, keepdim=True) ** 4, 4) + 1e-6
        deep = (crop(maps.deep, owners, windows, CROP_SIZE // 4, DEEP_STRIDE) * own).sum((2, 3))
        embedding = deep / own.sum((2, 3))
        # A spoon's bowl and a small dish look alike. The rest of the object tells them apart.
        whole = crop(maps.deep, owners, boxes[:, 4:], 3, DEEP_STRIDE).mean((2, 3))
        summary = self.shape(far) + self.content(embedding) + self.context(whole)
        return Features(near, far, functional.relu(summary), embedding)

    def class_logits(self, summary: Tensor, noise: Tensor) -> Tensor:
        """(N, S, K + 1), given noise (N or 1, S, units)."""
        first, second, _ = noise.split(SITE_WIDTHS, -1)
        return self.classify(functional.relu(self.hidden(summary[:, None] * first)) * second)

    def mask_logits(
        self, near: Tensor, far: Tensor, fine: Tensor, owners: Tensor, boxes: Tensor, noise: Tensor
    ) -> Tensor:
        """(N, S, 64, 64) over each box's window, given noise (N or 1, S, units)."""
        outline = self.outline(near + doubled(self.from_far(far)))
        outline = self.widening.T @ (outline @ self.widening)
        detail = crop(fine, owners, mask_windows(boxes), MASK_SIZE, FINE_STRIDE).flatten(2)
        # As a product, the 1x1 convolution needs no change of memory layout.
        mixing = self.detail.weight.flatten(1).expand(detail.shape[0], -1, -1)
        bases = mixing.bmm(detail).add_(outline.flatten(2)).relu_()
        weights = self.basis_weights * noise.split(SITE_WIDTHS, -1)[2]
        return (weights @ bases).unflatten(2, (MASK_SIZE, MASK_SIZE))

    def forward(
        self,
        cell_boxes: Tensor,
        deep: Tensor,
        coarse: Tensor,
        fine: Tensor,
        boxes: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One image's windows (N, 4), class vectors (N, S, K + 1), masks (N, S, 64, 64), and
        distances (N, K) from each class's training parts."""
        owners = torch.zeros_like(boxes[:, 0])
        near, far, summary, embedding = self.encode(
            Maps(cell_boxes, deep, coarse, fine), owners, boxes
        )
        class_probs = self.class_logits(summary, noise[None]).softmax(-1)
        masks = self.mask_logits(near, far, fine, owners, boxes, noise[None]).sigmoid()
        distances = cosine_distance(embedding, self.prototypes) / self.median_distances
        return mask_windows(boxes), class_probs, masks, distances


class LiveNetwork(nn.Module):
    # The layers with rows for each class: (has background rows, rows per class).
    CLASS_LAYERS: ClassVar = {
        "trunk.guess.1": (False, 1),
        "heads.classify": (True, 1),
        "deep_classes": (True, 1),
        "pixel_classes": (True, 1),
        "object_classes": (False, 1),
    }
    # What a model of format version 1 lacks. As they are built, they change none of its answers.
    GUARD_LAYERS = ("trunk.think", "trunk.scene_", "heads.context", "object_classes")
    # What `train` measures once the weights are final.
    MEASURED = ("trunk.prototypes", "heads.prototypes", "heads.median_distances")

    def __init__(self, backbone: str, classes: int, dropout_rate: float, pretrained: bool) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.trunk = Trunk(backbone, classes, pretrained)
        self.heads = Heads(classes)
        # Only training reads these. A class for every cell teaches the maps quickly.
        self.deep_classes = nn.Conv2d(DEEP_WIDTH, classes + 1, 1)
        self.pixel_classes = nn.Conv2d(FINE_WIDTH, classes + 1, 1)
        self.object_classes = zeroed(nn.Conv2d(DEEP_WIDTH, classes, 1), -2.0)

    @property
    def encoder(self) -> nn.Module:
        return self.trunk.backbone

    def early_layers(self) -> list[nn.Module]:
        """What stays fixed in a trained backbone: the layers down to stride 4, and the depthwise
        kernels. On a CPU, their gradients would take half of each step."""
        last = self.trunk.backbone.feature_info.module_name(1)
        names, modules = zip(*self.encoder.named_modules(), strict=True)
        end = max(i for i, name in enumerate(names) if f"{name}.".startswith(f"{last}."))
        early: list[nn.Module] = [
            each for each in modules[: end + 1] if isinstance(each, nn.Conv2d | nn.BatchNorm2d)
        ]
        return early + [each for each in modules if isinstance(each, nn.Conv2d) and each.groups > 1]
