"""The options of `surehand train` and `surehand study`."""

from argparse import ArgumentParser
from pathlib import Path

from surehand.cli.common_arguments import data_options, seed_option
from surehand.inference.presets import DROPOUT_SITES, PRESETS


def _training(parser: ArgumentParser, preset: str) -> None:
    data_options(parser)
    add = parser.add_argument_group("network").add_argument
    add("--preset", choices=PRESETS, help=f"default: {preset}, or that of the --init model")
    add(
        "--init",
        metavar="START",
        help="imagenet, coco, bundled, random, a weights file or a model folder",
    )
    add("--backbone", metavar="NAME", help="a timm model to use instead of the preset's")
    add(
        "--input-size", type=int, metavar="PIXELS", help="the longer side that images are scaled to"
    )
    add("--narrow", action="store_true", help="small heads for r50 and rx101, to train on a CPU")
    add = parser.add_argument_group("training").add_argument
    add("--minutes", type=float, metavar="N", help="the time to train a model for")
    add(
        "--epochs", type=float, metavar="N", help="the passes over the data (default: the preset's)"
    )
    add(
        "--backgrounds",
        metavar="DIR",
        help="photos without parts: pasted onto, and used as negatives",
    )
    add("--batch-size", type=int, metavar="N", help="images per step in each process")
    add("--learning-rate", type=float, metavar="RATE", help="the peak rate")
    add(
        "--recipe",
        choices=("paper", "quick"),
        help="default: paper from a trained detector's weights file or COCO, else quick",
    )


def train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    add("--resume", action="store_true", help="go on from the last checkpoint, if there is one")
    add(
        "--overwrite",
        action="store_true",
        help="replace the model at --out once the new one is done",
    )
    add("--dropout", choices=DROPOUT_SITES, help="the sites (default: fc-m for live, else enc-fc)")
    add("--dropout-rate", type=float, metavar="RATE", help="default: 0.3 for live, else 0.5")
    add(
        "--validation",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="photos to hold out if the data has no validation split (default: 0.1)",
    )
    seed_option(parser, "the weights and augmentation")
    _training(parser, "live")


def study(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for models, tables and pictures; a rerun goes on from what is there",
    )
    add(
        "--dropout",
        dest="sites",
        nargs="+",
        choices=DROPOUT_SITES,
        metavar="SITES",
        help=f"any of {', '.join(DROPOUT_SITES)} (default: all)",
    )
    add(
        "--rates",
        type=float,
        nargs="+",
        metavar="RATE",
        help="dropout rates to try (default: the preset's)",
    )
    add(
        "--seeds",
        type=int,
        nargs="+",
        default=[0],
        metavar="N",
        help="train once with each (default: 0)",
    )
    add(
        "--samples",
        type=int,
        default=24,
        metavar="N",
        help="the most Monte Carlo samples (default: 24)",
    )
    _training(parser, "r50")
