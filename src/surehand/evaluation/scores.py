"""Scores of one photo, and their summary over many. A photo's score holds no map or mask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from surehand.datasets.photos import LabelledImage, Part, Rle, decode_mask, encode_window
from surehand.evaluation import outcomes
from surehand.evaluation.average_precision import RankedMatches, average_precision, ranked_matches
from surehand.evaluation.outcomes import GraspOutcome, Outcome, match_parts
from surehand.metrics import MaskQuality, Reliability, pmq, reliability, sparsification, weighted_f
from surehand.metrics.bootstrap import interval, resampled_ratio, resampled_sums
from surehand.metrics.sparsification import area_between
from surehand.metrics.weighted_fmeasure import Edge
from surehand.structures.observations import Observations
from surehand.utils.arrays import Bools, Floats


@dataclass(frozen=True)
class PhotoScore:
    photo: LabelledImage
    f_by_label: dict[int, float]  # for the classes in its truth
    quality: MaskQuality
    vote_quality: MaskQuality
    reliability: Reliability
    sparsification: Floats | None
    outcome: Outcome
    ranked: RankedMatches
    grasps: GraspOutcome | None = None

    @property
    def weighted_f(self) -> float:
        return _mean(list(self.f_by_label.values()))


# All that a score holds, for passing it between processes without unpickling anything else.
SCORE_CLASSES = (
    *(PhotoScore, LabelledImage, Part, type(Path())),
    *(MaskQuality, Reliability, Outcome, RankedMatches, GraspOutcome),
)


def score_photo(photo: LabelledImage, seen: Observations, edge: Edge = "zero") -> PhotoScore:
    """Scores a finished prediction. The photo's labels must index the prediction's classes."""
    found = list(zip(seen.labels.tolist(), seen.scores.tolist(), _encoded(seen), strict=True))
    labels, truth, ignored = photo.labels(), photo.label_map(), photo.ignored()
    if ignored is not None:
        ignored = ignored & (truth == 0)
        seen = _outside(seen, ignored)

    label_map, distribution = seen.label_map(), seen.pixel_distribution()
    if ignored is not None and not ignored.all():
        truth, distribution = truth[~ignored], distribution[:, ~ignored]

    def f_of(label: int) -> float:
        union = coco_mask.merge([part.rle for part in photo.parts if part.label == label])
        return weighted_f(decode_mask(union), label_map == label, edge=edge)

    def quality_of(heat_map: Callable[[int], Floats]) -> MaskQuality:
        masks = (decode_mask(part.rle) for part in photo.parts)
        return pmq([(masks, labels, map(heat_map, range(len(seen))), seen.class_probs)])

    return PhotoScore(
        photo,
        {label: f_of(label) for label in np.unique(labels).tolist()},
        quality_of(seen.probability),
        quality_of(seen.votes),
        reliability(truth, distribution),
        sparsification(truth, distribution),
        match_parts(photo, seen, [rle for *_, rle in found] if ignored is None else _encoded(seen)),
        ranked_matches(photo, found),
    )


def _encoded(seen: Observations) -> list[Rle]:
    return [encode_window(maps.mask, maps.region, seen.image_size) for maps in seen.maps]


def _outside(seen: Observations, ignored: Bools) -> Observations:
    """Without the parts that lie mostly in a crowd, and with the others cleared there."""
    cleared = []
    for maps in seen.maps:
        counted = ~ignored[maps.region]
        cleared.append(
            replace(maps, probability=maps.probability * counted, votes=maps.votes * counted)
        )
    kept = [
        2 * new.mask.sum() >= old.mask.sum() for new, old in zip(cleared, seen.maps, strict=True)
    ]
    return replace(seen, maps=tuple(cleared))[np.array(kept, bool)]


@dataclass(frozen=True)
class Evaluation:
    """Scores over some photos, from 0 to 1. One that is undefined is NaN.

    `as_dict` gives everything, and docs/evaluating.md explains each figure.

    Attributes:
        class_names: The model's classes. Index 0 is "background".
        photos: The scores of each photo.
        baseline: The same model on the same photos with dropout off, if that was scored too.
    """

    class_names: tuple[str, ...]
    photos: Sequence[PhotoScore]
    baseline: Evaluation | None = None

    @cached_property
    def f_by_class(self) -> dict[str, float]:
        """The mean over the photos that have the class, for each class that any photo has."""
        scores = {
            name: [each.f_by_label[label] for each in self.photos if label in each.f_by_label]
            for label, name in enumerate(self.class_names)
        }
        return {name: _mean(values) for name, values in scores.items() if values}

    @property
    def weighted_f(self) -> float:
        """The mean of `f_by_class`."""
        return _mean(list(self.f_by_class.values()))

    @cached_property
    def quality(self) -> MaskQuality:
        """PMQ and its components, on probability maps."""
        return reduce(add, (each.quality for each in self.photos))

    @cached_property
    def vote_quality(self) -> MaskQuality:
        """The same on vote maps."""
        return reduce(add, (each.vote_quality for each in self.photos))

    @cached_property
    def reliability(self) -> Reliability:
        """The pixels' confidence and accuracy, in bins."""
        return reduce(add, (each.reliability for each in self.photos))

    @cached_property
    def sparsification(self) -> Floats | None:
        """(2, 20) the mean curves that AUSE compares. None if no pixel is in error."""
        curves = [each.sparsification for each in self.photos if each.sparsification is not None]
        return np.mean(curves, axis=0) if curves else None

    @cached_property
    def mask_ap(self) -> Floats:
        """COCO's average precision: (10 IoU thresholds, K classes), NaN for an absent class."""
        ranked, labels = [each.ranked for each in self.photos], range(1, len(self.class_names))
        return np.array([average_precision(ranked, label) for label in labels]).T

    def headline(self) -> dict[str, float]:
        """The scores that are quick to compute."""
        curves = self.sparsification
        return {
            "weighted_f": self.weighted_f,
            "pmq": self.quality.pmq,
            "pmq_votes": self.vote_quality.pmq,
            "ace": self.reliability.error(),
            "ause": math.nan if curves is None else area_between(curves),
        }

    @cached_property
    def resampled(self) -> dict[str, Floats]:
        """The headline scores in each resample of the photos. Two models' draws are paired."""
        photos = self.photos
        qualities = {
            "pmq": [each.quality for each in photos],
            "pmq_votes": [each.vote_quality for each in photos],
        }
        bins = resampled_sums([each.reliability.sums for each in photos])
        curves = [each.sparsification for each in photos]
        return {
            "weighted_f": np.ma.masked_invalid(self._resampled_f).mean(1).filled(np.nan),
            **{
                name: resampled_ratio([(q.pair_sum, q.tp + q.fp + q.fn) for q in each])
                for name, each in qualities.items()
            },
            "ace": np.array([Reliability(sums).error() for sums in bins]),
            "ause": resampled_ratio(
                [(0, 0) if each is None else (area_between(each), 1) for each in curves]
            ),
        }

    @cached_property
    def _resampled_f(self) -> Floats:
        """(resamples, K + 1), NaN for a class that a resample lacks."""
        pairs = np.zeros((len(self.photos), len(self.class_names), 2))
        for row, each in zip(pairs, self.photos, strict=True):
            for label, score in each.f_by_label.items():
                row[label] = score, 1
        return resampled_ratio(pairs)

    def as_dict(self) -> dict[str, Any]:
        """Everything, in plain types for JSON. None stands for NaN, and intervals are 95%."""
        components = ("ppmq", "qs", "ql", "fg", "bg", "tp", "fp", "fn")
        labels = [part.label for each in self.photos for part in each.photo.parts]
        present = [k for k, name in enumerate(self.class_names) if name in self.f_by_class]
        scores = self.headline() | {name: getattr(self.quality, name) for name in components}
        scores["mask_ap"] = _mean([float(self.mask_ap[:, k - 1].mean()) for k in present])
        scores["mask_ap50"] = _mean([self.mask_ap[0, k - 1] for k in present])
        matched = [each.outcome for each in self.photos]
        grasps = [each.grasps for each in self.photos if each.grasps]
        details = {
            "votes": {name: getattr(self.vote_quality, name) for name in components},
            "images": len(self.photos),
            "classes": {
                self.class_names[k]: {
                    "images": sum(k in each.f_by_label for each in self.photos),
                    "parts": labels.count(k),
                    "weighted_f": self.f_by_class[self.class_names[k]],
                    "weighted_f_interval": interval(self._resampled_f[:, k]),
                    "mask_ap": float(self.mask_ap[:, k - 1].mean()),
                }
                for k in present
            },
            "missing_classes": [n for n in self.class_names[1:] if n not in self.f_by_class],
            "intervals": {name: interval(values) for name, values in self.resampled.items()},
            "parts": outcomes.part_summary(matched),
            "score_reliability": outcomes.score_reliability(matched),
            "signals": outcomes.signal_summary(matched),
            "confusion": outcomes.confusion(matched, self.class_names),
            "grasps": outcomes.grasp_summary(grasps) if grasps else None,
            "dropout_off": self._against(self.baseline) if self.baseline else None,
        }
        return _plain(scores | details)

    def _against(self, baseline: Evaluation) -> dict[str, Any]:
        """The baseline's headline scores, and how far ours differ on the same photos."""
        own = self.headline()
        return {
            name: {
                "value": value,
                "interval": interval(baseline.resampled[name]),
                "difference": {
                    "value": own[name] - value,
                    "interval": interval(self.resampled[name] - baseline.resampled[name]),
                },
            }
            for name, value in baseline.headline().items()
        }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else math.nan
