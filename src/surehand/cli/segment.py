"""`surehand segment`."""

import logging
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.datasets.labelme import as_labelme
from surehand.errors import SurehandError
from surehand.files import read_json, write_json
from surehand.images import images_under, read_image
from surehand.observations import Observations
from surehand.reports.picture import draw, is_own_picture, save_picture
from surehand.results_file import result_entries
from surehand.segmenter import load

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    path: Path
    file_name: str  # as results.json gives it
    stem: str  # of its outputs; no two jobs share one


def run(arguments: Namespace) -> int:
    model, results_path = load(arguments.model), arguments.out / "results.json"
    model.shares(arguments.samples)  # refuses a bad number once, not for each image
    _check_replaceable(results_path)
    jobs, failures = _jobs(arguments.sources)
    entries: list[dict[str, Any]] = []
    done = 0
    try:
        for image_id, job in enumerate(jobs, 1):
            try:
                rgb = read_image(job.path, exif=not arguments.ignore_exif)
                seen = model.segment(rgb, arguments.samples, arguments.seed)
                save_picture(draw(rgb, seen), arguments.out / f"{job.stem}.png")
            except SurehandError as error:
                log.error("surehand: %s", error)
                failures += 1
                continue
            entries += result_entries(seen, image_id, job.file_name, model.config.category_ids)
            done += 1
            if arguments.labelme:
                _write_labelme(seen, job, arguments.out / "labelme")
            counts = ", ".join(f"{count} {name}" for name, count in Counter(seen.names).items())
            print(f"{job.path}: {counts or 'no parts'} -> {arguments.out / job.stem}.png")
    finally:  # what was finished is kept, after Ctrl-C too
        if done:
            write_json(results_path, entries, indent=None)
    if failures:
        log.error("surehand: %d failed, %d done.", failures, done)
    return int(failures > 0)


def _jobs(sources: list[Path]) -> tuple[list[Job], int]:
    """Each image once, and how many folders had none."""
    found: dict[Path, tuple[Path, Path]] = {}
    empty = 0
    for source in sources:
        if not source.is_dir():
            found.setdefault(source.resolve(), (source, Path(source.name)))
            continue
        images = [path for path in images_under(source) if not is_own_picture(path)]
        for path in images:
            found.setdefault(path.resolve(), (path, path.relative_to(source)))
        if not images:
            log.error("surehand: %s has no images. Give JPEG, PNG or WebP files.", source)
            empty += 1

    names = Counter(relative for _, relative in found.values())
    jobs, taken = [], set()
    for path, relative in found.values():
        stem, copy = relative.stem, 1
        while stem.casefold() in taken:  # some file systems ignore case
            copy += 1
            stem = f"{relative.stem}-{copy}"
        taken.add(stem.casefold())
        jobs.append(Job(path, (relative if names[relative] == 1 else path).as_posix(), stem))
    return jobs, empty


def _check_replaceable(path: Path) -> None:
    before = read_json(path) if path.exists() else []
    if not isinstance(before, list) or not all(
        isinstance(e, dict) and "epistemic" in e for e in before
    ):
        raise SurehandError(f"{path} exists and is not from surehand. Choose another --out.")


def _write_labelme(seen: Observations, job: Job, folder: Path) -> None:
    path = folder / f"{job.stem}.json"
    if path.exists():
        log.warning("Kept %s, which may hold corrections. Delete it to get a new one.", path)
        return
    content, holes = as_labelme(seen, job.path, folder)
    write_json(path, content)
    if holes:
        log.warning("%s: polygons fill in %d holes. results.json keeps them.", path, holes)
