"""Teaching new objects: the whole command, and the rules that keep its labels honest."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import surehand
from surehand.cli import main
from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.datasets.mixture import joined_classes
from surehand.datasets.photos import Part, encode_mask
from surehand.datasets.scenes import draw_scene, write_scenes
from surehand.forecast.collect import simulation
from surehand.teaching import course, drafts, equipment
from surehand.teaching.labelled import hold_out, photos_to_calibrate
from surehand.teaching.rehearsal import read_rehearsal, save_rehearsal, with_known_parts
from surehand.teaching.unlabelled import Views, gather

pytest.importorskip("torch")
from surehand.teaching import foundation, teacher
from surehand.teaching.regions import mask_iou

SIZE = (240, 320)
TINY_MODEL = Path(__file__).parent / "stored/v1/model"


def write_video(path, frames, repeats):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 2, SIZE[::-1])
    for frame in frames:
        for _ in range(repeats):
            video.write(frame[..., ::-1].copy())
    video.release()


def write_labelled(folder, count):
    """Drawn tools, among which the shaft of a screwdriver has a new name."""
    write_scenes(folder, count, SIZE, tools=1)
    path = folder / "_annotations.coco.json"
    path.write_text(path.read_text().replace('"drive"', '"<tip>"'))


def test_teaching_makes_a_model_for_a_robot_and_goes_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(teacher, "SIDE", 224)
    monkeypatch.setattr(teacher, "MAX_VIEWS", 1)
    monkeypatch.setattr(equipment, "MIN_PHOTOS", 20)
    monkeypatch.setattr(teacher, "HEAD_STEPS", 100)
    monkeypatch.setattr(simulation, "SURE", 0.2)  # so brief a training gives low scores

    def by_epochs(sets, out, options, **flags):
        """So that the model is as good on a slow machine as on a fast one."""
        surehand.train(sets, out, replace(options, minutes=None, epochs=16), **flags)

    monkeypatch.setattr(course, "train", by_epochs)
    photos, out = tmp_path / "photos", tmp_path / "model"
    write_labelled(photos / "labelled", 16)
    start = shutil.copytree(TINY_MODEL, tmp_path / "start")
    write_scenes(start / "rehearsal", 4, SIZE, tools=2, first_seed=200)
    scenes = [draw_scene(seed, SIZE, tools=1) for seed in range(100, 104)]
    for number, scene in enumerate(scenes[:3]):
        Image.fromarray(scene.pixels).save(photos / f"{number}.png")
    write_video(photos / "clip.avi", [scenes[3].pixels], repeats=3)
    before = sorted(photos.rglob("*"))
    command = ["teach", str(photos), "--out", str(out), "--init", str(start), "--minutes", "0.05"]

    assert main(command) == 0
    assert sorted(photos.rglob("*")) == before
    model = surehand.load(out)
    assert model.class_names == (*surehand.load(start).class_names, "<tip>")
    assert surehand.load_forecaster(out / "forecaster").detector == model.identity
    assert {"<tip>", "drive"} <= set(read_rehearsal(out).class_names)
    page = (out / "report.html").read_text()
    assert "&lt;tip&gt;" in page and "<tip>" not in page
    assert "34 more labelled photos" in page and "on 3 labelled photos" in capsys.readouterr().out

    lessons = read_dataset(tmp_path / "model.work/_annotations.coco.json").splits["train"]
    overlaps = []
    for lesson in lessons:
        scene = scenes[3 if lesson.path.name.startswith("clip") else int(lesson.path.name[0])]
        overlaps.append(mask_iou(lesson.masks().any(0), scene.masks.any(0)))
    assert 2 <= len(lessons) <= 3 and np.mean(overlaps) > 0.6

    # The draft is checked, and the next run is stopped twice as its training starts.
    (draft,) = (tmp_path / "model.drafts").glob("*.json")
    draft.write_text(json.dumps(json.loads(draft.read_text()) | {"flags": {"checked": True}}))
    corrected, trainings = draft.read_bytes(), []

    def stopped(sets, _, options, **__):
        trainings.append((sets[0].fingerprint(), options))
        assert draft.with_suffix(".jpg") in {photo.path for photo in sets[0].splits["train"]}
        raise KeyboardInterrupt

    monkeypatch.setattr(course, "train", stopped)
    monkeypatch.setattr(course, "hold_out", lambda data, *_: (data.splits["train"], []))
    assert main(command) == 130
    monkeypatch.delattr(teacher, "Teacher")
    assert main(command) == 130
    assert trainings[0] == trainings[1] and trainings[0][1].init == str(out.resolve())
    assert draft.read_bytes() == corrected and surehand.load(out).identity == model.identity


@pytest.mark.parametrize(
    ("out", "message"),
    [("photos/model", "is inside"), ("other", "already holds a model"), ("notes", "is not a")],
)
def test_teaching_replaces_nothing_that_it_did_not_make(tmp_path, out, message):
    write_labelled(tmp_path / "photos", 2)
    shutil.copytree(TINY_MODEL, tmp_path / "other")
    (tmp_path / "notes.work").mkdir()
    (tmp_path / "notes.work/mine.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(surehand.SurehandError, match=message):
        surehand.teach(tmp_path / "photos", tmp_path / out)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_teacher_that_cannot_be_loaded_says_what_to_do(tmp_path):
    with pytest.raises(surehand.SurehandError, match=r"hf download .* HF_HUB_OFFLINE=1"):
        foundation.PatchEncoder(str(tmp_path)).features(np.zeros((28, 28, 3), np.uint8), 28)


def test_an_image_is_encoded_once(tmp_path):
    rgb = draw_scene(0, SIZE).pixels
    first = foundation.PatchEncoder(foundation.DINOV2, tmp_path).features(rgb, 56)
    again = foundation.PatchEncoder(foundation.DINOV2, tmp_path)
    assert np.array_equal(again.features(rgb, 56), first) and first.shape[:2] == (3, 4)
    assert "model" not in vars(again)


def test_noise_and_exposure_make_no_new_view_but_a_small_object_does():
    rgb, views = draw_scene(1, SIZE).pixels, Views()
    noisy = (0.8 * rgb + np.random.default_rng(0).normal(0, 5, rgb.shape)).clip(0, 255)
    with_object = rgb.copy()
    with_object[10:40, 10:50] = 255 - rgb[10:40, 10:50] // 8
    assert [views.add(each) for each in (rgb, noisy.astype(np.uint8), with_object)] == [1, 0, 1]


def test_repeats_labelled_views_and_broken_files_are_left_out(tmp_path, caplog):
    frames = [draw_scene(seed, SIZE).pixels for seed in range(3)]
    write_video(tmp_path / "clip.avi", frames, repeats=4)
    (tmp_path / "broken.jpg").write_bytes(b"no image")
    pool = gather([tmp_path / "broken.jpg"], [tmp_path / "clip.avi"], frames[:1], True, tmp_path)
    assert (len(pool.sources), pool.repeats) == (2, 10)
    assert "broken.jpg" in caplog.text


def test_a_draft_counts_only_once_it_is_changed_or_checked(tmp_path):
    write_labelled(tmp_path / "photos", 3)
    data, folder = read_dataset(tmp_path / "photos"), tmp_path / "drafts"
    for photo in data.splits["train"]:
        drafts.write_draft(photo, data.class_names, folder)
    resaved, moved, checked = paths = sorted(folder.glob("*.json"))
    contents = [json.loads(path.read_text(), parse_int=float) for path in paths]
    assert np.median([len(shape["points"]) for each in contents for shape in each["shapes"]]) < 30
    assert len(read_dataset(resaved).splits["train"][0].parts) == len(data.splits["train"][0].parts)
    contents[1]["shapes"][0]["points"][0][0] += 2
    contents[2]["flags"]["checked"] = True
    for path, content in zip(paths, contents, strict=True):
        path.write_text(json.dumps(content))
    drafts.write_draft(data.splits["train"][1], data.class_names, folder)
    assert drafts.sort_drafts(folder) == ([moved, checked], [resaved])


def test_drafts_are_doubtful_photos_that_differ():
    looks, doubts = np.eye(3)[[0, 1, 1, 2, 2]], [0.9, 0.8, 0.7, 0.5, 0.0]
    lessons = [teacher.Lesson(None, *each) for each in zip(doubts, looks, strict=True)]
    assert drafts.most_useful(lessons, [looks[0]], 2) == [lessons[1], lessons[3]]


@pytest.mark.parametrize(
    ("count", "held", "needed"), [(4, 0, 46), (10, 2, 40), (49, 9, 16), (50, 25, 0), (200, 40, 0)]
)
def test_held_out_photos_are_unseen_and_leave_each_class_to_train_on(count, held, needed):
    rle = encode_mask(np.ones((2, 2), bool))
    photos = [LabelledImage(Path(str(n)), (2, 2), (Part(1 + (n == 0), rle),)) for n in range(count)]
    data = Dataset(Path(), "COCO", ("background", "common", "rare"), (1, 2), {"train": photos})
    training, held_out = hold_out(data, {p: p.path.name for p in photos}, seen={"1"})
    assert (len(training), len(held_out)) == (count - held, held)
    assert {photos[0], photos[1]} <= set(training)
    assert photos_to_calibrate(len(training), len(held_out)) == needed


def test_a_model_with_no_photo_held_out_is_told_how_many_a_calibration_needs():
    model = surehand.load(Path(__file__).parent / "stored/v3/model")
    nothing = Dataset(Path(), "", model.class_names, model.config.category_ids, {"test": []})
    needed, sentence = equipment.add_calibration(model, nothing, trained=3)
    assert needed == 47 and "47 more labelled photos" in sentence


def test_old_classes_keep_their_places_and_ids():
    old = Dataset(Path(), "", ("background", "grasp", "cut"), (1, 7), {})
    new = replace(old, class_names=("background", "spout", "Grasp"), category_ids=(1, 2))
    assert joined_classes([old, new]) == (("background", "grasp", "cut", "spout"), (1, 7, 8))


def test_rehearsal_scenes_keep_their_labels(tmp_path):
    write_scenes(tmp_path / "scenes", 3, (672, 896))
    data = read_dataset(tmp_path / "scenes")
    save_rehearsal([data], tmp_path / "model/rehearsal", count=1)
    small = read_rehearsal(tmp_path / "model")
    (copy,), original = small.splits["train"], data.splits["train"][0]
    assert [small.class_names[k] for k in copy.labels()] == [
        data.class_names[k] for k in original.labels()
    ]
    assert mask_iou(copy.masks().any(0), original.masks().any(0)[::2, ::2]) > 0.85


def test_known_objects_beside_new_ones_are_not_made_background(tmp_path):
    masks = np.zeros((4, 40, 40), bool)
    for place, mask in enumerate(masks):
        mask[10 * place : 10 * place + 8] = True
    # A hammer's handle and head, a head on the new object, and a handle that stands alone.
    found = [
        surehand.Detection(
            (0, 10 * n, 40, 10 * n + 8), masks[n] * 1.0, label=label, score=0.99 - n / 100
        )
        for n, label in enumerate([1, 2, 2, 1])
    ]
    seen = replace(surehand.merge([found], image_size=(40, 40)), objects=np.array([0, 0, 1, 2]))
    model = type("Model", (), {"segment": lambda self, rgb: seen})()
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    photo = LabelledImage(tmp_path / "a.png", (40, 40), (Part(3, encode_mask(masks[2])),))
    extended = with_known_parts(photo, model, taught=[1, 3])
    assert extended.labels().tolist() == [3, 2]
    assert np.array_equal(extended.masks()[1], masks[1])
    assert np.array_equal(extended.ignored(), masks[0])

    seen = replace(seen, person=np.float32(np.arange(40) > 35)[None].repeat(40, 0))
    with_hand = with_known_parts(photo, model, taught=[1, 3]).ignored()
    assert with_hand[30:, 37:].all() and not with_hand[masks[2]].any()
