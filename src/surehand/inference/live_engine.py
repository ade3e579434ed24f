"""Sampling the `live` network. Its two graphs may be run by ONNX Runtime or by torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from surehand.inference import second_look
from surehand.inference.config import Guards, ModelConfig
from surehand.inference.engine import Candidates, Cues, Samples
from surehand.inference.noise import dropout_noise
from surehand.inference.proposals import propose
from surehand.structures.boxes import (
    box_areas,
    box_ious,
    cells_to_pixels,
    shared_areas,
    tight_boxes,
)
from surehand.structures.detections import DetectionBatch
from surehand.utils.arrays import Bools, Floats, Pixels
from surehand.utils.images import network_input, resized_to

Graph = Callable[..., Sequence[Any]]  # arrays in, arrays out

CELL = 8  # input pixels per cell of the trunk's dense outputs
MAX_PROPOSALS = 100
SQUEEZE = 0.05  # less than training stretches by; it saves 9% of the trunk on a 4:3 frame


@dataclass(frozen=True)
class View:
    """One pass of the trunk over a window of the image."""

    window: Floats  # (4,) in the image's pixels
    size: tuple[int, int]  # the height and width that the window was scaled to
    maps: Sequence[Floats]  # what the heads read
    dense: Sequence[Floats]  # what the guards read, if the model has them
    boxes: Floats  # (C, 4), or (C, 8) with their objects' boxes, in the view's pixels
    peaks: Floats  # (C,)

    def to_image(self, boxes: Floats) -> Floats:
        return cells_to_pixels(boxes, self.window, self.size).astype(np.float32)

    def cells(self, index: int) -> Floats:
        """A dense map (h, w) without the padding."""
        return self.dense[index][0, : -(-self.size[0] // CELL), : -(-self.size[1] // CELL)]


class LiveEngine:
    stacks_are_aligned = True  # all samples of a candidate share its window

    def __init__(self, config: ModelConfig, trunk: Graph, heads: Graph, device: str) -> None:
        self.config, self.trunk, self.heads, self.device = config, trunk, heads, device

    def sample(
        self, rgb: Pixels, samples: int, rng: np.random.Generator | None, hints: Floats
    ) -> Samples:
        guards, image_size = self.config.guards, (rgb.shape[0], rgb.shape[1])
        rate = 0 if rng is None else self.config.dropout_rate
        noise = dropout_noise(rng or np.random.default_rng(0), samples, rate)
        padded, size = network_input(rgb, self.config.input_size, SQUEEZE)
        floor = self.config.min_candidate_score
        whole = np.array([0, 0, *image_size[::-1]], np.float32)
        first = self._view(padded, size, whole, with_weak=guards is not None)
        looks = self._second_looks(rgb, first, hints) if guards else []

        chosen = [_uncut(look, whole) for look in looks]
        replaced = _replaced(first, looks, chosen)
        stacks, candidates = [], []
        for view, kept in zip(
            [first, *looks], [(first.peaks > floor) & ~replaced, *chosen], strict=True
        ):
            if kept.any():
                boxes, peaks = view.boxes[kept], view.peaks[kept]
                windows, class_probs, masks, *distances = self.heads(*view.maps, boxes, noise)
                windows = view.to_image(windows)
                stacks += _stacks(windows, class_probs, masks, whole)
                if guards:
                    candidates.append(
                        Candidates(windows, view.to_image(boxes[:, 4:]), peaks, *distances)
                    )
        cues = self._cues(guards, first, looks, candidates) if guards else None
        return Samples(stacks, samples, image_size, cues)

    def _view(
        self, pixels: Pixels, size: tuple[int, int], window: Floats, with_weak: bool = False
    ) -> View:
        scores, cell_boxes, deep, coarse, fine, *dense = self.trunk(pixels[None])
        floor = self.config.min_candidate_score
        if with_weak:
            floor = min(floor, second_look.weakest_peak(scores))
        boxes, peaks = propose(scores[0], cell_boxes[0], floor, MAX_PROPOSALS, strict=True)
        maps = np.ascontiguousarray(cell_boxes[:, :4]), deep, coarse, fine
        return View(window, size, maps, dense, boxes, peaks)

    def _second_looks(self, rgb: Pixels, first: View, hints: Floats) -> list[View]:
        """Passes over the small and the weak candidates, cut from the image at its full size."""
        wanted = second_look.unsettled(first.boxes[:, :4], first.boxes[:, 4:], first.peaks)
        hints = hints * np.tile(first.size[::-1] / first.window[2:], 2)
        # A hint is one part's box. It counts only where the first pass has no sure candidate.
        known = shared_areas(hints, first.boxes[first.peaks > second_look.SURE_PEAK, 4:])
        lost = known.max(1, initial=0) < box_areas(hints) / 2
        lost &= second_look.diagonals(hints) < second_look.SMALL
        places = np.concatenate([first.boxes[wanted, 4:], hints[lost]])
        views = []
        for window, zoom in second_look.plan_looks(places, first.size):
            width, height = (
                32 * max(round(side * zoom / 32), 2) for side in window[2:] - window[:2]
            )
            # The window is fitted to that size, so that the look is not stretched.
            half = np.minimum(np.array([width, height]) / zoom, first.size[::-1]) / 2
            centre = ((window[:2] + window[2:]) / 2).clip(half, first.size[::-1] - half)
            corners = first.to_image(np.concatenate([centre - half, centre + half]))
            left, top = np.floor(corners[:2]).astype(int).clip(0)
            right, bottom = np.minimum(np.ceil(corners[2:]), first.window[2:]).astype(int)
            pixels = resized_to(rgb[top:bottom, left:right], height, width)
            window = np.array([left, top, right, bottom], np.float32)
            views.append(self._view(pixels, (height, width), window))
        return views

    def _cues(
        self, guards: Guards, first: View, looks: list[View], found: list[Candidates]
    ) -> Cues:
        person, any_part, distance = (first.cells(index) for index in range(3))
        to_cells = np.tile(any_part.shape[::-1] / first.window[2:], 2)
        for look in looks:  # where a look went, it has most of the say
            left, top, right, bottom = np.rint(look.window * to_cells).astype(int)
            if (region := any_part[top:bottom, left:right]).size:
                closer = cv2.dilate(look.cells(1), np.ones((2, 2), np.uint8))
                region += 0.7 * (cv2.resize(closer, region.shape[::-1]) - region)
        unfamiliar = (4 * (distance / guards.cell_distance - 1)).clip(0, 1)
        shapes = (0, 4), (0, 4), (0,), (0, len(self.config.class_names) - 1)
        none = Candidates(*(np.zeros(shape, np.float32) for shape in shapes))
        return Cues(guards, Candidates.joined([none, *found]), person, any_part, unfamiliar)


def _uncut(look: View, whole: Floats) -> Bools:
    """(C,) the look's candidates that its edge does not cut, unless the image ends there too."""
    gaps = np.hstack([look.boxes[:, :2], look.size[::-1] - look.boxes[:, 2:4]])
    return ((gaps > CELL / 2) | (look.window == whole)).all(1)


def _replaced(first: View, looks: list[View], chosen: list[Bools]) -> Bools:
    """(C,) the first pass's candidates that a closer look has found again."""
    if not looks:
        return np.zeros(len(first.boxes), bool)
    boxes = first.to_image(first.boxes[:, :4])
    closer = np.concatenate(
        [look.to_image(look.boxes[kept, :4]) for look, kept in zip(looks, chosen, strict=True)]
    )
    return box_ious(boxes, closer).max(1, initial=0) > 0.4


def _stacks(
    windows: Floats, class_probs: Floats, masks: Floats, whole: Floats
) -> list[DetectionBatch]:
    """Each candidate's samples, from windows (C, 4), vectors (C, S, K + 1), masks (C, S, h, w)."""
    passes = np.arange(masks.shape[1])
    windows = np.repeat(windows[:, None], len(passes), 1)
    boxes = cells_to_pixels(tight_boxes(masks > 0.5), windows, masks.shape[2:])
    boxes = boxes.clip(0, np.tile(whole[2:], 2))
    columns = zip(boxes, class_probs, masks, windows, strict=True)
    return [DetectionBatch(passes, *candidate) for candidate in columns]
