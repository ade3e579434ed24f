"""What users keep between releases. Each has a JSON file that names its format and version."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.errors import SurehandError, briefly
from surehand.utils.files import read_json
from surehand.utils.outputs import Kind, check_output_folder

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
            raise damaged(path, ValueError("its format_version is absent, or not a whole number"))
        if version > self.version:
            raise SurehandError(
                f"{path} has format version {version}, and this release reads up to "
                f"{self.version}. Upgrade surehand."
            )
        return stored

    @property
    def output(self) -> Kind:
        """For `check_output`, where the JSON file stands alone."""
        return Kind(self.kind, rb'\s*\{.*?"format":\s*"surehand-%b"' % self.kind.encode())

    def check_writable(self, out: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        """The rule for output, applied to a folder of this format."""
        check_output_folder(out, self.file, self.output, inputs, overwrite)
        if (out / self.file).exists():
            self.read(out)  # a newer release may keep things there that this one does not know


def damaged(path: Path, cause: Exception) -> SurehandError:
    return SurehandError(f"{path} is missing or damaged. Copy its folder again. ({briefly(cause)})")
