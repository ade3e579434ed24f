import cv2
import numpy as np
import pytest
from label_files import SIZE, blank, counts, only_photo, write

from surehand import SurehandError
from surehand.datasets import describe, read_dataset

ROW = "0 0.1 0.1 0.5 0.2 0.3 0.8\n"
TURNED = "0 " + " ".join(map(str, (cv2.boxPoints(((30, 20), (30, 10), 25)) / SIZE[::-1]).flat))


def lay_out(folder, files):
    for name, content in files.items():
        blank(folder / name) if content is None else write(folder / name, content)
    return read_dataset(folder)


def pair(split, rows=ROW, name="a"):
    return {f"images/{split}/{name}.jpg": None, f"labels/{split}/{name}.txt": rows}


@pytest.mark.parametrize(
    ("subset", "split"), [("Train", "train"), ("Validation", "validation"), ("day1", "train")]
)
def test_cvats_subsets(tmp_path, subset, split):
    files = {"data.yaml": f"{subset}: {subset}.txt\nnames:\n  0: grasp\npath: .\n"}
    files[f"{subset}.txt"] = f"data/images/{subset}/a.jpg\n"
    assert counts(lay_out(tmp_path, files | pair(subset))) == {split: (1, 1)}


@pytest.mark.parametrize(
    "settings",
    [
        "path: /content/parts\ntrain: images/train\nval: images/val\ntest: # none",
        "path: ../datasets/parts\ntrain: images/train\nvalidation: [images/val]\ntest: null",
        "train: D:\\parts\\images\\train\nval: /home/test/parts/images/val/",
        "train: ./lists/a.txt\nval: lists/b.txt",
    ],
)
def test_paths_from_another_machine(tmp_path, settings):
    files = pair("train") | pair("val") | {"parts.yml": f"{settings}\nnames: [grasp]"}
    files |= {"lists/a.txt": "/old/images/train/a.jpg", "lists/b.txt": ".\\images\\val\\a.jpg"}
    data = lay_out(tmp_path, files)
    assert counts(data) == {"train": (1, 1), "validation": (1, 1)} and not data.skipped


def test_an_absent_split_does_not_borrow_other_images(tmp_path):
    files = pair(".") | {"data.yaml": "train: images\ntest: ../test/images\nnames: [grasp]"}
    (note,) = lay_out(tmp_path, files).skipped
    assert "the split has no images" in note


def test_label_studios_ids_come_from_its_notes(tmp_path):
    files = pair(".", ROW.replace("0", "5", 1)) | {"classes.txt": "cut\ngrasp\n"}
    files["notes.json"] = {"categories": [{"id": 0, "name": "cut"}, {"id": 5, "name": "grasp"}]}
    assert lay_out(tmp_path, files).class_names == ("background", "grasp")


@pytest.mark.parametrize(
    "files",
    [
        pair("val") | {"labels/val/classes.txt": "grasp\r\n"},
        {"val/a.jpg": None, "val/a.TXT": ROW, "val/classes.txt": "grasp"},
        {"val/Images/a.jpg": None, "val/Labels/a.txt": ROW, "classes.txt": "grasp"},
    ],
)
def test_a_list_of_classes_stands_in_for_the_settings(tmp_path, files):
    data = lay_out(tmp_path / "images", files)
    assert counts(data) == {"validation": (1, 1)} and not data.skipped


def test_names_stay_as_they_are_written(tmp_path):
    rows = "".join(ROW.replace("0", str(number), 1) for number in range(3))
    files = pair(".", rows) | {"data.yaml": "train: images\nnames: [no, 010, 1.10]"}
    assert lay_out(tmp_path, files).class_names[1:] == ("no", "010", "1.10")


def test_images_and_label_files_without_a_partner_are_mentioned(tmp_path):
    files = pair(".") | {"images/b.jpg": None, "labels/c.txt": ROW}
    data = lay_out(tmp_path, files | {"data.yaml": "train: images\nval: images\nnames: [grasp]"})
    assert counts(data) == {"train": (2, 1)}
    assert all(word in describe(data) for word in ("b.jpg", "c.txt", "earlier split"))
    assert read_dataset(tmp_path, partly_labelled=True).unlabelled == [tmp_path / "images/b.jpg"]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("0 .5 .5 .2 .2", "", "boxes for object detection"),
        ("0 .5 .5 .2 .2 17", "", "boxes for object detection"),
        ("0 .5 .5 .4 .4 .4 .4 .6 .6", "kpt_shape: [2, 2]", "pose estimation"),
        ("0 .5 .5 .4 .4 .4 .4 2 .6 .6 1", "", "pose estimation"),
        ("0 .5 .5 .4 .4 .3 .3 .7 .3 .5 .7", "", "a box followed by points"),
        (TURNED, "", "oriented boxes"),
        (ROW.strip() + " 0.93", "", "predictions and tracks"),
        (ROW, "nc: 2", "nc is 2, but names has 1"),
        (ROW, "deep: " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_other_tasks_are_refused_by_name(tmp_path, rows, settings, message):
    files = pair(".", rows) | {"data.yaml": f"train: images\nnames: [grasp]\n{settings}"}
    with pytest.raises(SurehandError, match=message):
        lay_out(tmp_path, files)


@pytest.mark.parametrize(("rows", "settings"), [(TURNED, "task: segment"), (ROW + TURNED, "")])
def test_a_turned_rectangle_may_still_be_an_outline(tmp_path, rows, settings):
    files = pair(".", rows) | {"data.yaml": f"train: images\nnames: [grasp]\n{settings}"}
    expected = np.zeros(SIZE, np.uint8)
    cv2.fillPoly(expected, [(cv2.boxPoints(((30, 20), (30, 10), 25)) + 0.05).astype(np.int32)], 1)
    assert np.array_equal(only_photo(lay_out(tmp_path, files)).masks()[-1], expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pair("."), "data.yaml or classes.txt that names the classes"),
        ({"images/a.jpg": None, "data.yaml": "train: images\nnames: [a]"}, "has a label file"),
        ({"a.jpg": None, "annotations.xml": "<annotations/>"}, "Export them as COCO"),
    ],
)
def test_what_is_missing_is_named(tmp_path, files, message):
    with pytest.raises(SurehandError, match=message):
        lay_out(tmp_path, files)
