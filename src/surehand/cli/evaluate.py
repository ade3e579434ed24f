"""`surehand evaluate`."""

import json
import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from surehand.datasets import read_dataset
from surehand.datasets.formats import skip_notes
from surehand.errors import SurehandError
from surehand.evaluation.loop import Predict, evaluate_predictor, predictor
from surehand.evaluation.results_file import read_results
from surehand.loading import load
from surehand.utils.distributed import rank
from surehand.visualization.tables import evaluation_tables

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    if arguments.results and (arguments.model or arguments.samples):
        raise SurehandError("--results is scored as it is. Leave out --model and --samples.")
    if arguments.report:
        _check_report_path(arguments.report)
    data = read_dataset(arguments.data, exif=not arguments.ignore_exif)
    for note in skip_notes(data):
        log.warning("%s", note)
    predict: Predict
    if arguments.results:
        results = read_results(arguments.results, data)
        predict, subject = results.observations, arguments.results.name
        evaluation = evaluate_predictor(predict, results.class_names, data, arguments.edge)
        # Average precision ranks all detections, the weak ones too.
        whole = [replace(each, found=results.found[each.photo.path]) for each in evaluation.photos]
        evaluation = replace(evaluation, photos=whole)
    else:
        model = load(arguments.model)
        samples = sum(model.passes_per_member(arguments.samples))
        names = " + ".join(Path(folder).name for folder in arguments.model or ["The bundled model"])
        subject = f"{names}, {samples} sample{'s' * (samples > 1)}"
        predict = predictor(model, arguments.samples, arguments.seed)
        evaluation = evaluate_predictor(predict, model.class_names, data, arguments.edge)
    if rank() > 0:
        return 0

    split, photos = data.for_scoring()
    which = f"all {len(photos)}" if split == "all" else f"the {len(photos)} {split}"
    heading = f"{subject}, on {which} photos of {arguments.data}."
    scores = evaluation.as_dict() | {"split": split}
    if arguments.json:
        print(json.dumps(scores))
    else:
        print(heading, *evaluation_tables(scores), sep="\n\n")
    if arguments.report:
        from surehand.visualization.evaluation_page import (
            save_report,  # Matplotlib is slow to import
        )

        save_report(arguments.report, evaluation, predict, heading)
        log.info("Wrote %s", arguments.report)
    return 0


def _check_report_path(path: Path) -> None:
    if path.exists() and (path.is_dir() or b'content="surehand"' not in path.read_bytes()[:400]):
        raise SurehandError(f"{path} exists and is not an earlier report. Choose another --report.")
