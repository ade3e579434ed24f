"""`surehand teach`."""

from pathlib import Path

import surehand
from surehand.cli.options import IgnoreExif, Seed
from surehand.cli.terminal import show


def teach(
    folder: Path,
    /,
    *,
    out: Path,
    init: str = "bundled",
    minutes: float = 30,
    only_new: bool = False,
    overwrite: bool = False,
    seed: Seed = 0,
    ignore_exif: IgnoreExif = False,
) -> int:
    """Teach a model new objects from a few labelled photos.

    Args:
        folder: About ten labelled photos, and any number of unlabelled photos and videos.
        out: The model folder to write. Repeat the command to go on with it.
        init: The start: bundled, a model folder, or imagenet.
        minutes: About how long the whole run takes.
        only_new: Give the model only the folder's classes, and not those of --init as well.
        overwrite: Start again from --init, and replace the model at --out once that is done.
    """
    from surehand.teaching.report import headline

    taught = surehand.teach(
        folder,
        out,
        init=init,
        minutes=minutes,
        only_new=only_new,
        seed=seed,
        exif=not ignore_exif,
        overwrite=overwrite,
    )
    lines = [headline(taught.evaluation), f"See what it learned in {taught.report}"]
    if taught.drafts:
        drafts = taught.drafts[0].parent
        lines.append(f"To improve it, correct the drafts in {drafts}, and repeat this command.")
    show(*lines, f"Use it with: surehand watch SOURCE --model {out} --out DIR", sep="\n")
    return 0
