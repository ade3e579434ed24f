import base64
import io
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from label_files import OTHER_TRIANGLE, SIZE, blank, counts, only_photo, shape, write
from PIL import Image, ImageDraw

from surehand import Detection, SurehandError, merge
from surehand.datasets import describe, read_dataset
from surehand.datasets.drafts import labelme_content, labelme_shapes
from surehand.datasets.scenes import draw_scene
from surehand.evaluation.results_file import as_labelme, result_entries


def picture(shift=0):
    pixels = np.full((*SIZE, 3), 60, np.uint8)
    pixels[10:30, 12 + shift : 30 + shift] = 220
    return pixels


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return base64.b64encode(file.getvalue()).decode()


def read(folder, *shapes, **fields):
    write(folder / "a.json", {"imagePath": "a.png", "shapes": shapes or [shape("grasp")]} | fields)
    return read_dataset(folder)


def drawn(folder, *shapes):
    blank(folder / "a.png")
    return read(folder, *shapes)


def test_labels_go_with_the_embedded_picture_and_not_the_next_frame(tmp_path):
    write(tmp_path / "a.png", picture(shift=2))
    data = read(tmp_path, imageData=encoded(picture()))
    assert np.array_equal(only_photo(data).pixels(), picture())
    assert "another picture" in describe(data) and data.unlabelled == [tmp_path / "a.png"]


def test_the_file_is_used_where_labelme_embedded_a_lossy_copy_of_it(tmp_path):
    write(tmp_path / "a.png", picture())
    data = read(tmp_path, imageData=encoded(picture(), "JPEG"), imagePath="C:\\old\\1.jpg")
    assert only_photo(data).path == tmp_path / "a.png" and not data.notes


@pytest.mark.parametrize("size", [SIZE, SIZE[::-1]])
def test_an_embedded_picture_is_turned_only_if_its_labels_say_so(tmp_path, size):
    exif = Image.Exif()
    exif[274] = 6
    data = encoded(picture(), "JPEG", exif=exif)
    photo = only_photo(read(tmp_path, imageData=data, imageHeight=size[0], imageWidth=size[1]))
    assert photo.pixels().shape[:2] == photo.size == size


def test_a_stale_image_path_is_followed_only_where_it_is_the_one_choice(tmp_path):
    blank(tmp_path / "a.jpg")
    data = read(tmp_path, imagePath="IMG_1.png")
    assert only_photo(data).path.name == "a.jpg" and "imagePath" in describe(data)
    blank(tmp_path / "IMG_1.png")
    with pytest.raises(SurehandError, match=r"imagePath IMG_1\.png, but is named after a\.jpg"):
        read_dataset(tmp_path)


def test_a_deleted_photos_labels_do_not_go_to_another_days_photo(tmp_path):
    for name in ("day1/b.png", "day2/a.png"):
        blank(tmp_path / name)
    for name in "ab":
        write(
            tmp_path / f"day1/{name}.json", {"imagePath": f"{name}.png", "shapes": [shape("cut")]}
        )
    data = read_dataset(tmp_path)
    assert only_photo(data).path.name == "b.png" and "image is missing" in data.skipped[0]


def test_damaged_image_data_and_other_encodings_are_named(tmp_path):
    with pytest.raises(SurehandError, match="imageData holds no usable image"):
        read(tmp_path, imageData="AAAA")
    content = json.dumps({"shapes": [shape("手柄")]}, ensure_ascii=False)
    for encoding in ("gbk", "shift_jis"):
        write(tmp_path / "a.json", content.encode(encoding))
        with pytest.raises(SurehandError, match="Save it as UTF-8"):
            read_dataset(tmp_path)


def test_reserved_labels_ignore_and_erase(tmp_path):
    data = drawn(
        tmp_path,
        shape("grasp", [0, 0, 19, 19], "rectangle"),
        shape("_background_", [0, 0, 9, 9], "rectangle"),
        shape("cut", [2, 2, 6, 6], "rectangle"),
        shape("__ignore__", [30, 0, 39, 9], "rectangle"),
    )
    assert data.class_names == ("background", "cut", "grasp")
    assert only_photo(data).masks().sum((1, 2)).tolist() == [300, 25]
    assert only_photo(data).ignored().sum() == 100


def test_a_group_joins_the_parts_of_one_object(tmp_path):
    shapes = shape("grasp", group_id=0), shape("cut", OTHER_TRIANGLE, group_id=0), shape("cut")
    assert [part.object_id for part in only_photo(drawn(tmp_path, *shapes)).parts] == [0, 0, None]
    shapes = shape("grasp", group_id=1), shape("cut", OTHER_TRIANGLE, group_id=2)
    assert [part.object_id for part in only_photo(drawn(tmp_path, *shapes)).parts] == [None, None]


def test_drafts_and_results_keep_the_parts_of_an_object_together(tmp_path):
    found = [
        Detection((x, 5, x + 10, 25), np.ones((20, 10)), label=label, score=0.9)
        for x, label in ((0, 1), (15, 2), (30, 1), (45, 2))
    ]
    seen = replace(merge([found], image_size=SIZE), objects=np.array([0, 0, 0, 1]))
    blank(tmp_path / "a.png")
    write(tmp_path / "a.json", as_labelme(seen, tmp_path / "a.png", tmp_path)[0])
    assert [part.object_id for part in only_photo(read_dataset(tmp_path)).parts] == [1, 1, 3, 2]
    entries = result_entries(seen, [], 1, "a.png", (1, 2))
    assert [entry["object"] for entry in entries] == [0, 0, 0, 1]
    assert [entries[0][key] for key in ("novelty", "unfamiliar", "held")] == [0, False, False]


def test_shapes_fill_the_pixels_that_pillow_fills_on_the_whole_frame(tmp_path):
    rng, shapes, expected = np.random.default_rng(0), [], []
    for number in range(90):
        kind = ("polygon", "rectangle", "circle")[number % 3]
        points = rng.uniform((3, 3), (57, 37)) + rng.uniform(
            -12, 12, (2 + 4 * (kind == "polygon"), 2)
        )
        canvas = Image.new("1", SIZE[::-1])
        pen, radius = ImageDraw.Draw(canvas), np.linalg.norm(points[0] - points[1])
        if kind == "polygon":
            pen.polygon(points.ravel().tolist(), fill=1, outline=1)
        elif kind == "rectangle":
            pen.rectangle([*points.min(0), *points.max(0)], fill=1, outline=1)
        else:
            pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1, outline=1)
        if np.any(canvas):
            shapes.append(shape(f"class {number}", points, kind))
            expected.append(np.asarray(canvas))
    # Rounding differs with the offset, in about one pixel of ten thousand.
    assert (only_photo(drawn(tmp_path, *shapes)).masks() != expected).sum() <= 5


def test_a_mask_shape_is_cut_at_the_frames_edge(tmp_path):
    patch = encoded(np.ones((10, 10), np.uint8))
    shapes = [
        shape("grasp", [x, y, x + 9, y + 9], "mask", mask=patch) for x, y in ((-4, 2), (55, 37))
    ]
    assert only_photo(drawn(tmp_path, *shapes)).masks().sum((1, 2)).tolist() == [60, 15]


def test_photos_without_a_file_and_similar_names_are_mentioned(tmp_path, caplog):
    blank(tmp_path / "b.png")
    data = drawn(tmp_path, shape("wrap-grasp"), shape("wrap grasp"), shape("\x1b[31mcut\x1b[0m"))
    assert counts(data) == {"train": (1, 3)} and data.class_names[1] == "cut"
    assert "b.png" in caplog.text and "are separate classes" in caplog.text


@pytest.mark.parametrize("scale", [1, 4])
def test_drafts_have_few_vertices_and_read_back(tmp_path, scale):
    scene, size, rng = draw_scene(0), (480 * scale, 640 * scale), np.random.default_rng(0)
    ragged = cv2.resize(rng.normal(0, 0.08, (240, 320)), size[::-1])
    masks = [cv2.resize(cv2.blur(m * 1.0, (3, 3)), size[::-1]) + ragged > 0.5 for m in scene.masks]
    shapes = [s for n, mask in enumerate(masks) for s in labelme_shapes(mask, "grasp", n)[0]]
    write(tmp_path / "a.jpg", np.zeros((*size, 3), np.uint8))
    write(tmp_path / "a.json", labelme_content(shapes, tmp_path / "a.jpg", size, tmp_path))
    read_back = only_photo(read_dataset(tmp_path)).masks()
    assert np.median([len(each["points"]) for each in shapes]) < 25
    assert ((read_back & masks).sum((1, 2)) / (read_back | masks).sum((1, 2))).min() > 0.85
