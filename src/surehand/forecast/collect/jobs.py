"""Running a detector over many frames to make a training table. A stopped run goes on."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from surehand.errors import SurehandError
from surehand.forecast.features import frame_features
from surehand.utils.arrays import Pixels
from surehand.utils.files import write_csv
from surehand.utils.outputs import Kind, check_output, table

log = logging.getLogger(__name__)

TABLE = table("detector", "edge_length", "confidence")
JOURNAL = Kind("unfinished table", rb'\{"detector": ')

Cells = dict[str, Any]  # one frame's cells, by column


@dataclass(frozen=True)
class Job:
    """A photo or a trial: the work that is saved, or repeated, as a whole."""

    name: str
    frames: int  # about how many, for the progress bar
    rows: Callable[[], Iterator[Cells]]


def table_row(cells: Cells, frame: Pixels, confidence: float) -> Cells:
    measured = frame_features(frame, texture=False) | {"confidence": confidence}
    return cells | {name: float(f"{value:.6g}") for name, value in measured.items()}


def check_table_path(out: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    check_output(out, TABLE, inputs, overwrite)
    check_output(_journal_of(out), JOURNAL, inputs)


def _journal_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


def run_jobs(jobs: Sequence[Job], out: Path, settings: Mapping[str, Any], overwrite: bool) -> int:
    """Writes the table, and gives its row count. Finished jobs wait in `OUT.partial` till then."""
    journal = _journal_of(out)
    done = _resumed(journal, {**settings, "sources": [job.name for job in jobs]}, overwrite)
    waiting = [job for job in jobs if job.name not in done]
    total = sum(job.frames for job in jobs)
    before = total - sum(job.frames for job in waiting)
    with (
        journal.open("a", encoding="utf-8") as file,
        tqdm(desc="Collecting", total=total, initial=before, unit="frame", mininterval=2) as bar,
    ):
        for job in waiting:
            done[job.name], end = [], bar.n + job.frames
            for row in job.rows():
                done[job.name].append(row)
                bar.update()
            # The line break comes first, so that a line cut short by a kill spoils no other.
            print("\n" + json.dumps([job.name, done[job.name]]), end="", file=file, flush=True)
            bar.update(end - bar.n)
    rows = [row | {"detector": settings["detector"]} for job in jobs for row in done[job.name]]
    if not rows:
        journal.unlink()
        raise SurehandError(
            "The detector found nothing in any photo. Check `detector` and `target`."
        )
    if empty := sum(not done[job.name] for job in jobs):
        log.warning("Left out %d of %d photos, which gave no detection.", empty, len(jobs))
    write_csv(out, rows)
    journal.unlink()
    return len(rows)


def _resumed(journal: Path, settings: dict[str, Any], overwrite: bool) -> dict[str, list[Cells]]:
    """The finished jobs of an earlier run with these settings. Without one, starts the journal."""
    header = json.dumps(settings)
    first, *lines = journal.read_text("utf-8", "replace").split("\n") if journal.exists() else [""]
    if first == header:
        done = dict(json.loads(line) for line in lines if line.endswith("]]"))
        log.info("Going on after %d photos or trials.", len(done))
        return done
    if lines and not overwrite:
        raise SurehandError(
            f"{journal} holds an unfinished run with other sources or options. Repeat that "
            "command to finish it, write somewhere else, or add `overwrite`."
        )
    journal.parent.mkdir(parents=True, exist_ok=True)
    journal.write_text(header, "utf-8")
    return {}
