"""A RealSense camera with surehand behind it: ros2 launch examples/realsense.launch.py

`surehand` must be on the PATH. docs/ros.md shows how to install it beside ROS.
"""

from launch import LaunchDescription
from launch.actions import ExecuteProcess
from launch_ros.actions import Node

CAMERA = "/camera/camera"
PARAMETERS = {
    "image_topic": f"{CAMERA}/color/image_raw",
    "depth_topic": f"{CAMERA}/aligned_depth_to_color/image_raw",
    "camera_info_topic": f"{CAMERA}/color/camera_info",
    "velocity_topic": "/odom",
    "max_width": 0.08,
    "target_frame": "camera_link",  # or your robot's base, once TF joins the two
    "threads": 2,
}


def generate_launch_description() -> LaunchDescription:
    camera = Node(
        package="realsense2_camera",
        executable="realsense2_camera_node",
        namespace="camera",
        name="camera",
        parameters=[
            {
                "align_depth.enable": True,
                "enable_sync": True,
                "rgb_camera.color_profile": "640x480x30",
            }
        ],
    )
    options = [word for name, value in PARAMETERS.items() for word in ("-p", f"{name}:={value}")]
    watcher = ExecuteProcess(cmd=["surehand", "ros", "--ros-args", *options], output="screen")
    return LaunchDescription([camera, watcher])
