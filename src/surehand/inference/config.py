"""The model folder: `model.json`, `weights.safetensors` and, for `live`, two ONNX graphs."""

import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from surehand.errors import SurehandError, briefly
from surehand.grasping.safe_region import CALIBRATION_FILE
from surehand.inference.presets import DROPOUT_SITES, PRESETS, Design, RcnnShape
from surehand.merging.clustering import MergeRules
from surehand.utils.files import write_json
from surehand.utils.formats import BUNDLED, Format, damaged

CONFIG_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
TRUNK_FILE, HEADS_FILE = "trunk.onnx", "heads.onnx"
FORMAT = Format("model", CONFIG_FILE, version=4, made_by="surehand train")
BUNDLED_MODEL = BUNDLED / "household"
HUB_ID = re.compile(r"(?P<id>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>.+))?")

ScoreWeights = Annotated[tuple[float, ...], msgspec.Meta(min_length=9, max_length=9)]


@dataclass(frozen=True)
class Guards:
    """What `train` measures on held-out photos, so that a model can say when it is unsure."""

    # The logistic regression from `Evidence.features` to the chance that a part is right.
    score_weights: ScoreWeights = (0, 0, 0.5, 0, 0.5, 1, 0, 0, 0)
    part_distance: float = 2.5  # to the class's prototypes, in medians, at which novelty is 0.5
    cell_distance: float = 1.0  # to the scenes' prototypes, past which a place is unfamiliar
    min_score: float = 0.3  # a part with less is only an unsettled place


@dataclass(frozen=True)
class ModelConfig:
    """All that is needed, besides the weights, to build a network and to use it."""

    preset: str
    backbone: str  # a timm name
    input_size: int  # images are scaled until their longer side has this many pixels
    class_names: tuple[str, ...]  # index 0 is "background"
    category_ids: tuple[int, ...]  # the training data's own id for each class after it
    dropout: str  # the sites, such as "fc-m"
    dropout_rate: float
    rcnn: RcnnShape | None = None  # None for `live`
    merging: MergeRules = field(default_factory=MergeRules)
    min_candidate_score: float = 0.3  # `live` only: the trunk's score that earns a closer look
    guards: Guards | None = None  # None for Mask R-CNN, and for `live` in format version 1
    inner_widths: tuple[int, ...] = ()  # of a pruned backbone's blocks, in order
    training: dict[str, Any] = field(default_factory=dict)  # provenance; predicting ignores it

    def __post_init__(self) -> None:
        if self.preset not in PRESETS or self.dropout not in DROPOUT_SITES:
            raise SurehandError(f"Unknown preset {self.preset!r} or dropout {self.dropout!r}.")
        if self.dropout not in (sites := self.design.dropout_sites):
            raise SurehandError(
                f"The {self.preset} preset runs its backbone once, so its dropout is "
                f"{' or '.join(sites)}. For {self.dropout}, set `preset` to r50."
            )
        if self.design.has_rcnn_shape and self.rcnn is None:
            raise SurehandError(f"The {self.preset} preset needs the shape of its heads.")
        if not 0 <= self.dropout_rate < 1:
            raise SurehandError(f"The dropout rate must be 0 to under 1, not {self.dropout_rate}.")
        if not 64 <= self.input_size <= 4096:
            raise SurehandError(f"The input size must be 64 to 4096, not {self.input_size}.")
        if len(self.category_ids) != len(self.class_names) - 1:
            raise SurehandError("Each class after the background needs one category id.")

    @property
    def design(self) -> Design:
        return PRESETS[self.preset].design

    @property
    def has_dropout(self) -> bool:
        return self.dropout != "none" and self.dropout_rate > 0

    def rate_at(self, site: str) -> float:
        """The dropout rate at "enc", "fc" or "m"."""
        return self.dropout_rate if site in self.dropout.split("-") else 0.0

    def write(self, folder: Path) -> None:
        write_json(folder / CONFIG_FILE, FORMAT.header | asdict(self))

    @classmethod
    def read(cls, folder: Path) -> ModelConfig:
        stored = FORMAT.read(folder)
        match stored:  # format versions 2 and 3 did not weigh the first three features
            case {"guards": {"score_weights": [*weights]} as guards} if len(weights) == 6:
                guards["score_weights"] = [0, 0, 0, *weights]
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise damaged(folder / CONFIG_FILE, error) from error


def locate(model: str | os.PathLike[str]) -> Path:
    """A folder as it is, "bundled", or "owner/name[@revision]" from the Hugging Face Hub.

    Only the model's own files are fetched, and none of them is code.
    """
    if not isinstance(model, str | os.PathLike):
        raise SurehandError(f'A model is a folder, a Hub id or "bundled", not {model!r}.')
    if str(model) == "bundled" and not (Path(model) / CONFIG_FILE).exists():
        return BUNDLED_MODEL
    hub_id = HUB_ID.fullmatch(model) if isinstance(model, str) else None
    # A mistyped path must not be taken for a stranger's model.
    if hub_id is None or Path(hub_id["owner"]).exists():
        return Path(model)
    from huggingface_hub import snapshot_download  # slow to import

    files = [CONFIG_FILE, WEIGHTS_FILE, TRUNK_FILE, HEADS_FILE, CALIBRATION_FILE]
    files += ["forecaster/*", "rehearsal/*"]
    try:
        return Path(
            snapshot_download(hub_id["id"], revision=hub_id["revision"], allow_patterns=files)
        )
    except Exception as error:  # the client's errors have no narrower common base
        raise SurehandError(
            f"{model} is not a model folder here, nor could it be had from the Hugging Face Hub "
            f"({briefly(error)}). Check the name."
        ) from error
