"""What the model is taught from, and the two long steps: labelling and training."""

import hashlib
import logging
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.datasets.mixture import joined_classes
from surehand.errors import needs_extra
from surehand.evaluation.loop import relabelled
from surehand.inference.config import ModelConfig
from surehand.loading import load
from surehand.network.training import train
from surehand.sources.videos import VIDEO_SUFFIXES
from surehand.teaching import rehearsal
from surehand.teaching.coco_writer import ANNOTATIONS_FILE, write_coco
from surehand.teaching.drafts import MAX_DRAFTS, most_useful, sort_drafts, write_draft
from surehand.teaching.labelled import file_key, hold_out
from surehand.teaching.unlabelled import gather, progress_bar
from surehand.teaching.workspace import Progress, WorkFolder
from surehand.training_plan import TrainingOptions
from surehand.utils.files import files_under
from surehand.utils.names import class_key

log = logging.getLogger(__name__)

TEACHER_SHARE, EQUIPMENT_SHARE, MIN_TRAINING_SHARE = 0.4, 0.05, 0.3  # of the time budget
GUARDS_FACTOR = 1.15  # training takes this much longer than its minutes, to fit novelty and scores
MIN_LESSONS = 8  # photos that the teacher labels however little time it has
MAX_DOUBT = 0.6  # a photo that the teacher doubts more is not trained on
LABELLED_SHARE = 0.25  # of the new scenes, at least, come from people's labels
REHEARSED_OWN, REHEARSED_MOST = 60, 200  # photos that a taught model keeps: new, and inherited


class Course:
    """One run's photos. All that it gives out are labelled with `class_names`.

    Args:
        data: What people labelled.
        work: The folders to write to.
        options: The start, the seed, and the whole run's time budget.
        parent: The model that training starts from, if it starts from one.
        kept: The same, if its classes are to stay.
        exif: Whether the unlabelled photos are turned as their EXIF tags say.
        progress: How far the last run came.
    """

    def __init__(
        self,
        data: Dataset,
        work: WorkFolder,
        options: TrainingOptions,
        parent: Path | None,
        kept: Path | None,
        exif: bool,
        progress: Progress,
    ) -> None:
        self.data, self.work, self.options, self.exif = data, work, options, exif
        self.parent, self.kept, self.progress = parent, kept, progress
        self.videos = [p for p in files_under(data.root) if p.suffix.lower() in VIDEO_SUFFIXES]
        old = ModelConfig.read(kept) if kept else None
        self.old_names = old.class_names if old else ()
        self.class_names, self.category_ids = joined_classes([old, data] if old else [data])
        self.keys = {photo: file_key(photo.path) for each in data.splits.values() for photo in each}

    def prepare(self, origin: str, overwrite: bool, began: float) -> None:
        """Has the teacher label the photos, unless a run with the same inputs did.

        `origin` names the start, and `began` is when the budget began, by `time.monotonic`.
        """
        last, minutes, inputs = self.progress, self.options.minutes or 0, self._inputs_hash()
        is_same = (last.inputs, last.origin) == (inputs, origin)
        has_model = bool(last.weights) and (last.weights, last.origin) == (
            self.work.weights(),
            origin,
        )
        goes_on = has_model and not overwrite
        if is_same and not last.is_trained and last.builds_on_model == goes_on:
            log.info("Going on with the run that was stopped, and with its time budget.")
            return
        if is_same and last.is_trained and goes_on and last.minutes == minutes:
            log.info("Nothing has changed since %s was trained.", self.work.out)
            return
        if goes_on:
            log.info("Going on from the model in %s.", self.work.out)
        inherited = ModelConfig.read(self.parent).training.get("photos", []) if self.parent else []
        seen = set(last.seen if goes_on else inherited)
        self.work.save(replace(last, inputs="not yet labelled"))

        labelled, held_out = hold_out(self.data, self.keys, seen)
        self.progress = Progress(origin, inputs, minutes, builds_on_model=goes_on)
        self.progress.weights = last.weights if has_model else ""
        self.progress.held_out = [self.keys[photo] for photo in held_out]
        used = self._label(labelled, began + 60 * TEACHER_SHARE * minutes)
        seen |= {self.keys[photo] for photo in labelled} | set(map(file_key, used))
        self.progress.seen = sorted(seen)
        spare = minutes * (1 - EQUIPMENT_SHARE) - (time.monotonic() - began) / 60
        self.progress.training_minutes = max(spare / GUARDS_FACTOR, MIN_TRAINING_SHARE * minutes)
        self.work.training.checkpoint.unlink(missing_ok=True)
        self.work.save(self.progress)

    def train(self) -> None:
        """Trains the model if that is still to be done, and gives it its scenes to rehearse."""
        labelled, lessons = self.labelled, self.lessons
        if self.kept:
            model, keys = load(self.kept), set(map(class_key, self.data.class_names))
            taught = [k for k, name in enumerate(self.class_names) if class_key(name) in keys]
            labelled, lessons = (
                [rehearsal.with_known_parts(photo, model, taught) for photo in photos]
                for photos in (labelled, progress_bar(lessons, "Finding known objects"))
            )
        old = rehearsal.read_rehearsal(self.kept) if self.kept else None
        if self.kept and old is None:
            log.warning(
                "%s has no scenes to rehearse, so the model may get worse at its old classes. "
                "To prevent that, put photos labelled with them among the new ones.",
                self.kept,
            )
        if not self.progress.is_trained:
            self._fit(labelled, lessons, old)
        own = self.dataset(labelled + lessons[: max(REHEARSED_OWN - len(labelled), 0)])
        folder = self.work.out / rehearsal.REHEARSAL_FOLDER
        rehearsal.save_rehearsal([old, own] if old else [own], folder, REHEARSED_MOST)

    @cached_property
    def labelled(self) -> list[LabelledImage]:
        """The photos with people's labels that are trained on."""
        photos = [
            p for p in self.data.splits["train"] if self.keys[p] not in self.progress.held_out
        ]
        return relabelled(photos, self.data.class_names, self.class_names)

    @cached_property
    def held_out(self) -> list[LabelledImage]:
        """Those that neither the teacher nor the model learns from."""
        photos = {key: p for p, key in self.keys.items() if key in self.progress.held_out}
        return relabelled(list(photos.values()), self.data.class_names, self.class_names)

    @cached_property
    def lessons(self) -> list[LabelledImage]:
        """The photos with the teacher's labels that are trained on."""
        path = self.work.path / ANNOTATIONS_FILE
        return self._read(path) if path.exists() else []

    @property
    def drafted(self) -> list[LabelledImage]:
        """The photos whose drafts wait. They are not trained on, so they can be held out later."""
        return [photo for path in sort_drafts(self.work.drafts)[1] for photo in self._read(path)]

    def dataset(self, photos: Sequence[LabelledImage], split: str = "train") -> Dataset:
        names, ids = self.class_names, self.category_ids
        return Dataset(self.data.root, self.data.format, names, ids, {split: list(photos)})

    def _read(self, path: Path) -> list[LabelledImage]:
        data = read_dataset(path)
        photos = [photo for each in data.splits.values() for photo in each]
        return relabelled(photos, data.class_names, self.class_names)

    def _inputs_hash(self) -> str:
        files = [(path.name, path.stat().st_size) for path in (*self.data.unlabelled, *self.videos)]
        inputs = self.data.fingerprint(), [*self.keys.values()], files, self.options.seed, self.exif
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]

    def _label(self, labelled: Sequence[LabelledImage], deadline: float) -> list[Path]:
        """Writes the teacher's labels and the drafts, and gives the files that are trained on."""
        (self.work.path / ANNOTATIONS_FILE).unlink(missing_ok=True)
        if not self.data.unlabelled and not self.videos:
            log.info("There are no unlabelled photos or videos, so no teacher is needed.")
            return []
        waiting = self.drafted
        known = (photo.pixels() for photo in (*self.keys, *waiting))
        pool = gather(self.data.unlabelled, self.videos, known, self.exif, self.work.photos)
        self.progress.repeats = pool.repeats
        log.info("%d images to label, without %d near-duplicates.", len(pool.sources), pool.repeats)
        if not pool.sources:
            return []
        with needs_extra("Teaching"):
            from surehand.teaching.teacher import Lesson, Teacher
        teacher = Teacher(labelled, self.data.class_names, self.work.cache, self.options.seed)

        # In a shuffled order, what is labelled by the deadline is a fair sample. New files do not
        # change that order, so the photos with cached features still come first.
        paths = sorted(pool.sources, key=lambda path: random.Random(path.name).random())
        if (now := time.monotonic()) < deadline:
            teacher.practise(paths, (now + deadline) / 2)
        lessons: list[Lesson] = []
        for path in progress_bar(paths, "Labelling"):
            if time.monotonic() > deadline and len(lessons) >= MIN_LESSONS:
                log.info("The teacher's share of the time is up, after %d photos.", len(lessons))
                break
            lessons.append(teacher.label(path))
        self.progress.unreached = len(paths) - len(lessons)

        count = min(MAX_DRAFTS - len(waiting), -(-len(lessons) // 5))
        drafted = most_useful(lessons, teacher.appearances, count)
        for lesson in drafted:
            write_draft(lesson.photo, self.data.class_names, self.work.drafts)
        sure = [each.photo for each in lessons if each not in drafted and each.doubt <= MAX_DOUBT]
        self.progress.doubtful = len(lessons) - len(drafted) - len(sure)
        if sure:
            write_coco(self.work.path, sure, self.data.class_names)
        originals = {pool.sources[photo.path] for photo in sure}.difference(self.videos)
        return [*originals, *(photo.path for photo in sure)]

    def _fit(
        self, labelled: list[LabelledImage], lessons: list[LabelledImage], old: Dataset | None
    ) -> None:
        # Training validates on the teacher's surest labels, as people's are too few to spare.
        surest = [photo for photo in lessons if photo.parts and not photo.crowds]
        validation = surest[: int(self.options.validation * len(lessons))]
        lessons = [photo for photo in lessons if photo not in validation]
        photos = _repeated(labelled, len(lessons) * LABELLED_SHARE / (1 - LABELLED_SHARE)) + lessons
        scenes = old.splits["train"] if old else []  # to be seen as often as the new photos
        splits = {"train": _repeated(photos, len(scenes)), "validation": validation}
        if old:
            # As one data set, so that each kind of scene is a negative for the other's classes.
            scenes = relabelled(scenes, old.class_names, self.class_names)
            spare = int(self.options.validation * len(scenes)) if validation else 0
            splits["train"] += _repeated(scenes[spare:], len(photos))
            splits["validation"] += scenes[:spare]
        data = replace(self.dataset([]), splits={k: each for k, each in splits.items() if each})
        start = str(self.work.out) if self.progress.builds_on_model else self.options.init
        minutes, anchored = self.progress.training_minutes, self.kept is not None
        options = replace(self.options, init=start, minutes=minutes, anchored=anchored)
        train([data], self.work.out, options, resume=True, overwrite=True)
        self.progress.is_trained, self.progress.weights = True, self.work.weights()
        self.work.save(self.progress)


def _repeated(photos: list[LabelledImage], count: float) -> list[LabelledImage]:
    """The photos, as many times over as brings them nearest to `count`, and at least once."""
    return photos * max(1, round(count / len(photos)))
