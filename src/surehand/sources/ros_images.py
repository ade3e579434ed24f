"""sensor_msgs Image and CompressedImage as arrays. Messages may be rclpy's or rosbags'."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.structures.camera import Intrinsics
from surehand.utils.arrays import Pixels
from surehand.utils.images import decode_image, read_image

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
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "8uc1": ("u1", *LAYOUTS["mono"]),
    "8uc3": ("u1", *LAYOUTS["bgr"]),
}
DEPTH = {"16uc1": "u2", "32fc1": "f4"}
PNG_START = b"\x89PNG"


def seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def encoding_of(message: Any) -> str:
    """A compressed image's format may be "jpeg", or a compound such as "rgb8; jpeg compressed"."""
    return (message.format if _is_compressed(message) else message.encoding).split(";")[0].strip()


def is_depth(message: Any) -> bool:
    return encoding_of(message).lower() in DEPTH or "compressedDepth" in getattr(
        message, "format", ""
    )


def check_encoding(message: Any, topic: str) -> None:
    encoding = encoding_of(message)
    if is_depth(message):
        raise SurehandError(
            f"{topic} holds depth ({encoding}), not a camera image. Choose the colour topic."
        )
    if not _is_compressed(message) and encoding.lower() not in COLOUR:
        raise SurehandError(
            f"{topic} has the unknown encoding {encoding!r}. Use one of: {', '.join(COLOUR)}."
        )


def to_rgb(message: Any, topic: str) -> Pixels:
    check_encoding(message, topic)
    encoding = encoding_of(message)
    if _is_compressed(message):
        rgb = decode_image(io.BytesIO(message.data), topic)
        pattern = encoding.removeprefix("bayer_")[:4]
        return cv2.cvtColor(rgb[..., 0].copy(), BAYER[pattern]) if pattern in BAYER else rgb
    kind, channels, conversion = COLOUR[encoding.lower()]
    pixels = _unpacked(message, kind, channels, topic)
    if channels == 2 and message.width % 2:
        raise SurehandError(f"{topic} is {encoding}, which needs an even width.")
    if kind == "u2":  # a fixed scale, since scaling each frame would erase its brightness
        pixels = (pixels >> 8).astype(np.uint8)
    return read_image(pixels if conversion is None else cv2.cvtColor(pixels, conversion))


def to_depth(message: Any, topic: str) -> NDArray[Any]:
    """(H, W) uint16 millimetres, or float32 metres."""
    encoding = encoding_of(message)
    if not _is_compressed(message) and encoding.lower() in DEPTH:
        return _unpacked(message, DEPTH[encoding.lower()], 1, topic)[..., 0]
    data = bytes(message.data)
    if encoding.lower() == "16uc1" and PNG_START in data[:32]:  # a short header may come first
        png = np.frombuffer(data, np.uint8, offset=data.index(PNG_START))
        if (depth := cv2.imdecode(png, cv2.IMREAD_UNCHANGED)) is not None and depth.itemsize == 2:
            return depth
    raise SurehandError(
        f"{topic} has the encoding {encoding!r}. Depth must be 16UC1, raw or PNG, or raw 32FC1."
    )


def to_intrinsics(info: Any, image_size: tuple[int, ...]) -> Intrinsics:
    """From a CameraInfo: the rectified image's projection if it has one, else its camera matrix."""
    if info.width and (info.height, info.width) != image_size:
        raise SurehandError(
            f"The camera info is for {info.width}x{info.height} pixels, and the image has "
            f"{image_size[1]}x{image_size[0]}. Choose the camera info of that image."
        )
    k, p = (info.k, info.p) if hasattr(info, "k") else (info.K, info.P)  # ROS 1 has capitals
    values = [p[i] for i in (0, 5, 2, 6)] if p[0] > 0 else [k[i] for i in (0, 4, 2, 5)]
    return Intrinsics(*map(float, values))


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _unpacked(message: Any, kind: str, channels: int, topic: str) -> NDArray[Any]:
    """(H, W, channels), without the padding of rows, and in this machine's byte order."""
    values, data = np.dtype((">" if message.is_bigendian else "<") + kind), memoryview(message.data)
    row = message.width * channels * values.itemsize
    if not 0 < row <= message.step or not 0 < message.height * message.step <= data.nbytes:
        raise SurehandError(
            f"{topic} has {data.nbytes} bytes, which is no {message.width}x{message.height} "
            f"{message.encoding} image with a step of {message.step}. Check its publisher."
        )
    shape = (message.height, message.width, channels)
    strides = (message.step, channels * values.itemsize, values.itemsize)
    return np.ascontiguousarray(np.ndarray(shape, values, data, strides=strides), kind)
