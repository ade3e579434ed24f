"""The `surehand` command: a function for each subcommand, whose signature is its options.

The functions import the library only when they run, so that `--help` is quick.
"""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

import surehand
from surehand.cli import (
    benchmark,
    calibrate,
    demo,
    evaluate,
    forecast,
    ros,
    segment,
    study,
    teach,
    train,
    watch,
)
from surehand.cli.terminal import HelpFormatter, PrintableFormatter, printable, with_flags
from surehand.errors import SurehandError
from surehand.utils.distributed import rank

COMMANDS: tuple[Any, ...] = (
    demo.demo,
    segment.segment,
    watch.watch,
    ros.ros,
    forecast.app,
    teach.teach,
    train.train,
    calibrate.calibrate,
    evaluate.evaluate,
    study.study,
    benchmark.benchmark,
)
REPEAT = " Repeat the command to go on."
RESUMING = {"train": " Add --resume to go on.", "collect": REPEAT, "teach": REPEAT}

app = App(
    "surehand",
    help="Robot perception that knows when it may be wrong.",
    version=surehand.__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",  # Markdown takes 0.1 s to import
    help_formatter=HelpFormatter(),
)
for place, command in enumerate(COMMANDS):
    app.command(command)
    app[command.name[0] if isinstance(command, App) else command.__name__].sort_key = place


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns the exit status: 1 for a failure, and 2 for wrong usage."""
    tokens = sys.argv[1:] if argv is None else list(argv)
    try:
        run, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        print(printable(f"surehand: {error}\nAdd --help to see the options."), file=sys.stderr)
        return 2
    _set_up_output()
    try:
        return run(*bound.args, **bound.kwargs) or 0
    except (SurehandError, OSError) as error:
        options = app.parse_commands(tokens)[1][-1].assemble_argument_collection()
        flags = {name for option in options for name in option.names}
        logging.getLogger("surehand").error("surehand: %s", with_flags(str(error), flags))
        return 1
    except MemoryError:
        print("surehand: out of memory. Try smaller images or fewer samples.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nsurehand: stopped.{RESUMING.get(run.__name__, '')}", file=sys.stderr)
        return 130


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names the terminal cannot show
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # damage is reported once, in words
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    warnings.filterwarnings("ignore", "Image size")  # Pillow's; our own limit is lower
    log, handler = logging.getLogger("surehand"), logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO if rank() == 0 else logging.ERROR)
