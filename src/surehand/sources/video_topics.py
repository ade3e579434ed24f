"""Topics whose messages are the packets of an H.264 or H.265 video, one for each frame."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from surehand.errors import SurehandError
from surehand.sources.videos import Video

# The parameter sets that come with a keyframe. Nothing before the first of them can be decoded.
KEYFRAME = {
    "h264": re.compile(rb"\x00\x00\x01[\x27\x47\x67]"),
    "hevc": re.compile(rb"\x00\x00\x01\x40\x01"),
}


def decoded_packets(
    messages: Iterable[tuple[Any, float]], codec: str, topic: str
) -> Iterator[tuple[Any, float]]:
    """The same messages and bag times, but as rgb8 images."""
    with TemporaryDirectory(prefix="surehand-") as scratch:
        path, headers = Path(scratch, f"topic.{codec}"), []
        usable = dropwhile(lambda each: not KEYFRAME[codec].search(bytes(each[0].data)), messages)
        with path.open("wb") as file:
            for message, arrival in usable:
                file.write(message.data)
                headers.append((message.header, arrival))
        if not headers:
            raise SurehandError(f"{topic} is {codec} video without a keyframe. Record for longer.")
        for (header, arrival), frame in zip(headers, Video(path).frames(), strict=False):
            height, width = frame.rgb.shape[:2]
            layout = {"height": height, "width": width, "step": 3 * width, "is_bigendian": False}
            data = frame.rgb.ravel()
            yield SimpleNamespace(header=header, encoding="rgb8", data=data, **layout), arrival
