"""`surehand calibrate`."""

import logging
import shutil
from argparse import Namespace
from pathlib import Path

from surehand.datasets import read_dataset
from surehand.evaluation.conformal import calibrate
from surehand.grasping.safe_region import CALIBRATION_FILE, Calibration
from surehand.loading import load
from surehand.utils.files import digest

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    model = load(arguments.model)
    # The bundled model and the Hub's cache are not the user's to change.
    own = len(arguments.model or ()) == 1 and Path(arguments.model[0]).is_dir()
    home = model.folders[0] / CALIBRATION_FILE
    path: Path = arguments.out or (home if own else Path(CALIBRATION_FILE))
    path = path / CALIBRATION_FILE if path.is_dir() else path
    before = Calibration.read(path) if path.exists() else None
    data = read_dataset(arguments.data, exif=not arguments.ignore_exif)
    made = calibrate(model, data, arguments.risk, arguments.samples, arguments.graspable)
    if before and before != made:
        kept = shutil.copy2(path, path.with_suffix(f".{digest([path])[:8]}.json"))
        log.info("The earlier calibration is now %s", kept)
    made.write(path)
    if made.threshold > 1:
        log.warning(
            "No threshold keeps that promise, so no grasp is offered. Train the model more."
        )
    print(
        f"From {made.photos} photos: where score x probability is at least {made.threshold:.3f}, "
        f"at most {100 * made.risk:g}% of a safe region lies outside its part, on average.\n"
        f"Wrote {path}" + f". Use it with --calibration {path}" * (path.resolve() != home.resolve())
    )
    return 0
