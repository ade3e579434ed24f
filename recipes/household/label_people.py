"""Masks of people: DETR finds their boxes, and SAM 2 outlines them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from tqdm import tqdm

from recipes.household.label_boxes import Thing, outline_things, photo_pixels
from recipes.household.label_output import Labels
from surehand.teaching.foundation import FrozenModel, Outliner, downloading, scaled_to
from surehand.utils.arrays import Floats, Pixels

DETR = "facebook/detr-resnet-50"
MIN_SIDE = 70  # pixels
MIN_QUALITY = 0.7


class PersonDetector(FrozenModel):
    @cached_property
    def model(self) -> Any:
        with downloading(self.source):
            return transformers.DetrForObjectDetection.from_pretrained(self.source)

    def detect(self, rgb: Pixels, long_side: int = 416) -> tuple[Floats, Floats]:
        """(N, 4) boxes in pixels that may hold a person, and their (N,) scores."""

        def encode(batch: torch.Tensor) -> list[torch.Tensor]:
            output = self.model(batch)
            person = self.model.config.label2id["person"]
            return [output.pred_boxes[0], output.logits[0].softmax(-1)[:, person]]

        small = scaled_to(rgb, *(round(s * long_side / max(rgb.shape)) for s in rgb.shape[:2]))
        found, scores = (values.float().numpy() for values in self._encoded(small, encode))
        centres, sides = np.split(found, 2, 1)
        corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
        return (corners * np.tile(rgb.shape[1::-1], 2))[scores > 0.3], scores[scores > 0.3]


def label_people(photos: Sequence[Labels], detector: PersonDetector, outliner: Outliner) -> None:
    """Outlines the people who are large and certain. The boxes of the others are ignored."""
    people = []
    for photo in tqdm(photos, "Finding people"):
        for box, score in zip(*detector.detect(photo_pixels(photo.path)), strict=True):
            person = Thing.at(0, "person", photo.path, box)
            if score > 0.9 and person.side >= MIN_SIDE:
                people.append((photo, person))
            elif score > 0.6 or person.side < MIN_SIDE:
                photo.ignore(person.box_mask(), person.window)
    outline_things([person for _, person in people], outliner)
    for photo, person in people:
        if person.outline and person.outline.quality >= MIN_QUALITY:
            photo.add("person", person.outline.mask, person.window)
        else:
            photo.ignore(person.box_mask(), person.window)
