"""`surehand watch`."""

import itertools
from collections import Counter
from pathlib import Path

import surehand
from surehand.cli.options import (
    ANY_GRASP,
    GraspOptions,
    Models,
    Samples,
    Seed,
    Topic,
)
from surehand.cli.signals import interruptions
from surehand.cli.terminal import show
from surehand.errors import SurehandError


def watch(
    source: str,
    /,
    *,
    out: Path = Path("out"),
    overwrite: bool = False,
    no_video: bool = False,
    no_segment: bool = False,
    uncertain: int = 0,
    fps: float = 10.0,
    velocity: float | None = None,
    forecaster: Path | None = None,
    max_loss: float = 0.25,
    model: Models = None,
    samples: Samples = None,
    seed: Seed = 0,
    grasp: GraspOptions = ANY_GRASP,
    image_topic: Topic = None,
    velocity_topic: Topic = None,
    depth_topic: Topic = None,
    camera_info_topic: Topic = None,
) -> int:
    """Follow a video, camera or bag: verdicts, tracks and grasps.

    Args:
        source: A video, a folder of frames, a bag, or a camera's number or URL.
        out: The folder for frames.jsonl, video.mp4 and timeline.png.
        overwrite: Replace the files of an earlier run.
        no_video: Skip the annotated video.
        no_segment: Give only the verdict and the speed advice, without parts or grasps.
        uncertain: Save this many frames that are best worth labelling.
        fps: The frame rate of a folder of frames.
        velocity: The camera's speed in m/s, where the source has none.
        forecaster: The folder of a forecaster. The default is the model's own. With one that
            was fitted for another detector, nothing is segmented.
        max_loss: The forecast loss that brings caution, and limits the speed.
        image_topic: The camera's Image or CompressedImage.
        velocity_topic: Odometry, TwistStamped or Twist.
        depth_topic: Depth that is aligned to the image, for poses.
        camera_info_topic: The intrinsics that go with it.
    """
    from tqdm import tqdm

    from surehand.streaming.recorder import Recorder

    recorder = Recorder(source, out, not no_video, uncertain, overwrite)
    watcher = surehand.Watcher(
        surehand.load(model, calibration=grasp.calibration) if model or grasp.calibration else None,
        forecaster,
        grasp.rules(has_depth=bool(depth_topic)),
        max_loss,
        samples,
        seed,
        segment=not no_segment,
        depth_scale=grasp.depth_scale,
    )
    if watcher.model is None and (uncertain or depth_topic or grasp != ANY_GRASP):
        raise SurehandError(
            "Nothing is segmented in this run, so leave out --uncertain, --depth-topic and the "
            "options for grasps."
        )
    topics = surehand.Topics(image_topic, velocity_topic, depth_topic, camera_info_topic)
    verdicts = Counter[str]()
    with interruptions() as stops, recorder, surehand.open_source(source, topics, fps) as stream:
        frames = tqdm(stream, "Watching", stream.count, unit="frame", delay=1, mininterval=1)
        wanted = itertools.takewhile(lambda _: not stops, frames)
        for frame, report in watcher.watch(wanted, velocity):
            recorder.add(report, frame)
            verdicts[report.verdict] += 1
    if not verdicts and not stops:
        raise SurehandError(f"{source} has no frame that can be read.")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    show(f"{'Stopped after ' * bool(stops)}{recorder.count} frames: {counts}. See {out}")
    return 130 if stops and stream.count is not None else 0
