"""Scores of one photo, and their summary over many. A photo's score holds no full-size map."""

import contextlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from surehand.datasets.photos import LabelledImage, Part, Rle, encode_window
from surehand.metrics import MaskQuality, Reliability, pmq, reliability, sparsification, weighted_f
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
    epistemic: float  # mean variance over the predicted masks
    found: list[tuple[int, float, Rle]]  # label, score and mask

    @property
    def weighted_f(self) -> float:
        return _mean(list(self.f_by_label.values()))


SCORE_CLASSES = (
    PhotoScore,
    LabelledImage,
    Part,
    type(Path()),
    MaskQuality,
    Reliability,
)  # all in a score


def score_photo(photo: LabelledImage, seen: Observations, edge: Edge = "zero") -> PhotoScore:
    """Scores a finished prediction. The photo's labels must index the prediction's classes."""
    masks, labels, ignored = photo.masks(), photo.labels(), photo.ignored()
    parts = range(len(seen))
    found = [
        (
            int(seen.labels[i]),
            float(seen.scores[i]),
            encode_window(maps.mask, maps.region, photo.size),
        )
        for i, maps in enumerate(seen.maps)
    ]
    if ignored is not None:
        ignored = ignored & ~masks.any(0)
        seen = _outside(seen, ignored)
        parts = range(len(seen))

    label_map, truth = seen.label_map(), np.zeros(photo.size, np.intp)
    for part in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
        truth[masks[part]] = labels[part]  # where parts overlap, the smaller is on top
    distribution = seen.pixel_distribution()
    if ignored is not None and not ignored.all():
        truth, distribution = truth[~ignored], distribution[:, ~ignored]
    areas = [np.count_nonzero(maps.mask) for maps in seen.maps]
    return PhotoScore(
        photo,
        {
            label: weighted_f(masks[labels == label].any(0), label_map == label, edge=edge)
            for label in np.unique(labels).tolist()
        },
        pmq([(masks, labels, map(seen.probability, parts), seen.class_probs)]),
        pmq([(masks, labels, map(seen.votes, parts), seen.class_probs)]),
        reliability(truth, distribution),
        sparsification(truth, distribution),
        float(seen.mean_epistemic @ areas / max(sum(areas), 1)),
        found,
    )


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
    """Scores over some photos, in 0..1. One that is undefined is NaN."""

    class_names: tuple[str, ...]
    photos: Sequence[PhotoScore]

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
        return _mean(list(self.f_by_class.values()))

    @cached_property
    def quality(self) -> MaskQuality:
        return reduce(add, (each.quality for each in self.photos))

    @cached_property
    def vote_quality(self) -> MaskQuality:
        return reduce(add, (each.vote_quality for each in self.photos))

    @cached_property
    def reliability(self) -> Reliability:
        return reduce(add, (each.reliability for each in self.photos))

    @cached_property
    def sparsification(self) -> Floats | None:
        curves = [each.sparsification for each in self.photos if each.sparsification is not None]
        return np.mean(curves, axis=0) if curves else None

    @cached_property
    def mask_ap(self) -> Floats:
        """COCO's average precision: (10 IoU thresholds, K classes), NaN for an absent class."""
        truths, detections = [], []
        labels = range(1, len(self.class_names))
        for image, each in enumerate(self.photos):
            truths += [_annotation(image, part.label, part.rle) for part in each.photo.parts]
            crowds = [_annotation(image, k, rle) for rle in each.photo.crowds for k in labels]
            truths += [crowd | {"iscrowd": 1} for crowd in crowds]
            detections += [_annotation(image, k, rle) | {"score": s} for k, s, rle in each.found]
        with contextlib.redirect_stdout(io.StringIO()):
            judge = COCOeval(self._coco(truths), self._coco(detections), "segm")
            judge.params.areaRng, judge.params.maxDets = [[0, math.inf]], [100]
            judge.evaluate()
            judge.accumulate()
        precision = judge.eval["precision"][..., 0, 0].mean(1)
        return np.where(precision < 0, np.nan, precision)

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

    def as_dict(self) -> dict[str, Any]:
        """Everything, in plain types for JSON. None stands for NaN."""
        components = ("ppmq", "qs", "ql", "fg", "bg", "tp", "fp", "fn")
        labels = [part.label for each in self.photos for part in each.photo.parts]
        present = [k for k, name in enumerate(self.class_names) if name in self.f_by_class]
        scores = self.headline() | {name: getattr(self.quality, name) for name in components}
        scores["mask_ap"] = _mean([self.mask_ap[:, k - 1].mean() for k in present])
        scores["mask_ap50"] = _mean([self.mask_ap[0, k - 1] for k in present])
        return {name: None if math.isnan(value) else value for name, value in scores.items()} | {
            "votes": {name: getattr(self.vote_quality, name) for name in components},
            "images": len(self.photos),
            "classes": {
                self.class_names[k]: {
                    "images": sum(k in each.f_by_label for each in self.photos),
                    "parts": labels.count(k),
                    "weighted_f": self.f_by_class[self.class_names[k]],
                    "mask_ap": float(self.mask_ap[:, k - 1].mean()),
                }
                for k in present
            },
            "missing_classes": [n for n in self.class_names[1:] if n not in self.f_by_class],
        }

    def _coco(self, annotations: list[dict[str, Any]]) -> COCO:
        """Built directly, because pycocotools' own loader fails on an empty result."""
        sizes = (each.photo.size for each in self.photos)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": i, "height": h, "width": w} for i, (h, w) in enumerate(sizes)],
            "categories": [{"id": k} for k in range(1, len(self.class_names))],
            "annotations": [each | {"id": n} for n, each in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco


def _annotation(image: int, label: int, rle: Rle) -> dict[str, Any]:
    area = float(coco_mask.area(rle))
    return {
        "image_id": image,
        "category_id": label,
        "segmentation": rle,
        "area": area,
        "iscrowd": 0,
    }


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else math.nan
