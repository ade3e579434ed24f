"""`surehand forecast collect`, `fit` and `predict`."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import surehand
from surehand.cli.options import (
    Json,
    Seed,
    Topic,
)
from surehand.cli.terminal import show
from surehand.errors import SurehandError

log = logging.getLogger(__name__)

DETECTOR, PHOTOS = Parameter(group="Detector"), Parameter(group="Photos")
TRIALS = Parameter(group="Recorded trials")

app = App("forecast", help="Forecast the confidence that a detector will lose.")


@app.command
def collect(
    sources: list[Path],
    /,
    *,
    out: Path,
    overwrite: bool = False,
    detector: Annotated[str | None, DETECTOR] = None,
    weights: Annotated[Path | None, DETECTOR] = None,
    target: Annotated[str | None, DETECTOR] = None,
    track: Annotated[bool, PHOTOS] = False,
    scenes: Annotated[int | None, PHOTOS] = None,
    backgrounds: Annotated[Path | None, PHOTOS] = None,
    max_speed: Annotated[float, PHOTOS] = 2.0,
    seed: Seed = 0,
    wheel_diameter: Annotated[float | None, TRIALS] = None,
    pulses_per_revolution: Annotated[float | None, TRIALS] = None,
    control: Annotated[list[Path] | None, TRIALS] = None,
    image_topic: Topic = None,
    velocity_topic: Topic = None,
) -> int:
    """Run a detector on degraded photos or recorded trials, to make a table.

    Args:
        sources: Clean photos, folders of frames with a CSV log, or ROS bags.
        out: The CSV table to write. A rerun goes on from where it stopped.
        overwrite: Replace the table once the new one is done.
        detector: A surehand model's folder or Hub id, an ONNX file from Ultralytics, a Hugging Face
            object detector, ssdlite, or file.py:function. The default is the bundled model.
        weights: Your own weights for ssdlite.
        target: The class that matters. By default, any does.
        track: Simulate the paper's 2 m approaches to a sign.
        scenes: How many sets of frames to make. The default is 8 for each photo, or 24 for the
            track.
        backgrounds: A folder of photos for clutter. By default, the other photos serve.
        max_speed: The highest simulated speed, in m/s.
        wheel_diameter: In metres, to turn encoder pulses into speed.
        pulses_per_revolution: Of the wheel encoder.
        control: A bag that is a control trial. Repeat it for more.
        image_topic: The camera's Image or CompressedImage.
        velocity_topic: Odometry, TwistStamped or Twist.
    """
    options = surehand.CollectOptions(
        target=target,
        weights=weights,
        track=track,
        scenes=scenes,
        backgrounds=backgrounds,
        max_speed=max_speed,
        seed=seed,
        controls=control or [],
        wheel=None
        if wheel_diameter is None or pulses_per_revolution is None
        else surehand.Wheel(wheel_diameter, pulses_per_revolution),
        topics=surehand.Topics(image_topic, velocity_topic),
    )
    rows = surehand.collect_table(sources, out, detector, options, overwrite)
    show(f"Wrote {rows} frames to {out}. Next: surehand forecast fit {out} --out FORECASTER")
    return 0


@app.command
def fit(
    table: Path,
    /,
    *,
    out: Path,
    overwrite: bool = False,
    protocol: Literal["trials", "paper"] = "trials",
    seed: Seed = 0,
    as_json: Json = False,
) -> int:
    """Fit and validate a forecaster on such a table.

    Args:
        table: A CSV file from collect, or with the same columns.
        out: The forecaster folder to write.
        overwrite: Replace the forecaster at --out.
        protocol: With paper, its 200 random splits are added to the validation on held-out trials.
    """
    from surehand.forecast.forecaster import FORMAT, REPORT, REPORT_FILE
    from surehand.forecast.table import read_rows
    from surehand.utils.outputs import check_output

    FORMAT.check_writable(out, overwrite, [table])
    check_output(out / REPORT_FILE, REPORT)
    rows = read_rows(table)  # before the slow imports, so that a bad table fails quickly

    from surehand.forecast.fit.report import conclusion, save_report, score_tables
    from surehand.forecast.fit.selection import fit_forecaster
    from surehand.forecast.fit.validation import paper_scores

    fitted = fit_forecaster(rows, seed)
    if protocol == "paper":
        fitted = replace(fitted, scores=fitted.scores | {"paper": paper_scores(rows, seed)})
    surehand.save_forecaster(
        fitted.forecaster, out, overwrite, lambda path: save_report(path, fitted)
    )
    if as_json:
        log.warning("%s", conclusion(fitted.scores))
        print(json.dumps(fitted.scores))
    else:
        show(conclusion(fitted.scores), *score_tables(fitted.scores), sep="\n\n")
    log.info("\nWrote %s. Its report is %s", out, out / REPORT_FILE)
    return 0


@app.command
def predict(
    sources: list[Path],
    /,
    *,
    folder: Annotated[Path | None, Parameter(name=["--forecaster", "--model"])] = None,
    velocity: float | None = None,
    angular_velocity: float | None = None,
    as_json: Json = False,
) -> int:
    """Forecast the confidence that a detector will lose on images.

    Args:
        sources: Image files or folders.
        folder: A forecaster folder. The default is the bundled one, for the bundled model.
        velocity: The camera's speed in m/s, if it is known.
        angular_velocity: How fast it turns in rad/s, if that is known.
    """
    from surehand.sources.folders import shared_levels
    from surehand.utils.images import decode_image, photos_under

    forecaster, frames, failures = surehand.load_forecaster(folder), [], 0
    for source in sources:
        paths: list[Path] = photos_under(source) if source.is_dir() else [source]
        levels = shared_levels(paths)  # so that a dark 16-bit frame stays dark
        for path in paths or [source]:
            try:
                rgb = decode_image(path, str(path), levels=levels)
                forecast = forecaster.predict(rgb, velocity, angular_velocity)
            except SurehandError as error:
                log.error("surehand: %s", error if paths else f"{source} has no images.")
                failures += 1
                continue
            frames.append({"file_name": path.as_posix()} | forecast.as_dict())
            if not as_json:
                show(f"{path}: {_in_words(forecast)}")
    if as_json:
        print(json.dumps({"detector": forecaster.detector, "frames": frames}))
    return int(failures > 0)


def _in_words(forecast: surehand.Forecast) -> str:
    low, high = forecast.interval
    text = f"loss {forecast.loss:.2f} ({low:.2f} to {high:.2f})"
    text += f", {forecast.lost_chance:.0%} chance of a miss"
    text += f", {forecast.cause}" if forecast.cause else ""
    text += ", unlike the fitted frames" * (forecast.novelty > 0.5)
    outside = ", ".join(forecast.outside[:3]) + "..." * (len(forecast.outside) > 3)
    return f"{text}. Outside the fitted range: {outside}" if outside else text
