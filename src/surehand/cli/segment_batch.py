"""The work of `surehand segment`: many images in, and their pictures and results out."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from surehand.cli.terminal import printable
from surehand.errors import SurehandError
from surehand.evaluation.results_file import as_labelme, result_entries
from surehand.grasping.candidates import GraspRules
from surehand.inference.segmenter import Segmenter
from surehand.structures.camera import Intrinsics
from surehand.structures.observations import Observations
from surehand.utils.arrays import Pixels
from surehand.utils.files import read_json, write_json
from surehand.utils.images import images_under, read_depth, read_image
from surehand.utils.outputs import PICTURE
from surehand.visualization.picture import draw, save_picture

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    path: Path
    file_name: str  # as results.json gives it
    stem: str  # of its outputs; no two jobs share one


def segment_images(
    sources: list[Path],
    out: Path,
    model: Segmenter,
    rules: GraspRules,
    *,
    samples: int | None,
    seed: int,
    pictures: bool,
    labelme: bool,
    most_uncertain: bool,
    exif: bool,
    depth_file: Path | None,
    intrinsics: Intrinsics | None,
) -> int:
    """Returns the exit status."""
    model.passes_per_member(samples)  # refuses a bad number once, not for each image
    results_path = out / "results.json"
    _check_replaceable(results_path)
    jobs, failures = _jobs(sources)
    rules.check(model.class_names)
    if (depth_file or intrinsics) and not (depth_file and intrinsics and len(jobs) == 1):
        raise SurehandError("--depth and --intrinsics go together, and with one image.")
    depth = (read_depth(depth_file), intrinsics) if depth_file else ()
    entries: list[dict[str, Any]] = []
    doubts: dict[Input, float] = {}
    try:
        for image_id, (job, reading) in enumerate(_read_ahead(jobs, exif), 1):
            picture = out / f"{job.stem}.png"
            try:
                rgb = reading.result()
                seen = model.segment(rgb, samples, seed)
                grasps = model.grasps(seen, rules, *depth)
                if pictures:
                    save_picture(draw(rgb, seen, grasps), picture)
            except SurehandError as error:
                log.error("surehand: %s", error)
                failures += 1
                continue
            entries += result_entries(
                seen, grasps, image_id, job.file_name, model.config.category_ids
            )
            doubts[job] = seen.doubt if most_uncertain else 0
            if labelme:
                _write_labelme(seen, job, out / "labelme")
            counts = ", ".join(f"{count} {name}" for name, count in Counter(seen.names).items())
            line = f"{job.path}: {counts or 'no parts'}" + f" -> {picture}" * pictures
            print(printable(line), file=sys.stderr if most_uncertain else sys.stdout)
    except KeyboardInterrupt:
        # What was finished is kept, but not in place of an earlier run's whole result.
        if doubts:
            stopped = (
                results_path.with_suffix(".partial.json") if results_path.exists() else results_path
            )
            write_json(stopped, entries, indent=None)
        raise
    if doubts:
        write_json(results_path, entries, indent=None)
    if most_uncertain:
        for job in sorted(doubts, key=doubts.__getitem__, reverse=True):
            print(printable(f"{doubts[job]:.4f}\t{job.path}"))
    if failures:
        log.error("surehand: %d failed, %d done.", failures, len(doubts))
    return int(failures > 0)


def _read_ahead(jobs: list[Input], exif: bool) -> Iterator[tuple[Input, "Future[Pixels]"]]:
    """Decodes the next image while this one is segmented."""
    with ThreadPoolExecutor(1) as reader:
        started = chain((reader.submit(read_image, job.path, exif) for job in jobs), [Future()])
        yield from zip(jobs, (now for now, _ in pairwise(started)), strict=True)


def _jobs(sources: list[Path]) -> tuple[list[Input], int]:
    """Each image once, and how many folders had none."""
    found: dict[Path, tuple[Path, Path]] = {}
    empty = 0
    for source in sources:
        if not source.is_dir():
            found.setdefault(source.resolve(), (source, Path(source.name)))
            continue
        images = [path for path in images_under(source) if not PICTURE.marks(path)]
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
        jobs.append(Input(path, (relative if names[relative] == 1 else path).as_posix(), stem))
    return jobs, empty


def _check_replaceable(path: Path) -> None:
    before = read_json(path) if path.exists() else []
    if not isinstance(before, list) or not all(
        isinstance(e, dict) and "epistemic" in e for e in before
    ):
        raise SurehandError(f"{path} exists and is not from surehand. Choose another --out.")


def _write_labelme(seen: Observations, job: Input, folder: Path) -> None:
    path = folder / f"{job.stem}.json"
    if path.exists():
        log.warning("Kept %s, which may hold corrections. Delete it to get a new one.", path)
        return
    content, holes = as_labelme(seen, job.path, folder)
    write_json(path, content)
    if holes:
        log.warning("%s: polygons fill in %d holes. results.json keeps them.", path, holes)
