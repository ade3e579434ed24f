"""A stand-in robot for the node: it publishes a camera, depth and odometry, and notes the answers.

test_ros.py runs it in a network namespace of its own. It prints what it saw as JSON.
"""

import array
import fcntl
import json
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import defaultdict

import cv2
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from surehand.datasets.scenes import draw_scene
from surehand.ros import messages

SET_FLAGS, UP = 0x8914, 0x41
OUTPUTS = {"/diagnostics": DiagnosticArray, "grasps": PoseArray, "forecast": Vector3Stamped}
OUTPUTS |= {"pregrasps": PoseArray, "best_grasp": PoseWithCovarianceStamped, "markers": MarkerArray}
OUTPUTS |= dict.fromkeys(("overlay", "labels", "aleatoric", "epistemic"), Image)


def main():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as probe:
        fcntl.ioctl(probe, SET_FLAGS, struct.pack("16sH14x", b"lo", UP))
    node = [sys.executable, "-m", "surehand", "ros", "--ros-args"]
    misspelt = subprocess.run([*node, "-p", "depth_topik:=depth"], capture_output=True, text=True)
    options = "-p depth_topic:=depth -p velocity_topic:=odom -p threads:=1 -p max_width:=1"
    command = [*node, *options.split(), "-r", "image:=/camera/compressed"]
    with subprocess.Popen(command, stdout=sys.stderr) as watcher:
        try:
            seen = drive()
        finally:
            watcher.send_signal(signal.SIGINT)
    print(json.dumps(seen | {"status": watcher.returncode, "misspelt": misspelt.stderr}))


def drive():
    rclpy.init()
    node, heard, stamps = rclpy.create_node("robot", namespace="surehand"), defaultdict(list), []
    for topic, kind in OUTPUTS.items():
        node.create_subscription(kind, topic, lambda m, t=topic: heard[t].append(m), 5)
    inputs = {
        "camera/compressed": CompressedImage,
        "depth": Image,
        "camera_info": CameraInfo,
        "odom": Odometry,
    }
    send = {
        topic: node.create_publisher(kind, f"/{topic}", qos_profile_sensor_data).publish
        for topic, kind in inputs.items()
    }

    def listen(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rclpy.spin_once(node, timeout_sec=0.01)

    def statuses():
        return [message.status[0] for message in heard["/diagnostics"]]

    def posed():
        return [message for message in heard["grasps"] if message.poses]

    bench, rng, deadline = (
        draw_scene(0, (240, 320)).pixels,
        np.random.default_rng(0),
        time.time() + 60,
    )
    while time.time() < deadline and not (all(map(heard.get, OUTPUTS)) and len(posed()) > 3):
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id="optical")
        stamps.append(header.stamp)
        odometry = Odometry(header=header)
        odometry.twist.twist.linear.x = 0.25
        send["odom"](odometry)
        if any("No CameraInfo" in each.status[1].message for each in heard["/diagnostics"]):
            send["camera_info"](CameraInfo(header=header, k=[300.0, 0, 160, 0, 300, 120, 0, 0, 1]))
        depth = messages.image(np.full((240, 320), 0.7, np.float32), header)
        send["depth"](depth)
        noisy = bench[..., ::-1] ^ rng.integers(2, size=bench.shape, dtype="u1")
        png = array.array("B", cv2.imencode(".png", noisy)[1].tobytes())
        send["camera/compressed"](CompressedImage(header=header, format="png", data=png))
        listen(0.15)
    working = {topic: got[-1] for topic, got in heard.items()} | {"grasps": posed()[-1]}
    markers = next(m for m in reversed(heard["markers"]) if len(m.markers) > 1).markers
    del working["markers"]
    details = [{each.key: each.value for each in status.values} for status in statuses()]
    before = len(statuses())
    while time.time() < deadline and sum("no frames" in s.message for s in statuses()[before:]) < 2:
        listen(0.1)
    images = {topic: m for topic, m in working.items() if isinstance(m, Image)}
    return {
        "headers": [
            m.header.frame_id == "optical" and m.header.stamp in stamps for m in working.values()
        ],
        "encodings": {topic: m.encoding for topic, m in images.items()},
        "labels": np.unique(np.frombuffer(images["labels"].data, "u2")).tolist(),
        "depths": [pose.position.z for pose in working["grasps"].poses],
        "markers": [marker.pose.position.z for marker in markers[1:]],
        "pregrasps": [pose.position.z for message in heard["pregrasps"] for pose in message.poses],
        "variance": working["best_grasp"].pose.covariance[0],
        "velocities": sorted({each["velocity"] for each in details}),
        "verdicts": sorted({each["verdict"] for each in details}),
        "silent": [status.message for status in statuses()[-2:]],
        "poses_when_silent": len(heard["grasps"][-1].poses),
        "topics": [name for name, _ in node.get_topic_names_and_types()],
    }


if __name__ == "__main__":
    main()
