"""Training a network on labelled photos. torch is imported only once training starts."""

import os
from collections.abc import Sequence
from pathlib import Path

from surehand.datasets import Dataset, read_dataset
from surehand.errors import needs_extra
from surehand.training_plan import TrainingOptions
from surehand.utils.arguments import checks_arguments

Source = Dataset | str | os.PathLike[str]


@checks_arguments
def train(
    data: Source | Sequence[Source],
    out: str | os.PathLike[str],
    options: TrainingOptions | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """Trains a model, and writes the folder that `load` opens. It needs the `train` extra.

    Args:
        data: Labelled photos: a folder in any format that `read_dataset` knows, or its result.
            Several are joined by class name. A class that one of them never labels is not taken
            for background in its photos.
        out: The model folder to write.
        options: The network, its starting weights and the budget.
        resume: Go on from the last checkpoint, if there is one.
        overwrite: Replace the model at `out` once the new one is done.
    """
    several = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    sets = [each if isinstance(each, Dataset) else read_dataset(each) for each in several]
    with needs_extra("Training"):
        from surehand.network.training import loop
    loop.train(sets, Path(out), options or TrainingOptions(), resume, overwrite)
