import numpy as np
import pytest
from label_files import (
    OTHER_TRIANGLE,
    SIZE,
    TRIANGLE,
    blank,
    coco_content,
    counts,
    one_part,
    only_photo,
    shape,
    write,
)
from pycocotools import mask as coco_mask

from surehand import SurehandError
from surehand.datasets import describe, read_dataset
from surehand.datasets.photos import decode_window, encode_mask

BRUSH = {"segmentation": {"size": SIZE, "counts": [40, 80, 2280]}, "iscrowd": 1}


def read(folder, content):
    blank(folder / "a.jpg")
    write(folder / "labels.json", content)
    return read_dataset(folder)


def test_the_official_layout_counts_each_photo_once(tmp_path):
    for split in ("train2017", "val2017"):
        blank(tmp_path / split / "a.jpg")
        content = one_part()
        write(tmp_path / f"annotations/instances_{split}.json", content)
        write(tmp_path / f"annotations/person_keypoints_{split}.json", one_part(category_id=90))
        write(
            tmp_path / f"annotations/{split}_text.json",
            content | {"annotations": [{"caption": ""}]},
        )
    blank(tmp_path / "test2017/a.jpg")
    del content["annotations"]
    write(tmp_path / "annotations/image_info_test2017.json", content)
    data = read_dataset(tmp_path)
    assert counts(data) == {"train": (1, 1), "validation": (1, 1)}
    assert data.unlabelled == [tmp_path / "test2017/a.jpg"]
    assert all(word in describe(data) for word in ("person_keypoints", "captions", "image_info"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("camera.yaml", "%YAML:1.0\n---\nK: !!opencv-matrix\n  rows: 3\n"),
        ("joints.yaml", "names: [shoulder, elbow]\n"),
        ("deep.yaml", "[" * 5000),
        ("settings.json", "// gain\n{}"),
        ("classes.txt", "grasp\n"),
    ],
)
def test_other_programs_files_do_not_get_in_the_way(tmp_path, name, text):
    write(tmp_path / name, text)
    assert counts(read(tmp_path, one_part())) == {"train": (1, 1)}


@pytest.mark.parametrize("text", ['{"images": [{"id": 1, "fi', ""])
def test_a_damaged_label_file_is_never_passed_over(tmp_path, text):
    write(tmp_path / ("more.json" if text else "_annotations.coco.json"), text)
    with pytest.raises(SurehandError, match="not valid JSON"):
        read(tmp_path, one_part())


@pytest.mark.parametrize(
    ("fields", "parts"),
    [
        ({"iscrowd": "0"}, 1),
        ({"iscrowd": "False"}, 1),
        ({"iscrowd": None}, 1),
        ({"iscrowd": "1"}, 0),
        ({"iscrowd": True}, 0),
        ({"ignore": 1}, 0),
        (BRUSH, 0),
        (BRUSH | {"attributes": {"occluded": False}}, 1),
    ],
)
def test_crowds_are_read_as_their_exporter_means_them(tmp_path, fields, parts):
    photo = only_photo(read(tmp_path, one_part(**fields)))
    assert (len(photo.parts), len(photo.crowds)) == (parts, 1 - parts)


def test_data_of_only_crowds_names_the_flag(tmp_path, caplog):
    with pytest.raises(SurehandError, match="Set iscrowd to 0"):
        read(tmp_path, one_part(**BRUSH)).for_training(0)
    assert "iscrowd" in caplog.text


def test_a_ring_that_supervision_exports_is_a_part(tmp_path):
    supervision = pytest.importorskip("supervision")
    ring = np.zeros(SIZE, bool)
    ring[5:25, 5:25], ring[10:20, 10:20] = True, False
    blank(tmp_path / "a.jpg")
    found = supervision.Detections(np.array([[5.0, 5, 25, 25]]), ring[None], class_id=np.array([0]))
    image = str(tmp_path / "a.jpg")
    exported = supervision.DetectionDataset(["grasp"], [image], {image: found})
    exported.as_coco(annotations_path=str(tmp_path / "labels.json"))
    assert np.array_equal(only_photo(read_dataset(tmp_path)).masks(), ring[None])


def test_a_parent_category_does_not_take_its_namesakes_id(tmp_path):
    content = one_part()
    content["categories"][0]["name"] = "grasp"
    assert read(tmp_path, content).category_ids == (7,)


def test_files_that_number_classes_differently_give_distinct_ids(tmp_path):
    for split, name in (("train", "grasp"), ("test", "cut")):
        blank(tmp_path / split / "a.jpg")
        write(tmp_path / split / "l.json", one_part() | {"categories": [{"id": 7, "name": name}]})
    data = read_dataset(tmp_path)
    assert (data.class_names[1:], data.category_ids) == (("grasp", "cut"), (7, 8))
    assert only_photo(data).categories == {7: "cut"}


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        (["test_bench.json"], ["train"]),
        (["drop_test.json"], ["train"]),
        (["kitchen.json", "test_bench.json"], ["train", "train"]),
        (["kitchen.json", "train_station.json"], ["train", "train"]),
        (["train/test_bench.json", "valid/l.json"], ["train", "validation"]),
        (["tools_train.json", "tools_val.json"], ["train", "validation"]),
        (["tools.json", "tools_test.json"], ["train", "test"]),
        (["trainingset/l.json", "testset/l.json"], ["train", "test"]),
        (["instances_val2017.json"], ["validation"]),
    ],
)
def test_names_give_splits_only_where_they_mean_one(tmp_path, files, splits):
    for number, file in enumerate(files):
        blank((tmp_path / file).with_name(f"{number}.jpg"))
        write(tmp_path / file, one_part(f"{number}.jpg"))
    found = {p.path.stem: name for name, own in read_dataset(tmp_path).splits.items() for p in own}
    assert [found[str(number)] for number in range(len(files))] == splits


def test_a_whole_file_beside_its_splits_adds_nothing(tmp_path):
    whole = coco_content([{"segmentation": [TRIANGLE], "image_id": n} for n in (1, 2)])
    whole["images"].append(whole["images"][0] | {"id": 2, "file_name": "b.jpg"})
    blank(tmp_path / "b.jpg")
    write(tmp_path / "train.json", one_part())
    write(tmp_path / "val.json", one_part("b.jpg"))
    data = read(tmp_path, whole)
    assert counts(data) == {"train": (1, 1), "validation": (1, 1)} and len(data.skipped) == 2


def test_two_versions_of_a_photos_labels_are_refused(tmp_path):
    write(tmp_path / "old.json", one_part(segmentation=[OTHER_TRIANGLE]))
    with pytest.raises(SurehandError, match=r"different labels in .*labels\.json and in .*old"):
        read(tmp_path, one_part())


def test_coco_and_labelme_are_read_together_and_a_conversion_counts_once(tmp_path):
    for name in "bc":
        blank(tmp_path / f"{name}.png")
        write(tmp_path / f"{name}.json", {"imagePath": f"{name}.png", "shapes": [shape("Grasp")]})
    blank(tmp_path / "coco/JPEGImages/b.jpg")
    write(tmp_path / "coco/annotations.json", one_part("JPEGImages/b.jpg"))
    data = read(tmp_path, one_part())
    assert counts(data) == {"train": (3, 3)} and len(data.class_names) == 2
    assert "listed twice" in describe(data) and not data.unlabelled


@pytest.mark.parametrize(
    ("image", "place"),
    [
        (
            {"file_name": "/data/upload/1/8f-a%20b.jpg", "width": None, "height": None},
            "images/8f-a b.jpg",
        ),
        ({"file_name": "..\\..\\media\\A.JPG"}, "images/a.jpg"),
        ({"file_name": "cafe\u0301.jpg"}, "caf\u00e9.jpg"),
        ({"path": "/datasets/cars/left/a.jpg", "id": "1", "width": "60"}, "left/a.jpg"),
    ],
)
def test_images_are_found_as_exporters_name_them(tmp_path, image, place):
    content = one_part()
    content["images"][0] |= image
    blank(tmp_path / place)
    if "path" in image:
        blank(tmp_path / "right/a.jpg")
    write(tmp_path / "result.json", content)
    assert only_photo(read_dataset(tmp_path)).path == tmp_path / place


def test_a_missing_images_labels_do_not_go_to_its_namesake(tmp_path):
    content = one_part("cam1/a.jpg")
    content["images"].append(content["images"][0] | {"id": 2, "file_name": "cam2/a.jpg"})
    blank(tmp_path / "cam2/a.jpg")
    write(tmp_path / "labels.json", content)
    data = read_dataset(tmp_path)
    assert counts(data) == {"train": (1, 0)} and "cam1" in data.skipped[0]


@pytest.mark.parametrize(
    "ring", [TRIANGLE, [[5, 5], [30, 5], [5, 30]], [[[5, 5], [30, 5], [5, 30]]]]
)
def test_a_ring_may_be_nested_in_any_usual_way(tmp_path, ring):
    expected = coco_mask.decode(coco_mask.frPyObjects([TRIANGLE], *SIZE))[..., 0]
    assert np.array_equal(
        only_photo(read(tmp_path, one_part(segmentation=ring))).masks()[0], expected
    )


def test_boxes_alone_are_refused_by_name(tmp_path):
    with pytest.raises(SurehandError, match="boxes for object detection"):
        read(tmp_path, one_part(segmentation=[], bbox=[1, 1, 9, 9]))


def test_object_ids_are_kept_and_a_repeated_part_counts_once(tmp_path):
    handle = {"segmentation": [TRIANGLE], "object_id": 4}
    head = {"segmentation": [OTHER_TRIANGLE], "category_id": 90}
    data = read(tmp_path, coco_content([handle, handle, head]))
    assert [part.object_id for part in only_photo(data).parts] == [4, None]
    assert "repeats another part" in describe(data)


def test_photos_without_annotations_are_unlabelled_only_if_asked(tmp_path):
    content = one_part()
    content["images"].append(content["images"][0] | {"id": 2, "file_name": "b.jpg"})
    for name in ("b.jpg", "more/c.png"):
        blank(tmp_path / name)
    assert [path.name for path in read(tmp_path, content).unlabelled] == ["c.png"]
    data = read_dataset(tmp_path, partly_labelled=True)
    assert [path.name for path in data.unlabelled] == ["b.jpg", "c.png"]
    assert counts(data) == {"train": (1, 1)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (one_part(segmentation=[[1, 1] * 200_001]), "200,001 points, over the limit"),
        (one_part(segmentation=[[0, 0, 59, 39] * 10_000]), "outline of 1,180,000 pixels"),
        (coco_content([{}] * 10_001), "10,001 annotations, over the limit"),
        (
            one_part() | {"categories": [{"id": n, "name": n} for n in range(25_001)]},
            "25,001 classes",
        ),
    ],
    ids=["points", "outline", "parts", "classes"],
)
def test_limits_are_stated(tmp_path, content, message):
    with pytest.raises(SurehandError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("seed", range(20))
def test_a_window_holds_all_of_a_mask(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 9, 2)) < rng.choice([0, 0.1, 0.5, 1])
    mask = np.pad(mask.repeat(7, 0), rng.integers(0, 2, (2, 2)) * 30)
    region, window = decode_window(encode_mask(mask))
    assert np.array_equal(window, mask[region]) and window.sum() == mask.sum()


def test_the_car_parts_equal_what_pycocotools_reads(shared):
    from pycocotools.coco import COCO

    data = read_dataset(shared / "data/cars/test")
    reference = COCO(shared / "data/cars/test/annotations.json")
    assert len(data.class_names) == 19 and counts(data) == {"train": (100, 811)}
    for photo in data.splits["train"][::10]:
        annotations = reference.imgToAnns[photo.image_id]
        assert np.array_equal(photo.masks(), [reference.annToMask(a) for a in annotations])
        ids = [data.category_ids[label - 1] for label in photo.labels()]
        assert ids == [annotation["category_id"] for annotation in annotations]
