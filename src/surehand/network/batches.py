"""Scenes as batches of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from surehand.datasets.masked_images import MaskedImage
from surehand.utils.arrays import Floats


@dataclass(frozen=True)
class Batch:
    """B scenes padded to one size, a multiple of 32."""

    images: Tensor  # uint8 (B, H, W, 3)
    scenes: Sequence[MaskedImage]

    @classmethod
    def of(cls, scenes: Sequence[MaskedImage], device: torch.device) -> "Batch":
        sizes = np.array([scene.pixels.shape[:2] for scene in scenes])
        canvas = sizes.max(0) + -sizes.max(0) % 32
        padded = [
            MaskedImage(
                np.pad(scene.pixels, ((0, down), (0, right), (0, 0)), "edge"),
                scene.instances,
                scene.unlabelled_classes,
            )
            for scene, (down, right) in zip(scenes, canvas - sizes, strict=True)
        ]
        return cls(torch.from_numpy(np.stack([each.pixels for each in padded])).to(device), padded)


def part_boxes(scene: MaskedImage) -> Floats:
    """(G, 8) each part's box, and then that of its whole object."""
    boxes = np.array([part.box for part in scene.parts], np.float32).reshape(-1, 4)
    numbers = np.array([part.object_id for part in scene.parts])
    wholes = [[*boxes[numbers == n, :2].min(0), *boxes[numbers == n, 2:].max(0)] for n in numbers]
    return np.hstack([boxes, np.array(wholes, np.float32).reshape(-1, 4)])
