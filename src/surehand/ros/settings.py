"""The ROS 2 node's parameters, with their defaults. docs/ros.md explains them."""

from dataclasses import dataclass

from surehand.errors import SurehandError
from surehand.forecast.forecaster import DEFAULT_LOSS_LIMIT, load_forecaster
from surehand.grasping.rules import GraspRules
from surehand.loading import load
from surehand.streaming.watcher import Watcher

VELOCITY_TYPES = ("odometry", "twist_stamped", "twist")


@dataclass(frozen=True)
class Settings:
    """ROS has no None, so an empty text or a 0 stands for "not set"."""

    image_topic: str = "image"  # one that ends in /compressed holds CompressedImage
    depth_topic: str = ""
    camera_info_topic: str = "camera_info"
    velocity_topic: str = ""
    velocity_type: str = "odometry"
    reliable: bool = False
    model: str = ""
    forecaster: str = ""
    calibration: str = ""
    samples: int = 0
    threads: int = 2
    max_loss: float = DEFAULT_LOSS_LIMIT
    working: str = ""
    max_width: float = 0.0
    workspace: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    min_certainty: float = GraspRules.min_certainty
    publish_speed_limit: bool = False
    speed_limit_topic: str = "speed_limit"
    min_speed_limit: float = 0.05

    def __post_init__(self) -> None:
        if self.velocity_type not in VELOCITY_TYPES:
            raise SurehandError(f"velocity_type is one of {', '.join(VELOCITY_TYPES)}.")
        if not self.min_speed_limit > 0:
            raise SurehandError("min_speed_limit must be above 0, which Nav2 reads as no limit.")
        if self.max_width and not self.depth_topic:
            raise SurehandError("max_width is in metres, so it needs a depth_topic.")

    def watcher(self) -> Watcher:
        workspace = self.workspace if any(self.workspace) else None
        return Watcher(
            load(self.model or None, self.threads or None, self.calibration or None),
            load_forecaster(self.forecaster) if self.forecaster else None,
            GraspRules(
                self.working or None, self.max_width or None, None, workspace, self.min_certainty
            ),
            self.max_loss,
            self.samples or None,
        )
