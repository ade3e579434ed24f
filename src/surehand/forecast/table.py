"""The training table: from frames to rows of mean features and loss of detection confidence."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import SurehandError
from surehand.forecast.features import FRAME_FEATURES, MOTION_FEATURES, PAPER_FEATURES
from surehand.utils.arrays import Bools, Floats, Ints
from surehand.utils.spreadsheets import Sheet, read_sheet

log = logging.getLogger(__name__)

REQUIRED = ("trial", "control", "distance", *PAPER_FEATURES, "confidence")
COLUMNS = (*REQUIRED, "group", "scene", "detector", *FRAME_FEATURES, *MOTION_FEATURES)
SYNONYMS = {"speed": "velocity", "angular_speed": "angular_velocity", "is_control": "control"}
BIN_LENGTH = 0.1  # metres
MAX_MEAN_Z = 0.3
LOST_SHARE = 0.5  # a detection is lost when it keeps less than this share of its baseline
FOLDS = 5
MIN_KNOWN = 0.8  # a speed that fewer rows have is left out; else the rows that lack it are


@dataclass(frozen=True)
class Rows:
    """One row for each distance bin of each trial that is not a control. All arrays are (n,)."""

    features: dict[str, Floats]
    loss: Floats  # the bin's baseline confidence, less the row's
    lost: Bools
    trial: Ints
    bin: Ints
    group: Ints  # what is held out together: a photo's trials, a scene's, or else one trial
    view: Ints  # rows that share one differ only in speed
    detector: str | None = None

    def __len__(self) -> int:
        return len(self.loss)

    def __getitem__(self, index: Ints | Bools) -> Rows:
        arrays: dict[str, Any] = {
            name: value[index] for name, value in vars(self).items() if hasattr(value, "shape")
        }
        return replace(self, features={k: v[index] for k, v in self.features.items()}, **arrays)

    def matrix(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.features[name] for name in names])

    def filtered(self) -> Rows:
        """Without the bins whose loss stands out in most trials: the paper's z-score filter."""
        trial, place = _codes(self.trial), _codes(self.bin)
        centred = self.loss - _means(self.loss, trial)[trial]
        deviation = np.sqrt(_means(centred**2, trial))[trial]
        scores = centred / np.where(deviation > 1e-12, deviation, np.inf)
        return self[_means(scores, place)[place] <= MAX_MEAN_Z]


def read_rows(path: Path) -> Rows:
    sheet = read_sheet(path, COLUMNS, SYNONYMS)
    sheet.require(*REQUIRED)
    confidence, control = sheet.numbers("confidence"), sheet.flags("control")
    sheet.check("confidence", (confidence >= 0) & (confidence <= 1), "not in 0..1")
    sheet.check("trial", np.array(sheet.columns["trial"]) != "", "but each row needs one")
    bins = np.floor(read_distances(sheet) / BIN_LENGTH + 1e-9).astype(int)
    group, scene = _labels(sheet, "group"), _labels(sheet, "scene")
    trial = _codes(group, _labels(sheet, "trial"))
    sheet.check("control", _means(control, trial)[trial] % 1 == 0, "but its trial has both kinds")
    if not control.any():
        raise SurehandError(
            f"{path} has no control trial. Set control to 1 in the rows of the trials with a plain "
            "background, the brightest light and the lowest speed."
        )

    cell, place = _codes(trial, bins), _codes(group, bins)
    first = np.unique(cell, return_index=True)[1]  # a frame of each cell
    mean_confidence = _means(confidence, cell)
    baseline = _means(np.where(control[first], mean_confidence, np.nan), place[first])[place[first]]
    # Trials of one scene are near copies, so they may not lie on both sides of a split.
    alone = np.where(np.array(sheet.columns.get("scene", [""])) == "", trial, -1)
    scenes = _codes(group, scene, alone)
    rows = Rows(
        {name: _means(values, cell) for name, values in _features(sheet).items()},
        baseline - mean_confidence,
        mean_confidence < LOST_SHARE * baseline,
        trial[first],
        bins[first],
        (group if group.any() else scenes)[first],
        _codes(scenes, bins)[first],
        _detector(sheet),
    )
    rows = _with_known_speeds(rows[~control[first] & np.isfinite(baseline)])
    if (count := len(set(rows.group.tolist()))) < FOLDS:
        kind = "photos" if group.any() else "scenes" if scene.any() else "trials"
        raise SurehandError(
            f"{path} has too few {kind}: {count}, and validating needs {FOLDS}. Controls do not "
            "count, nor do distances that no control trial covers. Collect more."
        )
    return rows


def read_distances(sheet: Sheet) -> Floats:
    distances = sheet.numbers("distance")
    sheet.check("distance", (distances >= 0) & (distances < 1e6), "not a distance in metres")
    return distances


def _features(sheet: Sheet) -> dict[str, Floats]:
    frame = {name: sheet.numbers(name) for name in FRAME_FEATURES if name in sheet.columns}
    motion = [name for name in MOTION_FEATURES if name in sheet.columns]
    return frame | {name: abs(sheet.numbers(name, optional=True)) for name in motion}


def _with_known_speeds(rows: Rows) -> Rows:
    for name in [name for name in MOTION_FEATURES if name in rows.features and len(rows)]:
        known = np.isfinite(rows.features[name])
        if known.mean() < MIN_KNOWN:
            rows = replace(rows, features={k: v for k, v in rows.features.items() if k != name})
            if known.any() or name in REQUIRED:
                log.warning("Fitting without %s, which %d rows lack.", name, (~known).sum())
        elif not known.all():
            log.warning("Left out %d rows whose %s is unknown.", (~known).sum(), name)
            rows = rows[known]
    return rows


def _detector(sheet: Sheet) -> str | None:
    names = sheet.columns.get("detector", [""])
    sheet.check("detector", np.array(names) == names[0], f"but the first row has {names[0]}")
    return names[0] or None


def _labels(sheet: Sheet, name: str) -> Ints:
    """A number for each text, in order of appearance, so that spelling cannot change the folds."""
    numbers: dict[str, int] = {}
    cells = sheet.columns.get(name, [""] * len(sheet.lines))
    return np.array([numbers.setdefault(cell.casefold(), len(numbers)) for cell in cells])


def _codes(*keys: Ints) -> Ints:
    """0, 1, 2... for each combination of the keys."""
    codes = np.zeros(len(keys[0]), int)
    for key in keys:
        ranks = np.unique(key, return_inverse=True)[1]
        codes = np.unique(codes * len(key) + ranks, return_inverse=True)[1]
    return codes


def _means(values: Floats | Bools, codes: Ints) -> Floats:
    """For each code, the mean of its values that are not NaN, or else NaN."""
    known = ~np.isnan(values)
    counts = np.bincount(codes, known)
    return np.bincount(codes, np.where(known, values, 0)) / np.where(counts > 0, counts, np.nan)
