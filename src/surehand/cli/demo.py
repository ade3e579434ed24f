"""`surehand demo`."""

from pathlib import Path

import surehand
from surehand.cli.terminal import show
from surehand.errors import SurehandError


def demo(*, out: Path = Path("out"), seed: int = 0) -> int:
    """Draw a bench of tools, segment it and save the picture.

    Args:
        out: The folder for demo.png.
        seed: Which bench is drawn.
    """
    from surehand.datasets.scenes import draw_scene
    from surehand.visualization.picture import save_picture
    from surehand.visualization.tables import Table

    if seed < 0:
        raise SurehandError(f"--seed must be 0 or more, not {seed}.")
    rgb, path = draw_scene(seed).pixels, out / "demo.png"
    model = surehand.load()
    seen = model.segment(rgb)
    save_picture(surehand.draw(rgb, seen, model.grasps(seen)), path)
    columns = zip(seen.names, seen.scores, seen.mean_aleatoric, seen.mean_epistemic, strict=True)
    rows = [
        [name, f"{score:.2f}", *(f"{v:.4f}" for v in variances)]
        for name, score, *variances in columns
    ]
    title = f"{len(seen)} parts on a drawn bench, from {seen.samples} samples"
    show(Table(title, ["Part", "Score", "Aleatoric", "Epistemic"], rows))
    show(f"\nThe picture is {path}. For your own photo: surehand segment PHOTO")
    return 0
