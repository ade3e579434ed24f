"""A model as users hold it: segmenting, and finding grasps."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surehand.errors import SurehandError
from surehand.grasping.candidates import find_grasps
from surehand.grasping.grasps import Grasps
from surehand.grasping.rules import GraspRules
from surehand.grasping.safe_region import (
    CALIBRATION_FILE,
    UNCALIBRATED_THRESHOLD,
    Calibration,
    graspable_names,
)
from surehand.inference.config import WEIGHTS_FILE
from surehand.inference.engine import Engine, Samples
from surehand.inference.guards import assessed
from surehand.merging.alignment import aligned
from surehand.merging.candidates import candidate_parts
from surehand.merging.clustering import Merged, clustered_parts
from surehand.structures.camera import IntrinsicsLike
from surehand.structures.observations import Observations
from surehand.utils.arguments import checks_arguments
from surehand.utils.files import digest
from surehand.utils.formats import damaged
from surehand.utils.images import ImageSource, read_image

log = logging.getLogger(__name__)

DEFAULT_SAMPLES, MAX_SAMPLES = 24, 256


class Segmenter:
    """One network, or an ensemble of several with the same classes. Get one from `load`.

    Attributes:
        class_names: K + 1 names. Index 0 is "background".
        config: The settings in the first member's model.json.
        rules: The thresholds with which samples are merged.
        folders: Where each member was loaded from.
    """

    def __init__(self, engines: Sequence[Engine], folders: Sequence[Path] = ()) -> None:
        self.folders = folders
        self._warned = False
        self.engines, self.config = engines, engines[0].config
        self.class_names, self.rules = self.config.class_names, self.config.merging
        for engine in engines:
            if engine.config.class_names != self.class_names:
                raise SurehandError(
                    "An ensemble's models need the same classes in the same order, but one has "
                    f"{self.class_names[1:]} and another {engine.config.class_names[1:]}."
                )

    @cached_property
    def identity(self) -> str:
        """A hash of the weights. Forecasters and calibrations record the one they were made for."""
        try:
            return f"surehand:{digest(folder / WEIGHTS_FILE for folder in self.folders)}"
        except OSError as error:
            raise damaged(Path(error.filename), error) from error

    @cached_property
    def calibration(self) -> Calibration | None:
        """The one in the model's folder, unless another was assigned or given to `load`."""
        paths = [folder / CALIBRATION_FILE for folder in self.folders]
        return self.read_calibration(paths[0]) if len(paths) == 1 and paths[0].exists() else None

    @property
    def device(self) -> str:
        return self.engines[0].device

    @property
    def graspable(self) -> tuple[str, ...]:
        """The classes that get grasps: the calibration's, or else those named as handles."""
        chosen = self.calibration.graspable if self.calibration else None
        return graspable_names(self.class_names, chosen)

    @property
    def trained_on(self) -> list[str]:
        """The fingerprints of the labels that it was trained on."""
        return [each.config.training.get("settings", {}).get("labels") for each in self.engines]

    @property
    def has_dropout(self) -> bool:
        return any(engine.config.has_dropout for engine in self.engines)

    def segment(
        self,
        image: ImageSource,
        samples: int | None = None,
        seed: int | None = 0,
        hints: ArrayLike | None = None,
    ) -> Observations:
        """Finds the parts in an image, with their uncertainty.

        Args:
            image: A uint8 (H, W, 3) RGB array, a path or a PIL image.
            samples: Monte Carlo samples: 24 by default, if the model has dropout. 1 is the pass
                with dropout off. An ensemble's members share them, and each makes at least one.
            seed: The same seed gives the same result. None draws fresh noise.
            hints: Boxes (N, 4) in pixels where parts are expected, such as the last frame's. Small
                ones get a second look even if the first pass sees nothing there.

        Returns:
            The parts, most confident first, with their maps at the image's scale.
        """
        return self.merge(self.sample(image, samples, seed, hints))

    def sample(
        self,
        image: ImageSource,
        samples: int | None = None,
        seed: int | None = 0,
        hints: ArrayLike | None = None,
    ) -> Samples:
        """The first half of `segment`."""
        shares = self.passes_per_member(samples)
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise SurehandError(f"The seed must be a whole number from 0, not {seed!r}.")
        rgb, rng = read_image(image), np.random.default_rng(seed)
        try:
            boxes = np.asarray([] if hints is None else hints, np.float32).reshape(-1, 4)
        except (TypeError, ValueError) as error:
            raise SurehandError("`hints` must be boxes (N, 4), as x1, y1, x2, y2.") from error
        boxes = boxes[np.isfinite(boxes).all(1)]
        members = zip(self.engines, shares, strict=True)
        return Samples.joined(
            [each.sample(rgb, share, rng if share > 1 else None, boxes) for each, share in members]
        )

    def merge(self, samples: Samples) -> Observations:
        """The second half of `segment`."""
        return self.cluster(samples).finished()

    def cluster(self, samples: Samples) -> Merged:
        """As `merge`, but without scaling the variances and votes up to the image."""
        size, count = samples.image_size, samples.count
        ready = len(self.engines) == 1 and self.engines[0].stacks_are_aligned
        if ready and samples.cues:
            parts = candidate_parts(samples.stacks, count, size, self.rules)
        else:
            confident = self.rules.confident(samples.stacks)
            stacks = confident if ready else aligned(confident, size)
            parts = clustered_parts(stacks, count, size, self.rules)
        merged = Merged(self.class_names, size, count, parts)
        return merged if samples.cues is None else assessed(merged, samples.cues)

    @checks_arguments
    def grasps(
        self,
        seen: Observations | Merged,
        rules: GraspRules | None = None,
        depth: NDArray[Any] | None = None,
        intrinsics: IntrinsicsLike | None = None,
        depth_scale: float | None = None,
        near: Sequence[Sequence[float]] = (),
    ) -> Grasps:
        """Where a gripper could take each graspable part, best first.

        Args:
            seen: This model's result for an image.
            rules: The gripper's opening, the workspace, and the kind of tool that is wanted.
            depth: (H, W), aligned to the image: uint16 millimetres or float metres. 0 and NaN
                are holes. With `intrinsics`, it gives each grasp a pose.
            intrinsics: `Intrinsics`, (fx, fy, cx, cy) or a 3x3 camera matrix.
            depth_scale: The metres in one unit of `depth`, if it has another unit.
            near: Earlier grasp points (x, y). A part keeps one for as long as it is good.

        Returns:
            A list of grasps. Its `refusals` say why the other graspable parts got none.
        """
        calibration = self.calibration
        promised = calibration is not None and calibration.samples == seen.samples
        if self.graspable and not promised and not self._warned:
            self._warned = True
            log.warning(
                "This model is not calibrated for %d samples, so its grasps carry no promise. "
                "Run `surehand calibrate`.",
                seen.samples,
            )
        threshold = calibration.threshold if calibration else UNCALIBRATED_THRESHOLD
        rules = rules or GraspRules()
        return find_grasps(
            seen, threshold, self.graspable, rules, depth, intrinsics, depth_scale, near
        )

    @checks_arguments
    def read_calibration(self, path: Path) -> Calibration:
        """Reads a calibration, and refuses one that was made for other weights."""
        calibration = Calibration.read(path)
        calibration.check(path, self.identity, self.folders, self.class_names)
        return calibration

    def passes_per_member(self, samples: int | None) -> list[int]:
        """How many passes each member makes. Refuses a number that the model cannot give."""
        members = len(self.engines)
        if samples is None:
            samples = DEFAULT_SAMPLES if self.has_dropout else members
        if not isinstance(samples, int | np.integer) or not 1 <= samples <= MAX_SAMPLES:
            raise SurehandError(
                f"Samples must be a whole number, 1 to {MAX_SAMPLES}, not {samples!r}."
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
