"""A watched recording over time."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from surehand.visualization.painting import VERDICT_COLOURS
from surehand.visualization.plots import COLOURS

MAX_POINTS = 1500


def timeline(records: Iterable[Mapping[str, Any]], count: int) -> Figure:
    """From the `count` lines of frames.jsonl. In a long run, a point is the worst of its frames."""
    levels, clock, last = list(VERDICT_COLOURS), 0.0, None
    points: dict[int, tuple[Any, ...]] = {}
    for number, record in enumerate(records):
        clock += max(record["time"] - last, 0) if last is not None else 0  # stamps may jump back
        last = record["time"]
        row = (
            levels.index(record["verdict"]),
            record["forecast_loss"],
            *record["forecast_interval"],
            *(
                np.nan if record[key] is None else record[key]
                for key in ("velocity", "speed_limit")
            ),
            len(record["parts"]),
            len(record["grasps"]),
            clock,
        )
        place = number * MAX_POINTS // count
        if place not in points or row[:2] > points[place][:2]:
            points[place] = row
    verdicts, loss, low, high, velocity, limit, parts, grasps, times = np.array(
        [*points.values()]
    ).T

    figure = Figure((11, 6.5), layout="constrained")
    strip, losses, speeds, counts = figure.subplots(4, sharex=True, height_ratios=(0.5, 3, 2, 2))
    colours = np.array(list(VERDICT_COLOURS.values())) / 255
    edges = np.append(times, times[-1] + (np.ptp(times) / len(times) or 0.1))
    strip.pcolormesh(edges, [0, 1], colours[verdicts.astype(int)][None])
    keys = [Patch(color=colour, label=name) for name, colour in zip(levels, colours, strict=True)]
    strip.legend(handles=keys, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    strip.set(yticks=[], ylabel="Verdict")
    losses.fill_between(times, low, high, color=COLOURS[0], alpha=0.15, label="90% interval")
    losses.plot(times, loss, color=COLOURS[0], label="Forecast")
    losses.set(ylabel="Loss of confidence", ylim=(min(low.min(), 0) - 0.02, 1.02))
    speeds.plot(
        times,
        velocity,
        color=COLOURS[0],
        label="Actual" + ", unknown" * int(np.isnan(velocity).all()),
    )
    speeds.plot(times, limit, color=COLOURS[1], label="Advised limit")
    speeds.set(ylabel="Speed, m/s")
    counts.step(times, parts, where="post", color=COLOURS[0], label="Parts")
    counts.step(times, grasps, where="post", color=COLOURS[2], label="Grasps")
    counts.yaxis.get_major_locator().set_params(integer=True)
    counts.set(ylabel="Count", ylim=(-0.1, parts.max() + 1), xlabel="Seconds from the first frame")
    for axes in (losses, speeds, counts):
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
