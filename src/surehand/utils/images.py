"""The one place where files, PIL images and arrays become upright RGB arrays."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
import PIL.AvifImagePlugin  # noqa: F401  Ahead of HEIF, which would claim some AVIF files.
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from surehand.errors import SurehandError, briefly
from surehand.utils.arrays import Pixels
from surehand.utils.files import MAX_TEXT_BYTES, files_under, in_frame_order, name_files, read_bytes
from surehand.utils.levels import Levels
from surehand.utils.outputs import PICTURE

log = logging.getLogger(__name__)
register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

ImageSource = Pixels | Image.Image | str | os.PathLike[str]

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif", ".avif", ".webp"),
    *(".png", ".gif", ".bmp", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".pnm"),
}
MAX_PIXELS = 80_000_000
TIFF_STARTS = (b"II*\0", b"MM\0*")


class Page(NamedTuple):
    """One of the images in a file."""

    rgb: Pixels
    total: int  # how many the file holds
    duration: float | None  # seconds for which an animation shows it


def read_image(source: ImageSource, exif: bool = True) -> Pixels:
    """A uint8 (H, W, 3) RGB array. With `exif`, a photo is turned as its EXIF tag says."""
    if isinstance(source, str | os.PathLike):
        return decode_image(Path(source), os.fspath(source), exif)
    if isinstance(source, Image.Image):
        _check_size("The image", source.height, source.width)
        return read_image(_to_rgb(source, "The image", exif, Levels()))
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


def decode_image(
    file: Path | BinaryIO, name: str, exif: bool = True, levels: Levels | None = None
) -> Pixels:
    """The main image of a file, whose format is told from its bytes. `name` is for messages."""
    with _opened(file, name) as image:
        if (count := len(_page_numbers(image))) > 1:
            log.warning("%s holds %d images, and only one of them is used here.", name, count)
        return _decoded(image, file, name, exif, levels or Levels())


def read_pages(path: Path, exif: bool = True, levels: Levels | None = None) -> Iterator[Page]:
    """Each image of a file: the pages of a TIFF, the frames of an animation, or the one photo."""
    with _opened(path, str(path)) as image:
        numbers, levels = _page_numbers(image), levels or Levels()
        # Their decoders skip zeros, which an interrupted copy leaves and compressed data never has.
        if image.format in ("GIF", "WEBP") and bytes(1024) in read_bytes(path, MAX_TEXT_BYTES):
            log.warning("%s is damaged: part of it is blank, so frames may be missing.", path)
        for number in numbers:
            image.seek(number)
            _check_size(str(path), image.height, image.width)
            rgb, shown = _decoded(image, path, str(path), exif, levels), image.info.get("duration")
            yield Page(rgb, len(numbers), shown / 1000 if shown and len(numbers) > 1 else None)


def fit_levels(levels: Levels, path: Path) -> None:
    """Shows `levels` a file's values, if they have more than 8 bits."""
    with _opened(path, str(path)) as image:
        for number in _page_numbers(image) if image.format == "TIFF" else [image.tell()]:
            image.seek(number)
            if _is_deep_colour(image):
                levels.fit(_deep_values(path, number)[..., :3], str(path))
            elif _is_deep_grey(image):
                levels.fit(np.asarray(image), str(path))


def read_depth(path: Path, exif: bool = True) -> NDArray[Any]:
    """(H, W) uint16 or float32, in the file's own unit, from a PNG, a TIFF or a NumPy file."""
    if path.suffix.lower() == ".npy":
        with _reading(path, str(path)):
            depth = np.squeeze(np.load(path, mmap_mode="r", allow_pickle=False))
    else:
        with _opened(path, str(path)) as image:
            depth = np.asarray(ImageOps.exif_transpose(image) if exif else image)
    if depth.ndim != 2 or depth.itemsize < 2 or depth.dtype.kind not in "iuf" or not depth.size:
        raise SurehandError(f"{path} is no depth image. Give a 16-bit PNG or a float TIFF.")
    _check_size(str(path), *depth.shape)
    return depth_array(depth, str(path))


def depth_array(values: NDArray[Any], name: str) -> NDArray[Any]:
    """As float32 or uint16. A negative integer marks a hole, as 0 does."""
    if values.dtype.kind == "f":
        return np.asarray(values, np.float32)
    if values.itemsize > 2 and (high := values.max()) > 65535:
        raise SurehandError(
            f"{name} has depth up to {high}, past the range of 16 bits. Give it as float metres."
        )
    return np.asarray(values.clip(0) if values.dtype.kind == "i" else values, np.uint16)


def image_size(file: Path | BinaryIO, exif: bool = True) -> tuple[int, int]:
    """The (height, width) that `read_image` would give, from the file's header."""
    with _opened(file, str(file) if isinstance(file, Path) else "The image") as image:
        turns = exif and image.format != "TIFF"  # Pillow turns a TIFF by itself
        on_its_side = turns and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def is_photo(path: Path) -> bool:
    """Whether it is named as an image, and is not one of the pictures that surehand draws."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not PICTURE.marks(path)


def images_under(folder: Path, by_number: bool = False) -> list[Path]:
    """The photos in a folder and its subfolders, in order, without hidden ones.

    With `by_number`, as for the frames of a recording, 9.png comes before 10.png.
    """
    paths = list(filter(is_photo, files_under(folder)))
    return in_frame_order(paths) if by_number else paths


def photos_under(folder: Path, by_number: bool = False) -> list[Path]:
    """The same, for a folder that should hold only photos: a warning names the other files."""
    photos, others = list[Path](), list[Path]()
    for path in files_under(folder):
        (photos if is_photo(path) else others).append(path)
    report_passed_over(folder, others)
    return in_frame_order(photos) if by_number else photos


def report_passed_over(folder: Path, paths: list[Path]) -> None:
    """Names files under `folder` that `is_photo` has turned down."""
    own = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    others = [path for path in paths if path.suffix.lower() not in IMAGE_SUFFIXES]
    for what, files in (("surehand's own pictures", own), ("what is no photo", others)):
        if files:
            log.warning("Passed over %s in %s: %s.", what, folder, name_files(files, folder))


def resized(pixels: Pixels, scale: float) -> Pixels:
    """Scaled without aliasing down to an eighth, and never to less than one pixel."""
    return resized_to(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))


def resized_to(pixels: Pixels, height: int, width: int) -> Pixels:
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
    small = resized_to(rgb, height, width)
    padded = cv2.copyMakeBorder(small, 0, -height % 32, 0, -width % 32, cv2.BORDER_REPLICATE)
    return padded, (height, width)


@contextmanager
def _reading(file: Path | BinaryIO, name: str) -> Iterator[None]:
    try:
        yield
    except SurehandError:
        raise
    except FileNotFoundError as error:
        raise SurehandError(f"{name}: no such file. Check the path.") from error
    except UnidentifiedImageError as error:
        raise SurehandError(f"{name}: {_why_unknown(file)}") from error
    except Exception as error:  # decoders report damage as almost any error
        if isinstance(error, MemoryError):
            raise
        cause = getattr(error, "strerror", None) or briefly(error)
        raise SurehandError(f"{name}: cannot be read ({cause}). Copy or save it again.") from error


@contextmanager
def _opened(file: Path | BinaryIO, name: str) -> Iterator[Image.Image]:
    with _reading(file, name), Image.open(file) as image:
        _check_size(name, image.height, image.width)
        yield image


def _why_unknown(file: Path | BinaryIO) -> str:
    start = b"?"
    if isinstance(file, Path):
        with file.open("rb") as opened:
            start = opened.read(4)
    if start in TIFF_STARTS:
        return (
            "a TIFF that is damaged, or whose values have a type and range that cannot be read, "
            "such as colour in floats. Save it with 8 or 16 bits."
        )
    problem = "damaged, or not a known kind of image" if start else "the file is empty"
    return f"{problem}. Give a JPEG, PNG, HEIC, AVIF, WebP or TIFF file."


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise SurehandError(
            f"{name} is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels. "
            "Scale it down."
        )


def _page_numbers(image: Any) -> list[int]:
    # A JPEG's further images are previews, gain maps or depth.
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return [image.tell()]
    numbers = list(range(image.n_frames))
    if image.format == "TIFF":
        for number in reversed(numbers[1:]):
            image.seek(number)
            if image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101:  # a preview, or a mask
                del numbers[number]
        image.seek(0)
    return numbers


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _is_deep_colour(image: Any) -> bool:
    """Of these, Pillow keeps only the high byte, which is all but empty in a 12-bit image."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF", "PPM"):
        return False
    return any(";16" in str(tile.args) or "65535" in str(tile.args) for tile in image.tile[:1])


def _deep_values(file: Path | BinaryIO, page: int) -> NDArray[Any]:
    """(H, W, 3 or 4), in the order of RGBA."""
    if isinstance(file, Path):
        content = read_bytes(file, MAX_TEXT_BYTES)
    else:
        file.seek(0)
        content = file.read()
    whole = cv2.IMREAD_UNCHANGED
    found, pages = cv2.imdecodemulti(
        np.frombuffer(content, np.uint8), whole, None, (page, page + 1)
    )
    if not found:
        raise ValueError("it is cut short")
    return pages[0][..., [2, 1, 0, 3][: pages[0].shape[2]]]


def _decoded(
    image: Image.Image, file: Path | BinaryIO, name: str, exif: bool, levels: Levels
) -> Pixels:
    if _is_deep_colour(image):
        values, notes = _deep_values(file, image.tell()), image.info
        image = Image.fromarray(levels.to_uint8(values[..., :3], name))
        image.info = {key: notes[key] for key in notes.keys() & {"exif"}}
        if values.shape[2] == 4:
            image.putalpha(Image.fromarray(Levels().to_uint8(values[..., 3], name)))
    return _to_rgb(image, name, exif, levels)


def _to_rgb(image: Image.Image, name: str, exif: bool, levels: Levels) -> Pixels:
    image.load()  # which turns a TIFF, and may find the EXIF block at the end of a PNG
    if exif and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if _is_deep_grey(image):  # Pillow would clip it instead of scaling
        image = Image.fromarray(levels.to_uint8(np.asarray(image), name))
    if image.has_transparency_data:  # what is hidden there is arbitrary; viewers show white
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
