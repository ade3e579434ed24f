"""`surehand segment`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import surehand
from surehand.cli.options import (
    ANY_GRASP,
    GraspOptions,
    IgnoreExif,
    Models,
    Samples,
    Seed,
)


def segment(
    sources: list[Path],
    /,
    *,
    out: Path = Path("out"),
    no_pictures: bool = False,
    labelme: bool = False,
    most_uncertain: bool = False,
    model: Models = None,
    samples: Samples = None,
    seed: Seed = 0,
    ignore_exif: IgnoreExif = False,
    grasp: GraspOptions = ANY_GRASP,
    depth: Annotated[Path | None, Parameter(group="Grasps")] = None,
    intrinsics: Annotated[
        tuple[float, float, float, float] | None, Parameter(group="Grasps")
    ] = None,
) -> int:
    """Find parts, their uncertainty and grasps in images.

    Args:
        sources: Image files or folders.
        out: The folder for the pictures and results.json.
        no_pictures: Write only results.json.
        labelme: Also write labelme files, to correct and train on.
        most_uncertain: List the images by epistemic uncertainty, the best worth labelling first.
        depth: One image's aligned depth, as a 16-bit PNG or a float TIFF.
        intrinsics: FX FY CX CY in pixels, for --depth.
    """
    from surehand.cli.segment_batch import segment_images

    return segment_images(
        sources,
        out,
        surehand.load(model, calibration=grasp.calibration),
        grasp.rules(has_depth=bool(depth)),
        samples=samples,
        seed=seed,
        pictures=not no_pictures,
        labelme=labelme,
        most_uncertain=most_uncertain,
        exif=not ignore_exif,
        depth_file=depth,
        intrinsics=surehand.Intrinsics(*intrinsics) if intrinsics else None,
    )
