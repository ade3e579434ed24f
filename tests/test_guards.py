"""The bundled model on rendered tables that it was not trained on, and in harder cases."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import surehand
from surehand.datasets.distractors import draw_arm
from surehand.inference.evidence import evidence_for
from surehand.merging.halo import with_halo
from surehand.structures.part_maps import PartMaps
from surehand.utils.formats import BUNDLED
from surehand.utils.images import read_image


@pytest.fixture(scope="module")
def table():
    return read_image(BUNDLED / "tables/0.jpg")


def with_arm(rgb, seed, hand):
    """The picture with a drawn arm whose hand is at (x, y), and the arm's mask."""
    arm = draw_arm(np.random.default_rng(10_000 + seed))
    affine = cv2.getRotationMatrix2D((245, 64), 150 - 25 * seed, 1.5)
    affine[:, 2] += np.subtract(hand, (245, 64))
    moved = arm.warped(affine, rgb.shape[:2])
    mask = moved.cover(moved.instances) > 127
    return np.where(mask[..., None], moved.pixels, rgb), mask


def test_a_table_s_parts_are_found_and_grouped_into_objects(model, table):
    seen = model.segment(table)
    objects = [set(seen[seen.objects == number].names) for number in set(seen.objects)]
    for expected in ({"grasp", "pound"}, {"grasp", "cut"}, {"contain"}):
        assert expected in objects
    assert not seen.held.any() and seen.person_map().max() < 0.5


def test_far_tools_get_a_second_look(model, scene, monkeypatch):
    far = np.full((1440, 1920, 3), np.median(scene.pixels, (0, 1)), np.uint8)
    far[500:980, 700:1340] = scene.pixels
    engine, calls = model.engines[0], []
    trunk = engine.trunk
    monkeypatch.setattr(engine, "trunk", lambda image: calls.append(image.size) or trunk(image))
    found = model.segment(far).label_map()[500:980, 700:1340]
    truth = (scene.masks * scene.labels[:, None, None]).max(0)
    assert (found == truth)[truth > 0].mean() > 0.6
    assert len(calls) > 1 and sum(calls[1:]) < 1.6 * calls[0]


def test_a_hint_sends_the_second_look_to_a_place(model, monkeypatch):
    engine, calls, bare = model.engines[0], [], np.full((480, 640, 3), 120, np.uint8)
    trunk = engine.trunk
    monkeypatch.setattr(engine, "trunk", lambda image: calls.append(image.size) or trunk(image))
    assert len(model.segment(bare)) == 0 and len(calls) == 1
    assert len(model.segment(bare, hints=[[300, 200, 340, 215]])) == 0 and len(calls) == 3
    with pytest.raises(surehand.SurehandError, match="hints"):
        model.segment(bare, hints=[1, 2, 3])


@pytest.mark.parametrize("seed", range(6))
def test_an_arm_is_seen_and_gets_no_grasp(model, table, seed):
    rgb, arm = with_arm(table, seed, (330, 290))
    seen = model.segment(rgb)
    assert seen.person_map()[275:305, 315:345].mean() > 0.7  # the hand
    assert not any(arm[round(g.point[1]), round(g.point[0])] for g in model.grasps(seen))


def test_a_held_object_is_marked_whole(model, table):
    seen = model.segment(table)
    hammer = seen[seen.objects == seen.objects[seen.names.index("pound")]]
    end = hammer.boxes[hammer.names.index("grasp")][[2, 1]]
    held = model.segment(with_arm(table, 0, end)[0])
    assert held.held[held.names.index("pound")]
    assert not held.held[held.names == "contain"].any()


@pytest.mark.parametrize("shade", [15, 120, 240])
def test_an_empty_bench_stays_quiet(model, shade):
    noise = np.random.default_rng(0).normal(0, 2, (480, 640, 3))
    seen = model.segment((shade + noise).astype(np.uint8))
    assert len(seen) == 0 and seen.doubt < 0.15 and seen.variance_maps()[1].max() < 0.05


def test_misses_show_in_doubt_and_in_the_epistemic_map(model, table):
    sharp, smeared = model.segment(table), model.segment(cv2.GaussianBlur(table, (0, 0), 6))
    assert smeared.doubt > sharp.doubt + 0.15
    lost = (sharp.label_map() > 0) & (smeared.label_map() == 0)
    epistemic = smeared.variance_maps()[1]
    assert epistemic[lost].mean() > 3 * epistemic[sharp.label_map() == 0].mean()


def test_a_selection_keeps_each_part_s_guards(model, table):
    seen = model.segment(table)
    handles = seen[seen.names == "grasp"]
    whole, places = handles.origin
    assert whole is seen and len(handles) == seen.names.count("grasp") > 1
    for name in ("scores", "novelty", "objects", "held"):
        np.testing.assert_array_equal(getattr(handles, name), getattr(seen, name)[places])
    assert (np.diff(seen.scores) <= 0).all() and ((seen.novelty > 0) & (seen.novelty < 1)).all()


def test_an_ensemble_keeps_the_guards(table):
    rgb, arm = with_arm(table, 1, (330, 290))
    seen = surehand.load(["bundled", "bundled"]).segment(rgb)
    assert seen.person_map()[arm].mean() > 0.5 and seen.novelty.all()


def test_a_handle_whose_head_was_lost_raises_doubt_where_the_head_is(model, table):
    samples = model.sample(table)
    samples = replace(samples, cues=replace(samples.cues, any_part=0 * samples.cues.any_part))
    whole, pound = model.merge(samples), model.class_names.index("pound")
    rest = [stack for stack in samples.stacks if stack.class_probs.mean(0).argmax() != pound]
    headless, head = model.merge(replace(samples, stacks=rest)), whole.label_map() == pound
    assert headless.doubt > whole.doubt + 0.02
    assert headless.unsettled_map()[head].max() > whole.unsettled_map()[head].max() + 0.3
    distribution = headless.pixel_distribution()
    assert distribution[0][head].min() < 0.9
    np.testing.assert_allclose(distribution.sum(0), 1, atol=1e-5)


def test_a_part_without_the_rest_of_its_object_has_less_evidence(model, table):
    samples, pound = model.sample(table), model.class_names.index("pound")
    whole = model.cluster(samples)
    head = next(part for part in whole.parts if part.label == pound)
    together, alone = (
        evidence_for(replace(whole, parts=parts), samples.cues).features[parts.index(head)]
        for parts in (whole.parts, [head])
    )
    assert together[0] > 0.4 and alone[0] == 0
    np.testing.assert_allclose(together[1:], alone[1:])


@pytest.mark.parametrize("corner", [(0, 0), (50, 30), (120, 80)])
def test_a_halo_is_faint_epistemic_and_inside_the_frame(corner):
    mean = np.zeros((64, 64), np.float32)
    mean[8:56, 8:56] = 0.9
    own = cv2.resize(mean, (80, 40))
    maps = PartMaps.of(*corner, own, 0.01 * own, (own > 0.5).astype(np.float32))

    def framed(part, name):
        frame = np.zeros((120, 200), np.float32)
        frame[part.region] = getattr(part, name)
        return frame

    weak, strong = (with_halo(maps, mean, spread, (120, 200)) for spread in (0.02, 5))
    for name in ("mask", "votes"):
        np.testing.assert_array_equal(framed(strong, name), framed(maps, name))
    beyond = framed(maps, "probability") == 0
    assert (
        0 < framed(weak, "probability")[beyond].max() < framed(strong, "probability")[beyond].max()
    )
    assert framed(strong, "probability")[beyond].max() < 0.1
    assert not framed(strong, "aleatoric")[beyond].any()
    p = strong.probability
    np.testing.assert_allclose(strong.aleatoric + strong.epistemic, p * (1 - p), atol=1e-6)
