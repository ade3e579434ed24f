import io
import itertools
import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import surehand
from surehand import CameraMonitor, SurehandError
from surehand.streaming.health import Debouncer, Verdict, view_verdict

YS, XS = np.indices((480, 640))
OLD_FORECASTER = Path(__file__).parent / "stored/v1/forecaster"


@pytest.fixture(scope="module")
def forecaster():
    return surehand.load_forecaster()


@pytest.fixture
def watch(forecaster):
    def run(frames, velocity=0.0, forecaster=forecaster):
        monitor = CameraMonitor(forecaster)
        return [monitor.update(frame, n / 10, velocity) for n, frame in enumerate(frames)]

    return run


@pytest.fixture(scope="module")
def rendered(scene):
    """The scene without its noise, as a simulator gives it."""
    return cv2.GaussianBlur(cv2.medianBlur(scene.pixels, 3), (0, 0), 0.7)


def filmed(rgb, count=3):
    noise = np.random.default_rng(0).standard_normal((480 + count, 640, 3), np.float32)
    return [cv2.add(rgb, 2 * noise[n : n + 480], dtype=cv2.CV_8U) for n in range(count)]


def over(rgb, colour, opacity):
    return (rgb + np.clip(opacity, 0, 1)[..., None] * (np.float32(colour) - rgb)).astype("u1")


def table(colour):
    return ((1 - 0.1 * XS / 640)[..., None] * np.ones(3) * colour).astype("u1")


def mud(rgb):
    splashes = cv2.resize(np.random.default_rng(1).normal(size=(9, 12)), (640, 480), None, 0, 0, 2)
    return over(rgb, (70, 52, 30), 0.5 + 3 * splashes)


def wrong_stride(rgb):
    return np.pad(rgb, ((0, 0), (0, 16), (0, 0))).ravel()[: rgb.size].reshape(rgb.shape)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda rgb: over(rgb, 10, (330 - XS) / 20), "lens covered"),
        (lambda rgb: over(rgb, (150, 60, 45), (YS - 90) / 60), "lens covered"),
        (lambda rgb: rgb // 60, "too dark"),
        (lambda rgb: rgb * 0 + 255, "too bright"),
        (lambda rgb: cv2.convertScaleAbs(rgb, alpha=4, beta=60), "too bright"),
        (mud, "dirty lens"),
        (wrong_stride, "corrupt frame"),
        (lambda rgb: over(rgb, (0, 135, 0), YS > 160), "corrupt frame"),
    ],
)
def test_a_hidden_view_is_not_ok_and_its_cause_is_named(
    watch, forecaster, scene, fault, cause, old
):
    forecaster = OLD_FORECASTER if old else forecaster
    (health,) = watch(filmed(fault(scene.pixels), 1), 1.0, forecaster)
    assert health.verdict != "ok" and cause in health.reason and health.speed_limit <= 0.25


def test_a_grey_card_over_the_lens_is_told_from_a_cleared_bench(watch, scene):
    bench = table(np.median(scene.pixels, (0, 1)))
    cleared, covered = (
        watch([scene.pixels, *filmed(after, 8)]) for after in (bench, table((110, 110, 115)))
    )
    assert {health.verdict for health in cleared} == {"ok"}
    assert {health.reason for health in covered[1:]} == {"lens covered"}


def with_clock(frame, number):
    return cv2.putText(frame.copy(), f"12:00:{number:05}", (10, 60), 0, 1.5, (255, 255, 255), 3)


@pytest.mark.parametrize("buffers", [1, 2, 3, 8, 20])
@pytest.mark.parametrize("clock", [False, True])
def test_stale_buffers_are_never_ok(watch, rendered, buffers, clock):
    live = filmed(rendered, buffers)
    frames = [live[n % buffers] for n in range(buffers + 4)]
    reports = watch([with_clock(f, n) for n, f in enumerate(frames)] if clock else frames)
    assert {health.verdict for health in reports[:buffers]} == {"ok"}
    for health in reports[buffers:]:
        assert health.reason == "frozen camera" and not health.usable and health.speed_limit == 0


def test_a_compressed_camera_that_freezes_is_caught_by_its_past_or_by_odometry(watch, rendered):
    live = [cv2.imdecode(cv2.imencode(".jpg", frame)[1], 1) for frame in filmed(rendered, 5)]
    assert watch(live + live[-1:] * 2)[-1].reason == "frozen camera"
    assert watch([rendered] * 5, velocity=1.0)[-1].reason == "frozen camera"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"time": 5}, "stale"),
        ({"time": 4.9}, "backwards"),
        ({"age": 2}, "stale"),
        ({"age": math.inf}, "stale"),
        ({"age": math.nan}, "age"),
        ({"age": -0.2}, "age"),
        ({"velocity": math.inf}, "infinite"),
        ({"angular_velocity": [0, 0, -math.inf]}, "infinite"),
    ],
)
def test_a_broken_clock_or_speed_is_blind(forecaster, scene, arguments, reason):
    monitor, frames = CameraMonitor(forecaster), filmed(scene.pixels)
    assert monitor.update(frames[0], 5).verdict == "ok"
    health = monitor.update(frames[1], **{"time": 5.1} | arguments)
    assert health.verdict == "blind" and reason in health.reason and health.speed_limit == 0


def test_a_still_bench_in_h264_and_a_simulator_at_rest_are_ok(watch, rendered):
    av, file = pytest.importorskip("av"), io.BytesIO()
    with av.open(file, "w", "h264") as container:
        stream = container.add_stream("libx264", 10, {"preset": "veryfast", "crf": "26"})
        for frame in filmed(rendered, 20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue()), format="h264") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert {health.verdict for health in watch(decoded) + watch([rendered] * 5)} == {"ok"}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("colour", [240, 35, 130, (20, 130, 60), (200, 40, 40), (30, 60, 190)])
def test_an_empty_table_is_ok_and_so_is_a_tool_that_arrives(watch, forecaster, scene, colour, old):
    empty = table(colour)
    frames = filmed(empty) + ([] if old else filmed(over(empty, scene.pixels, scene.masks.any(0))))
    reports = watch(frames, 0.3, OLD_FORECASTER if old else forecaster)
    assert {health.verdict for health in reports} == {"ok"} and reports[-1].speed_limit > 0


def test_the_limit_is_no_higher_than_the_frame_is_evidence_for(watch, scene):
    def limit(rgb, velocity):
        return watch(filmed(rgb, 1), velocity)[0].speed_limit

    assert 0 < limit(scene.pixels, 0) <= 0.25 and 0 < limit(scene.pixels, None) <= 0.25
    assert 0.25 < limit(scene.pixels, 0.2) <= 0.6 + 1e-9 and limit(scene.pixels, 1.5) > 1.5
    assert limit(table(130), 0.5) <= 0.5
    assert limit(cv2.blur(scene.pixels, (70, 1)), 1.0) < 1


def test_a_speed_may_be_a_vector(forecaster, scene):
    plain = forecaster.predict(scene.pixels, 0.5, 0.2)
    assert forecaster.predict(scene.pixels, np.array([0.3, -0.4, 0]), (0, 0, -0.2)) == plain
    for wrong in ("fast", [1, 2, 3, 4], [[1], [2, 3]], {}):
        with pytest.raises(SurehandError, match="`velocity` must be a number, a vector"):
            CameraMonitor(forecaster).update(scene.pixels, 0, wrong)


def test_a_verdict_gets_better_only_after_a_while_though_the_view_wavers():
    debouncer, levels = Debouncer(), ["ok", "blind", *["ok", "ok", "caution"] * 4, *["ok"] * 7]
    settled = [debouncer.update(Verdict(level, ""), n / 10).level for n, level in enumerate(levels)]
    assert [level for level, _ in itertools.groupby(settled)] == ["ok", "blind", "caution", "ok"]


def test_a_loss_near_the_limit_does_not_make_the_verdict_flicker(forecaster, scene):
    forecast, debouncer, levels = forecaster.predict(scene.pixels), Debouncer(), []
    for n, loss in enumerate([0.1, *[0.26, 0.22] * 10, *[0.9, 0.1, 0.1] * 5, *[0.1] * 8]):
        now = view_verdict(replace(forecast, loss=loss), 0.25, debouncer.verdict.level, False)
        levels.append(debouncer.update(now, n / 10).level)
    assert [level for level, _ in itertools.groupby(levels)] == ["ok", "caution", "blind", "ok"]
