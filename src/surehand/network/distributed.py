"""Devices, and the process group under torchrun."""

import atexit
import os
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

T = TypeVar("T")


def own_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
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


def gather(value: T) -> list[T]:
    join()
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
