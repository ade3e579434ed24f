import cv2
import numpy as np
import pytest
from label_files import SIZE, TRIANGLE, blank, coco_content, only_photo, write
from PIL import Image
from scipy.io import savemat

import surehand
from surehand import SurehandError
from surehand.datasets import describe, label_maps, read_dataset
from surehand.datasets.photos import decode_mask, encode_mask
from surehand.datasets.polygons import segmentation_rle
from surehand.evaluation.results_file import as_labelme


def coco(folder, *annotations):
    blank(folder / "a.jpg")
    write(folder / "labels.json", coco_content(annotations))
    return read_dataset(folder)


def yolo(folder, rows):
    blank(folder / "train/images/my.images.v1.jpg")
    write(folder / "train/labels/my.images.v1.txt", rows)
    write(
        folder / "data.yaml",
        "train: ../train/images\ntest: ../test/images\nnames: {0: grasp, 1: cut}",
    )
    return read_dataset(folder)


def labelme(folder, *shapes):
    blank(folder / "images/a.jpg")
    write(folder / "labels/a.json", {"imagePath": "..\\images\\a.jpg", "shapes": list(shapes)})
    return read_dataset(folder)


def test_all_five_formats_give_the_same_score(model, scene, tmp_path):
    # Handles and hammer heads are in every format's classes. Polygons need single pieces.
    parts = []
    for mask, label in zip(scene.masks, scene.labels, strict=True):
        outlines, _ = cv2.findContours(
            mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        if label <= 2 and len(outlines) == 1:
            parts.append((model.class_names[label], mask, outlines[0][:, 0]))
    for image in (
        "coco/a.jpg",
        "labelme/a.jpg",
        "yolo/images/a.jpg",
        "iit/rgb/rgb/a.jpg",
        "umd/t/t_01_1_rgb.jpg",
    ):
        write(tmp_path / image, scene.pixels)

    def label_map(**ids):
        return sum(ids[name] * mask for name, mask, _ in parts)

    masks = [
        {"category_id": {"grasp": 7, "pound": 90}[n], "segmentation": encode_mask(m)}
        for n, m, _ in parts
    ]
    write(tmp_path / "coco/a.json", coco_content(masks, size=(480, 640)))
    shapes = [{"label": name, "points": points.tolist()} for name, _, points in parts]
    write(tmp_path / "labelme/a.json", {"imagePath": "a.jpg", "shapes": shapes})
    rows = [
        f"{int(n == 'pound')} " + " ".join(f"{v:.6f}" for v in (p / (640, 480)).flat)
        for n, _, p in parts
    ]
    write(tmp_path / "yolo/labels/a.txt", "\n".join(rows))
    write(tmp_path / "yolo/data.yaml", "val: images\nnames: [grasp, pound]")
    (tmp_path / "iit/affordances_labels").mkdir()
    np.savetxt(tmp_path / "iit/affordances_labels/a.txt", label_map(grasp=5, pound=7), "%d")
    savemat(tmp_path / "umd/t/t_01_1_label.mat", {"gt_label": label_map(grasp=1, pound=5)})

    found = [read_dataset(tmp_path / name) for name in ("coco", "labelme", "yolo", "iit", "umd")]
    assert [data.format for data in found] == ["COCO", "labelme", "YOLO-seg", "IIT-AFF", "UMD"]
    assert {len(only_photo(data).parts) for data in found} == {len(parts)}
    scores = [surehand.evaluate(model, data).weighted_f for data in found]
    assert min(scores) > 0.5 and np.ptp(scores) < 0.001


def test_category_ids_with_gaps_are_remapped_and_kept(tmp_path):
    data = coco(
        tmp_path, {"segmentation": [TRIANGLE], "category_id": 90}, {"segmentation": [TRIANGLE]}
    )
    assert (data.class_names, data.category_ids) == (("background", "grasp", "pound"), (7, 90))
    assert only_photo(data).labels().tolist() == [2, 1]


def test_a_ring_keeps_its_hole_and_a_lossy_export_counts_it(tmp_path):
    ring = cv2.circle(np.zeros(SIZE, np.uint8), (20, 20), 10, 1, 4) > 0
    assert np.array_equal(
        only_photo(coco(tmp_path, {"segmentation": encode_mask(ring)})).masks()[0], ring
    )
    seen = surehand.merge([[{"box": (8, 8, 33, 33), "mask": ring, "label": 1, "score": 1}]])
    assert as_labelme(seen, tmp_path / "a.jpg", tmp_path)[1] == 1


@pytest.mark.parametrize("seed", range(5))
def test_string_rle_from_pycocotools_reads_back(seed):
    rng = np.random.default_rng(seed)
    mask = cv2.resize(rng.random((3 + 9 * seed, 5)), (300, 200)) > 0.5
    assert np.array_equal(decode_mask(segmentation_rle(encode_mask(mask), mask.shape)[0]), mask)


def test_list_rle_is_a_part_and_only_iscrowd_makes_a_crowd(tmp_path):
    runs = {"segmentation": {"size": SIZE, "counts": [40, 80, 2280]}}
    data = coco(tmp_path, runs, runs | {"iscrowd": 1})
    assert only_photo(data).masks()[0, :, 1:3].all() and len(only_photo(data).parts) == 1
    assert "1 crowd regions" in describe(data)


def test_a_short_ring_is_skipped_by_name_and_the_rest_are_joined(tmp_path):
    data = coco(tmp_path, {"segmentation": [[1, 1, 9, 9], TRIANGLE, [40, 5, 55, 5, 55, 30]]})
    mask = only_photo(data).masks()[0]
    assert mask[8, 8] and mask[8, 52]
    assert "annotation 11" in describe(data) and "under three points" in describe(data)


@pytest.mark.parametrize(
    "broken",
    [
        {"segmentation": [[1, 2, 3]]},
        {"segmentation": [[0, 0, 1e12, 0, 5, 5]]},
        {"segmentation": {"size": SIZE, "counts": "zzzz"}},
        {"segmentation": {"size": SIZE, "counts": [5, 10**7]}},
        {"segmentation": {"size": (9, 9), "counts": [81]}},
        {"category_id": 3},
        {"image_id": 3},
    ],
)
def test_a_broken_annotation_is_named_by_file_and_id(tmp_path, broken):
    with pytest.raises(SurehandError, match=r"labels\.json, annotation 11"):
        coco(tmp_path, broken)


def test_cvat_layout_and_a_missing_image(tmp_path):
    blank(tmp_path / "images/Train/a.jpg")
    write(
        tmp_path / "annotations/instances_Train.json", coco_content([{"segmentation": [TRIANGLE]}])
    )
    write(tmp_path / "annotations/instances_Test.json", coco_content([], "gone.jpg"))
    data = read_dataset(tmp_path)
    assert list(data.splits) == ["train"] and "gone.jpg" in describe(data)


def test_a_size_mismatch_names_the_image_and_suggests_exif(tmp_path):
    coco(tmp_path, {"segmentation": [TRIANGLE]})
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", SIZE[::-1]).save(tmp_path / "a.jpg", exif=exif)
    with pytest.raises(SurehandError, match=r"a\.jpg is 40x60.*60x40.*exif=False"):
        read_dataset(tmp_path)
    assert only_photo(read_dataset(tmp_path, exif=False)).pixels().shape == (*SIZE, 3)


def test_labelme_shapes_are_drawn_by_type_and_joined_by_group(tmp_path):
    data = labelme(
        tmp_path,
        {"label": "grasp", "shape_type": "rectangle", "points": [[9, 9], [0, 0]], "group_id": 0},
        {"label": "grasp", "shape_type": "rectangle", "points": [[20, 9], [29, 0]], "group_id": 0},
        {"label": "cut", "shape_type": "circle", "points": [[40, 25], [46, 33]], "group_id": 0},
        {"label": "cut", "shape_type": "line", "points": [[1, 1], [5, 5]]},
    )
    assert only_photo(data).masks().sum((1, 2)) == pytest.approx([200, np.pi * 10.5**2], rel=0.02)
    assert "a line is not an area" in describe(data) and "shape 4" in describe(data)


def test_a_class_is_the_same_however_its_name_is_typed(tmp_path):
    square = {"shape_type": "rectangle", "points": [[0, 0], [9, 9]]}
    names = ("caf\u00e9 cup", " CAFE\u0301\tcup\0")
    assert labelme(tmp_path, *(square | {"label": n} for n in names)).class_names[1:] == names[:1]
    with pytest.raises(SurehandError, match="shape 1: a class has no name"):
        labelme(tmp_path, square | {"label": None})


def test_yolo_skips_boxes_and_clips_slight_overshoot(tmp_path):
    data = yolo(tmp_path, "\ufeff1 0.5 0.5 0.2 0.2\r\n\r\n0 -0.01 0 1.01 0 1 1.02 0 1\r\n")
    assert only_photo(data).masks().all() and data.class_names == ("background", "grasp")
    assert "my.images.v1.txt, line 1" in describe(data)


@pytest.mark.parametrize(
    "row", ["0 5 5 30 5 5 30", "4 0 0 1 0 1 1", "0 0 0 1 0 1", "0 0 0 1 x 1 1"]
)
def test_a_broken_yolo_row_is_named_by_file_and_line(tmp_path, row):
    with pytest.raises(SurehandError, match=r"v1\.txt, line 2"):
        yolo(tmp_path, f"\n{row}")


def test_iit_aff_splits_cache_and_errors(tmp_path, monkeypatch):
    root, labels = tmp_path / "iit", np.zeros(SIZE, int)
    labels[0, 0] = labels[1, 1] = labels[9, 9] = 5  # the first two touch at a corner
    for name in "abc":
        blank(root / f"rgb/{name}.jpg")
        write(
            root / f"affordances_labels/{name}.txt",
            "\n".join(" ".join(map(str, r)) for r in labels),
        )
    for name, lines in (("train_and_val", "a.jpg\nb.jpg"), ("val", "b.jpg"), ("test", "c.jpg")):
        write(root / f"{name}.txt", lines)
    data = read_dataset(root)
    assert [len(data.splits[name]) for name in ("train", "validation", "test")] == [1, 1, 1]
    assert len(data.for_training(0)[0]) == len(only_photo(data).parts) == 2
    with monkeypatch.context() as patch:
        patch.setattr(label_maps, "_parse_iit_aff", None)
        assert read_dataset(root).fingerprint() == data.fingerprint()
    for text, message in (("0 0\n0\n", "line 2"), ("0 0\n0 12\n", r"unknown classes \[12")):
        write(root / "affordances_labels/a.txt", text)
        with pytest.raises(SurehandError, match=rf"a\.txt: {message}"):
            read_dataset(root)


def test_umd_follows_its_category_split(tmp_path):
    for tool in ("knife_01", "knife_02"):
        blank(tmp_path / f"tools/{tool}/{tool}_00000001_rgb.jpg")
        savemat(
            tmp_path / f"tools/{tool}/{tool}_00000001_label.mat", {"gt_label": np.full(SIZE, 2)}
        )
    write(tmp_path / "category_split.txt", "1 knife_01\n2 knife_02\n")
    data = read_dataset(tmp_path)
    assert (only_photo(data).group, data.class_names[1]) == ("knife_02", "cut")


def test_pickled_masks_are_refused(tmp_path):
    write(tmp_path / "a_1_segmask.sm", "never opened")
    with pytest.raises(SurehandError, match="IIT_Affordances_2017"):
        read_dataset(tmp_path)


def test_look_alikes_stay_on_one_side_of_the_validation_cut(shared):
    photos, held_out = read_dataset(shared / "data/tools/train").for_training(0.1)
    assert len(held_out) == 35
    assert not {photo.group for photo in photos} & {photo.group for photo in held_out}
