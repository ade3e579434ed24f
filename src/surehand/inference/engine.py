"""What every network gives for one image, whether ONNX Runtime or torch runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from surehand.inference.config import Guards, ModelConfig
from surehand.structures.detections import DetectionBatch
from surehand.utils.arrays import Floats, Pixels


class Candidates(NamedTuple):
    """What the `live` network says of C places, apart from its samples. Boxes are in pixels."""

    windows: Floats  # (C, 4) what the masks span
    object_boxes: Floats  # (C, 4) the whole object that the part belongs to
    peaks: Floats  # (C,) the trunk's score
    distances: Floats  # (C, K) to each class's prototypes, in that class's median distances

    @classmethod
    def joined(cls, several: Sequence[Candidates]) -> Candidates:
        return cls(*map(np.concatenate, zip(*several, strict=True)))


@dataclass(frozen=True)
class Cues:
    """The evidence for the guards. The maps (h, w) are small, and span the whole image."""

    guards: Guards
    candidates: Candidates
    person: Floats
    any_part: Floats  # the chance that a cell shows a part of any class
    unfamiliar: Floats

    @classmethod
    def joined(cls, members: Sequence[Cues]) -> Cues:
        """An ensemble heeds a warning from any member."""

        def highest(name: str) -> Floats:
            size = members[0].person.shape[::-1]
            return np.max([cv2.resize(getattr(each, name), size) for each in members], 0)

        candidates = Candidates.joined([each.candidates for each in members])
        maps = map(highest, ("person", "any_part", "unfamiliar"))
        return cls(members[0].guards, candidates, *maps)


@dataclass(frozen=True)
class Samples:
    """One image's detections before merging."""

    stacks: list[DetectionBatch]
    count: int
    image_size: tuple[int, int]
    cues: Cues | None = None

    def first(self, count: int) -> Samples:
        stacks = [stack[stack.passes < count] for stack in self.stacks]
        return replace(self, stacks=stacks, count=count)

    @classmethod
    def joined(cls, members: Sequence[Samples]) -> Samples:
        """The samples of an ensemble's members, numbered on from each other."""
        if len(members) == 1:
            return members[0]
        stacks, done = [], 0
        for member in members:
            stacks += [replace(stack, passes=stack.passes + done) for stack in member.stacks]
            done += member.count
        cues = [member.cues for member in members if member.cues]
        return cls(stacks, done, members[0].image_size, Cues.joined(cues) if cues else None)


class Engine(Protocol):
    config: ModelConfig
    device: str  # "cpu" or "cuda"
    stacks_are_aligned: bool  # each stack has one window, and holds all samples of its part

    def sample(
        self, rgb: Pixels, samples: int, rng: np.random.Generator | None, hints: Floats
    ) -> Samples:
        """Detections in the pixels of `rgb`, with dropout drawn from `rng`, or off for None."""
