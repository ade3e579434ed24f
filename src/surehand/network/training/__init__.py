"""Training a network on labelled photos. torch is imported only once training starts."""

import os
from pathlib import Path

from surehand.datasets import Dataset, read_dataset
from surehand.errors import needs_extra
from surehand.training_plan import TrainingOptions


def train(
    data: Dataset | str | os.PathLike[str],
    out: str | os.PathLike[str],
    options: TrainingOptions | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """Trains a model, and writes the folder that `load` opens. It needs the `train` extra.

    Args:
        data: Labelled photos: a folder in any format that `read_dataset` knows, or its result.
        out: The model folder to write.
        options: The network, its starting weights and the budget.
        resume: Go on from the last checkpoint, if there is one.
        overwrite: Replace the model at `out` once the new one is done.
    """
    data = data if isinstance(data, Dataset) else read_dataset(data)
    with needs_extra("Training"):
        from surehand.network.training import loop
    loop.train(data, Path(out), options or TrainingOptions(), resume, overwrite)
