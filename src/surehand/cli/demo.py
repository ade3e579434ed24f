"""`surehand demo`."""

from pathlib import Path

import surehand
from surehand.cli.terminal import show
from surehand.errors import SurehandError


def demo(*, out: Path = Path("out"), seed: int = 0) -> int:
    """Segment a rendered table that the model was not trained on, and save the picture.

    Args:
        out: The folder for demo.png.
        seed: Which of the sample tables is used.
    """
    from surehand.utils.formats import BUNDLED
    from surehand.utils.images import read_image
    from surehand.visualization.picture import save_picture
    from surehand.visualization.tables import Table

    if seed < 0:
        raise SurehandError(f"--seed must be 0 or more, not {seed}.")
    tables = sorted((BUNDLED / "tables").glob("*.jpg"))
    rgb, path = read_image(tables[seed % len(tables)]), out / "demo.png"
    model = surehand.load()
    seen = model.segment(rgb)
    save_picture(surehand.draw(rgb, seen, model.grasps(seen)), path)
    columns = seen.scores, seen.novelty, seen.mean_aleatoric, seen.mean_epistemic
    rows = [
        [name, str(number), *(f"{value:.3f}" for value in values)]
        for name, number, *values in zip(seen.names, seen.objects, *columns, strict=True)
    ]
    title = f"{len(seen)} parts on a rendered table, from {seen.samples} samples"
    show(Table(title, ["Part", "Object", "Score", "Novelty", "Aleatoric", "Epistemic"], rows))
    show(f"\nThe picture is {path}. For your own photo: surehand segment PHOTO")
    return 0
