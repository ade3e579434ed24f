"""The result type: the parts found in one image, and how sure each pixel of them is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from surehand.errors import SurehandError
from surehand.structures.doubt import frame_doubt, miss_chances
from surehand.structures.part_maps import PartMaps
from surehand.utils.arrays import Bools, Floats, Ints

UNFAMILIAR = 0.5  # the novelty above which a part is unfamiliar
LIKELY_PERSON, POSSIBLE_PERSON = 0.5, 0.25  # the chances from which a cell does, or may, show one
MAX_VARIANCE = 0.25  # of anything that is true or false


class PartRecord(NamedTuple):
    """One row of `Observations`, whose attributes say what each field is."""

    box: Floats
    class_probs: Floats
    class_spread: Floats
    support: float
    maps: PartMaps
    score: float
    novelty: float
    object_id: int
    held: bool


class Names(list[str]):
    """A list of class names. Compared with one name it gives a mask, as an array would."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return list(self) == other

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else list(self) != other


@dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """N parts, most confident first, among K classes. Index it to select some of them.

    Attributes:
        class_names: K + 1 names. Index 0 is "background".
        image_size: Height and width in pixels.
        samples: How many passes were merged.
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        class_probs: (N, K + 1) the mean of the samples' class vectors.
        class_spread: For each part, S of (n, K + 1) such that S.T @ S is its `class_epistemic`.
        support: (N,) the share of the samples that found the part.
        maps: Each part's probability, variances and votes, over its own window of the image.
        scores: (N,) the chance that the part is right, in its class and its place.
        novelty: (N,) from 0 to 1, how unlike the training parts of its class the part looks.
        objects: (N,) a number that the parts of one object share.
        held: (N,) true where a person touches the part's object.
        person: The small map behind `person_map`, or None if the model does not know people.
        unsettled: The small map behind `unsettled_map`, or None if the model gives none.
        origin: For a selection, the whole result and each part's index in it.
    """

    class_names: tuple[str, ...]
    image_size: tuple[int, int]
    samples: int
    boxes: Floats
    class_probs: Floats
    class_spread: tuple[Floats, ...]
    support: Floats
    maps: tuple[PartMaps, ...]
    scores: Floats
    novelty: Floats
    objects: Ints
    held: Bools
    person: Floats | None = None
    unsettled: Floats | None = None
    origin: tuple[Observations, Ints] | None = None

    @classmethod
    def of(
        cls,
        class_names: tuple[str, ...],
        image_size: tuple[int, int],
        samples: int,
        parts: Sequence[PartRecord],
        person: Floats | None = None,
        unsettled: Floats | None = None,
    ) -> Observations:
        """Gathers the parts' fields into arrays."""

        def column(name: str, dtype: type = np.float32) -> Any:
            return np.array([getattr(part, name) for part in parts], dtype)

        return cls(
            class_names,
            image_size,
            samples,
            column("box").reshape(-1, 4),
            column("class_probs").reshape(-1, len(class_names)),
            tuple(part.class_spread for part in parts),
            column("support"),
            tuple(part.maps for part in parts),
            column("score"),
            column("novelty"),
            column("object_id", np.int64),
            column("held", bool),
            person,
            unsettled,
        )

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, index: int | slice | Sequence[int] | Ints | Bools) -> Observations:
        if isinstance(index, bool | np.bool_ | str):
            raise SurehandError(
                "Select parts with an index, a slice or one truth value for each part, "
                'such as seen[seen.names == "grasp"].'
            )
        chosen = np.atleast_1d(np.arange(len(self))[index])
        whole, places = self.origin or (self, np.arange(len(self)))
        arrays = ("boxes", "class_probs", "support", "scores", "novelty", "objects", "held")
        return replace(
            self,
            class_spread=tuple(self.class_spread[i] for i in chosen),
            maps=tuple(self.maps[i] for i in chosen),
            origin=(whole, places[chosen]),
            **{name: getattr(self, name)[chosen] for name in arrays},
        )

    def __iter__(self) -> Iterator[Observations]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        parts = ", ".join(map("{} {:.2f}".format, self.names, self.scores, strict=True))
        return f"<Observations from {self.samples} samples: {parts or 'no parts'}>"

    @property
    def labels(self) -> Ints:
        """(N,) indexes into `class_names`; never the background."""
        return labels_and_scores(self.class_probs)[0]

    @property
    def names(self) -> Names:
        """Each part's class name. `names == "grasp"` gives a mask to select with."""
        return Names(self.class_names[label] for label in self.labels)

    @property
    def unfamiliar(self) -> Bools:
        """(N,) true where `novelty` is above 0.5."""
        return self.novelty > UNFAMILIAR

    @property
    def class_epistemic(self) -> Floats:
        """(N, K + 1, K + 1) the covariance of the samples' class vectors."""
        covariances = np.zeros((len(self), *[len(self.class_names)] * 2), np.float32)
        for covariance, spread in zip(covariances, self.class_spread, strict=True):
            np.matmul(spread.T, spread, out=covariance)
        return covariances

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
        """From 0 to 1, about what share of the frame's parts is wrong or missed."""
        return frame_doubt(self.scores, self.unsettled)

    def as_rows(self) -> list[dict[str, Any]]:
        """Each part in plain types, without its maps."""
        columns = {
            "score": self.scores,
            "box": self.boxes.astype(float).round(2),
            "support": self.support,
            "aleatoric": self.mean_aleatoric,
            "epistemic": self.mean_epistemic,
            "novelty": self.novelty,
            "unfamiliar": self.unfamiliar,
            "held": self.held,
            "object": self.objects,
        }
        rows = zip(self.names, *(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(("name", *columns), row, strict=True)) for row in rows]

    def probability(self, part: int) -> Floats:
        """(H, W) the mean over samples of the chance that a pixel is in the part."""
        return self._pasted(part, "probability")

    def aleatoric(self, part: int) -> Floats:
        """(H, W) the doubt within each sample: the mean of p(1 - p)."""
        return self._pasted(part, "aleatoric")

    def epistemic(self, part: int) -> Floats:
        """(H, W) the disagreement between samples: the variance of p."""
        return self._pasted(part, "epistemic")

    def votes(self, part: int) -> Floats:
        """(H, W) the share of all samples that put a pixel in the part."""
        return self._pasted(part, "votes")

    def mask(self, part: int) -> Bools:
        """(H, W) true where the probability is above 0.5."""
        return self._pasted(part, "mask")

    def label_map(self) -> Ints:
        """(H, W) indexes into `class_names`. Of masks that overlap, score x probability decides."""
        return self._painted(np.zeros(self.image_size, int), self.labels.tolist(), above=0.5)

    def person_map(self) -> Floats:
        """(H, W) the chance that a pixel shows a person. All 0 if the model does not know them."""
        return self._enlarged(self.person)

    def unsettled_map(self) -> Floats:
        """(H, W) from 0 to 1: where a part may have been missed, or the view is unfamiliar."""
        return self._enlarged(self.unsettled)

    def variance_maps(self) -> tuple[Floats, Floats]:
        """Aleatoric and epistemic (H, W): in each pixel, the largest of any part.

        The epistemic map also shows the unsettled places, and the whole of each part that may be
        wrong or is unfamiliar.
        """
        aleatoric = np.zeros(self.image_size, np.float32)
        epistemic = self.unsettled_map() * np.float32(MAX_VARIANCE)
        for maps, trust in zip(self.maps, self.scores * (1 - self.novelty**2), strict=True):
            # The law of total variance, over whether the part is there at all.
            existence = min(1 - trust, 0.5) * max(trust, 0.5) * maps.probability**2
            for frame, values in (
                (aleatoric, maps.aleatoric),
                (epistemic, existence + maps.epistemic),
            ):
                np.maximum(frame[maps.region], values, out=frame[maps.region])
        return aleatoric, np.minimum(epistemic, MAX_VARIANCE, out=epistemic)

    def owners(self, above: float = 0.0) -> Ints:
        """(H, W) the part with the most score x probability, of those `above`; -1 for none."""
        return self._painted(np.full(self.image_size, -1), range(len(self)), above)

    def pixel_distribution(self) -> Floats:
        """(K + 1, H, W) each pixel's class probabilities, from the part that owns it.

        The chance of a missed part, in an unsettled place, is shared evenly among the classes.
        """
        distribution = np.zeros((len(self.class_names), *self.image_size), np.float32)
        owners = self.owners()
        for part, maps in enumerate(self.maps):
            own = maps.probability * (owners[maps.region] == part)
            for plane, chance in zip(distribution[1:], self.class_probs[part, 1:], strict=True):
                plane[maps.region] += chance * own
        rest = np.maximum(1 - distribution[1:].sum(0), 0)
        missed = rest * miss_chances(self.unsettled_map())
        distribution[0] = rest - missed
        distribution[1:] += missed / np.float32(len(distribution) - 1)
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
            "novelty": self.novelty.copy(),
            "object": self.objects.copy(),
        }
        return Detections(self.boxes.copy(), masks, self.scores, self.labels, data=data)

    def _painted(self, frame: Ints, values: Sequence[int], above: float) -> Ints:
        """`frame` with each part's value in the pixels that the part owns."""
        best = np.zeros(self.image_size, np.float32)
        for value, maps, score in zip(values, self.maps, self.scores, strict=True):
            weight = score * maps.probability
            wins = (maps.probability > above) & (weight > best[maps.region])
            np.copyto(best[maps.region], weight, where=wins)
            np.copyto(frame[maps.region], value, where=wins)
        return frame

    def _enlarged(self, small: Floats | None) -> Floats:
        if small is None:
            return np.zeros(self.image_size, np.float32)
        import cv2  # here, so that `merge` needs only NumPy

        return np.asarray(cv2.resize(small, self.image_size[::-1]), np.float32)

    def _pasted(self, part: int, name: str) -> Any:
        if not isinstance(part, int | np.integer):
            raise SurehandError(f"`part` must be the index of a part, not {part!r}.")
        values = getattr(self.maps[part], name)
        frame = np.zeros(self.image_size, values.dtype)
        frame[self.maps[part].region] = values
        return frame


def labels_and_scores(class_probs: Floats) -> tuple[Ints, Floats]:
    """Each vector's (..., K + 1) likeliest class, the background aside, and its probability."""
    return class_probs[..., 1:].argmax(-1) + 1, class_probs[..., 1:].max(-1)


def _mean_over(values: Floats, mask: Bools) -> float:
    return float(values[mask].mean()) if mask.any() else 0.0
