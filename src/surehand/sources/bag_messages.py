"""Decoding a bag's messages. Foxglove's come out with the fields of their sensor_msgs twins."""

from collections.abc import Callable
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from surehand.errors import SurehandError
from surehand.sources.salvage import MAX_RECORD_BYTES, Channel

ZSTD_START = b"\x28\xb5\x2f\xfd"
FOXGLOVE_FIELDS = {  # after `timestamp` and `frame_id`
    "CompressedImage": "uint8[] data, string format",
    "CompressedVideo": "uint8[] data, string format",
    "RawImage": "uint32 width, uint32 height, string encoding, uint32 step, uint8[] data",
    "CameraCalibration": "uint32 width, uint32 height, string distortion_model, "
    "float64[] d, float64[9] k, float64[9] r, float64[12] p",
}
WHOLE_SENSOR = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False)


def type_name(channel: Channel) -> str:
    """As ROS 2 spells it, from sensor_msgs/Image or foxglove.RawImage too."""
    name = channel.kind.replace("foxglove.", "foxglove_msgs/")
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


@lru_cache(64)
def decoder(channel: Channel) -> Callable[[bytes], Any]:
    """The function that turns a channel's bytes into messages."""
    kind = type_name(channel)
    if channel.encoding == "protobuf":
        decode = _protobuf_decoder(channel)
    elif channel.encoding in ("cdr", "ros1"):
        decode = _ros_decoder(kind, channel.encoding == "ros1")
    else:
        raise SurehandError(
            f"{channel.topic} is encoded as {channel.encoding}. Record it as cdr, ros1 or protobuf."
        )
    package, _, name = kind.partition("/msg/")
    if package == "foxglove_msgs":
        return lambda content: _as_sensor_message(decode(content), name)
    return decode


@cache
def _types(ros1: bool) -> Any:
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, fields in FOXGLOVE_FIELDS.items():
        lines = ["builtin_interfaces/Time timestamp", "string frame_id", *fields.split(", ")]
        types.register(get_types_from_msg("\n".join(lines), f"foxglove_msgs/msg/{name}"))
    return types


def _ros_decoder(kind: str, ros1: bool) -> Callable[[bytes], Any]:
    types = _types(ros1)
    if ros1:
        # This accepts the fields that RealSense's and Orbbec's recorders add at a message's end.
        definition = types.get_msgdef(kind)
        return lambda content: definition.deserialize_ros1(content, 0, definition.cls, types)[0]

    def decode(content: bytes) -> Any:
        if content[:4] == ZSTD_START:  # rosbag2 can compress each message by itself
            content = zstandard.decompress(content, MAX_RECORD_BYTES)
        return types.deserialize_cdr(content, kind)

    return decode


def _protobuf_decoder(channel: Channel) -> Any:
    from mcap.records import Schema
    from mcap_protobuf.decoder import DecoderFactory

    schema = Schema(id=1, name=channel.kind, encoding="protobuf", data=channel.schema)
    return DecoderFactory().decoder_for("protobuf", schema)


def _as_sensor_message(message: Any, name: str) -> Any:
    stamp = message.timestamp
    if hasattr(stamp, "nanos"):
        stamp = SimpleNamespace(sec=stamp.seconds, nanosec=stamp.nanos)
    fields = [field.split()[1] for field in FOXGLOVE_FIELDS[name].split(", ")]
    return SimpleNamespace(
        header=SimpleNamespace(stamp=stamp, frame_id=message.frame_id),
        **{f: getattr(message, f if hasattr(message, f) else f.upper()) for f in fields},
        is_bigendian=False,
        binning_x=0,
        binning_y=0,
        roi=WHOLE_SENSOR,
    )
