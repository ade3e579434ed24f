import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import surehand
from surehand import SurehandError
from surehand.datasets.scenes import draw_scene
from surehand.inference.config import BUNDLED_MODEL
from surehand.utils.images import read_image


def edited_copy(folder, **changes):
    shutil.copytree(BUNDLED_MODEL, folder)
    config = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(config | changes))
    return folder


def test_the_bundled_model_finds_every_part_of_a_drawn_bench(model, scene):
    seen = model.segment(scene.pixels)
    assert sorted(seen.labels) == sorted(scene.labels)
    for label in set(scene.labels):
        truth = scene.masks[scene.labels == label].any(0)
        assert surehand.metrics.weighted_f(truth, seen.label_map() == label) > 0.75


def test_what_is_bundled_leaves_the_wheel_under_20_megabytes():
    files = [path for path in BUNDLED_MODEL.parent.rglob("*") if path.is_file()]
    assert sum(len(zlib.compress(path.read_bytes())) for path in files) < 19_500_000


def test_the_bundled_model_keeps_its_quality_on_real_photos(model, shared):
    scores = surehand.evaluate(model, shared / "data/tools/test", baseline=False).headline()
    assert scores["weighted_f"] >= 0.865
    assert scores["pmq"] >= 0.72
    household = surehand.evaluate(model, shared / "data/household/val", baseline=False)
    assert household.weighted_f >= 0.81


@pytest.mark.parametrize("size", [(480, 640), (333, 217), (900, 1500)])
def test_variances_add_up_at_any_size(model, size):
    pixels = draw_scene(1, size, tools=2).pixels
    pixels.flags.writeable = False
    seen = model.segment(pixels)
    assert len(seen) and (np.diff(seen.scores) <= 0).all()
    assert (seen.boxes >= 0).all() and (seen.boxes <= np.tile(size[::-1], 2)).all()
    for part in range(len(seen)):
        p, aleatoric, epistemic = seen.probability(part), seen.aleatoric(part), seen.epistemic(part)
        assert (p.shape, p.dtype, epistemic.dtype, seen.votes(part).dtype) == (
            size,
            *["float32"] * 3,
        )
        assert aleatoric.min() >= 0 and epistemic.min() >= 0
        assert epistemic.max() > 1e-4  # a loaded model really samples
        np.testing.assert_allclose(aleatoric + epistemic, p * (1 - p), atol=1e-6)


def test_a_seed_repeats_across_threads_and_one_sample_has_no_noise(model, scene):
    def doubt(seed, samples=24):
        return model.segment(scene.pixels, samples, seed).epistemic(0)

    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(doubt, (5, 5, 6))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert not doubt(5, samples=1).any()
    plain = [model.segment(scene.pixels, 1, seed).class_probs for seed in (1, 2)]
    assert np.array_equal(*plain)


@pytest.mark.parametrize("size", [(480, 640), (1, 1), (2, 3000)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_image_has_no_parts(model, size, level):
    blank = np.full((*size, 3), level, np.uint8)
    seen = model.segment(blank)
    assert len(seen) == 0 and seen.label_map().shape == size
    assert surehand.draw(blank, seen).width > 1000


@pytest.mark.parametrize(
    "image",
    [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8), np.zeros((3, 8, 8), np.uint8), [[1]], None],
)
def test_a_wrong_array_is_told_what_is_expected(model, image):
    with pytest.raises(SurehandError, match=r"uint8 RGB array of shape \(height, width, 3\)"):
        model.segment(image)


@pytest.mark.parametrize("samples", [0, -1, 2.5, 10**6])
def test_a_wrong_sample_count_is_refused(model, scene, samples):
    with pytest.raises(SurehandError, match="1 to 256"):
        model.segment(scene.pixels, samples)


def test_a_flipped_view_of_an_array_works(model, scene):
    view = scene.pixels[:, ::-1]
    assert np.array_equal(model.segment(view).boxes, model.segment(view.copy()).boxes)


def test_exif_rotation_is_honoured_unless_declined(scene, tmp_path):
    exif, path = Image.Exif(), tmp_path / "phone.png"
    exif[274] = 6
    Image.fromarray(np.rot90(scene.pixels)).save(path, exif=exif)
    with Image.open(path) as opened:
        assert np.array_equal(read_image(opened), scene.pixels)
    assert np.array_equal(read_image(path), scene.pixels)
    assert read_image(path, exif=False).shape == (640, 480, 3)


def test_deep_and_transparent_images_look_as_they_do_in_a_viewer(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert (read_image(tmp_path / "deep.png") == 128).all()
    assert (read_image(tmp_path / "clear.png") == 255).all()


def test_a_model_without_dropout_refuses_to_sample(scene, tmp_path):
    plain = surehand.load(edited_copy(tmp_path / "plain", dropout="none"))
    assert plain.segment(scene.pixels).samples == 1
    with pytest.raises(SurehandError, match="no dropout"):
        plain.segment(scene.pixels, samples=24)


@pytest.mark.parametrize(("dropout", "samples"), [("none", 2), ("fc-m", 24)])
def test_an_ensemble_acts_as_one_model(model, scene, tmp_path, dropout, samples):
    members = [edited_copy(tmp_path / str(n), dropout=dropout, input_size=n) for n in (416, 448)]
    seen = surehand.load(members).segment(scene.pixels)
    assert seen.samples == samples
    assert len(seen) == len(model.segment(scene.pixels))
    assert seen.support.max() == 1 and seen.epistemic(0).max() > 1e-3


def test_an_ensemble_needs_the_same_classes(tmp_path):
    other = edited_copy(tmp_path / "other", class_names=["background", *"abcdefghijklm"])
    with pytest.raises(SurehandError, match="same classes"):
        surehand.load([BUNDLED_MODEL, other])


def test_foreign_newer_and_damaged_folders_are_explained(tmp_path):
    (edited_copy(tmp_path / "cut") / "heads.onnx").write_bytes(b"oops")
    for folder, message in (
        (tmp_path, "not a model folder"),
        (edited_copy(tmp_path / "newer", format_version=99), "Upgrade"),
        (edited_copy(tmp_path / "odd", input_size="big"), "model.json is missing or damaged"),
        (tmp_path / "cut", "heads.onnx is missing or damaged"),
    ):
        with pytest.raises(SurehandError, match=message):
            surehand.load(folder)


def test_observations_convert_to_supervision(model, scene):
    pytest.importorskip("supervision")
    seen = model.segment(scene.pixels)
    detections = seen.to_supervision()
    assert detections.mask.shape == (len(seen), 480, 640) and detections.mask.dtype == bool
    assert np.array_equal(detections.mask[2], seen.mask(2))
    assert list(detections[detections.class_id == 2]["class_name"]) == ["pound"]
    assert np.array_equal(detections["epistemic"], seen.mean_epistemic)
    assert len(seen[:0].to_supervision()) == 0


def test_the_graphs_compute_in_32_bits(model, scene):
    outputs = model.engines[0].trunk(scene.pixels[None])
    assert {output.dtype.name for output in outputs} == {"float32"}
