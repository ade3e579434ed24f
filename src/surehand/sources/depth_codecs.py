"""The compressed forms of depth that ROS's image_transport writes."""

import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.utils.images import MAX_PIXELS

HEADER = struct.Struct("<iff")  # compressedDepth's: a format, and two terms of its inverse depth
PNG_START = b"\x89PNG"


def decode_depth(data: bytes, format_name: str) -> NDArray[Any]:
    """(H, W) uint16 as the camera gave it, or float32 with NaN in holes. Raises ValueError."""
    is_rvl = format_name.endswith("rvl")
    has_header = is_rvl or data[HEADER.size :].startswith(PNG_START)
    body = data[HEADER.size :] if has_header else data
    if not body:
        raise ValueError("it is empty")
    values = _rvl(body) if is_rvl else cv2.imdecode(np.frombuffer(body, "u1"), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("it is damaged, or in an unknown format")
    if values.ndim != 2 or values.itemsize < 2:
        raise ValueError("it was compressed to 8 bits; record compressedDepth instead")
    if not format_name.lower().startswith("32f") or values.dtype.kind == "f":
        return values
    if not has_header:
        raise ValueError("it lacks the header that gives its scale")
    _, factor, offset = HEADER.unpack_from(data)
    return factor / (np.where(values, values, np.nan).astype("f4") - offset)


def _rvl(data: bytes) -> NDArray[Any]:
    """Wilson's RVL: runs of holes alternate with runs of differences between neighbours."""
    width, height = np.frombuffer(data, "<u4", 2).tolist()
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"it claims to be {width}x{height}")
    # Numbers take 3 bits from each nibble, lowest first, and a fourth bit says that more follow.
    octets = np.frombuffer(data, "<u4", offset=8).astype(">u4").view("u1")
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    starts = np.flatnonzero(np.append(True, nibbles[:-1] < 8))
    places = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
    numbers = np.add.reduceat((nibbles & 7).astype(np.int64) << 3 * places, starts)

    runs, is_difference, at, pixels = [], np.ones(len(numbers), bool), 0, 0
    while pixels < width * height and at + 2 <= len(numbers):
        holes, readings = numbers[at : at + 2].tolist()
        is_difference[at : at + 2] = False
        runs += [holes, readings]
        at, pixels = at + 2 + readings, pixels + holes + readings
    if pixels != width * height or at > len(numbers) or min(runs) < 0:
        raise ValueError("it is cut short")
    zigzag = numbers[:at][is_difference[:at]]
    depth = np.zeros(width * height, np.uint16)
    depth[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum(zigzag >> 1 ^ -(zigzag & 1))
    return depth.reshape(height, width)
