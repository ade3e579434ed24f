"""Times `segment` and `watch` as whole processes, on small and large photos and videos."""

import resource
import tempfile
from pathlib import Path

import cv2
from common import data_folder, process

from surehand.utils.images import images_under, read_image
from surehand.visualization.tables import Table


def photos(folder: Path, sources: list[Path], size: tuple[int, int], count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        bgr = read_image(sources[number % len(sources)])[..., ::-1]
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(bgr, size))
    return folder


def pan(path: Path, source: Path, size: tuple[int, int], count: int) -> Path:
    """A video of 30 frames a second, which drifts across one photo."""
    wide = cv2.resize(read_image(source)[..., ::-1], (size[0] + count, size[1]))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for number in range(count):
        writer.write(wide[:, number : number + size[0]].copy())
    writer.release()
    return path


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(sources: list[Path], scratch: Path) -> Table:
    small = photos(scratch / "small", sources, (640, 480), 60)
    large = photos(scratch / "large", sources, (4000, 3000), 10)
    short = pan(scratch / "short.mp4", sources[0], (640, 480), 30)
    long = pan(scratch / "long.mp4", sources[0], (640, 480), 300)
    sharp = pan(scratch / "sharp.mp4", sources[0], (1920, 1080), 60)
    runs = {
        "segment, one photo": ["segment", small / "0.jpg"],
        "segment, 60 photos": ["segment", small],
        "segment --no-pictures, 60 photos": ["segment", small, "--no-pictures"],
        "segment, 10 photos of 12 megapixels": ["segment", large],
        "segment, 10 s of video": ["segment", long],
        "watch, 30 frames": ["watch", short],
        "watch, 300 frames": ["watch", long],
        "watch --no-video, 300 frames": ["watch", long, "--no-video"],
        "watch, 60 frames of 1080p": ["watch", sharp],
    }
    rows = []
    for number, (name, command) in enumerate(runs.items()):
        before = cpu_seconds()
        wall, memory, _ = process(*command, "--out", scratch / f"out{number}")
        rows.append([name, f"{wall:.1f}", f"{cpu_seconds() - before:.1f}", f"{memory:.0f}"])
    header = ["Command", "Seconds", "CPU seconds", "Peak MB"]
    return Table("Commands, at 640x480 unless stated", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(measure(images_under(data_folder(__doc__) / "tools/test"), Path(temporary)))
