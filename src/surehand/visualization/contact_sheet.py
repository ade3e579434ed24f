"""Labelled photos as a sheet of thumbnails, for checking the labels before training."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from surehand.datasets.masked_images import masked_image
from surehand.datasets.photos import LabelledImage
from surehand.utils.files import replacing
from surehand.utils.outputs import PICTURE, SOFTWARE, check_output
from surehand.visualization.painting import INK, class_colour, font, tinted

COLUMNS, ROWS, TILE, CAPTION, LEGEND_ROW = 6, 4, 256, 22, 30


def labelled_thumbnail(
    photo: LabelledImage, class_names: Sequence[str], long_side: int
) -> Image.Image:
    image = masked_image(photo, long_side)
    return tinted(
        image.pixels, image.part_masks(), [class_names[part.label] for part in image.parts]
    )


def save_contact_sheet(
    photos: Sequence[LabelledImage], class_names: Sequence[str], path: Path
) -> None:
    """Shows photos spread evenly through the data, under a key to the colours."""
    count = min(len(photos), COLUMNS * ROWS)
    shown = [photos[i * len(photos) // count] for i in range(count)]
    tiles = [labelled_thumbnail(photo, class_names, TILE - 6) for photo in shown]
    row_height = max(tile.height for tile in tiles) + CAPTION
    legend = LEGEND_ROW * -(-(len(class_names) - 1) // COLUMNS) + 8
    sheet = Image.new("RGB", (COLUMNS * TILE, legend + row_height * -(-count // COLUMNS)), "white")
    pen = ImageDraw.Draw(sheet)
    for place, name in enumerate(class_names[1:]):
        x, y = place % COLUMNS * TILE + 3, place // COLUMNS * LEGEND_ROW + 8
        pen.rectangle((x, y, x + 20, y + 20), class_colour(name))
        pen.text((x + 28, y), name, INK, font(17))
    for place, (photo, tile) in enumerate(zip(shown, tiles, strict=True)):
        x, y = place % COLUMNS * TILE + 3, legend + place // COLUMNS * row_height
        sheet.paste(tile, (x, y))
        pen.text((x, y + tile.height + 2), photo.path.name[-34:], INK, font(12))
    check_output(path, PICTURE)
    with replacing(path) as draft:
        sheet.save(draft, quality=90, comment=SOFTWARE)
