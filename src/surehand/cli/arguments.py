"""The command line's options. It imports nothing heavy, so `--help` is quick."""

from argparse import ArgumentParser
from pathlib import Path

from surehand.cli import forecast_arguments, robot_arguments, training_arguments
from surehand.cli.common_arguments import (
    add_commands,
    data_options,
    exif_option,
    grasp_options,
    json_option,
    model_options,
    out_option,
    seed_option,
)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="surehand", description="Robot perception that knows when it may be wrong."
    )
    add_commands(
        parser,
        "command",
        ("demo", "draw a bench of tools, segment it and save the picture", _demo),
        ("segment", "find parts, their uncertainty and grasps in images", _segment),
        (
            "watch",
            "follow a video, camera or bag: verdicts, tracks and grasps",
            robot_arguments.watch,
        ),
        ("ros", "do the same as a ROS 2 node", robot_arguments.ros),
        (
            "forecast",
            "forecast the confidence that a detector will lose",
            forecast_arguments.forecast,
        ),
        ("train", "train a model on labelled photos", training_arguments.train),
        ("calibrate", "set how sure a pixel must be to be grasped", robot_arguments.calibrate),
        ("evaluate", "score a model, or another model's results, on labelled photos", _evaluate),
        (
            "study",
            "compare dropout sites and sample counts, as the paper does",
            training_arguments.study,
        ),
        ("benchmark", "time a model on this machine", _benchmark),
    )
    return parser


def _demo(parser: ArgumentParser) -> None:
    out_option(parser, "demo.png")
    seed_option(parser, "the bench that is drawn")


def _segment(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SOURCE", help="image files or folders")
    out_option(parser, "the pictures and results.json")
    add("--no-pictures", dest="pictures", action="store_false", help="write only results.json")
    add("--labelme", action="store_true", help="also write labelme files, to correct and train on")
    add(
        "--most-uncertain",
        action="store_true",
        help="list the images by epistemic uncertainty, the best worth labelling first",
    )
    model_options(parser)
    exif_option(parser)
    add = grasp_options(parser).add_argument
    add(
        "--depth",
        type=Path,
        metavar="FILE",
        help="one image's aligned depth: 16-bit PNG, or float TIFF",
    )
    add("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="for --depth")


def _evaluate(parser: ArgumentParser) -> None:
    data_options(parser)
    add = parser.add_argument
    add("--results", type=Path, metavar="FILE", help="score a COCO results file instead of a model")
    json_option(parser)
    add("--report", type=Path, metavar="FILE", help="also write a self-contained HTML page")
    add(
        "--edge",
        choices=("zero", "mirror"),
        default="zero",
        help="padding in weighted F (default: zero)",
    )
    model_options(parser)


def _benchmark(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="*", metavar="SOURCE", help="images (default: drawn benches)")
    add("--seconds", type=float, default=6.0, metavar="N", help="to spend in all (default: 6)")
    add("--threads", type=int, metavar="N", help="the most cores to use (default: all)")
    json_option(parser)
    model_options(parser)
