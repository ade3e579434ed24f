"""An ONNX file as a function of arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import onnxruntime

from surehand.errors import SurehandError
from surehand.utils.formats import damaged

Provider = str | tuple[str, dict[str, Any]]  # as ONNX Runtime takes it
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def providers_for(gpu: int | None) -> list[Provider]:
    """The providers that run on a GPU with this index, if this build can, and else on the CPU."""
    if gpu is None or CUDA not in onnxruntime.get_available_providers():
        return [CPU]
    # An exhaustive search of cuDNN's algorithms would be repeated for each number of candidates.
    return [(CUDA, {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC"}), CPU]


class OnnxGraph:
    def __init__(
        self, path: Path, threads: int | None = None, providers: Sequence[Provider] = (CPU,)
    ) -> None:
        names = {each if isinstance(each, str) else each[0] for each in providers}
        if absent := names - set(available := onnxruntime.get_available_providers()):
            raise SurehandError(
                f"This ONNX Runtime has no {min(absent)}. `providers` can name {available}."
            )
        if CUDA in names:
            onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # A plan for each number of candidates would make memory grow, and is no faster.
        options.enable_mem_pattern = False
        # Each graph has its own threads. Left spinning, they would take cores from the next step.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(path, options, list(providers))
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise damaged(path, error) from error
        self.device = "cuda" if CUDA in self.session.get_providers() else "cpu"
        self.inputs = [argument.name for argument in self.session.get_inputs()]
        self.cores = threads or cv2.getNumberOfCPUs()
        self._arguments = path, threads, providers

    def shared(self, ways: int) -> OnnxGraph:
        """A copy that so many threads may call at once, within this one's cores."""
        path, _, providers = self._arguments
        return OnnxGraph(path, max(self.cores // ways, 1), providers)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as one sent to a worker process, opens the file again."""
        return OnnxGraph, self._arguments

    def __call__(self, *arrays: Any) -> list[Any]:
        return self.session.run(None, dict(zip(self.inputs, arrays, strict=True)))
