import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from tabletop import (
    CAMERA,
    SIZE,
    Solid,
    View,
    degrees_between,
    grasps_of,
    lying,
    observed,
    standing,
)

from surehand import GraspRules, Gripper, Intrinsics, Pose, SurehandError
from surehand.grasping.candidates import find_grasps
from surehand.grasping.stream import GraspStream

DOWN = (0, 0, -1)


@pytest.fixture(scope="module")
def bench():
    return View(lying("grasp", 20), tilt=20)


def walls(gap, height=0.1, length=0.4):
    """On both sides of a handle that lies along y."""
    return [
        Solid(None, (side * (gap / 2 + 0.02), 0, height / 2), (0.04, length, height))
        for side in (1, -1)
    ]


@pytest.mark.parametrize("is_round", [True, False])
@pytest.mark.parametrize(("tilt", "degrees"), [(0, 20), (30, 90), (45, 0), (50, 40), (50, 135)])
def test_a_lying_handle_is_taken_straight_down_and_centred(tilt, degrees, is_round):
    pose = View(lying("grasp", degrees, is_round=is_round), tilt=tilt, roll=degrees).pose()
    along, closing, approach = pose.matrix[:3, :3].T
    axis = Rotation.from_euler("z", degrees, degrees=True).apply((1, 0, 0))
    assert degrees_between(approach, DOWN) < 2 and abs(along @ axis) > 0.99
    assert abs(np.dot(pose.position, closing)) < 0.004
    assert pose.position[2] == pytest.approx(0.026, abs=0.003)
    assert pose.width == pytest.approx(0.026, abs=0.006) and pose.opening > 0.03
    assert 0.002 < pose.fingertips.position[2] < 0.013  # above the table, and below the middle


@pytest.mark.parametrize(("tilt", "roll"), [(35, 0), (50, 120), (75, -30)])
@pytest.mark.parametrize(
    "solid",
    [
        standing("wrap-grasp", 0.08, 0.09, is_open=True),
        standing("wrap-grasp", 0.06, 0.2),
        standing("grasp", 0.03, 0.15),
    ],
    ids=["cup", "bottle", "handle"],
)
def test_an_upright_part_is_taken_square_to_its_own_axis(solid, tilt, roll):
    pose = View(solid, tilt=tilt, roll=roll, distance=0.65).pose()
    along, _, approach = pose.matrix[:3, :3].T
    assert abs(along[2]) > math.cos(math.radians(6))
    assert pose.width == pytest.approx(solid.size[0], abs=0.008)
    assert np.linalg.norm((pose.position + pose.width / 2 * approach)[:2]) < 0.007
    assert pose.insertion > pose.width / 2 and 0.025 < pose.position[2] < solid.size[2]


@pytest.mark.parametrize("tilt", [6, 20])
def test_a_cup_seen_from_above_is_taken_from_above(tilt):
    pose = View(standing("wrap-grasp", 0.08, 0.09, is_open=True), tilt=tilt, roll=40).pose()
    assert degrees_between(pose.matrix[:3, 2], DOWN) < 2
    assert pose.position == pytest.approx((0, 0, 0.09), abs=0.008)
    assert pose.width == pytest.approx(0.08, abs=0.01)


def test_a_lying_bottle_is_taken_from_above():
    pose = View(lying("wrap-grasp", 70, 0.2, 0.07), tilt=45).pose()
    assert degrees_between(pose.matrix[:3, 2], DOWN) < 2
    assert pose.width == pytest.approx(0.07, abs=0.008)


@pytest.mark.parametrize("tilt", [0, 40])
@pytest.mark.parametrize("gap", [0.034, 0.05, 0.1])
def test_no_grasp_is_offered_between_walls(gap, tilt):
    grasps = View(lying("grasp", 90), *walls(gap), tilt=tilt).grasps()
    assert (grasps, grasps.refusals) == ([], {0: "blocked"})


def test_what_fits_between_walls_depends_on_the_gripper():
    view = View(lying("grasp", 90), *walls(0.1))
    assert view.grasps(gripper=Gripper(finger_length=0.13))[0].pose
    assert view.grasps(gripper=Gripper(palm_width=0.07))[0].pose
    kerbs = View(lying("grasp", 90), *walls(0.07, height=0.025))
    assert kerbs.grasps()[0].clearance == pytest.approx(0.022 * 300 / 0.53, abs=3)
    assert kerbs.grasps(gripper=Gripper(finger_thickness=0.03)).refusals == {0: "blocked"}


def test_a_grasp_moves_away_from_an_obstacle_that_only_the_depth_shows():
    view = View(lying("grasp", 90, length=0.24), *walls(0.04, length=0.05))
    assert abs(view.pose().position[1]) > 0.025 + 0.02


def test_the_jaws_turn_about_a_cup_to_miss_its_neighbour():
    cup, post = (
        standing("wrap-grasp", 0.07, 0.1, is_open=True),
        standing(None, 0.02, 0.15, (0.052, 0)),
    )
    pose = View(cup, post, tilt=60).pose()
    assert 20 < degrees_between(pose.matrix[:3, 1], (1, 0, 0)) < 160
    assert abs(pose.matrix[2, 1]) < 0.05


def test_a_part_must_fit_the_opening(bench):
    assert bench.grasps(max_width=0.015).refusals == {0: "too wide"}
    assert bench.pose(max_width=0.032).opening == 0.032
    pot = View(standing("wrap-grasp", 0.15, 0.1, is_open=True), tilt=50)
    assert pot.grasps().refusals == {0: "too wide"}
    assert pot.grasps(gripper=Gripper(opening=0.2, finger_length=0.1))


@pytest.mark.parametrize("hole", ["the part", "around it"])
def test_a_hole_in_the_depth_leaves_a_grasp_without_a_pose(bench, hole):
    depth = bench.noisy_depth() * (bench.seen.mask(0) ^ (hole == "the part"))
    assert grasps_of(bench.seen, depth)[0].pose is None
    assert grasps_of(bench.seen, depth, max_width=0.08).refusals == {0: "no depth"}


@pytest.mark.parametrize("at", [(0.21, 0.14), (-0.22, -0.12)])
def test_positions_are_right_through_a_wide_lens(at):
    lens = replace(CAMERA, distortion=(-0.3, 0, 0, 0, 0))
    view = View(Solid("grasp", (*at, 0.001), (0.09, 0.024, 0.002)), camera=lens)
    (grasp,) = view.grasps()
    position = grasp.pose.transformed(view.table_from_camera).position
    assert math.dist(position[1:], (at[1], 0.002)) < 0.003
    assert math.dist(lens.project(np.array([grasp.pose.position]))[0], grasp.point) < 1.5
    pinhole = grasps_of(view.seen, view.noisy_depth())[0].pose
    assert math.dist(pinhole.position, grasp.pose.position) > 0.012


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda metres: (metres + 1).astype("u2"), "metres cast to whole numbers"),
        (lambda metres: (1000 * metres).astype("f4"), "It may hold millimetres"),
        (lambda metres: np.full(SIZE, 65535, "u2"), "only 65535"),
        (lambda metres: (255 * metres).astype("u1"), "not uint8"),
        (lambda metres: metres[::2, ::2], "aligned to the colour image"),
    ],
)
def test_depth_that_cannot_be_right_is_refused_with_its_cause(bench, spoil, message):
    with pytest.raises(SurehandError, match=message):
        grasps_of(bench.seen, spoil(bench.depth))


def test_depth_without_a_reading_gives_no_pose_and_says_so(bench):
    grasps = grasps_of(bench.seen, bench.depth.astype("u2"))
    assert grasps[0].pose is None and "cast to whole numbers" in grasps.depth_fault


@pytest.mark.parametrize(
    ("intrinsics", "message"),
    [
        ((1380, 1380, 960, 540), "about 1920x1080"),
        ((150, 150, 80, 60), "about 160x120"),
        ((300, 160, 300, 120), "centre at"),
        ((3.6, 3.6, 160, 120), "in pixels"),
        (Intrinsics(300, 300, 160, 120, image_size=(480, 640)), "for 640x480"),
        (None, "needs the camera's intrinsics"),
    ],
)
def test_intrinsics_that_cannot_be_right_are_refused(bench, intrinsics, message):
    with pytest.raises(SurehandError, match=message):
        grasps_of(bench.seen, bench.depth, intrinsics)


def test_every_way_to_give_depth_and_intrinsics_gives_one_pose(bench):
    expected, metres = grasps_of(bench.seen, bench.depth)[0].pose.matrix, bench.depth
    saturated = np.where(np.indices(SIZE).sum(0) % 3, np.round(1000 * metres), 65535).astype("u2")
    for depth, intrinsics, scale in (
        (metres[..., None].astype("f4"), (300, 300, 160, 120), None),
        (saturated, CAMERA.matrix, None),
        (1000 * metres, CAMERA, 0.001),
        ((10000 * metres).astype("i4"), CAMERA, 0.0001),
    ):
        pose = grasps_of(bench.seen, depth, intrinsics, scale)[0].pose
        assert pose.matrix == pytest.approx(expected, abs=0.003)
    with pytest.raises(SurehandError, match="metres in one unit"):
        grasps_of(bench.seen, metres, depth_scale=1000)


def test_the_covariance_follows_the_noise_of_the_depth_and_of_the_mask():
    view = View(Solid("grasp", (0, 0, 0.001), (0.16, 0.03, 0.002)))
    for noise in (0.001, 0.004):
        poses = [view.pose(seed=seed, noise=noise) for seed in range(12)]
        scatter = np.std([pose.position[2] for pose in poses])
        stated = math.sqrt(np.mean([pose.covariance[2][2] for pose in poses]))
        assert scatter < stated < noise
    rows = np.indices(SIZE)[0]

    def across(blur):
        edges = 1 / (1 + np.exp((abs(rows - 120) - 12) / blur))
        seen = observed(("grasp", edges * (edges > 0.01) * (abs(np.arange(320) - 160) < 50)))
        return grasps_of(seen, view.depth)[0].pose.covariance[1][1] ** 0.5

    assert across(2) == pytest.approx(4 * across(0.5), rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_matrices_and_frames_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    own, camera = Rotation.from_quat(rng.normal(size=(2, 4)))
    own = own if seed else Rotation.from_quat((1, 0, 0, 0))  # half a turn has no unique axis
    covariance, shift = np.diag([1.0, 4, 9]), rng.normal(size=3)
    pose = Pose((0.1, 0.2, 0.6), tuple(own.as_quat()), 0.03, 0.04, 0.02, 0.1, covariance)
    assert pose.matrix[:3, :3] == pytest.approx(own.as_matrix(), abs=1e-6)
    assert pose.pregrasp.position == pytest.approx(pose.position + own.apply((0, 0, -0.1)))
    assert pose.pregrasp.fingertips.position == pytest.approx(
        pose.position + own.apply((0, 0, 0.02))
    )

    base_from_camera = np.block([[camera.as_matrix(), shift[:, None]], [np.array([0, 0, 0, 1])]])
    moved = pose.transformed(base_from_camera)
    assert moved.position == pytest.approx(camera.apply(pose.position) + shift)
    assert (Rotation.from_quat(moved.orientation).inv() * camera * own).magnitude() < 1e-6
    axis = camera.apply((0, 0, 1))
    assert axis @ np.array(moved.covariance) @ axis == pytest.approx(9)
    for wrong in (base_from_camera.T, base_from_camera[:3], np.diag([1, 1, -1, 1])):
        with pytest.raises(SurehandError, match="rigid transform"):
            pose.transformed(wrong)


def stream(**rules):
    def find(seen, *arguments, near):
        return find_grasps(seen, 0.7, ["grasp"], *arguments, near=near)

    return GraspStream(find, GraspRules(**rules))


def test_depth_that_repeats_while_the_view_moves_gives_no_pose(bench):
    rng, watching, depth = np.random.default_rng(0), stream(), bench.noisy_depth()
    picture = np.dstack([60 + 150 * bench.seen.mask(0)] * 3)

    def update(time, shift, depth=depth, gain=1.0):
        rgb = gain * np.roll(picture, shift, 0) + rng.normal(0, 3, picture.shape)
        return watching.update(bench.seen, rgb.astype("u1"), time, depth, CAMERA)

    # A simulator at rest, a change of exposure, and then a depth camera at half the frame rate.
    assert update(0, 0)[0].pose and update(1, 0, gain=0.7)[0].pose
    fresh = bench.noisy_depth(1)
    assert update(2, 0, fresh)[0].pose and update(2.033, 8, fresh)[0].pose
    frozen = update(2.1, 8, fresh)
    assert frozen[0].pose is None and "frozen" in frozen.depth_fault
    assert update(2.2, 8)[0].pose


def test_a_stream_goes_on_without_poses_when_its_depth_is_wrong(bench, monkeypatch):
    warnings = []
    monkeypatch.setattr("surehand.grasping.stream.log.warning", lambda *said: warnings.append(said))
    rgb, watching = np.zeros((*SIZE, 3), "u1"), stream()
    for time in range(3):
        grasps = watching.update(bench.seen, rgb, time, 1000 * bench.depth + time, CAMERA)
        assert grasps[0].pose is None and "millimetres" in grasps.depth_fault
    assert "no reading" in watching.update(bench.seen, rgb, 3, 0 * bench.depth, CAMERA).depth_fault
    assert len(warnings) == 1
    missing = stream(max_width=0.08).update(bench.seen, rgb, 0)
    assert (missing, missing.refusals) == (
        [],
        {0: "no depth"},
    ) and "no depth" in missing.depth_fault
