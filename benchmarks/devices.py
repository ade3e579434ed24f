"""Times the bundled model on a GPU against this machine's CPU, and compares their answers."""

from functools import partial

import numpy as np
import torch
from common import cores, data_folder, in_turns

import surehand
from surehand.utils.images import images_under, read_image
from surehand.visualization.tables import Table

if __name__ == "__main__":
    test = data_folder(__doc__) / "tools/test"
    photos = [read_image(path) for path in images_under(test)]
    models = {device: surehand.load(device=device) for device in ("cpu", "cuda")}
    times = in_turns(
        {
            device: [partial(model.segment, rgb) for rgb in photos]
            for device, model in models.items()
        }
    )
    rows = []
    for device, ms in times.items():
        scores = surehand.evaluate(models[device], test, baseline=False).headline()
        figures = ms.mean(), np.quantile(ms, 0.95), 100 * scores["weighted_f"], 100 * scores["pmq"]
        rows.append([device, *(f"{figure:.1f}" for figure in figures)])
    header = ["Device", "Mean, ms", "95th percentile, ms", "F", "PMQ"]
    print(Table(f"segment on {cores()} cores and an {torch.cuda.get_device_name()}", header, rows))
