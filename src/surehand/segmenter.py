"""Loading a model, and segmenting with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from surehand.alignment import aligned
from surehand.arrays import Pixels
from surehand.detections import Stack
from surehand.engines.live import LiveEngine
from surehand.engines.onnx_graph import OnnxGraph
from surehand.errors import SurehandError, needs_torch
from surehand.images import ImageSource, read_image
from surehand.merging import observe
from surehand.model_folder import BUNDLED_MODEL, HEADS_FILE, TRUNK_FILE, ModelConfig
from surehand.observations import Observations

DEFAULT_SAMPLES, MOST_SAMPLES = 24, 256

Folder = str | os.PathLike[str]


class Engine(Protocol):
    config: ModelConfig
    stacks_are_aligned: bool  # each stack has one window, and holds all samples of its part

    def sample(self, rgb: Pixels, samples: int, rng: np.random.Generator | None) -> list[Stack]:
        """Detections in the pixels of `rgb`, with dropout drawn from `rng`, or off for None."""


@dataclass(frozen=True)
class Samples:
    """One image's detections before merging."""

    stacks: list[Stack]
    count: int
    image_size: tuple[int, int]

    def first(self, count: int) -> "Samples":
        return Samples(
            [stack[stack.passes < count] for stack in self.stacks], count, self.image_size
        )


class Segmenter:
    """One network, or an ensemble of several with the same classes. Get one from `load`."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines, self.config = engines, engines[0].config
        self.class_names, self.rules = self.config.class_names, self.config.merging
        for engine in engines:
            if engine.config.class_names != self.class_names:
                raise SurehandError(
                    "An ensemble's models need the same classes in the same order, but one has "
                    f"{self.class_names[1:]} and another {engine.config.class_names[1:]}."
                )

    @property
    def has_dropout(self) -> bool:
        return any(engine.config.has_dropout for engine in self.engines)

    def segment(
        self, image: ImageSource, samples: int | None = None, seed: int | None = 0
    ) -> Observations:
        """Finds the parts in an image, with their uncertainty.

        Args:
            image: A uint8 (H, W, 3) RGB array, a path or a PIL image.
            samples: Monte Carlo samples: 24 by default, if the model has dropout. 1 is the pass
                with dropout off. An ensemble's members share them, and each makes at least one.
            seed: The same seed gives the same result. None draws fresh noise.
        """
        return self.merge(self.sample(image, samples, seed))

    def sample(
        self, image: ImageSource, samples: int | None = None, seed: int | None = 0
    ) -> Samples:
        """The first half of `segment`."""
        shares = self.shares(samples)
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise SurehandError(f"The seed must be a whole number from 0, not {seed!r}.")
        rgb, rng = read_image(image), np.random.default_rng(seed)
        stacks, done = [], 0
        for engine, share in zip(self.engines, shares, strict=True):
            found = engine.sample(rgb, share, rng if share > 1 else None)
            stacks += [replace(stack, passes=stack.passes + done) for stack in found]
            done += share
        return Samples(stacks, done, (rgb.shape[0], rgb.shape[1]))

    def merge(self, samples: Samples) -> Observations:
        """The second half of `segment`."""
        confident = self.rules.confident(samples.stacks)
        ready = len(self.engines) == 1 and self.engines[0].stacks_are_aligned
        stacks = confident if ready else aligned(confident, samples.image_size)
        return observe(stacks, samples.count, self.class_names, samples.image_size, self.rules)

    def shares(self, samples: int | None) -> list[int]:
        """How many passes each member makes. Refuses a number that the model cannot give."""
        members = len(self.engines)
        if samples is None:
            samples = DEFAULT_SAMPLES if self.has_dropout else members
        if not isinstance(samples, int | np.integer) or not 1 <= samples <= MOST_SAMPLES:
            raise SurehandError(
                f"Samples must be a whole number, 1 to {MOST_SAMPLES}, not {samples!r}."
            )
        if samples > members and not self.has_dropout:
            raise SurehandError(
                f"This model has no dropout, so {samples} samples would repeat each other. "
                f"Ask for {members}, or train with --dropout."
            )
        shares = [1] * members
        samplers = [i for i, engine in enumerate(self.engines) if engine.config.has_dropout]
        for extra in range(samples - members):
            shares[samplers[extra % len(samplers)]] += 1
        return shares


def load(model: Folder | Sequence[Folder] | None = None, threads: int | None = None) -> Segmenter:
    """Loads the bundled hand-tool model, a model folder, or a list of folders as an ensemble.

    `threads` caps the cores that ONNX Runtime uses for a `live` model.
    """
    if model is None:
        model = BUNDLED_MODEL
    folders = [model] if isinstance(model, str | os.PathLike) else model
    if not folders:
        raise SurehandError("An ensemble needs at least one model folder.")
    return Segmenter([_engine(Path(folder), threads) for folder in folders])


def _engine(folder: Path, threads: int | None) -> Engine:
    config = ModelConfig.read(folder)
    if config.preset == "live":
        trunk, heads = (OnnxGraph(folder / name, threads) for name in (TRUNK_FILE, HEADS_FILE))
        return LiveEngine(config, trunk, heads)
    with needs_torch(f"The {config.preset} model in {folder}"):
        from surehand.network.storage import load_engine
    return load_engine(folder, config)
