"""The options of `surehand forecast`."""

from argparse import ArgumentParser
from pathlib import Path

from surehand.cli.common_arguments import add_commands, json_option, seed_option, topic_options


def forecast(parser: ArgumentParser) -> None:
    add_commands(
        parser,
        "step",
        ("collect", "run a detector on degraded photos or recorded trials, for a table", _collect),
        ("fit", "fit and validate a forecaster on such a table", _fit),
        ("predict", "forecast the confidence that a detector will lose on images", _predict),
    )


def _collect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        type=Path,
        nargs="+",
        metavar="SOURCE",
        help="clean photos; or folders of frames with a CSV log; or ROS bags",
    )
    add("--out", type=Path, required=True, metavar="TABLE.csv", help="a rerun goes on from a stop")
    add("--overwrite", action="store_true", help="replace the table once the new one is done")
    add = parser.add_argument_group("detector").add_argument
    add(
        "--detector",
        metavar="D",
        help="a surehand model folder, a Hugging Face object detector, ssdlite, module:function "
        "or file.py:function (default: the bundled model)",
    )
    add("--weights", type=Path, metavar="FILE", help="your own weights for ssdlite")
    add("--target", metavar="CLASS", help="the class that matters (default: any)")
    add = parser.add_argument_group("photos").add_argument
    add("--track", action="store_true", help="simulate the paper's 2 m approaches to a sign")
    add(
        "--scenes",
        type=int,
        metavar="N",
        help="settings to try, each at 3 speeds (default: 8 for each photo, or 24 for the track)",
    )
    add("--backgrounds", type=Path, metavar="DIR", help="for clutter (default: the other photos)")
    add("--max-speed", type=float, default=2.0, metavar="M/S", help="default: 2")
    seed_option(parser, "the simulation")
    add = parser.add_argument_group("recorded trials").add_argument
    add("--wheel-diameter", type=float, metavar="METRES", help="to turn encoder pulses into speed")
    add("--pulses-per-revolution", type=float, metavar="N", help="of the wheel encoder")
    add(
        "--control",
        dest="controls",
        type=Path,
        action="append",
        default=[],
        metavar="BAG",
        help="a bag that is a control trial; repeat it for more",
    )
    topic_options(parser)


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE.csv", help="from `collect`, or with the same columns")
    add("--out", type=Path, required=True, metavar="FORECASTER", help="the folder to write")
    add("--overwrite", action="store_true", help="replace the forecaster at --out")
    add(
        "--protocol",
        choices=("trials", "paper"),
        default="trials",
        help="`paper` adds its 200 random splits to the validation on held-out trials",
    )
    seed_option(parser, "the folds and models")
    json_option(parser)


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", type=Path, nargs="+", metavar="SOURCE", help="image files or folders")
    add(
        "--forecaster",
        "--model",
        type=Path,
        metavar="FOLDER",
        help="default: the bundled one, for the bundled model",
    )
    add("--velocity", type=float, metavar="M/S", help="the camera's speed (default: unknown)")
    add("--angular-velocity", type=float, metavar="RAD/S", help="its turning (default: unknown)")
    json_option(parser)
