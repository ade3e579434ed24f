"""What users keep between releases. Each has a JSON file that names its format and version."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError, briefly
from surehand.utils.files import read_json

BUNDLED = Path(__file__).parents[1] / "bundled"


@dataclass(frozen=True)
class Format:
    kind: str
    file: str
    version: int  # the one that is written, and the newest that can be read
    made_by: str  # the command

    @property
    def header(self) -> dict[str, Any]:
        return {"format": f"surehand-{self.kind}", "format_version": self.version}

    def read(self, folder: Path) -> dict[str, Any]:
        if not (folder / self.file).is_file():
            raise SurehandError(
                f"{folder} is not a {self.kind} folder: it has no {self.file}. "
                f"Give the folder that `{self.made_by}` wrote."
            )
        return self.read_file(folder / self.file)

    def read_file(self, path: Path) -> dict[str, Any]:
        """Its content without the header."""
        stored = read_json(path)
        if not isinstance(stored, dict) or stored.pop("format", None) != self.header["format"]:
            raise SurehandError(
                f"{path} is not a {self.kind} from surehand. Give what `{self.made_by}` wrote."
            )
        version = stored.pop("format_version", None)
        if not isinstance(version, int):
            raise damaged(path, ValueError("it has no format version"))
        if version > self.version:
            raise SurehandError(
                f"{path} has format version {version}, and this release reads up to "
                f"{self.version}. Upgrade surehand."
            )
        return stored

    def check_writable(self, out: Path, overwrite: bool) -> None:
        """Refuses to replace anything but a folder of this kind, and that only if asked to."""
        if out.exists() and (out.is_file() or any(out.iterdir())):
            if not (out / self.file).is_file():
                raise SurehandError(f"{out} exists and is not a {self.kind}. Choose another --out.")
            self.read(out)
            if not overwrite:
                raise SurehandError(
                    f"{out} already holds a {self.kind}. Choose another --out, or add --overwrite."
                )


def damaged(path: Path, cause: Exception) -> SurehandError:
    return SurehandError(f"{path} is missing or damaged. Copy its folder again. ({briefly(cause)})")
