"""Our messages, as Nav2's controllers would take them in their `setSpeedLimit`."""

import math

import numpy as np
import pytest

from surehand.ros.speed_limit import SpeedLimiter

TOP, FLOOR = 0.5, 0.05


def regulated_pure_pursuit(speed, top, limit, is_percentage):
    return top if limit == 0 else top * limit / 100 if is_percentage else limit


def mppi(speed, top, limit, is_percentage):
    return top if limit == 0 else top * (limit / 100 if is_percentage else limit / top)


def dwb(speed, top, limit, is_percentage):
    if limit == 0 or is_percentage:
        return top * (limit or 100) / 100
    return limit if limit < top else speed


class Robot:
    """A controller that hears us and a speed filter, and a twin that hears only the filter."""

    def __init__(self, controller=dwb, top=TOP, stated=TOP, initial=100):
        self.controller, self.top, self.speed, self.without_us = controller, top, top, top
        self.limiter, self.now, self.sent = SpeedLimiter(stated, FLOOR, initial, 0), 0, []

    def advise(self, speed, publishers=(), wait=0.1):
        self.now += wait
        self.limiter.discover(list(publishers), self.now)
        self.limiter.advise(speed)
        return self.send()

    def zone(self, limit, is_percentage=True, heard=True):
        self.speed = self.controller(self.speed, self.top, limit, is_percentage)
        self.without_us = self.controller(self.without_us, self.top, limit, is_percentage)
        if heard and self.limiter.hear(limit, is_percentage, self.now):
            self.send()
        return self.speed

    def send(self):
        if (percent := self.limiter.to_send(self.now)) is not None:
            self.sent.append(percent)
            self.speed = self.controller(self.speed, self.top, percent, True)
        return self.speed


@pytest.mark.parametrize("controller", [regulated_pure_pursuit, mppi, dwb])
@pytest.mark.parametrize("stated", [TOP, 2 * TOP])
def test_no_message_raises_a_speed_or_lifts_another_limit(controller, stated):
    rng, robot, allowed = np.random.default_rng(0), Robot(controller, stated=stated), 0
    for _ in range(2000):
        if rng.random() < 0.2:
            is_percentage = rng.random() < 0.5
            limit = rng.choice([0, rng.uniform(0.01, 1)]) * (100 if is_percentage else TOP)
            robot.zone(limit, is_percentage)
        else:
            allowed = rng.choice([0, math.nan, -1, 2, math.inf, *rng.uniform(0, 0.7, 3)])
            robot.advise(allowed, wait=rng.choice([0.03, 2]))
        wanted = min(robot.without_us, allowed if allowed > FLOOR else FLOOR)
        assert robot.speed <= wanted + 1e-9
        assert stated != TOP or robot.speed == pytest.approx(wanted)
    assert min(robot.sent) > 0 and max(robot.sent) == 100


@pytest.mark.parametrize("controller", [regulated_pure_pursuit, mppi, dwb])
def test_a_top_speed_that_is_stated_too_low_still_raises_nothing(controller):
    robot = Robot(controller, stated=0.2)
    assert robot.advise(None) < TOP == robot.advise(2.0)


def test_it_is_silent_while_it_limits_nothing():
    robot = Robot()
    for speed in (0.2, 0.2, 2, 2, 2):
        robot.advise(speed)
    assert robot.sent == [40, 40, 100]


def test_a_limit_that_crossed_ours_on_the_wire_is_put_back():
    robot = Robot()
    robot.advise(0)
    robot.zone(30, heard=False)
    assert robot.advise(2) == TOP
    assert robot.limiter.hear(30, True, robot.now + 0.01)
    assert robot.send() == pytest.approx(0.15)


def test_a_limit_from_before_the_start_is_not_lifted():
    robot = Robot(initial=None)
    robot.zone(30, heard=False)
    speeds = [robot.advise(2, ["costmap"] * (step > 1), wait=0.5) for step in range(10)]
    assert speeds == pytest.approx([FLOOR] * 10) and robot.limiter.waits_for == ["costmap"]
    assert robot.zone(0) == TOP and not robot.limiter.waits_for


def test_a_publisher_that_comes_later_has_set_nothing_unheard():
    robot = Robot(initial=None)
    assert robot.advise(2) == pytest.approx(FLOOR)
    assert robot.advise(2, wait=3) == robot.advise(2, ["costmap"]) == TOP


def test_two_cameras_keep_the_lower_limit_and_do_not_hold_each_other_down():
    nodes, last = {name: SpeedLimiter(TOP, FLOOR, 100, 0) for name in "ab"}, []

    def send(name, now):
        if (percent := nodes[name].to_send(now)) is not None:
            last.append(percent)
            other = "b" if name == "a" else "a"
            if nodes[other].hear(percent, True, now, name):
                send(other, now)

    for start, speeds, expected in (
        (0, (0, 0), 10),
        (3, (0.3, 0.2), 40),
        (6, (0.3, 2), 60),
        (9, (2, 2), 100),
    ):
        for now in start + np.arange(0, 3, 0.25):
            for name, speed in zip("ab", speeds, strict=True):
                nodes[name].advise(speed)
                send(name, now)
        assert last[-1] == pytest.approx(expected)
