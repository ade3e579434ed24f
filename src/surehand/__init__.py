"""Robot perception that knows when it may be wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surehand.errors import SurehandError

if TYPE_CHECKING:
    from surehand import metrics
    from surehand.evaluation.conformal import calibrate
    from surehand.evaluation.loop import evaluate
    from surehand.forecast.collect.pipeline import CollectOptions, collect_table
    from surehand.forecast.collect.recordings import Wheel
    from surehand.forecast.features import frame_features
    from surehand.forecast.fit.selection import fit_forecaster
    from surehand.forecast.forecaster import Forecast, Forecaster, load_forecaster, save_forecaster
    from surehand.grasping.candidates import Grasp, GraspRules
    from surehand.grasping.safe_region import Calibration
    from surehand.inference.segmenter import Segmenter
    from surehand.loading import load
    from surehand.merging.clustering import MergeRules, merge
    from surehand.sources.bags import Topics
    from surehand.sources.source import open_source
    from surehand.streaming.watcher import Report, Watcher
    from surehand.structures.camera import Intrinsics
    from surehand.structures.detections import Detection
    from surehand.structures.observations import Observations
    from surehand.visualization.picture import draw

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
    "CollectOptions": "forecast.collect.pipeline",
    "Detection": "structures.detections",
    "Forecast": "forecast.forecaster",
    "Forecaster": "forecast.forecaster",
    "Grasp": "grasping.candidates",
    "GraspRules": "grasping.candidates",
    "Intrinsics": "structures.camera",
    "MergeRules": "merging.clustering",
    "Observations": "structures.observations",
    "Report": "streaming.watcher",
    "Segmenter": "inference.segmenter",
    "Topics": "sources.bags",
    "Watcher": "streaming.watcher",
    "Wheel": "forecast.collect.recordings",
    "calibrate": "evaluation.conformal",
    "collect_table": "forecast.collect.pipeline",
    "draw": "visualization.picture",
    "evaluate": "evaluation.loop",
    "fit_forecaster": "forecast.fit.selection",
    "frame_features": "forecast.features",
    "load": "loading",
    "load_forecaster": "forecast.forecaster",
    "merge": "merging.clustering",
    "open_source": "sources.source",
    "save_forecaster": "forecast.forecaster",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("surehand.metrics")
    if name in _HOMES:
        return getattr(import_module(f"surehand.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'surehand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
