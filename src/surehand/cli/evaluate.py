"""`surehand evaluate`."""

import json
import logging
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
    no_baseline: bool = False,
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
        no_baseline: Skip the comparison with dropout off, which takes half of the time.
    """
    from surehand.evaluation.loop import evaluate_results
    from surehand.evaluation.results_reader import read_results
    from surehand.utils.distributed import rank
    from surehand.utils.outputs import PAGE, check_output
    from surehand.visualization.evaluation_tables import evaluation_tables

    if results and (model or samples):
        raise SurehandError("--results is scored as it is. Leave out --model and --samples.")
    if report:
        check_output(report, PAGE)
    dataset = surehand.read_dataset(data, exif=not ignore_exif)
    if results:
        found = read_results(results, dataset)
        dataset = found.data
        subject, evaluation = results.name, evaluate_results(found, dataset, edge)
    else:
        segmenter = surehand.load(model)
        passes = sum(segmenter.passes_per_member(samples))
        names = " + ".join(Path(folder).name for folder in model or ["The bundled model"])
        subject = f"{names}, {passes} sample{'s' * (passes > 1)}"
        evaluation = surehand.evaluate(segmenter, dataset, samples, seed, edge, not no_baseline)
    if rank() > 0:
        return 0

    split, photos = dataset.for_scoring()
    which = f"all {len(photos)}" if split == "all" else f"the {len(photos)} {split}"
    heading = f"{subject}, on {which} photos of {data}. Brackets hold 95% intervals."
    scores = evaluation.as_dict() | {"split": split}
    if as_json:
        print(json.dumps(scores))
    else:
        show(heading, *evaluation_tables(scores), sep="\n\n")
    if report:
        from surehand.visualization.evaluation_page import save_report  # Matplotlib is slow

        save_report(
            report,
            evaluation,
            found.observations
            if results
            else lambda photo: segmenter.segment(photo.pixels(), samples, seed),
            heading,
        )
        log.info("Wrote %s", report)
    return 0 if scores["classes"] else 1  # without a labelled part, nothing was scored
