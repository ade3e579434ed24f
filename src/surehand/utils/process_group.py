"""Devices, and the process group under torchrun."""

import atexit
import io
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from surehand.utils.distributed import local_rank


def own_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", local_rank())
    return torch.device("cpu")


def join() -> None:
    if not distributed.is_initialized():
        device = own_device()
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # Long, because the others wait while the first process validates or exports.
        patience = timedelta(hours=2)
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=patience
        )
        atexit.register(distributed.destroy_process_group)


def gather[T](value: T, classes: Sequence[type]) -> list[T]:
    """Unlike torch's `all_gather_object`, this unpickles only plain data, arrays and `classes`."""
    join()
    device, file = own_device(), io.BytesIO()
    torch.save(value, file)
    own = torch.frombuffer(file.getbuffer(), dtype=torch.uint8).to(device)
    lengths = [int(each) for each in _all_gather(torch.tensor([len(own)], device=device))]
    padded = _all_gather(torch.nn.functional.pad(own, (0, max(lengths) - len(own))))
    files = (
        io.BytesIO(each[:n].cpu().numpy().data) for each, n in zip(padded, lengths, strict=True)
    )
    array_parts: list[Any] = [
        np.zeros(0).__reduce__()[0],
        np.ndarray,
        np.dtype,
        type(np.dtype(float)),
    ]
    with torch.serialization.safe_globals([*array_parts, *classes]):
        return [torch.load(each, weights_only=True) for each in files]


def _all_gather(own: Tensor) -> list[Tensor]:
    everyones = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(everyones, own)
    return everyones
