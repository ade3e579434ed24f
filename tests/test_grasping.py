import json
import math
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import surehand
from surehand import GraspRules, Intrinsics, SurehandError
from surehand.datasets.scenes import write_scenes
from surehand.grasping.safe_region import THRESHOLDS, controlled_threshold, risk_curve
from surehand.inference.config import BUNDLED_MODEL

SIZE, CAMERA = (480, 640), Intrinsics(600, 600, 320, 240)
YS, XS = np.indices(SIZE)


def bar(centre, length, width, degrees):
    along = (XS - centre[0] + 1j * (YS - centre[1])) / np.exp(1j * math.radians(degrees))
    return (length / 2 - abs(along.real) + 0.5).clip(0, 1) * (
        width / 2 - abs(along.imag) + 0.5
    ).clip(0, 1)


def observed(model, *parts):
    found = [
        {
            "box": (0, 0, 640, 480),
            "mask": mask,
            "label": model.class_names.index(name),
            "score": score,
        }
        for name, mask, score in parts
    ]
    return surehand.merge([found], model.class_names, SIZE)


def hammer(degrees, centre=(320, 240)):
    tip = np.array(centre) + 115 * np.array(
        [math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]
    )
    return ("grasp", bar(centre, 200, 24, degrees), 0.99), (
        "pound",
        bar(tip, 30, 90, degrees),
        0.98,
    )


@pytest.mark.parametrize("degrees", [0, 35, 90, 160, -110])
def test_a_grasp_has_the_handles_middle_width_and_the_way_to_its_head(model, degrees):
    seen = observed(model, *hammer(degrees))
    (grasp,) = model.grasps(seen)
    assert math.dist(grasp.point, (320, 240)) < 12
    assert grasp.width == pytest.approx(24, abs=0.5)
    assert math.degrees(grasp.angle) == pytest.approx(degrees, abs=2)
    assert grasp.working_name == seen.names[grasp.working_part] == "pound"


def test_grasps_are_ranked_and_filtered(model):
    crowded = (
        ("grasp", bar((320, 100), 200, 40, 0), 0.99),
        ("drive", bar((320, 135), 300, 10, 0), 0.9),
    )
    seen = observed(model, *hammer(0, (320, 380)), *crowded)

    def rows(**rules):
        return [round(g.point[1], -1) for g in model.grasps(seen, GraspRules(**rules))]

    assert rows() == [380, 100]
    assert model.grasps(seen)[1].clearance == pytest.approx(10, abs=1.5)
    assert rows(working="pound") == rows(max_width_pixels=30) == [380]
    assert rows(max_width=0.1) == []  # without depth, no width is known in metres
    (reachable,) = model.grasps(seen, GraspRules(workspace=(0, 0, 260, 200)))
    assert reachable.point[0] < 260 and reachable.width == pytest.approx(40, abs=1)
    with pytest.raises(SurehandError, match="no class 'cut'"):
        rows(working="cut")


def test_nothing_is_offered_without_a_safe_region(model):
    assert model.grasps(observed(model, ("grasp", 0.7 * bar((320, 240), 200, 24, 0), 0.6))) == []
    assert model.grasps(observed(model)) == []


@pytest.mark.parametrize("kind", ["millimetres", "metres"])
@pytest.mark.parametrize("seed", range(4))
def test_poses_are_right_to_two_millimetres_on_a_slope_with_holes(model, kind, seed):
    rng = np.random.default_rng(seed)
    seen = observed(model, *hammer(rng.uniform(0, 360), rng.uniform(170, 310, 2)))
    normal = np.array([*rng.uniform(-0.3, 0.3, 2), 1])
    rays = np.dstack([(XS - 320) / 600, (YS - 240) / 600, np.ones(SIZE)])
    true = 0.6 / (rays @ normal)
    depth = true + rng.normal(0, 0.002, SIZE) + 0.3 * (rng.random(SIZE) < 0.03)
    depth[rng.random(SIZE) < 0.3] = 0 if kind == "millimetres" else np.nan
    cv2.circle(depth, model.grasps(seen)[0].point, 9, 0, -1)
    depth = np.round(1000 * depth).astype("u2") if kind == "millimetres" else depth.astype("f4")

    (grasp,) = model.grasps(seen, depth=depth, intrinsics=CAMERA)
    x, y = grasp.point
    assert math.dist(grasp.pose.position, rays[y, x] * true[y, x]) < 0.002
    assert grasp.pose.width == pytest.approx(24 / 600 * true[y, x], abs=0.002)
    along, _, approach = Rotation.from_quat(grasp.pose.orientation).as_matrix().T
    assert along[:2] @ grasp.direction > 0.9 and abs(along @ normal) < 0.08 and approach[2] > 0.9
    assert model.grasps(seen, depth=0 * depth, intrinsics=CAMERA)[0].pose is None
    assert model.grasps(seen, GraspRules(max_width=0.01), depth, CAMERA) == []


def test_depth_that_is_not_aligned_is_refused(model):
    with pytest.raises(SurehandError, match="aligned to the colour image"):
        model.grasps(observed(model), depth=np.ones((240, 320), "u2"), intrinsics=CAMERA)


def test_the_risk_is_the_share_of_safe_pixels_outside_the_true_part(model):
    mask, truth = np.zeros((2, *SIZE))
    mask[:10, :30], mask[:10, 30:40], truth[:10, :35] = 0.95, 0.7, 1
    curve = risk_curve(
        observed(model, ("grasp", mask, 1)), truth[None] > 0, np.array([1]), ["grasp"]
    )
    assert np.interp([0.6, 0.8, 0.99], THRESHOLDS, curve) == pytest.approx([5 / 40, 0, 0])


def test_the_threshold_keeps_its_promise_though_the_loss_is_not_monotone():
    rng = np.random.default_rng(0)

    def curves(count):
        falling = rng.uniform(0, 0.4, (count, 1)) * (1.001 - THRESHOLDS)
        return falling + (rng.random((count, 1)) < 0.01) * (abs(THRESHOLDS - 0.95) < 0.02)

    truth = curves(5000).mean(0)
    chosen = [controlled_threshold(curves(60), 0.05) for _ in range(200)]
    assert 0.015 < np.interp(chosen, THRESHOLDS, truth).mean() <= 0.05
    bump = np.tile(abs(THRESHOLDS - 0.8) < 0.01, (30, 1))
    assert controlled_threshold(bump, 0.05) == pytest.approx(0.81, abs=0.002)
    with pytest.raises(SurehandError, match="at least 19 photos"):
        controlled_threshold(curves(18), 0.05)


def test_calibrate_stores_a_threshold_for_these_weights_only(cli, model, tmp_path):
    folder = shutil.copytree(BUNDLED_MODEL, tmp_path / "model")
    write_scenes(tmp_path / "data", 10, (240, 320), tools=2)
    assert cli("calibrate", tmp_path / "data", "--model", folder, "--risk", 0.2)[0] == 0
    made = surehand.load(folder).calibration
    assert (made.risk, made.photos, made.model) == (0.2, 10, model.identity)
    (earlier,) = folder.glob("calibration.*.json")
    assert surehand.Calibration.read(earlier) == model.calibration
    refused = cli("calibrate", tmp_path / "data", "--model", folder, "--graspable", "drive")
    assert "photos" in refused[2] and surehand.load(folder).calibration == made
    replace(made, model="surehand:other").write(tmp_path / "other.json")
    with pytest.raises(SurehandError, match="for other weights"):
        surehand.load(calibration=tmp_path / "other.json")


def test_segment_gives_poses_and_each_point_lies_on_a_handle(cli, scene, tmp_path):
    Image.fromarray(scene.pixels).save(tmp_path / "bench.png")
    Image.fromarray(np.full(SIZE, 500, np.uint16)).save(tmp_path / "depth.png")
    depth = ["--depth", tmp_path / "depth.png", "--intrinsics", 600, 600, 320, 240]
    assert cli("segment", tmp_path / "bench.png", "--out", tmp_path / "out", *depth)[0] == 0
    grasps = [
        e["grasp"] for e in json.loads((tmp_path / "out/results.json").read_text()) if e["grasp"]
    ]
    assert sorted(g["working_name"] for g in grasps) == ["clamp", "drive", "pound", "turn"]
    handles = scene.masks[scene.labels == 1].any(0)
    assert all(handles[g["point"][1], g["point"][0]] for g in grasps)
    assert [g["pose"]["position"][2] for g in grasps] == pytest.approx([0.5] * 4)
