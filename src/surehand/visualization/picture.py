"""The picture of a result: the parts, beside their aleatoric and epistemic variance."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from surehand.errors import SurehandError
from surehand.grasping.grasps import Grasp
from surehand.structures.observations import Observations
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.files import replacing
from surehand.utils.images import ImageSource, read_image, resized
from surehand.utils.outputs import PICTURE, SOFTWARE, check_output
from surehand.visualization.painting import INK, font
from surehand.visualization.parts_panel import MIN_UNSETTLED, at_size_of, parts_panel

PANEL = 640  # the longer side of each of the three panels, in pixels
NARROWEST = 420  # a column has room for its title
GAP, HEADER, FOOTER = 16, 44, 62
MAX_VARIANCE = 0.25  # p(1 - p) at p = 0.5
# Epistemic variance is far smaller, so its colour bar ends at the first of these that holds it.
EPISTEMIC_TOPS = (0.01, 0.02, 0.05, 0.1, MAX_VARIANCE)
INFERNO = (
    cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    .reshape(256, 1, 3)
    .copy()
)


@checks_arguments
def draw(image: ImageSource, seen: Observations, grasps: Sequence[Grasp] = ()) -> Image.Image:
    """Draws three panels: the parts with any grasps, then each variance with its colour bar.

    Unfamiliar parts, held parts and people are striped. A dashed line marks an unsettled place.

    Args:
        image: The image that was segmented.
        seen: Its result.
        grasps: From `Segmenter.grasps`. A part that was refused one is tagged with the reason.

    Returns:
        An RGB picture, about 2,000 pixels wide.
    """
    rgb = read_image(image)
    if rgb.shape[:2] != seen.image_size:
        raise SurehandError(
            f"The image has size {rgb.shape[:2]}, but the observations are of {seen.image_size}. "
            "Give the image that was segmented."
        )
    scale = PANEL / max(seen.image_size)
    photo = resized(rgb, scale)
    seen = at_size_of(photo, seen)
    tags = list(map("{} {:.2f}".format, seen.names, seen.scores, strict=True))
    height, width = photo.shape[:2]
    column = max(width, NARROWEST)
    page = Image.new("RGB", (3 * column + 4 * GAP, HEADER + height + FOOTER), "white")
    pen, lefts = ImageDraw.Draw(page), [GAP + i * (column + GAP) for i in range(3)]

    aleatoric, epistemic = seen.variance_maps()
    peak = np.quantile(epistemic[epistemic >= epistemic.max() / 50], 0.98)
    top = next((top for top in EPISTEMIC_TOPS if peak <= top), MAX_VARIANCE)
    panels = {
        "Parts, scores and grasps" if grasps else "Parts and scores": parts_panel(
            photo, seen, tags, grasps, scale
        ),
        "Aleatoric variance: the image is unclear": _heat_panel(photo, aleatoric / MAX_VARIANCE),
        "Epistemic variance: the model is unsure": _heat_panel(photo, epistemic / top),
    }
    for left, (title, panel) in zip(lefts, panels.items(), strict=True):
        pen.text((left, HEADER - 12), title, INK, font(20), "ls")
        page.paste(panel, (left, HEADER))
    below = HEADER + height + 12
    found = {0: "No parts", 1: "1 part"}.get(len(seen), f"{len(seen)} parts")
    source = "one pass" if seen.samples == 1 else f"{seen.samples} samples"
    pen.text((GAP, below), f"{found} found in {source}, doubt {seen.doubt:.2f}", INK, font(17))
    pen.text((GAP, below + 24), _key(seen), INK, font(13))
    _colour_bar(page, (lefts[1], below), column, MAX_VARIANCE, clipped=False)
    _colour_bar(page, (lefts[2], below), column, top, clipped=bool(epistemic.max() > top))
    return page


def save_picture(picture: Image.Image, path: Path, source: str = "") -> None:
    """Writes a PNG, marked as ours and with its `source`. It never replaces a user's own file."""
    check_output(path, PICTURE)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", SOFTWARE)
    if source:
        notes.add_text("Source", source)
    with replacing(path) as draft:
        picture.save(draft, "PNG", pnginfo=notes, compress_level=1, compress_type=zlib.Z_RLE)


def _key(seen: Observations) -> str:
    """What the marks in the first panel mean, for those that it has."""
    striped = "Stripes: do not grasp.  " * bool((seen.unfamiliar | seen.held).any())
    unsettled = seen.unsettled is not None and seen.unsettled.max(initial=0) > MIN_UNSETTLED
    return striped + "?: a part may be missed here." * bool(unsettled)


def _colours(shares: Floats) -> Pixels:
    return cv2.LUT(
        cv2.cvtColor(cv2.convertScaleAbs(shares, alpha=255), cv2.COLOR_GRAY2RGB), INFERNO
    )


def _heat_panel(photo: Pixels, shares: Floats) -> Image.Image:
    """A faint grey photo shows through, only where the variance is near 0."""
    clear = cv2.convertScaleAbs(np.maximum(1 - 8 * shares, 0), alpha=255)
    ghost = cv2.multiply(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), clear, scale=0.22 / 255)
    return Image.fromarray(cv2.max(_colours(shares), cv2.cvtColor(ghost, cv2.COLOR_GRAY2RGB)))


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
