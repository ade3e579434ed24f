"""Where a model lives while it is trained: `MODEL.partial`, which becomes `MODEL` when done."""

from pathlib import Path
from typing import Any

from surehand.errors import SurehandError
from surehand.grasping.safe_region import CALIBRATION_FILE
from surehand.inference.config import CONFIG_FILE, FORMAT, HEADS_FILE, TRUNK_FILE
from surehand.training_plan import former_settings
from surehand.utils.files import read_json, replace_folder, write_json

# What an earlier model may have left, and that would be wrong for the new weights.
OUTDATED = (TRUNK_FILE, HEADS_FILE, CALIBRATION_FILE, "forecaster")


class Workspace:
    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.folder = self.out.with_name(f"{self.out.name}.partial")
        self.checkpoint = self.folder / "checkpoint.pt"
        self._settings = self.folder / "settings.json"

    def check(self, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
        """Refuses a run that would destroy something, or resume a different run."""
        FORMAT.check_writable(self.out, overwrite)
        is_ours = self._settings.exists() or (self.folder / CONFIG_FILE).exists()
        if self.folder.is_dir() and not is_ours and any(self.folder.glob("[!.]*")):
            raise SurehandError(
                f"{self.folder} is not a run of surehand's. Move it, or choose another `out`."
            )
        if self.checkpoint.exists() and resume:
            if was := former_settings(read_json(self._settings), settings):
                raise SurehandError(
                    f"The run in {self.folder} was started with {was}. Resume it with the same "
                    "data and options, or choose another `out`."
                )
        elif not (resume or overwrite) and any(
            map(Path.exists, (self.checkpoint, self.folder / CONFIG_FILE))
        ):
            raise SurehandError(
                f"{self.folder} holds an unfinished run. Add `resume=True` to go on with it, "
                "or `overwrite=True` to start again."
            )

    def begin(self, settings: dict[str, Any]) -> None:
        self.checkpoint.unlink(missing_ok=True)
        write_json(self._settings, settings)

    def publish(self) -> None:
        """Moves the finished model into place. Users' own files in an old model folder stay."""
        for own in (self.checkpoint, self._settings):
            own.unlink(missing_ok=True)
        replace_folder(self.folder, self.out, outdated=OUTDATED)
