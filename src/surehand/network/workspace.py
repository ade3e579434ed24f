"""Where a model lives while it is trained: `MODEL.partial`, which becomes `MODEL` when done."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError
from surehand.files import read_json, write_json
from surehand.model_folder import CONFIG_FILE, HEADS_FILE, TRUNK_FILE, ModelConfig


class Workspace:
    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.folder = self.out.with_name(f"{self.out.name}.partial")
        self.checkpoint = self.folder / "checkpoint.pt"
        self._settings = self.folder / "settings.json"

    def check(self, settings: dict[str, Any], resume: bool, overwrite: bool) -> None:
        """Refuses a run that would destroy something, or resume a different run."""
        if self.out.exists() and (self.out.is_file() or any(self.out.iterdir())):
            if not (self.out / CONFIG_FILE).is_file():
                raise SurehandError(f"{self.out} exists and is not a model. Choose another --out.")
            ModelConfig.read(self.out)
            if not overwrite:
                raise SurehandError(
                    f"{self.out} already holds a model. Choose another --out, or add --overwrite."
                )
        if self.checkpoint.exists() and resume:
            before = read_json(self._settings)
            if changed := [name for name in settings if settings[name] != before.get(name)]:
                was = ", ".join(f"{name} {before.get(name)}" for name in changed)
                raise SurehandError(
                    f"The run in {self.folder} was started with {was}. Resume it with the same "
                    "data and options, or choose another --out."
                )
        elif not (resume or overwrite) and any(
            map(Path.exists, (self.checkpoint, self.folder / CONFIG_FILE))
        ):
            raise SurehandError(
                f"{self.folder} holds an unfinished run. Add --resume to go on with it, "
                "or --overwrite to start again."
            )

    def begin(self, settings: dict[str, Any]) -> None:
        self.checkpoint.unlink(missing_ok=True)
        write_json(self._settings, settings)

    def publish(self) -> None:
        """Moves the finished model into place. Users' own files in an old model folder stay."""
        if self.out.exists():
            for path in self.out.iterdir():
                if path.is_dir():
                    shutil.copytree(
                        path, self.folder / path.name, symlinks=True, dirs_exist_ok=True
                    )
                elif (
                    path.name not in (TRUNK_FILE, HEADS_FILE)
                    and not (self.folder / path.name).exists()
                ):
                    shutil.copy2(path, self.folder, follow_symlinks=False)
        with tempfile.TemporaryDirectory(prefix=f"{self.out.name}.old", dir=self.out.parent) as old:
            if self.out.exists():
                self.out.rename(Path(old) / self.out.name)
            self.folder.rename(self.out)
        for leftover in (self.checkpoint, self._settings):
            (self.out / leftover.name).unlink(missing_ok=True)
