from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from surehand.datasets import Dataset, LabelledImage
from surehand.datasets.augmentation import Augmenter, mirrored_labels
from surehand.datasets.distractors import clutter_besides, draw_arm, draw_cable, draw_tag
from surehand.datasets.masked_images import IGNORED, PERSON, masked_image
from surehand.datasets.mixture import mixed
from surehand.datasets.photos import Part, encode_mask

SIZE = 96, 128


def box(rows, columns):
    mask = np.zeros(SIZE, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def data_set(folder, **masks):
    """One black photo, on which the parts are white."""
    folder.mkdir(exist_ok=True)
    Image.fromarray(np.any(list(masks.values()), 0) * np.uint8(255)).save(folder / "a.png")
    parts = tuple(Part(k, encode_mask(mask)) for k, mask in enumerate(masks.values(), 1))
    photo, ids = LabelledImage(folder / "a.png", SIZE, parts), tuple(range(1, len(masks) + 1))
    return Dataset(folder, "COCO", ("background", *masks), ids, {"train": [photo]})


def scenes(data, count=120, **options):
    augmenter = Augmenter(mixed([data], 0), 128, **options)
    return [
        augmenter.scene(augmenter.photos[0], SIZE, np.random.default_rng(n)) for n in range(count)
    ]


@pytest.mark.parametrize("scale", [0.3, 0.6, 1, 2.5])
def test_warped_masks_stay_on_their_pixels(tmp_path, scale):
    image = masked_image(data_set(tmp_path, bar=box((30, 60), (30, 100))).splits["train"][0], 128)
    turn = scale * np.array([[0.8, -0.6], [0.6, 0.8]])
    moved = image.warped(np.column_stack([turn, (64, 48) - turn @ (65, 45)]), SIZE)
    difference = moved.cover(moved.parts).astype(int) - moved.pixels[..., 0]
    assert abs(difference).sum() < 0.08 * moved.pixels[..., 0].sum()


def test_scenes_hold_negatives_pasted_objects_and_arms(tmp_path):
    drawn = scenes(data_set(tmp_path, bar=box((40, 56), (30, 100))), 200)
    assert {0, 1, 2, 3} <= {len(scene.parts) for scene in drawn}
    with_arms = [s for s in drawn if any(each.label == PERSON for each in s.instances)]
    assert 15 < len(with_arms) < 60
    for scene in with_arms:  # an arm hides what it lies on
        arm = scene.cover([each for each in scene.instances if each.label == PERSON])
        assert not ((arm > 200) & (scene.cover(scene.parts) > 127)).any()


def test_drawn_arms_range_from_dark_skin_to_light():
    arms = [draw_arm(np.random.default_rng(seed)) for seed in range(40)]
    hands = [arm.pixels[58:70, 215:230].mean() for arm in arms]
    assert min(hands) < 70 and max(hands) > 160
    assert all(arm.instances[0].mask[:, 0].any() for arm in arms)


def test_left_and_right_are_swapped_in_a_mirror_and_stay_upright(tmp_path):
    data = data_set(tmp_path, left_door=box((35, 60), (30, 60)), right_door=box((35, 60), (61, 98)))
    pairs = [
        sorted(scene.parts, key=lambda part: part.label)
        for scene in scenes(data)
        if len(scene.parts) == 2 and scene.parts[0].object_id == scene.parts[1].object_id
    ]
    assert len(pairs) > 60
    assert all(left.left < right.left and abs(left.top - right.top) < 20 for left, right in pairs)
    assert 15 < sum(left.area > right.area for left, right in pairs) < len(pairs) - 15


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["grasp", "cleft", "bright"], [0, 1, 2]),
        (["LeftDoor", "hood", "RightDoor"], [2, 1, 0]),
        (["back left light", "Back Right Light"], [1, 0]),
        (["left-mirror", "hood"], None),
    ],
)
def test_sides_are_read_from_whole_words(names, expected):
    assert mirrored_labels(names) == expected


def test_parts_that_touch_are_one_object_unless_the_labels_say_otherwise(tmp_path):
    data = data_set(
        tmp_path, a=box((10, 20), (10, 40)), b=box((10, 20), (40, 60)), c=box((70, 80), (10, 40))
    )
    photo = replace(data.splits["train"][0], crowds=(encode_mask(box((0, 9), (90, 99))),))
    first, second, apart, crowd = masked_image(photo, 128).instances
    assert first.object_id == second.object_id != apart.object_id and crowd.label == IGNORED
    told = replace(
        photo,
        parts=tuple(replace(p, object_id=n) for p, n in zip(photo.parts, (1, 2, 2), strict=True)),
    )
    assert [part.object_id for part in masked_image(told, 128).parts] == [1, 2, 2]


def test_data_sets_are_joined_by_class_name(tmp_path):
    mask = box((10, 20), (10, 40))
    both = mixed(
        [
            data_set(tmp_path / "a", grasp=mask, pound=mask),
            data_set(tmp_path / "b", cut=mask, Grasp=mask),
        ],
        0,
    )
    assert (both.class_names[1:], both.category_ids) == (("grasp", "pound", "cut"), (1, 2, 3))
    assert [photo.labels().tolist() for photo in both.photos] == [[1, 2], [3, 1]]
    assert [both.unlabelled_classes[photo] for photo in both.photos] == [{3}, {2}]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bar", [draw_tag, draw_cable]), ("AprilTag", [draw_cable]), ("usb_cable", [draw_tag])],
)
def test_nothing_is_strewn_as_background_that_the_model_is_to_find(name, expected):
    assert clutter_besides(["background", name]) == expected


def test_a_label_map_has_the_smaller_part_on_top_and_crowds_below(tmp_path):
    small, large = box((30, 40), (30, 40)), box((20, 60), (20, 60))
    photo = data_set(tmp_path, small=small, large=large).splits["train"][0]
    photo = replace(photo, crowds=(encode_mask(box((0, 96), (50, 70))),))
    assert photo.label_map(crowd=-1)[35, [10, 25, 35, 55, 65]].tolist() == [0, 2, 1, 2, -1]
    assert photo.label_map()[35, 65] == 0
