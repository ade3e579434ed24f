"""What the benchmarks share: the data's place, timing, and whole-process measurements."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

Calls = Sequence[Callable[[], object]]


def data_folder(description: str | None) -> Path:
    parser = ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds tools/ and backgrounds/")
    return parser.parse_args().data


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def turn(calls: Calls) -> np.ndarray:
    """Milliseconds for each call."""
    time.sleep(0.3)  # lets the last contender's threads stop spinning
    for call in calls[-3:]:  # warms up, and uses up what a stream has worked out ahead
        call()
    return np.array([1000 * seconds(call) for call in calls])


def in_turns(contenders: dict[str, Calls], rounds: int = 3) -> dict[str, np.ndarray]:
    """Milliseconds for each call of each contender. Taking turns spreads any drift over all."""
    turns = [[turn(calls) for calls in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, map(np.concatenate, zip(*turns, strict=True)), strict=True))


def against(peer: Calls, contenders: dict[str, Calls], rounds: int) -> dict[str, np.ndarray]:
    """(2, calls) for each contender: milliseconds, and their ratio to the peer's mean.

    A shared host can halve its speed within seconds, so the peer runs before and after each turn.
    """
    turns: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
    after = turn(peer).mean()
    for name, calls in [*contenders.items()] * rounds:
        before, own, after = after, turn(calls), turn(peer).mean()
        turns[name].append(np.array([own, 2 * own / (before + after)]))
    return {name: np.hstack(each) for name, each in turns.items()}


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
