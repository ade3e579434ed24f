import csv
import json
import shutil

import numpy as np
import pytest

import surehand
from surehand.baselines import blurred
from surehand.datasets import LabelledImage
from surehand.datasets.photos import Part, encode_mask
from surehand.evaluation.scores import score_photo
from surehand.utils.files import write_csv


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
    assert surehand.evaluate(model, folder).as_dict() == before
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
