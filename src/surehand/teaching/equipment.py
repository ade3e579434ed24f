"""What a robot needs beside a taught model: its own forecaster, and a calibration."""

import logging
from collections.abc import Sequence
from pathlib import Path

from surehand.datasets import Dataset, LabelledImage
from surehand.errors import SurehandError
from surehand.evaluation.conformal import calibrate
from surehand.forecast.collect.pipeline import CollectOptions, collect_table
from surehand.forecast.fit.selection import fit_forecaster
from surehand.forecast.forecaster import FORECASTER_FOLDER, save_forecaster
from surehand.grasping.safe_region import CALIBRATION_FILE, graspable_names
from surehand.inference.segmenter import Segmenter
from surehand.teaching.labelled import photos_to_calibrate

log = logging.getLogger(__name__)

MIN_PHOTOS, MAX_PHOTOS = 9, 200  # that the forecaster is fitted on
MIN_SCENES, MAX_SCENES = 2, 8  # degraded from each
SCENES_A_MINUTE = 140  # on one core


def add_forecaster(
    model: Segmenter, photos: Sequence[LabelledImage], scratch: Path, minutes: float, seed: int
) -> str:
    """Fits one on the first of the photos, for about so many minutes, and says how it went."""
    folder, table = model.folders[0] / FORECASTER_FOLDER, scratch / "forecast.csv"
    if not folder.exists():  # training removes the one for the earlier weights
        affordable = round(SCENES_A_MINUTE * minutes)
        count = min(max(affordable // 4, MIN_PHOTOS), MAX_PHOTOS, len(photos))
        options = CollectOptions(
            scenes=min(max(affordable // count, MIN_SCENES), MAX_SCENES), seed=seed
        )
        # A labelme file may hold the only copy of its photo.
        paths = [photo.path for photo in photos if photo.path.suffix.lower() != ".json"][:count]
        log.info("Fitting the forecaster on %d photos.", len(paths))
        try:
            collect_table(paths, table, model, options, overwrite=True)
            save_forecaster(fit_forecaster(table, seed).forecaster, folder, overwrite=True)
        except SurehandError as error:
            log.debug("The forecaster failed: %s", error)
            return (
                "No forecaster could be fitted: the model must find its parts in at least five "
                "image files. Teach it for longer, or add photos."
            )
    return "The model has a forecaster of its own."


def add_calibration(model: Segmenter, held_out: Dataset, trained: int) -> tuple[int, str]:
    """Calibrates on the held-out photos if they are enough. `trained` counts the other ones.

    Returns:
        How many more labelled photos are needed, and a sentence on the result.
    """
    path, count = model.folders[0] / CALIBRATION_FILE, len(held_out.splits["test"])
    if not graspable_names(model.class_names):
        return 0, "No class is named like grasp or handle, so no grasps are to be calibrated."
    if not path.exists():
        if needed := photos_to_calibrate(trained, count):
            return needed, (
                f"There is no calibration yet: it needs {needed} more labelled "
                f"photo{'s' * (needed > 1)}. Correct the drafts, or label new photos."
            )
        try:
            calibration = calibrate(model, held_out)
        except SurehandError as error:
            return 0, f"No calibration could be made. {error}"
        calibration.write(path)
    calibration = model.read_calibration(path)
    if calibration.threshold > 1:
        return 0, "The model's calibration allows no grasp yet. Teach it for longer."
    return 0, f"The model's grasps are calibrated on {calibration.photos} photos."
