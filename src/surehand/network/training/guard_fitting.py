"""Measuring what a trained `live` network finds familiar, and how often its parts are right."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.cluster import kmeans_plusplus
from torch import Tensor
from torch.nn import functional

from surehand.datasets.augmentation import Augmenter
from surehand.datasets.masked_images import IGNORED, MaskedImage, masked_image
from surehand.inference.config import Guards, ModelConfig
from surehand.inference.evidence import evidence_for
from surehand.inference.segmenter import Segmenter
from surehand.merging.merged_part import MergedPart
from surehand.network.batches import Batch, part_boxes
from surehand.network.designs import engine_for
from surehand.network.live.kernels import any_size_kernels
from surehand.network.live.model import LiveNetwork, cosine_distance
from surehand.network.training.scene_stream import scene_size
from surehand.utils.arrays import Floats

MIN_SCENES, MAX_SCENES = 24, 900
CELLS_PER_SCENE = 24
PARTS_PER_PROTOTYPE = 6  # with fewer, a part would be its own prototype
FAMILIAR_PARTS, FAMILIAR_CELLS = 0.985, 0.998  # the shares of held-out ones that pass
MIN_RIGHT_PARTS = 20  # to place the threshold of novelty by
PRIOR_STRENGTH = 2.0  # pulls the score's weights to their defaults, which matters on few parts
KNOWN_STRENGTH = 200.0  # to those of a start, which may have been fitted on far more kinds of scene


def fitted_guards(
    network: LiveNetwork,
    config: ModelConfig,
    training: Augmenter,
    held_out: Augmenter,
    trained_on: int,
    known: Guards | None,
) -> Guards:
    """Fills the network's prototypes from a tenth as many scenes as it was `trained_on`. Sets the
    thresholds and the calibration of scores on held-out ones: clean, far, degraded and cluttered.

    `known` are the guards of a start that it stayed near. What was familiar then, stays so.
    """
    scenes = min(max(trained_on // 10, MIN_SCENES), MAX_SCENES)
    # However short the training was, novelty must know each photo's parts.
    familiar = max(scenes, min(2 * len(set(training.photos)), MAX_SCENES))
    _fit_prototypes(network, _scenes(training, familiar, clean_every=2), known is not None)
    hard_cases = list(_scenes(held_out, scenes // 2, clean_every=3))
    distances = torch.cat([_pass(network, scene)[2] for scene in hard_cases[:200]])
    least = known or Guards(part_distance=0, cell_distance=1e-3)
    cell_distance = max(float(distances.quantile(FAMILIAR_CELLS)), least.cell_distance)
    guards = replace(known or Guards(), cell_distance=cell_distance)

    model = Segmenter([engine_for(replace(config, guards=replace(guards, min_score=0)), network)])
    rows, right, right_distances = [], [], []
    for scene in hard_cases:
        samples = model.sample(scene.pixels)
        merged = model.cluster(samples)
        assert samples.cues is not None
        evidence = evidence_for(merged, samples.cues)
        for part, row, distance in zip(
            merged.parts, evidence.features, evidence.distances, strict=True
        ):
            if (verdict := _is_right(part, scene)) is not None:
                rows.append(row)
                right.append(verdict)
                right_distances += [distance] * verdict
    features, truth = np.array(rows).reshape(-1, len(guards.score_weights)), np.array(right, bool)
    if len(right_distances) >= MIN_RIGHT_PARTS:
        limit = np.quantile(right_distances, FAMILIAR_PARTS) + 0.05  # above 0, whatever the data
        guards = replace(guards, part_distance=max(float(limit), least.part_distance))
    strength = KNOWN_STRENGTH if known else PRIOR_STRENGTH
    weights = _logistic_regression(features, truth, np.array(guards.score_weights), strength)
    return replace(guards, score_weights=tuple(weights.round(4).tolist()))


def _scenes(augmenter: Augmenter, count: int, clean_every: int) -> Iterator[MaskedImage]:
    rng, size = np.random.default_rng(0), scene_size(augmenter.input_size, 0)
    order = rng.permutation(len(augmenter.photos))
    for number in range(count):
        photo = augmenter.photos[order[number % len(order)]]
        if number % clean_every:
            yield augmenter.scene(photo, size, rng)
        else:
            image = masked_image(photo, min(augmenter.long_side, max(photo.size)))
            yield replace(image, unlabelled_classes=augmenter.unlabelled_classes[photo])


@torch.no_grad()
def _pass(network: LiveNetwork, scene: MaskedImage) -> tuple[Tensor, Tensor, Tensor]:
    """The embeddings of a scene's true parts (G, C) and of its cells (n, C), and its cells'
    distances."""
    device = next(network.parameters()).device
    with any_size_kernels(device):
        _, maps = network.trunk(Batch.of([scene]).images.to(device))
    boxes, cells = torch.from_numpy(part_boxes(scene)).to(device), maps.deep[0].flatten(1).T
    own = maps._replace(cell_boxes=maps.cell_boxes[:, :4])
    parts = network.heads.encode(own, boxes[:, 0] * 0, boxes).embedding if len(boxes) else cells[:0]
    return parts.cpu(), cells.cpu(), network.trunk.cell_distances(maps.deep).flatten()[::3].cpu()


def _fit_prototypes(network: LiveNetwork, scenes: Iterable[MaskedImage], keep: bool) -> None:
    rng, parts, labels, cells = np.random.default_rng(0), [], [], []
    for scene in scenes:
        own_parts, own_cells, _ = _pass(network, scene)
        parts.append(own_parts)
        labels += [part.label for part in scene.parts]
        cells.append(own_cells[rng.integers(len(own_cells), size=CELLS_PER_SCENE).tolist()])
    embeddings, heads = torch.cat(parts), network.heads
    everything = torch.cat([*cells, embeddings])
    refit(network.trunk.prototypes[0], everything, keep)
    distances, before = {}, heads.median_distances * heads.prototypes.flatten(1).any(1) * keep
    for label in set(labels):
        own = embeddings[torch.tensor(labels) == label]
        refit(prototypes := heads.prototypes[label - 1], own, keep)
        distances[label] = cosine_distance(own, prototypes[None].cpu())[:, 0]
    if distances:
        typical = max(float(torch.cat(list(distances.values())).median()), 1e-3)
        medians = torch.full_like(before, typical)
        for label, own in distances.items():  # a rare class leans on the others
            medians[label - 1] = (len(own) * own.median() + 30 * typical) / (len(own) + 30)
        heads.median_distances.copy_(medians.maximum(before))


def refit(prototypes: Tensor, vectors: Tensor, keep: bool) -> None:
    """Sets unit vectors (P, C) by spherical k-means. They repeat if there are few to cluster.

    With `keep`, the present ones count twice as much as all the vectors.
    """
    unit, count = functional.normalize(vectors), len(prototypes)
    if keep and prototypes.any():
        copies = max(2 * len(unit) // count, PARTS_PER_PROTOTYPE)
        unit = torch.cat([unit, prototypes.cpu().repeat(copies, 1)])
    clusters = min(count, -(-len(unit) // PARTS_PER_PROTOTYPE))
    centres = torch.from_numpy(kmeans_plusplus(unit.numpy(), clusters, random_state=0)[0])
    for _ in range(12):
        centres = functional.normalize(
            (1e-3 * centres).index_add(0, (unit @ centres.T).argmax(1), unit)
        )
    prototypes.copy_(centres[torch.arange(count) % clusters])


def _is_right(part: MergedPart, scene: MaskedImage) -> bool | None:
    """Whether it has an IoU of 0.5 with a true part of its class, or None if labels cannot say."""
    shape = part.shape
    for truth in (each for each in scene.parts if each.label == part.label):
        mask = scene.cover([truth]) > 127
        shared = np.count_nonzero(mask[shape.region] & shape.mask)
        if 3 * shared >= mask.sum() + shape.area:
            return True
    ignored = scene.cover([each for each in scene.instances if each.label == IGNORED]) > 127
    unknown = 2 * np.count_nonzero(ignored[shape.region] & shape.mask) > shape.area
    return None if unknown or part.label in scene.unlabelled_classes else False


def _logistic_regression(
    features: Floats, truth: np.ndarray, prior: Floats, strength: float
) -> Floats:
    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, offset = features @ weights, weights - prior
        nll = (np.logaddexp(0, logits) - truth * logits).sum()
        gradient = features.T @ (expit(logits) - truth) + strength * offset
        return nll + strength * offset @ offset / 2, gradient

    return minimize(loss, prior, jac=True).x
