"""An ONNX file as a function of arrays."""

from pathlib import Path
from typing import Any

import onnxruntime

from surehand.utils.formats import damaged

PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")  # the first that works is used


class OnnxGraph:
    def __init__(self, path: Path, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # Each graph has its own threads. Left spinning, they would take cores from the next step.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise damaged(path, error) from error
        self.device = "cuda" if self.session.get_providers()[0] == PROVIDERS[0] else "cpu"
        self.inputs = [argument.name for argument in self.session.get_inputs()]

    def __call__(self, *arrays: Any) -> list[Any]:
        return self.session.run(None, dict(zip(self.inputs, arrays, strict=True)))
