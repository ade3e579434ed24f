"""`surehand evaluate`."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

import surehand
from surehand.cli.options import (
    Data,
    IgnoreExif,
    Json,
    Models,
    Samples,
    Seed,
)
from surehand.cli.terminal import show
from surehand.errors import SurehandError

log = logging.getLogger(__name__)


def evaluate(
    data: Data,
    /,
    *,
    results: Path | None = None,
    report: Path | None = None,
    as_json: Json = False,
    edge: Literal["zero", "mirror"] = "zero",
    model: Models = None,
    samples: Samples = None,
    seed: Seed = 0,
    ignore_exif: IgnoreExif = False,
) -> int:
    """Score a model, or another model's results, on labelled photos.

    Args:
        results: A COCO results file to score in place of a model.
        report: Also write this self-contained HTML page.
        edge: How weighted F pads the image.
    """
    from surehand.datasets.formats import skip_notes
    from surehand.evaluation.loop import Predict, evaluate_predictor, predictor
    from surehand.evaluation.results_file import read_results
    from surehand.utils.distributed import rank
    from surehand.visualization.tables import evaluation_tables

    if results and (model or samples):
        raise SurehandError("--results is scored as it is. Leave out --model and --samples.")
    if report:
        _check_report_path(report)
    dataset = surehand.read_dataset(data, exif=not ignore_exif)
    for note in skip_notes(dataset):
        log.warning("%s", note)
    predict: Predict
    if results:
        found = read_results(results, dataset)
        predict, subject = found.observations, results.name
        evaluation = evaluate_predictor(predict, found.class_names, dataset, edge)
        # Average precision ranks all detections, the weak ones too.
        whole = [replace(each, found=found.found[each.photo.path]) for each in evaluation.photos]
        evaluation = replace(evaluation, photos=whole)
    else:
        segmenter = surehand.load(model)
        passes = sum(segmenter.passes_per_member(samples))
        names = " + ".join(Path(folder).name for folder in model or ["The bundled model"])
        subject = f"{names}, {passes} sample{'s' * (passes > 1)}"
        predict = predictor(segmenter, samples, seed)
        evaluation = evaluate_predictor(predict, segmenter.class_names, dataset, edge)
    if rank() > 0:
        return 0

    split, photos = dataset.for_scoring()
    which = f"all {len(photos)}" if split == "all" else f"the {len(photos)} {split}"
    heading = f"{subject}, on {which} photos of {data}."
    scores = evaluation.as_dict() | {"split": split}
    if as_json:
        print(json.dumps(scores))
    else:
        show(heading, *evaluation_tables(scores), sep="\n\n")
    if report:
        from surehand.visualization.evaluation_page import (
            save_report,  # Matplotlib is slow to import
        )

        save_report(report, evaluation, predict, heading)
        log.info("Wrote %s", report)
    return 0


def _check_report_path(path: Path) -> None:
    if path.exists() and (path.is_dir() or b'content="surehand"' not in path.read_bytes()[:400]):
        raise SurehandError(f"{path} exists and is not an earlier report. Choose another --report.")
