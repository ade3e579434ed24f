"""Grasps in the image. test_poses.py has those with depth."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from tabletop import SIZE, View, degrees_between, grasps_of, lying, observed, standing

from surehand import GraspRules, Gripper, SurehandError
from surehand.grasping.safe_region import graspable_names

YS, XS = np.indices(SIZE)


def heading(degrees):
    return np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])


def bar(centre, length, width, degrees=0):
    offsets = (XS - centre[0] + 1j * (YS - centre[1])) / np.exp(1j * math.radians(degrees))
    along = (length / 2 - abs(offsets.real) + 0.5).clip(0, 1)
    return along * (width / 2 - abs(offsets.imag) + 0.5).clip(0, 1)


def hammer(degrees=0, centre=(160, 120)):
    head = bar(centre + 68 * heading(degrees), 16, 50, degrees)
    return ("grasp", bar(centre, 120, 16, degrees)), ("pound", head, 0.98)


def pliers(degrees, spread):
    """Each handle, and the jaws. The pivot is in the middle of the image."""
    arms = [
        bar((160, 120) - 58 * heading(degrees + turn), 90, 10, degrees + turn)
        for turn in (spread, -spread)
    ]
    return arms, bar((160, 120) + 12 * heading(degrees), 50, 20, degrees)


@pytest.mark.parametrize("degrees", [0, 35, 90, 160, -110])
def test_a_grasp_has_the_handles_middle_width_and_the_way_to_its_head(degrees):
    seen = observed(*hammer(degrees))
    (grasp,) = grasps_of(seen)
    assert math.dist(grasp.point, (160, 120)) < 8
    assert grasp.width == pytest.approx(16, abs=0.5)
    assert math.degrees(grasp.angle) == pytest.approx(degrees, abs=2)
    assert grasp.working_name == seen.names[grasp.working_part] == "pound"


def test_grasps_are_ranked_and_filtered_with_reasons():
    crowded = ("grasp", bar((160, 50), 120, 24), 0.98), ("drive", bar((160, 75), 200, 6), 0.9)
    seen = observed(*hammer(0, (160, 190)), *crowded)

    def outcome(**rules):
        grasps = grasps_of(seen, **rules)
        return [round(g.point[1], -1) for g in grasps], list(grasps.refusals.values())

    assert outcome() == ([190, 50], [])
    assert grasps_of(seen)[1].clearance == pytest.approx(10, abs=1.5)
    assert outcome(working="Pound") == ([190], ["not wanted"])
    assert outcome(max_width_pixels=20) == ([190], ["too wide"])
    assert outcome(min_certainty=0.985) == ([190], ["too uncertain"])
    assert [g.name for g in grasps_of(seen, graspable="drive", min_certainty=0.8)] == ["drive"]
    (reachable,) = grasps_of(seen, workspace=(0, 0, 130, 100))
    assert reachable.point[0] < 130 and reachable.width == pytest.approx(24, abs=1)


def test_nothing_is_offered_without_a_safe_region():
    grasps = grasps_of(observed(("grasp", 0.6 * bar((160, 120), 120, 16))), min_certainty=0)
    assert (grasps, grasps.refusals) == ([], {0: "too uncertain"})
    assert grasps_of(observed(("pound", bar((160, 120), 120, 16)))).refusals == {}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"min_certainty": 90}, "from 0 to 1"),
        ({"min_certainty": math.nan}, "from 0 to 1"),
        ({"max_width": 0.08}, "needs depth"),
        ({"max_width": 80}, "in metres"),
        ({"max_width": "8 cm"}, "`max_width` must be"),
        ({"max_width_pixels": 0.08}, "use `max_width`"),
        ({"workspace": (0.1, 0.1, 0.9, 0.9)}, "in pixels"),
        ({"working": "turn"}, "no class 'turn'"),
        ({"graspable": ["gras"]}, "no class 'gras'"),
    ],
)
def test_rules_that_could_only_give_nothing_are_errors(rules, message):
    with pytest.raises(SurehandError, match=message):
        grasps_of(observed(*hammer()), **rules)


def test_a_gripper_in_millimetres_is_an_error():
    with pytest.raises(SurehandError, match="`finger_length` is in metres"):
        GraspRules(gripper=Gripper(finger_length=60))


def test_only_whole_names_are_graspable():
    names = ("background", "non_graspable", "no-grasp", "gripper", "Wrap_Grasp", "Handle", "grasp")
    assert graspable_names(names) == ("Wrap_Grasp", "Handle", "grasp")
    assert graspable_names(names, "GRASP") == graspable_names(names, ["Grasp"]) == ("grasp",)


def test_a_blocked_grasp_moves_along_the_handle_or_is_dropped():
    handle = ("grasp", bar((160, 120), 140, 16))
    (moved,) = grasps_of(observed(handle, ("drive", bar((170, 132), 70, 6), 0.9)))
    assert not 135 < moved.point[0] < 205 and moved.clearance > 4
    assert grasps_of(observed(handle, ("drive", bar((160, 132), 200, 6), 0.9))).refusals == {
        0: "blocked"
    }


def test_the_edge_of_the_view_is_not_free_space():
    assert grasps_of(observed(("grasp", bar((160, 7), 120, 16)))).refusals == {0: "blocked"}
    (near_edge,) = grasps_of(observed(("grasp", bar((160, 18), 120, 16))))
    assert near_edge.clearance == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize("found", ["together", "apart", "without jaws"])
@pytest.mark.parametrize(("degrees", "spread"), [(0, 10), (50, 20), (200, 15), (-90, 22)])
def test_pliers_are_taken_across_both_handles(found, degrees, spread):
    arms, jaws = pliers(degrees, spread)
    handles = arms if found == "apart" else [np.maximum(*arms)]
    head = [] if found == "without jaws" else [("clamp", jaws, 0.9)]
    grasps = grasps_of(observed(*(("grasp", each) for each in handles), *head))
    (grasp,) = grasps
    assert list(grasps.refusals.values()) == ["paired"] * (found == "apart")
    assert degrees_between(grasp.direction, heading(degrees)) < 8
    across = np.outer(np.linspace(-0.5, 0.5, 200), heading(math.degrees(grasp.angle) + 90))
    x, y = np.rint(grasp.point + (grasp.width + 4) * across).astype(int).T
    for arm in arms:
        assert arm[y, x].max() == 1 and arm[y, x][[0, -1]].max() < 0.5


@pytest.mark.parametrize("roll", [0, 70, 180, 235])
@pytest.mark.parametrize("tilt", [20, 45, 80])
@pytest.mark.parametrize(
    ("width", "height", "is_open"), [(0.1, 0.06, True), (0.08, 0.1, True), (0.06, 0.2, False)]
)
def test_the_jaws_close_across_a_vessel_from_any_viewpoint(width, height, is_open, tilt, roll):
    view = View(standing("wrap-grasp", width, height, is_open=is_open), tilt=tilt, roll=roll)
    axis = np.array([[0, 0, 0, 1], [0, 0, height, 1]]) @ np.linalg.inv(view.table_from_camera).T
    base, rim = view.camera.project(axis[:, :3])
    (grasp,) = grasps_of(view.seen)
    angle = degrees_between(grasp.direction, rim - base)
    assert (angle if "contain" in view.seen.names else min(angle, 180 - angle)) < 10
    assert grasp.width == pytest.approx(300 * width / axis[:, 2].mean(), rel=0.25)


@pytest.mark.parametrize("roll", [0, 90, 140])
def test_a_cup_whose_opening_was_missed_is_not_taken_from_rim_to_base(roll):
    view = View(standing("wrap-grasp", 0.09, 0.07, is_open=True), tilt=40, roll=roll)
    (whole,), (alone,) = grasps_of(view.seen), grasps_of(observed(view.parts[0]))
    assert abs(np.dot(whole.direction, alone.direction)) > math.cos(math.radians(10))


def test_a_lying_bottle_is_taken_across_its_body_and_not_at_its_neck():
    bottle = np.maximum(bar((140, 120), 100, 44), bar((210, 120), 60, 16))
    (grasp,) = grasps_of(observed(("wrap-grasp", bottle)))
    assert abs(grasp.direction[0]) > 0.99 and 110 < grasp.point[0] < 170
    assert grasp.width == pytest.approx(44, abs=2)
    assert grasps_of(View(lying("wrap-grasp", 30, 0.2, 0.06)).seen)[0].width < 42


def test_the_working_part_is_the_one_of_the_same_object():
    handle, head = hammer()
    seen = observed(handle, head, ("drive", bar((75, 120), 50, 6), 0.9))
    for objects, name, way in (([0, 0, 1], "pound", 1), ([0, 1, 0], "drive", -1)):
        (grasp,) = grasps_of(replace(seen, objects=np.array(objects)))
        assert (grasp.working_name, round(grasp.direction[0])) == (name, way)


@pytest.mark.parametrize(
    ("field", "values", "reason"),
    [("held", [True, True], "held"), ("novelty", [0.8, 0.1], "unfamiliar")],
)
def test_a_held_or_unfamiliar_part_gets_no_grasp(field, values, reason):
    grasps = grasps_of(replace(observed(*hammer()), **{field: np.array(values)}))
    assert (grasps, grasps.refusals) == ([], {0: reason})


def test_no_grasp_is_on_or_next_to_a_person():
    seen = observed(*hammer())

    def with_person(region, chance=0.9):
        small = cv2.resize(chance * region, (80, 60), interpolation=cv2.INTER_AREA)
        return grasps_of(replace(seen, person=small))

    assert with_person(bar((160, 120), 200, 40), 0.4).refusals == {0: "near a person"}
    assert with_person(bar((160, 160), 300, 40)).refusals == {0: "near a person"}
    assert with_person(bar((110, 150), 110, 30))[0].point[0] > 178
    assert with_person(bar((160, 220), 300, 30)) == grasps_of(seen)


def test_no_grasp_is_on_what_may_be_a_blade():
    knife, blade = bar((160, 120), 200, 14), bar((200, 120), 120, 14)
    unsure = observed(("grasp", knife, {"grasp": 0.8, "cut": 0.2}))
    assert grasps_of(unsure, min_certainty=0).refusals == {0: "may be a blade"}
    # The handle's mask runs on over a blade that is too faint to have a mask of its own.
    (grasp,) = grasps_of(observed(("grasp", knife), ("cut", 0.45 * blade, 0.9)))
    assert grasp.point[0] < 135
    assert grasps_of(observed(("grasp", knife)))[0].point[0] > 150


@pytest.mark.parametrize("kind", ["handle", "pliers", "cup"])
def test_an_earlier_point_is_kept_while_it_is_good(kind):
    arms, jaws = pliers(0, 12)
    parts = {
        "handle": hammer(),
        "pliers": [("grasp", np.maximum(*arms)), ("clamp", jaws, 0.9)],
        "cup": View(standing("wrap-grasp", 0.08, 0.12, is_open=True), tilt=60).parts,
    }[kind]
    seen = observed(*parts)
    (first,) = grasps_of(seen)
    earlier = tuple(np.rint(first.point - 6 * np.array(first.direction)).astype(int).tolist())
    assert grasps_of(seen, near=[(5, 5), earlier])[0].point == earlier
    assert grasps_of(seen, near=[(5, 5), (900, -4)]) == [first]


@pytest.mark.parametrize("seed", range(6))
def test_any_blobs_give_each_graspable_part_a_grasp_in_view_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    for _ in range(8):
        parts = []
        for name in rng.choice(["grasp", "grasp", "wrap-grasp", "contain", "clamp", "cut"], 6):
            centre, sizes = rng.uniform((0, 0), (320, 240)), rng.choice([2, 3, 12, 40, 150], (2, 2))
            mask = np.maximum(*(bar(centre, *size, rng.uniform(0, 180)) for size in sizes))
            parts.append((name, mask))
        seen = observed(*parts)
        rough = cv2.resize(rng.uniform(0.5, 0.6, (4, 5)), SIZE[::-1]) * (rng.random(SIZE) > 0.3)
        for depth in (None, rough, rough * (rng.random(SIZE) > 0.98)):
            grasps = grasps_of(seen, depth)
            expected = [i for i, name in enumerate(seen.names) if "grasp" in name]
            assert sorted([*grasps.refusals, *(g.part for g in grasps)]) == expected
            assert all(0 <= g.point[0] < 320 and 0 <= g.point[1] < 240 for g in grasps)
            json.dumps([g.as_dict() for g in grasps], allow_nan=False)


def test_a_selection_has_the_grasps_that_its_parts_have_in_the_whole():
    seen = observed(*hammer(180, (160, 60)), ("grasp", bar((160, 180), 120, 16), 0.95))
    whole, handles = grasps_of(seen), seen[seen.names == "grasp"]
    assert len(whole) == len(handles) == 2 and whole[0].direction[0] < -0.99
    expected = [replace(g, part=place, working_part=None) for place, g in enumerate(whole)]
    assert grasps_of(handles) == expected and expected[0].working_name == "pound"
    assert grasps_of(handles[::-1][1:]) == expected[:1]
    knife = observed(
        ("grasp", bar((160, 120), 200, 14)), ("cut", 0.45 * bar((200, 120), 120, 14), 0.9)
    )
    assert grasps_of(knife[0])[0].point[0] < 135


def test_segment_gives_poses_and_each_point_lies_on_a_tool(cli, scene, tmp_path):
    Image.fromarray(scene.pixels).save(tmp_path / "bench.png")
    Image.fromarray(np.full((480, 640), 500, np.uint16)).save(tmp_path / "depth.png")
    depth = ["--depth", tmp_path / "depth.png", "--intrinsics", 600, 600, 320, 240]
    assert cli("segment", tmp_path / "bench.png", "--out", tmp_path / "out", *depth)[0] == 0
    entries = json.loads((tmp_path / "out/results.json").read_text())
    grasps = [entry["grasp"] for entry in entries if entry["grasp"]]
    handles = np.zeros((480, 640), np.uint8)
    for mask in scene.masks[scene.labels == 1]:  # pliers are taken over the gap between theirs
        cv2.fillConvexPoly(handles, cv2.convexHull(cv2.findNonZero(mask.view("u1"))), 1)
    assert len(grasps) >= 2 and all(handles[g["point"][1], g["point"][0]] for g in grasps)
    for pose in (grasp["pose"] for grasp in grasps):
        assert pose["position"][2] == pose["matrix"][2][3] == pytest.approx(0.5)
        assert pose["pregrasp"][2] == pytest.approx(0.4)
