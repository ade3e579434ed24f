"""The node, over real rclpy on a loopback of its own, and on a stand-in that needs no network."""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from surehand import SurehandError

pytest.importorskip("rclpy", reason="install tests/ros-requirements.txt")

from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.qos import ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from surehand.ros import messages
from surehand.ros import node as ros_node

ALONE = ["unshare", "--map-root-user", "--net"]
INFO = CameraInfo(height=480, width=640, k=[600.0, 0, 320, 0, 600, 240, 0, 0, 1])
LIMITED = {"publish_speed_limit": True, "top_speed": 0.5}


def test_the_node_serves_a_best_effort_camera_over_real_rclpy(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    environment = os.environ | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_HOME": str(tmp_path),
    }
    robot = [*ALONE, sys.executable, Path(__file__).with_name("ros_robot.py")]
    seen = json.loads(subprocess.check_output(robot, env=environment, timeout=180).splitlines()[-1])
    assert seen["headers"] == [True] * 9 and seen["status"] == 0
    assert "no parameter depth_topik. Did you mean depth_topic?" in seen["misspelt"]
    variances = dict.fromkeys(("aleatoric", "epistemic"), "32FC1")
    assert seen["encodings"] == {"overlay": "rgb8", "labels": "mono16", **variances}
    assert len(seen["labels"]) >= 3 and "0.25" in seen["velocities"]
    for name, distance in (("depths", 0.7), ("markers", 0.7), ("pregrasps", 0.6)):
        assert seen[name] and np.allclose(seen[name], distance)
    assert 0 < seen["variance"] < 0.01**2
    assert seen["silent"] == ["blind: no frames on /camera/compressed"] * 2
    assert seen["poses_when_silent"] == 0 and "/speed_limit" not in seen["topics"]


class Node:
    """As much of an rclpy node as ours uses. What it publishes comes back to its subscriptions."""

    def __init__(self, parameters):
        self.parameters, self.seconds, self.warnings = parameters, 100.0, []
        self.callbacks, self.sent, self.graph = {}, defaultdict(list), defaultdict(list)
        self.get_name, self.get_fully_qualified_name = lambda: "surehand", lambda: "/surehand"
        self.get_parameters_by_prefix = lambda prefix: list(parameters)
        self.undeclare_parameter, self.resolve_topic_name = lambda name: None, "/{}".format
        self.get_logger = lambda: SimpleNamespace(warning=self.warnings.append)
        self.get_clock = lambda: SimpleNamespace(now=lambda: Time(seconds=self.seconds))
        self.get_publishers_info_by_topic = self.graph.__getitem__

    def declare_parameter(self, name, default, descriptor):
        return SimpleNamespace(value=self.parameters.get(name, default))

    def create_subscription(self, kind, topic, callback, profile):
        self.callbacks[topic] = callback

    def create_publisher(self, kind, topic, depth):
        return SimpleNamespace(publish=self.sent[topic].append, get_subscription_count=lambda: 0)

    def add_publisher(self, topic, name, kind, reliability=ReliabilityPolicy.RELIABLE):
        profile = SimpleNamespace(reliability=reliability)
        self.graph[topic].append(
            SimpleNamespace(node_name=name, topic_type=kind, qos_profile=profile)
        )


@pytest.fixture
def start(monkeypatch, scene):
    """Starts the node. Types that have no wheels get stand-ins with the fields that they define."""

    def kind(**defaults):
        def make(**given):
            assert set(given) <= set(defaults)
            return SimpleNamespace(**{name: new() for name, new in defaults.items()} | given)

        return make

    class Buffer:
        """The camera hangs 1 m above the base, and looks straight down."""

        def lookup_transform(self, target_frame, source_frame, time, timeout):
            if (target_frame, source_frame) != ("base", "optical") or not time.nanoseconds:
                raise LookupError(f'"{target_frame}" does not exist')
            turn = Quaternion(x=1.0, w=0.0)
            return TransformStamped(transform=Transform(translation=Vector3(z=1.0), rotation=turn))

    box = kind(center=kind(position=kind(x=float, y=float)), size_x=float, size_y=float)
    for package, types in {
        "nav2_msgs": {"SpeedLimit": kind(header=Header, percentage=bool, speed_limit=float)},
        "vision_msgs": {
            "Detection2DArray": kind(header=Header, detections=list),
            "Detection2D": kind(header=Header, results=list, bbox=box, id=str),
            "ObjectHypothesisWithPose": kind(hypothesis=kind(class_id=str, score=float)),
        },
        "tf2_ros": {
            "Buffer": Buffer,
            "TransformListener": lambda buffer, node: None,
            "TransformException": LookupError,
        },
    }.items():
        module = ModuleType(package)
        vars(module).update(types, __spec__=ModuleSpec(package, None))
        for name in (package, f"{package}.msg"):
            monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(ros_node, "MAX_AGE", 0.001)
    rng = np.random.default_rng(0)

    def started(**parameters):
        node = Node({"threads": 0} | parameters)
        node.watching = ros_node.WatchNode(node)

        def show(depth=None, info=INFO, depth_frame="optical", count=1):
            for _ in range(count):
                node.seconds += 0.3
                header = Header(stamp=Time(seconds=node.seconds).to_msg(), frame_id="optical")
                if depth is not None:
                    aligned = Header(stamp=header.stamp, frame_id=depth_frame)
                    node.callbacks["depth"](
                        messages.image(np.full((480, 640), depth, "f4"), aligned)
                    )
                if info and "camera_info" in node.callbacks:
                    node.callbacks["camera_info"](info)
                noise = rng.integers(2, size=scene.pixels.shape, dtype="u1")
                node.callbacks["image"](messages.image(scene.pixels ^ noise, header))
                node.watching.step()
            return node.sent["/diagnostics"][-1].status

        node.show = show
        return node

    return started


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"publish_speed_limit": True}, "needs top_speed"),
        ({"min_speed_limit": 0}, "no limit"),
        ({"publish_speed_limits": True}, "Did you mean publish_speed_limit"),
        ({"reliable": "yes"}, "Give one like False"),
        ({"target_frame": "base"}, "needs a depth_topic"),
        ({"graspable": "gras"}, "no class 'gras'"),
        ({"finger_length": 60}, "in metres"),
    ],
)
def test_wrong_parameters_stop_the_node_at_once(start, parameters, message):
    with pytest.raises(SurehandError, match=message):
        start(**parameters)


def test_another_nodes_parameter_is_named_and_ignored(start):
    assert start(use_sim_time=True, robot_radius=0.3).warnings == [
        "There is no parameter robot_radius, so it is ignored."
    ]


def test_the_speed_limit_is_a_percentage_that_keeps_to_a_slow_zone(start):
    node = start(**LIMITED, initial_limit_percent=100)
    hear, sent = node.callbacks["speed_limit"], node.sent["speed_limit"]
    node.watching.step()
    hear(sent[-1])  # its own
    assert [(each.speed_limit, each.percentage) for each in sent] == [(10, True)] * 2
    zone = SimpleNamespace(header=Header(frame_id="map"), percentage=False, speed_limit=0.1)
    hear(zone)
    assert [each.speed_limit for each in sent] == [10] * 3
    assert node.show(count=4)[0].message.startswith(("ok", "caution"))
    assert max(each.speed_limit for each in sent) == sent[-1].speed_limit == pytest.approx(20)


def test_the_node_says_why_it_holds_the_speed_down(start):
    node = start(**LIMITED)
    node.add_publisher("/speed_limit", "global_costmap", "nav2_msgs/msg/SpeedLimit")
    assert "global_costmap may have set a limit" in node.show(count=4)[1].message
    assert {each.speed_limit for each in node.sent["speed_limit"]} == {10}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"depth": 0.6, "info": None}, "No CameraInfo on /camera_info, which nothing publishes"),
        ({}, "No depth on /depth"),
        ({"depth": 600}, "It may hold millimetres"),
        ({"depth": 0.6, "depth_frame": "infrared"}, "optical frame infrared"),
        ({"depth": 0.6, "info": CameraInfo(height=720, width=1280, k=INFO.k)}, "for 1280x720"),
    ],
)
def test_the_node_says_why_it_has_no_poses_and_goes_on(start, given, message):
    node = start(depth_topic="depth")
    verdict, setup = node.show(**given, count=4)
    assert message in setup.message and message in node.warnings[0] and len(node.warnings) < 3
    assert setup.level == setup.WARN and verdict.level != verdict.ERROR
    assert not node.sent["~/grasps"][-1].poses
    assert node.show(0.6)[1].message == "ok" and node.sent["~/grasps"][-1].poses


def test_the_node_says_why_a_topic_is_silent(start):
    node = start(velocity_topic="odom", reliable=True)
    node.add_publisher("/odom", "base", "geometry_msgs/msg/Twist")
    node.add_publisher("/image", "camera", "sensor_msgs/msg/Image", ReliabilityPolicy.BEST_EFFORT)
    node.watching.step()
    assert "/image, which is best-effort" in node.warnings[0]
    assert "/odom, which holds Twist" in node.show()[1].message


def test_poses_are_published_in_the_target_frame_or_not_at_all(start):
    node = start(depth_topic="depth", target_frame="base", depth_scale=0.001)
    details = {each.key: each.value for each in node.show(600, count=4)[0].values}
    for topic, height in (("~/grasps", 0.4), ("~/pregrasps", 0.5), ("~/fingertips", 0.4)):
        message = node.sent[topic][-1]
        assert message.header.frame_id == details["pose_frame"] == "base"
        assert message.poses[0].position.z == pytest.approx(height)
    assert json.loads(details["grasps"])[0]["pose"]["matrix"][2] == pytest.approx(
        [0, 0, -1, 0.4], abs=1e-5
    )
    clear, *drawn = node.sent["~/markers"][-1].markers
    assert (
        clear.action == clear.DELETEALL
        and [each.pose for each in drawn] == node.sent["~/grasps"][-1].poses
    )

    lost = start(depth_topic="depth", target_frame="moon")
    assert "no transform from 'optical' to 'moon'" in lost.show(0.6, count=4)[1].message
    assert not lost.sent["~/grasps"][-1].poses and not lost.sent["~/best_grasp"]


def test_verdicts_need_no_segmenter(start, monkeypatch):
    monkeypatch.setattr("surehand.ros.settings.load", None)
    node = start(segment=False, **LIMITED, initial_limit_percent=100)
    assert node.show(count=4)[0].message.startswith(("ok", "caution"))
    assert node.sent["speed_limit"][-1].speed_limit > 10 and node.sent["~/forecast"]
    assert "~/grasps" not in node.sent


def test_detections_have_centres_sizes_and_named_classes(start):
    node = start()
    part = json.loads({each.key: each.value for each in node.show()[0].values}["parts"])[0]
    first, (x1, _, x2, _) = node.sent["~/detections"][-1].detections[0], part["box"]
    expected = (x1 + x2) / 2, x2 - x1
    assert (first.bbox.center.position.x, first.bbox.size_x) == pytest.approx(expected, abs=0.02)
    assert (first.results[0].hypothesis.class_id, first.id) == (part["name"], str(part["track"]))


def test_the_manual_names_every_parameter():
    page = (Path(__file__).parents[1] / "docs/ros.md").read_text()
    assert [name for name in vars(ros_node.Settings()) if f"`{name}`" not in page] == []
