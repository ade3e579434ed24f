"""A small classifier on frozen patch features, which is all that the teacher learns."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import nn

from surehand.utils.arrays import Floats, Ints

UNKNOWN = -1  # in a label map: a pixel whose class nobody knows
HIDDEN = 128
BATCH = 512
MAX_PLAIN_PATCHES = 200  # patches of nothing but background, taken from each image


@dataclass(frozen=True)
class Patches:
    """Training rows: (N, C) features, and the (N, K) share of each patch that each class covers."""

    features: Floats
    shares: Floats

    @classmethod
    def labelled(cls, features: Floats, label_map: Ints, classes: int) -> Patches:
        """The patches of (h, w, C) features under an (H, W) map, in which 0 is the background."""
        grid = features.shape[1], features.shape[0]
        shares = np.zeros((grid[0] * grid[1], classes), np.float32)
        for label in np.unique(label_map[label_map != UNKNOWN]):
            covered = (label_map == label).astype(np.float32)
            shares[:, label] = cv2.resize(covered, grid, interpolation=cv2.INTER_AREA).ravel()
        known = shares.sum(1)
        keep = known > 0.5
        plain = np.flatnonzero(shares[:, 0] > 0.999)
        keep[np.random.default_rng(len(plain)).permutation(plain)[MAX_PLAIN_PATCHES:]] = False
        return cls(features.reshape(len(shares), -1)[keep], shares[keep] / known[keep, None])

    @classmethod
    def joined(cls, many: Iterable[Patches]) -> Patches:
        features, shares = zip(*((each.features, each.shares) for each in many), strict=True)
        return cls(np.concatenate(features), np.concatenate(shares))


class PartHead:
    """Tells each patch's class from its features. It is fitted on construction, in seconds."""

    def __init__(self, patches: Patches, steps: int = 400, seed: int = 0) -> None:
        features, shares = torch.from_numpy(patches.features), torch.from_numpy(patches.shares)
        # Rare classes are drawn more often, though not as often as common ones.
        chances = shares @ shares.sum(0).clamp(min=1) ** -0.5
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            self.layers = nn.Sequential(
                nn.LayerNorm(features.shape[1]),
                nn.Dropout(0.2),
                nn.Linear(features.shape[1], HIDDEN),
                nn.GELU(),
                nn.Linear(HIDDEN, shares.shape[1]),
            )
            optimizer = torch.optim.AdamW(self.layers.parameters(), weight_decay=0.1)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, steps, pct_start=0.1)
            for rows in torch.multinomial(chances, steps * BATCH, True).split(BATCH):
                optimizer.zero_grad()
                logits = self.layers(features[rows].float())
                nn.functional.cross_entropy(logits, shares[rows]).backward()
                optimizer.step()
                schedule.step()
        self.layers.eval()

    @torch.no_grad()
    def probabilities(self, features: Floats, size: tuple[int, int]) -> Floats:
        """(K, H, W) class probabilities of (h, w, C) features, enlarged to `size`, (H, W)."""
        coarse = self.layers(torch.from_numpy(features).float()).softmax(-1).permute(2, 0, 1)
        return nn.functional.interpolate(coarse[None], size, mode="bilinear")[0].numpy()
