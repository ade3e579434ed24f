"""A whole teaching run: from a folder of photos to a model that is ready for a robot."""

import logging
import os
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from surehand.datasets import describe, read_dataset
from surehand.errors import SurehandError, needs_extra
from surehand.evaluation.loop import evaluate
from surehand.evaluation.scores import Evaluation
from surehand.inference.config import WEIGHTS_FILE
from surehand.loading import load
from surehand.teaching.course import EQUIPMENT_SHARE, Course
from surehand.teaching.drafts import sort_drafts
from surehand.teaching.equipment import add_calibration, add_forecaster
from surehand.teaching.labelled import with_corrections
from surehand.teaching.report import REPORT_FILE, save_report
from surehand.teaching.workspace import WorkFolder
from surehand.training_plan import TrainingOptions, make_plan
from surehand.utils.arguments import checks_arguments
from surehand.utils.files import digest
from surehand.utils.outputs import PAGE, check_output, sole_writer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teaching:
    """What `teach` made.

    Attributes:
        model: The model folder.
        report: The HTML page.
        class_names: The model's classes. Index 0 is "background".
        evaluation: Its scores on labelled photos that it did not train on, if any could be spared.
        drafts: The labelme files that wait to be corrected.
        photos_to_calibrate: How many more labelled photos a calibration needs.
    """

    model: Path
    report: Path
    class_names: tuple[str, ...]
    evaluation: Evaluation | None
    drafts: list[Path]
    photos_to_calibrate: int


@checks_arguments
def teach(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    init: str | os.PathLike[str] = "bundled",
    minutes: float = 30,
    only_new: bool = False,
    seed: int = 0,
    exif: bool = True,
    overwrite: bool = False,
) -> Teaching:
    """Teaches a model new objects from a few labelled photos. It needs the `train` extra.

    Calling it again goes on: after a kill, with corrected drafts or new photos, or with another
    budget. Its work is kept in `OUT.work`, and the drafts are in `OUT.drafts`.

    Args:
        folder: Labelled photos in any format that `read_dataset` knows, and any number of
            unlabelled photos and videos of the same things.
        out: The model folder to write.
        init: The start: "bundled", a model folder, or "imagenet" for a model that knows nothing.
        minutes: About how long the whole run takes.
        only_new: Gives the model only the folder's classes, and not those of `init` as well.
        seed: Of the teacher and of training.
        exif: Whether photos are turned as their EXIF tags say.
        overwrite: Starts again from `init`, and replaces the model at `out` when that is done.

    Returns:
        Where the results are, and how well the model scores.
    """
    began, folder, work = time.monotonic(), Path(folder), WorkFolder(Path(out))
    options = TrainingOptions(init=os.fspath(init), minutes=minutes, seed=seed)
    work.check_apart(folder)
    if not folder.is_dir():
        raise SurehandError(f"{folder} is not a folder. Give the folder that holds the photos.")
    corrected = [read_dataset(path) for path in sort_drafts(work.drafts)[0]]
    data = with_corrections(read_dataset(folder, exif, partly_labelled=True), corrected)
    data.for_training(0)  # refuses labels that have nothing to train on
    start = make_plan(options, [data]).start
    parent = start if isinstance(start, Path) and start.is_dir() else None
    kept = None if only_new else parent
    origin = repr((digest([parent / WEIGHTS_FILE]) if parent else options.init, kept is not None))
    progress = work.check(parent, origin, overwrite)
    check_output(work.out / REPORT_FILE, PAGE)
    with needs_extra("Teaching"):
        import_module("transformers")
    log.info("%s", describe(data, notes=False))

    with sole_writer(work.path):
        course = Course(data, work, options, parent, kept, exif, progress)
        course.prepare(origin, overwrite, began)
        course.train()

        model, held_out = load(work.out), course.dataset(course.held_out, "test")
        # Photos that were not trained on come first: on the others, the model is too sure.
        photos = [*course.held_out, *course.drafted, *course.labelled, *course.lessons]
        forecaster = add_forecaster(model, photos, work.path, EQUIPMENT_SHARE * minutes, seed)
        needed, calibration = add_calibration(model, held_out, len(course.labelled))
        log.info("%s\n%s", forecaster, calibration)
        is_scored = any(photo.parts for photo in course.held_out)
        evaluation = evaluate(model, held_out, seed=seed, baseline=False) if is_scored else None
        save_report(course, model, evaluation, [forecaster, calibration])
    drafts = sort_drafts(work.drafts)[1]
    return Teaching(work.out, work.out / REPORT_FILE, model.class_names, evaluation, drafts, needed)
