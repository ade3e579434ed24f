"""What the benchmarks share: the data's place, timing, and whole-process measurements."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np


def data_folder(description: str | None) -> Path:
    parser = ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds tools/ and backgrounds/")
    return parser.parse_args().data


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(
    contenders: dict[str, Sequence[Callable[[], object]]], rounds: int = 3
) -> dict[str, np.ndarray]:
    """Milliseconds for each call of each contender. Taking turns spreads any drift over all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, calls in contenders.items():
            time.sleep(0.3)  # lets the last contender's threads stop spinning
            calls[0]()
            times[name] += [1000 * seconds(call) for call in calls]
    return {name: np.array(values) for name, values in times.items()}


def process(*arguments: object) -> tuple[float, float, str]:
    """Wall seconds, peak megabytes and output of one `surehand` command (Linux)."""
    # A small go-between starts it, since a child's peak would otherwise begin at this process's.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        launcher,
        sys.executable,
        "-m",
        "surehand",
        *map(str, arguments),
    ]
    output, _, figures = subprocess.check_output(command, text=True).rstrip().rpartition("\n")
    wall, kibibytes = map(float, figures.split())
    return wall, kibibytes * 1024 / 1e6, output


def cores() -> int:
    return len(os.sched_getaffinity(0))
