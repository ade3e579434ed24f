"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def local_rank() -> int:
    """Its place on its own machine, which is also the index of its GPU."""
    return int(os.environ.get("LOCAL_RANK", 0)) if world_size() > 1 else 0


def world_size() -> int:
    """A cluster may set WORLD_SIZE for a whole job, so it counts only beside torchrun's mark."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def gathered[T](value: T, *classes: type) -> list[T]:
    """Every process's value, by rank. Waits for them all. Name any `classes` that it holds."""
    if world_size() == 1:
        return [value]
    from surehand.utils.process_group import gather

    return gather(value, classes)
