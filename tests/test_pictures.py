import itertools

import numpy as np

import surehand
from surehand.visualization.painting import CLASS_COLOURS, class_colour
from surehand.visualization.picture import GAP, HEADER

GREY = np.full((480, 640, 3), 128, np.uint8)


def one_part(class_names, label):
    part = {"box": (100, 100, 300, 200), "mask": np.ones((8, 8)), "label": label, "score": 0.9}
    return surehand.merge([[part]], ("background", *class_names), GREY.shape[:2])


def parts_panel_of(seen, grasps=()):
    return np.array(surehand.draw(GREY, seen, grasps))[HEADER:, GAP:][:480, :640]


def test_a_class_keeps_its_colour_by_name_in_any_model():
    for name in ("grasp", "door knob"):
        first = parts_panel_of(one_part([name, "other"], 1))[190, 110]
        second = parts_panel_of(one_part(["a", "b", name.upper()], 3))[190, 110]
        assert first.tolist() == second.tolist()
        assert np.allclose(first, 0.45 * 128 + 0.55 * np.array(class_colour(name)), atol=1)


def test_the_known_classes_have_colours_that_are_far_apart():
    pairs = itertools.combinations(set(CLASS_COLOURS.values()), 2)
    assert min(np.linalg.norm(np.subtract(*pair)) for pair in pairs) > 55
