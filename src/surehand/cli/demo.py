"""`surehand demo`."""

from argparse import Namespace

from surehand.datasets.scenes import draw_scene
from surehand.errors import SurehandError
from surehand.loading import load
from surehand.visualization.picture import draw, save_picture
from surehand.visualization.tables import Table


def run(arguments: Namespace) -> int:
    if arguments.seed < 0:
        raise SurehandError(f"--seed must be 0 or more, not {arguments.seed}.")
    rgb, path = draw_scene(arguments.seed).pixels, arguments.out / "demo.png"
    model = load()
    seen = model.segment(rgb)
    save_picture(draw(rgb, seen, model.grasps(seen)), path)
    columns = zip(seen.names, seen.scores, seen.mean_aleatoric, seen.mean_epistemic, strict=True)
    rows = [
        [name, f"{score:.2f}", *(f"{v:.4f}" for v in variances)]
        for name, score, *variances in columns
    ]
    title = f"{len(seen)} parts on a drawn bench, from {seen.samples} samples"
    print(Table(title, ["Part", "Score", "Aleatoric", "Epistemic"], rows))
    print(f"\nThe picture is {path}. For your own photo: surehand segment PHOTO")
    return 0
