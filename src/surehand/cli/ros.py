"""`surehand ros`."""

from argparse import Namespace

from surehand.errors import SurehandError


def run(arguments: Namespace) -> int:
    try:
        from surehand.ros.node import spin
    except ImportError as error:
        raise SurehandError(
            f"The node needs ROS 2, and {error.name} cannot be imported. Source your ROS "
            "distribution's setup.bash, in an environment made as docs/ros.md shows."
        ) from error
    spin(["--ros-args", *arguments.ros_args])
    return 0
