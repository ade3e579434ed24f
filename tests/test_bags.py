"""Bags as recorders and interruptions leave them, and the messages that drivers put into them."""

import shutil
import sqlite3
import struct
import zlib
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import zstandard
from bag_writing import BagWriter
from google.protobuf import descriptor_pb2, timestamp_pb2
from mcap.writer import Writer as McapWriter
from media_helpers import CARD, MEDIA, shows, warnings_reach_the_test  # noqa: F401
from rosbags.rosbag2 import CompressionFormat, CompressionMode
from rosbags.typesys import get_types_from_msg

from surehand import SurehandError, Topics, open_source
from surehand.sources import bag_files
from surehand.sources.motion_log import MotionLog, Reading
from surehand.sources.ros_images import to_depth, to_rgb

NOISE = np.random.default_rng(0).integers(256, size=(30, 60, 80, 3), dtype=np.uint8)


def record(path, kind, numbers=range(30), mode=None):
    bag = BagWriter(path, kind)
    if mode:
        bag.writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with bag:
        for number in numbers:
            bag.image("/camera", NOISE[number], 1 + number)
    return bag


def numbers(path):
    frames = list(open_source(path))
    assert all((frame.rgb == NOISE[int(frame.time) - 1]).all() for frame in frames)
    return [int(frame.time) - 1 for frame in frames]


@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_splits_that_were_being_compressed_give_every_frame_once(tmp_path, kind, monkeypatch):
    (run := tmp_path / "run #1?").mkdir()
    for split, name in enumerate(("run_8", "run_9", "run_10")):
        content = record(
            tmp_path / name, kind, range(10 * split, 10 * split + 10)
        ).file.read_bytes()
        if split > 0:
            (run / f"{name}.{kind}").write_bytes(content)
        if split < 2:
            (run / f"{name}.{kind}.zstd").write_bytes(
                zstandard.compress(content)[: 99 if split else None]
            )
    unpacked, real = [], zstandard.ZstdDecompressor
    monkeypatch.setattr(
        bag_files.zstandard, "ZstdDecompressor", lambda: unpacked.append(1) or real()
    )
    assert numbers(run) == list(range(30)) and len(unpacked) == 1
    assert numbers(run / f"run_8.{kind}.zstd") == list(range(10))


@pytest.mark.parametrize("mode", ["MESSAGE", "FILE"])
@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_compression_is_told_without_metadata(tmp_path, kind, mode, caplog):
    bag = record(tmp_path / "run", kind, mode=mode)
    assert numbers(bag.path / "metadata.yaml") == list(range(30))
    (bag.path / "metadata.yaml").unlink()
    assert numbers(bag.path) == list(range(30)) and not caplog.text


def test_frames_in_the_write_ahead_log_are_read_and_the_bag_is_untouched(tmp_path):
    bag, rest = (
        record(tmp_path / "run", "db3", range(10)),
        record(tmp_path / "b", "db3", range(10, 30)),
    )
    with closing(sqlite3.connect(bag.file)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("ATTACH ? AS rest", [str(rest.file)])
        with database:
            database.execute(
                "INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM rest.messages"
            )
        killed = shutil.copytree(bag.path, tmp_path / "killed")
    before = {path: path.read_bytes() for path in killed.iterdir()}
    assert numbers(killed) == numbers(killed / "run.db3") == list(range(30))
    assert before == {path: path.read_bytes() for path in killed.iterdir()}


def test_metadata_that_disagrees_with_the_storage_hides_nothing(tmp_path):
    bag = record(tmp_path / "run", "db3")
    with closing(sqlite3.connect(bag.file)) as database, database:
        database.execute("UPDATE topics SET offered_qos_profiles = '- history: 3'")
    assert len(numbers(bag.path)) == 30
    (bag.path / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  version: [")
    assert len(numbers(bag.path)) == 30


def test_a_missing_split_is_named_and_its_frames_counted(tmp_path, caplog):
    bag = record(tmp_path / "run_0", "mcap", range(10))
    text = (bag.path / "metadata.yaml").read_text().replace("count: 10", "count: 25")
    (bag.path / "metadata.yaml").write_text(
        text.replace("- run_0.mcap", "- run_0.mcap\n  - run_1.mcap")
    )
    shutil.copy(bag.file, bag.path / "recovered.mcap")
    assert len(numbers(bag.path)) == 10
    assert all(s in caplog.text for s in ("run_1.mcap", "lost 15 of its 25", "recovered.mcap"))
    (bag.path / "metadata.yaml").unlink()
    with pytest.raises(SurehandError, match="several recordings"):
        open_source(bag.path)


def test_damage_in_one_split_spares_the_next(tmp_path, caplog):
    first, second = (
        record(tmp_path / f"run_{n}", "mcap", range(15 * n, 15 * n + 15)) for n in (0, 1)
    )
    first.file.write_bytes(first.file.read_bytes()[:100_000])
    shutil.copy(second.file, first.path)
    assert numbers(first.path) == [*range(6), *range(15, 30)] and "damaged" in caplog.text


def test_an_unfinished_ros1_bag_and_a_vendors_extra_fields_are_read(tmp_path):
    with BagWriter(tmp_path / "run", "bag") as bag:
        write = bag.writer.write
        bag.writer.write = lambda link, time, data: write(link, time, bytes(data) + bytes(4))
        bag.image("/camera", NOISE[0], 1)
    assert numbers(bag.path.rename(tmp_path / "run.bag.active")) == [0]


def test_twelve_bit_frames_keep_one_scale(tmp_path):
    with BagWriter(tmp_path / "run", "mcap") as bag:
        for number, level in enumerate((0, 160, 4000, 800)):
            bag.image("/camera", np.full((4, 6), level, "u2"), 1 + number, "mono16")
    assert [frame.rgb[0, 0, 0] for frame in open_source(bag.path)] == [0, 10, 250, 50]


def test_a_vendors_topics_are_told_apart(tmp_path, caplog):
    with BagWriter(tmp_path / "run", "bag") as bag:
        for time in (1, 2):
            for name in ("Color_0/image/data", "Color_0/image/data/compressed"):
                bag.image(f"/device/{name}", CARD[:4, :6].copy(), time)
        bag.image("/device/Depth_0/image/data", np.full((4, 6), 600, "u2"), 1, "mono16")
        bag.camera_info("/device/Depth_0/info/camera_info", 9, 9, 3, 2, 1)
        bag.camera_info("/device/Color_0/info/camera_info", 6, 6, 3, 2, 1)
        bag.camera_info("/device/Color_0/info/camera_info", 7, 7, 3, 2, 1.9)
    first, second = open_source(bag.path, Topics(depth="/device/Depth_0/image/data"))
    assert (first.depth == 600).all() and (first.intrinsics.fx, second.intrinsics.fx) == (6, 7)
    assert second.depth is None and "1 frames have no depth" in caplog.text


def test_distortion_binning_and_the_depths_frame_reach_the_grasps(tmp_path):
    with BagWriter(tmp_path / "run", "mcap") as bag:
        bag.image("/camera/image_raw", CARD, 1)
        bag.camera_info("/camera/camera_info", 120, 120, 64, 48, 1, -0.3, (96, 128), binning=2)
        bag.camera_info("/wrong/camera_info", 120, 120, 64, 48, 1, size=(96, 128))
        for topic, frame in (("/aligned", "camera"), ("/depth", "depth_optical")):
            bag.image(topic, np.ones((48, 64), "f4"), 1, "32FC1", frame=frame)
    [frame] = open_source(bag.path, Topics(depth="/aligned"))
    assert (frame.intrinsics.fx, frame.intrinsics.cx) == (60, 32)
    assert frame.intrinsics.distortion[0] == -0.3
    with pytest.raises(SurehandError, match="optical frame depth_optical"):
        open_source(bag.path, Topics(depth="/depth"))
    with pytest.raises(SurehandError, match="is for 128x96 pixels"):
        open_source(bag.path, Topics(depth="/aligned", camera_info="/wrong/camera_info"))


@pytest.mark.parametrize("padding", [0, 8])
@pytest.mark.parametrize("encoding", ["nv12", "NV21", "nv24", "i420"])
def test_planar_colour_is_decoded(encoding, padding):
    y, u, v = np.split(cv2.cvtColor(CARD, cv2.COLOR_RGB2YUV_I420).ravel(), [3072, 3840])
    u, v = u.reshape(24, 32), v.reshape(24, 32)
    colours = {
        "nv12": [np.dstack([u, v]).reshape(24, 64)],
        "NV21": [np.dstack([v, u]).reshape(24, 64)],
        "nv24": [np.dstack([u, v]).repeat(2, 0).repeat(2, 1).reshape(48, 128)],
        "i420": [u, v],
    }[encoding]
    planes = [
        np.pad(p, ((0, 0), (0, padding * p.shape[1] // 64))) for p in (y.reshape(48, 64), *colours)
    ]
    data = np.concatenate(planes, axis=None)
    for step in (64 + padding, len(data) // 48):
        message = SimpleNamespace(height=48, width=64, step=step, encoding=encoding, data=data)
        assert shows(to_rgb(message, "/camera"), CARD)


@pytest.mark.parametrize("compress", [zlib.compress, zstandard.compress])
def test_the_zstd_transport_is_unpacked(compress):
    data = struct.pack("<IIBII", 48, 64, 0, 192, 4) + b"rgb8" + compress(CARD.tobytes())
    assert (to_rgb(SimpleNamespace(format="zstd", data=data), "/camera") == CARD).all()


def rvl(depth):
    numbers, previous, values = [], 0, depth.ravel().tolist()
    while values:
        holes = next((i for i, value in enumerate(values) if value), len(values))
        readings = [*values[holes:], 0].index(0)
        numbers += [holes, readings]
        for value in values[holes : holes + readings]:
            numbers.append(
                2 * (value - previous) if value >= previous else 2 * (previous - value) - 1
            )
            previous = value
        del values[: holes + readings]
    digits = ""
    for number in numbers:
        *first, last = f"{number:o}"[::-1]
        digits += "".join(f"{int(digit) + 8:x}" for digit in first) + last
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *depth.shape[::-1], *words)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_compressed_depth_comes_back_in_its_unit_with_its_holes(codec):
    def decoded(encoding, values, header):
        body = rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
        message = SimpleNamespace(format=f"{encoding}; compressedDepth {codec}", data=header + body)
        with pytest.raises(SurehandError, match="cannot be read as depth"):
            to_depth(SimpleNamespace(format=message.format, data=message.data[:60]), "/depth")
        return to_depth(message, "/depth")

    random = np.random.default_rng(0)
    metres, holes = random.uniform(0.3, 2, (12, 16)), random.random((12, 16)) < 0.3
    millimetres = (metres * 1000 * ~holes).astype("u2")
    assert (decoded("16UC1", millimetres, bytes(12)) == millimetres).all()
    inverse = ((10100 / metres - 1009) * ~holes).astype("u2")
    depth = decoded("32FC1", inverse, struct.pack("<iff", 0, 10100, -1009))
    assert depth.dtype == "f4" and (np.isnan(depth) == holes).all()
    assert depth[~holes] == pytest.approx(metres[~holes], abs=1e-3)


@pytest.mark.parametrize(
    ("encoding", "dtype"), [("mono16", "u2"), ("Z16", "u2"), ("TYPE_16UC1", "u2"), ("64FC1", "f8")]
)
def test_depth_is_read_under_its_other_names(encoding, dtype):
    values = np.full((4, 6), 600, dtype)
    layout = {"height": 4, "width": 6, "step": values[0].nbytes, "is_bigendian": False}
    depth = to_depth(SimpleNamespace(**layout, encoding=encoding, data=values.tobytes()), "/d")
    assert (depth == 600).all() and depth.dtype == {"u2": "u2", "f8": "f4"}[dtype]


def write_foxglove(bag, name, fields, values, time):
    kind = f"foxglove_msgs/msg/{name}"
    definition = f"builtin_interfaces/Time timestamp\nstring frame_id\n{fields}"
    bag.store.register(get_types_from_msg(definition, kind))
    bag.write("/camera", bag.store.types[kind](bag.header(time).stamp, "camera", *values), time + 9)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_foxgloves_raw_image_is_read(tmp_path, kind):
    fields = "uint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data"
    with BagWriter(tmp_path / "run", kind) as bag:
        write_foxglove(bag, "RawImage", fields, (64, 48, "rgb8", 192, CARD.ravel()), 2.5)
    [frame] = open_source(bag.path)
    assert (frame.rgb == CARD).all() and frame.time == 2.5


@pytest.mark.parametrize(("name", "suffix", "start"), [("h264", "h264", 9), ("h265", "hevc", 70)])
def test_a_video_topic_is_read_from_its_first_keyframe(tmp_path, name, suffix, start, caplog):
    delimiter = bytes([0, 0, 0, 1, start])
    packets = (MEDIA / f"card.{suffix}").read_bytes().split(delimiter)[1:]
    with BagWriter(tmp_path / "run", "mcap") as bag:
        for number, packet in list(enumerate(packets))[1:]:
            values = np.frombuffer(delimiter + packet, "u1"), name
            write_foxglove(bag, "CompressedVideo", "uint8[] data\nstring format", values, number)
    frames = list(open_source(bag.path))
    assert [frame.time for frame in frames] == [3, 4, 5] and shows(frames[2].rgb, CARD)
    assert "lost 2 of its 5 frames" in caplog.text


@pytest.mark.parametrize("chunked", [True, False])
def test_foxgloves_protobuf_image_is_read(tmp_path, chunked):
    files = descriptor_pb2.FileDescriptorSet()
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    file = files.file.add(name="image.proto", package="foxglove", dependency=[files.file[0].name])
    fields = file.message_type.add(name="CompressedImage").field
    fields.add(name="timestamp", number=1, type_name=".google.protobuf.Timestamp")
    for number, (name, kind) in enumerate((("data", 12), ("format", 9), ("frame_id", 9)), 2):
        fields.add(name=name, number=number, type=kind)
    png = cv2.imencode(".png", CARD[..., ::-1])[1].tobytes()
    size = bytes([len(png) & 127 | 128, len(png) >> 7])
    with (tmp_path / "run.mcap").open("wb") as stream:
        writer = McapWriter(stream, use_chunking=chunked)
        writer.start()
        schema = writer.register_schema(
            "foxglove.CompressedImage", "protobuf", files.SerializeToString()
        )
        channel = writer.register_channel("/camera", "protobuf", schema)
        writer.add_message(channel, 1, b"\x0a\x02\x08\x07\x12" + size + png + b"\x1a\x03png", 1)
        writer.finish()
    [frame] = open_source(tmp_path / "run.mcap")
    assert (frame.rgb == CARD).all() and frame.time == 7


def odometry(times, x, yaw=0.0, twist=0.0):
    x, yaw, twist, _ = np.broadcast_arrays(x, yaw, twist, times)
    poses = [(a, 0, 0, 0, 0, np.sin(b / 2), np.cos(b / 2)) for a, b in zip(x, yaw, strict=True)]
    return MotionLog(map(Reading, times, times, twist, 0 * times, poses, strict=False))


def test_speed_comes_from_poses_where_the_twist_is_zero():
    times = 5 + np.arange(200) / 100
    noise = np.random.default_rng(0).normal(0, 1e-3, 200)
    wrapped = (2 * times + np.pi) % (2 * np.pi) - np.pi
    for twist in (0.0, np.nan, 0.8 * (times < 5.5)):
        log = odometry(times, 0.8 * times + noise, wrapped, twist)
        speeds = np.array([log.speeds_at(time, time) for time in times[60:190]])
        assert abs(speeds - (0.8, 2)).max() < 0.1
    assert odometry(times, 0 * times, twist=3.0).speeds_at(6, 6) == (3, 0)


def test_a_jump_of_the_pose_is_no_speed_and_one_pose_tells_none():
    times = 5 + np.arange(20) / 10
    log = odometry(times, 4.0 * (times > 6))
    assert {log.speeds_at(time, time) for time in times} == {(0, 0)}
    assert odometry(times[:1], 1.0).speeds_at(5, 5) == (None, None)


def test_a_pose_topic_gives_the_speed_only_when_it_is_named(tmp_path):
    with BagWriter(tmp_path / "run", "mcap") as bag:
        for number in range(3):
            place = bag.make("geometry_msgs/Point", 0.0, number / 2, 0.0)
            pose = bag.make(
                "geometry_msgs/Pose", place, bag.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
            )
            bag.write(
                "/pose",
                bag.make("geometry_msgs/PoseStamped", bag.header(1 + number), pose),
                1 + number,
            )
            bag.image("/camera", CARD, 1 + number)
    assert [frame.velocity for frame in open_source(bag.path)] == [None] * 3
    assert [frame.velocity for frame in open_source(bag.path, Topics(velocity="/pose"))] == [
        0.5
    ] * 3
