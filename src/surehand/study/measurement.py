"""Measures one model at every sample count, from a single sampling of each photo."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from surehand.baselines import blurred
from surehand.datasets import LabelledImage
from surehand.datasets.photos import decode_mask
from surehand.evaluation.loop import over_photos
from surehand.evaluation.scores import Evaluation, PhotoScore, score_photo
from surehand.inference.segmenter import Segmenter
from surehand.structures.observations import Observations
from surehand.utils.arrays import Floats

SAMPLE_COUNTS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 128)
BLURRED = "blurred"
CONTOUR_REACH = 5  # pixels on each side of a true contour


def measure(model: Segmenter, photos: Sequence[LabelledImage], samples: int) -> dict[str, Any]:
    """Plain data: `scores` by sample count ("1" is dropout off) or BLURRED, and `contours`."""
    counts = sorted(
        {n for n in (*SAMPLE_COUNTS, samples) if 1 < n <= samples and model.has_dropout}
    )

    def work(photo: LabelledImage) -> tuple[dict[str, PhotoScore], Floats]:
        pixels = photo.pixels()
        seen = model.segment(pixels, samples=1)
        scores = {"1": score_photo(photo, seen), BLURRED: score_photo(photo, blurred(seen))}
        drawn = model.sample(pixels, samples) if counts else None
        for count in counts:
            assert drawn is not None
            seen = model.merge(drawn.first(count))
            scores[str(count)] = score_photo(photo, seen)
        return scores, on_contours(photo, seen)

    by_photo, contours = zip(*over_photos(work, photos), strict=True)
    near, everywhere = np.sum(contours, axis=0)
    shares = near / np.where(everywhere > 0, everywhere, np.nan)
    return {
        "scores": {
            key: _summary(Evaluation(model.class_names, [scores[key] for scores in by_photo]))
            for key in by_photo[0]
        },
        "contours": dict(zip(("aleatoric", "epistemic", "area"), _plain(shares), strict=True)),
    }


def _summary(evaluation: Evaluation) -> dict[str, Any]:
    scores = evaluation.headline()
    for name in ("ppmq", "qs", "ql", "fg", "bg"):
        scores[name] = getattr(evaluation.quality, name)
        scores[f"{name}_votes"] = getattr(evaluation.vote_quality, name)
    return {
        "values": dict(zip(scores, _plain(np.array(list(scores.values()))), strict=True)),
        "classes": evaluation.f_by_class,
        "resamples": {name: _plain(values) for name, values in evaluation.resampled.items()},
    }


def on_contours(photo: LabelledImage, seen: Observations) -> Floats:
    """(2, 3): near true contours, then everywhere: aleatoric, epistemic, and the area of parts."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * CONTOUR_REACH + 1,) * 2)
    band, parts = np.zeros((2, *photo.size), bool)
    for mask in (decode_mask(part.rle) for part in photo.parts):
        parts |= mask
        band |= cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, disc) > 0
    maps = np.array([*seen.variance_maps(), band | parts], float)
    return np.array([maps[:, band].sum(1), maps.sum((1, 2))])


def _plain(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 6) for value in values.tolist()]
