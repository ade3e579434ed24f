"""The result type: the parts found in one image, and how sure each pixel of them is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.structures.boxes import Region
from surehand.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class RoiMask:
    """Where a part is."""

    left: int
    top: int
    probability: Floats

    @cached_property
    def region(self) -> Region:
        """Where the maps lie: `frame[maps.region]` has their shape."""
        height, width = self.probability.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @cached_property
    def mask(self) -> Bools:
        return self.probability > 0.5

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def shared_pixels(self, other: "RoiMask") -> int:
        """How many pixels are in both masks."""
        height, width = (
            min(mine.stop, its.stop) - max(mine.start, its.start)
            for mine, its in zip(self.region, other.region, strict=True)
        )
        if height <= 0 or width <= 0:
            return 0
        down, right = other.top - self.top, other.left - self.left
        own, theirs = (
            self.mask[max(down, 0) :, max(right, 0) :],
            other.mask[max(-down, 0) :, max(-right, 0) :],
        )
        return int(np.count_nonzero(own[:height, :width] & theirs[:height, :width]))


@dataclass(frozen=True, eq=False)
class PartMaps(RoiMask):
    """Where a part is, and how sure each pixel is."""

    aleatoric: Floats
    epistemic: Floats
    votes: Floats

    @classmethod
    def of(
        cls, left: int, top: int, probability: Floats, epistemic: Floats, votes: Floats
    ) -> "PartMaps":
        """Deriving the aleatoric variance keeps the sum at p(1 - p), whatever was interpolated.

        `probability` and `epistemic` are taken over, and held to their bounds.
        """
        np.minimum(probability, np.float32(1), out=probability)
        aleatoric = 1 - probability
        aleatoric *= probability
        np.minimum(epistemic, aleatoric, out=epistemic)
        aleatoric -= epistemic
        return cls(left, top, probability, aleatoric, epistemic, votes)


@dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """N parts, most confident first, among K classes. Index it to select some of them."""

    class_names: tuple[str, ...]  # K + 1; index 0 is "background"
    image_size: tuple[int, int]  # height, width
    samples: int  # how many passes were merged
    boxes: Floats  # (N, 4) x1, y1, x2, y2 in pixels
    class_probs: Floats  # (N, K + 1)
    class_epistemic: Floats  # (N, K + 1, K + 1) covariance of the samples' class vectors
    support: Floats  # (N,) share of the samples that found the part
    maps: tuple[PartMaps, ...]

    @classmethod
    def of(
        cls,
        class_names: tuple[str, ...],
        image_size: tuple[int, int],
        samples: int,
        parts: Sequence[tuple[Floats, Floats, Floats, float, PartMaps]],
    ) -> "Observations":
        """From each part's box, class vector, class covariance, support and maps."""
        shapes = (4,), (len(class_names),), (len(class_names),) * 2, ()
        boxes, class_probs, class_epistemic, support = (
            np.array([part[column] for part in parts], np.float32).reshape(-1, *shape)
            for column, shape in enumerate(shapes)
        )
        maps = tuple(part[4] for part in parts)
        return cls(
            class_names, image_size, samples, boxes, class_probs, class_epistemic, support, maps
        )

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, index: int | slice | Sequence[int] | Ints | Bools) -> "Observations":
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            boxes=self.boxes[chosen],
            class_probs=self.class_probs[chosen],
            class_epistemic=self.class_epistemic[chosen],
            support=self.support[chosen],
            maps=tuple(self.maps[i] for i in chosen),
        )

    def __iter__(self) -> Iterator["Observations"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        parts = ", ".join(map("{} {:.2f}".format, self.names, self.scores))
        return f"<Observations from {self.samples} samples: {parts or 'no parts'}>"

    @property
    def labels(self) -> Ints:
        """(N,) indexes into `class_names`; never the background."""
        return labels_and_scores(self.class_probs)[0]

    @property
    def scores(self) -> Floats:
        """(N,) how likely each part is right: the mean probability of its label."""
        return labels_and_scores(self.class_probs)[1]

    @property
    def names(self) -> list[str]:
        return [self.class_names[label] for label in self.labels]

    @property
    def class_aleatoric(self) -> Floats:
        """(N, K + 1, K + 1). With `class_epistemic` it sums to diag(c) - c c^T."""
        probs = self.class_probs[:, :, None]
        total = probs * np.eye(probs.shape[1], dtype=np.float32) - probs * probs.swapaxes(1, 2)
        return total - self.class_epistemic

    @property
    def mean_aleatoric(self) -> Floats:
        """(N,) the mean over each part's mask."""
        return np.array([_mean_over(m.aleatoric, m.mask) for m in self.maps], np.float32)

    @property
    def mean_epistemic(self) -> Floats:
        """(N,) the mean over each part's mask."""
        return np.array([_mean_over(m.epistemic, m.mask) for m in self.maps], np.float32)

    @property
    def doubt(self) -> float:
        """How much a label would teach: any part's largest epistemic variance, mask plus class."""
        in_class = np.trace(self.class_epistemic, axis1=1, axis2=2)
        return float((self.mean_epistemic + in_class).max(initial=0))

    def as_rows(self) -> list[dict[str, Any]]:
        """Each part in plain types, without its maps."""
        columns = {
            "score": self.scores,
            "box": self.boxes.astype(float).round(2),
            "support": self.support,
            "aleatoric": self.mean_aleatoric,
            "epistemic": self.mean_epistemic,
        }
        rows = zip(self.names, *(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(("name", *columns), row, strict=True)) for row in rows]

    def probability(self, part: int) -> Floats:
        """(H, W) the mean over samples of the chance that a pixel is in the part."""
        return self._pasted(part, self.maps[part].probability)

    def aleatoric(self, part: int) -> Floats:
        """(H, W) the doubt within each sample: the mean of p(1 - p)."""
        return self._pasted(part, self.maps[part].aleatoric)

    def epistemic(self, part: int) -> Floats:
        """(H, W) the disagreement between samples: the variance of p."""
        return self._pasted(part, self.maps[part].epistemic)

    def votes(self, part: int) -> Floats:
        """(H, W) the share of all samples that put a pixel in the part."""
        return self._pasted(part, self.maps[part].votes)

    def mask(self, part: int) -> Bools:
        """(H, W) true where the probability is above 0.5."""
        return self._pasted(part, self.maps[part].mask)

    def label_map(self) -> Ints:
        """(H, W) indexes into `class_names`. Of masks that overlap, score x probability decides."""
        return np.append(self.labels, 0)[self.owners(above=0.5)]

    def variance_maps(self) -> tuple[Floats, Floats]:
        """Aleatoric and epistemic (H, W): in each pixel, the largest of any part."""
        frames = np.zeros((2, *self.image_size), np.float32)
        for maps in self.maps:
            for frame, values in zip(frames, (maps.aleatoric, maps.epistemic), strict=True):
                np.maximum(frame[maps.region], values, out=frame[maps.region])
        return frames[0], frames[1]

    def owners(self, above: float = 0.0) -> Ints:
        """(H, W) the part with the most score x probability, of those `above`; -1 for none."""
        owners, best = np.full(self.image_size, -1), np.zeros(self.image_size, np.float32)
        for part, (maps, score) in enumerate(zip(self.maps, self.scores, strict=True)):
            weight = score * maps.probability
            wins = (maps.probability > above) & (weight > best[maps.region])
            np.copyto(best[maps.region], weight, where=wins)
            np.copyto(owners[maps.region], part, where=wins)
        return owners

    def pixel_distribution(self) -> Floats:
        """(K + 1, H, W) each pixel's class probabilities, from the part that owns it."""
        distribution = np.zeros((len(self.class_names), *self.image_size), np.float32)
        owners = self.owners()
        for part, maps in enumerate(self.maps):
            shares = self.class_probs[part, :, None, None] * maps.probability
            np.copyto(distribution[(..., *maps.region)], shares, where=owners[maps.region] == part)
        distribution[0] = np.maximum(1 - distribution[1:].sum(0), 0)
        return distribution

    def to_supervision(self) -> Any:
        """As `supervision.Detections`. Class ids index `class_names`; the rest is in `data`."""
        try:
            from supervision import Detections
        except ModuleNotFoundError as error:
            raise SurehandError("This needs supervision. Run: pip install supervision") from error
        masks = np.zeros((len(self), *self.image_size), bool)
        for frame, maps in zip(masks, self.maps, strict=True):
            frame[maps.region] = maps.mask
        data: dict[str, Any] = {
            "class_name": np.array(self.names, str),
            "support": self.support.copy(),
            "aleatoric": self.mean_aleatoric,
            "epistemic": self.mean_epistemic,
        }
        return Detections(self.boxes.copy(), masks, self.scores, self.labels, data=data)

    def _pasted(self, part: int, values: Any) -> Any:
        frame = np.zeros(self.image_size, values.dtype)
        frame[self.maps[part].region] = values
        return frame


def labels_and_scores(class_probs: Floats) -> tuple[Ints, Floats]:
    """Each vector's (..., K + 1) likeliest class, the background aside, and its probability."""
    return class_probs[..., 1:].argmax(-1) + 1, class_probs[..., 1:].max(-1)


def _mean_over(values: Floats, mask: Bools) -> float:
    return float(values[mask].mean()) if mask.any() else 0.0
