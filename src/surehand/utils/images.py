"""The one place where files, PIL images and arrays become upright RGB arrays."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from surehand.errors import SurehandError
from surehand.utils.arrays import Pixels
from surehand.utils.files import files_under

ImageSource = Pixels | Image.Image | str | os.PathLike[str]

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"}
MAX_PIXELS = 80_000_000


def read_image(source: ImageSource, exif: bool = True) -> Pixels:
    """A uint8 (H, W, 3) RGB array. With `exif`, a photo is turned as its EXIF tag says."""
    if isinstance(source, str | os.PathLike):
        return decode_image(Path(source), os.fspath(source), exif)
    if isinstance(source, Image.Image):
        return read_image(_to_rgb(source, exif))
    expected = "Expected a uint8 RGB array of shape (height, width, 3)"
    if not isinstance(source, np.ndarray):
        raise SurehandError(f"{expected}, a path or a PIL image, not a {type(source).__name__}.")
    if source.ndim != 3 or source.shape[2] != 3 or source.size == 0:
        raise SurehandError(f"{expected}, not one of shape {source.shape}.")
    if source.dtype != np.uint8:
        raise SurehandError(
            f"{expected}, not {source.dtype}. Scale it to 0..255, then use .astype('uint8')."
        )
    _check_size("The image", *source.shape[:2])
    return source


def decode_image(file: Path | BinaryIO, name: str, exif: bool = True) -> Pixels:
    """The format is told from the bytes. `name` is for messages."""
    with _opened(file, name) as image:
        return _to_rgb(image, exif)


def read_depth(path: Path) -> NDArray[Any]:
    """(H, W) uint16 millimetres from a 16-bit PNG, or float metres from a TIFF."""
    with _opened(path, str(path)) as image:
        if image.mode[0] not in "IF":
            raise SurehandError(f"{path} is no depth image. Give a 16-bit PNG or a float TIFF.")
        return np.asarray(image).astype(np.float32 if image.mode == "F" else np.uint16)


def image_size(path: Path, exif: bool = True) -> tuple[int, int]:
    """The (height, width) that `read_image` would give, from the file's header."""
    with _opened(path, str(path)) as image:
        on_its_side = exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def images_under(folder: Path, by_number: bool = False) -> list[Path]:
    """The images in a folder and its subfolders, in order, without hidden ones.

    With `by_number`, as for the frames of a recording, 9.png comes before 10.png.
    """
    paths = [path for path in files_under(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    return natsorted(paths, alg=ns.PATH | ns.FLOAT) if by_number else paths


def resized(pixels: Pixels, scale: float) -> Pixels:
    """Scaled without aliasing down to an eighth, and never to less than one pixel."""
    return _resized_to(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))


def _resized_to(pixels: Pixels, height: int, width: int) -> Pixels:
    # Linear reading skips pixels below half size, and area averaging is quick only when halving.
    for factor in (4, 2, 1):
        if factor == 1 or factor * max(height, width) < max(pixels.shape[:2]):
            pixels = cv2.resize(pixels, (factor * width, factor * height))
    return pixels


def network_input(
    rgb: Pixels, long_side: int, squeeze: float = 0.0
) -> tuple[Pixels, tuple[int, int]]:
    """The image scaled and padded to multiples of 32, and its (height, width) before padding.

    A side is squeezed by up to the share `squeeze`, if it then needs no padding.
    """
    sides = (max(1, round(side * long_side / max(rgb.shape[:2]))) for side in rgb.shape[:2])
    height, width = (side - side % 32 if side % 32 <= squeeze * side else side for side in sides)
    small = _resized_to(rgb, height, width)
    padded = cv2.copyMakeBorder(small, 0, -height % 32, 0, -width % 32, cv2.BORDER_REPLICATE)
    return padded, (height, width)


@contextmanager
def _opened(file: Path | BinaryIO, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            _check_size(name, image.height, image.width)
            yield image
    except SurehandError:
        raise
    except FileNotFoundError as error:
        raise SurehandError(f"{name}: no such file. Check the path.") from error
    except UnidentifiedImageError as error:
        empty = isinstance(file, Path) and file.stat().st_size == 0
        problem = "the file is empty" if empty else "not a known kind of image"
        raise SurehandError(f"{name}: {problem}. Give a JPEG, PNG or WebP file.") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SurehandError(f"{name}: cannot be read ({error}). Copy or save it again.") from error


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise SurehandError(
            f"{name} is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Scale it down."
        )


def _to_rgb(image: Image.Image, exif: bool) -> Pixels:
    if exif:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what is hidden there is arbitrary; viewers show white
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
