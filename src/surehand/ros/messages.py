"""A report as ROS 2 messages. Each carries the header of the camera's frame."""

import array
import json
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3, Vector3Stamped
from numpy.typing import NDArray
from sensor_msgs.msg import Image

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


def grasps(report: Report, header: Any) -> Any:
    poses = [
        Pose(
            position=Point(**dict(zip("xyz", grasp.pose.position, strict=True))),
            orientation=Quaternion(**dict(zip("xyzw", grasp.pose.orientation, strict=True))),
        )
        for grasp in report.grasps
        if grasp.pose
    ]
    return PoseArray(header=header, poses=poses)


def forecast(report: Report, header: Any) -> Any:
    """x is the expected loss, and y and z are the ends of its interval."""
    low, high = report.forecast.interval
    return Vector3Stamped(header=header, vector=Vector3(x=report.forecast.loss, y=low, z=high))


def diagnostics(level: str, reason: str, details: dict[str, Any], name: str, header: Any) -> Any:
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
    return DiagnosticArray(header=header, status=[status])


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


def speed_limit(advised: float | None, floor: float, header: Any) -> Any:
    """Needs nav2_msgs. Nav2 reads 0 as no limit, so no advice, or NaN, becomes the floor."""
    from nav2_msgs.msg import SpeedLimit

    limit = advised if advised is not None and advised > floor else floor
    return SpeedLimit(header=header, percentage=False, speed_limit=limit)
