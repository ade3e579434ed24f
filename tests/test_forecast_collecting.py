import csv
import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import surehand
from surehand import CollectOptions, SurehandError
from surehand.datasets.scenes import draw_scene
from surehand.forecast.collect.camera import Conditions, photograph
from surehand.forecast.collect.detectors import Found, kept_score, open_detector
from surehand.forecast.table import read_rows


def sharp_eyed(rgb):
    """A stand-in detector that needs light and detail."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 1)
    return min(float(np.quantile(abs(cv2.Laplacian(grey, cv2.CV_32F)), 0.99)) / 12, 1)


def cells(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(8):
        Image.fromarray(draw_scene(seed, (120, 160), tools=2).pixels).save(folder / f"{seed}.png")
    (folder / "_classes.csv").write_text("filename,hammer\n0.png,1\n")
    return folder


def test_two_steps_lead_from_photos_to_a_forecaster(photos, tmp_path):
    assert surehand.collect_table(photos, tmp_path / "t.csv", sharp_eyed) >= 8 * 25
    fit = surehand.fit_forecaster(tmp_path / "t.csv")
    assert fit.scores["groups"] == 8 and fit.scores["r2"] > 0.4
    surehand.save_forecaster(fit.forecaster, tmp_path / "f")
    loaded = surehand.load_forecaster(tmp_path / "f")
    assert loaded.detector.startswith("python:sharp_eyed:")
    for speeds in ((), (1.0,), (1.0, 0.5)):
        assert loaded.predict(photos / "0.png", *speeds) == fit.forecaster.predict(
            photos / "0.png", *speeds
        )


def test_a_stopped_collection_goes_on_to_the_same_table(photos, tmp_path):
    calls, options = [], CollectOptions(scenes=1)

    def tiring(rgb):
        calls.append(1)
        if len(calls) == 14:
            raise KeyboardInterrupt
        return sharp_eyed(rgb)

    with pytest.raises(KeyboardInterrupt):
        surehand.collect_table(photos, tmp_path / "a.csv", tiring, options)
    with pytest.raises(SurehandError, match="unfinished run with other"):
        surehand.collect_table(photos, tmp_path / "a.csv", tiring, CollectOptions(scenes=2))
    with (tmp_path / "a.csv.partial").open("a") as journal:
        journal.write('\n["4 3.png", [{"trial')  # as a kill would leave it
    surehand.collect_table(photos, tmp_path / "a.csv", tiring, options)
    assert len(calls) == 14 + 6 * 6
    surehand.collect_table(photos, tmp_path / "b.csv", tiring, options)
    assert cells(tmp_path / "a.csv") == cells(tmp_path / "b.csv")
    with pytest.raises(SurehandError, match="exists"):
        surehand.collect_table(photos, tmp_path / "b.csv", tiring, options)


def test_the_track_has_twenty_bins_and_its_controls(photos, tmp_path):
    def everywhere(rgb):
        sides = np.geomspace(8, 140, 12)
        return [("sign", 0.9, (160 - s / 4, 120 - s / 2, 160 + s, 120 + s / 2)) for s in sides]

    surehand.collect_table(
        photos, tmp_path / "t.csv", everywhere, CollectOptions(track=True, scenes=5)
    )
    rows = read_rows(tmp_path / "t.csv")
    assert len(rows) == 5 * 3 * 20 and len(set(rows.bin)) == 20 and len(set(rows.group)) == 5


def test_a_false_detection_does_not_stand_in_for_a_lost_one():
    sign, elsewhere = (Found("sign", 0.9, np.array([x, 0, x + 10, 10])) for x in (0, 50))
    assert kept_score([elsewhere, sign._replace(name="car")], [sign]) == 0
    assert kept_score([sign._replace(score=0.6)], [sign, elsewhere]) == 0.3


@pytest.fixture
def trials(tmp_path):
    for trial in ("slow", "fast"):
        (tmp_path / "runs" / trial).mkdir(parents=True)
        for number in (9, 10):
            Image.new("L", (8, 8), 10 * number).save(tmp_path / "runs" / trial / f"{number}.png")
    (tmp_path / "mine.py").write_text("def detect(rgb):\n    return rgb.mean() / 100\n")
    return tmp_path / "runs"


def test_recorded_trials_pair_frames_by_number_and_turn_pulses_into_speed(cli, trials, tmp_path):
    log = "Trial;Control;Distance (cm);Pulses;dt\nslow;yes;30;10;0,5\nslow;yes;20;10;0,5\n"
    (trials / "log.csv").write_text(log + "fast;no;30;40;0,5\nfast;no;20;;0,5\n")
    command = ["forecast", "collect", trials, "--detector", f"{tmp_path}/mine.py:detect"]
    command += ["--out", tmp_path / "t.csv"]
    assert "Give --wheel-diameter" in cli(*command)[2]
    assert cli(*command, "--wheel-diameter", 1 / np.pi, "--pulses-per-revolution", 20)[0] == 0
    rows = cells(tmp_path / "t.csv")
    assert [row["confidence"] for row in rows] == ["0.9", "1.0"] * 2
    assert [row["velocity"] for row in rows] == ["1.0", "1.0", "4.0", ""]
    assert [float(row["distance"]) for row in rows] == pytest.approx([0.3, 0.2] * 2)


def test_a_sorted_log_keeps_its_frames_by_their_numbers(trials, tmp_path):
    log = "trial,control,distance,velocity,frame\nslow,1,1,1,10\nslow,1,2,1,9\n"
    (trials / "log.csv").write_text(log)
    for _ in range(2):  # the first table must not pass for a log
        surehand.collect_table(
            trials, trials / "t.csv", lambda rgb: rgb.mean() / 100, overwrite=True
        )
    assert [row["confidence"] for row in cells(trials / "t.csv")] == ["1.0", "0.9"]


def test_frames_of_16_bits_share_one_scale_so_a_dark_trial_stays_dark(trials, tmp_path):
    for trial, level in (("slow", 4000), ("fast", 200)):
        for path in (trials / trial).iterdir():
            Image.fromarray(np.full((8, 8), level, np.uint16)).save(path)
    (trials / "log.csv").write_text(
        "trial,control,distance,velocity\n" + "slow,1,1,1\nfast,0,1,1\n" * 2
    )
    surehand.collect_table(trials, tmp_path / "t.csv", sharp_eyed)
    bright, *_, dark = (float(row["brightness"]) for row in cells(tmp_path / "t.csv"))
    assert dark < bright / 10


def test_a_log_that_does_not_match_its_frames_is_named(trials, tmp_path):
    (trials / "log.csv").write_text("trial,control,distance,velocity\nslow,1,1,1\nfast,0,1,1\n")
    with pytest.raises(SurehandError, match=r"1 rows for trial slow.*2 images"):
        surehand.collect_table(trials, tmp_path / "t.csv", sharp_eyed)
    (trials / "log.csv").write_text("trial,control,distance,velocity,file\nslow,1,1,1,8.png\n")
    with pytest.raises(SurehandError, match=r"row 2: file is '8\.png'"):
        surehand.collect_table(trials, tmp_path / "t.csv", sharp_eyed)


def test_a_wrong_detector_or_target_is_explained(scene):
    with pytest.raises(SurehandError, match=r"no class 'sign'\. It has: grasp"):
        open_detector(target="sign")
    with pytest.raises(SurehandError, match="must return a confidence"):
        open_detector(lambda rgb: {"score": 1})(scene.pixels)
    with pytest.raises(SurehandError, match="has no function"):
        open_detector("json:absent")


def test_collect_never_replaces_its_input_or_a_file_of_the_users(trials, photos, tmp_path):
    log = trials / "log.csv"
    log.write_text("trial,control,distance,velocity\nSLOW,1,1,1\nslow,1,2,1\n")
    (tmp_path / "t.csv.partial").write_text("my notes")
    for out in (log, photos / "0.png", tmp_path / "mine.py", tmp_path / "t.csv"):
        before = out.exists() and out.read_bytes()
        with pytest.raises(SurehandError, match=r"is an input|not from surehand"):
            surehand.collect_table(trials, out, sharp_eyed, overwrite=True)
        assert before == (out.exists() and out.read_bytes())
    # Nor does the letter case of a trial's name keep its folder from being found.
    assert surehand.collect_table(trials, tmp_path / "new.csv", sharp_eyed) == 2


def test_a_surehand_model_is_taken_by_its_hub_id(tmp_path, monkeypatch):
    from huggingface_hub import constants

    stored, repository = Path(__file__).parent / "stored/v1/model", tmp_path / "models--owner--tiny"
    shutil.copytree(stored, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert open_detector("owner/tiny").identity == surehand.load(stored).identity


def test_ssdlite_weights_from_an_imagenet_start_load_without_a_download(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from torchvision.models import MobileNet_V3_Large_Weights, mobilenet_v3_large
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    start = mobilenet_v3_large().state_dict()
    monkeypatch.setattr(MobileNet_V3_Large_Weights, "get_state_dict", lambda *_, **__: start)
    theirs = ssdlite320_mobilenet_v3_large(num_classes=2).eval()
    torch.save(theirs.state_dict(), tmp_path / "w.pt")
    monkeypatch.setattr(MobileNet_V3_Large_Weights, "get_state_dict", None)
    found = open_detector("ssdlite", weights=tmp_path / "w.pt")(np.full((64, 64, 3), 255, "u1"))
    (expected,) = theirs([torch.ones(3, 64, 64)])
    assert [each.score for each in found] == pytest.approx(expected["scores"].tolist(), abs=1e-4)


def test_a_hugging_face_detector_is_read_from_its_folder(tmp_path, scene):
    hub = pytest.importorskip("transformers")

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = hub.YolosConfig(
        **sizes, intermediate_size=16, num_detection_tokens=3, id2label={0: "sign"}
    )
    hub.YolosForObjectDetection(config).save_pretrained(tmp_path)
    hub.YolosImageProcessor().save_pretrained(tmp_path)
    found = open_detector(tmp_path, "Sign")(scene.pixels[:96, :128])
    assert [each.name for each in found] == ["sign"] * 3
    assert all(0 < each.box[0] < each.box[2] < 128 for each in found)


def test_the_ssdlite_example_learns_and_its_weights_load(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    images, boxes = [], []
    for number, x in enumerate((4, 24)):
        photo = Image.new("RGB", (64, 64), "white")
        photo.paste("red", (x, 10, x + 30, 40))
        photo.save(tmp_path / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png"})
        boxes.append({"id": number, "image_id": number, "category_id": 13, "bbox": [x, 10, 30, 30]})
    (tmp_path / "labels.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    arguments = [tmp_path / "labels.json", tmp_path / "sign.pt", "--epochs", "4", "--from-scratch"]
    monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
    runpy.run_path(Path(__file__).parents[1] / "examples/fine_tune_ssdlite.py", run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[-4:]]
    assert losses[-1] < losses[0]
    found = open_detector("ssdlite", "1", tmp_path / "sign.pt")(np.array(photo))
    assert found and {each.name for each in found} == {"1"}


def test_the_bundled_forecaster_belongs_to_the_bundled_model(model, scene):
    forecaster = surehand.load_forecaster()
    assert forecaster.detector == model.identity
    night = photograph(scene.pixels, Conditions(0.001, full_well=2000), np.random.default_rng(0))
    clear, dark = map(forecaster.predict, (scene.pixels, night))
    assert clear.loss < 0.15 and clear.lost_chance < 0.15 and not clear.outside
    assert dark.loss > 0.5 and dark.lost_chance > 0.5 and dark.cause == "too dark"
    assert dark.interval[0] <= dark.loss <= dark.interval[1]


@pytest.mark.parametrize("seed", range(6))
def test_the_loss_never_falls_as_speed_rises(scene, seed):
    rng, forecaster = np.random.default_rng(seed), surehand.load_forecaster()
    own = None if seed == 0 else rng.uniform(0, 1)
    conditions = Conditions(10 ** rng.uniform(-3, -1), 1 / 30, 4, velocity=own or 0)
    forecast = forecaster.predict(photograph(scene.pixels, conditions, rng), own)
    losses = forecaster.losses_at(forecast, np.linspace(0, 3, 200))
    assert (np.diff(losses) >= -1e-9).all() and losses[-1] > losses[0]
    limit = forecaster.speed_limit(forecast, 0.3)
    assert limit == 0 or forecaster.losses_at(forecast, [limit])[0] <= 0.3
    if own:
        assert forecaster.losses_at(forecast, [own])[0] == pytest.approx(forecast.loss)


def test_a_frame_unlike_those_fitted_gets_a_wider_interval(scene):
    forecaster = surehand.load_forecaster()
    usual = forecaster.predict(scene.pixels)
    strange = {**usual.features, "haze": 1, "darkness": 1, "cover": 1, "interference": 1}
    plain, widened = (
        each.from_features(strange)
        for each in (
            replace(
                forecaster, neighbours=replace(forecaster.neighbours, reach=np.array([1e3, 2e3]))
            ),
            forecaster,
        )
    )
    assert usual.novelty == 0 and widened.novelty == 1 and widened.loss == plain.loss
    assert widened.interval[0] <= min(plain.interval[0], 0) and widened.interval[1] > 0.95


def test_the_same_blur_at_a_lower_speed_means_more_loss_when_faster(scene):
    forecaster, frame = surehand.load_forecaster(), cv2.blur(scene.pixels, (24, 1))
    slow, fast = (forecaster.losses_at(forecaster.predict(frame, v), [2])[0] for v in (0.3, 1.8))
    sharp = forecaster.losses_at(forecaster.predict(scene.pixels, 0.3), [2])[0]
    assert slow > fast + 0.2 and slow > sharp + 0.2


def test_predict_goes_on_past_a_bad_image(cli, photos, tmp_path):
    status, printed, errors = cli("forecast", "predict", tmp_path / "no.png", photos, "--json")
    assert status == 1 and "no.png: no such file" in errors
    assert len(json.loads(printed)["frames"]) == 8
