import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surehand.inference import second_look
from surehand.inference.noise import SITE_WIDTHS, dropout_noise


@given(st.integers(0, 10**6), st.integers(0, 60))
def test_looks_stay_in_the_frame_and_the_budget_and_hold_the_first_place(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, (380, 250), (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(4, 68, (count, 2))]).astype(np.float32)
    looks = second_look.plan_looks(boxes, (320, 448))
    assert len(looks) <= second_look.MAX_LOOKS
    assert sum(look.cost for look in looks) <= second_look.BUDGET * 320 * 448
    windows = np.array([look.window for look in looks]).reshape(-1, 4)
    assert (windows >= 0).all() and (windows <= (448, 320) * 2).all()
    for box in boxes[:1]:
        assert ((windows[:, :2] <= box[:2]) & (windows[:, 2:] >= box[2:])).all(1).any()


def test_small_objects_and_lone_weak_ones_are_due_a_look():
    large, small, middling = [0, 0, 300, 40], [50, 100, 100, 110], [200, 200, 340, 220]
    piece = [20, 10, 40, 30]  # of the large one
    boxes = np.array([large, small, middling, piece], np.float32)
    due = second_look.unsettled(boxes, boxes, np.array([0.9, 0.9, 0.2, 0.2]))
    assert due.tolist() == [False, True, True, False]


@pytest.mark.parametrize("seed", range(3))
def test_a_set_of_24_samples_is_balanced(seed):
    noise = dropout_noise(np.random.default_rng(seed), 24, 0.5)
    assert noise.shape == (24, sum(SITE_WIDTHS)) and (noise.mean(0) == 1).all()
    bases = noise[:, -SITE_WIDTHS[2] :] - 1
    np.testing.assert_array_equal(bases.T @ bases, 24 * np.eye(SITE_WIDTHS[2]))


def test_each_sample_by_itself_is_plain_dropout():
    firsts = np.array([dropout_noise(np.random.default_rng(s), 2, 0.5)[0] for s in range(600)])
    assert abs(firsts.mean(0) - 1).max() < 0.2
    assert abs(np.corrcoef(firsts.T) - np.eye(firsts.shape[1])).max() < 0.25
