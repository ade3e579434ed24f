"""The model folder: `model.json`, `weights.safetensors` and, for `live`, two ONNX graphs."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError
from surehand.files import read_json, write_json
from surehand.merging import MergeRules
from surehand.presets import DROPOUT_SITES, PRESETS, RcnnShape

FORMAT, FORMAT_VERSION = "surehand-model", 1
CONFIG_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"
TRUNK_FILE, HEADS_FILE = "trunk.onnx", "heads.onnx"
BUNDLED_MODEL = Path(__file__).parent / "bundled" / "tools"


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
    training: dict[str, Any] = field(default_factory=dict)  # provenance; predicting ignores it

    def __post_init__(self) -> None:
        if self.preset not in PRESETS or self.dropout not in DROPOUT_SITES:
            raise SurehandError(f"Unknown preset {self.preset!r} or dropout {self.dropout!r}.")
        if self.preset == "live" and self.dropout not in ("none", "fc-m"):
            raise SurehandError(
                "`live` runs its backbone once, so its dropout is fc-m or none. "
                f"For {self.dropout}, use --preset r50."
            )
        if not 0 <= self.dropout_rate < 1:
            raise SurehandError(f"The dropout rate must be 0 to under 1, not {self.dropout_rate}.")
        if not 64 <= self.input_size <= 4096:
            raise SurehandError(f"The input size must be 64 to 4096, not {self.input_size}.")
        if len(self.category_ids) != len(self.class_names) - 1:
            raise SurehandError("Each class after the background needs one category id.")

    @property
    def has_dropout(self) -> bool:
        return self.dropout != "none" and self.dropout_rate > 0

    def rate_at(self, site: str) -> float:
        """The dropout rate at "enc", "fc" or "m"."""
        return self.dropout_rate if site in self.dropout.split("-") else 0.0

    def write(self, folder: Path) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        write_json(folder / CONFIG_FILE, header | asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "ModelConfig":
        path = folder / CONFIG_FILE
        stored = read_json(path) if path.is_file() else None
        if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
            raise SurehandError(
                f"{folder} is not a model folder: it has no {CONFIG_FILE} from surehand. "
                "Give the folder that `surehand train` wrote."
            )
        try:
            version = stored.pop("format_version")
            if version <= FORMAT_VERSION:
                for name in ("class_names", "category_ids"):
                    stored[name] = tuple(stored[name])
                stored["rcnn"] = None if stored["preset"] == "live" else RcnnShape(**stored["rcnn"])
                stored["merging"] = MergeRules(**stored["merging"])
                return cls(**stored)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path, error) from error
        raise SurehandError(
            f"{folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade surehand."
        )


def damaged(path: Path, cause: Exception) -> SurehandError:
    return SurehandError(f"{path} is missing or damaged. Copy the model folder again. ({cause})")
