"""`surehand segment`."""

import math
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import surehand
from surehand.cli.options import (
    ANY_GRASP,
    SEVERAL,
    GraspOptions,
    IgnoreExif,
    Models,
    Samples,
    Seed,
)
from surehand.errors import SurehandError


def segment(
    sources: list[Path],
    /,
    *,
    out: Path = Path("out"),
    interval: float = 1.0,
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
    distortion: Annotated[list[float] | None, SEVERAL, Parameter(group="Grasps")] = None,
    cropped: Annotated[bool, Parameter(group="Grasps")] = False,
) -> int:
    """Find parts, their uncertainty and grasps in photos and videos.

    Args:
        sources: Photos, folders of photos, or videos.
        out: The folder for the pictures and results.json. A second run adds to it.
        interval: The seconds between the frames that are taken from a video. 0 takes them all.
        no_pictures: Write only results.json.
        labelme: Also write labelme files, to correct and train on.
        most_uncertain: List the images by doubt, the best worth labelling first.
        depth: One image's aligned depth, as a 16-bit PNG, a float TIFF or a .npy file.
        intrinsics: FX FY CX CY in pixels, for --depth.
        distortion: The lens's K1 K2 P1 P2 and any further terms, as OpenCV orders them.
        cropped: The image was cut from a larger one, so CX and CY may lie far from its middle.
    """
    if not 0 <= interval < math.inf:
        raise SurehandError(f"--interval must be 0 or more seconds, not {interval}.")
    if any((depth, intrinsics, distortion, cropped)) and not (depth and intrinsics):
        raise SurehandError("Poses need both --depth and --intrinsics.")

    from surehand.cli.segment_batch import Batch
    from surehand.utils.images import read_depth

    depths = camera = None
    if depth and intrinsics:
        depths = read_depth(depth, not ignore_exif)
        size = (depths.shape[0], depths.shape[1]) if cropped else None
        camera = surehand.Intrinsics(*intrinsics, tuple(distortion or ()), image_size=size)
    batch = Batch(
        surehand.load(model, calibration=grasp.calibration),
        grasp.rules(has_depth=bool(depth)),
        samples,
        seed,
        depth=depths,
        intrinsics=camera,
        depth_scale=grasp.depth_scale,
        pictures=not no_pictures,
        labelme=labelme,
        most_uncertain=most_uncertain,
    )
    return batch.run(sources, out, interval, exif=not ignore_exif)
