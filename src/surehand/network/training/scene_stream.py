"""The endless stream of augmented scenes that training eats."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from surehand.datasets.augmentation import Augmenter, MaskedImage, masked_image
from surehand.errors import SurehandError

# Until this share of the budget, scenes have this share of the input size. Small ones are cheap.
GROWTH = ((0.3, 0.72), (0.65, 0.86), (float("inf"), 1.0))
SMALLEST_GROWN = 256  # pixels; below this, shrinking loses thin parts

Request = tuple[int, tuple[int, int]]  # batch number, and the (height, width) of its scenes


@dataclass(frozen=True)
class Scenes:
    files: list[str]  # the photos that they are built on
    layers: list[MaskedImage]


class SceneSource(Dataset[Scenes | SurehandError]):
    """Batch n depends only on the seed and n, so a resumed run goes on where it stopped."""

    def __init__(self, augmenter: Augmenter, batch_size: int, seed: int, plain_size: int | None):
        """With a `plain_size`, photos are only scaled to that longer side, and not augmented."""
        self.augmenter, self.batch_size, self.seed = augmenter, batch_size, seed
        self.plain_size = plain_size

    def __getitem__(self, request: Request) -> Scenes | SurehandError:
        number, size = request
        photos, rng = self.augmenter.photos, np.random.default_rng([self.seed, 0, number])
        chosen = []
        for position in range(number * self.batch_size, (number + 1) * self.batch_size):
            epoch, place = divmod(position, len(photos))
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(photos))
            chosen.append(photos[order[place]])
        try:
            if self.plain_size:
                layers = [masked_image(photo, self.plain_size) for photo in chosen]
            else:
                layers = [self.augmenter.scene(photo, size, rng) for photo in chosen]
        except SurehandError as error:
            return error  # raised in a worker, it would reach the user inside a traceback
        return Scenes([photo.path.name for photo in chosen], layers)


def scene_size(input_size: int, progress: float) -> tuple[int, int]:
    """A 4:3 (height, width) in multiples of 32."""
    share = next(share for until, share in GROWTH if progress < until)
    width = max(share * input_size, min(input_size, SMALLEST_GROWN))
    return 32 * round(0.75 * width / 32), 32 * round(width / 32)


def stream(
    source: SceneSource, numbers: Iterator[int], size: Callable[[], tuple[int, int]], workers: int
) -> Iterator[Scenes]:
    loader = DataLoader(
        source,
        batch_size=None,
        sampler=((number, size()) for number in numbers),
        num_workers=workers,
        worker_init_fn=_start_worker,
        generator=torch.Generator(),
    )
    for scenes in loader:
        if isinstance(scenes, SurehandError):
            raise scenes
        yield scenes


def _start_worker(_worker: int) -> None:
    cv2.setNumThreads(0)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """After a kill, a worker would otherwise wait forever to hand over its last batch."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
