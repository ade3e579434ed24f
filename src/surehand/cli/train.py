"""`surehand train`."""

import logging
from argparse import Namespace
from dataclasses import fields

from surehand.datasets import read_dataset
from surehand.errors import needs_extra
from surehand.training_plan import TrainingOptions

log = logging.getLogger(__name__)


def training_options(arguments: Namespace) -> TrainingOptions:
    names = {field.name for field in fields(TrainingOptions)}
    return TrainingOptions(**{k: value for k, value in vars(arguments).items() if k in names})


def run(arguments: Namespace) -> int:
    options = training_options(arguments)
    data = read_dataset(arguments.data, exif=not arguments.ignore_exif)
    with needs_extra("Training"):
        from surehand.network.training import train
    train(data, arguments.out, options, arguments.resume, arguments.overwrite)
    log.info("Done. Try it with: surehand segment PHOTO --model %s", arguments.out)
    return 0
