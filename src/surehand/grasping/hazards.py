"""What the jaws must stay away from: people, and anything that may be a blade."""

import math

import numpy as np

from surehand.grasping import geometry
from surehand.grasping.grasps import BLADE, NEAR_PERSON
from surehand.grasping.safe_region import Parts, plain_name
from surehand.grasping.spans import Span
from surehand.structures.observations import LIKELY_PERSON, POSSIBLE_PERSON
from surehand.utils.arrays import Floats

BLADES = {"cut", "blade"}
MAX_BLADE_CHANCE = 0.1  # at the grasp's own point
LIKELY_BLADE = 0.25  # the chance that the jaws keep a margin from
# As shares of the image's diagonal. For a blade, less on a thin handle.
PERSON_MARGIN, BLADE_MARGIN = 0.05, 0.03


class Hazards:
    """The people and the blades in one frame."""

    def __init__(self, seen: Parts) -> None:
        self._diagonal, self._person = math.hypot(*seen.image_size), seen.person
        self._people, self._blade_edges = np.zeros((2, 0, 2))
        if self._person is not None:
            self._cell = np.divide(seen.image_size, self._person.shape)[::-1]
            cells = np.argwhere(self._person > LIKELY_PERSON)[:, ::-1]
            self._people = (cells + 0.5) * self._cell - 0.5

        # Every part counts with its chance of being a blade, whatever its label is.
        columns = [k for k, name in enumerate(seen.class_names) if plain_name(name) in BLADES]
        chances = seen.class_probs[:, columns].sum(1).tolist()
        self._blades = [(c, shape) for c, shape in zip(chances, seen.maps, strict=True) if c > 0.02]
        for chance, shape in self._blades:
            if chance > LIKELY_BLADE and (mask := shape.probability > LIKELY_BLADE / chance).any():
                edge = geometry.outline(mask, shape.left, shape.top, 200)
                self._blade_edges = np.concatenate([self._blade_edges, edge])

    def at(self, span: Span) -> str | None:
        """Why the jaws must not close here, or None."""
        x, y = span.point.tolist()
        if self._person is not None:
            column, row = ((span.point + 0.5) / self._cell).astype(int)
            on_person = self._person[row, column] > POSSIBLE_PERSON
            if on_person or _distance(span, self._people) < PERSON_MARGIN * self._diagonal:
                return NEAR_PERSON
        chance = sum(
            chance * shape.probability[y - shape.top, x - shape.left]
            for chance, shape in self._blades
            if 0 <= y - shape.top < shape.mask.shape[0]
            and 0 <= x - shape.left < shape.mask.shape[1]
        )
        margin = min(0.75 * span.width, BLADE_MARGIN * self._diagonal)
        if chance > MAX_BLADE_CHANCE or _distance(span, self._blade_edges) < margin:
            return BLADE
        return None


def _distance(span: Span, pixels: Floats) -> float:
    """From the line between the jaws to the nearest of `pixels` (n, 2)."""
    if not len(pixels):
        return math.inf
    offsets = pixels - span.point
    across = offsets @ span.normal
    outside = across - across.clip(-span.edges[1], span.edges[0])
    return float(np.hypot(outside, offsets @ span.direction).min())
