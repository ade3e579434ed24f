import pytest
from label_files import OTHER_TRIANGLE, TRIANGLE, blank, coco_content, write

from surehand import SurehandError
from surehand.datasets import read_dataset
from surehand.evaluation.results_reader import read_results

ROWS = "0 .1 .1 .4 .1 .4 .8\n1 .6 .1 .9 .1 .9 .8\n"


def yolo(folder, names="[grasp, pound, spare]", splits=("val",)):
    for number, split in enumerate(splits, 1):
        blank(folder / f"images/{split}/000{number}.jpg")
        write(folder / f"labels/{split}/000{number}.txt", ROWS)
    places = "".join(f"{split}: images/{split}\n" for split in splits)
    write(folder / "data.yaml", f"{places}names: {names}")
    return read_dataset(folder)


def coco(folder):
    """Two photos whose ids are each other's names."""
    content = coco_content(
        [
            {"segmentation": [TRIANGLE]},
            {"segmentation": [OTHER_TRIANGLE], "image_id": 2, "category_id": 8},
        ],
        "0002.jpg",
    )
    content["images"].append(content["images"][0] | {"id": 2, "file_name": "0001.jpg"})
    content["categories"] = [{"id": k, "name": name} for k, name in enumerate("abc", 7)]
    for image in content["images"]:
        blank(folder / image["file_name"])
    write(folder / "labels.json", content)
    return read_dataset(folder)


def perfect(data, photos, shift=0, naming=lambda photo: {"image_id": int(photo.path.stem)}):
    return [
        naming(photo)
        | {
            "category_id": data.category_ids[part.label - 1] + shift,
            "score": 0.9,
            "segmentation": part.rle,
        }
        for photo in photos
        for part in photo.parts
    ]


def read(data, entries):
    write(data.root / "predictions.json", entries)
    return read_results(str(data.root / "predictions.json"), data)


def is_right(results):
    return all(
        [(label, rle) for label, _, rle in results.found[photo.path]]
        == [(part.label, part.rle) for part in photo.parts]
        for photo in results.data.for_scoring()[1]
    )


@pytest.mark.parametrize("names", ["[grasp, pound]", "[grasp, pound, spare]"])
@pytest.mark.parametrize("shift", [0, 1])
def test_ultralytics_counts_classes_from_0_or_1(tmp_path, caplog, names, shift):
    data = yolo(tmp_path, names)
    assert is_right(read(data, perfect(data, data.splits["validation"], shift)))
    assert ("count from 1" in caplog.text) == bool(shift)


def test_results_for_the_validation_split_are_scored_on_it(tmp_path, caplog):
    data = yolo(tmp_path, splits=("val", "test"))
    results = read(data, perfect(data, data.splits["validation"]))
    assert results.data.for_scoring()[0] == "validation" and is_right(results)
    results = read(data, perfect(data, data.splits["validation"] + data.splits["test"]))
    assert results.data.for_scoring()[0] == "test" and is_right(results)
    assert "nothing for the test split" in caplog.text and "Skipped 2 entries" in caplog.text


@pytest.mark.parametrize(
    "naming",
    [
        lambda photo: {"image_id": photo.image_id},
        lambda photo: {"image_id": int(photo.path.stem)},
        lambda photo: {"image_id": 0, "file_name": f"D:\\photos\\{photo.path.stem}.png"},
    ],
)
def test_images_are_matched_by_id_or_by_name(tmp_path, naming):
    data = coco(tmp_path)
    assert is_right(read(data, perfect(data, data.splits["train"], naming=naming)))


def test_a_shift_from_stated_ids_is_named_and_not_applied(tmp_path, caplog):
    data = coco(tmp_path)
    assert not is_right(read(data, perfect(data, data.splits["train"], 1)))
    assert "look shifted" in caplog.text and "8 on a" in caplog.text
    with pytest.raises(SurehandError, match=r"ids: 6\. They look shifted by -1"):
        read(data, perfect(data, data.splits["train"], -1))


def test_categories_that_share_a_name_are_one_class(tmp_path):
    data = yolo(tmp_path, "[grasp, Grasp]")
    first, second = perfect(data, data.splits["validation"])
    assert is_right(read(data, [first, second | {"category_id": 1}]))
    assert "share the name grasp" in data.notes[0]


def test_boxes_alone_and_too_many_detections_are_refused(tmp_path):
    data = yolo(tmp_path)
    with pytest.raises(SurehandError, match="a box and no segmentation"):
        read(data, [{"image_id": 1, "category_id": 1, "score": 1, "bbox": [0, 0, 9, 9]}])
    with pytest.raises(SurehandError, match="2,002 detections, over the limit"):
        read(data, perfect(data, data.splits["validation"]) * 1001)
