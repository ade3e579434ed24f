"""Times weighted F against pysodmetrics, and checks that evaluation's memory stays flat."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import data_folder, in_turns, process
from py_sod_metrics import WeightedFmeasure

import surehand
from surehand.datasets import read_dataset
from surehand.metrics import weighted_f
from surehand.visualization.tables import Table

folder, model = data_folder(__doc__) / "tools/test", surehand.load()
pairs = []  # each class of each photo, as evaluation scores them
for photo in read_dataset(folder).for_scoring()[1]:
    label_map, masks, labels = model.segment(photo.path).label_map(), photo.masks(), photo.labels()
    pairs += [(masks[labels == k].any(0), (label_map == k).astype(float)) for k in set(labels)]
peer = WeightedFmeasure(beta=1)
assert np.allclose([weighted_f(*pair) for pair in pairs], [peer.cal_wfm(p, t) for t, p in pairs])
times = in_turns(
    {
        "surehand": [partial(weighted_f, truth, predicted) for truth, predicted in pairs],
        "pysodmetrics": [partial(peer.cal_wfm, predicted, truth) for truth, predicted in pairs],
    },
    rounds=1,
)
ours, theirs = (each.mean() for each in times.values())
print(f"Weighted F on {len(pairs)} masks: {ours:.1f} ms, against the peer's {theirs:.1f} ms.")
print(f"That is {theirs / ours:.1f} times as fast.\n", flush=True)

rows = []
for copies in (1, 10):
    with tempfile.TemporaryDirectory() as scratch:
        for copy in range(copies):
            Path(scratch, f"copy{copy}").mkdir()
            for path in folder.iterdir():
                Path(scratch, f"copy{copy}", path.name).symlink_to(path.resolve())
        _, memory, output = process("evaluate", scratch, "--json")
        rows.append([str(json.loads(output)["images"]), f"{memory:.0f}"])
print(Table("`surehand evaluate` as a process", ["Photos", "Peak MB"], rows))
