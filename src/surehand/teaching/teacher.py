"""The teacher: it learns parts from a few labelled photos, and labels other photos.

A head on DINOv2's features says roughly where each class is, and SAM 2 gives the exact outline.
What the two disagree on is neither part nor background, and training ignores it.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from surehand.datasets.augmentation import has_sides, mirrored_labels
from surehand.datasets.photos import LabelledImage, Part, encode_mask
from surehand.teaching.foundation import DINOV2, PATCH, SAM2, Outliner, PatchEncoder, scaled_to
from surehand.teaching.part_head import UNKNOWN, PartHead, Patches
from surehand.teaching.regions import components, grown, mask_iou, prompt_for, without_specks
from surehand.teaching.unlabelled import progress_bar
from surehand.utils.arrays import Bools, Floats, Ints, Pixels
from surehand.utils.images import read_image

SIDE = 448  # pixels, as DINOv2 sees a photo
VIEWS = 64  # turned copies of the labelled photos, over all of them
MAX_VIEWS = 8  # of one photo
MAX_EXAMPLES = 200  # labelled photos that the head learns from
HEAD_STEPS = 1000
PRACTICE_ROUNDS, PRACTICE_PHOTOS = 2, 48  # new photos in each
# A patch counts as a part once a quarter of it is one. Otherwise thin parts are never found.
PRESENCE_GAIN = 4
MAX_PROMPTS = 40  # in one round on one photo
MAX_PARTS = 100  # in one photo
MIN_QUALITY = 0.6  # SAM 2's own estimate of an outline's IoU
MIN_CONFIDENCE = 0.6  # of a part's class


@dataclass(frozen=True, eq=False)
class Lesson:
    """A photo with the teacher's labels.

    Attributes:
        photo: Its parts, and a crowd region where the teacher was unsure.
        doubt: From 0 to 1, about the share of what may be a part that the teacher is unsure of.
        appearance: A (C,) unit vector. Photos that look alike have similar ones.
    """

    photo: LabelledImage
    doubt: float
    appearance: Floats


class Teacher:
    """Learns the classes from `photos` when it is made. Index 0 is the background.

    The foundation models' work on each image is kept in the folder `cache`.
    """

    def __init__(
        self,
        photos: Sequence[LabelledImage],
        class_names: Sequence[str],
        cache: Path | None = None,
        seed: int = 0,
    ) -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.encoder = PatchEncoder(DINOV2, cache, device)
        self.outliner = Outliner(SAM2, cache, device)
        _ = self.encoder.model, self.outliner.model  # a failed download should show at once
        # The photos with the rarest classes come first.
        counts = np.bincount([part.label for photo in photos for part in photo.parts])
        photos = sorted(photos, key=lambda photo: counts[photo.labels()].min(initial=counts.max()))
        views = int(np.clip(VIEWS // len(photos), 1, MAX_VIEWS))
        self._classes, self._seed = len(class_names), seed
        self._examples: list[Patches] = []
        self.appearances: list[Floats] = []  # of the labelled photos, as in a `Lesson`
        for photo in progress_bar(photos[:MAX_EXAMPLES], "Learning the labelled photos"):
            for view, (rgb, label_map) in enumerate(_views(photo, views, class_names)):
                features = self.encoder.features(rgb, SIDE)
                self._examples.append(self._patches(features, label_map))
                if view == 0:
                    self.appearances.append(_appearance(features))
        self.head = PartHead(Patches.joined(self._examples), HEAD_STEPS, seed)

    def practise(self, paths: Sequence[Path], deadline: float = math.inf) -> None:
        """Learns again, also from its own labels of the first photos, until `time.monotonic` passes
        the deadline. That teaches it the backgrounds and views that the labelled photos lack."""
        paths = paths[: PRACTICE_ROUNDS * PRACTICE_PHOTOS]
        for done, path in enumerate(progress_bar(paths, "Practising"), 1):
            lesson, features = self._labelled(path)
            self._examples.append(self._patches(features, lesson.photo.label_map(UNKNOWN)))
            is_last = done == len(paths) or time.monotonic() > deadline
            if is_last or done % PRACTICE_PHOTOS == 0:
                self.head = PartHead(Patches.joined(self._examples), HEAD_STEPS, self._seed)
            if is_last:
                break

    def _patches(self, features: Floats, label_map: Ints) -> Patches:
        return _as_presence(Patches.labelled(_in_context(features), label_map, self._classes))

    def label(self, path: Path) -> Lesson:
        """Labels the photo at `path`, which should be no more than about 1,000 pixels long."""
        return self._labelled(path)[0]

    def _labelled(self, path: Path) -> tuple[Lesson, Floats]:
        """The lesson, and the photo's features."""
        rgb = read_image(path)
        size, patch = (rgb.shape[0], rgb.shape[1]), PATCH * max(rgb.shape) / SIDE
        features = self.encoder.features(rgb, SIDE)
        probabilities = self.head.probabilities(_in_context(features), size)
        outlined, unsure = self._outline(rgb, probabilities, patch)

        found, sure_area = [], 0.0
        for number, whole in enumerate(components(outlined, patch**2 / 2), 1):
            for label, mask, confidence in _split(whole, probabilities, patch):
                if confidence < MIN_CONFIDENCE:
                    unsure |= mask
                else:
                    found.append((label, mask, number))
                    sure_area += confidence * mask.sum()
        parts = self._snapped(rgb, found)
        crowds = (encode_mask(unsure),) if unsure.any() else ()
        candidates = (outlined | unsure).sum()
        # A speck of doubt in an empty view is not worth a person's time.
        doubt = (candidates - sure_area) / (candidates + 0.01 * unsure.size)
        photo = LabelledImage(path, size, tuple(parts), crowds)
        return Lesson(photo, float(doubt), _appearance(features)), features

    def _outline(self, rgb: Pixels, probabilities: Floats, patch: float) -> tuple[Bools, Bools]:
        """The pixels that SAM 2 confirms as parts, and those that are left in doubt.

        It is first asked for whole objects, and then for each part that they have left uncovered.
        """
        presence, classes = 1 - probabilities[0], probabilities[1:].argmax(0)
        outlined, left = np.zeros(presence.shape, bool), presence > 0.5
        for by_class in (False, True, True):
            regions = (
                [left & (classes == k) for k in np.unique(classes[left])] if by_class else [left]
            )
            blobs = [blob for region in regions for blob in components(region, 0.6 * patch**2)]
            blobs = [blob for blob in blobs if presence[blob].max() > 0.8][:MAX_PROMPTS]
            outlines = self.outliner.outline(rgb, [prompt_for(blob, 3) for blob in blobs])
            before = outlined.sum()
            for blob, outline in zip(blobs, outlines, strict=True):
                mask = without_specks(outline.mask, 0.02)
                reach = grown(mask, 0.8 * patch)  # the head's maps are about this much too wide
                agreed = mask.any() and presence[mask].mean() > 0.7 and reach[blob].mean() > 0.3
                if agreed and outline.quality > MIN_QUALITY:
                    outlined |= mask & grown(presence > 0.5, patch / 2)
                    left &= ~reach
            if by_class and outlined.sum() == before:
                break
        doubtful = (presence > 0.3) & ~grown(outlined, patch)
        unsure = np.any([np.zeros_like(left), *components(doubtful, patch**2)], 0)
        return outlined, grown(unsure, patch) & ~outlined

    def _snapped(self, rgb: Pixels, found: list[tuple[int, Bools, int]]) -> list[Part]:
        """Parts that have edges of their own, such as a car's lights, get SAM 2's outline."""
        found = sorted(found, key=lambda each: -each[1].sum())[:MAX_PARTS]
        outlines = self.outliner.outline(rgb, [prompt_for(mask) for _, mask, _ in found])
        owners = np.full(rgb.shape[:2], -1)
        for place, ((_, mask, _), outline) in enumerate(zip(found, outlines, strict=True)):
            own = without_specks(outline.mask)
            fits = outline.quality > MIN_QUALITY + 0.1 and mask_iou(own, mask) > 0.6
            owners[own if fits else mask & (owners < 0)] = place
        masks = [without_specks(owners == place) for place in range(len(found))]
        return [
            Part(label, encode_mask(mask), number)
            for (label, _, number), mask in zip(found, masks, strict=True)
            if mask.any()
        ]


def _split(whole: Bools, probabilities: Floats, patch: float) -> Iterator[tuple[int, Bools, float]]:
    """An object's parts: the label, the (H, W) mask, and the mean probability of that class."""
    x, y, width, height = cv2.boundingRect(whole.astype(np.uint8))
    window = np.s_[y : y + height, x : x + width]
    inside = whole[window]
    # Votes are pooled within the object, so that a stray patch does not make a part.
    votes = np.array(
        [cv2.GaussianBlur(each[window] * inside, (0, 0), patch / 2) for each in probabilities[1:]]
    )
    shares = votes / np.maximum(votes.sum(0), 1e-6)
    classes = shares.argmax(0)
    for label in np.unique(classes[inside]).tolist():
        for piece in components(inside & (classes == label)):
            mask = np.zeros_like(whole)
            mask[window] = piece
            is_speck = piece.sum() < min(patch**2, 0.1 * inside.sum())
            yield label + 1, mask, 0.0 if is_speck else float(shares[label][piece].mean())


def _views(
    photo: LabelledImage, count: int, class_names: Sequence[str]
) -> Iterator[tuple[Pixels, Ints]]:
    """The photo and its label map, and then copies that are turned, and mirrored in turn."""
    height, width = (max(1, round(side * SIDE / max(photo.size))) for side in photo.size)
    rgb = scaled_to(photo.pixels(), height, width)
    nearest = cv2.INTER_NEAREST_EXACT
    label_map = cv2.resize(photo.label_map(UNKNOWN), (width, height), interpolation=nearest)
    yield rgb, np.asarray(label_map, np.int16)

    rng = np.random.default_rng(rgb.sum())  # the same views each time, so their features are cached
    twins, upright = mirrored_labels(class_names), has_sides(class_names)
    for view in range(1, count):
        if twins:
            swapped = np.array([*twins, UNKNOWN], np.int16)  # UNKNOWN indexes the last
            rgb, label_map = cv2.flip(rgb, 1), swapped[label_map[:, ::-1].astype(int)]
        degrees = rng.uniform(-8, 8) if upright else 360 * view / count + rng.uniform(-25, 25)
        affine = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, rng.uniform(0.7, 1.15))
        turned = cv2.warpAffine(rgb, affine, (width, height), borderMode=cv2.BORDER_REPLICATE)
        labels = np.full_like(label_map, UNKNOWN, np.int16)
        cv2.warpAffine(label_map, affine, (width, height), labels, 0, cv2.BORDER_TRANSPARENT)
        yield turned, labels


def _in_context(features: Floats) -> Floats:
    """Each patch's features, those around it, and their slope from left to right.

    DINOv2 learned to ignore mirroring. The slope tells which way an object faces.
    """
    last = features[..., features.shape[2] // 2 :].astype(np.float32)
    around = gaussian_filter(last, (2, 2, 0))
    slope = 2 * gaussian_filter(last, (0.5, 1, 0), order=(0, 1, 0))
    return np.concatenate([features, around, slope], 2, dtype=np.float16)


def _as_presence(patches: Patches) -> Patches:
    covered = patches.shares[:, 1:].sum(1, keepdims=True)
    present = np.minimum(PRESENCE_GAIN * covered, 1)
    parts = patches.shares[:, 1:] * present / np.maximum(covered, 1e-6)
    return Patches(patches.features, np.hstack([1 - present, parts]))


def _appearance(features: Floats) -> Floats:
    mean = features.mean((0, 1), np.float32)
    return mean / np.linalg.norm(mean)
