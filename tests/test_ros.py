import json
import math
import os
import shutil
import subprocess
import sys
import threading
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import pytest

from surehand import SurehandError, Watcher

pytest.importorskip("rclpy", reason="install tests/ros-requirements.txt")

from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from surehand.ros import messages
from surehand.ros import node as ros_node
from surehand.ros.settings import Settings

ALONE = ["unshare", "--map-root-user", "--net"]


def test_the_node_serves_a_best_effort_camera_over_real_rclpy(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    environment = os.environ | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_HOME": str(tmp_path),
    }
    robot = [*ALONE, sys.executable, Path(__file__).with_name("ros_robot.py")]
    seen = json.loads(subprocess.check_output(robot, env=environment, timeout=120).splitlines()[-1])
    assert seen["headers"] == [True] * 7 and seen["status"] == 0
    variances = dict.fromkeys(("aleatoric", "epistemic"), "32FC1")
    assert seen["encodings"] == {"overlay": "rgb8", "labels": "mono16", **variances}
    assert len(seen["labels"]) >= 5 and "0.25" in seen["velocities"] and "ok" in seen["verdicts"]
    assert seen["depths"] == pytest.approx([0.7] * 4)
    assert seen["silent"] == ["blind: no frames on image"] * 2 and seen["poses_when_silent"] == 0
    assert "/speed_limit" not in seen["topics"]


@pytest.fixture
def optional_messages(monkeypatch):
    """Nav2's and vision_msgs' types have no wheels. These have the fields of their definitions."""

    def kind(**defaults):
        def make(**given):
            assert set(given) <= set(defaults)
            return SimpleNamespace(**{name: new() for name, new in defaults.items()} | given)

        return make

    box = kind(center=kind(position=kind(x=float, y=float)), size_x=float, size_y=float)
    for package, types in {
        "nav2_msgs": {"SpeedLimit": kind(header=Header, percentage=bool, speed_limit=float)},
        "vision_msgs": {
            "Detection2DArray": kind(header=Header, detections=list),
            "Detection2D": kind(header=Header, results=list, bbox=box, id=str),
            "ObjectHypothesisWithPose": kind(hypothesis=kind(class_id=str, score=float)),
        },
    }.items():
        module = ModuleType(package)
        module.__spec__ = ModuleSpec(package, None)
        monkeypatch.setitem(sys.modules, package, module)
        monkeypatch.setitem(sys.modules, f"{package}.msg", SimpleNamespace(**types))


@pytest.mark.parametrize("advised", [0.0, None, math.nan, -1.0])
def test_the_speed_limit_is_never_zero(optional_messages, advised):
    message = messages.speed_limit(advised, 0.05, Header())
    assert (message.speed_limit, message.percentage) == (0.05, False)
    with pytest.raises(SurehandError, match="no limit"):
        Settings(min_speed_limit=0)


def test_the_speed_limit_is_repeated_while_no_frames_come(optional_messages, monkeypatch):
    node, stop, limits = MagicMock(), threading.Event(), []
    node.get_name.return_value = "surehand"
    node.get_clock().now().to_msg.return_value = Time()

    def publish(message):
        limits.extend([message.speed_limit] if hasattr(message, "speed_limit") else [])
        if len(limits) == 3:
            stop.set()

    node.create_publisher().publish = publish
    monkeypatch.setattr(
        ros_node, "_declared", lambda _: Settings(publish_speed_limit=True, threads=0)
    )
    ros_node.WatchNode(node).work(stop)
    assert limits == [0.05] * 3


def test_detections_have_centres_sizes_and_named_classes(optional_messages, model, scene):
    report = Watcher(model).update(scene.pixels, 0)
    first = messages.detections(report, Header()).detections[0]
    x1, _, x2, _ = report.parts.boxes[0]
    assert (first.bbox.center.position.x, first.bbox.size_x) == pytest.approx(
        ((x1 + x2) / 2, x2 - x1)
    )
    assert first.results[0].hypothesis.class_id == report.parts.names[0]
    assert first.id == str(report.tracks[0])
