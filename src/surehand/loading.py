"""Opening model folders, each with the engine that suits it and the device."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from surehand.errors import SurehandError, needs_extra
from surehand.inference.config import HEADS_FILE, TRUNK_FILE, ModelConfig, locate
from surehand.inference.engine import Engine
from surehand.inference.live_engine import LiveEngine
from surehand.inference.onnx_graph import OnnxGraph, Provider, providers_for
from surehand.inference.segmenter import Segmenter
from surehand.utils.arguments import checks_arguments
from surehand.utils.distributed import local_rank

Folder = str | os.PathLike[str]


@checks_arguments
def load(
    model: Folder | Sequence[Folder] | None = None,
    threads: int | None = None,
    calibration: Folder | None = None,
    device: str | None = None,
    providers: Sequence[Provider] | None = None,
) -> Segmenter:
    """Loads a model.

    Args:
        model: A folder, a Hugging Face Hub id or "bundled", which is the default. A list of them
            is loaded as an ensemble.
        threads: The most cores that ONNX Runtime may use for a `live` model.
        calibration: A file from `calibrate`, to use in place of the model's own.
        device: "cpu", "cuda" or "cuda:1". By default a GPU is used if the model's runtime has one.
            If a GPU is asked for and ONNX Runtime has none, torch runs the model.
        providers: ONNX Runtime's execution providers for a `live` model, in place of `device`.

    Returns:
        The model, ready to `segment`.
    """
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
        raise SurehandError(f"`threads` must be 1 or more, not {threads}.")
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", device := str(device)):
        raise SurehandError(f'`device` must be "cpu", "cuda" or such as "cuda:1", not {device!r}.')
    if device and providers:
        raise SurehandError("Give either `device` or `providers`, not both.")
    if model is None:
        model = "bundled"
    folders = model if isinstance(model, Sequence) and not isinstance(model, str) else [model]
    if not folders:
        raise SurehandError("An ensemble needs at least one model folder.")
    paths = [locate(folder) for folder in folders]
    providers = [providers] if isinstance(providers, str) else providers
    segmenter = Segmenter([_engine(path, threads, device, providers) for path in paths], paths)
    if calibration is not None:
        segmenter.calibration = segmenter.read_calibration(Path(calibration))
    return segmenter


def _engine(
    folder: Path, threads: int | None, device: str | None, providers: Sequence[Provider] | None
) -> Engine:
    config = ModelConfig.read(folder)
    if config.design.has_graphs:
        gpu = None if device == "cpu" else int((device or "").partition(":")[2] or local_rank())
        chosen = providers or providers_for(gpu)
        trunk, heads = (
            OnnxGraph(folder / name, threads, chosen) for name in (TRUNK_FILE, HEADS_FILE)
        )
        if device is None or device.startswith(trunk.device):
            return LiveEngine(config, trunk, heads, trunk.device)
    elif providers:
        raise SurehandError(f"The {config.preset} model in {folder} runs in torch. Give `device`.")
    with needs_extra(
        f"Running the {config.preset} model in {folder} on {device or 'this machine'}"
    ):
        from surehand.network.storage import load_engine
    return load_engine(folder, config, device)
