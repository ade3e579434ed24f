"""Fits the bundled forecaster for the bundled model, in about a second for each photo.

    python recipes/bundled_forecaster.py DATA/tools/train:150 RENDERS:130 DATA/objects:100

Each source is a folder of photos, and how many to take. Include some that the model and the
quality network were not trained on, since both are surer of those that they were.
`collect` adds the empty benches by itself. The table and the report are left in runs/.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

import surehand
from surehand.forecast.fit.report import conclusion, save_report
from surehand.forecast.forecaster import BUNDLED_FORECASTER
from surehand.utils.images import images_under

TABLE, REPORT = Path("runs/bundled.csv"), Path("runs/bundled.html")


def chosen_photos(source: str) -> list[Path]:
    folder, _, count = source.rpartition(":")
    photos = images_under(Path(folder))
    return [photos[n] for n in np.random.default_rng(0).permutation(len(photos))[: int(count)]]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="FOLDER:COUNT")
    parser.add_argument("--scenes", type=int, default=3, help="sets of frames for each photo")
    given = parser.parse_args()
    paths = [path for source in given.sources for path in chosen_photos(source)]
    options = surehand.CollectOptions(scenes=given.scenes)
    surehand.collect_table(paths, TABLE, surehand.load(threads=1), options, overwrite=True)
    fit = surehand.fit_forecaster(TABLE)
    surehand.save_forecaster(fit.forecaster, BUNDLED_FORECASTER, overwrite=True)
    save_report(REPORT, fit)
    print(conclusion(fit.scores))
