import math

import cv2
import numpy as np
import pytest
from scipy import ndimage

import surehand
from surehand.forecast.causes import main_cause, texture_cause
from surehand.forecast.collect.camera import Conditions, photograph
from surehand.forecast.collect.rare_faults import RARE_FAULTS
from surehand.forecast.collect.shots import FAULTS
from surehand.forecast.features import FRAME_FEATURES, frame_features, wheel_velocity
from surehand.forecast.quality import blur_length


def shot(rgb, **conditions):
    return photograph(rgb, Conditions(**conditions), np.random.default_rng(0))


@pytest.fixture(scope="module")
def texture():
    """Detail in every direction and at every scale."""
    rng = np.random.default_rng(0)
    layers = (cv2.resize(rng.normal(size=(480 // n, 640 // n, 3)), (640, 480)) for n in (3, 8, 32))
    return (128 + 30 * sum(layers)).clip(0, 255).astype(np.uint8)


def test_the_papers_features_follow_their_formulas(scene):
    rgb = cv2.resize(scene.pixels, (320, 240))
    grey = rgb @ np.array([0.299, 0.587, 0.114])
    sobel = np.hypot(*(ndimage.sobel(grey, axis, mode="nearest") for axis in (0, 1)))
    features = frame_features(rgb)
    assert features["contrast"] == pytest.approx(math.sqrt(rgb.reshape(-1, 3).var(0).sum()))
    assert features["brightness"] == pytest.approx(grey.mean())
    assert features["edge_length"] == pytest.approx((sobel > 100).mean(), rel=0.02)
    assert wheel_velocity(40, 0.5, 0.065, 20) == pytest.approx(4 * math.pi * 0.065)


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (480, 640)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_and_tiny_frames_give_finite_answers(size, level):
    frame = np.full((*size, 3), level, np.uint8)
    features = frame_features(frame)
    assert set(features) == set(FRAME_FEATURES)
    assert np.isfinite(list(features.values())).all()
    assert surehand.CameraMonitor().update(frame).verdict == "blind"


@pytest.mark.parametrize("width", [320, 800, 1920])
def test_features_hardly_depend_on_resolution(scene, width):
    large = cv2.resize(scene.pixels, (3840, 2880), interpolation=cv2.INTER_CUBIC)
    usual, other = (
        frame_features(cv2.resize(large, (w, w * 3 // 4), interpolation=cv2.INTER_AREA))
        for w in (640, width)
    )
    assert other == pytest.approx(usual, rel=0.1, abs=0.25)
    assert other["edge_length"] == pytest.approx(usual["edge_length"], rel=0.1)


@pytest.mark.parametrize("degrees", [10, 45, 90, 120])
def test_the_direction_of_blur_is_recovered(texture, degrees):
    features = frame_features(shot(texture, velocity=8, direction=math.radians(degrees)))
    assert features["blur_direction"] == pytest.approx(degrees, abs=8)


def test_noise_is_measured_in_grey_levels_whatever_the_edges():
    steps = np.where(np.arange(320) // 40 % 2, 90, 160)[None, :, None]
    noisy = steps + np.random.default_rng(0).normal(0, 5, (240, 320, 1))
    features = frame_features(noisy.round().astype(np.uint8).repeat(3, 2))
    assert features["noise"] == pytest.approx(5, rel=0.06)


def test_photon_noise_has_the_variance_of_its_count():
    frame = shot(np.full((200, 200, 3), 186, np.uint8), light=0.1, gain=10, full_well=4000)
    electrons = (frame / 255) ** 2.2 * 400
    assert electrons.var() == pytest.approx(electrons.mean() + 3**2, rel=0.05)


def test_a_streak_is_as_long_as_the_turn_during_the_exposure():
    line = np.zeros((20, 640, 3), np.uint8)
    line[:, 320] = 255
    frame = shot(line, angular_velocity=1, exposure=1 / 25, light=0.1, full_well=1e7)
    assert np.count_nonzero(frame[10, :, 0] > 40) == pytest.approx(0.87 * 640 / 25, abs=1.5)


@pytest.mark.parametrize(
    ("cause", "conditions"),
    [
        (None, {}),
        ("too dark", {"light": 0.02}),
        ("sensor noise", {"light": 0.002, "gain": 500}),
        ("motion blur", {"velocity": 25, "direction": 0.3}),
        ("out of focus", {"defocus": 0.012}),
        ("haze", {"haze": 0.85}),
        ("glare", {"glare": 4, "haze": 0.6}),
        ("too bright", {"gain": 4}),
    ],
)
def test_the_cause_is_named(scene, cause, conditions):
    features = frame_features(shot(scene.pixels, **conditions))
    assert texture_cause(features) == cause
    # A flare through haze is both.
    assert main_cause(features) in ((cause, "haze") if cause == "glare" else (cause,))


@pytest.mark.parametrize("pixels", [20, 40])
def test_the_length_of_a_streak_is_measured(scene, pixels):
    blur = frame_features(cv2.blur(scene.pixels, (pixels, 1)))["motion_blur"]
    assert 0.5 < 640 * blur_length(blur) / pixels < 2


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_frame_is_measured_in_halves(scene, axis):
    half = cv2.blur(scene.pixels[:, :480], (24, 1))
    long = np.concatenate([cv2.resize(half, (480, 600) if axis == 0 else (600, 480))] * 2, axis)
    whole, part = frame_features(long), frame_features(np.split(long, 2, axis)[0])
    assert whole["lost_parts"] == pytest.approx(part["lost_parts"])
    assert blur_length(whole["motion_blur"]) == pytest.approx(blur_length(part["motion_blur"]) / 2)


@pytest.mark.parametrize("apply", [*(fault.apply for fault in FAULTS.values()), *RARE_FAULTS])
def test_a_fault_is_repeatable_suits_any_size_and_spares_its_input(texture, apply):
    for size, strength in (((1, 1), 1), ((5, 90), 0.05), ((120, 160), 0.8)):
        clean = cv2.resize(texture, size[::-1])
        clean.flags.writeable = False
        first, again = (apply(clean, strength, np.random.default_rng(1)) for _ in "ab")
        assert first.shape == clean.shape and first.dtype == np.uint8 and (first == again).all()
    assert (first != clean).mean() > 0.02


def test_damage_is_placed_in_the_frame(scene):
    def smeared(columns):
        frame = scene.pixels.copy()
        frame[:, columns] = cv2.GaussianBlur(frame, (0, 0), 12)[:, columns]
        return frame_features(frame)

    middle, sides = smeared(np.r_[160:480]), smeared(np.r_[:160, 480:640])
    assert middle["damage_centre"] > sides["damage_centre"] + 0.05
    assert sides["damage_worst"] > frame_features(scene.pixels)["damage_worst"] + 0.1
