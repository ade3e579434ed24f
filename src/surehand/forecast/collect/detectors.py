"""Any detector behind one small interface, and the confidence that is read from its answer."""

import inspect
import os
import runpy
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surehand.errors import SurehandError, needs_extra
from surehand.forecast.collect.ultralytics_onnx import UltralyticsOnnx
from surehand.inference.config import CONFIG_FILE, HUB_ID
from surehand.inference.config import FORMAT as MODEL_FORMAT
from surehand.inference.segmenter import Segmenter
from surehand.loading import load
from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.files import digest, files_under
from surehand.utils.names import class_key

SURE = 0.5  # a detection with this score counts as found
SAME_OBJECT_IOU = 0.3  # lenient, because blur smears a box

DetectorSource = Segmenter | Callable[[Pixels], Any] | str | os.PathLike[str] | None


class Found(NamedTuple):
    name: str
    score: float
    box: Floats  # x1, y1, x2, y2


@dataclass(frozen=True)
class Detector:
    """`function` takes an RGB array, and gives rows of (name, score, box), or one confidence."""

    identity: str  # kept with tables and forecasters, which hold only for this detector
    function: Callable[[Pixels], Any]
    class_names: Sequence[str] = ()  # empty if they are not known beforehand
    target: str | None = None

    def __post_init__(self) -> None:
        known = [class_key(name) for name in self.class_names]
        if self.target and known and class_key(self.target) not in known:
            names = ", ".join(dict.fromkeys(self.class_names))
            raise SurehandError(f"The detector has no class {self.target!r}. It has: {names}.")

    def __call__(self, rgb: Pixels) -> list[Found]:
        """The detections of the target class, or of any class if there is no target."""
        answer = self.function(rgb)
        try:
            if not isinstance(answer, Iterable) or getattr(answer, "ndim", 1) == 0:
                answer = [(self.target or "object", answer, (0, 0, *rgb.shape[1::-1]))]
            found = [Found(str(n), float(s), np.array(b, float).reshape(4)) for n, s, b in answer]
            if not all(0 <= each.score <= 1 for each in found):
                raise ValueError("a score is outside 0..1")
        except (TypeError, ValueError) as error:
            raise SurehandError(
                f"{self.identity} must return a confidence in 0..1, or rows of "
                f"(name, score, box): {error}."
            ) from error
        return [f for f in found if not self.target or class_key(f.name) == class_key(self.target)]


def top_score(found: Sequence[Found]) -> float:
    return max((each.score for each in found), default=0.0)


def kept_score(found: Sequence[Found], expected: Sequence[Found]) -> float:
    """The mean score with which the expected objects are found again, each in its own place."""
    boxes = np.array([each.box for each in found]).reshape(-1, 4)
    near = box_ious(np.array([each.box for each in expected]), boxes) > SAME_OBJECT_IOU
    scores = [
        top_score([f for f, close in zip(found, row, strict=True) if close and f.name == e.name])
        for e, row in zip(expected, near, strict=True)
    ]
    return float(np.mean(scores))


def open_detector(
    source: DetectorSource = None, target: str | None = None, weights: Path | None = None
) -> Detector:
    """From a model, a folder, a Hub id, an ONNX file, "ssdlite", a callable or its name."""
    if weights and source != "ssdlite":
        raise SurehandError("`weights` goes only with the detector ssdlite.")
    if callable(source):
        return _of_function(source, target)
    if source is None or isinstance(source, Segmenter) or source == "bundled":
        return _of_segmenter(source if isinstance(source, Segmenter) else load(), target)
    name, path = os.fspath(source), Path(source)
    if (path / CONFIG_FILE).is_file():
        return _of_segmenter(load(path), target)
    if name.rpartition(":")[2].isidentifier() and ":" in name:
        return _of_function(_imported(name), target)
    if path.suffix.lower() == ".onnx":
        exported = UltralyticsOnnx(path)
        return Detector(f"onnx:{digest([path])}", exported, exported.class_names, target)
    if path.is_file():
        raise SurehandError(
            f"{path} is a file, but not an ONNX one. Export it with `yolo export format=onnx`, or "
            "give a model's folder, a Hub id or file.py:function."
        )
    if isinstance(source, str) and _is_surehand_on_hub(source):
        return _of_segmenter(load(source), target)
    with needs_extra(f"The detector {name}"):
        from surehand.network.detectors import hub_detector, ssdlite_detector

        function, classes = ssdlite_detector(weights) if name == "ssdlite" else hub_detector(name)
    files = [weights] if weights else files_under(path)
    return Detector(f"{path.name}:{digest(files)}" if files else name, function, classes, target)


def _is_surehand_on_hub(name: str) -> bool:
    """Whether it names a Hub repository with a surehand model, and not another kind."""
    hub_id = HUB_ID.fullmatch(name)
    if hub_id is None or Path(hub_id["owner"]).exists():
        return False
    from huggingface_hub import hf_hub_download  # slow to import

    try:
        config = hf_hub_download(hub_id["id"], CONFIG_FILE, revision=hub_id["revision"])
    except Exception:  # if the Hub itself is at fault, the next loader says so
        return False
    return MODEL_FORMAT.output.marks(Path(config))


def _of_function(function: Callable[[Pixels], Any], target: str | None) -> Detector:
    """Its identity covers its own source, so that an edited one does not resume another's table."""
    name = getattr(function, "__qualname__", type(function).__name__)
    with suppress(OSError, TypeError):  # not every callable has source
        name += f":{zlib.crc32(inspect.getsource(function).encode()):08x}"
    return Detector(f"python:{name}", function, target=target)


def _of_segmenter(model: Segmenter, target: str | None) -> Detector:
    def detect(rgb: Pixels) -> Any:
        seen = model.segment(rgb)
        return zip(seen.names, seen.scores, seen.boxes, strict=True)

    return Detector(model.identity, detect, model.class_names[1:], target)


def _imported(name: str) -> Callable[[Pixels], Any]:
    home, _, attribute = name.rpartition(":")
    sys.path.append(str(Path(home).parent if home.endswith(".py") else Path.cwd()))
    try:
        names = runpy.run_path(home) if home.endswith(".py") else vars(import_module(home))
    except (ImportError, OSError, SyntaxError) as error:
        raise SurehandError(f"Could not import {home} ({error}). Check `detector`.") from error
    if not callable(names.get(attribute)):
        raise SurehandError(f"{home} has no function {attribute}. Check `detector`.")
    return names[attribute]
