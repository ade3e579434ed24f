"""A whole training run: from a data set to a model folder."""

import itertools
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm

from surehand.datasets import describe
from surehand.datasets.augmentation import Augmenter
from surehand.datasets.mixture import Mixture, mixed
from surehand.datasets.photos import Dataset, LabelledImage
from surehand.errors import SurehandError
from surehand.evaluation.conformal import photo_keys
from surehand.evaluation.scores import Evaluation, score_photo
from surehand.inference.config import ModelConfig
from surehand.inference.segmenter import Segmenter
from surehand.network.designs import build, engine_for
from surehand.network.live.model import LiveNetwork
from surehand.network.storage import save_model
from surehand.network.training.guard_fitting import fitted_guards
from surehand.network.training.initial_weights import starting_network
from surehand.network.training.scene_stream import SceneSource, stream
from surehand.network.training.trainer import DivergedError, Trainer
from surehand.network.training.workspace import Workspace
from surehand.training_plan import Plan, TrainingOptions, make_plan, run_settings
from surehand.utils.distributed import gathered, rank, world_size
from surehand.utils.files import write_csv
from surehand.utils.images import image_size, images_under
from surehand.utils.outputs import sole_writer
from surehand.visualization.contact_sheet import save_contact_sheet
from surehand.visualization.plots import save_figure, training_curves

log = logging.getLogger(__name__)

CURVE_POINTS, MILESTONES = 100, 10  # in a run; a milestone brings a validation and a checkpoint
VALIDATION_SHARE = 0.05  # of the time; past it, a short run validates less often
CURVE_PHOTOS, TUNING_PHOTOS = 24, 48  # the most that each validation takes
CHECKPOINT_SECONDS = 120
GPU_WORKERS = 8  # processes that draw scenes
EASY_STEPS = 600  # new heads learn little from hard scenes
CANDIDATE_SCORES = (0.3, 0.4, 0.15)  # ties go to the earlier


def train(
    sets: Sequence[Dataset], out: Path, options: TrainingOptions, resume: bool, overwrite: bool
) -> None:
    """Trains a model and writes its folder. Under torchrun, every process calls this."""
    plan, workspace = make_plan(options, sets), Workspace(out)
    data, settings = mixed(sets, options.validation), run_settings(options, sets)
    extras = _images_in(options.backgrounds, "backgrounds"), _images_in(options.arms, "arms")
    augmenter = Augmenter(data, plan.config.input_size, *extras, options.upright)
    workspace.check(settings, resume, overwrite)
    for each in sets:
        log.info("%s", describe(each, notes=False))
    log.info("Training on %d photos, validating on %d.", len(set(data.photos)), len(data.held_out))
    with sole_writer(workspace.folder) if rank() == 0 else nullcontext():
        _run(plan, data, augmenter, settings, workspace, resume)
    if rank() == 0:
        workspace.publish()
    gathered(None)  # no process goes on before the model is there


def _run(
    plan: Plan,
    data: Mixture,
    augmenter: Augmenter,
    settings: dict[str, Any],
    workspace: Workspace,
    resume: bool,
) -> None:
    resuming = resume and workspace.checkpoint.exists()
    if len(set(gathered(resuming))) > 1:
        raise SurehandError(f"Only some machines see {workspace.checkpoint}. Use a shared folder.")

    torch.manual_seed(plan.seed)
    network = build(plan.config) if resuming else starting_network(plan.config, plan.start)
    trainer = Trainer(network, plan)
    if resuming:
        trainer.restore(workspace.checkpoint)
        log.info("Resuming at step %d.", trainer.steps)
    elif rank() == 0:
        workspace.begin(settings)
        save_contact_sheet(data.photos, data.class_names, workspace.folder / "contact_sheet.jpg")
        log.info("Check the labels in %s", workspace.folder / "contact_sheet.jpg")

    held_out = [_parts_only(photo) for photo in data.held_out]
    try:
        _fit(trainer, augmenter, held_out, workspace)
    except DivergedError as error:
        if rank() == 0:
            with suppress(SurehandError):  # a failed export check must not hide the cause
                _save(trainer, plan.config, data, settings, workspace)
        raise SurehandError(f"{error} The last good weights are in {workspace.folder}.") from error
    if rank() > 0:
        return
    config = plan.config
    if isinstance(trainer.averaged, LiveNetwork):
        log.info("Measuring what is familiar, and calibrating the scores.")
        parent = ModelConfig.read(Path(plan.start)) if plan.anchored else None
        # A start's threshold was chosen on far more kinds of scene than the new photos show.
        threshold = parent.min_candidate_score if parent else _best_threshold(trainer, held_out)
        config = replace(config, min_candidate_score=threshold)
        scenes = trainer.steps * plan.batch_size * world_size()
        unseen = augmenter.of(data.held_out) if any(p.parts for p in held_out) else augmenter
        known = parent.guards if parent else None
        guards = fitted_guards(trainer.averaged, config, augmenter, unseen, scenes, known)
        config = replace(config, guards=guards)
    _save(trainer, config, data, settings, workspace)


def _parts_only(photo: LabelledImage) -> LabelledImage:
    return replace(photo, parts=tuple(part for part in photo.parts if part.label > 0))


def _images_in(folder: str | os.PathLike[str] | None, option: str) -> list[Path]:
    paths = [] if folder is None else images_under(Path(folder))
    if folder is not None and not paths:
        raise SurehandError(f"{folder} has no images. `{option}` takes a folder of them.")
    for path in paths:
        image_size(path)  # fail now, not an hour in
    return paths


def _fit(
    trainer: Trainer, augmenter: Augmenter, held_out: list[LabelledImage], workspace: Workspace
) -> None:
    plan, size = trainer.plan, trainer.plan.config.input_size
    epoch_per_step = plan.batch_size * world_size() / len(augmenter.photos)
    progress = _progress(plan, trainer.steps * epoch_per_step, trainer.seconds)
    batches = stream(
        SceneSource(
            plan.config,
            augmenter,
            plan.batch_size,
            plan.seed,
            None if trainer.recipe.augments else size,
            0 if isinstance(plan.start, Path) else EASY_STEPS,
        ),
        itertools.count(trainer.steps * world_size() + rank(), world_size()),
        # A worker takes seconds to start, and gains nothing without a core to spare.
        workers=min(GPU_WORKERS if trainer.device.type == "cuda" else 1, cv2.getNumberOfCPUs() - 1),
    )
    began, saved_at, losses = time.monotonic() - trainer.seconds, trainer.seconds, []
    validation_seconds = 0.0
    bar = tqdm(
        total=1,
        initial=progress,
        disable=rank() > 0,
        mininterval=0.5 if sys.stderr.isatty() else 60,
        smoothing=0.02,
        bar_format="Training {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}",
    )
    with bar:
        while progress < 1:
            losses.append(trainer.step(next(batches), progress))
            # The first process's clock counts, so that all stop together.
            trainer.seconds = gathered(time.monotonic() - began)[0]
            epoch = trainer.steps * epoch_per_step
            before, progress = progress, _progress(plan, epoch, trainer.seconds)
            bar.update(progress - before)
            if rank() > 0:
                continue
            milestone = int(MILESTONES * progress) > int(MILESTONES * before)
            if milestone or int(CURVE_POINTS * progress) > int(CURVE_POINTS * before):
                point = {"step": trainer.steps, "epoch": epoch, "loss": float(np.mean(losses))}
                affordable = validation_seconds <= VALIDATION_SHARE * trainer.seconds
                if milestone and held_out and (affordable or progress == 1):
                    start = time.monotonic()
                    point |= _validate(trainer, _spread(held_out, CURVE_PHOTOS), plan.config)
                    validation_seconds += time.monotonic() - start
                trainer.history.append(point)
                losses = []
                bar.set_postfix_str(_status(trainer.history), refresh=False)
            if milestone or trainer.seconds - saved_at > CHECKPOINT_SECONDS:
                trainer.save(workspace.checkpoint)
                _write_curves(trainer.history, workspace.folder)
                saved_at = trainer.seconds


def _progress(plan: Plan, epochs: float, seconds: float) -> float:
    by_epochs = epochs / plan.epochs if plan.epochs else 0
    return min(max(by_epochs, seconds / 60 / plan.minutes if plan.minutes else 0), 1)


def _validate(
    trainer: Trainer, photos: list[LabelledImage], config: ModelConfig
) -> dict[str, float]:
    """F and PMQ of the averaged weights, with dropout off."""
    guards = config.guards and replace(config.guards, min_score=0)  # not yet calibrated
    model = Segmenter([engine_for(replace(config, guards=guards), trainer.averaged)])
    scores = [score_photo(photo, model.segment(photo.pixels(), samples=1)) for photo in photos]
    result = Evaluation(model.class_names, scores)
    return {"validation_f": result.weighted_f, "validation_pmq": result.quality.pmq}


def _best_threshold(trainer: Trainer, held_out: list[LabelledImage]) -> float:
    """The best score for candidates to pass. Scores rise as a trunk learns, so it varies."""
    config = trainer.plan.config
    if not any(photo.parts for photo in held_out):
        return config.min_candidate_score
    some = _spread(held_out, TUNING_PHOTOS)

    def merit(score: float) -> float:
        return sum(_validate(trainer, some, replace(config, min_candidate_score=score)).values())

    return max(CANDIDATE_SCORES, key=merit)


def _spread(photos: list[LabelledImage], most: int) -> list[LabelledImage]:
    return photos[:: -(-len(photos) // most)]


def _status(history: list[dict[str, float]]) -> str:
    scores = [point["validation_f"] for point in history if "validation_f" in point]
    status = f"loss {history[-1]['loss']:.2f}"
    return f"{status}, validation F {100 * scores[-1]:.1f}" if scores else status


def _write_curves(history: list[dict[str, float]], folder: Path) -> None:
    if history:
        write_csv(folder / "curves.csv", history)
        save_figure(training_curves(history), folder / "curves.png")


def _save(
    trainer: Trainer,
    config: ModelConfig,
    data: Mixture,
    settings: dict[str, Any],
    workspace: Workspace,
) -> None:
    plan = trainer.plan
    parent = isinstance(plan.start, Path) and plan.start.is_dir() and ModelConfig.read(plan.start)
    keys = {key for photo in set(data.photos) for key in photo_keys(photo)}
    provenance = {
        "surehand": version("surehand"),
        "settings": settings,
        "recipe": plan.recipe,
        "learning_rate": plan.learning_rate,
        "steps": trainer.steps,
        "minutes": round(trainer.seconds / 60, 1),
        "photos": sorted(keys.union(parent.training.get("photos", []) if parent else [])),
    }
    log.info("Writing the model.")
    save_model(trainer.averaged, replace(config, training=provenance), workspace.folder)
