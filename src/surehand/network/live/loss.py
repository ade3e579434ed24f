"""What the `live` network is trained to do."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from surehand.inference.live_engine import live_noise
from surehand.inference.proposals import propose
from surehand.network.batches import Batch, Target
from surehand.network.live.model import (
    COARSE_STRIDE,
    FINE_STRIDE,
    MASK_SIZE,
    LiveNetwork,
    crop,
    doubled,
    mask_windows,
)

MAX_CANDIDATES = 10  # per image: the trunk's own, and as many again made from true boxes
MAX_MASKS = 5  # per image, on average over a batch
MATCH_IOU, STRAY_IOU = 0.5, 0.05  # with a true box: enough to be that part, too little to be any
SAMPLES = 8  # per candidate
STRAY_AREA = 1200  # cells that an empty mask's loss is divided by, in place of a part's area


@dataclass(frozen=True)
class Candidates:
    """The boxes that the heads are trained on, with what they should answer."""

    owners: Tensor  # (N,) image in the batch
    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,) 0 where no part matches
    strays: Tensor  # (N,) true where the box is far from every part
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
    noise = torch.from_numpy(live_noise(rng, len(chosen.boxes) * SAMPLES, network.dropout_rate))
    noise = noise.unflatten(0, (-1, SAMPLES)).to(logits.device)
    near, far, summary = network.heads.encode(maps, chosen.owners, chosen.boxes)
    # The losses judge the mean of the samples, which is what users get. Judging each sample by
    # itself would teach the network to ignore its dropout, and leave no epistemic variance.
    class_logs = network.heads.class_logits(summary, noise).log_softmax(-1)
    class_loss = functional.nll_loss(class_logs.logsumexp(1) - math.log(SAMPLES), chosen.labels)

    # Strays learn empty masks, so that the samples disagree on what only looks like a part.
    matched, strays = (np.flatnonzero(x.cpu().numpy()) for x in (chosen.labels, chosen.strays))
    some = rng.permutation(matched)[: MAX_MASKS * len(batch.targets)].tolist()
    # Batch norm needs input, so the first candidate stands in when there is nothing else.
    some = some + rng.permutation(strays)[: len(batch.targets) // 2 + 1].tolist() or [0]
    mask_logits = network.heads.mask_logits(
        near[some], far[some], maps.fine, chosen.owners[some], chosen.boxes[some], noise[some]
    )
    mask_loss = _mask_loss(mask_logits, chosen.masks[some], chosen.strays[some])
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
        true_boxes = rng.permutation(target.boxes.cpu().numpy())[: MAX_CANDIDATES // 2]
        sides = np.tile(true_boxes[:, 2:] - true_boxes[:, :2], 2)
        shaken = true_boxes + sides * rng.normal(0, 0.07, sides.shape).clip(-0.3, 0.3)
        limit = min(len(target.labels) + 2, MAX_CANDIDATES)
        proposed = propose(scores[image], guesses[image], 0.1, limit)
        if not len(proposed):
            proposed = guesses[image].reshape(4, -1).T[[scores[image].argmax()]]
        boxes = torch.from_numpy(np.concatenate([proposed, shaken])).to(logits)
        owners = torch.full((len(boxes),), image, device=boxes.device)
        labels, masks = torch.zeros_like(owners), boxes.new_zeros(len(boxes), MASK_SIZE, MASK_SIZE)
        ious = boxes.new_zeros(len(boxes))
        if len(target.labels):
            ious, nearest = box_iou(boxes, target.boxes).max(1)
            labels = target.labels[nearest] * (ious >= MATCH_IOU)
            masks = crop(target.masks[:, None], nearest, mask_windows(boxes), MASK_SIZE, 1, 2)[:, 0]
        strays = ious < STRAY_IOU
        found.append((owners, boxes, labels, strays, masks * ~strays[:, None, None]))
    return Candidates(*(torch.cat(column) for column in zip(*found, strict=True)))


def _mask_loss(logits: Tensor, masks: Tensor, strays: Tensor) -> Tensor:
    """Log loss per true pixel, as PMQ counts it, tempered so that hopeless parts do not rule."""
    inside, outside = (((side * logits).sigmoid().mean(1) + 1e-12).log() for side in (1, -1))
    errors = -(masks * inside + (1 - masks) * outside).sum((1, 2))
    areas = torch.where(strays, STRAY_AREA, masks.sum((1, 2)).clamp(min=16))
    return torch.log1p(errors / areas).mean()


def _pixel_loss(logits: Tensor, targets: list[Target]) -> Tensor:
    label_maps = torch.zeros_like(logits[:, 0], dtype=torch.long)
    for label_map, target in zip(label_maps, targets, strict=True):
        for mask, label in zip(target.masks, target.labels, strict=True):
            top_left, bottom_right = (mask[i::FINE_STRIDE, i::FINE_STRIDE] for i in (0, 1))
            label_map.masked_fill_(top_left + bottom_right > 1, label)
    return functional.cross_entropy(logits, label_maps)
