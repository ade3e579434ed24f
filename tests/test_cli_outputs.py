"""What `segment` and `watch` keep, and what they leave alone."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from media_helpers import MEDIA
from PIL import Image

from surehand.datasets.scenes import draw_scene
from surehand.forecast.forecaster import load_forecaster, save_forecaster
from surehand.utils.outputs import sole_writer


@pytest.fixture(scope="module")
def benches():
    return [Image.fromarray(draw_scene(seed, (240, 320), tools=2).pixels) for seed in (0, 1)]


@pytest.fixture
def days(benches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day, bench in zip(("day1", "day2"), benches, strict=True):
        (tmp_path / day).mkdir()
        bench.save(tmp_path / day / "a.jpg")
    return tmp_path


def results(out):
    return json.loads((out / "results.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_run_adds_and_a_repeated_one_changes_nothing(cli, days):
    cli("segment", "day1", "--labelme")
    first, files = results(days / "out"), contents(days / "out")
    assert cli("segment", "day2", "--labelme")[0] == 0
    both, after = results(days / "out"), contents(days / "out")
    assert {"novelty", "unfamiliar", "held", "object", "no_grasp", "doubt"} <= first[0].keys()
    assert both[: len(first)] == first
    assert {(e["image_id"], e["file_name"]) for e in both} == {(1, "a.jpg"), (2, "day2/a.jpg")}
    assert [path.name for path in files if files[path] != after[path]] == ["results.json"]
    assert json.loads(after[days / "out/labelme/a-2.json"])["imagePath"] == "../../day2/a.jpg"
    assert cli("segment", days / "day2/a.jpg", "day2/../day1", "--labelme")[0] == 0
    assert contents(days / "out") == after


def test_a_photo_that_changed_loses_its_earlier_parts(cli, days):
    cli("segment", "day1", "day2", "--no-pictures")
    Image.new("RGB", (64, 48), "grey").save("day1/a.jpg")
    cli("segment", "day1", "--no-pictures")
    assert {entry["file_name"] for entry in results(days / "out")} == {"day2/a.jpg"}


def test_results_that_name_no_source_are_neither_lost_nor_doubled(cli, days):
    (days / "out").mkdir()
    old = [
        {"image_id": n, "file_name": f, "epistemic": 0} for n, f in enumerate(("b.jpg", "a.jpg"))
    ]
    (days / "out/results.json").write_text(json.dumps(old))
    cli("segment", "day1", "--no-pictures")
    assert [entry for entry in results(days / "out") if "source" not in entry] == old[:1]
    [kept] = days.glob("out/results.*.json")
    assert json.loads(kept.read_text()) == old


def test_another_tools_results_are_refused(cli, days):
    (days / "results.json").write_text('[{"image_id": 1, "score": 0.5}]')
    before = contents(days)
    assert "not from surehand" in cli("segment", "day1", "--out", days)[2]
    assert contents(days) == before


def test_odd_files_do_not_end_the_batch(cli, days):
    for name in ("n" * 250 + ".jpg", os.fsdecode(b"caf\xe9.jpg"), "z.jpg"):
        shutil.copy("day1/a.jpg", days / "day1" / name)
    (days / "day1/loop.jpg").symlink_to("loop.jpg")
    (days / "day1/back").symlink_to(days / "day1")
    status, _, errors = cli("segment", "x" * 300, "day1", "--labelme")
    assert status == 1 and "loop.jpg" in errors and "2 failed, 4 done" in errors
    assert len(list(days.glob("out/*.png"))) == len(list(days.glob("out/labelme/*"))) == 4
    cli("segment", "day1")
    assert len(list(days.glob("out/*.png"))) == 4


def test_pages_and_video_frames_each_get_results(cli, benches, days):
    benches[0].save("scan.tif", save_all=True, append_images=[benches[1].copy()])
    benches[0].save("clip.gif", save_all=True, append_images=benches[::-1] * 2, duration=400)
    cli("segment", "scan.tif", "clip.gif", "--no-pictures")
    names = list(dict.fromkeys(entry["file_name"] for entry in results(days / "out")))
    assert names == ["scan.tif#page=1", "scan.tif#page=2", "clip.gif#t=0.000", "clip.gif#t=1.200"]
    cli("segment", "clip.gif", "--no-pictures", "--interval", 1.5)
    assert {entry.get("time") for entry in results(days / "out")} == {None, 0, 1.6}


def test_a_video_is_segmented_at_a_stated_interval(cli, days):
    status, _, errors = cli("segment", MEDIA / "portrait.mp4", "--labelme")
    assert status == 0 and "a frame every 1 s" in errors
    names = ["portrait-0000.000s", "portrait-0001.000s"]
    assert sorted(path.stem for path in days.glob("out/*.png")) == names
    draft = json.loads((days / f"out/labelme/{names[1]}.json").read_text())
    assert draft["imageData"] and (draft["imageHeight"], draft["imageWidth"]) == (64, 48)


def test_depth_and_gripper_options_reach_the_poses(cli, scene, days):
    def grasps(*options):
        command = ["segment", "a.png", "--no-pictures", "--depth", "depth.npy"]
        status, line, errors = cli(*command, "--intrinsics", 600, 600, 320, 240, *options)
        assert status == 0, errors
        return line, [entry["grasp"] for entry in results(days / "out") if entry["grasp"]]

    Image.fromarray(scene.pixels).save("a.png")
    np.save("depth.npy", np.where(scene.masks.any(0), 5800, 6000).astype("u2"))
    _, straight = grasps("--depth-scale", 1e-4)
    assert straight and all(abs(g["pose"]["position"][2] - 0.59) < 0.02 for g in straight)
    _, bent = grasps("--depth-scale", 1e-4, "--distortion", -0.3, 0, 0, 0)
    assert bent[0]["pose"]["position"] != straight[0]["pose"]["position"]
    line, none = grasps("--depth-scale", 1e-4, "--max-width", 0.002)
    assert not none and "too wide" in line
    assert "too wide" in {entry["no_grasp"] for entry in results(days / "out")}
    assert "need depth" in cli("segment", "a.png", "--fingers", 0.02, 0.01, 0.05)[2]
    assert "no class 'lid'" in cli("segment", "a.png", "--graspable", "grasp", "lid")[2]


def test_sigterm_keeps_finished_work_beside_earlier_work(cli, days):
    cli("segment", "day2", "--no-pictures")
    for number in range(300):
        os.link("day1/a.jpg", f"day1/{number}.jpg")
    command = [sys.executable, "-m", "surehand", "segment", "day1", "--no-pictures"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGTERM)
        done = 1 + len(run.stdout.readlines())
    assert run.returncode == 130 and done < 300
    assert len({entry["source"] for entry in results(days / "out")}) == 1 + done


@pytest.mark.parametrize("command", ["segment", "watch"])
def test_a_second_run_at_the_same_time_is_refused(cli, days, command):
    with sole_writer(days / "out"):
        status, _, errors = cli(command, "day1")
    assert status == 1 and "Another run" in errors and not (days / "out").exists()


def test_watch_replaces_only_its_own_files(cli, days):
    assert cli("watch", "day1")[0] == 0
    assert "is an input" in cli("watch", "out/video.mp4", "--overwrite", "--no-video")[2]
    assert cli("watch", "day2", "--overwrite", "--no-video")[0] == 0
    assert not (days / "out/video.mp4").exists()
    shutil.copy(MEDIA / "trimmed.mp4", "out/video.mp4")
    assert cli("watch", "day1", "--overwrite", "--no-video")[0] == 0
    before = contents(days / "out")
    assert "video.mp4 exists and is not from" in cli("watch", "day1", "--overwrite")[2]
    assert contents(days / "out") == before
    assert before[days / "out/video.mp4"] == (MEDIA / "trimmed.mp4").read_bytes()


def test_watch_judges_frames_for_another_detector_without_segmenting(cli, days):
    save_forecaster(replace(load_forecaster(), detector="mine.onnx"), days / "mine")
    for options in (["--forecaster", "mine"], ["--no-segment"]):
        assert cli("watch", "day1", "--overwrite", *options)[0] == 0
        line = json.loads((days / "out/frames.jsonl").read_text())
        assert line["parts"] == [] and isinstance(line["forecast_loss"], float)
        assert "leave out --uncertain" in cli("watch", "day1", "--uncertain", 1, *options)[2]


@pytest.mark.parametrize(("limit", "name"), [(60_000, "video.mp4"), (2_000, "frames.jsonl")])
def test_a_full_disk_is_an_error_that_leaves_no_broken_file(days, limit, name):
    resource = pytest.importorskip("resource")
    for number, noise in enumerate(np.random.default_rng(0).integers(256, size=(8, 480, 640))):
        Image.fromarray(noise.astype("u1")).save(f"day1/{number}.bmp")
    run = subprocess.run(
        [sys.executable, "-m", "surehand", "watch", "day1", *["--no-video"] * (limit < 9_000)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert f"{name} could not be written" in run.stderr
    assert {path.name for path in days.glob("out/*")} <= {"frames.jsonl", "timeline.png"}
    lines = (days / "out/frames.jsonl").read_text().splitlines()
    assert [json.loads(line)["frame"] for line in lines] == list(range(len(lines)))
