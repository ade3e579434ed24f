"""Trains or reuses each configuration, measures it, and writes what the study found."""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.errors import SurehandError
from surehand.inference.config import CONFIG_FILE, WEIGHTS_FILE, ModelConfig
from surehand.inference.presets import DROPOUT_SITES
from surehand.inference.segmenter import MAX_SAMPLES, Segmenter
from surehand.loading import load
from surehand.network.training import train
from surehand.study.measurement import BLURRED, measure
from surehand.study.summary import BASELINE, Configuration, class_rows, tables
from surehand.training_plan import TrainingOptions, former_settings, make_plan, run_settings
from surehand.utils.arguments import checks_arguments
from surehand.utils.distributed import gathered, rank
from surehand.utils.files import read_json, write_csv, write_json
from surehand.utils.outputs import PAGE, PICTURE, Kind, check_output, sole_writer, table
from surehand.visualization.pages import Illustration, Section, save_page
from surehand.visualization.picture import draw, save_picture
from surehand.visualization.plots import sample_curves, save_figure
from surehand.visualization.tables import Table

log = logging.getLogger(__name__)

GALLERY_PHOTOS = 2
SCORES = Kind("file of scores", rb'\{\s*"scores":\s*\{\s*"1":')
OUTPUTS = {
    "report.html": PAGE,
    "curves.png": PICTURE,
    "classes.csv": table("configuration", "class", "weighted_f"),
    "configurations.csv": table("configuration", "blurred", "pmq_votes"),
    "curves.csv": table("configuration", "blurred", "pmq_votes"),
}


@checks_arguments
def run_study(
    data: Dataset | str | os.PathLike[str],
    out: str | os.PathLike[str],
    options: TrainingOptions | None = None,
    sites: Sequence[str] | None = None,
    rates: Sequence[float] | None = None,
    seeds: Sequence[int] = (0,),
    samples: int = 24,
) -> list[Table]:
    """Trains and scores a model for each choice of dropout. It needs the `train` extra.

    Args:
        data: Labelled photos: a folder in any format that `read_dataset` knows, or its result.
        out: The folder for models, tables and pictures. Each finished step stays there, so a
            second call goes on where the first stopped.
        options: How to train. The default preset is r50.
        sites: The dropout sites to compare, such as "enc-fc". The default is all.
        rates: The dropout rates to try. The default is the preset's.
        seeds: Each configuration is trained once with each of these.
        samples: The most Monte Carlo samples.

    Returns:
        The tables of the report. Printing one gives Markdown.
    """
    data = data if isinstance(data, Dataset) else read_dataset(data)
    out, options = Path(out), options or TrainingOptions()
    if not 2 <= samples <= MAX_SAMPLES:
        raise SurehandError(f"`samples` must be 2 to {MAX_SAMPLES}, not {samples}.")
    if options.preset is None and not (
        options.init == "bundled" or Path(options.init or "?").is_dir()
    ):
        options = replace(options, preset="r50")
    # As in the paper, all that is not scored is trained on.
    options = replace(options, validation=0 if data.splits.get("test") else options.validation)
    photos = data.splits.get("test") or data.for_training(options.validation)[1]
    if not any(photo.parts for photo in photos):
        raise SurehandError(f"{data.root} has no labelled photos to score on. Add a test split.")
    variants = _variants(data, options, sites, rates, seeds)
    for file, kind in OUTPUTS.items():
        check_output(out / file, kind)
    for run in (run for runs in variants.values() for run in runs):
        check_output(out / "scores" / f"{run}.json", SCORES)
        check_output(out / "gallery" / f"{run}.png", PICTURE)

    with sole_writer(out) if rank() == 0 else nullcontext():
        configurations = []
        for name, runs in variants.items():
            measured = []
            for run, settings in runs.items():
                log.info("Configuration %s, seed %d", name, settings.seed)
                _train_or_reuse(data, out / "models" / run, settings)
                measured.append(_measure_or_reuse(out / "models" / run, out, photos, samples))
            configurations.append(Configuration(name, measured))
        found = tables(configurations)
        if rank() == 0:
            scored_on = f"{len(photos)} held-out photos of {data.root.resolve().name}"
            _write(configurations, found, out, scored_on)
    return found


def _variants(
    data: Dataset,
    options: TrainingOptions,
    sites: Sequence[str] | None,
    rates: Sequence[float] | None,
    seeds: Sequence[int],
) -> dict[str, dict[str, TrainingOptions]]:
    """The runs of each configuration, by name. All are checked before any is trained."""
    is_live = make_plan(options, [data]).config.preset == "live"
    variants = {}
    for site in sites or ((BASELINE, "fc-m") if is_live else DROPOUT_SITES):
        for rate in rates if rates and site != BASELINE else [None]:
            run = replace(options, dropout=site, dropout_rate=rate)
            config = make_plan(run, [data]).config
            name = site if site == BASELINE else f"{site}_{config.dropout_rate:g}"
            run = replace(run, dropout_rate=config.dropout_rate)
            variants[name] = {f"{name}_seed{seed}": replace(run, seed=seed) for seed in seeds}
    return variants


def _train_or_reuse(data: Dataset, folder: Path, options: TrainingOptions) -> None:
    if not (folder / CONFIG_FILE).exists():
        train(data, folder, options, resume=True)
        return
    before = ModelConfig.read(folder).training.get("settings", {})
    now = run_settings(options, [data]) | {"processes": before.get("processes")}
    if was := former_settings(before, now):
        raise SurehandError(
            f"{folder} was trained with other settings ({was}). "
            "Repeat the first command, or choose another `out`."
        )


def _measure_or_reuse(
    folder: Path, out: Path, photos: list[LabelledImage], samples: int
) -> dict[str, Any]:
    path, picture = out / "scores" / f"{folder.name}.json", out / "gallery" / f"{folder.name}.png"
    made_for = [hashlib.sha256((folder / WEIGHTS_FILE).read_bytes()).hexdigest(), samples]
    stored = read_json(path) if path.exists() and picture.exists() else {}
    if all(gathered(stored.get("made_for") == made_for)):
        return stored
    model = load(folder)
    measured = measure(model, photos, samples) | {"made_for": made_for, "run": folder.name}
    if rank() == 0:
        save_picture(_gallery(model, photos, samples), picture)
        write_json(path, measured, indent=None)
    return measured


def _gallery(model: Segmenter, photos: list[LabelledImage], samples: int) -> Image.Image:
    """The same photos for every model, from simple to crowded, chosen before seeing any result."""
    ranked = sorted(photos, key=lambda photo: len(photo.parts))
    shown = [
        ranked[int(share * len(ranked))].pixels()
        for share in np.linspace(0.3, 0.85, GALLERY_PHOTOS)
    ]
    rows = [draw(rgb, model.segment(rgb, samples if model.has_dropout else 1)) for rgb in shown]
    page = Image.new(
        "RGB", (max(row.width for row in rows), sum(row.height for row in rows)), "white"
    )
    for place, row in enumerate(rows):
        page.paste(row, (0, sum(above.height for above in rows[:place])))
    return page


def _write(
    configurations: list[Configuration], found: list[Table], out: Path, scored_on: str
) -> None:
    curves = {each.name: [each.row(count) for count in each.counts] for each in configurations}
    blurred_rows = [each.row(BLURRED) for each in configurations]
    write_csv(out / "classes.csv", class_rows(configurations))
    write_csv(out / "configurations.csv", [rows[-1] for rows in curves.values()])
    write_csv(out / "curves.csv", [row for rows in curves.values() for row in rows] + blurred_rows)
    figure = sample_curves(curves)
    save_figure(figure, out / "curves.png")
    gallery = [
        Illustration(each.name, Image.open(out / "gallery" / f"{each.runs[0]['run']}.png"))
        for each in configurations
    ]
    seeds = len(configurations[0].runs)
    save_page(
        out / "report.html",
        "Dropout study",
        f"Scored on {scored_on}, with {seeds} seed{'s' * (seeds > 1)} for each configuration. "
        "F and PMQ are x100. Brackets hold 95% intervals from resampling photos and seeds.",
        [
            *(Section(table.title, table=table) for table in found),
            Section("Against the number of samples", pictures=[Illustration("", figure)]),
            Section("Variance maps", pictures=gallery),
        ],
    )
