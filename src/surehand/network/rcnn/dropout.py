"""Dropout that can be sampled while the rest of a network stays in inference mode."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

Draws = Sequence[tuple[torch.Generator, int | None]]

_draws: ContextVar[Draws] = ContextVar("draws", default=())


@contextmanager
def sampling(draws: Draws) -> Iterator[None]:
    """Turns dropout on for this thread.

    Each (generator, rows) is one sample, which owns the next `rows` rows of each batch, or all
    of them for None. So a sample's noise does not depend on which others share its batch.
    """
    token = _draws.set(draws)
    try:
        yield
    finally:
        _draws.reset(token)


class SampledDropout(nn.Module):
    """Element-wise inverted dropout: on in training, and inside `sampling`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        draws = _draws.get()
        if not self.rate or not draws:
            return nn.functional.dropout(values, self.rate, self.training)
        # Channels go last in the noise, as they do in memory when sampling.
        noise, start = torch.empty(values.movedim(1, -1).shape, device=values.device), 0
        for generator, rows in draws:
            end = len(values) if rows is None else start + rows
            noise[start:end].uniform_(generator=generator)
            start = end
        return values * noise.ge_(self.rate).div_(1 - self.rate).movedim(-1, 1).to(values.dtype)
