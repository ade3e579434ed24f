"""What speaks for and against each merged part. The guards weigh it."""

from typing import NamedTuple

import cv2
import numpy as np

from surehand.inference.engine import Candidates, Cues
from surehand.merging.clustering import Merged
from surehand.merging.merged_part import MergedPart
from surehand.structures.boxes import box_ious
from surehand.utils.arrays import Bools, Floats

NEIGHBOURS = np.ones((3, 3), np.uint8)


class Evidence(NamedTuple):
    """For N parts."""

    sources: Candidates  # the one that each came from or, in an ensemble, lies nearest to
    footprints: Bools  # (N, h, w) the cells of the cues' maps that each covers or borders on
    distances: Floats  # (N,) from the prototypes of its class
    features: Floats  # (N, 9) what `Guards.score_weights` multiply


def evidence_for(merged: Merged, cues: Cues) -> Evidence:
    parts, sources = merged.parts, _sources(merged.parts, cues)
    footprints = _footprints(parts, cues.person.shape, merged.image_size)
    labels = np.array([part.label for part in parts], int)
    distances = sources.distances[np.arange(len(parts)), labels - 1].clip(0)
    rows = [
        (p.members.class_probs[:, p.label].sum(), p.class_probs[p.label], p.crispness, p.support)
        for p in parts
    ]
    total, of_voters, crispness, support = np.array(rows, np.float32).reshape(-1, 4).T
    of_all = total / [len(part.members) for part in parts]  # the samples that dissent count too
    # A part of another class that places the object alike, as a head does for its handle.
    siblings = box_ious(sources.object_boxes, sources.object_boxes) * (labels != labels[:, None])
    any_part = (footprints * cues.any_part).max((1, 2), initial=0)
    shares = np.clip([any_part, of_all, of_voters, sources.peaks, crispness], 1e-3, 1 - 1e-3)
    features = np.vstack(
        [
            (siblings * of_all).max(1, initial=0),
            np.log([*(shares / (1 - shares)), support, distances + 0.05]),
            np.ones(len(parts)),
        ]
    )
    return Evidence(sources, footprints, distances, features.T)


def _sources(parts: list[MergedPart], cues: Cues) -> Candidates:
    windows = np.array([part.members.windows[0] for part in parts]).reshape(-1, 4)
    if not len(cues.candidates.peaks):  # any parts are those of members that have no guards
        typical = np.ones((len(parts), cues.candidates.distances.shape[1]))
        return Candidates(windows, 0 * windows, np.full(len(parts), 0.5), typical)
    rows = box_ious(windows, cues.candidates.windows).argmax(1)
    return Candidates(*(column[rows] for column in cues.candidates))


def _footprints(
    parts: list[MergedPart], shape: tuple[int, ...], image_size: tuple[int, int]
) -> Bools:
    height, width = shape
    if not parts:
        return np.zeros((0, height, width), bool)
    cells = [np.nonzero(part.mean[::2, ::2] > 0.4) for part in parts]
    owners = np.repeat(np.arange(len(parts)), [len(rows) for rows, _ in cells])
    placings = np.array([part.placing for part in parts]).transpose(1, 2, 0)  # (3, 3, N)
    scales, shifts = (
        each.take(owners, 1) for each in (placings[(1, 0), (1, 0)], placings[(1, 0), 2])
    )
    pixels = 2 * scales * np.hstack(cells) + shifts  # (2, P) rows and columns
    rows, columns = ((pixels + 0.5) * np.divide(shape, image_size)[:, None]).astype(np.intp)
    # A blank row under each lets them grow as one image.
    footprints = np.zeros((len(parts), height + 1, width), np.uint8)
    footprints[owners, rows.clip(0, height - 1), columns.clip(0, width - 1)] = 1
    grown = cv2.dilate(footprints.reshape(-1, width), NEIGHBOURS)
    return grown.reshape(footprints.shape)[:, :height] > 0
