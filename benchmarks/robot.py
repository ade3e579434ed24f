"""Measures fusion over time, grasps and the recorded drive."""

import json
import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import data_folder, process
from sequences import FPS, SCRIPT, class_scores, emptied, mean_f, moving, still

import surehand
from surehand.datasets import Dataset, LabelledImage, read_dataset
from surehand.evaluation.conformal import risk_curves
from surehand.grasping.safe_region import THRESHOLDS
from surehand.visualization.tables import Table, percent

CAMERA = surehand.Intrinsics(600, 600, 320, 240)


def fusion(model: surehand.Segmenter, photos: list[LabelledImage]) -> Table:
    scores = {(kind, fused): [] for kind in {*SCRIPT, "all"} for fused in (False, True)}
    for seed, photo in enumerate(photos):
        watcher = surehand.Watcher(model)
        for number, (frame, truths) in enumerate(moving(photo, seed)):
            for fused, seen in enumerate(
                (model.segment(frame), watcher.update(frame, number / FPS).parts)
            ):
                found = class_scores(truths, seen.label_map())
                scores[SCRIPT[number], fused] += found
                scores["all", fused] += found
    rows = [
        [kind or "noise only", *(percent(mean_f(scores[kind, fused])) for fused in (False, True))]
        for kind in (*dict.fromkeys(SCRIPT), "all")
    ]
    return Table(f"Weighted F on {len(photos)} sequences", ["Frames", "Single", "Fused"], rows)


def persistence(model: surehand.Segmenter, photos: list[LabelledImage]) -> str:
    """Eight frames of a still scene, and then two with its tools painted out."""
    counts: Counter[str] = Counter()
    for seed, photo in enumerate(photos):
        watcher, tools = surehand.Watcher(model), photo.masks().any(0)
        frames = still(photo.pixels(), 8, seed) + still(emptied(photo), 2, seed)
        reports = [watcher.update(frame, number / FPS, 0.0) for number, frame in enumerate(frames)]
        first, last = reports[0], reports[7]
        counts["parts"] += len(first.tracks)
        counts["kept"] += len(set(first.tracks) & set(last.tracks))
        counts["ok"] += all(report.verdict == "ok" for report in reports[:8])
        counts["offered"] += sum(
            tools[g.point[::-1]] for report in reports[8:] for g in report.grasps
        )
        counts["remembered"] += reports[8].found_now.count(False)
    return (
        "Still scenes: {ok} of {photos} are `ok` throughout, and {kept} of {parts} parts keep "
        "their ids.\nAfter removal: {offered} grasps are offered where a tool was, and "
        "{remembered} parts are still listed in the next frame."
    ).format(photos=len(photos), **counts)


def grasps(model: surehand.Segmenter, data: Dataset) -> str:
    threshold, rng = model.calibration.threshold, np.random.default_rng(0)
    risks = risk_curves(model, data, None, model.graspable)[
        :, np.searchsorted(THRESHOLDS, threshold)
    ]
    rays = CAMERA.rays(np.indices((640, 480)).T.reshape(-1, 2)).reshape(480, 640, 3)
    hits, served, errors = [], [], []
    for photo in data.for_scoring()[1]:
        # A sloping bench, with 2 mm of noise and a fifth of its readings missing.
        true = rng.uniform(0.4, 0.9) / (rays @ [*rng.uniform(-0.3, 0.3, 2), 1])
        depth = np.round(1000 * true + rng.normal(0, 2, true.shape)) * (
            rng.random(true.shape) > 0.2
        )
        offered = model.grasps(model.segment(photo.path), None, depth.astype(np.uint16), CAMERA)
        handles = photo.masks()[photo.labels() == data.class_names.index("grasp")]
        on = np.array([handles[:, g.point[1], g.point[0]] for g in offered]).reshape(
            -1, len(handles)
        )
        hits += on.any(1).tolist()
        served += on.any(0).tolist()
        errors += [
            math.dist(g.pose.position, (rays * true[..., None])[g.point[::-1]])
            for g in offered
            if g.pose
        ]
    return (
        f"Safe region, at {threshold}: a risk of {risks.mean():.2%}, with a standard error of "
        f"{risks.std(ddof=1) / math.sqrt(len(risks)):.2%}.\n{sum(hits)} of {len(hits)} points "
        f"lie on a true handle, and {sum(served)} of {len(served)} handles get one.\n"
        f"{len(errors)} poses are off by {1000 * np.mean(errors):.2f} mm on average, and "
        f"{1000 * max(errors):.2f} mm at most."
    )


def drive(bag: Path, scratch: Path) -> str:
    from rosbags.highlevel import AnyReader

    process("watch", bag, "--out", scratch)
    records = [json.loads(line) for line in (scratch / "frames.jsonl").read_text().splitlines()]
    with AnyReader([bag]) as reader:
        odometry = reader.messages([each for each in reader.connections if each.topic == "/odom"])
        linear = [
            reader.deserialize(raw, each.msgtype).twist.twist.linear for each, _, raw in odometry
        ]
    right = sum(
        abs(record["velocity"] - math.hypot(v.x, v.y, v.z)) < 1e-6
        for record, v in zip(records, linear, strict=True)
    )
    return (
        f"The drive: {right} of {len(records)} frames have their speed. "
        f"False parts: {sum(len(r['parts']) for r in records)}, in "
        f"{sum(bool(r['parts']) for r in records)} frames. False grasps: "
        f"{sum(len(r['grasps']) for r in records)}. {dict(Counter(r['verdict'] for r in records))}"
    )


if __name__ == "__main__":
    folder, bundled = data_folder(__doc__), surehand.load()
    test = read_dataset(folder / "tools/test")
    with tempfile.TemporaryDirectory() as out:
        print(drive(folder / "drive", Path(out)), grasps(bundled, test), sep="\n\n", flush=True)
    print("", persistence(bundled, test.for_scoring()[1]), "", sep="\n", flush=True)
    print(fusion(bundled, test.for_scoring()[1]))
