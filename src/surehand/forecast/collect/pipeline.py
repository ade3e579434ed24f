"""From what a user points at, photos, logged trials or bags, to a training table."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from surehand.errors import SurehandError
from surehand.forecast.collect.detectors import DetectorSource, open_detector
from surehand.forecast.collect.jobs import Job, check_table_path, run_jobs
from surehand.forecast.collect.recordings import Wheel, bag_job, is_trial_log, log_jobs
from surehand.forecast.collect.simulation import Simulation
from surehand.sources.bags import Topics, is_bag
from surehand.utils.arguments import checks_arguments
from surehand.utils.files import files_under
from surehand.utils.images import image_size, photos_under

Place = str | os.PathLike[str]


@checks_arguments
@dataclass(frozen=True)
class CollectOptions:
    """How `collect_table` makes its frames.

    Attributes:
        target: The class that matters. By default, any does.
        weights: Your own weights for the detector "ssdlite".
        track: Simulates approaches to a sign, in place of degrading each photo.
        scenes: How many sets of frames to make: 8 for each photo, or 24 for the track.
        backgrounds: A folder of photos for clutter. By default, the other photos serve.
        max_speed: The highest simulated speed, in m/s.
        seed: The same seed gives the same table.
        wheel: Turns a log's encoder pulses into speed.
        controls: The bags that are control trials.
        topics: Which of a bag's topics to read.
    """

    target: str | None = None
    weights: Path | None = None
    track: bool = False
    scenes: int | None = None
    backgrounds: Path | None = None
    max_speed: float = 2.0
    seed: int = 0
    wheel: Wheel | None = None
    controls: Sequence[Path] = ()
    topics: Topics = field(default_factory=Topics)


@checks_arguments
def collect_table(
    sources: Place | Sequence[Place],
    out: Place,
    detector: DetectorSource = None,
    options: CollectOptions | None = None,
    overwrite: bool = False,
) -> int:
    """Runs a detector on degraded photos or recorded trials, and writes a table to fit on.

    Args:
        sources: Clean photos or their folders, trial logs with their frames, or ROS bags.
        out: The CSV file to write. After a stop, the same call goes on from `OUT.partial`.
        detector: A surehand model, its folder or Hub id; an ONNX file from Ultralytics; a Hugging
            Face detector; "ssdlite"; or a function of an RGB array. By default, the bundled model.
        options: How the frames are made.
        overwrite: Replaces an earlier table. Inputs and other files are never replaced.

    Returns:
        The number of rows.
    """
    options = options or CollectOptions()
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else list(map(Path, sources))
    bags, logs, photos = _sorted([*options.controls, *paths])
    check_table_path(Path(out), [*bags, *logs, *photos], overwrite)
    if photos and (bags or logs):
        raise SurehandError(f"{photos[0]} is a photo, among recorded trials. Collect them apart.")
    if bags and not (options.controls or logs):
        raise SurehandError("No bag is a control trial. Name one or more in `controls`.")
    opened = open_detector(detector, options.target, options.weights)
    jobs: list[Job] = [job for log in logs for job in log_jobs(log, opened, options.wheel)]
    jobs += [bag_job(bag, bag in options.controls, opened, options.topics) for bag in bags]
    if photos:
        scenes = options.scenes if options.scenes is not None else 24 if options.track else 8
        backgrounds = _sorted([options.backgrounds])[2] if options.backgrounds else []
        simulation = Simulation(
            photos, opened, scenes, options.max_speed, options.seed, backgrounds
        )
        jobs = simulation.track_jobs() if options.track else simulation.photo_jobs()
    if repeated := [name for name, count in Counter(job.name for job in jobs).items() if count > 1]:
        raise SurehandError(f"Two logs or bags have a trial named {repeated[0]}. Rename one.")
    settings = {"detector": opened.identity, "options": repr(asdict(options))}
    return run_jobs(jobs, Path(out), settings, overwrite)


def _sorted(paths: Sequence[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    """Bags, trial logs and photos."""
    bags, logs, photos = [], [], []
    for path in dict.fromkeys(paths):
        tables = [each for each in files_under(path) if each.suffix.lower() in (".csv", ".tsv")]
        if is_bag(path):
            bags.append(path)
        elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
            logs.append(path)
        elif found := [table for table in tables if is_trial_log(table)]:
            logs += found
        elif images := photos_under(path) if path.is_dir() else [path]:
            photos += images
        else:
            raise SurehandError(f"{path} has no photos, trial log or bag. Check the path.")
    for photo in photos:
        image_size(photo)  # fail now, not an hour in
    return bags, logs, photos
