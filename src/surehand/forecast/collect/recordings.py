"""Training frames from real trials: folders of frames with a CSV log, or ROS bags."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from surehand.errors import SurehandError
from surehand.forecast.collect.detectors import Detector, top_score
from surehand.forecast.collect.jobs import Cells, Job, table_row
from surehand.forecast.features import wheel_velocity
from surehand.forecast.table import SYNONYMS, read_distances
from surehand.sources.bags import Bag, Topics
from surehand.sources.folders import shared_levels
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats
from surehand.utils.images import decode_image, images_under
from surehand.utils.spreadsheets import Sheet, read_sheet

LOG_COLUMNS = ["trial", "control", "distance", "velocity", "angular_velocity", "scene"]
LOG_COLUMNS += ["file", "frame", "pulses", "interval", "time"]
LOG_SYNONYMS = SYNONYMS | dict.fromkeys(("image", "file_name", "filename", "path"), "file")
LOG_SYNONYMS |= {"dt": "interval", "encoder_pulses": "pulses", "timestamp": "time"}


@checks_arguments
@dataclass(frozen=True)
class Wheel:
    """A wheel with an encoder, which turns a trial log's pulses into speed.

    Attributes:
        diameter: In metres.
        pulses_per_revolution: What the encoder counts in one turn.
    """

    diameter: float
    pulses_per_revolution: float


def is_trial_log(path: Path) -> bool:
    """Photo folders may hold other CSV files, such as a list of classes or a collected table."""
    try:
        names = read_sheet(path, [*LOG_COLUMNS, "edge_length"], LOG_SYNONYMS).columns.keys()
    except SurehandError:
        return b"distance" in path.read_bytes()[:4096].lower()  # a log, and its fault will be named
    return bool(names & {"trial", "distance"}) and "edge_length" not in names


def log_jobs(path: Path, detector: Detector, wheel: Wheel | None) -> list[Job]:
    """One job for each trial of a log that has a row for each frame."""
    sheet = read_sheet(path, LOG_COLUMNS, LOG_SYNONYMS)
    sheet.require("trial", "control", "distance")
    by_trial = defaultdict(list)
    for row, trial in enumerate(sheet.columns["trial"]):
        by_trial[trial].append(row)
    files, distances = _frame_files(sheet, by_trial), read_distances(sheet)
    columns = {
        "trial": sheet.columns["trial"],
        "control": sheet.flags("control").astype(int).tolist(),
        "scene": sheet.columns.get("scene", [""] * len(files)),
        "distance": distances.tolist(),
        "velocity": _cells(_velocities(sheet, by_trial, wheel)),
    }
    if "angular_velocity" in sheet.columns:
        columns["angular_velocity"] = _cells(sheet.numbers("angular_velocity", optional=True))

    levels = shared_levels(files)  # one scale for all trials, so that a dark one stays dark

    def rows(numbers: list[int]) -> Iterator[Cells]:
        for row in numbers:
            rgb = decode_image(files[row], str(files[row]), levels=levels)
            cells = {name: each[row] for name, each in columns.items()}
            yield table_row(cells, rgb, top_score(detector(rgb)))

    return [Job(trial, len(own), partial(rows, own)) for trial, own in by_trial.items()]


def bag_job(path: Path, control: bool, detector: Detector, topics: Topics) -> Job:
    """A bag is one trial, which ends at the target. Distance is the way that is left to go."""
    bag = Bag(path, topics)
    if (motion := bag.motion) is None:
        raise SurehandError(f"{path} has no Odometry, TwistStamped or Twist, so no distance.")
    if bag.damage:
        raise SurehandError(
            f"{path} is truncated or damaged ({bag.damage}). Distance is counted back from a "
            "trial's end, so leave this bag out."
        )

    def rows() -> Iterator[Cells]:
        for frame in bag.frames():
            cells = {
                "trial": path.name,
                "control": int(control),
                "distance": round(motion.distance_left(frame.arrival), 4),
                "velocity": frame.velocity,
                "angular_velocity": frame.angular_velocity,
            }
            yield table_row(cells, frame.rgb, top_score(detector(frame.rgb)))
        bag.close()

    return Job(path.name, bag.frame_count, rows)


def _cells(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _velocities(sheet: Sheet, by_trial: dict[str, list[int]], wheel: Wheel | None) -> Floats:
    if "velocity" in sheet.columns or "pulses" not in sheet.columns:
        sheet.require("velocity")
        return sheet.numbers("velocity", optional=True)
    if wheel is None:
        raise SurehandError(
            f"{sheet.path} has encoder pulses. Give `wheel_diameter` and `pulses_per_revolution`."
        )
    clock = "time" if "time" in sheet.columns and "interval" not in sheet.columns else "interval"
    sheet.require("pulses", clock)
    seconds = sheet.numbers(clock)
    if clock == "time":
        for own in by_trial.values():
            seconds[own] = np.diff(seconds[own], prepend=np.nan)  # the first speed is unknown
    sheet.check(clock, ~(seconds <= 0), "but time must pass between frames")
    per_pulse = wheel_velocity(1, 1, wheel.diameter, wheel.pulses_per_revolution)
    return per_pulse * sheet.numbers("pulses", optional=True) / seconds


def _frame_files(sheet: Sheet, by_trial: dict[str, list[int]]) -> list[Path]:
    """Named in the log, or else the images of each trial's folder, by frame number or row."""
    home, files = sheet.path.parent, {}
    column = next((name for name in ("file", "frame") if name in sheet.columns), "")
    folders = {each.name.casefold(): each for each in home.iterdir() if each.is_dir()}
    named = bool(column) and not all(cell.isdecimal() for cell in sheet.columns[column])
    for trial, own in by_trial.items():
        absent = home / trial if len(by_trial) > 1 else home
        folder = home / trial if (home / trial).is_dir() else folders.get(trial.casefold(), absent)
        if named:
            for row in own:
                name = PureWindowsPath(sheet.columns[column][row]).as_posix()
                files[row] = folder / name if (folder / name).is_file() else home / name
                if not files[row].is_file():
                    raise sheet.fault(row, column, f"which is not in {home} or {folder}")
        elif len(images := images_under(folder, by_number=True)) == len(own):
            order = sorted(own, key=lambda row: int(sheet.columns[column][row])) if column else own
            files |= zip(order, images, strict=True)
        else:
            raise SurehandError(
                f"{sheet.path} has {len(own)} rows for trial {trial}, but {folder} has "
                f"{len(images)} images. Add a `file` column that names each frame."
            )
    return [files[row] for row in range(len(files))]
