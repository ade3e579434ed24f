"""Any model's COCO results list, matched to a data set's photos and classes.

Tools number images and classes in different ways, and the list does not say which. Where several
readings are possible, the one in which the masks lie on the labelled parts is taken, and named.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from pycocotools import mask as coco_mask

from surehand.datasets import Dataset, LabelledImage
from surehand.datasets.collector import check_limit, plain_id, shared_end
from surehand.datasets.photos import Rle, decode_window
from surehand.datasets.polygons import segmentation_rle
from surehand.errors import SurehandError, reading
from surehand.merging.clustering import MergeRules, merge
from surehand.structures.detections import MAX_CLASSES, Detection
from surehand.structures.observations import Observations
from surehand.utils.files import read_json
from surehand.utils.names import class_key, class_name, name_key

log = logging.getLogger(__name__)

ONE_PASS = MergeRules(min_iou=1)  # no two detections are merged
MAX_PER_PHOTO = 2000
PROBES = 200  # the likeliest detections, by which readings are compared
CLEARLY = 2  # how many times better a reading must fit, to replace the usual one


@dataclass(frozen=True)
class Results:
    """A results file, matched to a data set.

    Attributes:
        data: The data, with only the split that the results are for.
        class_names: The data's classes, and then any others that were predicted.
        found: The label, score and mask of each detection, by its photo's path.
    """

    data: Dataset
    class_names: tuple[str, ...]
    found: dict[Path, list[tuple[int, float, Rle]]]

    def observations(self, photo: LabelledImage) -> Observations:
        """The detections that score at least 0.5, as one pass of hard masks."""
        detections = []
        for label, score, rle in self.found[photo.path]:
            if score >= ONE_PASS.min_score:
                (rows, columns), mask = decode_window(rle)
                box = (columns.start, rows.start, columns.stop, rows.stop)
                detections.append(Detection(box, mask, label=label, score=score))
        return merge([detections], self.class_names, photo.size, ONE_PASS)


class _Entry(NamedTuple):
    source: str
    image: PureWindowsPath | int | str  # a file name, or else an id
    category: str | int  # a name, or else an id
    score: float
    segmentation: Any


_Placed = tuple[_Entry, LabelledImage]


def read_results(path: str | os.PathLike[str], data: Dataset) -> Results:
    """Entries are matched by `file_name` and `category_name` where they have them, else by id."""
    path = Path(path)
    content = read_json(path)
    if not isinstance(content, list) or not all(isinstance(each, dict) for each in content):
        raise SurehandError(f"{path} is not a COCO results file, which is a list of detections.")
    entries = [_entry(each, f"{path}, entry {number}") for number, each in enumerate(content, 1)]
    placed = _by_file_name([x for x in entries if isinstance(x.image, PureWindowsPath)], data)
    placed += _by_id(path, [x for x in entries if not isinstance(x.image, PureWindowsPath)], data)
    data, placed = _one_split(path, placed, data)
    for photo, count in Counter(photo for _, photo in placed).most_common(1):
        with reading(f"{path}, image {photo.path.name}"):
            check_limit(count, MAX_PER_PHOTO, "detections")

    shift = _category_shift(path, [x for x in placed if isinstance(x[0].category, int)], data)
    labels = {class_key(name): (label, name) for label, name in enumerate(data.class_names)}
    found: dict[Path, list[tuple[int, float, Rle]]] = {p.path: [] for p in data.for_scoring()[1]}
    for entry, photo in placed:
        own = entry.category
        name = own if isinstance(own, str) else photo.categories[own - shift]
        with reading(entry.source):
            label, _ = labels.setdefault(class_key(name), (len(labels), name))
            check_limit(len(labels) - 1, MAX_CLASSES, "classes so far")
            rle, _ = segmentation_rle(entry.segmentation, photo.size)
        if label and rle is not None and coco_mask.area(rle):
            found[photo.path].append((label, entry.score, rle))
    if lost := len(placed) - sum(map(len, found.values())):
        log.warning("Skipped %d entries of %s that are empty or label the background.", lost, path)
    return Results(data, tuple(name for _, name in labels.values()), found)


def _entry(fields: dict[str, Any], source: str) -> _Entry:
    with reading(source):
        if "segmentation" not in fields and "bbox" in fields:
            raise SurehandError(
                f"{source} has a box and no segmentation. Give a segmentation model's results."
            )
        if not 0 <= (score := float(fields["score"])) <= 1:
            raise ValueError(f"its score, {fields['score']}, is not in 0..1")
        file, name = fields.get("file_name"), fields.get("category_name")
        image = PureWindowsPath(file) if file else plain_id(fields["image_id"])
        category = class_name(name) if name else int(plain_id(fields["category_id"]))
        return _Entry(source, image, category, score, fields["segmentation"])


def _by_file_name(entries: Sequence[_Entry], data: Dataset) -> list[_Placed]:
    """The photo whose path ends most like the entry's, and of equals the one that is scored."""
    scored, by_stem = set(data.for_scoring()[1]), defaultdict(list)
    for photos in data.splits.values():
        for photo in photos:
            by_stem[name_key(photo.path.stem)].append(photo)
    known: dict[tuple[str, ...], LabelledImage] = {}
    placed = []
    for entry in entries:
        file = PureWindowsPath(str(entry.image))
        if file.parts not in known:
            ranks = {
                photo: (*_likeness(photo.path, file), photo in scored)
                for photo in by_stem[name_key(file.stem)]
            }
            most = max(ranks.values(), default=None)
            best = [photo for photo, rank in ranks.items() if rank == most]
            if len(best) != 1:
                raise SurehandError(
                    f"{entry.source}: image {file.as_posix()} matches {len(best)} photos of "
                    f"{data.root}. Give results for this data, with folders where names repeat."
                )
            known[file.parts] = best[0]
        placed.append((entry, known[file.parts]))
    return placed


def _likeness(path: Path, file: PureWindowsPath) -> tuple[int, bool]:
    """How many folders two paths of one stem share at their ends, and if their names are equal."""
    return shared_end(path.absolute().parent.parts, file.parent.parts), path.name == file.name


def _by_id(path: Path, entries: Sequence[_Entry], data: Dataset) -> list[_Placed]:
    if not entries:
        return []
    ids = {entry.image for entry in entries}
    every = list(_id_readings(data))
    possible = [(words, photos) for words, photos in every if ids <= photos.keys()]
    if not possible:
        nearest = max((photos for _, photos in every), key=lambda photos: len(ids & photos.keys()))
        entry = next(entry for entry in entries if entry.image not in nearest)
        raise SurehandError(
            f"{entry.source}: image {entry.image} is the id or the name of no single photo of "
            f"{data.root}. Give results for this data, or add file_name to each entry."
        )
    options = [[(entry, photos[entry.image]) for entry in entries] for _, photos in possible]
    fits = [len(_hits(option)) for option in options] if len(options) > 1 else [0]
    choice = fits.index(max(fits)) if max(fits) > CLEARLY * fits[0] else 0
    if possible[choice][1] is not every[0][1]:
        log.warning("The image ids of %s are read as %s.", path, possible[choice][0])
    return options[choice]


def _id_readings(data: Dataset) -> Iterator[tuple[str, dict[object, LabelledImage]]]:
    """What image ids may stand for, the usual first. Ultralytics gives 0001.jpg the id 1."""
    name, scored = data.for_scoring()
    scopes = {name: scored} | {k: v for k, v in data.splits.items() if v is not scored}
    if len(scopes) > 1:
        scopes["data's"] = [photo for photos in data.splits.values() for photo in photos]
    for scope, photos in scopes.items():
        for by_stem in (False, True) if any(p.image_id is not None for p in photos) else (True,):
            owners: dict[object, set[LabelledImage]] = defaultdict(set)
            for photo in photos:
                stem = photo.path.stem
                if by_stem or photo.image_id is None:
                    owners[plain_id(stem)].add(photo)
                    owners[int(stem) if stem.isdecimal() else stem].add(photo)
                else:
                    owners[photo.image_id].add(photo)
            unique = {key: own.pop() for key, own in owners.items() if len(own) == 1}
            yield f"the {'file names' if by_stem else 'ids'} of the {scope} photos", unique


def _one_split(path: Path, placed: list[_Placed], data: Dataset) -> tuple[Dataset, list[_Placed]]:
    """The split that is usually scored, unless the results are only for another."""
    seen = {photo for _, photo in placed}
    covered = {name: own for name, own in data.splits.items() if not seen.isdisjoint(own)}
    if not covered:
        return data, placed
    usual, data = data.for_scoring()[0], replace(data, splits=covered)
    name, photos = data.for_scoring()
    if name != usual:
        other = "train" if name == "all" else name
        log.warning(
            "%s has nothing for the %s split, so the %s split is scored.", path, usual, other
        )
    scored = set(photos)
    kept = [(entry, photo) for entry, photo in placed if photo in scored]
    if others := len(placed) - len(kept):
        log.warning("Skipped %d entries of %s that are not for the %s split.", others, path, name)
    return data, kept


def _category_shift(path: Path, placed: list[_Placed], data: Dataset) -> int:
    """How far the results' category ids lie above the data's.

    Ultralytics counts YOLO's classes from 1 in its results, and from 0 in older releases. Other
    formats state their ids, so there a shift is named and never applied.
    """
    ids = {(int(entry.category), photo) for entry, photo in placed}
    possible = [s for s in (0, 1, -1) if all(own - s in photo.categories for own, photo in ids)]
    hits = [(int(entry.category), photo, label) for entry, photo, label in _hits(placed)]
    keys = [class_key(name) for name in data.class_names]

    def fit(shift: int) -> int:
        names = ((photo.categories.get(own - shift), k) for own, photo, k in hits)
        return sum(name is not None and class_key(name) == keys[k] for name, k in names)

    if data.format == "YOLO-seg" and 1 in possible and (0 not in possible or fit(1) > fit(0)):
        log.warning("The category ids of %s count from 1, so each is lowered by 1.", path)
        return 1
    if 0 not in possible:
        table = next(photo.categories for own, photo in ids if own not in photo.categories)
        unknown = sorted({own for own, photo in ids if own not in photo.categories})
        known = ", ".join(f"{number} {name}" for number, name in sorted(table.items())[:30])
        hint = f" They look shifted by {possible[0]}." if possible else ""
        raise SurehandError(
            f"{path} has unknown category ids: {', '.join(map(str, unknown[:30]))}.{hint} "
            f"The data has {known}. Use those ids, or add category_name to each entry."
        )
    pairs = Counter((own, label) for own, _, label in hits)
    best = {own: (label, count) for (own, label), count in reversed(pairs.most_common())}
    if sum(count for _, count in best.values()) > CLEARLY * fit(0):
        lie_on = ", ".join(f"{own} on {data.class_names[best[own][0]]}" for own in sorted(best)[:8])
        log.warning(
            "The category ids of %s look shifted or in another order: its masks put %s. "
            "They are scored as they are. Add category_name to each entry to settle it.",
            *(path, lie_on),
        )
    return 0


def _hits(placed: list[_Placed]) -> list[tuple[_Entry, LabelledImage, int]]:
    """Of the likeliest detections, those that lie on a labelled part, with that part's label."""
    hits = []
    for entry, photo in sorted(placed, key=lambda each: -each[0].score)[:PROBES]:
        try:
            with reading(entry.source):
                rle, _ = segmentation_rle(entry.segmentation, photo.size)
        except SurehandError:  # it cannot be for this photo; if it is, it is reported later
            continue
        if rle is not None and photo.parts:
            truths = [part.rle for part in photo.parts]
            ious = coco_mask.iou([rle], truths, [0] * len(truths))[0]
            if ious.max() > 0.5:
                hits.append((entry, photo, photo.parts[ious.argmax()].label))
    return hits
