"""Opening model folders, each with the engine that suits it and this machine."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from surehand.errors import SurehandError, needs_extra
from surehand.inference.config import BUNDLED_MODEL, HEADS_FILE, TRUNK_FILE, ModelConfig, locate
from surehand.inference.live_engine import LiveEngine
from surehand.inference.onnx_graph import OnnxGraph
from surehand.inference.segmenter import Engine, Segmenter

TORCH_ENGINE_NEEDS = ("timm", "torchvision", "onnx", "onnxscript")

Folder = str | os.PathLike[str]


def load(
    model: Folder | Sequence[Folder] | None = None,
    threads: int | None = None,
    calibration: Folder | None = None,
) -> Segmenter:
    """Loads the bundled hand-tool model, a folder or a Hub id, or a list of them as an ensemble.

    `threads` caps the cores that ONNX Runtime uses for a `live` model. `calibration` is a file from
    `surehand calibrate`, to use in place of the model's own.
    """
    if model is None:
        model = BUNDLED_MODEL
    if threads is not None and not 1 <= threads <= 1024:
        raise SurehandError(f"threads must be 1 or more, not {threads}.")
    folders = [model] if isinstance(model, str | os.PathLike) else model
    if not folders:
        raise SurehandError("An ensemble needs at least one model folder.")
    paths = [locate(folder) for folder in folders]
    segmenter = Segmenter([_engine(path, threads) for path in paths], paths)
    if calibration is not None:
        segmenter.calibration = segmenter.read_calibration(Path(calibration))
    return segmenter


def _torch_has_gpu() -> bool:
    """Only if the program has imported torch already, since the import takes seconds."""
    torch = sys.modules.get("torch")
    return (
        torch is not None and torch.cuda.is_available() and all(map(find_spec, TORCH_ENGINE_NEEDS))
    )


def _engine(folder: Path, threads: int | None) -> Engine:
    config = ModelConfig.read(folder)
    if config.preset == "live":
        trunk, heads = (OnnxGraph(folder / name, threads) for name in (TRUNK_FILE, HEADS_FILE))
        if trunk.device == "cuda" or not _torch_has_gpu():
            return LiveEngine(config, trunk, heads, trunk.device)
    with needs_extra(f"The {config.preset} model in {folder}"):
        from surehand.network.storage import load_engine
    return load_engine(folder, config)
