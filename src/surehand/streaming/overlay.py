"""One frame as a person would want to see it: parts, grasps, and the verdict above them."""

import numpy as np
from PIL import Image, ImageDraw

from surehand.streaming.watcher import Report
from surehand.utils.arrays import Pixels
from surehand.utils.images import resized
from surehand.visualization.painting import VERDICT_COLOURS, font, ink_on
from surehand.visualization.parts_panel import at_size_of, parts_panel

SHORTEST_SIDE, LONGEST_SIDE = 640, 1280  # limits on the longer side, in pixels
BANNER = 48


def overlay(rgb: Pixels, report: Report) -> Pixels:
    side = max(rgb.shape[:2])
    scale = min(max(side, SHORTEST_SIDE), LONGEST_SIDE) / side
    photo, parts = resized(rgb, scale), report.parts
    tags = [
        f"#{track} {name} {score:.2f}" + " remembered" * (not now)
        for track, name, score, now in zip(
            report.tracks, parts.names, parts.scores, report.found_now, strict=True
        )
    ]
    colour = VERDICT_COLOURS[report.verdict]
    page = Image.new("RGB", (photo.shape[1], photo.shape[0] + BANNER), colour)
    page.paste(
        parts_panel(photo, at_size_of(photo, parts), tags, report.grasps, scale), (0, BANNER)
    )
    velocity = report.forecast.features.get("velocity")
    facts = f"forecast loss {max(report.forecast.loss, 0):.2f}    speed "
    facts += "unknown" if velocity is None else f"{velocity:.1f} m/s"
    facts += "" if report.speed_limit is None else f"    advised limit {report.speed_limit:.2f} m/s"
    pen = ImageDraw.Draw(page)
    pen.text((8, 4), f"{report.verdict.upper()}: {report.reason}", ink_on(colour), font(17))
    pen.text((8, 27), facts, ink_on(colour), font(14))
    return np.asarray(page)
