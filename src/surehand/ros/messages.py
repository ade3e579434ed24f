"""A report as ROS 2 messages. Each carries the stamp of the camera's frame."""

import array
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point,
    PoseArray,
    PoseWithCovarianceStamped,
    Quaternion,
    Vector3,
    Vector3Stamped,
)
from geometry_msgs.msg import Pose as PoseMessage
from numpy.typing import NDArray
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA

from surehand.grasping.poses import Pose
from surehand.streaming.watcher import Report

ENCODINGS = {("uint8", 3): "rgb8", ("uint16", 2): "mono16", ("float32", 2): "32FC1"}
LEVELS = {
    "ok": DiagnosticStatus.OK,
    "caution": DiagnosticStatus.WARN,
    "blind": DiagnosticStatus.ERROR,
}


def image(pixels: NDArray[Any], header: Any) -> Any:
    message = Image(header=header, height=pixels.shape[0], width=pixels.shape[1])
    message.encoding, message.step = ENCODINGS[pixels.dtype.name, pixels.ndim], pixels[0].nbytes
    message.data = array.array("B", pixels.tobytes())  # rclpy checks any other type byte by byte
    return message


def pose(given: Pose) -> Any:
    return PoseMessage(
        position=Point(**dict(zip("xyz", given.position, strict=True))),
        orientation=Quaternion(**dict(zip("xyzw", given.orientation, strict=True))),
    )


def poses(given: Sequence[Pose], header: Any) -> Any:
    return PoseArray(header=header, poses=[pose(each) for each in given])


def pose_with_covariance(given: Pose, header: Any) -> Any:
    """Only the position's block of the covariance is filled."""
    message = PoseWithCovarianceStamped(header=header)
    message.pose.pose = pose(given)
    message.pose.covariance = np.pad(given.covariance, (0, 3)).ravel()
    return message


def markers(given: Sequence[Pose], finger_length: float, header: Any) -> Any:
    """Needs visualization_msgs. Each is an open gripper, with a stem back to its pre-grasp."""
    from visualization_msgs.msg import Marker, MarkerArray

    drawn = [Marker(header=header, action=Marker.DELETEALL)]
    for place, each in enumerate(given):
        half, tip = each.opening / 2, each.insertion
        palm = tip - finger_length
        lines = [
            (-half, tip),
            (-half, palm),
            (half, tip),
            (half, palm),
            (-half, palm),
            (half, palm),
        ]
        lines += [(0.0, palm), (0.0, -finger_length - each.approach_distance)]
        drawn.append(
            Marker(
                header=header,
                ns="grasps",
                id=place,
                type=Marker.LINE_LIST,
                pose=pose(each),
                scale=Vector3(x=0.004),
                color=ColorRGBA(r=1.0, g=0.9, b=1.0 if place else 0.0, a=1.0),  # the best is yellow
                lifetime=Duration(sec=1),
                points=[Point(y=y, z=z) for y, z in lines],
            )
        )
    return MarkerArray(markers=drawn)


def forecast(report: Report, header: Any) -> Any:
    """x is the expected loss, and y and z are the ends of its interval."""
    low, high = report.forecast.interval
    return Vector3Stamped(header=header, vector=Vector3(x=report.forecast.loss, y=low, z=high))


def diagnostics(
    level: str,
    reason: str,
    details: dict[str, Any],
    problems: Sequence[str],
    name: str,
    header: Any,
) -> Any:
    """The verdict, and then whether the node has all that it was set up to use."""
    values = [
        KeyValue(key=key, value=value if isinstance(value, str) else json.dumps(value))
        for key, value in details.items()
    ]
    status = DiagnosticStatus(
        level=LEVELS[level],
        name=name,
        message=f"{level}: {reason}",
        hardware_id=header.frame_id,
        values=values,
    )
    setup = DiagnosticStatus(
        level=DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
        name=f"{name}: setup",
        message=" ".join(problems) or "ok",
        hardware_id=header.frame_id,
    )
    return DiagnosticArray(header=header, status=[status, setup])


def detections(report: Report, header: Any) -> Any:
    """Needs vision_msgs. Each part lists every class, the likeliest first."""
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

    found, parts = [], report.parts
    for track, box, chances in zip(
        report.tracks, parts.boxes.tolist(), parts.class_probs.tolist(), strict=True
    ):
        detection, (x1, y1, x2, y2) = Detection2D(header=header, id=str(track)), box
        centre = detection.bbox.center.position
        centre.x, centre.y = (x1 + x2) / 2, (y1 + y2) / 2
        detection.bbox.size_x, detection.bbox.size_y = x2 - x1, y2 - y1
        for chance, name in sorted(
            zip(chances[1:], parts.class_names[1:], strict=True), reverse=True
        ):
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = name, chance
            detection.results.append(result)
        found.append(detection)
    return Detection2DArray(header=header, detections=found)
