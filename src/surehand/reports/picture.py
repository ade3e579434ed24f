"""The picture of a result: the parts, beside their aleatoric and epistemic variance."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from surehand.arrays import Bools, Floats, Pixels
from surehand.boxes import shared_areas
from surehand.errors import SurehandError
from surehand.files import replacing
from surehand.images import ImageSource, read_image, resized
from surehand.observations import Observations
from surehand.reports.painting import INK, class_colour, font, ink_on, tinted

PANEL = 640  # the longer side of each of the three panels, in pixels
NARROWEST = 420  # a column has room for its title
GAP, HEADER, FOOTER = 16, 44, 62
MOST_VARIANCE = 0.25  # p(1 - p) at p = 0.5
# Epistemic variance is far smaller, so its colour bar ends at the first of these that holds it.
EPISTEMIC_TOPS = (0.01, 0.02, 0.05, 0.1, MOST_VARIANCE)
SOFTWARE = "surehand"


def draw(image: ImageSource, seen: Observations) -> Image.Image:
    """Three panels: named parts, then each variance with its colour bar."""
    rgb = read_image(image)
    if rgb.shape[:2] != seen.image_size:
        raise SurehandError(
            f"The image has size {rgb.shape[:2]}, but the observations are of {seen.image_size}. "
            "Give the image that was segmented."
        )
    photo = resized(rgb, PANEL / max(seen.image_size))
    height, width = photo.shape[:2]
    column = max(width, NARROWEST)
    page = Image.new("RGB", (3 * column + 4 * GAP, HEADER + height + FOOTER), "white")
    pen, lefts = ImageDraw.Draw(page), [GAP + i * (column + GAP) for i in range(3)]

    aleatoric, epistemic = (_at_size_of(photo, frame) for frame in seen.variance_maps())
    peak = np.quantile(epistemic[epistemic >= epistemic.max() / 50], 0.98)
    top = next((top for top in EPISTEMIC_TOPS if peak <= top), MOST_VARIANCE)
    panels = {
        "Parts and scores": _parts_panel(photo, seen),
        "Aleatoric variance: the image is unclear": _heat_panel(photo, aleatoric / MOST_VARIANCE),
        "Epistemic variance: samples disagree": _heat_panel(photo, epistemic / top),
    }
    for left, (title, panel) in zip(lefts, panels.items(), strict=True):
        pen.text((left, HEADER - 12), title, INK, font(20), "ls")
        page.paste(panel, (left, HEADER))
    below = HEADER + height + 12
    found = {0: "No parts", 1: "1 part"}.get(len(seen), f"{len(seen)} parts")
    source = "one pass" if seen.samples == 1 else f"{seen.samples} samples"
    pen.text((GAP, below), f"{found} found in {source}", INK, font(17))
    _colour_bar(page, (lefts[1], below), column, MOST_VARIANCE, clipped=False)
    _colour_bar(page, (lefts[2], below), column, top, clipped=bool(epistemic.max() > top))
    return page


def save_picture(picture: Image.Image, path: Path) -> None:
    """Writes a PNG. It may replace an earlier one of these, but never a user's own file."""
    if path.exists() and not is_own_picture(path):
        raise SurehandError(f"{path} exists and is not from surehand. Choose another --out.")
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", SOFTWARE)
    with replacing(path) as draft:
        picture.save(draft, "PNG", pnginfo=notes, compress_level=1)


def is_own_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _at_size_of(photo: Pixels, values: Floats) -> Floats:
    method = cv2.INTER_AREA if len(values) > len(photo) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(values, photo.shape[1::-1], interpolation=method), np.float32)


def _colours(shares: Floats) -> Pixels:
    levels = (255 * shares.clip(0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _heat_panel(photo: Pixels, shares: Floats) -> Image.Image:
    """A faint grey photo shows through, only where the variance is near 0."""
    ghost = 0.22 * cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) * (1 - 8 * shares).clip(0)
    return Image.fromarray(np.maximum(_colours(shares), ghost.astype(np.uint8)[..., None]))


def _colour_bar(
    page: Image.Image, corner: tuple[int, int], width: int, top: float, clipped: bool
) -> None:
    (left, upper), pen = corner, ImageDraw.Draw(page)
    page.paste(Image.fromarray(_colours(np.tile(np.linspace(0, 1, width), (14, 1)))), corner)
    for tick in range(6):
        x = left + tick * (width - 1) / 5
        text = ("≥ " if clipped and tick == 5 else "") + f"{top * tick / 5:.3g}"
        pen.line((x, upper + 14, x, upper + 19), INK)
        pen.text((x, upper + 22), text, INK, font(15), {0: "la", 5: "ra"}.get(tick, "ma"))


def _parts_panel(photo: Pixels, seen: Observations) -> Image.Image:
    masks = [_at_size_of(photo, seen.probability(part)) > 0.5 for part in range(len(seen))]
    panel = tinted(photo, masks, seen.labels.tolist())
    pen, face = ImageDraw.Draw(panel), font(15 if len(seen) <= 16 else 11)
    # What a tag should not cover: first other tags, then parts.
    tags, covered = (
        np.zeros((0, 4)),
        cv2.integral(np.any([*masks, photo[..., 0] < 0], 0).astype("u1")),
    )
    for mask, name, label, score in zip(masks, seen.names, seen.labels, seen.scores, strict=True):
        if not mask.any():
            continue
        text, colour, anchor = (
            f"{' '.join(name.split())} {score:.2f}",
            class_colour(label),
            _middle(mask),
        )
        size = np.array([face.getlength(text) + 10, face.size + 7])
        steps = np.array([(x, y) for y in (0, -1, 1, -2, 2, -3, 3) for x in (1, -1, 0, 1.4, -1.4)])
        corners = anchor + steps * (size[0] / 2 + 18, size[1] + 4) - size / 2
        corners = np.minimum(corners, np.subtract(panel.size, size) - 1).clip(0)
        spots = np.hstack([corners, np.minimum(corners + size, panel.size)])
        x1, y1, x2, y2 = spots.astype(int).T
        hidden = covered[y2, x2] - covered[y1, x2] - covered[y2, x1] + covered[y1, x1]
        distances = np.linalg.norm(corners + size / 2 - anchor, axis=1)
        spot = spots[np.argmin(10 * shared_areas(spots, tags).sum(1) + hidden + 5 * distances)]
        tags = np.vstack([tags, spot])
        centre = (spot[:2] + spot[2:]) / 2
        pen.line([*anchor, *anchor.clip(spot[:2], spot[2:])], "white", 1)
        pen.ellipse([*(anchor - 2), *(anchor + 2)], "white")
        pen.rounded_rectangle(spot.tolist(), 4, colour, "white")
        pen.text((centre[0], centre[1]), text, ink_on(colour), face, "mm")
    return panel


def _middle(mask: Bools) -> Floats:
    """The (x, y) of a pixel well inside the mask, and near its centre."""
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    points = np.argwhere(depth >= 0.7 * depth.max())[:, ::-1].astype(float)
    return points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
