"""What the `live` network is trained to do."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from surehand.engines.noise import live_noise
from surehand.engines.proposals import propose
from surehand.network.batches import Batch, Target
from surehand.network.live import (
    COARSE_STRIDE,
    FINE_STRIDE,
    MASK_SIZE,
    LiveNetwork,
    crop,
    doubled,
    mask_windows,
)

MOST_CANDIDATES = 10  # per image: the trunk's own, and as many again made from true boxes
MOST_MASKS = 5  # per image, on average over a batch
MATCH_IOU = 0.5


@dataclass(frozen=True)
class Candidates:
    """The boxes that the heads are trained on, with what they should answer."""

    owners: Tensor  # (N,) image in the batch
    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,) 0 where no part matches
    masks: Tensor  # (N, 64, 64) the nearest part, over the box's window


def live_losses(network: LiveNetwork, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
    logits, maps = network.trunk(batch.images)
    cells = zip(
        logits, maps.cell_boxes, network.deep_classes(maps.deep), batch.targets, strict=True
    )
    parts = max(sum(len(target.labels) for target in batch.targets), len(batch.targets))
    score_loss, box_loss, deep_loss = torch.stack([_cell_losses(*c) for c in cells]).sum(0) / parts

    # RoIAlign crashes on a NaN box. The box loss above has already recorded any.
    maps = maps._replace(cell_boxes=maps.cell_boxes.detach().nan_to_num())
    chosen = _candidates(logits.detach(), maps.cell_boxes, batch.targets, rng)
    noise = torch.from_numpy(live_noise(rng, len(chosen.boxes), network.dropout_rate))
    noise = noise[:, None].to(logits.device)
    near, far, summary = network.heads.encode(maps, chosen.owners, chosen.boxes)
    class_logits = network.heads.class_logits(summary, noise)[:, 0]
    class_loss = functional.cross_entropy(class_logits, chosen.labels)

    # Batch norm needs input even when no part matches, so a lone negative stands in, unweighted.
    matched = np.flatnonzero(chosen.labels.cpu().numpy())
    some = rng.permutation(matched)[: MOST_MASKS * len(batch.targets)].tolist() or [0]
    mask_logits = network.heads.mask_logits(
        near[some], far[some], maps.fine, chosen.owners[some], chosen.boxes[some], noise[some]
    )
    mask_loss = _mask_loss(mask_logits[:, 0], chosen.masks[some]) * min(len(matched), 1)
    return {
        "score": 3 * score_loss,
        "box": 2 * box_loss,
        "deep": deep_loss,
        "class": 1.5 * class_loss,
        "mask": 2.5 * mask_loss,
        "pixel": 2 * _pixel_loss(network.pixel_classes(maps.fine), batch.targets),
    }


def _cell_losses(logits: Tensor, cell_boxes: Tensor, deep_logits: Tensor, target: Target) -> Tensor:
    """One image's score, box and deep class losses. Parts weigh the same, however small."""
    logits, cell_boxes = logits.flatten(1).T, cell_boxes.flatten(1).T  # a row per cell
    wanted, weights = torch.zeros_like(logits), torch.full_like(logits[:, 0], 1 / 20)
    box_loss = cell_boxes.sum() * 0
    surprise = -doubled(deep_logits.log_softmax(0)[None])[0].flatten(1)  # (K + 1, cells)
    empty = torch.ones_like(weights)
    deep_loss = surprise.new_zeros(())
    if len(target.labels):
        cover = functional.avg_pool2d(target.masks, COARSE_STRIDE).flatten(1)
        empty = cover.amax(0) == 0
        deep_loss = ((surprise[target.labels] * cover).sum(1) / cover.sum(1)).sum()
        # Relative to the part's best cell, so that a thin shaft owns cells too.
        claim, owner = (cover / cover.amax(1, keepdim=True)).max(0)
        cells = torch.nonzero(claim > 0.4)[:, 0]
        owner = owner[cells]
        share = 1 / torch.bincount(owner)[owner]
        boxes, true_boxes = cell_boxes[cells], target.boxes[owner]
        box_loss = (generalized_box_iou_loss(boxes, true_boxes) * share).sum()
        # A cell's score learns the IoU of its box, so the best boxes come first.
        ious = box_iou(boxes.detach(), target.boxes).gather(1, owner[:, None])[:, 0]
        wanted[cells, target.labels[owner] - 1] = ious
        weights[cells] = (share / 20).sqrt() * 2
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    focus = (logits.sigmoid() - wanted).square()  # quality focal loss (Li et al. 2020)
    deep_loss = deep_loss + 6 * (surprise[0] * empty).mean()
    return torch.stack([((errors * focus).sum(1) * weights).sum(), box_loss, deep_loss])


def _candidates(
    logits: Tensor, cell_boxes: Tensor, targets: list[Target], rng: np.random.Generator
) -> Candidates:
    scores, guesses = logits.amax(1).sigmoid().cpu().numpy(), cell_boxes.cpu().numpy()
    found = []
    for image, target in enumerate(targets):
        true_boxes = rng.permutation(target.boxes.cpu().numpy())[: MOST_CANDIDATES // 2]
        sides = np.tile(true_boxes[:, 2:] - true_boxes[:, :2], 2)
        shaken = true_boxes + sides * rng.normal(0, 0.07, sides.shape).clip(-0.3, 0.3)
        limit = min(len(target.labels) + 2, MOST_CANDIDATES)
        proposed = propose(scores[image], guesses[image], 0.1, limit)
        if not len(proposed):
            proposed = guesses[image].reshape(4, -1).T[[scores[image].argmax()]]
        boxes = torch.from_numpy(np.concatenate([proposed, shaken])).to(logits)
        owners = torch.full((len(boxes),), image, device=boxes.device)
        labels, masks = torch.zeros_like(owners), boxes.new_zeros(len(boxes), MASK_SIZE, MASK_SIZE)
        if len(target.labels):
            ious, nearest = box_iou(boxes, target.boxes).max(1)
            labels = target.labels[nearest] * (ious >= MATCH_IOU)
            masks = crop(target.masks[:, None], nearest, mask_windows(boxes), MASK_SIZE, 1, 2)[:, 0]
        found.append((owners, boxes, labels, masks))
    return Candidates(*(torch.cat(column) for column in zip(*found, strict=True)))


def _mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Log loss per true pixel, as PMQ counts it, tempered so that hopeless parts do not rule."""
    errors = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    return torch.log1p(errors.sum((1, 2)) / masks.sum((1, 2)).clamp(min=16)).mean()


def _pixel_loss(logits: Tensor, targets: list[Target]) -> Tensor:
    label_maps = torch.zeros_like(logits[:, 0], dtype=torch.long)
    for label_map, target in zip(label_maps, targets, strict=True):
        for mask, label in zip(target.masks, target.labels, strict=True):
            top_left, bottom_right = (mask[i::FINE_STRIDE, i::FINE_STRIDE] for i in (0, 1))
            label_map.masked_fill_(top_left + bottom_right > 1, label)
    return functional.cross_entropy(logits, label_maps)
