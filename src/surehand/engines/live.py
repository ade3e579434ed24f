"""Sampling the `live` network. Its two graphs may be run by ONNX Runtime or by torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surehand.arrays import Pixels
from surehand.boxes import cells_to_pixels, tight_boxes
from surehand.detections import Stack
from surehand.engines.noise import live_noise
from surehand.engines.proposals import propose
from surehand.images import network_input
from surehand.model_folder import ModelConfig

Graph = Callable[..., Sequence[Any]]  # arrays in, arrays out

MOST_PROPOSALS = 100
SQUEEZE = 0.05  # less than training stretches by; it saves 9% of the trunk on a 4:3 frame


class LiveEngine:
    stacks_are_aligned = True  # all samples of a candidate share its window

    def __init__(self, config: ModelConfig, trunk: Graph, heads: Graph, device: str) -> None:
        self.config, self.trunk, self.heads, self.device = config, trunk, heads, device

    def sample(self, rgb: Pixels, samples: int, rng: np.random.Generator | None) -> list[Stack]:
        padded, (height, width) = network_input(rgb, self.config.input_size, SQUEEZE)
        scores, cell_boxes, *maps = self.trunk(padded[None])
        candidates = propose(
            scores[0],
            cell_boxes[0],
            self.config.min_candidate_score,
            MOST_PROPOSALS,
            strict=True,
        )
        if not len(candidates):
            return []
        rate = 0 if rng is None else self.config.dropout_rate
        noise = live_noise(rng or np.random.default_rng(0), samples, rate)
        windows, class_probs, masks = self.heads(cell_boxes, *maps, candidates, noise)

        frame = np.tile(rgb.shape[1::-1], 2)
        windows = np.repeat(windows[:, None] * frame / (width, height, width, height), samples, 1)
        boxes = cells_to_pixels(tight_boxes(masks > 0.5), windows, masks.shape[2:]).clip(0, frame)
        passes = np.arange(samples)
        return [
            Stack(passes, *part) for part in zip(boxes, class_probs, masks, windows, strict=True)
        ]
