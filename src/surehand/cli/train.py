"""`surehand train`."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

import surehand
from surehand.cli.options import (
    IgnoreExif,
    Seed,
)

log = logging.getLogger(__name__)


@Parameter(name="*", group="Network and budget")
@dataclass(frozen=True)
class NetworkOptions:
    """What `train` and `study` share.

    Args:
        preset: One of live, r50 and rx101. The default is that of the --init model, or else live
            for train and r50 for study.
        init: The start: imagenet, coco, bundled, random, a weights file or a model folder.
        backbone: A timm model to use in place of the preset's.
        input_size: The longer side that images are scaled to, in pixels.
        narrow: Use small heads for r50 and rx101, to train on a CPU.
        minutes: The time to train a model for.
        epochs: The passes over the data. The default is the preset's.
        backgrounds: A folder of photos without parts, to paste onto and to use as negatives.
        batch_size: The images in each step of each process.
        learning_rate: The peak rate.
        recipe: The default is paper from COCO or a trained detector's weights file, else quick.
    """

    preset: str | None = None
    init: str | None = None
    backbone: str | None = None
    input_size: int | None = None
    narrow: bool = False
    minutes: float | None = None
    epochs: float | None = None
    backgrounds: str | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    recipe: Literal["paper", "quick"] | None = None


PRESET_NETWORK = NetworkOptions()


def train(
    data: list[Path],
    /,
    *,
    out: Path,
    resume: bool = False,
    overwrite: bool = False,
    dropout: str | None = None,
    dropout_rate: float | None = None,
    validation: float = 0.1,
    upright: bool = False,
    anchored: bool = False,
    arms: Path | None = None,
    seed: Seed = 0,
    ignore_exif: IgnoreExif = False,
    network: NetworkOptions = PRESET_NETWORK,
) -> int:
    """Train a model on labelled photos.

    Args:
        data: One or more folders of labelled photos. Their classes are joined by name.
        out: The model folder to write.
        resume: Go on from the last checkpoint, if there is one.
        overwrite: Replace the model at --out once the new one is done.
        dropout: The dropout sites: none, enc, enc-fc, enc-m, enc-fc-m or fc-m. The default is
            fc-m for live, else enc-fc.
        dropout_rate: The share of units that each sample drops. The default is 0.5.
        validation: The share of photos to hold out, if the data has no validation split.
        upright: Keep photos upright and unmirrored.
        anchored: Stay near the model of --init, so that it forgets little.
        arms: A folder of arms cut out as PNG files with transparency, with the hand at the right.
    """
    options = surehand.TrainingOptions(
        **asdict(network),
        dropout=dropout,
        dropout_rate=dropout_rate,
        validation=validation,
        seed=seed,
        upright=upright,
        anchored=anchored,
        arms=arms,
    )
    photos = [surehand.read_dataset(folder, exif=not ignore_exif) for folder in data]
    surehand.train(photos, out, options, resume, overwrite)
    log.info("Done. Try it with: surehand segment PHOTO --model %s", out)
    return 0
