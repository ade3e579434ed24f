"""Options that several commands share."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

Command = tuple[str, str, Callable[[ArgumentParser], None]]  # name, summary, and its options


def add_commands(parser: ArgumentParser, dest: str, *commands: Command) -> None:
    choices = parser.add_subparsers(dest=dest, required=True, metavar=dest.upper())
    for name, summary, add_options in commands:
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(choices.add_parser(name, help=summary, description=description))


def model_options(parser: ArgumentParser, seeded: bool = True) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        metavar="M",
        help="a model folder or Hugging Face Hub id; repeat it for an ensemble "
        "(default: the bundled hand-tool model)",
    )
    add(
        "--samples",
        type=int,
        metavar="N",
        help="Monte Carlo samples; 1 turns dropout off (default: 24)",
    )
    if seeded:
        seed_option(parser, "the dropout noise")


def seed_option(parser: ArgumentParser, subject: str) -> None:
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help=f"of {subject} (default: 0)"
    )


def json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead")


def out_option(parser: ArgumentParser, contents: str) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help=f"for {contents} (default: out)",
    )


def exif_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-exif", action="store_true", help="do not turn photos as their EXIF tags say"
    )


def data_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a COCO, YOLO-seg, labelme, IIT-AFF or UMD folder"
    )
    exif_option(parser)


def grasp_options(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("grasps")
    add = group.add_argument
    add("--calibration", type=Path, metavar="FILE", help="from `calibrate` (default: the model's)")
    add("--working", metavar="CLASS", help="only handles that are joined to this, such as pound")
    add("--max-width", type=float, metavar="METRES", help="the gripper's opening; it needs depth")
    add("--max-width-pixels", type=float, metavar="N", help="the same, without depth")
    add("--min-certainty", type=float, default=0.9, metavar="P", help="at the point (default: 0.9)")
    corners = ("X1", "Y1", "X2", "Y2")
    add("--workspace", type=float, nargs=4, metavar=corners, help="the pixels within reach")
    return group


def topic_options(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group(
        "topics of a bag", "Each is found by its type, if it is the only one."
    )
    add = group.add_argument
    add("--image-topic", metavar="TOPIC", help="the camera's Image or CompressedImage")
    add("--velocity-topic", metavar="TOPIC", help="Odometry, TwistStamped or Twist")
    return group
