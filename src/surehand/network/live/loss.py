"""What the `live` network is trained to do."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from surehand.inference.noise import SITE_WIDTHS
from surehand.network.batches import Batch
from surehand.network.live.crops import mask_windows
from surehand.network.live.model import Dense, LiveNetwork, Maps, doubled
from surehand.network.live.targets import CellTargets, candidates, window_masks

MAX_MASKS = 4  # per image, on average over a batch
SAMPLES = 6  # per candidate
NEGATIVE_AREA = 1200  # cells that an empty mask's loss is divided by, in place of a part's area
TEMPERATURE = 0.08  # of the soft minimum over the samples' losses


def live_losses(network: LiveNetwork, batch: Batch, rng: np.random.Generator) -> dict[str, Tensor]:
    dense, maps = network.trunk(batch.images)
    targets = CellTargets(*batch.targets)
    losses = _dense_losses(network, dense, maps, targets)
    # RoIAlign crashes on a NaN box. The box loss has already recorded any.
    maps = maps._replace(cell_boxes=maps.cell_boxes.detach().nan_to_num())
    return losses | _head_losses(network, batch, dense, maps, targets, rng)


def _log_probs(logits: Tensor, unlabelled: Tensor) -> Tensor:
    """Log-softmax over axis 1, where the background's entry also counts the unlabelled classes."""
    logs = logits.log_softmax(1)
    if not unlabelled.any():
        return logs
    allowed = unlabelled.clone()
    allowed[:, 0] = True
    allowed = allowed.view(*allowed.shape, *[1] * (logs.ndim - 2))
    return torch.cat([logs.masked_fill(~allowed, -1e4).logsumexp(1, True), logs[:, 1:]], 1)


def _planes(layer: nn.Conv2d, features: Tensor) -> Tensor:
    """A 1x1 convolution as a product, which leaves the channels first, as softmax wants them."""
    assert layer.bias is not None
    weights = layer.weight.flatten(1).expand(len(features), -1, -1)
    planes = torch.baddbmm(layer.bias[:, None], weights, features.flatten(2))
    return planes.unflatten(2, features.shape[2:])


def _dense_losses(
    network: LiveNetwork, dense: Dense, maps: Maps, targets: CellTargets
) -> dict[str, Tensor]:
    """The losses of the trunk. Parts weigh the same, however small."""
    owned, unlabelled = targets.labels > 0, targets.unlabelled[:, :-1]
    cells = owned.nonzero(as_tuple=True)  # each use of a mask as an index would wait for the GPU
    images, shares = len(owned), targets.shares[cells]
    parts = shares.sum().clamp(min=images)
    boxes, true_boxes = maps.cell_boxes.permute(0, 2, 3, 1)[cells], targets.boxes[cells]
    part_loss, object_loss = (
        generalized_box_iou_loss(boxes[:, own], true_boxes[:, own])
        for own in (slice(4), slice(4, 8))
    )

    # Quality focal loss (Li et al. 2020): a cell's score learns how good its box is.
    logits = dense.class_logits.permute(0, 2, 3, 1)
    wanted = torch.zeros_like(logits)
    quality = (1 - part_loss.detach()).clamp(0.1, 1)
    wanted[cells] = (
        functional.one_hot(targets.labels[cells] - 1, logits.shape[-1]) * quality[:, None]
    )
    weights = torch.where(owned, 2 * (targets.shares / 20).sqrt(), targets.known / 20)[..., None]
    weights = weights * (owned[..., None] | ~unlabelled[:, None, None, 1:])
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score_loss = (errors * (logits.sigmoid() - wanted).square() * weights).sum()

    deep = doubled(_log_probs(network.deep_classes(maps.deep), unlabelled))
    nll = functional.nll_loss(deep, targets.labels, reduction="none")
    empty = (targets.cover == 0) * targets.known
    siblings = doubled(network.object_classes(maps.deep)).permute(0, 2, 3, 1)[cells]
    sibling_loss = functional.binary_cross_entropy_with_logits(
        siblings, targets.siblings[cells], reduction="none"
    )

    # In ignored regions, and where a class is not labelled, nothing says that there is no part.
    complete = ~unlabelled.any(1)[:, None, None]
    part_weights = torch.where(owned, 1 + 12 * targets.shares, empty * complete)
    person_weights = targets.person_known + 3 * targets.person
    pixel_logs = _log_probs(_planes(network.pixel_classes, maps.fine), unlabelled)
    pixel_loss = functional.nll_loss(pixel_logs, targets.pixel_labels.long(), ignore_index=-1)
    cross_entropy = functional.binary_cross_entropy_with_logits
    return {
        "score": 3 * score_loss / parts,
        "box": 2 * (part_loss * shares).sum() / parts,
        "object": ((0.7 * object_loss + 0.3 * sibling_loss.sum(1)) * shares).sum() / parts,
        "deep": 1.5 * (nll[cells] * shares).sum() / parts + 4 * (nll * empty).mean(),
        "any part": 2 * cross_entropy(dense.any_part, owned.float(), part_weights),
        "person": 2.5 * cross_entropy(dense.person, targets.person, person_weights),
        "pixel": 1.5 * pixel_loss,
    }


def _head_losses(
    network: LiveNetwork,
    batch: Batch,
    dense: Dense,
    maps: Maps,
    targets: CellTargets,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    device, images = batch.images.device, len(batch.images)
    scores = dense.class_logits.detach().amax(1).sigmoid().cpu().numpy()
    chosen = candidates(batch, scores, maps.cell_boxes.cpu().numpy(), rng)
    owners, boxes, labels, negatives = (torch.from_numpy(each).to(device) for each in chosen[:4])
    # Each draw is paired with its opposite, so that few samples give a good mean.
    draws = rng.random((len(boxes), SAMPLES // 2, sum(SITE_WIDTHS)), np.float32)
    kept = np.concatenate([draws, 1 - draws], 1) >= network.dropout_rate
    noise = torch.from_numpy(kept).to(device) / (1 - network.dropout_rate)

    features = network.heads.encode(maps._replace(cell_boxes=maps.cell_boxes[:, :4]), owners, boxes)
    # The losses judge the mean of the samples, which is what users get. Judging each sample by
    # itself would teach the network to ignore its dropout, and leave no epistemic variance.
    logits = network.heads.class_logits(features.summary, noise).transpose(1, 2)
    logs = _log_probs(logits, targets.unlabelled[owners, :-1])
    class_logs = logs.logsumexp(2) - math.log(SAMPLES)

    # Negatives learn empty masks, so that the samples disagree on what only looks like a part.
    some = rng.permutation(np.flatnonzero(chosen.labels))[: MAX_MASKS * images].tolist()
    some += rng.permutation(np.flatnonzero(chosen.negatives))[: images // 2].tolist()
    counts, some = bool(some), some or [0]  # every weight needs a gradient, even if it is 0
    rows = torch.tensor(some, device=device)
    mask_logits = network.heads.mask_logits(
        features.near[rows], features.far[rows], maps.fine, owners[rows], boxes[rows], noise[rows]
    )
    windows = mask_windows(torch.from_numpy(chosen.boxes[some])).numpy()
    masks = torch.from_numpy(window_masks([chosen.parts[i] for i in some], windows)).to(device)
    return {
        "class": 2.5 * functional.nll_loss(class_logs, labels),
        "mask": 3 * counts * _mask_loss(mask_logits, masks, negatives[rows]),
    }


def _mask_loss(logits: Tensor, masks: Tensor, negatives: Tensor) -> Tensor:
    """Log loss per true pixel, as PMQ counts it, tempered so that hopeless parts do not rule.

    One term is for the samples' mean. The other is for whichever sample is best as a whole, which
    makes samples differ by regions where the outline is in doubt, and not only along it.
    """
    areas = torch.where(negatives, NEGATIVE_AREA, masks.sum((1, 2)).clamp(min=16))
    mean = logits.sigmoid().mean(1).clamp(1e-6, 1 - 1e-6)
    of_mean = (
        functional.binary_cross_entropy(mean.nan_to_num(0.5), masks, reduction="none").sum((1, 2))
        / areas
    )
    each = (functional.softplus(logits) - logits * masks[:, None]).sum((2, 3)) / areas[:, None]
    of_best = -TEMPERATURE * ((-each.log1p() / TEMPERATURE).logsumexp(1) - math.log(SAMPLES))
    return (0.75 * of_mean.log1p() + 0.25 * of_best).mean()
