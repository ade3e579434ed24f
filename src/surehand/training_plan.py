"""What to train and how: the user's choices, with the preset filling in the rest."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from surehand.datasets.mixture import fingerprint, joined_classes
from surehand.datasets.photos import Dataset
from surehand.errors import SurehandError
from surehand.inference.config import BUNDLED_MODEL, Guards, ModelConfig
from surehand.inference.presets import NARROW, PRESETS, RcnnShape
from surehand.utils.arguments import checks_arguments
from surehand.utils.distributed import world_size

NAMED_STARTS = ("coco", "imagenet", "random")
START_CHOICES = (
    "`init` takes imagenet (timm's weights), coco (torchvision's, for r50), a weights file, "
    "a model folder, bundled, or random."
)
QUICK_REGIONS = 64  # per image. Mask R-CNN's usual 512 would take most of a step on a CPU


@checks_arguments
@dataclass(frozen=True)
class TrainingOptions:
    """How to train. None leaves a choice to the starting model, or else to the preset.

    Attributes:
        preset: "live", "r50" or "rx101".
        init: The start: "imagenet", "coco", "bundled", "random", a weights file or a model folder.
        backbone: A timm model to use in place of the preset's.
        input_size: The longer side that images are scaled to, in pixels.
        narrow: Use small heads for r50 and rx101, to train on a CPU.
        dropout: The dropout sites, such as "fc-m".
        dropout_rate: The share of units that each sample drops.
        recipe: "paper" or "quick".
        learning_rate: The peak rate.
        batch_size: The images in each step of each process.
        epochs: The passes over the data.
        minutes: The time for the steps. Training ends with whichever budget runs out first.
        validation: The share of photos to hold out, if the data has no validation split.
        backgrounds: A folder of photos without parts, to paste onto and to use as negatives.
        seed: The same seed repeats a run whose budget is in epochs.
        upright: Keep photos upright and unmirrored. Classes with "left" or "right" in their names
            are kept upright without it, and are swapped in a mirror.
        arms: A folder of arms cut out as PNG files with transparency, each with its hand at the
            right. They are pasted in beside the drawn ones.
        anchored: Stay near the starting model, so that it forgets little. Its backbone is fixed,
            and its other weights are pulled back toward their first values.
    """

    preset: str | None = None
    init: str | os.PathLike[str] | None = None
    backbone: str | None = None
    input_size: int | None = None
    narrow: bool = False
    dropout: str | None = None
    dropout_rate: float | None = None
    recipe: str | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    epochs: float | None = None
    minutes: float | None = None
    validation: float = 0.1
    backgrounds: str | os.PathLike[str] | None = None
    seed: int = 0
    upright: bool = False
    arms: str | os.PathLike[str] | None = None
    anchored: bool = False

    def __post_init__(self) -> None:
        for name in ("learning_rate", "batch_size", "epochs", "minutes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise SurehandError(f"`{name}` must be above 0, not {value}.")
        if not 0 <= self.validation < 1:
            raise SurehandError(f"`validation` must be 0 to under 1, not {self.validation}.")
        if self.seed < 0:
            raise SurehandError(f"`seed` must be 0 or more, not {self.seed}.")
        if self.preset is not None and self.preset not in PRESETS:
            raise SurehandError(f"`preset` is one of {', '.join(PRESETS)}, not {self.preset}.")


@dataclass(frozen=True)
class Plan:
    config: ModelConfig
    start: str | Path  # one of NAMED_STARTS, a weights file or a model folder
    recipe: str  # "paper" or "quick"
    learning_rate: float
    batch_size: int  # per process
    epochs: float | None  # training ends with whichever budget runs out first
    minutes: float | None
    seed: int
    anchored: bool


def make_plan(options: TrainingOptions, sets: Sequence[Dataset]) -> Plan:
    start = _start(options.init)
    parent = ModelConfig.read(start) if isinstance(start, Path) and start.is_dir() else None
    name = options.preset or (parent.preset if parent else "live")
    preset = PRESETS[name]
    base, design = parent or preset, preset.design
    if parent and (name, options.backbone or parent.backbone) != (parent.preset, parent.backbone):
        raise SurehandError(
            f"{start} is a {parent.preset} model on {parent.backbone}. "
            "To fine-tune it, leave out `preset` and `backbone`."
        )
    if options.anchored and not parent:
        raise SurehandError("`anchored` needs a model to stay near. Give one as `init`.")
    if options.narrow and not design.has_rcnn_shape:
        raise SurehandError("`narrow` shrinks r50 and rx101. Set `preset` to r50, or leave it out.")
    rcnn = (NARROW if options.narrow else RcnnShape()) if design.has_rcnn_shape else None
    config = ModelConfig(
        name,
        options.backbone or base.backbone,
        _given(options.input_size, base.input_size),
        *joined_classes(sets),
        options.dropout or base.dropout,
        _given(options.dropout_rate, base.dropout_rate or preset.dropout_rate),
        rcnn,
        design.merging,
        guards=Guards() if design.has_guards else None,
    )
    if parent:
        config = replace(
            config, rcnn=parent.rcnn, merging=parent.merging, inner_widths=parent.inner_widths
        )
    has_coco = config.backbone == PRESETS["r50"].backbone and not options.narrow
    if start == "coco" and not has_coco:
        raise SurehandError(f"COCO weights exist only for the full r50. {START_CHOICES}")
    start = start or (preset.init if has_coco else "imagenet")

    # The paper's recipe assumes a whole trained detector. Other starts would hardly learn by it.
    whole_detector = start == "coco" or (isinstance(start, Path) and start.is_file())
    recipe = options.recipe or (
        "paper" if whole_detector and "paper" in preset.learning_rates else "quick"
    )
    if recipe not in preset.learning_rates:
        raise SurehandError(f"The {name} preset has no {recipe} recipe. Leave out `recipe`.")
    if config.rcnn and recipe == "quick":
        regions = min(config.rcnn.training_regions, QUICK_REGIONS)
        config = replace(config, rcnn=replace(config.rcnn, training_regions=regions))
    return Plan(
        config,
        start,
        recipe,
        options.learning_rate or preset.learning_rates[recipe] * (0.5 if parent else 1),
        options.batch_size or preset.batch_size,
        options.epochs or (None if options.minutes else preset.epochs),
        options.minutes,
        options.seed,
        options.anchored,
    )


def run_settings(options: TrainingOptions, sets: Sequence[Dataset]) -> dict[str, Any]:
    """What makes two runs the same run. Paths are cut to their names, so a model can be shared."""
    paths = {"init": options.init, "backgrounds": options.backgrounds, "arms": options.arms}
    names = {option: path and Path(path).name for option, path in paths.items()}
    return asdict(options) | names | {"labels": fingerprint(sets), "processes": world_size()}


def former_settings(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Those that differ from `now`, as they were; empty if none does."""
    before = asdict(TrainingOptions()) | before  # a study that 0.2.0 stored names fewer options
    return ", ".join(f"{name} {before.get(name)}" for name in now if now[name] != before.get(name))


def _start(init: str | os.PathLike[str] | None) -> str | Path | None:
    if init is None or (isinstance(init, str) and init in NAMED_STARTS):
        return init
    path = BUNDLED_MODEL if init == "bundled" else Path(init)
    if not path.exists():
        raise SurehandError(f"{init}: no such file or folder. {START_CHOICES}")
    return path


def _given[T](value: T | None, default: T) -> T:
    return default if value is None else value
