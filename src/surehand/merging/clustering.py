"""Merging repeated detections into observations, by sequential clustering (BSAS).

Clusters are found and averaged on small grids. Only the result is scaled up to the image.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.merging.alignment import aligned
from surehand.merging.merged_part import MergedPart
from surehand.structures.detections import Detection, DetectionBatch, stack_detections
from surehand.structures.observations import Observations, RoiMask, labels_and_scores
from surehand.utils.arrays import Bools, Floats


@dataclass(frozen=True)
class MergeRules:
    """The thresholds of merging. The defaults are the paper's."""

    min_score: float = 0.5  # a detection with less is dropped
    min_iou: float = 0.5  # a detection joins a cluster only with more
    min_support: float = 0.0  # share of samples that must find a part; two always must
    max_overlap: float = 1.0  # under 1, a part goes if a likelier one covers this x support³ of it

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 1:
                raise SurehandError(f"{name} must lie in 0..1, not {value}.")

    def confident(self, stacks: Iterable[DetectionBatch]) -> list[DetectionBatch]:
        kept = (
            stack[labels_and_scores(stack.class_probs)[1] >= self.min_score] for stack in stacks
        )
        return [stack for stack in kept if len(stack)]


@dataclass(frozen=True)
class Merged:
    """An image's parts, most confident first, before their variance and votes are scaled up."""

    class_names: tuple[str, ...]
    image_size: tuple[int, int]
    samples: int
    parts: list[MergedPart]

    @property
    def names(self) -> list[str]:
        return [self.class_names[part.label] for part in self.parts]

    @property
    def scores(self) -> Floats:
        return np.array([part.score for part in self.parts], np.float32)

    @property
    def maps(self) -> list[RoiMask]:
        return [part.shape for part in self.parts]

    def finished(self) -> Observations:
        rows = [
            (p.box(), p.class_probs, p.class_epistemic(), p.support, p.maps()) for p in self.parts
        ]
        return Observations.of(self.class_names, self.image_size, self.samples, rows)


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
    return cluster_detections(
        aligned(rules.confident(stacks), size), len(passes), names, size, rules
    ).finished()


def cluster_detections(
    stacks: Iterable[DetectionBatch],
    samples: int,
    class_names: tuple[str, ...],
    image_size: tuple[int, int],
    rules: MergeRules,
) -> Merged:
    """The parts in stacks of confident detections, each stack with a single window."""
    clusters = [
        stack[np.array(members)]
        for stack in stacks
        for members in _clusters(stack, rules.min_iou)
        if len(members) >= min(2, samples)
        and len(set(stack.passes[members].tolist())) / samples >= rules.min_support
    ]
    parts = [MergedPart(cluster, samples, image_size) for cluster in clusters]
    parts.sort(key=lambda part: -part.score)
    if rules.max_overlap < 1:
        parts = _without_repeats(parts, rules.max_overlap)
    return Merged(class_names, image_size, samples, parts)


class _Cluster:
    def __init__(self, label: int, first: int, mask: Floats) -> None:
        self.label, self.members, self.total = label, [first], mask.copy()
        self.binary = mask > 0.5

    def add(self, member: int, mask: Floats) -> None:
        self.members.append(member)
        self.total += mask
        self.binary = self.total > len(self.members) / 2

    def iou(self, binary: Bools) -> float:
        either = int(np.count_nonzero(binary | self.binary))
        return int(np.count_nonzero(binary & self.binary)) / max(either, 1)


def _clusters(stack: DetectionBatch, min_iou: float) -> list[list[int]]:
    """Visits detections by pass and falling score. Each joins its best cluster, or opens one."""
    labels, scores = (each.tolist() for each in labels_and_scores(stack.class_probs))
    order = np.lexsort((np.negative(scores), stack.passes)).tolist()
    # Any mask, and any mean of masks, lies between these two. If they agree enough, all must.
    in_all, in_any = (np.count_nonzero(bound > 0.5) for bound in stack.bounds)
    if in_all > min_iou * in_any and len(set(labels)) == 1:
        return [order]
    binary = stack.masks > 0.5
    clusters: list[_Cluster] = []
    for row in order:
        ious = [each.iou(binary[row]) if each.label == labels[row] else 0 for each in clusters]
        if clusters and (best := max(ious)) > min_iou:
            clusters[ious.index(best)].add(row, stack.masks[row])
        else:
            clusters.append(_Cluster(labels[row], row, stack.masks[row]))
    return [cluster.members for cluster in clusters]


def _without_repeats(parts: list[MergedPart], max_overlap: float) -> list[MergedPart]:
    """Drops each part that is empty, or is mostly inside an earlier one of any class."""
    kept: list[MergedPart] = []
    for part in parts:
        # A part that few samples found must have nearly all its pixels to itself.
        most = max_overlap * part.support**3 * part.shape.area
        if part.shape.area and all(part.shape.shared_pixels(rival.shape) <= most for rival in kept):
            kept.append(part)
    return kept
