import tracemalloc

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from surehand import Detection, SurehandError, merge
from surehand.merging.alignment import _groups
from surehand.structures.boxes import box_areas, shared_areas


def square(label=1, box=(2, 2, 12, 12)):
    return Detection(box, np.ones((4, 4)), label=label, score=0.9)


@pytest.mark.parametrize(
    ("passes", "options", "message"),
    [
        ([square()], {}, r"passes\[0\] is a Detection"),
        ([[square(1.5)]], {}, "a label from 1"),
        ([[square(10**9)]], {}, "over the limit of 25,000"),
        ([[square(20_000)] * 3000], {}, "class probabilities"),
        ([[square()] * 50_001], {}, "limit of 50,000 detections"),
        ([[square(box=(0, 0, 10**6, 10**6))]], {}, "80 megapixels"),
        ([[square()]], {"image_size": (48, 64, 3)}, r"must be \(height, width\)"),
        ([[square()]], {"image_size": (0, 64)}, r"must be \(height, width\)"),
        ([[vars(square()) | {"mask": [["a"]]}]], {}, "must hold numbers"),
    ],
)
def test_bad_passes_are_refused(passes, options, message):
    with pytest.raises(SurehandError, match=message):
        merge(passes, **options)


def test_a_high_label_needs_no_square_of_classes():
    tracemalloc.start()
    seen = merge([[square(21_000)], [square(21_000)]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen.labels.tolist() == [21_000] and peak < 50e6


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_the_connected_components_of_overlap(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-50, 200, (700, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0, 60, (700, 2))])
    labels, areas = rng.integers(1, 4, 700), box_areas(boxes)
    near = shared_areas(boxes, boxes) > np.maximum(areas[:, None], areas) / 4
    count, components = connected_components(near & (labels[:, None] == labels))
    expected = [np.flatnonzero(components == number).tolist() for number in range(count)]
    assert [group.tolist() for group in _groups(labels, boxes, areas)] == expected
