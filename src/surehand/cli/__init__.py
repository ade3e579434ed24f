"""The `surehand` command. Each subcommand's module is imported only when it runs."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from surehand.cli.arguments import make_parser
from surehand.errors import SurehandError
from surehand.utils.distributed import rank

RESUMING = {"train": " Add --resume to go on.", "collect": " Repeat the command to go on."}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names the terminal cannot show
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # damage is reported once, in words
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    warnings.filterwarnings("ignore", "Image size")  # Pillow's; our own limit is lower
    log = logging.getLogger("surehand")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if rank() == 0 else logging.ERROR)
    try:
        return import_module(f"surehand.cli.{arguments.command}").run(arguments)
    except (SurehandError, OSError) as error:
        print(f"surehand: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("surehand: out of memory. Try smaller images or fewer samples.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = RESUMING.get(getattr(arguments, "step", arguments.command), "")
        print(f"\nsurehand: stopped.{advice}", file=sys.stderr)
        return 130
