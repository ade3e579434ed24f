import itertools
import json
import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from surehand import SurehandError, metrics
from surehand.metrics.bootstrap import interval, resampled_ratio
from surehand.metrics.ranking import weighted_aurocs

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


def weighted_f_by_definition(truth, prediction):
    """The measure of Margolin et al., one pixel at a time, with nothing from our code."""
    errors, inside = abs(prediction - truth), np.argwhere(truth)
    spread, distance = np.zeros((2, *truth.shape))
    for pixel in np.ndindex(truth.shape):
        gaps = np.linalg.norm(inside - pixel, axis=1)
        spread[pixel], distance[pixel] = errors[tuple(inside[gaps.argmin()])], gaps.min()
    kernel = np.exp(-np.square(np.mgrid[-3:4, -3:4]).sum(0) / (2 * 5**2))
    padded, missed = np.pad(spread, 3), 0
    for y, x in inside:
        missed += min(errors[y, x], (padded[y : y + 7, x : x + 7] * kernel).sum() / kernel.sum())
    false = (errors * (2 - 0.5 ** (distance / 5)))[~truth].sum()
    hits = len(inside) - missed
    return 2 * hits / (2 * hits + missed + false)


@pytest.mark.parametrize("top, left", [(8, 9), (0, 0), (12, 20), (1, 14)])
@pytest.mark.parametrize("kind", ["shifted", "soft", "noisy"])
def test_weighted_f_equals_its_definition(top, left, kind):
    truth = np.zeros((20, 30), bool)
    truth[top : top + 8, left : left + 10] = True  # convex, so each pixel has one nearest
    shifted, noise = np.roll(truth, (2, 3), (0, 1)), np.random.default_rng(0).random(truth.shape)
    prediction = {"shifted": 1.0 * shifted, "soft": 0.7 * shifted, "noisy": noise}[kind]
    assert metrics.weighted_f(truth, prediction) == pytest.approx(
        weighted_f_by_definition(truth, prediction)
    )


def test_weighted_f_of_one_false_pixel_worked_by_hand():
    truth = np.zeros((20, 20), bool)
    truth[5:7, 5:7] = True
    prediction = truth.copy()
    prediction[5, 11] = True  # 5 pixels away, so it costs 1.5
    assert metrics.weighted_f(truth, prediction) == pytest.approx(8 / 9.5)


@pytest.mark.parametrize("seed", range(6))
def test_pmq_equals_its_definition_under_the_best_of_all_pairings(seed):
    rng = np.random.default_rng(seed)
    truths, found = rng.integers(1, 5, 2).tolist()
    masks, labels = rng.random((truths, 6, 6)) < 0.5, rng.integers(1, 3, truths)
    heat, probs = rng.uniform(0.05, 0.95, (found, 6, 6)), rng.dirichlet(np.ones(3), found)

    def quality(g, d):
        likelihood = np.where(masks[g], heat[d], 1 - heat[d]).prod()
        return math.sqrt(likelihood ** (1 / masks[g].sum()) * probs[d, labels[g]])

    pairs = min(truths, found)
    best = max(
        sum(map(quality, some, others, strict=False))
        for some in itertools.combinations(range(truths), pairs)
        for others in itertools.permutations(range(found), pairs)
    )
    ours = metrics.pmq([(masks, labels, heat, probs)])
    assert (ours.tp, ours.fp, ours.fn) == (pairs, found - pairs, truths - pairs)
    assert ours.pmq == pytest.approx(best / max(truths, found))


def test_pmq_charges_for_a_hopeless_pair_twice_and_pools_scenes():
    left, right = np.array([[[1, 0]], [[0, 1]]], bool)
    perfect, hopeless = (([left], [1], [1.0 * heat], [[0, 1]]) for heat in (left, right))
    pooled = metrics.pmq([perfect, hopeless])
    assert (pooled.tp, pooled.fp, pooled.fn, pooled.pmq) == (1, 1, 1, pytest.approx(1 / 3))


@pytest.mark.parametrize("seed", range(3))
def test_auroc_equals_that_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    events, weights = rng.random(60) < 0.3, rng.integers(3, size=60)
    signal = rng.integers(5, size=60) + events  # many ties
    assert metrics.auroc(events, signal) == pytest.approx(roc_auc_score(events, signal))
    assert weighted_aurocs(events, signal, [weights]) == pytest.approx(
        [roc_auc_score(events, signal, sample_weight=weights)]
    )
    assert math.isnan(metrics.auroc([True, True], [1, 2]))


def test_the_bootstrap_agrees_with_the_standard_error():
    values = np.random.default_rng(0).normal(size=400)
    low, high = interval(resampled_ratio([(value, 1) for value in values]))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.15)


@pytest.mark.parametrize("metric", [metrics.pmq, metrics.ace, metrics.ause])
@pytest.mark.parametrize("given", [3, (np.ones((2, 2)), np.ones((2, 2, 2)))])
def test_anything_but_a_list_of_tuples_is_named(metric, given):
    with pytest.raises(SurehandError, match="must be a list"):
        metric(given)
