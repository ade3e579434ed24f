from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from surehand import Intrinsics, SurehandError
from surehand.structures.camera import check_same_frame

K, P, D = (600, 610, 322, 238), (520, 540, 318, 241), (-0.3, 0.1, 0.001, -0.002, 0)


def camera_info(k=K, p=P, d=D, size=(480, 640), binning=0, roi=(0, 0, 0, 0), model="plumb_bob"):
    return SimpleNamespace(
        height=size[0],
        width=size[1],
        distortion_model=model,
        d=d,
        k=[k[0], 0, k[2], 0, k[1], k[3], 0, 0, 1],
        p=[p[0], 0, p[2], 0, 0, p[1], p[3], 0, 0, 0, 1, 0],
        binning_x=binning,
        binning_y=binning,
        roi=SimpleNamespace(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3]),
    )


@pytest.mark.parametrize(
    ("model", "lens"),
    [
        ("plumb_bob", ()),
        ("plumb_bob", (-0.3, 0, 0, 0, 0)),
        ("plumb_bob", D),
        ("rational_polynomial", (0.5, -2.6, 0.001, 0, 1.5, 0.4, -2.4, 1.4)),
        ("equidistant", (0, 0, 0, 0)),
        ("equidistant", (-0.01, 0.04, -0.04, 0.007)),
    ],
)
def test_rays_and_projection_undo_each_other_into_the_corners(model, lens):
    camera = Intrinsics(*K, lens, model)
    pixels = np.array([(0, 0), (639, 479), (639, 0), (322, 238), (100, 400)])
    assert camera.project(0.7 * camera.rays(pixels)) == pytest.approx(pixels, abs=0.05)


def test_projection_follows_the_lens_formulas():
    point = np.array([[0.5, 0, 1]])
    barrel, fisheye = Intrinsics(*K, (-0.3, 0, 0, 0)), Intrinsics(*K, (0,) * 4, "equidistant")
    assert barrel.project(point)[0, 0] == pytest.approx(322 + 600 * 0.5 * (1 - 0.3 * 0.25))
    assert fisheye.project(point)[0, 0] == pytest.approx(322 + 600 * np.arctan(0.5))


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [
        ("/camera/image_raw", False),
        ("/direct/image_color/compressed", False),
        ("/camera/image_rect_color", True),
        ("/zed/rgb/rect/image", True),
    ],
)
def test_raw_images_take_k_and_d_and_rectified_ones_p(topic, rectified):
    camera = Intrinsics.from_camera_info(camera_info(), (480, 640), topic)
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == (P if rectified else K)
    assert camera.distortion == (() if rectified else D)


def test_binning_and_a_region_of_interest_give_the_same_rays_as_the_whole_sensor():
    whole = Intrinsics.from_camera_info(camera_info(), (480, 640), "image")
    info = camera_info(binning=2, roi=(400, 100, 200, 300))
    part = Intrinsics.from_camera_info(info, (150, 100), "image")
    part.check((150, 100))
    pixels = np.array([(0, 0), (99, 149)])
    assert part.rays(pixels) == pytest.approx(whole.rays(2 * pixels + (400, 100)), abs=1e-4)


def test_ros_1_names_its_matrices_in_capitals():
    fields = {n.upper() if len(n) == 1 else n: v for n, v in vars(camera_info()).items()}
    assert Intrinsics.from_camera_info(SimpleNamespace(**fields), (480, 640), "image").fy == 610


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": (720, 1280)}, "is for 1280x720 pixels"),
        ({"k": (0,) * 4, "p": (0,) * 4}, "not calibrated"),
        ({"k": (1380, 1380, 960, 540)}, "about 1920x1080"),
        ({"model": "double_sphere"}, "no known lens"),
    ],
)
def test_camera_info_that_cannot_be_right_is_explained(changes, message):
    with pytest.raises(SurehandError, match=message):
        Intrinsics.from_camera_info(camera_info(**changes), (480, 640), "image")


def test_intrinsics_may_be_four_numbers_or_a_matrix():
    camera = Intrinsics(*K)
    assert Intrinsics.of(K) == Intrinsics.of(camera.matrix) == Intrinsics.of(camera) == camera
    opencv = cv2.Mat(np.array([D]))  # calibrateCamera gives a row
    assert Intrinsics(*K, opencv).distortion == D
    for wrong in (K[:3], "600", {"fx": 600}, camera.matrix.T):
        with pytest.raises(SurehandError, match="fx, fy, cx, cy"):
            Intrinsics.of(wrong)


def test_depth_from_another_optical_frame_is_refused():
    def message(frame):
        return SimpleNamespace(header=SimpleNamespace(frame_id=frame))

    check_same_frame(message("/colour"), message("colour"))
    check_same_frame(message("colour"), message(""))
    with pytest.raises(SurehandError, match="optical frame infrared, and the image in colour"):
        check_same_frame(message("colour"), message("infrared"))
