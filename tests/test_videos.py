import shutil
import struct

import cv2
import numpy as np
import pytest
from media_helpers import CARD, MEDIA, shows, warnings_reach_the_test  # noqa: F401
from PIL import Image

from surehand import SurehandError, open_source
from surehand.sources.videos import Video
from surehand.utils.mp4 import Mp4Writer, shown_seconds
from surehand.utils.outputs import VIDEO

NOISE = np.random.default_rng(0).integers(256, size=(40, 60, 80, 3), dtype=np.uint8)


def write_video(path, codec, fps=20):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, (80, 60))
    for pixels in NOISE:
        writer.write(pixels)
    writer.release()
    return path


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("portrait.mp4", 20, np.rot90(CARD)),
        ("interlaced.mp4", 20, CARD),
        ("trimmed.mp4", 9, CARD),
        ("long_sound.mkv", 20, CARD),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_video_is_read_as_a_player_shows_it(tmp_path, name, count, expected, caplog):
    frames = list(open_source(shutil.copy(MEDIA / name, tmp_path / f"é #1 %d {name}")))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(count) / 10)
    assert all(shows(frame.rgb, expected) for frame in frames) and not caplog.text


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv"])
def test_a_video_is_read_whole_or_up_to_its_damage(tmp_path, name, caplog):
    path = write_video(tmp_path / name, "MJPG")
    assert len(list(open_source(path))) == 40 and not caplog.text
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    count = len(list(open_source(path)))
    assert 17 <= count <= 21 and f"stopped after frame {count}" in caplog.text


def test_a_copy_that_ends_in_zeros_is_called_damaged(tmp_path, caplog):
    path = write_video(tmp_path / "clip.mkv", "MJPG")
    size = path.stat().st_size
    path.write_bytes(path.read_bytes()[: size // 2].ljust(size, b"\0"))
    assert len(list(open_source(path))) < 22 and "should have 40 frames" in caplog.text


def test_a_name_that_would_crash_opencv_is_refused(tmp_path):
    with pytest.raises(SurehandError, match="not UTF-8"):
        open_source(shutil.copy(MEDIA / "trimmed.mp4", tmp_path / "caf\udce9.mp4"))


def test_frames_after_a_damaged_stretch_are_still_read(tmp_path, caplog):
    path = write_video(tmp_path / "clip.mov", "MJPG")
    content = bytearray(path.read_bytes())
    third = len(content) // 3
    content[third : third + third // 2] = bytes(third // 2)
    path.write_bytes(content)
    frames = list(open_source(path))
    assert frames[-1].time == 1.95 and f"{40 - len(frames)} of its frames" in caplog.text


@pytest.mark.parametrize("name", ["clip.mkv", "clip.ts"])
def test_a_hole_that_the_container_skips_is_reported(tmp_path, name, caplog):
    path = write_video(tmp_path / name, "mp4v")
    assert len(list(open_source(path))) == 40 and not caplog.text
    content = bytearray(path.read_bytes())
    fifth = len(content) // 5
    content[2 * fifth : 3 * fifth] = bytes(fifth)
    path.write_bytes(content)
    count = len(list(open_source(path)))
    assert count < 38 and f"{40 - count} of its frames" in caplog.text


@pytest.mark.parametrize("name", ["clip.webp", "clip.gif"])
def test_an_animation_with_a_blank_stretch_is_called_damaged(tmp_path, name, caplog):
    path, (first, *others) = tmp_path / name, map(Image.fromarray, NOISE)
    first.save(path, save_all=True, append_images=others, duration=50)
    assert len(list(open_source(path))) == 40 and not caplog.text
    size = path.stat().st_size
    path.write_bytes(path.read_bytes()[: size // 2].ljust(size, b"\0"))
    assert len(list(open_source(path))) < 40 and "damaged" in caplog.text


def test_an_interval_does_not_drift(tmp_path):
    path = write_video(tmp_path / "clip.avi", "MJPG", fps=10)
    assert [frame.time for frame in Video(path).frames(0.75)] == [0, 0.8, 1.5, 2.3, 3, 3.8]
    assert len(list(Video(path).frames(0.1))) == 40


def test_text_is_no_video(tmp_path):
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    with pytest.raises(SurehandError, match="is not a video"):
        open_source(tmp_path / "notes.txt")


@pytest.fixture
def written(tmp_path):
    frames = [np.roll(CARD, 8 * number, 1) for number in range(6)]
    with (tmp_path / "a.mp4").open("wb") as file:
        writer = Mp4Writer(file)
        for group in (frames[:3], frames[3:5], frames[5:]):
            writer.add([Image.fromarray(frame) for frame in group])
        writer.finish([0.1, 0.1, 0.5, 0.1, 0.1, 0.1])
    return tmp_path / "a.mp4", frames


def test_our_video_is_av1_of_the_right_length(written):
    capture = cv2.VideoCapture(str(written[0]))
    assert struct.pack("<I", int(capture.get(cv2.CAP_PROP_FOURCC))).lower() == b"av01"
    assert capture.get(cv2.CAP_PROP_FRAME_COUNT) == 6 and shown_seconds(written[0]) == 1
    assert VIDEO.marks(written[0]) and not VIDEO.marks(MEDIA / "trimmed.mp4")


def test_ffmpeg_reads_our_video_back_with_its_times(written):
    frames = list(open_source(written[0]))
    assert [frame.time for frame in frames] == [0, 0.1, 0.2, 0.7, 0.8, 0.9]
    assert all(map(shows, (frame.rgb for frame in frames), written[1], strict=False))
