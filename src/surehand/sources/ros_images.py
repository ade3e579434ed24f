"""sensor_msgs Image and CompressedImage as arrays. Messages may be rclpy's or a bag's."""

import io
import struct
import zlib
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError, briefly, needs_extra
from surehand.sources.depth_codecs import decode_depth
from surehand.utils.arrays import Pixels
from surehand.utils.images import MAX_PIXELS, decode_image, depth_array, read_image
from surehand.utils.levels import Levels

# OpenCV names a Bayer pattern by its second row, so each name is the reverse of the usual one.
BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
LAYOUTS = {  # channels, and the conversion to RGB
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in BAYER.items()},
}
# For each encoding: the type of a value, the channels and the conversion.
COLOUR = {
    **{f"{name}{8 * n}": (f"u{n}", *layout) for name, layout in LAYOUTS.items() for n in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv", "yuy2"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "8uc1": ("u1", *LAYOUTS["mono"]),
    **{  # OpenCV's own names, so in its order
        f"{name}c{channels}": (kind, *LAYOUTS[layout])
        for name, kind in (("8u", "u1"), ("16u", "u2"), ("32f", "f4"))
        for channels, layout in ((3, "bgr"), (4, "bgra"))
    },
}
PLANAR = {  # a plane of brightness, and then the colours
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "nv24": cv2.COLOR_YUV2RGB_YUY2,
    **dict.fromkeys(("i420", "yuv420"), cv2.COLOR_YUV2RGB_I420),
    "yv12": cv2.COLOR_YUV2RGB_YV12,
}
JPEG = ("mjpg", "mjpeg", "jpeg")  # some drivers put these into a plain Image
VIDEO = {"h264": "h264", "h265": "hevc", "hevc": "hevc"}
DEPTH = {
    **dict.fromkeys(("16uc1", "16uc", "z16", "depth16", "coord3d_c16"), "u2"),
    **dict.fromkeys(("32fc1", "32fc", "coord3d_c32f"), "f4"),
    "16sc1": "i2",
    "32sc1": "i4",
    "64fc1": "f8",
}
GREY_OR_DEPTH = {"mono16": "u2", "y16": "u2", "gray16": "u2"}  # only the topic tells which
COLOUR |= dict.fromkeys(GREY_OR_DEPTH, COLOUR["mono16"])
ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, byte order, step, the encoding's length


def seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def encoding_of(message: Any) -> str:
    """A compressed image's format may be "jpeg", or a compound such as "rgb8; jpeg compressed"."""
    return (message.format if _is_compressed(message) else message.encoding).split(";")[0].strip()


def video_codec(message: Any) -> str | None:
    """FFmpeg's name for the codec, if the message is one packet of a video."""
    return VIDEO.get(_key(message))


def is_depth(message: Any, topic: str) -> bool:
    key = _key(_unwrapped(message, topic))
    return (
        key in DEPTH
        or (key in GREY_OR_DEPTH and "depth" in topic.lower())
        or "compressedDepth" in getattr(message, "format", "")
    )


def check_encoding(message: Any, topic: str) -> None:
    """Raises unless the message is a camera image."""
    message = _unwrapped(message, topic)
    encoding, known = encoding_of(message), (*COLOUR, *PLANAR, *JPEG)
    if is_depth(message, topic):
        raise SurehandError(
            f"{topic} holds depth ({encoding}), not a camera image. Choose the colour topic."
        )
    if not _is_compressed(message) and _key(message) not in (*known, *VIDEO):
        raise SurehandError(
            f"{topic} has the unknown encoding {encoding!r}. Use one of: {', '.join(known)}."
        )


def to_rgb(message: Any, topic: str, levels: Levels | None = None) -> Pixels:
    """uint8 (H, W, 3) RGB.

    Keep one `levels` for a camera that may put 10 or 12 bits into 16. Without it, 65535 is white.
    """
    message = _unwrapped(message, topic)
    check_encoding(message, topic)
    key = _key(message)
    levels = levels or Levels(0 if key.startswith("32f") else 65535)
    if key in VIDEO:
        raise SurehandError(
            f"{topic} is {key} video, which is read only from bags. Republish it as images."
        )
    if _is_compressed(message) or key in JPEG:
        rgb = decode_image(io.BytesIO(message.data), topic, levels=levels)
        pattern = key.removeprefix("bayer_")[:4]
        return cv2.cvtColor(rgb[..., 0].copy(), BAYER[pattern]) if pattern in BAYER else rgb
    if key in PLANAR:
        return read_image(cv2.cvtColor(_planes(message, key, topic), PLANAR[key]))
    kind, channels, conversion = COLOUR[key]
    pixels = _unpacked(message, kind, channels, topic)
    if channels == 2 and message.width % 2:
        raise SurehandError(f"{topic} is {message.encoding}, which needs an even width.")
    if channels == 4 and kind != "u1":  # alpha has a range of its own
        pixels, conversion = pixels[..., :3], LAYOUTS["rgb" if key == "rgba16" else "bgr"][1]
    pixels = levels.to_uint8(pixels, topic)
    return read_image(pixels if conversion is None else cv2.cvtColor(pixels, conversion))


def fit_levels(levels: Levels, message: Any, topic: str) -> None:
    """Shows `levels` a message's values, if they have more than 8 bits."""
    own = Levels()
    to_rgb(message, topic, own)
    levels.white = max(levels.white, own.white)


def to_depth(message: Any, topic: str) -> NDArray[Any]:
    """(H, W) uint16 or float32. By ROS's convention, these are millimetres and metres."""
    message = _unwrapped(message, topic)
    if _is_compressed(message):
        try:
            return depth_array(decode_depth(bytes(message.data), message.format), topic)
        except (ValueError, IndexError, cv2.error) as error:
            raise SurehandError(
                f"{topic} ({message.format}) cannot be read as depth: {briefly(error)}."
            ) from error
    if (kind := (DEPTH | GREY_OR_DEPTH).get(_key(message))) is None:
        raise SurehandError(
            f"{topic} has the encoding {message.encoding!r}, which is not depth. "
            "Choose a topic with 16UC1, mono16 or 32FC1."
        )
    return depth_array(_unpacked(message, kind, 1, topic)[..., 0], topic)


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _key(message: Any) -> str:
    return encoding_of(message).lower().removeprefix("type_")


def _unwrapped(message: Any, topic: str) -> Any:
    """The Image inside a message of the `zstd` transport, or else the message itself."""
    if getattr(message, "format", None) != "zstd":
        return message
    with needs_extra("The zstd transport", "bags"):
        import zstandard
    data = bytes(message.data)
    try:
        height, width, is_bigendian, step, length = ZSTD_HEADER.unpack_from(data)
        end, most = ZSTD_HEADER.size + length, min(3 * height * step + 1, 8 * MAX_PIXELS)
        encoding = data[ZSTD_HEADER.size : end].decode()
        if data[end:].startswith(zstandard.FRAME_HEADER):
            pixels = zstandard.ZstdDecompressor().stream_reader(data[end:]).read(most)
        else:  # its first releases used zlib, in spite of the name
            pixels = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data[end:], most)
    except (struct.error, ValueError, zlib.error, zstandard.ZstdError) as error:
        raise SurehandError(f"{topic} cannot be unpacked ({briefly(error)}).") from error
    layout = {"height": height, "width": width, "step": step, "is_bigendian": is_bigendian}
    return SimpleNamespace(**layout, encoding=encoding, data=pixels)


def _planes(message: Any, key: str, topic: str) -> Pixels:
    """A planar YUV image without the padding of its rows, as `cvtColor` takes it."""
    data, (height, width) = np.frombuffer(message.data, "u1"), (message.height, message.width)
    rows = 3 * height if key == "nv24" else height * 3 // 2
    # Some drivers give the whole size over the height as the step, and not the length of a row.
    step = len(data) // max(rows, 1) if len(data) == message.step * height else message.step
    if height % 2 or width % 2 or not 0 < width <= step or not 0 < rows * step <= len(data):
        raise _wrong_size(message, topic)
    brightness = data[: height * step].reshape(height, step)[:, :width]
    colours = data[height * step : rows * step]
    if key == "nv24":  # OpenCV takes one pair of colours for two pixels
        pairs = colours.reshape(height, -1, 4)[:, : width // 2, :2]
        return np.dstack([brightness, pairs.reshape(height, width)])
    split = 1 if key.startswith("nv") else 2  # separate planes have rows of half the length
    colours = colours.reshape(-1, step // split)[:, : width // split]
    return np.vstack([brightness, colours.reshape(-1, width)])


def _wrong_size(message: Any, topic: str) -> SurehandError:
    return SurehandError(
        f"{topic} has {len(message.data)} bytes, which is no {message.width}x{message.height} "
        f"{message.encoding} image with a step of {message.step}. Check its publisher."
    )


def _unpacked(message: Any, kind: str, channels: int, topic: str) -> NDArray[Any]:
    """(H, W, channels), without the padding of rows, and in this machine's byte order."""
    values, data = np.dtype((">" if message.is_bigendian else "<") + kind), memoryview(message.data)
    row = message.width * channels * values.itemsize
    if not 0 < row <= message.step or not 0 < message.height * message.step <= data.nbytes:
        raise _wrong_size(message, topic)
    shape = (message.height, message.width, channels)
    strides = (message.step, channels * values.itemsize, values.itemsize)
    return np.ascontiguousarray(np.ndarray(shape, values, data, strides=strides), kind)
