"""Scenes as batches of tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from surehand.datasets.masked_images import MaskedImage
from surehand.utils.arrays import Floats


@dataclass(frozen=True)
class Batch:
    """B scenes padded to one size, a multiple of 32."""

    images: Tensor  # uint8 (B, H, W, 3)
    scenes: Sequence[MaskedImage]  # with no colour channel, so that pixels leave a worker once
    targets: Sequence[Tensor] = ()  # those that a design can work out before its network runs

    @classmethod
    def of(cls, scenes: Sequence[MaskedImage]) -> Batch:
        sizes = np.array([scene.pixels.shape[:2] for scene in scenes], int)
        canvas = sizes.max(0) + -sizes.max(0) % 32
        padded = [
            np.pad(scene.pixels, ((0, down), (0, right), (0, 0)), "edge")
            for scene, (down, right) in zip(scenes, canvas - sizes, strict=True)
        ]
        labels = [replace(scene, pixels=padded[0][..., :0]) for scene in scenes]
        return cls(torch.from_numpy(np.stack(padded)), labels)

    def to(self, device: torch.device) -> Batch:
        return Batch(self.images.to(device), self.scenes, [t.to(device) for t in self.targets])


def part_boxes(scene: MaskedImage) -> Floats:
    """(G, 8) each part's box, and then that of its whole object."""
    boxes = np.array([part.box for part in scene.parts], np.float32).reshape(-1, 4)
    numbers = np.array([part.object_id for part in scene.parts])
    siblings = np.where((numbers[:, None] == numbers)[..., None], boxes, boxes[:, None])
    low, high = siblings[..., :2].min(1, initial=np.inf), siblings[..., 2:].max(1, initial=0)
    return np.hstack([boxes, low, high])
