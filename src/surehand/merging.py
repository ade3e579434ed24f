"""Merging repeated detections into observations, by sequential clustering (BSAS).

Clusters are found and averaged on small grids. Only the result is scaled up to the image.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.alignment import aligned
from surehand.arrays import Bools, Floats
from surehand.boxes import shared_areas
from surehand.detections import Detection, Stack, stack_detections
from surehand.errors import SurehandError
from surehand.observations import Observations, PartMaps, labels_and_scores
from surehand.resampling import read_points, resample

POINTS_AT_ONCE = 32_768  # bounds the memory for counting votes


@dataclass(frozen=True)
class MergeRules:
    """The thresholds of merging. The defaults are the paper's."""

    min_score: float = 0.5  # a detection with less is dropped
    min_iou: float = 0.5  # a detection joins a cluster only with more
    min_support: float = 0.0  # share of samples that must find a part; two always must
    max_overlap: float = 1.0  # a part goes if a likelier one covers more of it than this

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 1:
                raise SurehandError(f"{name} must lie in 0..1, not {value}.")

    def confident(self, stacks: Iterable[Stack]) -> list[Stack]:
        kept = (
            stack[labels_and_scores(stack.class_probs)[1] >= self.min_score] for stack in stacks
        )
        return [stack for stack in kept if len(stack)]


def merge(
    passes: Iterable[Iterable[Detection | Mapping[str, Any]]],
    class_names: Sequence[str] | None = None,
    image_size: tuple[int, int] | None = None,
    rules: MergeRules | None = None,
) -> Observations:
    """Merges any model's repeated detections of one image.

    Args:
        passes: One list of detections for each sample.
        class_names: K + 1 names, the background first. By default, classes are numbered.
        image_size: (height, width). Masks of this shape are whole frames, and others span their
            boxes. By default it is the shape of whole-frame masks, or else the boxes' reach.
        rules: Thresholds other than the paper's.
    """
    passes, rules = list(passes), rules or MergeRules()
    if not passes:
        raise SurehandError("There are no passes to merge. Give one list of detections per sample.")
    named = tuple(() if class_names is None else class_names)
    stacks, count, size = stack_detections(passes, len(named) or None, image_size)
    names = named or ("background", *(f"class {k}" for k in range(1, count)))
    return observe(aligned(rules.confident(stacks), size), len(passes), names, size, rules)


def observe(
    stacks: Iterable[Stack],
    samples: int,
    class_names: tuple[str, ...],
    image_size: tuple[int, int],
    rules: MergeRules,
) -> Observations:
    """Observations from stacks of confident detections, each stack with a single window."""
    boxes, means, covariances, support, maps = [], [], [], [], []
    for stack in stacks:
        for members in _clusters(stack, rules.min_iou):
            share = len(set(stack.passes[members].tolist())) / samples
            if len(members) < min(2, samples) or share < rules.min_support:
                continue
            cluster = stack[np.array(members)]
            boxes.append(cluster.boxes.mean(0))
            means.append(cluster.class_probs.mean(0))
            spread = cluster.class_probs - means[-1]
            covariances.append(spread.T @ spread / len(cluster))
            support.append(share)
            maps.append(_part_maps(cluster, samples, image_size))
    classes = len(class_names)
    seen = Observations(
        class_names,
        image_size,
        samples,
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(means, np.float32).reshape(-1, classes),
        np.array(covariances, np.float32).reshape(-1, classes, classes),
        np.array(support, np.float32),
        tuple(maps),
    )
    seen = seen[np.argsort(-seen.scores, kind="stable")]
    return seen if rules.max_overlap == 1 else _without_repeats(seen, rules.max_overlap)


class _Cluster:
    def __init__(self, label: int, first: int, mask: Floats) -> None:
        self.label, self.members, self.total = label, [first], mask.copy()
        self._threshold()

    def add(self, member: int, mask: Floats) -> None:
        self.members.append(member)
        self.total += mask
        self._threshold()

    def iou(self, binary: Bools, area: int) -> float:
        shared = int(np.count_nonzero(binary & self.binary))
        return shared / max(area + self.area - shared, 1)

    def _threshold(self) -> None:
        self.binary = self.total > len(self.members) / 2
        self.area = int(np.count_nonzero(self.binary))


def _clusters(stack: Stack, min_iou: float) -> Iterator[list[int]]:
    """Visits detections by pass and falling score. Each joins its best cluster, or opens one."""
    labels, scores = labels_and_scores(stack.class_probs)
    binary = stack.masks > 0.5
    clusters: list[_Cluster] = []
    for row in np.lexsort((-scores, stack.passes)).tolist():
        label, area = int(labels[row]), int(np.count_nonzero(binary[row]))
        ious = [each.iou(binary[row], area) if each.label == label else 0 for each in clusters]
        if max(ious, default=0) > min_iou:
            clusters[ious.index(max(ious))].add(row, stack.masks[row])
        else:
            clusters.append(_Cluster(label, row, stack.masks[row]))
    return (cluster.members for cluster in clusters)


def _part_maps(cluster: Stack, samples: int, image_size: tuple[int, int]) -> PartMaps:
    window = cluster.windows[0]
    height, width = image_size
    left, right = (min(max(math.ceil(x - 0.5), 0), width) for x in window[::2])
    top, bottom = (min(max(math.ceil(y - 0.5), 0), height) for y in window[1::2])
    xs, ys = np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5

    mean = cluster.masks.mean(0)
    spread = cluster.masks - mean
    variance = np.einsum("nij,nij->ij", spread, spread) / len(cluster)
    probability, epistemic = resample(np.array([mean, variance]), window[None], xs, ys)
    np.minimum(probability, 1, out=probability)
    # Deriving the aleatoric part after scaling keeps the sum at p(1 - p) in every pixel.
    aleatoric = probability * (1 - probability)
    np.minimum(epistemic, aleatoric, out=epistemic)
    aleatoric -= epistemic
    votes = _voters(cluster, probability, epistemic, xs, ys) / np.float32(samples)
    return PartMaps(left, top, probability, aleatoric, epistemic, votes)


def _voters(cluster: Stack, mean: Floats, variance: Floats, xs: Floats, ys: Floats) -> Floats:
    """For each pixel, how many passes have a member above 0.5 there.

    No member lies over sqrt(n - 1) deviations from the mean (Samuelson's inequality). So only a
    thin band along the contour can be disputed, and only there is each member read.
    """
    pass_starts = np.flatnonzero(np.diff(cluster.passes, prepend=-1))  # members are in pass order
    voters = (mean > 0.5) * np.float32(len(pass_starts))
    disputed = np.flatnonzero(np.square(mean - 0.5) <= (len(cluster) - 1) * variance)
    for start in range(0, len(disputed), POINTS_AT_ONCE):
        rows, columns = np.divmod(disputed[start : start + POINTS_AT_ONCE], len(xs))
        inside = read_points(cluster.masks, cluster.windows[0], xs[columns], ys[rows]) > 0.5
        if len(pass_starts) < len(cluster):
            inside = np.logical_or.reduceat(inside, pass_starts, axis=1)
        voters[rows, columns] = inside.sum(1, np.uint16)
    return voters


def _without_repeats(seen: Observations, max_overlap: float) -> Observations:
    """Drops each part that is empty, or is mostly inside a likelier one of any class."""
    touching = shared_areas(seen.boxes, seen.boxes) > 0
    kept: list[int] = []
    for part, maps in enumerate(seen.maps):
        area = np.count_nonzero(maps.mask)
        rivals = (seen.maps[other] for other in kept if touching[part, other])
        if area and all(maps.shared_pixels(rival) <= max_overlap * area for rival in rivals):
            kept.append(part)
    return seen[np.array(kept, np.intp)]
