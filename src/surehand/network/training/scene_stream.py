"""The endless stream of augmented scenes that training eats."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from surehand.datasets.augmentation import Augmenter
from surehand.datasets.masked_images import masked_image
from surehand.errors import SurehandError
from surehand.inference.config import ModelConfig
from surehand.network.batches import Batch
from surehand.network.designs import batch_for
from surehand.utils.distributed import world_size

# Scenes are crops, with this share of the input size. Every other step they are whole frames.
CROP_SHARE, WHOLE_EVERY = 0.64, 2
MIN_CROP = 256  # pixels; below this, large objects would never be seen whole


@dataclass(frozen=True)
class Scenes:
    files: list[str]  # the photos that they are built on
    batch: Batch


class SceneSource(Dataset[Scenes | SurehandError]):
    """Batch n depends only on the seed and n, so a resumed run goes on where it stopped."""

    def __init__(
        self,
        config: ModelConfig,
        augmenter: Augmenter,
        batch_size: int,
        seed: int,
        plain_size: int | None,
        easy_steps: int = 0,
    ):
        """With a `plain_size`, photos are only scaled to that longer side, and not augmented.

        Scenes grow harder over the first `easy_steps`.
        """
        self.augmenter, self.batch_size, self.seed = augmenter, batch_size, seed
        self.config, self.plain_size, self.easy_steps = config, plain_size, easy_steps

    def __getitem__(self, number: int) -> Scenes | SurehandError:
        size = scene_size(self.augmenter.input_size, number // world_size())
        difficulty = min((number // world_size() + 1) / (self.easy_steps + 1), 1)
        photos, rng = self.augmenter.photos, np.random.default_rng([self.seed, 0, number])
        chosen = []
        for position in range(number * self.batch_size, (number + 1) * self.batch_size):
            epoch, place = divmod(position, len(photos))
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(photos))
            chosen.append(photos[order[place]])
        try:
            if self.plain_size:
                images = [masked_image(photo, self.plain_size) for photo in chosen]
            else:
                images = [self.augmenter.scene(photo, size, rng, difficulty) for photo in chosen]
        except SurehandError as error:
            return error  # raised in a worker, it would reach the user inside a traceback
        return Scenes([photo.path.name for photo in chosen], batch_for(self.config, images))


def scene_size(input_size: int, number: int) -> tuple[int, int]:
    """The (height, width) of batch `number`, in multiples of 32."""
    if number % WHOLE_EVERY == 0 or input_size <= MIN_CROP:
        return 32 * round(0.72 * input_size / 32), 32 * round(input_size / 32)
    side = max(CROP_SHARE * input_size, MIN_CROP)
    return 32 * round(0.88 * side / 32), 32 * round(side / 32)


def stream(source: SceneSource, numbers: Iterator[int], workers: int) -> Iterator[Scenes]:
    # Else each worker of each run would spend seconds on importing torch.
    multiprocessing.set_forkserver_preload(["__main__", __name__])
    loader = DataLoader(
        source,
        batch_size=None,
        sampler=numbers,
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
