"""`surehand forecast collect`, `fit` and `predict`. Each imports only what it needs."""

import json
import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from surehand.errors import SurehandError
from surehand.forecast.forecaster import (
    FORMAT,
    REPORT_FILE,
    Forecast,
    load_forecaster,
    save_forecaster,
)
from surehand.utils.images import images_under

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    return {"collect": _collect, "fit": _fit, "predict": _predict}[arguments.step](arguments)


def _collect(arguments: Namespace) -> int:
    from surehand.forecast.collect.pipeline import CollectOptions, collect_table
    from surehand.forecast.collect.recordings import Wheel
    from surehand.sources.bags import Topics

    wheel = (arguments.wheel_diameter, arguments.pulses_per_revolution)
    same = ("target", "weights", "track", "scenes", "backgrounds", "max_speed", "seed", "controls")
    options = CollectOptions(
        **{name: getattr(arguments, name) for name in same},
        wheel=None if None in wheel else Wheel(*wheel),
        topics=Topics(arguments.image_topic, arguments.velocity_topic),
    )
    out = arguments.out
    rows = collect_table(arguments.sources, out, arguments.detector, options, arguments.overwrite)
    print(f"Wrote {rows} frames to {out}. Next: surehand forecast fit {out} --out FORECASTER")
    return 0


def _fit(arguments: Namespace) -> int:
    from surehand.forecast.table import read_rows

    FORMAT.check_writable(arguments.out, arguments.overwrite)
    rows = read_rows(arguments.table)  # before the slow imports, so that a bad table fails quickly

    from surehand.forecast.fit.report import conclusion, save_report, score_tables
    from surehand.forecast.fit.selection import fit_forecaster
    from surehand.forecast.fit.validation import paper_scores

    fit = fit_forecaster(rows, arguments.seed)
    if arguments.protocol == "paper":
        fit = replace(fit, scores=fit.scores | {"paper": paper_scores(rows, arguments.seed)})
    save_forecaster(
        fit.forecaster, arguments.out, arguments.overwrite, lambda path: save_report(path, fit)
    )
    if arguments.json:
        log.warning("%s", conclusion(fit.scores))
        print(json.dumps(fit.scores))
    else:
        print(conclusion(fit.scores), *score_tables(fit.scores), sep="\n\n")
    log.info("\nWrote %s. Its report is %s", arguments.out, arguments.out / REPORT_FILE)
    return 0


def _predict(arguments: Namespace) -> int:
    forecaster, frames, failures = load_forecaster(arguments.forecaster), [], 0
    for source in arguments.sources:
        paths: list[Path] = images_under(source) if source.is_dir() else [source]
        for path in paths or [source]:
            try:
                forecast = forecaster.predict(path, arguments.velocity, arguments.angular_velocity)
            except SurehandError as error:
                log.error("surehand: %s", error if paths else f"{source} has no images.")
                failures += 1
                continue
            frames.append({"file_name": path.as_posix()} | forecast.as_dict())
            if not arguments.json:
                print(f"{path}: {_in_words(forecast)}")
    if arguments.json:
        print(json.dumps({"detector": forecaster.detector, "frames": frames}))
    return int(failures > 0)


def _in_words(forecast: Forecast) -> str:
    low, high = forecast.interval
    text = f"loss {forecast.loss:.2f} ({low:.2f} to {high:.2f})"
    text += f", {forecast.lost_chance:.0%} chance of a miss"
    text += f", {forecast.cause}" if forecast.cause else ""
    outside = ", ".join(forecast.outside[:3]) + "..." * (len(forecast.outside) > 3)
    return f"{text}. Outside the fitted range: {outside}" if outside else text
