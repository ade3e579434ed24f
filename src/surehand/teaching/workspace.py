"""What lets a second `teach` go on from the first: `MODEL.work`, beside the model."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from surehand.errors import SurehandError
from surehand.inference.config import FORMAT as MODEL_FORMAT
from surehand.inference.config import WEIGHTS_FILE
from surehand.network.training.workspace import Workspace
from surehand.utils.files import digest, write_json
from surehand.utils.formats import Format, damaged

FORMAT = Format("teaching", "teaching.json", version=1, made_by="surehand teach")


@dataclass
class Progress:
    """How far the latest run has come."""

    origin: str = ""  # the starting weights, and whether their classes are kept
    inputs: str = ""  # a hash of the labels, the unlabelled files and the seed
    minutes: float = 0.0  # the budget that was asked for
    training_minutes: float = 0.0  # what the teacher left of it
    is_trained: bool = False
    weights: str = ""  # a hash of the last model that was written
    builds_on_model: bool = False  # training starts from that model, and not from the origin
    seen: list[str] = field(default_factory=list)  # keys of all photos that were trained on
    held_out: list[str] = field(default_factory=list)
    repeats: int = 0  # unlabelled images that were skipped as near-duplicates
    doubtful: int = 0  # those that the teacher was too unsure of
    unreached: int = 0  # and those that it had no time for


class WorkFolder:
    """The folders beside the model at `out`.

    Attributes:
        path: Holds the progress and caches. It can be deleted at the cost of starting again.
        drafts: Holds people's corrections, so nothing in it is ever replaced.
    """

    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.path = self.out.with_name(f"{self.out.name}.work")
        self.drafts = self.out.with_name(f"{self.out.name}.drafts")
        self.cache, self.photos = self.path / "features", self.path / "photos"
        self.training = Workspace(self.out)

    def weights(self) -> str:
        """A hash of the model's weights, or "" if there is no model yet."""
        path = self.out / WEIGHTS_FILE
        return digest([path]) if path.exists() else ""

    def check_apart(self, folder: Path) -> None:
        """Refuses photos that would be mixed up with what the run writes."""
        if any(map(folder.resolve().is_relative_to, (self.out, self.path, self.drafts))):
            raise SurehandError(f"{folder} belongs to {self.out}. Give the folder of your photos.")
        if self.out.is_relative_to(folder.resolve()):
            raise SurehandError(
                f"{self.out} is inside {folder}, so its files would be taken for photos to learn "
                "from. Write the model somewhere else."
            )

    def check(self, start: Path | None, origin: str, overwrite: bool) -> Progress:
        """The progress so far. Refuses a run that would replace what it did not make."""
        FORMAT.check_writable(self.path, overwrite=True)
        progress = self._read() if (self.path / FORMAT.file).exists() else Progress()
        is_ours = (progress.weights, progress.origin) == (self.weights(), origin)
        MODEL_FORMAT.check_writable(self.out, overwrite or is_ours, [start] if start else [])
        if self.training.checkpoint.exists() and not (overwrite or progress.inputs):
            raise SurehandError(
                f"{self.training.folder} holds an unfinished training run. Write somewhere else, "
                "or add `overwrite`."
            )
        self.training.check({}, resume=False, overwrite=True)
        return progress

    def save(self, progress: Progress) -> None:
        write_json(self.path / FORMAT.file, FORMAT.header | msgspec.to_builtins(progress))

    def _read(self) -> Progress:
        try:
            return msgspec.convert(FORMAT.read(self.path), Progress)
        except msgspec.ValidationError as error:
            raise damaged(self.path / FORMAT.file, error) from error
