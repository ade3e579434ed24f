"""The ROS 2 node's parameters, with their defaults. docs/ros.md explains them."""

import math
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from surehand.errors import SurehandError
from surehand.forecast.forecaster import DEFAULT_LOSS_LIMIT, load_forecaster
from surehand.grasping.rules import GraspRules, Gripper
from surehand.loading import load
from surehand.streaming.watcher import Watcher

VELOCITY_TYPES = ("odometry", "twist_stamped", "twist")
OWN_TO_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")


@dataclass(frozen=True)
class Settings:
    """ROS has no None, so an empty text or a 0 stands for "not set"."""

    image_topic: str = "image"
    depth_topic: str = ""
    camera_info_topic: str = "camera_info"
    velocity_topic: str = ""
    velocity_type: str = "odometry"
    reliable: bool = False
    segment: bool = True
    model: str = ""
    forecaster: str = ""
    calibration: str = ""
    samples: int = 0
    threads: int = 2
    max_loss: float = DEFAULT_LOSS_LIMIT
    working: str = ""
    graspable: tuple[str, ...] = ("",)
    max_width: float = 0.0
    workspace: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    min_certainty: float = -1.0
    finger_width: float = Gripper.finger_width
    finger_thickness: float = Gripper.finger_thickness
    finger_length: float = Gripper.finger_length
    palm_width: float = Gripper.palm_width
    palm_thickness: float = Gripper.palm_thickness
    approach_distance: float = Gripper.approach_distance
    depth_scale: float = 0.0
    target_frame: str = ""
    publish_speed_limit: bool = False
    speed_limit_topic: str = "speed_limit"
    top_speed: float = 0.0
    min_speed_limit: float = 0.05
    initial_limit_percent: float = 0.0

    def __post_init__(self) -> None:
        if self.velocity_type not in VELOCITY_TYPES:
            raise SurehandError(f"velocity_type is one of {', '.join(VELOCITY_TYPES)}.")
        if not self.min_speed_limit > 0:
            raise SurehandError("min_speed_limit must be above 0, which Nav2 reads as no limit.")
        if self.publish_speed_limit and not self.min_speed_limit < self.top_speed < math.inf:
            raise SurehandError(
                "publish_speed_limit needs top_speed: the highest speed that Nav2's controller is "
                "set to, in m/s, and above min_speed_limit. The limit is a percentage of it."
            )
        if not 0 <= self.initial_limit_percent <= 100:
            raise SurehandError("initial_limit_percent is a percentage, up to 100.")
        for name in ("max_width", "target_frame", "depth_scale"):
            if getattr(self, name) and not self.depth_topic:
                raise SurehandError(f"{name} applies to poses, so it needs a depth_topic.")

    @classmethod
    def declared(cls, node: Any) -> Settings:
        """Declares the parameters and reads them once. The node has declared those it was given."""
        names = [field.name for field in fields(cls)]
        for name in node.get_parameters_by_prefix(""):
            if name in names:
                node.undeclare_parameter(name)
            elif not name.startswith(OWN_TO_ROS):
                if meant := get_close_matches(name, names, 1, 0.8):
                    raise SurehandError(f"There is no parameter {name}. Did you mean {meant[0]}?")
                # A file's wildcard section may hold parameters for other nodes.
                node.get_logger().warning(f"There is no parameter {name}, so it is ignored.")
        rules = {"read_only": True, "dynamic_typing": True}
        values = {}
        for name in names:
            default = getattr(cls, name)
            shown = list(default) if isinstance(default, tuple) else default
            given = node.declare_parameter(name, shown, ParameterDescriptor(**rules)).value
            try:
                values[name] = _like(default, given)
            except TypeError, ValueError:
                raise SurehandError(
                    f"The parameter {name} is {given!r}. Give one like {shown!r}."
                ) from None
        return cls(**values)

    @property
    def rules(self) -> GraspRules:
        sizes = {each.name: vars(self).get(each.name, each.default) for each in fields(Gripper)}
        return GraspRules(
            working=self.working or None,
            max_width=self.max_width or None,
            workspace=self.workspace if any(self.workspace) else None,
            min_certainty=None if self.min_certainty == -1 else self.min_certainty,
            gripper=Gripper(**sizes),
            graspable=self.graspable if any(self.graspable) else None,
        )

    def watcher(self) -> Watcher:
        """It has no segmenter if none is wanted, or if the forecaster is for another detector."""
        forecaster = load_forecaster(self.forecaster) if self.forecaster else None
        model = None
        if self.model or (self.segment and (not forecaster or forecaster.is_for_surehand)):
            model = load(self.model or None, self.threads or None, self.calibration or None)
        return Watcher(
            model,
            forecaster,
            self.rules,
            self.max_loss,
            self.samples or None,
            segment=self.segment,
            depth_scale=self.depth_scale or None,
        )


def _like(default: Any, given: Any) -> Any:
    """Whole numbers are accepted where a fraction is expected, and one name for a list of them."""
    if isinstance(default, tuple):
        return tuple(
            _like(default[0], each) for each in ([given] if isinstance(given, str) else given)
        )
    if isinstance(default, bool | int) and type(given) is not type(default):
        raise TypeError
    return type(default)(given)
