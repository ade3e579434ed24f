"""The forecaster folder: `forecaster.json`, and its arrays in `arrays.safetensors`."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from surehand.files import digest, read_bytes, replace_folder, write_json
from surehand.forecast.forecaster import Forecaster, Predictor
from surehand.forecast.regressors import Calibration, Forest, Network, Regressor
from surehand.stored import BUNDLED, Format, damaged

FORMAT = Format("forecaster", "forecaster.json", version=1, made_by="surehand forecast fit")
ARRAYS_FILE, REPORT_FILE = "arrays.safetensors", "report.html"
MOST_BYTES = 1_000_000_000
BUNDLED_FORECASTER = BUNDLED / "forecaster"


def save_forecaster(
    forecaster: Forecaster,
    folder: str | os.PathLike[str],
    overwrite: bool = False,
    write_report: Callable[[Path], None] | None = None,
) -> None:
    """Writes the folder whole, or not at all."""
    out = Path(folder).resolve()
    FORMAT.check_writable(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        _write(forecaster, draft)
        if write_report:
            write_report(draft / REPORT_FILE)
        replace_folder(draft, out, outdated=[REPORT_FILE])


def _write(forecaster: Forecaster, folder: Path) -> None:
    arrays: dict[str, Any] = {}

    def put(prefix: str, part: object) -> None:
        for name, value in vars(part).items():
            if isinstance(value, np.ndarray):
                arrays[f"{prefix}.{name}"] = np.ascontiguousarray(value)
            elif isinstance(value, Forest | Network | Regressor | Calibration):
                put(f"{prefix}.{name}", value)

    for number, predictor in enumerate(forecaster.predictors):
        put(str(number), predictor)
    if forecaster.speed_effect:
        put("speed", forecaster.speed_effect)
    (folder / ARRAYS_FILE).write_bytes(save(arrays))
    description = {
        "detector": forecaster.detector,
        "inputs": [predictor.regressor.names for predictor in forecaster.predictors],
        "speed_inputs": forecaster.speed_effect.names if forecaster.speed_effect else None,
        "ranges": forecaster.ranges,
        "arrays": digest([folder / ARRAYS_FILE]),
        "training": forecaster.training,
    }
    write_json(folder / FORMAT.file, FORMAT.header | description)


def load_forecaster(folder: str | os.PathLike[str] | None = None) -> Forecaster:
    """Loads a forecaster folder, or the bundled forecaster for the bundled model."""
    folder = BUNDLED_FORECASTER if folder is None else Path(folder)
    stored, path = FORMAT.read(folder), folder / ARRAYS_FILE
    content = read_bytes(path, MOST_BYTES)
    if digest([path]) != stored.get("arrays"):
        raise damaged(path, ValueError(f"it is not the file that {FORMAT.file} describes"))
    arrays = load(content)

    def part(kind: type[Any], prefix: str) -> Any:
        keys = [f"{prefix}.{field.name}" for field in fields(kind)]
        return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

    def regressor(prefix: str, names: list[str]) -> Regressor:
        scaling, target = arrays[f"{prefix}.scaling"], arrays[f"{prefix}.target"]
        if scaling.shape != (4, len(names)) or not {*names} <= {*stored["ranges"], "proposed"}:
            raise ValueError("its inputs do not match its arrays")
        forest, network = part(Forest, f"{prefix}.forest"), part(Network, f"{prefix}.network")
        return Regressor(tuple(names), scaling, target, forest, network)

    try:
        return Forecaster(
            tuple(
                Predictor(regressor(f"{n}.regressor", names), part(Calibration, f"{n}.calibration"))
                for n, names in enumerate(stored["inputs"])
            ),
            regressor("speed", stored["speed_inputs"]) if stored["speed_inputs"] else None,
            {name: (float(low), float(high)) for name, (low, high) in stored["ranges"].items()},
            stored["detector"],
            stored["training"],
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder / FORMAT.file, error) from error
