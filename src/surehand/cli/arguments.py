"""The command line's options. It imports nothing heavy, so `--help` is quick."""

from argparse import ArgumentParser
from pathlib import Path

from surehand.presets import DROPOUT_SITES, PRESETS


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="surehand", description="Robot perception that knows when it may be wrong."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in (
        ("demo", "draw a bench of tools, segment it and save the picture", _demo),
        ("segment", "find parts and their uncertainty in images", _segment),
        ("train", "train a model on labelled photos", _train),
        ("evaluate", "score a model, or another model's results, on labelled photos", _evaluate),
        ("study", "compare dropout sites and sample counts, as the paper does", _study),
    ):
        add_options(commands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))
    return parser


def _demo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("out"), metavar="DIR", help="for demo.png (default: out)")
    add("--seed", type=int, default=0, metavar="N", help="another seed draws another bench")


def _sampling(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        metavar="M",
        help="a model folder; repeat it for an ensemble (default: the bundled hand-tool model)",
    )
    add(
        "--samples",
        type=int,
        metavar="N",
        help="Monte Carlo samples; 1 turns dropout off (default: 24)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the dropout noise (default: 0)")
    _exif(parser)


def _exif(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-exif", action="store_true", help="do not turn photos as their EXIF tags say"
    )


def _data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a COCO, YOLO-seg, labelme, IIT-AFF or UMD folder"
    )


def _segment(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SOURCE", help="image files or folders")
    add(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help="for the pictures and results.json (default: out)",
    )
    add("--labelme", action="store_true", help="also write labelme files, to correct and train on")
    _sampling(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _data(parser)
    add = parser.add_argument
    add("--results", type=Path, metavar="FILE", help="score a COCO results file instead of a model")
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("--report", type=Path, metavar="FILE", help="also write a self-contained HTML page")
    add(
        "--edge",
        choices=("zero", "mirror"),
        default="zero",
        help="padding in weighted F (default: zero)",
    )
    _sampling(parser)


def _training(parser: ArgumentParser, preset: str) -> None:
    _data(parser)
    _exif(parser)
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


def _train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    add("--resume", action="store_true", help="go on from the last checkpoint, if there is one")
    add(
        "--overwrite",
        action="store_true",
        help="replace the model at --out once the new one is done",
    )
    add("--dropout", choices=DROPOUT_SITES, help="the sites (default: fc-m for live, else enc-fc)")
    add("--dropout-rate", type=float, metavar="RATE", help="default: 0.2 for live, else 0.5")
    add(
        "--validation",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="photos to hold out if the data has no validation split (default: 0.1)",
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="of the weights and augmentation (default: 0)",
    )
    _training(parser, "live")


def _study(parser: ArgumentParser) -> None:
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
