import csv
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from bag_writing import BagWriter
from media_helpers import warnings_reach_the_test  # noqa: F401
from PIL import Image

from surehand import SurehandError, open_source
from surehand.sources import videos
from surehand.sources.bags import Topics
from surehand.sources.ros_images import to_depth, to_rgb

RED = np.tile(np.uint8([255, 0, 0]), (4, 6, 1))
NOISE = np.random.default_rng(0).integers(256, size=(40, 60, 80, 3), dtype=np.uint8)


def raw(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view("u1"), ((0, 0), (0, padding)))
    shape = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    big = pixels.dtype.byteorder == ">"
    return SimpleNamespace(**shape, encoding=encoding, is_bigendian=big, data=rows.ravel())


def mosaic(pattern):
    return np.tile(np.uint8([255 * (c == "r") for c in pattern]).reshape(2, 2), (2, 3))


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    {
        "rgb8": RED,
        "bgr8": RED[..., ::-1].copy(),
        "bgra8": np.tile(np.uint8([0, 0, 255, 9]), (4, 6, 1)),
        "rgb16": (RED.astype(int) * 256).astype(">u2"),
        "yuv422": np.tile(np.uint8([[90, 81], [240, 81]]), (4, 3, 1)),
        "yuv422_yuy2": np.tile(np.uint8([[81, 90], [81, 240]]), (4, 3, 1)),
        **{f"bayer_{name}8": mosaic(name) for name in ("rggb", "bggr", "gbrg", "grbg")},
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("padding", [0, 5])
def test_red_stays_red_in_every_encoding(encoding, pixels, padding):
    assert abs(to_rgb(raw(pixels, encoding, padding), "/camera").astype(int) - RED).max() <= 2


def test_mono16_has_a_fixed_scale_and_depth_keeps_its_bits():
    dim = np.full((4, 6), 5 * 256 + 7, np.uint16)
    assert (to_rgb(raw(dim, "mono16"), "/camera") == 5).all()
    assert (to_depth(raw(dim.astype(">u2"), "16UC1", 3), "/depth") == dim).all()
    png = bytes(12) + cv2.imencode(".png", dim)[1].tobytes()
    assert (
        to_depth(SimpleNamespace(format="16UC1; compressedDepth png", data=png), "/d") == dim
    ).all()


@pytest.mark.parametrize("name", ["jpeg", "png", "rgb8; jpeg compressed bgr8", ""])
def test_a_compressed_image_is_told_by_its_bytes(name):
    message = SimpleNamespace(format=name, data=cv2.imencode(".png", RED[..., ::-1])[1].ravel())
    assert (to_rgb(message, "/camera") == RED).all()


def test_depth_unknown_encodings_and_short_buffers_are_refused_by_name():
    with pytest.raises(SurehandError, match=r"/d holds depth \(16UC1\)"):
        to_rgb(raw(np.ones((4, 6), "u2"), "16UC1"), "/d")
    with pytest.raises(SurehandError, match=r"'nv99'. Use one of: rgb8"):
        to_rgb(raw(RED, "nv99"), "/camera")
    with pytest.raises(SurehandError, match="72 bytes, which is no 6x4 rgba8"):
        to_rgb(raw(RED, "rgba8"), "/camera")


def drive(path, kind, compressed=False):
    """Speeds are recorded 0.3 s after their stamps, so pairing by bag time would be wrong."""
    with BagWriter(path, kind, compressed) as bag:
        for number, pixels in enumerate(NOISE):
            bag.image("/camera/image", pixels, 10 + number / 10)
            if number >= 3:
                bag.speed("/twist", number - 3, 10 + (number - 3) / 10, 10 + number / 10)
    return bag


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_bags_pair_speed_by_stamp(tmp_path, kind, caplog):
    bag = drive(tmp_path / "drive", kind)
    for path in {bag.path, bag.file}:
        frames = list(open_source(path))
        assert np.array_equal([frame.rgb for frame in frames], NOISE)
        assert [frame.velocity for frame in frames] == [*range(37), 36, 36, None]
        assert frames[5].time == 10.5 and frames[5].angular_velocity == 0.5
    assert "1 frames have no /twist" in caplog.text and "truncated" not in caplog.text


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap", "bag compressed", "mcap compressed"])
def test_a_truncated_bag_gives_the_frames_before_the_damage(tmp_path, kind, caplog):
    bag = drive(tmp_path / "drive", kind.split()[0], "compressed" in kind)
    bag.file.write_bytes(bag.file.read_bytes()[: int(0.6 * bag.file.stat().st_size)])
    frames = list(open_source(bag.path))
    assert 17 <= len(frames) <= 25 and frames[4].velocity == 4
    assert np.array_equal([frame.rgb for frame in frames], NOISE[: len(frames)])
    assert f"stopped after frame {len(frames)}, at {frames[-1].time:.3f} s" in caplog.text


def test_a_bag_opens_without_its_metadata_or_definitions(tmp_path):
    bag = drive(tmp_path / "drive", "db3")
    (bag.path / "metadata.yaml").unlink()
    with closing(sqlite3.connect(bag.file)) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert len(list(open_source(bag.path))) == len(list(open_source(bag.file))) == 40


def test_a_bad_frame_does_not_end_a_bag(tmp_path, caplog):
    with BagWriter(tmp_path / "bag", "mcap") as bag:
        for number in range(4):
            bag.image("/camera", RED, 1 + number, "rgb8" if number % 2 else "rgba8")
    assert [frame.time for frame in open_source(bag.path)] == [2, 4]
    assert "Skipped 2 frames" in caplog.text


def test_a_twist_is_paired_by_bag_time_with_a_warning(tmp_path, caplog):
    with BagWriter(tmp_path / "bag", "mcap") as bag:
        bag.speed("/cmd_vel", 0.7, None, time=99.9)
        for number in range(2):
            bag.image("/camera", RED, stamp=5 + number, time=100 + number)
    assert [(f.time, f.velocity) for f in open_source(bag.path)] == [(5, 0.7), (6, None)]
    assert "bag time stands in" in caplog.text


def test_topics_are_found_by_type_or_listed(tmp_path):
    with BagWriter(tmp_path / "bag", "mcap") as bag:
        for number in range(3):
            bag.image("/left/image", RED, 1 + number / 10)
            bag.image("/right/image", RED, 1 + number / 10)
            bag.camera_info("/left/camera_info", 500, 501, 3, 2, 1 + number / 10)
            bag.camera_info("/right/camera_info", 9, 9, 3, 2, 1 + number / 10)
            bag.image("/depth", np.full((4, 6), number, "u2"), 1.01 + number / 10, "16UC1")
    for topics, message in {
        Topics(): "several image topics: /left/image, /right/image. Choose one with `topics.image`",
        Topics("/absent"): r"no image topic /absent. It has: /left/image \(Image\)",
        Topics("/depth"): "/depth holds depth",
        Topics("/left/image", "/odom"): "no velocity topic /odom",
    }.items():
        with pytest.raises(SurehandError, match=message):
            open_source(bag.path, topics)
    frames = list(open_source(bag.path, Topics("left/image", depth="/depth")))
    assert [frame.depth[0, 0] for frame in frames] == [0, 1, 2] and frames[0].intrinsics.fy == 501


def test_collect_reads_bags_with_distance_from_their_speed(cli, tmp_path):
    for name, speed in (("slow", 0.5), ("fast", 2.0)):
        with BagWriter(tmp_path / name, "mcap") as bag:
            for number in range(3):
                bag.image("/camera", RED, 1 + number)
                bag.speed("/twist", speed, 1 + number)
    command = ["forecast", "collect", tmp_path / "fast", "--out", tmp_path / "t.csv"]
    assert "No bag is a control" in cli(*command)[2]
    assert cli(*command, "--control", tmp_path / "slow")[0] == 0
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [float(row["distance"]) for row in rows] == [1, 0.5, 0, 4, 2, 0]
    assert [row["control"] for row in rows] == list("111000")
    bag.file.write_bytes(bag.file.read_bytes()[:-50])
    assert "leave this bag out" in cli(*command, "--control", tmp_path / "slow", "--overwrite")[2]


def test_the_real_drive_has_a_speed_for_every_frame(shared):
    speeds = [frame.velocity for frame in open_source(shared / "data/drive")]
    assert len(speeds) == 154
    assert (min(speeds), max(speeds)) == pytest.approx((3.1, 6.5), abs=0.06)


def test_a_folder_is_read_by_number_past_a_bad_file(tmp_path, caplog):
    for number in (1, 9, 10):
        Image.new("L", (4, 4), number).save(tmp_path / f"frame{number}.png")
    (tmp_path / "frame5.png").write_text("not an image")
    frames = list(open_source(tmp_path, fps=2))
    assert [(frame.rgb[0, 0, 0], frame.time) for frame in frames] == [(1, 0), (9, 1), (10, 1.5)]
    assert "frame5.png" in caplog.text


def test_a_camera_drops_old_frames(monkeypatch):
    class Device:
        def __init__(self, _):
            self.frames = iter(NOISE)
            self.isOpened = self.release = lambda: True

        def read(self):
            frame = next(self.frames, None)
            return frame is not None, frame

    monkeypatch.setattr(videos.cv2, "VideoCapture", Device)
    taken = []
    with pytest.raises(SurehandError, match="stopped giving frames"):
        for frame in open_source(0):
            taken.append(frame.rgb)
            time.sleep(0.3)
    assert len(taken) < 10 and (taken[-1] == NOISE[-1][..., ::-1]).all()
