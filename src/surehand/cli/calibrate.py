"""`surehand calibrate`."""

import logging
import shutil
from pathlib import Path
from typing import Annotated

import surehand
from surehand.cli.options import (
    SEVERAL,
    Data,
    IgnoreExif,
    Models,
    Samples,
)
from surehand.cli.terminal import show

log = logging.getLogger(__name__)


def calibrate(
    *data: Data,
    risk: float = 0.05,
    graspable: Annotated[list[str] | None, SEVERAL] = None,
    out: Path | None = None,
    model: Models = None,
    samples: Samples = None,
    ignore_exif: IgnoreExif = False,
) -> int:
    """Set how sure a pixel must be to be grasped.

    Give one or more folders of labelled photos that the model was not trained on.

    Args:
        risk: The share of a safe region that may lie outside its part, on average.
        graspable: The classes to grasp. By default grasp, wrap-grasp, handle and grip.
        out: The file to write. By default, calibration.json in the --model folder, or else here.
    """
    from surehand.grasping.safe_region import CALIBRATION_FILE, FORMAT
    from surehand.utils.files import digest
    from surehand.utils.outputs import check_output

    segmenter = surehand.load(model)
    # The bundled model and the Hub's cache are not the user's to change.
    own = (
        model is not None and len(model) == 1 and model[0] != "bundled" and Path(model[0]).is_dir()
    )
    home = segmenter.folders[0] / CALIBRATION_FILE
    path: Path = out or (home if own else Path(CALIBRATION_FILE))
    path = path / CALIBRATION_FILE if path.is_dir() else path
    check_output(path, FORMAT.output)
    before = surehand.Calibration.read(path) if path.exists() else None
    photos = [surehand.read_dataset(folder, exif=not ignore_exif) for folder in data]
    made = surehand.calibrate(segmenter, photos, risk, samples, graspable)
    if before and before != made:
        kept = shutil.copy2(path, path.with_suffix(f".{digest([path])[:8]}.json"))
        log.info("The earlier calibration is now %s", kept)
    made.write(path)
    if made.threshold > 1:
        log.warning(
            "No threshold keeps that promise, so no grasp is offered. Train the model more."
        )
    show(
        f"From {made.photos} photos: where score x probability is at least {made.threshold:.3f}, "
        f"at most {100 * made.risk:g}% of a safe region lies outside its part, on average.\n"
        f"Graspable classes: {', '.join(made.graspable)}\n"
        f"Wrote {path}" + f". Use it with --calibration {path}" * (path.resolve() != home.resolve())
    )
    return 0
