"""`surehand study`."""

import logging
from argparse import Namespace

from surehand.cli.train import training_options
from surehand.datasets import read_dataset
from surehand.study.experiment import run_study
from surehand.utils.distributed import rank

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    options = training_options(arguments)
    data = read_dataset(arguments.data, exif=not arguments.ignore_exif)
    tables = run_study(
        data,
        arguments.out,
        options,
        arguments.sites,
        arguments.rates,
        arguments.seeds,
        arguments.samples,
    )
    if rank() == 0:
        print(*tables, sep="\n\n")
    log.info("Wrote %s", arguments.out / "report.html")
    return 0
