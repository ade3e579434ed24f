"""Sampling the `live` network. Its two graphs may be run by ONNX Runtime or by torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surehand.inference.config import ModelConfig
from surehand.inference.proposals import propose
from surehand.structures.boxes import cells_to_pixels, tight_boxes
from surehand.structures.detections import DetectionBatch
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.images import network_input

# Units at the live network's three dropout sites: two class layers, then the mask bases.
LIVE_SITE_WIDTHS = (192, 128, 16)

Graph = Callable[..., Sequence[Any]]  # arrays in, arrays out

MAX_PROPOSALS = 100
SQUEEZE = 0.05  # less than training stretches by; it saves 9% of the trunk on a 4:3 frame


def live_noise(rng: np.random.Generator, samples: int, rate: float) -> Floats:
    """Inverted-dropout factors (samples, units): each row is one thinned network."""
    kept = rng.random((samples, sum(LIVE_SITE_WIDTHS)), np.float32) >= rate
    return kept / np.float32(1 - rate)


class LiveEngine:
    stacks_are_aligned = True  # all samples of a candidate share its window

    def __init__(self, config: ModelConfig, trunk: Graph, heads: Graph, device: str) -> None:
        self.config, self.trunk, self.heads, self.device = config, trunk, heads, device

    def sample(
        self, rgb: Pixels, samples: int, rng: np.random.Generator | None
    ) -> list[DetectionBatch]:
        padded, (height, width) = network_input(rgb, self.config.input_size, SQUEEZE)
        scores, cell_boxes, *maps = self.trunk(padded[None])
        candidates = propose(
            scores[0],
            cell_boxes[0],
            self.config.min_candidate_score,
            MAX_PROPOSALS,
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
            DetectionBatch(passes, *part)
            for part in zip(boxes, class_probs, masks, windows, strict=True)
        ]
