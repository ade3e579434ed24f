"""Choosing the GPU kernels for passes whose input keeps changing its size."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_SWITCHING = threading.Lock()  # cuDNN has one switch for the whole process


@contextmanager
def any_size_kernels(device: torch.device) -> Iterator[None]:
    """Uses the plain convolutions, since cuDNN prepares anew for each size of image."""
    if device.type != "cuda":
        yield
        return
    with _SWITCHING, torch.backends.cudnn.flags(enabled=False):
        yield
