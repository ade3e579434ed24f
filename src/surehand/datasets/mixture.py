"""Several data sets as one, with their classes matched by name."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from surehand.datasets.photos import Dataset, LabelledImage
from surehand.errors import SurehandError
from surehand.utils.names import class_key


@dataclass(frozen=True)
class Mixture:
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...]
    photos: list[LabelledImage]  # to train on; one may be repeated, to weigh more
    held_out: list[LabelledImage]
    # The classes that a photo's own data set never labels. There they are not background.
    unlabelled_classes: Mapping[LabelledImage, frozenset[int]]


class HasClasses(Protocol):
    """A data set, or a model's config."""

    @property
    def class_names(self) -> tuple[str, ...]: ...
    @property
    def category_ids(self) -> tuple[int, ...]: ...


def joined_classes(sets: Sequence[HasClasses]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Names and category ids, in order of first use. A class whose id is taken gets a new one."""
    if not sets:
        raise SurehandError("There is no data to train on. Give at least one data set.")
    found: dict[str, tuple[str, int]] = {}
    for data in sets:
        for name, number in zip(data.class_names[1:], data.category_ids, strict=True):
            taken = [number for _, number in found.values()]
            found.setdefault(class_key(name), (name, max(taken) + 1 if number in taken else number))
    return ("background", *(name for name, _ in found.values())), tuple(
        n for _, n in found.values()
    )


def fingerprint(sets: Sequence[Dataset]) -> str:
    each = [data.fingerprint() for data in sets]
    return each[0] if len(each) == 1 else hashlib.sha256(repr(each).encode()).hexdigest()[:16]


def mixed(sets: Sequence[Dataset], validation_share: float) -> Mixture:
    names, ids = joined_classes(sets)
    keys = [class_key(name) for name in names]
    photos, held_out = [], []
    unlabelled: dict[LabelledImage, frozenset[int]] = {}
    for data in sets:
        labels = {
            own: keys.index(class_key(name), 1) for own, name in enumerate(data.class_names) if own
        }
        training, validation = data.for_training(validation_share)
        renamed = {
            photo: replace(
                photo,
                parts=tuple(replace(p, label=labels.get(p.label, p.label)) for p in photo.parts),
            )
            for photo in {*training, *validation}
        }
        labelled = {part.label for photo in renamed.values() for part in photo.parts}
        absent = frozenset(range(1, len(names))) - labelled if len(sets) > 1 else frozenset()
        unlabelled |= dict.fromkeys(renamed.values(), absent)
        photos += [renamed[photo] for photo in training]
        held_out += [renamed[photo] for photo in dict.fromkeys(validation)]
    return Mixture(names, ids, photos, held_out, unlabelled)
