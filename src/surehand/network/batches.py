"""Scenes as batches of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from surehand.datasets.augmentation import MaskedImage
from surehand.structures.boxes import tight_boxes


@dataclass(frozen=True)
class Target:
    """One image's parts. G is 0 for a negative."""

    masks: Tensor  # (G, H, W) in 0..1
    labels: Tensor  # (G,)
    boxes: Tensor  # (G, 4)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # uint8 (B, H, W, 3)
    targets: list[Target]

    @classmethod
    def of(cls, scenes: Sequence[MaskedImage], device: torch.device) -> "Batch":
        """Pads the scenes to one size, a multiple of 32."""
        sizes = np.array([scene.pixels.shape[:2] for scene in scenes])
        canvas = sizes.max(0) + -sizes.max(0) % 32
        images, targets = [], []
        for scene, (down, right) in zip(scenes, canvas - sizes, strict=True):
            images.append(np.pad(scene.pixels, ((0, down), (0, right), (0, 0)), "edge"))
            padded = np.pad(scene.masks, ((0, 0), (0, down), (0, right)))
            boxes = tight_boxes(padded > 127)  # after augmentation, so never stale
            visible = boxes.any(1)
            masks, labels, corners = (
                torch.from_numpy(values[visible]).to(device)
                for values in (padded, scene.labels, boxes)
            )
            targets.append(Target(masks / 255, labels, corners))
        return cls(torch.from_numpy(np.stack(images)).to(device), targets)
