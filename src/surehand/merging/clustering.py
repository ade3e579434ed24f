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
from surehand.structures.doubt import frame_doubt
from surehand.structures.observations import UNFAMILIAR, Names, Observations, labels_and_scores
from surehand.structures.part_maps import RoiMask
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Bools, Floats, Ints


@checks_arguments
@dataclass(frozen=True)
class MergeRules:
    """The thresholds of merging. The defaults are those of Mur-Labadia et al.

    Attributes:
        min_score: A detection with a lower class probability is dropped.
        min_iou: A detection joins a cluster only if their masks have a higher IoU.
        min_support: The share of samples that must find a part. Two always must.
        max_overlap: Under 1, a part is dropped if a likelier one covers more than this share of
            it, times its support cubed.
    """

    min_score: float = 0.5
    min_iou: float = 0.5
    min_support: float = 0.0
    max_overlap: float = 1.0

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
    """An image's parts before their variance and votes are scaled up, which takes most time.

    It has those attributes of `Observations` that grasps and tracks need.
    """

    class_names: tuple[str, ...]
    image_size: tuple[int, int]
    samples: int
    parts: list[MergedPart]
    person: Floats | None = None
    unsettled: Floats | None = None
    origin: None = None

    @property
    def names(self) -> Names:
        return Names(self.class_names[part.label] for part in self.parts)

    @property
    def scores(self) -> Floats:
        return np.array([part.score for part in self.parts], np.float32)

    @property
    def class_probs(self) -> Floats:
        vectors = np.array([part.class_probs for part in self.parts], np.float32)
        return vectors.reshape(-1, len(self.class_names))

    @property
    def unfamiliar(self) -> Bools:
        return np.array([part.novelty > UNFAMILIAR for part in self.parts], bool)

    @property
    def objects(self) -> Ints:
        return np.array([part.object_id for part in self.parts], np.int64)

    @property
    def held(self) -> Bools:
        return np.array([part.held for part in self.parts], bool)

    @property
    def doubt(self) -> float:
        return frame_doubt(self.scores, self.unsettled)

    @property
    def maps(self) -> list[RoiMask]:
        return [part.shape for part in self.parts]

    def finished(self) -> Observations:
        records = [part.record() for part in self.parts]
        return Observations.of(
            self.class_names, self.image_size, self.samples, records, self.person, self.unsettled
        )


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

    Returns:
        The parts that the samples agree on, each with its variances.
    """
    if not isinstance(passes, Iterable):
        raise SurehandError("`passes` must hold one list of detections for each sample.")
    if isinstance(class_names, str) or not isinstance(class_names, Iterable | None):
        raise SurehandError('`class_names` must be a list, such as ["background", "handle"].')
    if not isinstance(rules, MergeRules | None):
        raise SurehandError("`rules` must be a surehand.MergeRules.")
    passes, rules = list(passes), rules or MergeRules()
    if not passes:
        raise SurehandError("There are no passes to merge. Give one list of detections per sample.")
    named = tuple(() if class_names is None else class_names)
    stacks, count, size = stack_detections(passes, len(named) or None, image_size)
    names = named or ("background", *(f"class {k}" for k in range(1, count)))
    parts = clustered_parts(aligned(rules.confident(stacks), size), len(passes), size, rules)
    return Merged(names, size, len(passes), parts).finished()


def clustered_parts(
    stacks: Iterable[DetectionBatch], samples: int, image_size: tuple[int, int], rules: MergeRules
) -> list[MergedPart]:
    """The parts in stacks of confident detections, each stack with a single window."""
    clusters = [
        stack[np.array(members)]
        for stack in stacks
        for members in _clusters(stack, rules.min_iou)
        if len(members) >= min(2, samples)
        and len(set(stack.passes[members].tolist())) / samples >= rules.min_support
    ]
    return ranked([MergedPart(cluster, samples, image_size) for cluster in clusters], rules)


def ranked(parts: list[MergedPart], rules: MergeRules) -> list[MergedPart]:
    """Most confident first and without repeats, each as an object of its own."""
    parts = sorted(parts, key=lambda part: -part.score)
    if rules.max_overlap < 1:
        parts = _without_repeats(parts, rules.max_overlap)
    for number, part in enumerate(parts):
        part.object_id = number
    return parts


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
