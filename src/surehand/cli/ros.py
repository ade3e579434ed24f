"""`surehand ros`."""

from typing import Annotated

from cyclopts import Parameter

from surehand.errors import SurehandError


def ros(*ros_args: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Watch a camera as a ROS 2 node.

    Args:
        ros_args: Parameters and remappings, as in --ros-args -p image_topic:=/camera/image_raw
    """
    try:
        from surehand.ros.node import spin
    except ImportError as error:
        raise SurehandError(
            f"The node needs ROS 2, and {error.name} cannot be imported. Source your ROS "
            "distribution's setup.bash, in an environment made as docs/ros.md shows."
        ) from error
    spin(list(ros_args))
    return 0
