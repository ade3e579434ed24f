"""The options of `surehand watch`, `calibrate` and `ros`."""

from argparse import REMAINDER, ArgumentParser
from pathlib import Path

from surehand.cli.common_arguments import (
    data_options,
    grasp_options,
    model_options,
    out_option,
    topic_options,
)


def watch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source", metavar="SOURCE", help="a video, a folder of frames, a bag, or a camera: 0, a URL"
    )
    out_option(parser, "frames.jsonl, video.mp4 and timeline.png")
    add("--overwrite", action="store_true", help="replace those of an earlier run")
    add("--no-video", dest="video", action="store_false", help="skip the annotated video")
    add(
        "--uncertain",
        type=int,
        default=0,
        metavar="N",
        help="save the N frames best worth labelling",
    )
    add("--fps", type=float, default=10.0, metavar="N", help="of a folder of frames (default: 10)")
    add(
        "--velocity", type=float, metavar="M/S", help="where the source has none (default: unknown)"
    )
    add("--forecaster", type=Path, metavar="FOLDER", help="one for --model (default: the bundled)")
    add(
        "--max-loss",
        type=float,
        default=0.25,
        metavar="LOSS",
        help="the forecast loss that brings `caution`, and limits the speed (default: 0.25)",
    )
    model_options(parser)
    grasp_options(parser)
    add = topic_options(parser).add_argument
    add("--depth-topic", metavar="TOPIC", help="depth that is aligned to the image, for poses")
    add("--camera-info-topic", metavar="TOPIC", help="the intrinsics that go with it")


def calibrate(parser: ArgumentParser) -> None:
    data_options(parser)
    add = parser.add_argument
    add(
        "--risk",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="of a safe region that may lie outside its part, on average (default: 0.05)",
    )
    add("--graspable", nargs="+", metavar="CLASS", help="default: those named like grasp or handle")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="default: calibration.json in the --model folder, or else here",
    )
    model_options(parser, seeded=False)


def ros(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ros-args",
        nargs=REMAINDER,
        default=[],
        help="parameters and remappings, such as -p image_topic:=/camera/image_raw",
    )
