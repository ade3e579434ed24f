"""Robot perception that knows when it may be wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surehand.errors import SurehandError

if TYPE_CHECKING:
    from surehand import metrics
    from surehand.detections import Detection
    from surehand.evaluation import evaluate
    from surehand.merging import MergeRules, merge
    from surehand.observations import Observations
    from surehand.reports.picture import draw
    from surehand.segmenter import Segmenter, load

__all__ = [
    "Detection",
    "MergeRules",
    "Observations",
    "Segmenter",
    "SurehandError",
    "draw",
    "evaluate",
    "load",
    "merge",
    "metrics",
]

# Each name is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "Detection": "detections",
    "MergeRules": "merging",
    "Observations": "observations",
    "Segmenter": "segmenter",
    "draw": "reports.picture",
    "evaluate": "evaluation",
    "load": "segmenter",
    "merge": "merging",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("surehand.metrics")
    if name in _HOMES:
        return getattr(import_module(f"surehand.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'surehand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
