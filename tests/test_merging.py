import subprocess
import sys

import cv2
import numpy as np
import pytest

from surehand import Detection, MergeRules, SurehandError, merge

SIZE = (60, 80)


def blob(x, y, radius=10.0):
    rows, columns = np.mgrid[: SIZE[0], : SIZE[1]] + 0.5
    mask = np.clip((radius - np.hypot(columns - x, rows - y)) / 4 + 0.5, 0, 1).astype(np.float32)
    return (x - radius, y - radius, x + radius, y + radius), mask


def part(x, y, label=1, score=0.9):
    return Detection(*blob(x, y), label=label, score=score)


def plain_bsas(passes):
    """The method as it is defined, on whole frames. Gives (pass, detection) lists, best first."""
    clusters = []
    for number, detections in enumerate(passes):
        for each in sorted(detections, key=lambda d: -d.class_probs[1:].max()):
            if each.class_probs[1:].max() < 0.5:
                continue
            ious = []
            for cluster in clusters:
                mean, own = np.mean([d.mask for _, d in cluster], 0) > 0.5, each.mask > 0.5
                same = cluster[0][1].class_probs[1:].argmax() == each.class_probs[1:].argmax()
                ious.append(same * (mean & own).sum() / max((mean | own).sum(), 1))
            if max(ious, default=0) > 0.5:
                clusters[np.argmax(ious)].append((number, each))
            else:
                clusters.append([(number, each)])
    kept = [cluster for cluster in clusters if len(cluster) >= 2]
    return sorted(kept, key=lambda c: -np.mean([d.class_probs for _, d in c], 0)[1:].max())


@pytest.mark.parametrize("seed", range(12))
def test_merging_equals_the_plain_method(seed):
    rng = np.random.default_rng(seed)
    centres, leanings = rng.uniform(8, 55, (5, 2)), 1 + 8 * np.eye(3)[rng.integers(1, 3, 5)]
    passes = [
        [
            Detection(
                *blob(*rng.normal(centres[i], 2), rng.uniform(7, 11)), rng.dirichlet(leanings[i])
            )
            for i in rng.integers(5, size=5)
        ]
        for _ in range(9)
    ]
    seen, clusters = merge(passes), plain_bsas(passes)
    assert len(seen) == len(clusters) > 0
    for i, cluster in enumerate(clusters):
        masks = np.array([d.mask for _, d in cluster])
        vectors = np.array([d.class_probs for _, d in cluster])
        voters = [np.any([d.mask > 0.5 for n, d in cluster if n == m], 0) for m in dict(cluster)]
        for got, want in (
            (seen.probability(i), masks.mean(0)),
            (seen.aleatoric(i), (masks * (1 - masks)).mean(0)),
            (seen.epistemic(i), masks.var(0)),
            (seen.votes(i), np.sum(voters, 0) / 9),
            (seen.support[i], len(voters) / 9),
            (seen.boxes[i], np.mean([d.box for _, d in cluster], 0)),
            (seen.class_probs[i], vectors.mean(0)),
            (seen.class_epistemic[i], np.cov(vectors.T, bias=True)),
            (seen.class_aleatoric[i], np.mean([np.diag(c) - np.outer(c, c) for c in vectors], 0)),
        ):
            np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize(("shift", "tolerance"), [(0, 1e-5), (3, 0.06)])
def test_box_local_masks_land_where_opencv_would_paste_them(shift, tolerance):
    rng, passes, pasted = np.random.default_rng(0), [], np.zeros((6, 200, 300), np.float32)
    for frame in pasted:
        x, y = np.add((40, 30), rng.integers(-shift, shift + 1, 2))
        small = cv2.resize(
            blob(40, 30, rng.uniform(17, 22))[1], (28, 28), interpolation=cv2.INTER_AREA
        )
        frame[y : y + 130, x : x + 170] = cv2.resize(small, (170, 130))
        passes.append([{"box": (x, y, x + 170, y + 130), "mask": small, "label": 1, "score": 0.8}])
    seen = merge(passes, image_size=(200, 300))
    np.testing.assert_allclose(seen.probability(0), pasted.mean(0), atol=tolerance)
    assert abs(seen.votes(0) - (pasted > 0.5).mean(0)).mean() < tolerance / 20
    assert merge(passes).maps[0].probability.shape == seen.maps[0].probability.shape


def test_a_crop_larger_than_its_box_is_not_taken_for_a_frame():
    seen = merge([[Detection((5, 5, 15, 20), np.ones((28, 28)), label=1, score=1)]])
    assert seen.mask(0).sum() == 10 * 15


def test_lone_weak_and_differently_labelled_detections():
    passes = [
        [part(20, 20), part(20, 20, label=2, score=0.7), part(60, 40), part(50, 15, score=0.4)],
        [part(21, 20), part(20, 21, label=2, score=0.7), part(50, 15, score=0.4)],
    ]
    seen = merge(passes, ["background", "grasp", "cut"])
    assert seen.names == ["grasp", "cut"]
    assert seen.label_map()[20, 20] == 1
    assert len(merge(passes[:1])) == 3
    assert len(merge(passes, rules=MergeRules(max_overlap=0.6))) == 1


def test_selecting_parts():
    seen = merge([[part(20, 20, 1, 0.6), part(60, 40, 2, 0.9)]])
    assert seen.labels.tolist() == [2, 1]
    assert seen[seen.scores < 0.7].labels.tolist() == seen[1:].labels.tolist() == [1]
    assert np.array_equal(seen[-1].probability(0), seen.probability(1))
    assert [len(each) for each in seen] == [1, 1]
    np.testing.assert_allclose(seen.pixel_distribution()[:, 40, 60], (0.1, 0, 0.9), atol=1e-6)


def test_nothing_detected():
    seen = merge([[], []], image_size=SIZE)
    assert (len(seen), seen.boxes.shape, seen.label_map().shape) == (0, (0, 4), SIZE)
    assert not seen.label_map().any()


def test_parts_off_the_frame_and_flat_boxes_are_harmless():
    odd = [
        Detection(box, np.ones((4, 4)), label=1, score=1)
        for box in [(-9, -9, -2, -2), (5, 5, 5, 9)]
    ]
    assert not merge([odd], image_size=SIZE).label_map().any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": np.full((4, 4), 3.0)}, "logits"),
        ({"mask": np.full((4, 4), np.nan)}, "NaN"),
        ({"mask": np.ones(4)}, "height, width"),
        ({"box": (5, 5, 1, 9)}, "x1 <= x2"),
        ({"label": 0}, "label from 1"),
        ({"score": 90}, "0..1"),
    ],
)
def test_a_bad_detection_is_named(change, message):
    with pytest.raises(SurehandError, match=rf"passes\[1\]\[0\].*{message}"):
        merge([[], [vars(part(20, 20)) | change]])


def test_merging_imports_only_numpy():
    code = "import sys, surehand; surehand.merge([[]]); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in modules
    assert not modules & {"torch", "cv2", "scipy", "onnxruntime"}
