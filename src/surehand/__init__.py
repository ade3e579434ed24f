"""Robot perception that knows when it may be wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surehand.errors import SurehandError

if TYPE_CHECKING:
    from surehand import metrics
    from surehand.calibrating import calibrate
    from surehand.detections import Detection
    from surehand.evaluation import evaluate
    from surehand.forecast.features import frame_features
    from surehand.forecast.fitting import fit_forecaster
    from surehand.forecast.forecaster import Forecast, Forecaster
    from surehand.forecast.recordings import Wheel
    from surehand.forecast.sourcing import CollectOptions, collect_table
    from surehand.forecast.storage import load_forecaster, save_forecaster
    from surehand.grasping.candidates import Grasp, GraspRules
    from surehand.grasping.poses import Intrinsics
    from surehand.grasping.safe_region import Calibration
    from surehand.loading import load
    from surehand.merging import MergeRules, merge
    from surehand.observations import Observations
    from surehand.reports.picture import draw
    from surehand.robot.watcher import Report, Watcher
    from surehand.segmenter import Segmenter
    from surehand.sources.bags import Topics
    from surehand.sources.opening import open_source

__all__ = [
    "Calibration",
    "CollectOptions",
    "Detection",
    "Forecast",
    "Forecaster",
    "Grasp",
    "GraspRules",
    "Intrinsics",
    "MergeRules",
    "Observations",
    "Report",
    "Segmenter",
    "SurehandError",
    "Topics",
    "Watcher",
    "Wheel",
    "calibrate",
    "collect_table",
    "draw",
    "evaluate",
    "fit_forecaster",
    "frame_features",
    "load",
    "load_forecaster",
    "merge",
    "metrics",
    "open_source",
    "save_forecaster",
]

# Each name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "Calibration": "grasping.safe_region",
    "CollectOptions": "forecast.sourcing",
    "Detection": "detections",
    "Forecast": "forecast.forecaster",
    "Forecaster": "forecast.forecaster",
    "Grasp": "grasping.candidates",
    "GraspRules": "grasping.candidates",
    "Intrinsics": "grasping.poses",
    "MergeRules": "merging",
    "Observations": "observations",
    "Report": "robot.watcher",
    "Segmenter": "segmenter",
    "Topics": "sources.bags",
    "Watcher": "robot.watcher",
    "Wheel": "forecast.recordings",
    "calibrate": "calibrating",
    "collect_table": "forecast.sourcing",
    "draw": "reports.picture",
    "evaluate": "evaluation",
    "fit_forecaster": "forecast.fitting",
    "frame_features": "forecast.features",
    "load": "loading",
    "load_forecaster": "forecast.storage",
    "merge": "merging",
    "open_source": "sources.opening",
    "save_forecaster": "forecast.storage",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("surehand.metrics")
    if name in _HOMES:
        return getattr(import_module(f"surehand.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'surehand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
