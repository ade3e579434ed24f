"""The rows of YOLO label files. All its tasks write bare numbers, so others must be told apart."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from surehand.datasets.collector import BOX_ONLY, MAX_PARTS, Collector, Label, check_limit
from surehand.datasets.photos import Rle, encode_window
from surehand.datasets.polygons import checked_rings, region_around
from surehand.errors import SurehandError, reading
from surehand.utils.arrays import Floats
from surehand.utils.files import read_lines

OVERSHOOT = 0.05  # coordinates this far outside 0..1 are clipped; further is an error


class RowReader:
    """Reads one data set's label files. With `trusted`, its settings say that rows are polygons."""

    def __init__(self, names: dict[int, str], trusted: bool, collector: Collector) -> None:
        self.names, self.trusted, self.collector = names, trusted, collector
        self._shapes: Counter[str] = Counter()

    def read(self, path: Path, size: tuple[int, int]) -> list[Label]:
        lines, labels = read_lines(path), []
        with reading(path):
            check_limit(len(lines), MAX_PARTS, "rows")
        for number, line in lines:
            source = f"{path}, line {number}"
            with reading(source):
                label, *values = map(float, line.split())
                if label not in self.names:
                    raise ValueError(
                        f"class {label:g} has no name, as the names are numbered from "
                        f"{min(self.names, default=0)} to {max(self.names, default=0)}"
                    )
                if len(values) in (4, 5):  # the fifth is a score or a track
                    self.collector.skipped.append(f"{source}: {BOX_ONLY}")
                    continue
                (points,) = checked_rings([_polygon(np.array(values)) * size[::-1]], size)
            self._shapes[_shape(points, size)] += 1
            labels.append(Label(self.names[int(label)], _filled(points, size), source, int(label)))
        return labels

    def check_task(self, path: Path) -> None:
        """One row can look like another task's by chance. All the rows of a data set cannot."""
        shapes = set(self._shapes)
        if self.trusted or not shapes or "polygon" in shapes:
            return
        if shapes == {"box and points"}:
            task = "a box followed by points, as for pose estimation"
        elif "turned" in shapes and shapes <= {"turned", "upright"}:
            task = "a rectangle, as for oriented boxes (OBB)"
        else:
            if shapes != {"upright"}:
                self.collector.notes.append(
                    f"Every polygon of {path} has four corners. Check that they are the outlines "
                    "of parts, and not oriented boxes (OBB)."
                )
            return
        raise SurehandError(
            f"Every YOLO row of {path} is {task}. Export it for instance segmentation. "
            "If the rows are outlines after all, add `task: segment` to data.yaml."
        )


def _polygon(values: Floats) -> Floats:
    """A row's numbers as points (n, 2) in shares of the image."""
    flags = values[6::3]
    if len(values) % 3 == 1 and np.isin(flags, (0, 1, 2)).all() and 2 in flags and values[0] <= 1:
        raise ValueError("it is a box with keypoints, for pose estimation, not a polygon")
    if len(values) < 6 or len(values) % 2:
        hint = "; predictions and tracks add a number at the end" if len(values) > 6 else ""
        raise ValueError(f"expected three or more x y pairs, not {len(values)} numbers{hint}")
    if not (abs(values - 0.5) <= 0.5 + OVERSHOOT).all():
        raise ValueError("coordinates must be shares of the image in 0..1, not pixels")
    return values.reshape(-1, 2)


def _shape(points: Floats, size: tuple[int, int]) -> str:
    """What else than a polygon a row's points (n, 2), in pixels, could be."""
    low, high, slack = points[2:].min(0), points[2:].max(0), max(1, 0.002 * max(size))
    if len(points) > 3 and abs(points[:2] - ((low + high) / 2, high - low)).max() <= slack:
        return "box and points"
    if len(points) != 4:
        return "polygon"
    first, second = points[2] - points[0], points[3] - points[1]  # a rectangle's diagonals are
    unequal = abs(np.hypot(*first) - np.hypot(*second))  # equal, and halve each other
    if max(unequal, abs(points[0] + points[2] - points[1] - points[3]).max()) > slack:
        return "four corners"
    return "upright" if abs(points[1] - points[0]).min() <= slack else "turned"


def _filled(points: Floats, size: tuple[int, int]) -> Rle:
    # As YOLO trainers do, fill up to the pixels that the points lie in. The small step keeps
    # a point that was rounded down in print from falling into the pixel before.
    corners = (points + 0.05).clip(0, np.subtract(size[::-1], 1))
    rows, columns = region = region_around(corners, size)
    mask = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
    cv2.fillPoly(mask, [corners.astype(np.int32)], (1,), offset=(-columns.start, -rows.start))
    return encode_window(mask > 0, region, size)
