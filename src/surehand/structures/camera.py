"""The camera's geometry: between pixels and points in its optical frame."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from surehand.errors import SurehandError
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Ints

DISTORTION_MODELS = {  # ROS's names, and how many coefficients each may have
    "plumb_bob": (4, 5, 8, 12, 14),
    "rational_polynomial": (4, 5, 8, 12, 14),
    "equidistant": (4,),
}
# A lens is centred to within a few percent of the image's side. Intrinsics that were made for
# another resolution are further off: 16% for 848x480 on a 640x480 image.
MAX_CENTRE_OFFSET = 0.15
MIN_FOCAL_LENGTH = 0.15  # as a share of the longer side; a pinhole then sees 147 degrees
MAX_PIXEL_ASPECT = 2.5
RECTIFIED_TOPIC = re.compile(r"(?<![a-z])(rect|undist)", re.IGNORECASE)
# OpenCV's default of five steps leaves several pixels of error in the corners of a wide lens.
CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-5)


@checks_arguments
@dataclass(frozen=True)
class Intrinsics:
    """A camera's focal lengths, centre and lens, for the image as it is given to the model.

    Attributes:
        fx: The focal length along x, in pixels.
        fy: The focal length along y, in pixels.
        cx: The principal point's x, in pixels.
        cy: The principal point's y, in pixels.
        distortion: OpenCV's coefficients, such as (k1, k2, p1, p2, k3). Empty for a rectified
            image.
        distortion_model: "plumb_bob", "rational_polynomial" or, for a fisheye, "equidistant".
        image_size: The image's (height, width). It is needed only for a cropped image, whose
            principal point may rightly be far from its middle.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"
    image_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(np.ravel(self.distortion).tolist()))
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not (self.fx > 0 and self.fy > 0 and math.isfinite(sum(numbers))):
            raise SurehandError(
                f"Intrinsics are fx, fy, cx and cy, with fx and fy above 0, not {numbers}."
            )
        counts = DISTORTION_MODELS.get(self.distortion_model, ())
        if self._is_distorted and len(self.distortion) not in counts:
            raise SurehandError(
                f"{len(self.distortion)} coefficients of the model {self.distortion_model!r} "
                "describe no known lens. Give k1, k2, p1, p2 and optionally k3 for plumb_bob, 8 "
                "for rational_polynomial or 4 for equidistant, or use the rectified image."
            )

    @classmethod
    def of(cls, given: IntrinsicsLike) -> Intrinsics:
        """From (fx, fy, cx, cy), a 3x3 camera matrix, or `Intrinsics`."""
        if isinstance(given, Intrinsics):
            return given
        try:
            values = np.asarray(given, float).ravel()
        except TypeError, ValueError:
            values = np.zeros(0)
        if len(values) == 9 and not values[[3, 6, 7]].any():
            values = values[[0, 4, 2, 5]]
        if len(values) != 4:
            raise SurehandError(
                f"`intrinsics` must be (fx, fy, cx, cy) or a 3x3 camera matrix, not {given!r}."
            )
        return cls(*values.tolist())

    @classmethod
    def from_camera_info(cls, info: Any, image_size: Sequence[int], topic: str) -> Intrinsics:
        """From a `sensor_msgs/CameraInfo` of ROS 1 or 2, with its binning and region of interest.

        Args:
            info: The message.
            image_size: The (height, width) of the image that goes with it.
            topic: That image's topic. One with a name such as `image_rect` is rectified, and is
                described by P. Any other is raw, and is described by K and D.
        """
        k, d, p = (getattr(info, name if hasattr(info, "k") else name.upper()) for name in "kdp")
        if p[0] > 0 and (RECTIFIED_TOPIC.search(topic) or not k[0] > 0):
            # R and Tx place one camera of a stereo pair. Aligned depth is in this image's frame.
            numbers, d = [p[0], p[5], p[2], p[6]], ()
        elif k[0] > 0:
            numbers, d = [k[0], k[4], k[2], k[5]], () if RECTIFIED_TOPIC.search(topic) else d
        else:
            raise SurehandError(
                f"The camera info of {topic} is all zeros, so the camera is not calibrated. "
                "Calibrate it, for example with ROS's camera_calibration."
            )
        fx, fy, cx, cy = map(float, numbers)
        roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
        height, width = image_size[:2]
        sensor = (info.height or height * down, info.width or width * across)
        expected = ((roi.height or sensor[0]) / down, (roi.width or sensor[1]) / across)
        if abs(expected[0] - height) >= 1 or abs(expected[1] - width) >= 1:
            raise SurehandError(
                f"The camera info is for {expected[1]:g}x{expected[0]:g} pixels, and {topic} has "
                f"{width}x{height}. Choose the camera info of that image."
            )
        cls(fx, fy, cx, cy).check(sensor)
        return cls(
            fx / across,
            fy / down,
            (cx - roi.x_offset) / across,
            (cy - roi.y_offset) / down,
            tuple(d),
            (info.distortion_model or "plumb_bob") if len(d) else "plumb_bob",
            (height, width),
        )

    @property
    def matrix(self) -> Floats:
        """(3, 3) the camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def check(self, image_size: tuple[int, int]) -> None:
        """Raises if these cannot be the intrinsics of an image of this (height, width)."""
        height, width = image_size
        if self.image_size is not None and tuple(self.image_size) != (height, width):
            raise SurehandError(
                f"The intrinsics are for {self.image_size[1]}x{self.image_size[0]} pixels, and the "
                f"image has {width}x{height}. Give the intrinsics of this image."
            )
        offset = max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5))
        if self.image_size is None and offset > MAX_CENTRE_OFFSET:
            raise SurehandError(
                f"The intrinsics have their centre at ({self.cx:g}, {self.cy:g}), which suits an "
                f"image of about {2 * self.cx:.0f}x{2 * self.cy:.0f} pixels, and this one has "
                f"{width}x{height}. Give fx, fy, cx and cy for this resolution. For a cropped "
                "image, state its size with Intrinsics(..., image_size=(height, width))."
            )
        shorter, longer = sorted((self.fx, self.fy))
        if longer < MIN_FOCAL_LENGTH * max(image_size) or longer > MAX_PIXEL_ASPECT * shorter:
            raise SurehandError(
                f"The intrinsics have focal lengths of {self.fx:g} and {self.fy:g}, which no "
                f"camera of {width}x{height} pixels has. Give fx and fy in pixels."
            )

    def rays(self, pixels: Floats | Ints) -> Floats:
        """(n, 2) pixels -> (n, 3) the points that they show, at a depth of 1."""
        rays = np.ones((len(pixels), 3))
        if not self._is_distorted or not len(pixels):
            rays[:, :2] = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
            return rays
        undistort: Any = (cv2.fisheye if self._is_fisheye else cv2).undistortPoints
        given, lens = np.array(pixels, float, order="C")[:, None], np.array(self.distortion, float)
        ideal = undistort(given, self.matrix, lens, R=np.eye(3), P=np.eye(3), criteria=CONVERGED)
        rays[:, :2] = ideal.reshape(-1, 2)
        return rays

    def project(self, points: Floats) -> Floats:
        """(n, 3) points in front of the camera -> (n, 2) pixels."""
        ideal = points[:, :2] / points[:, 2:]
        if not self._is_distorted:
            return ideal * (self.fx, self.fy) + (self.cx, self.cy)
        lens = np.array(self.distortion, float)
        if self._is_fisheye:
            pixels = cv2.fisheye.distortPoints(ideal[:, None], self.matrix, lens)
        else:
            still = np.zeros(3)
            pixels = cv2.projectPoints(np.array(points, float), still, still, self.matrix, lens)[0]
        return np.reshape(pixels, (-1, 2)).astype(float)

    @property
    def _is_fisheye(self) -> bool:
        return self.distortion_model == "equidistant"

    @property
    def _is_distorted(self) -> bool:
        """A fisheye is no pinhole even when its coefficients are 0."""
        return any(self.distortion) or (self._is_fisheye and bool(self.distortion))


IntrinsicsLike = Intrinsics | Sequence[float] | Sequence[Sequence[float]] | NDArray[Any]


def check_same_frame(image: Any, depth: Any) -> None:
    """Raises if two ROS messages name different optical frames, so their pixels do not match."""
    colour, other = (message.header.frame_id.strip("/") for message in (image, depth))
    if colour and other and colour != other:
        raise SurehandError(
            f"The depth is in the optical frame {other}, and the image in {colour}. Choose the "
            "depth topic that is aligned to the colour image, and has its frame_id."
        )
