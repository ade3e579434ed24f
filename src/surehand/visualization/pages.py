"""Self-contained HTML pages of tables and pictures. All text in them is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from PIL import Image

from surehand.utils.files import write_text
from surehand.utils.outputs import PAGE, check_output
from surehand.visualization.tables import Table


@dataclass(frozen=True)
class Illustration:
    caption: str
    content: Figure | Image.Image

    @property
    def address(self) -> str:
        """The picture itself, as a data URL."""
        file, kind = io.BytesIO(), "png" if isinstance(self.content, Figure) else "jpeg"
        if isinstance(self.content, Figure):
            self.content.savefig(file, format=kind, dpi=110)
        else:
            self.content.save(file, kind, quality=88)
        return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    table: Table | None = None
    pictures: Sequence[Illustration] = ()


def save_page(path: Path, title: str, introduction: str, sections: Sequence[Section]) -> None:
    check_output(path, PAGE)
    template = Environment(
        loader=PackageLoader("surehand.visualization"), autoescape=True
    ).get_template("page.html")
    write_text(path, template.render(title=title, introduction=introduction, sections=sections))
