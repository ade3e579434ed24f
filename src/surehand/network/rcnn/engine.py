"""Sampling a Mask R-CNN: what precedes the first dropout runs once, and the rest in batches."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import batched_nms, clip_boxes_to_image, remove_small_boxes

from surehand.inference.config import ModelConfig
from surehand.inference.engine import Samples
from surehand.network.rcnn.dropout import sampling
from surehand.network.rcnn.model import RcnnNetwork
from surehand.structures.detections import DetectionBatch
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.images import network_input

# A batch holds at most this many samples, and this many input pixels if it runs the encoder.
BATCH_LIMITS = {"cpu": (4, 400_000), "cuda": (24, 8_000_000)}


def sample_generators(
    rng: np.random.Generator, samples: int, device: torch.device
) -> list[torch.Generator]:
    return [torch.Generator(device).manual_seed(int(s)) for s in rng.integers(2**62, size=samples)]


@dataclass(frozen=True)
class _Regions:
    """Everything up to the box head's first dropout, for one image or for a batch of samples."""

    features: dict[str, Tensor]
    proposals: list[Tensor]
    hidden: Tensor


class RcnnEngine:
    stacks_are_aligned = False

    def __init__(self, config: ModelConfig, network: RcnnNetwork) -> None:
        self.config, self.network = config, network
        self._place = next(network.parameters()).device
        self.device = self._place.type

    @torch.no_grad()
    def sample(
        self, rgb: Pixels, samples: int, rng: np.random.Generator | None, hints: Floats
    ) -> Samples:
        padded, size = network_input(rgb, self.config.input_size)
        generators = [] if rng is None else sample_generators(rng, samples, self._place)
        encoder_is_sampled = bool(generators and self.config.rate_at("enc"))
        at_once, most_pixels = BATCH_LIMITS[self._place.type]
        if encoder_is_sampled:
            at_once = min(at_once, max(1, most_pixels // (size[0] * size[1])))
        to_frame = np.tile(np.divide(rgb.shape[1::-1], size[::-1]), 2)

        stacks = []
        with torch.autocast("cuda", torch.float16, enabled=self._place.type == "cuda"):
            pixels = self.network.normalised(torch.tensor(padded[None], device=self._place))
            stem = self.network.backbone.before_dropout(pixels)
            shared = None if encoder_is_sampled else self._regions(pixels, stem, size, [])
            for start in range(0, samples, at_once):
                batch = generators[start : start + at_once]
                regions = shared or self._regions(pixels, stem, size, batch)
                counts, *found = self._detect(regions, size, batch)
                boxes, class_probs, masks = (each.float().cpu().numpy() for each in found)
                passes = np.repeat(start + np.arange(len(counts)), counts)
                boxes = boxes * to_frame
                # As torchvision pastes it, a mask fades to 0 over one more cell on each side.
                cell = (boxes[:, 2:] - boxes[:, :2]) / masks.shape[-1]
                padded_masks = np.pad(masks, ((0, 0), (1, 1), (1, 1)))
                windows = boxes + np.hstack([-cell, cell])
                stacks.append(DetectionBatch(passes, boxes, class_probs, padded_masks, windows))
        return Samples([DetectionBatch.joined(stacks)], samples, (rgb.shape[0], rgb.shape[1]))

    def _regions(
        self, pixels: Tensor, stem: Tensor, size: tuple[int, int], batch: list[torch.Generator]
    ) -> _Regions:
        count, heads = max(len(batch), 1), self.network.roi_heads
        with sampling([(generator, 1) for generator in batch]):
            features = self.network.backbone.from_dropout(stem.expand(count, -1, -1, -1))
        images = ImageList(pixels.expand(count, -1, -1, -1), [size] * count)
        proposals, _ = self.network.rpn(images, features)
        features = {level: maps.contiguous() for level, maps in features.items()}  # for RoIAlign
        pooled = heads.box_roi_pool(features, proposals, images.image_sizes)
        return _Regions(features, proposals, heads.box_head.before_dropout(pooled))

    def _detect(
        self, regions: _Regions, size: tuple[int, int], batch: list[torch.Generator]
    ) -> tuple[list[int], Tensor, Tensor, Tensor]:
        """How many detections each sample has; then their boxes, class vectors and masks."""
        heads = self.network.roi_heads
        copies = max(len(batch), 1) // len(regions.proposals)  # above 1 if the regions are shared
        proposals = regions.proposals * copies
        rows = [len(each) for each in proposals]
        with sampling(list(zip(batch, rows, strict=False))):
            hidden = heads.box_head.from_dropout(regions.hidden.repeat(copies, 1))
        logits, shifts = (each.float().split(rows) for each in heads.box_predictor(hidden))
        kept = [self._suppress(*each, size) for each in zip(logits, shifts, proposals, strict=True)]
        boxes, class_probs, labels = (torch.cat(column) for column in zip(*kept, strict=True))
        counts = [len(each[0]) for each in kept]

        by_image = [boxes] if copies > 1 else list(boxes.split(counts))
        pooled = heads.mask_roi_pool(regions.features, by_image, [size] * len(by_image))
        with sampling(list(zip(batch, counts, strict=False))):
            mask_logits = heads.mask_predictor(heads.mask_head(pooled))
        masks = mask_logits[torch.arange(len(labels), device=self._place), labels].float().sigmoid()
        return counts, boxes, class_probs, masks

    def _suppress(
        self, logits: Tensor, shifts: Tensor, proposals: Tensor, size: tuple[int, int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """torchvision's selection of detections, but keeping each one's whole class vector."""
        heads, class_probs = self.network.roi_heads, logits.softmax(-1)
        rows, labels = torch.nonzero(class_probs[:, 1:] > heads.score_thresh).T
        labels = labels + 1
        own_shifts = shifts.unflatten(1, (-1, 4))[rows, labels]
        boxes = clip_boxes_to_image(
            heads.box_coder.decode_single(own_shifts, proposals[rows]), size
        )
        kept = remove_small_boxes(boxes, 1e-2)
        scores = class_probs[rows, labels]
        kept = kept[batched_nms(boxes[kept], scores[kept], labels[kept], heads.nms_thresh)]
        kept = kept[: heads.detections_per_img]
        return boxes[kept], class_probs[rows[kept]], labels[kept]
