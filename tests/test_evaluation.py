import csv
import json
import shutil

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import surehand
from surehand.baselines import blurred
from surehand.datasets import LabelledImage
from surehand.datasets.photos import Part, encode_mask
from surehand.evaluation.outcomes import GraspOutcome, match_grasps
from surehand.evaluation.scores import score_photo
from surehand.utils.files import write_csv

NAMES = ("background", "grasp", "cut")


@pytest.fixture
def data(small_scenes, tmp_path):
    """A folder of scenes, and a function that rewrites its labels."""
    folder = shutil.copytree(small_scenes / "test", tmp_path / "data")
    path = folder / "_annotations.coco.json"
    content = json.loads(path.read_text())
    return folder, content, lambda: path.write_text(json.dumps(content))


def score_results(cli, folder, entries, *options):
    path = folder.parent / "results.json"
    path.write_text(json.dumps(entries))
    status, out, errors = cli("evaluate", folder, "--results", path, "--json", *options)
    return json.loads(out) if status == 0 else errors


def test_no_predictions_score_zero_with_every_part_missed(cli, data, tmp_path):
    folder, content, _ = data
    scores = score_results(cli, folder, [], "--report", tmp_path / "report.html")
    assert (scores["pmq"], scores["mask_ap"], scores["tp"]) == (0, 0, 0)
    assert scores["weighted_f"] == pytest.approx(0, abs=1e-9)
    assert scores["fn"] == len(content["annotations"])


def test_the_truth_scores_one_even_beside_an_empty_class(cli, data):
    folder, content, save = data
    content["categories"].append({"id": 40, "name": "unused"})
    save()
    entries = [each | {"score": 1} for each in content["annotations"]]
    scores = score_results(cli, folder, entries)
    assert [scores[key] for key in ("weighted_f", "pmq", "mask_ap")] == pytest.approx([1, 1, 1])
    assert score_results(cli, folder, [*entries, entries[0] | {"category_id": 40}])["fp"] == 1


def test_results_for_other_images_or_classes_are_named(cli, data):
    folder, content, _ = data
    entry = content["annotations"][0] | {"score": 1}
    assert "entry 1: image 999" in score_results(cli, folder, [entry | {"image_id": 999}])
    assert "unknown category ids: 77" in score_results(cli, folder, [entry | {"category_id": 77}])


def test_classes_match_by_name_and_unknown_ones_are_listed(model, data):
    folder, content, save = data
    before = surehand.evaluate(model, folder).as_dict()
    for category in content["categories"]:
        category.update(id=50 - category["id"], name=category["name"].upper())
    for annotation in content["annotations"]:
        annotation["category_id"] = 50 - annotation["category_id"]
    save()
    assert surehand.evaluate("bundled", folder).as_dict() == before
    content["categories"][0]["name"] = "squeeze"
    save()
    with pytest.raises(surehand.SurehandError, match="does not know: squeeze"):
        surehand.evaluate(model, folder)


def test_a_detection_in_a_crowd_is_not_false(tmp_path):
    left, right = np.zeros((2, 30, 60), bool)
    left[5:20, 5:20] = right[5:20, 35:50] = True
    photo = LabelledImage(tmp_path, (30, 60), (Part(1, encode_mask(left)),), (encode_mask(right),))
    found = [
        {"box": (0, 0, 60, 30), "mask": mask, "label": 1, "score": 1} for mask in (left, right)
    ]
    score = score_photo(photo, surehand.merge([found], image_size=(30, 60)))
    assert (score.quality.fp, score.weighted_f) == (0, pytest.approx(1))


def test_blurring_spreads_probability_without_adding_any():
    square = {"box": (20, 20, 40, 40), "mask": np.ones((4, 4)), "label": 1, "score": 1}
    soft = blurred(surehand.merge([[square]], image_size=(60, 60))).probability(0)
    assert soft[30, 17] > 0 and soft.sum() == pytest.approx(400, rel=1e-3)


def test_names_stay_text_in_the_report_and_in_csv(cli, data, tmp_path):
    folder, content, save = data
    content["categories"][0]["name"] = "<script>x</script>"
    save()
    entries = [each | {"score": 0.8} for each in content["annotations"]]
    score_results(cli, folder, entries, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count('src="data:image/') == page.count("src=") >= 6
    write_csv(tmp_path / "table.csv", [{"class": "=1+1", "gain": -1}])
    assert list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))[1] == ["'=1+1", "-1"]


def test_a_report_replaces_only_a_report(cli, data):
    folder, _, _ = data
    assert cli("evaluate", folder, "--report", folder / "_annotations.coco.json")[0] == 1
    assert json.loads((folder / "_annotations.coco.json").read_text())["images"]


def box_mask(left, width=10):
    mask = np.zeros((20, 100), bool)
    mask[5:15, left : left + width] = True
    return mask


def scored(tmp_path, truths, found):
    """`truths` are (left, label), and `found` are (left, label, score)."""
    parts = tuple(Part(label, encode_mask(box_mask(left))) for left, label in truths)
    detections = [
        {"box": (left, 5, left + 10, 15), "mask": box_mask(left), "label": label, "score": score}
        for left, label, score in found
    ]
    seen = surehand.merge([detections], NAMES, (20, 100))
    return score_photo(LabelledImage(tmp_path, (20, 100), parts), seen)


def test_parts_are_counted_as_right_confused_false_or_missed(tmp_path):
    photos = [
        scored(tmp_path, [(0, 1), (20, 2), (40, 1)], [(1, 1, 0.99), (20, 1, 0.85), (80, 2, 0.75)]),
        scored(tmp_path, [(0, 2)], [(0, 2, 0.82)]),
        scored(tmp_path, [], []),
    ]
    scores = surehand.Evaluation(NAMES, photos).as_dict()
    assert scores["confusion"] == {
        "classes": ["grasp", "cut", "background"],
        "counts": [[1, 0, 1], [1, 1, 0], [0, 1, 0]],
    }
    parts = scores["parts"]
    assert [parts[key] for key in ("found", "right", "true", "half_missed_photos")] == [4, 2, 4, 1]
    bins = [
        (row["from"], row["parts"], row["right"]["value"]) for row in scores["score_reliability"]
    ]
    assert bins == [(0.7, 1, 0), (0.8, 2, 0.5), (0.97, 1, 1)]
    assert scores["score_reliability"][-1]["right"]["interval"] == pytest.approx([0.025, 1])
    # Of the four pairs of a wrong and a right part, the wrong one scores lower in three.
    assert scores["signals"]["wrong_parts"]["score"]["value"] == pytest.approx(0.75)
    assert scores["signals"]["wrong_parts"]["support"]["value"] is None
    json.dumps(scores, allow_nan=False)


def grasp_at(point, width=10):
    """Its jaws lie to the left and the right."""
    return surehand.Grasp(0, "grasp", point, (0, 1), width, 0, 1, None, None)


def test_a_grasp_over_a_gap_is_right_if_both_jaws_close_on_one_part(tmp_path):
    handles = Part(1, encode_mask(box_mask(0) | box_mask(20)))
    photo = LabelledImage(tmp_path, (20, 100), (handles, Part(1, encode_mask(box_mask(40)))))
    grasps = [grasp_at((15, 10), 30), grasp_at((15, 10), 6), grasp_at((35, 10), 30)]
    assert [match_grasps(photo, [each], [1]).right for each in grasps] == [1, 0, 0]
    assert match_grasps(photo, [], [1]) == GraspOutcome(0, 0, 2, 0)


def test_a_grasp_is_right_only_on_a_graspable_part(tmp_path):
    parts = tuple(Part(k, encode_mask(box_mask(left))) for left, k in [(0, 1), (20, 2), (40, 1)])
    photo = LabelledImage(tmp_path, (20, 100), parts, (encode_mask(box_mask(60)),))
    handle, again, blade, table, crowd = (9, 14), (0, 5), (25, 10), (10, 14), (65, 10)
    outcome = match_grasps(photo, list(map(grasp_at, [handle, again, blade, table, crowd])), [1])
    assert outcome == GraspOutcome(offered=4, right=2, graspable=2, covered=1)


def test_mask_ap_equals_that_of_pycocotools_on_the_whole_set(cli, data):
    folder, content, save = data
    content["info"] = {}
    for each in content["annotations"]:
        each.update(area=int(coco_mask.area(each["segmentation"])), iscrowd=0)
    save()
    rng, entries = np.random.default_rng(0), []
    for each in content["annotations"] * 3:
        mask = np.roll(coco_mask.decode(each["segmentation"]), rng.integers(-2, 3, 2), (0, 1))
        entry = {key: each[key] for key in ("image_id", "category_id")}
        entries.append(entry | {"segmentation": encode_mask(mask > 0), "score": rng.random()})
    ours = score_results(cli, folder, entries)
    truth = COCO(folder / "_annotations.coco.json")
    judge = COCOeval(truth, truth.loadRes(entries), "segm")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert 0.05 < ours["mask_ap"] < 0.95
    assert [ours["mask_ap"], ours["mask_ap50"]] == pytest.approx(judge.stats[:2])


def test_the_baseline_is_the_model_with_dropout_off(model, data):
    sampled, off = (surehand.evaluate(model, data[0], samples).as_dict() for samples in (4, 1))
    baseline = sampled["dropout_off"]["pmq"]
    assert off["dropout_off"] is None and baseline["value"] == off["pmq"]
    assert baseline["interval"] == off["intervals"]["pmq"]
    assert baseline["difference"]["value"] == pytest.approx(sampled["pmq"] - off["pmq"])


def test_a_run_that_scores_no_part_says_so_and_fails(cli, data, tmp_path):
    folder, content, save = data
    content["annotations"] = []
    save()
    status, _, errors = cli("evaluate", folder, "--report", tmp_path / "report.html")
    assert status == 1 and "no labelled part" in errors


def test_a_stray_world_size_changes_nothing(cli, data, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "2")
    assert score_results(cli, data[0], [])["images"] == 7


@pytest.mark.parametrize(
    "name", ["report.html", "curves.png", "classes.csv", "scores/none_seed0.json"]
)
def test_a_study_refuses_a_users_file_before_it_trains(
    cli, small_scenes, tiny_rcnn, tmp_path, name
):
    own = tmp_path / "study" / name
    own.parent.mkdir(parents=True)
    own.write_text("{}")
    status, _, errors = cli("study", small_scenes, *tiny_rcnn, "--out", tmp_path / "study")
    assert status == 1 and str(own) in errors
    assert own.read_text() == "{}" and not (tmp_path / "study/models").exists()
