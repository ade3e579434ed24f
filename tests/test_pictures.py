import itertools
from dataclasses import replace

import numpy as np
import pytest

import surehand
from surehand.visualization import parts_panel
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


@pytest.fixture
def tags(monkeypatch):
    """The text of each tag that is drawn."""
    texts, draw_tag = [], parts_panel._tag
    monkeypatch.setattr(
        parts_panel, "_tag", lambda text, *style: texts.append(text) or draw_tag(text, *style)
    )
    return texts


@pytest.mark.parametrize(
    "change, note",
    [({"novelty": np.array([0.9])}, "unfamiliar"), ({"held": np.array([True])}, "held")],
)
def test_a_part_that_must_not_be_grasped_is_striped_and_tagged(tags, change, note):
    plain = one_part(["grasp"], 1)
    before, after = (
        parts_panel_of(each)[175:195, 105:295] for each in (plain, replace(plain, **change))
    )
    assert tags == ["grasp 0.90", f"grasp 0.90, {note}"]
    assert not (before == 255).any() and 0.15 < (after == 255).mean() < 0.3


def test_a_refusal_is_shown_unless_the_user_asked_for_it(tags):
    for reason in ("too wide", "not wanted"):
        parts_panel_of(one_part(["grasp"], 1), surehand.Grasps([], {0: reason}))
    assert tags == ["grasp 0.90, no grasp: too wide", "grasp 0.90"]


@pytest.mark.parametrize("field, tag", [("person", "person"), ("unsettled", "?")])
def test_people_and_unsettled_places_are_marked_where_they_are(tags, field, tag):
    small = np.zeros((30, 40), np.float32)
    small[20:26, 28:36] = 0.9
    panel = parts_panel_of(replace(one_part(["grasp"], 1)[:0], **{field: small}))
    assert tags == [tag]
    assert (panel[:280] == 128).all() and (panel[310:425, 440:585] != 128).mean() > 0.05
