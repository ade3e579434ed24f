import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import surehand
from surehand import SurehandError, Watcher
from surehand.datasets.scenes import draw_scene
from surehand.streaming.overlap import side_by_side
from surehand.structures.boxes import box_ious


@pytest.fixture
def watcher(model):
    return Watcher(model)


@pytest.fixture
def play(watcher):
    """Feeds frames at 10 a second, each with fresh sensor noise."""
    rng, clock = np.random.default_rng(0), itertools.count()

    def run(*frames):
        noisy = ((f + rng.integers(-2, 3, f.shape)).clip(0, 255).astype("u1") for f in frames)
        return [watcher.update(frame, next(clock) / 10, 0.0) for frame in noisy]

    return run


def shifted(pixels, x):
    return cv2.warpAffine(pixels, np.float64([[1, 0, x], [0, 1, 0]]), (640, 480), None, 1, 1)


def hammer_region(scene):
    head = scene.masks[scene.labels == 2][0]
    columns = np.flatnonzero(head.any(0))
    return np.s_[:, columns[0] - 10 : columns[-1] + 25]


def test_a_still_bench_is_ok_keeps_its_ids_and_keeps_its_doubt(play, scene):
    first, *_, last = reports = play(*[scene.pixels] * 15)
    assert {report.verdict for report in reports} == {"ok"}
    assert all(sorted(report.tracks) == sorted(first.tracks) for report in reports)
    assert len(last.grasps) == 4 and all(last.parts.names[g.part] == "grasp" for g in last.grasps)
    assert last.parts.mean_epistemic.mean() > 0.7 * first.parts.mean_epistemic.mean()
    for part in range(len(last.parts)):
        p = last.parts.probability(part)
        assert np.allclose(
            last.parts.aleatoric(part) + last.parts.epistemic(part), p * (1 - p), atol=1e-6
        )


def test_parts_are_followed_through_a_blurred_stretch(model, play, scene):
    frames = [shifted(scene.pixels, -6 * n) for n in range(8)]
    frames[5:] = [cv2.blur(frame, (35, 1)) for frame in frames[5:]]
    reports = play(*frames)
    truth = shifted(scene.masks.any(0).astype("u1"), -42) > 0
    fused, single = (
        surehand.metrics.weighted_f(truth, seen.label_map() > 0)
        for seen in (reports[-1].parts, model.segment(frames[-1]))
    )
    assert fused > max(0.85, single + 0.03)
    assert len(set(reports[0].tracks) & set(reports[-1].tracks)) >= 7
    assert all(report.found_now[grasp.part] for report in reports for grasp in report.grasps)


@pytest.mark.parametrize("change", ["removed", "hidden", "all removed"])
def test_a_tool_that_goes_is_dropped_at_once(play, scene, change):
    after, region = scene.pixels.copy(), hammer_region(scene)
    after[region] = scene.pixels[:, -3:-2] if change == "removed" else (70, 70, 80)
    if change == "all removed":  # a bare bench, which the forecaster takes for a poor frame
        after[:] = np.median(scene.pixels, (0, 1))
    *_, before, now = play(*[scene.pixels] * 5, after)
    assert "pound" in [grasp.working_name for grasp in before.grasps]
    assert "pound" not in now.parts.names
    assert all(grasp.point[0] < region[1].start for grasp in now.grasps)


def test_a_nudged_tool_leaves_no_ghost(model, play, scene):
    after, region = scene.pixels.copy(), hammer_region(scene)
    after[region] = shifted(scene.pixels, 14)[region]
    fused, single = (
        play(*[scene.pixels] * 5, after)[-1].parts.label_map(),
        model.segment(after).label_map(),
    )
    assert np.count_nonzero(fused != single) < 0.04 * np.count_nonzero(single)


def test_a_frozen_stale_or_covered_camera_is_never_ok(model, scene):
    frames = [shifted(scene.pixels, n) for n in range(3)]
    thumb = np.random.default_rng(0).normal((90, 20, 20), 6, (480, 640, 3)).clip(0).astype("u1")
    for reason, calls in {
        "frozen": [(frames[0], 0), (frames[0].copy(), 0.1)],
        "frozen camera": [(frames[n % 2], n / 10) for n in range(4)],
        "stale": [(frames[0], 0), (frames[1], 0)],
        "stale camera": [(frames[0], 0, None, None, None, None, 2.0)],
        "covered": [(frames[0], 0), (thumb, 0.1)],
        "too dark": [(0 * thumb, 0)],
    }.items():
        watcher = Watcher(model)
        report = [watcher.update(*call) for call in calls][-1]
        assert report.verdict != "ok" and reason in report.reason
        assert not report.grasps and report.speed_limit == 0
    assert Watcher(model).no_frame(1).as_dict()["verdict"] == "blind"


def test_a_jump_back_or_another_size_resets_the_tracks(watcher, scene):
    frames = [shifted(scene.pixels, n) for n in range(3)] + [scene.pixels[:470]]
    a, b, c, d = (
        set(watcher.update(f, t).tracks) for f, t in zip(frames, (5, 5.1, 1, 1.1), strict=True)
    )
    assert a == b and c and d and not (b & c or c & d)


def test_the_first_grasp_stays_put_on_a_still_bench(model, scene):
    watcher, rng, points = Watcher(model), np.random.default_rng(0), []
    twins = np.hstack([scene.pixels[:, :320]] * 2)  # two equally good grasps on each tool
    for number in range(12):
        frame = cv2.add(twins, 4 * rng.standard_normal(twins.shape, "f4"), dtype=cv2.CV_8U)
        points.append(watcher.update(frame, number / 10, 0).grasps[0].point)
    assert np.ptp(points[2:], axis=0).max() < 10


@pytest.mark.parametrize(("step", "plain"), [(3, False), (12, False), (6, True)])
def test_a_moving_tool_gets_no_grasp_until_it_rests(play, scene, step, plain):
    tool = draw_scene(1, tools=1)
    bench = np.full_like(tool.pixels, 150) if plain else draw_scene(1, tools=0).pixels

    def at(x):
        inside = shifted(tool.masks.any(0).astype("u1"), x)[..., None]
        return np.where(inside, shifted(tool.pixels, x), bench)

    reports = play(*[at(step * n) for n in range(8)], *[at(step * 7)] * 12)
    for report in reports[3:8]:
        assert not report.grasps and "moving" in report.reason
        assert "moving" in [part["no_grasp"] for part in report.as_dict()["parts"]]
    assert reports[-1].grasps and not any(reports[-1].moving)


def test_parts_keep_their_grasps_while_only_the_camera_moves(play, scene):
    reports = play(*[shifted(scene.pixels, -5 * n) for n in range(7)])
    assert all(report.grasps and not any(report.moving) for report in reports)


def test_the_guards_reach_the_fused_parts_and_the_reason(model, play, scene, monkeypatch):
    cluster, sample, hints = model.cluster, model.sample, []

    def guarded(samples):
        merged = cluster(samples)
        for part in merged.parts:
            part.held, part.novelty, part.object_id = len(hints) == 1, 0.9 * (len(hints) == 1), 7
        return replace(merged, person=np.ones((4, 4), "f4"), unsettled=np.ones((8, 8), "f4"))

    monkeypatch.setattr(model, "cluster", guarded)
    monkeypatch.setattr(
        model, "sample", lambda *a, **k: hints.append(k["hints"]) or sample(*a, **k)
    )
    first, second = play(scene.pixels, scene.pixels)
    assert all(words in first.reason for words in ("held", "unfamiliar", "high doubt"))
    assert first.parts.unfamiliar.all() and first.parts.person_map().all()
    # A hand that one frame misses is still there.
    assert second.parts.held.all() and not second.grasps and len(set(second.parts.objects)) == 1
    assert len(hints[0]) == 0 and box_ious(hints[1], first.parts.boxes).max(1).min() > 0.9


def test_a_models_own_forecaster_is_found_and_another_detectors_needs_no_model(tmp_path, scene):
    stored = Path(__file__).parent / "stored/v1"
    folder = shutil.copytree(stored / "model", tmp_path / "model")
    shutil.copytree(stored / "forecaster", folder / "forecaster")
    watcher = Watcher(folder)
    assert watcher.forecaster.detector == watcher.model.identity

    others = replace(surehand.load_forecaster(), detector="onnx:0123")
    for watcher in (Watcher(forecaster=others), Watcher(segment=False)):
        report = watcher.update(scene.pixels, 0, 0.1)
        assert watcher.model is None and report.verdict == "ok" and report.speed_limit > 0
        assert report.as_dict()["parts"] == [] and report.parts.label_map().shape == (480, 640)


def test_a_forecaster_for_other_weights_is_refused(model):
    with pytest.raises(SurehandError, match="The forecaster is for detr"):
        Watcher(model, replace(surehand.load_forecaster(), detector="detr"))


@pytest.fixture
def clip(scene, tmp_path):
    (tmp_path / "clip").mkdir()
    for number in range(12):
        Image.fromarray(shifted(scene.pixels, number)).save(tmp_path / f"clip/{number}.jpg")
    return tmp_path / "clip"


def check_outputs(out):
    records = [json.loads(line) for line in (out / "frames.jsonl").read_text().splitlines()]
    assert cv2.VideoCapture(str(out / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(records)
    assert Image.open(out / "timeline.png").width > 1000
    return records


def test_watch_writes_its_log_video_timeline_and_uncertain_frames(cli, clip, tmp_path):
    command = ["watch", clip, "--out", tmp_path / "out", "--fps", 4, "--uncertain", 2]
    assert cli(*command)[0] == 0
    records = check_outputs(tmp_path / "out")
    assert [record["time"] for record in records] == [n / 4 for n in range(12)]
    assert records[0]["velocity"] is None and isinstance(records[0]["forecast_loss"], float)
    assert len({part["track"] for record in records for part in record["parts"]}) == 8
    assert len(list((tmp_path / "out/uncertain").iterdir())) == 2
    assert "add --overwrite" in cli(*command)[2]
    assert "no class 'hammer'" in cli(*command, "--overwrite", "--working", "hammer")[2]


def test_ctrl_c_leaves_valid_files(clip, tmp_path):
    for number in range(12, 600):
        (clip / f"{number}.jpg").symlink_to(clip / f"{number % 12}.jpg")
    log = tmp_path / "out/frames.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "surehand", "watch", clip, "--out", log.parent]
    ) as run:
        while run.poll() is None and not (log.exists() and log.read_text().count("\n") > 2):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130 and 2 < len(check_outputs(log.parent)) < 600


def recording(scene, count=8):
    """The hammer is taken away halfway."""
    rng, cleared = np.random.default_rng(0), scene.pixels.copy()
    cleared[hammer_region(scene)] = np.median(scene.pixels, (0, 1))
    for n in range(count):
        rgb = (scene.pixels if n < count // 2 else cleared) + rng.integers(-2, 3, cleared.shape)
        yield surehand.Frame(rgb.clip(0, 255).astype("u1"), n / 10, 0.0)


def test_overlapped_frames_get_the_reports_that_they_get_one_by_one(model, watcher, scene):
    frames = list(recording(scene))
    pairs = list(Watcher(model).watch(frames))
    assert [frame for frame, _ in pairs] == frames
    for number, (frame, report) in enumerate(pairs):
        alone = watcher.update(frame)
        assert (report.time, report.verdict) == (alone.time, alone.verdict)
        assert len(report.grasps) == len(alone.grasps)
        found = report.parts[np.array(report.found_now)].names
        assert ("pound" in found) == (number < 4)


@pytest.fixture
def hints_for(watcher, monkeypatch):
    """Watches a recording, and gives each frame's hints with its report."""
    sample, hints = surehand.Segmenter.sample, {}

    def noting(model, rgb, *arguments, **options):
        hints[id(rgb)] = options["hints"]
        return sample(model, rgb, *arguments, **options)

    monkeypatch.setattr(surehand.Segmenter, "sample", noting)
    return lambda frames: [(hints[id(f.rgb)], report) for f, report in watcher.watch(frames)]


def test_hints_for_overlapped_frames_keep_up_with_the_camera(hints_for, scene):
    frames = [surehand.Frame(shifted(scene.pixels, -8 * n), n / 10) for n in range(6)]
    hints, report = hints_for(frames)[-1]
    assert len(hints) >= 2
    assert np.median(abs(hints[:, None] - report.parts.boxes).max(2).min(1)) < 8  # of 24 moved


def test_no_look_is_spent_on_a_tool_that_has_gone(hints_for, scene):
    (before, _), (after, _) = hints_for(list(recording(scene)))[3:5]
    edge = hammer_region(scene)[1].start
    assert (before[:, 0] > edge).any() and not (after[:, 0] > edge).any()
    assert len(after) == (before[:, 0] < edge).sum() > 0


def test_a_recording_that_is_left_early_does_not_mislead_the_tracks(watcher, scene):
    frames = [surehand.Frame(shifted(scene.pixels, -30 * n), n / 10) for n in range(4)]
    _, first = next(watcher.watch(frames))
    assert set(first.tracks) == set(watcher.update(scene.pixels // 2 * 2, 0.1).tracks)


@pytest.mark.parametrize(("threads", "ways", "each"), [(1, 1, 1), (2, 2, 1), (5, 2, 2)])
def test_overlapped_passes_stay_within_the_models_threads(threads, ways, each):
    model = surehand.load(threads=threads, device="cpu")
    shared, at_once = side_by_side(model)
    assert (at_once, shared.engines[0].trunk.cores) == (ways, each)
    assert model.engines[0].trunk.cores == threads


def test_a_live_frame_never_waits_for_later_ones(watcher, scene):
    taken = []

    def camera():
        for frame in recording(scene, 3):
            taken.append(frame)
            yield replace(frame, time=time.monotonic(), live=True)
        yield None

    reports = [(len(taken), report) for _, report in watcher.watch(camera())]
    assert [count for count, _ in reports] == [1, 2, 3, 3]
    assert reports[-1][1].verdict == "blind"


def test_frames_that_were_read_before_a_fault_are_reported(watcher, scene):
    def failing():
        yield from recording(scene, 3)
        raise SurehandError("The disk is gone.")

    times = []
    with pytest.raises(SurehandError, match="disk"):
        times.extend(report.time for _, report in watcher.watch(failing()))
    assert times == [0, 0.1, 0.2]
