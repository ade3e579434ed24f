"""What holds for any input. conftest.py fixes the cases that Hypothesis draws."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

import surehand
from surehand import Detection, SurehandError, metrics
from surehand.datasets.photos import decode_mask, encode_mask, encode_window
from surehand.inference.config import ModelConfig

V1 = Path(__file__).parent / "stored/v1"
SIZE, NAMES = (24, 64), ("background", "grasp", "cut")

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9))
names = st.text(st.characters(categories=("L", "N", "S", "P")), min_size=1, max_size=8)


@st.composite
def passes(draw):
    """Samples of up to three parts that lie apart, each with a label of its own choosing."""
    labels = draw(st.lists(st.integers(1, 2), max_size=3))
    samples = []
    for _ in range(draw(st.integers(1, 5))):
        found = []
        for place, label in enumerate(labels):
            if draw(st.booleans()):
                frame, left = np.zeros(SIZE, np.float32), 4 + 20 * place
                sure = st.floats(0.625, 1, width=32)
                frame[4:16, left : left + 12] = draw(arrays(np.float32, (12, 12), elements=sure))
                box = (left, 4, left + 12, 16)
                found.append(Detection(box, frame, label=label, score=draw(st.floats(0.6, 1))))
        samples.append(found)
    return samples


def from_left_to_right(seen):
    return seen[np.argsort(seen.boxes[:, 0])]


@given(masks)
def test_a_run_length_code_is_that_of_pycocotools_and_decodes_to_its_mask(mask):
    code = encode_mask(mask)
    assert code["counts"].encode() == coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]
    assert np.array_equal(decode_mask(code), mask)


@given(masks, st.tuples(*[st.integers(0, 3)] * 4))
def test_a_window_is_encoded_as_its_whole_frame(mask, margins):
    top, bottom, left, right = margins
    frame = np.pad(mask, ((top, bottom), (left, right)))
    region = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
    assert encode_window(mask, region, frame.shape) == encode_mask(frame)


@given(passes())
def test_merging_gives_the_moments_of_each_parts_samples(samples):
    by_place = {}
    for detection in (each for found in samples for each in found):
        by_place.setdefault(detection.box[0], []).append(detection.mask)
    groups = [np.array(by_place[left]) for left in sorted(by_place)]
    groups = [group for group in groups if len(group) >= min(2, len(samples))]
    seen = from_left_to_right(surehand.merge(samples, NAMES, SIZE))
    assert len(seen) == len(groups)
    for part, group in enumerate(groups):
        assert np.allclose(seen.probability(part), group.mean(0), atol=1e-5)
        assert np.allclose(seen.epistemic(part), group.var(0), atol=1e-5)
        assert np.allclose(seen.aleatoric(part), (group * (1 - group)).mean(0), atol=1e-5)
        assert seen.support[part] == pytest.approx(len(group) / len(samples))


@given(passes(), st.randoms())
def test_parts_come_best_first_whatever_the_order_of_the_detections(samples, random):
    shuffled = [random.sample(found, len(found)) for found in random.sample(samples, len(samples))]
    first, second = (surehand.merge(each, NAMES, SIZE) for each in (samples, shuffled))
    assert (np.diff(first.scores) <= 1e-6).all() and (np.diff(second.scores) <= 1e-6).all()
    first, second = from_left_to_right(first), from_left_to_right(second)
    assert first.names == second.names
    assert np.allclose(first.scores, second.scores, atol=1e-5)
    assert np.allclose(first.variance_maps(), second.variance_maps(), atol=1e-5)


@given(passes(), st.data())
def test_selecting_parts_keeps_each_ones_fields_together(samples, data):
    seen = surehand.merge(samples, NAMES, SIZE)
    order = data.draw(st.permutations(range(len(seen))))
    chosen = seen[np.array(order, int)]
    assert chosen.as_rows() == [seen.as_rows()[part] for part in order]
    assert all(np.array_equal(chosen.mask(n), seen.mask(part)) for n, part in enumerate(order))


@given(st.integers(0, 2**32), st.permutations(range(3)), st.permutations(range(4)))
def test_pmq_ignores_the_order_of_truths_and_detections(seed, rows, columns):
    rng = np.random.default_rng(seed)
    truths, labels = rng.random((3, 8, 8)) < 0.6, rng.integers(1, 3, 3)
    heat, probs = rng.random((4, 8, 8)), rng.dirichlet(np.ones(3), 4)
    reordered = truths[rows], labels[rows], heat[columns], probs[columns]
    assert metrics.pmq([reordered]).pmq == pytest.approx(
        metrics.pmq([(truths, labels, heat, probs)]).pmq
    )


@given(classes=st.lists(names, min_size=1, max_size=5, unique=True), rate=st.floats(0, 0.99))
def test_a_models_config_reads_back_as_it_was_written(tmp_path_factory, classes, rate):
    config = replace(
        ModelConfig.read(V1 / "model"),
        class_names=("background", *classes),
        category_ids=tuple(range(len(classes))),
        dropout_rate=rate,
    )
    folder = tmp_path_factory.mktemp("config")
    config.write(folder)
    assert ModelConfig.read(folder) == config


@given(threshold=st.floats(0.5, 1), risk=st.floats(0.001, 0.99), classes=st.tuples(names, names))
def test_a_calibration_reads_back_as_it_was_written(tmp_path_factory, threshold, risk, classes):
    before = surehand.Calibration.read(V1 / "model/calibration.json")
    calibration = replace(before, threshold=threshold, risk=risk, graspable=classes)
    path = tmp_path_factory.mktemp("calibration") / "calibration.json"
    calibration.write(path)
    assert surehand.Calibration.read(path) == calibration


@pytest.mark.parametrize(
    "file, read",
    [
        ("model/model.json", lambda path: ModelConfig.read(path.parent)),
        ("model/calibration.json", lambda path: surehand.Calibration.read(path)),
        ("forecaster/forecaster.json", lambda path: surehand.load_forecaster(path.parent)),
    ],
    ids=["model", "calibration", "forecaster"],
)
def test_a_stored_file_with_any_value_changed_opens_or_is_explained(tmp_path, file, read):
    path, stored = tmp_path / Path(file).name, json.loads((V1 / file).read_text())
    shutil.copy(V1 / "forecaster/arrays.safetensors", tmp_path)
    plain = st.none() | st.booleans() | st.integers() | st.floats() | names
    values = plain | st.lists(plain, max_size=2) | st.dictionaries(names, plain, max_size=2)

    @given(st.sampled_from(sorted(stored)), values)
    @settings(max_examples=150)
    def check(key, value):
        path.write_text(json.dumps(stored | {key: value}))
        try:
            read(path)
        except SurehandError as error:
            assert path.name in str(error)

    check()
