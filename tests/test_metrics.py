import json
import math

import numpy as np
import pytest

from surehand import SurehandError, metrics

PMQ_FIELDS = ("pmq", "ppmq", "qs", "ql", "fg", "bg", "tp", "fp", "fn")


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "golden/expected.json").read_text())


def test_weighted_f_equals_the_reference(shared, expected):
    cases = np.load(shared / "golden/wf.npz")
    assert len(expected["wf"]) == 22
    for name, want in expected["wf"].items():
        score = metrics.weighted_f(cases[f"{name}__gt"], cases[f"{name}__pred"])
        assert score == pytest.approx(want["wf"], abs=want["tol"]), name


def test_pmq_equals_the_reference(shared, expected):
    cases = np.load(shared / "golden/pmq.npz")
    keys = ("gt_masks", "gt_labels", "heatmaps", "class_probs")
    scenes = {name: [cases[f"{name}__{key}"] for key in keys] for name in expected["pmq"]}
    checks = [([scenes[name]], want) for name, want in expected["pmq"].items()]
    for given, want in [*checks, (scenes.values(), expected["pmq_pooled"])]:
        quality = metrics.pmq(given)
        for field in PMQ_FIELDS:
            wanted = math.nan if want[field] is None else want[field]
            assert getattr(quality, field) == pytest.approx(wanted, abs=1e-5, nan_ok=True)


def test_a_mirrored_edge_forgives_nothing():
    truth, nothing = np.zeros((20, 20), bool), np.zeros((20, 20))
    truth[:6, :6] = True
    assert metrics.weighted_f(truth, nothing) > 0.1
    assert metrics.weighted_f(truth, nothing, edge="mirror") == pytest.approx(0, abs=1e-9)


def test_pmq_of_a_pair_worked_by_hand():
    truth, heat = np.array([[[1, 1, 0, 0]]], bool), np.array([[[0.8, 0.8, 0.5, 0]]])
    quality = metrics.pmq([(truth, [1], heat, [[0.1, 0.9]])])
    assert (quality.fg, quality.bg) == pytest.approx((0.8, 0.5**0.5))
    assert quality.pmq == pytest.approx((0.8 * 0.5**0.5 * 0.9) ** 0.5)


@pytest.mark.parametrize("prediction", [np.full((4, 4), 255), np.ones((4, 5))])
def test_weighted_f_refuses_bytes_and_other_shapes(prediction):
    with pytest.raises(SurehandError):
        metrics.weighted_f(np.ones((4, 4)), prediction)


def test_ace_weighs_bins_equally_and_drops_thin_ones():
    confidence = np.repeat([1.0, 0.75, 0.55], [9000, 1000, 999])
    truth = np.repeat([0, 0, 1, 1], [9000, 500, 500, 999])
    distribution = np.array([confidence, 1 - confidence])
    assert metrics.ace([(truth, distribution)]) == pytest.approx((0 + 0.25) / 2)


@pytest.mark.parametrize("seed", range(4))
def test_ause_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    choices = np.vstack([np.eye(3)[[0, 0, 0, 1]], rng.dirichlet(np.ones(3), 6)])  # many ties
    probs, truth = choices[rng.integers(10, size=333)], rng.choice(3, 333, p=[0.8, 0.1, 0.1])
    brier = np.square(probs - np.eye(3)[truth]).sum(1)
    entropy = -(probs * np.log(np.where(probs > 0, probs, 1))).sum(1)
    tied = np.array([brier[entropy == value].mean() for value in np.sort(entropy)])
    kept = [333 * (20 - step) // 20 for step in range(20)]
    gaps = np.array([tied[:n].mean() - np.sort(brier)[:n].mean() for n in kept]) / brier.mean()
    assert metrics.ause([(truth, probs.T)]) == pytest.approx(
        0.05 * (gaps.sum() - (gaps[0] + gaps[-1]) / 2)
    )


def test_ause_skips_images_without_error():
    assert math.isnan(metrics.ause([(np.zeros(5, int), np.array([np.ones(5), np.zeros(5)]))]))
