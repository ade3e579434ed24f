"""The work of `surehand segment`: many images in, and their pictures and results out."""

import base64
import io
import logging
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from surehand.cli.segment_folder import SegmentFolder
from surehand.cli.segment_inputs import InputFile, InputImage, input_files, read_ahead
from surehand.cli.signals import interruptions
from surehand.cli.terminal import printable, show
from surehand.errors import SurehandError
from surehand.evaluation.results_file import as_labelme, result_entries
from surehand.grasping.grasps import Grasps
from surehand.grasping.rules import GraspRules
from surehand.inference.segmenter import Segmenter
from surehand.sources.videos import VIDEO_SUFFIXES
from surehand.structures.camera import Intrinsics
from surehand.structures.observations import Observations
from surehand.utils.outputs import sole_writer
from surehand.visualization.picture import draw

log = logging.getLogger(__name__)

LABELME_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
}


@dataclass(frozen=True, eq=False)
class Batch:
    model: Segmenter
    rules: GraspRules
    samples: int | None
    seed: int
    depth: NDArray[Any] | None
    intrinsics: Intrinsics | None
    depth_scale: float | None
    pictures: bool
    labelme: bool
    most_uncertain: bool

    def run(self, sources: list[Path], out: Path, interval: float, exif: bool) -> int:
        """Returns the exit status. Whatever ends the run, what was finished is kept."""
        self.model.passes_per_member(self.samples)  # refuses a bad number once, not for each image
        self.rules.check(self.model.class_names)
        files, failures = input_files(sources)
        if self.depth is not None and (
            len(files) != 1 or files[0].path.suffix.lower() in VIDEO_SUFFIXES
        ):
            raise SurehandError("--depth belongs to one image. Give that image alone.")
        doubts: dict[str, float] = {}
        with (
            sole_writer(out),
            interruptions() as stops,
            SegmentFolder(out, files) as folder,
            closing(read_ahead(files, interval, exif)) as items,
        ):
            for item in items:
                try:
                    if isinstance(item, SurehandError):
                        raise item
                    if isinstance(item, InputFile):
                        folder.finish(item)
                    elif stops:
                        break
                    else:
                        name = f"{item.file.path}{item.fragment}"
                        doubts[name] = self._segment(item, name, folder)
                except SurehandError as error:
                    if self.depth is not None:  # there is no other image to go on with
                        raise
                    log.error("surehand: %s", error)
                    failures += 1
        if doubts:
            graspable = self.rules.graspable or self.model.graspable
            log.info("Graspable classes: %s.", ", ".join(graspable) or "none; see --graspable")
        if self.most_uncertain:
            for name in sorted(doubts, key=doubts.__getitem__, reverse=True):
                show(f"{doubts[name]:.4f}\t{name}")
        if failures:
            log.error("surehand: %d failed, %d done.", failures, len(doubts))
        if stops:
            log.error("surehand: stopped. The %d images that were done are kept.", len(doubts))
        return 130 if stops else int(failures > 0)

    def _segment(self, image: InputImage, name: str, folder: SegmentFolder) -> float:
        """Writes one image's results and its line, and returns its doubt."""
        image_id, file_name = folder.identify(image)
        seen = self.model.segment(image.rgb, self.samples, self.seed)
        grasps = self.model.grasps(seen, self.rules, self.depth, self.intrinsics, self.depth_scale)
        if grasps.depth_fault:
            log.warning("%s has no poses. %s", name, grasps.depth_fault)
        line = f"{name}: {_summary(seen, grasps)}"
        if self.pictures:
            line += f" -> {folder.save_picture(partial(draw, image.rgb, seen, grasps), image)}"
        category_ids = self.model.config.category_ids
        entries = result_entries(seen, grasps, image_id, file_name, category_ids)
        doubt = seen.doubt
        for part, entry in enumerate(entries):
            entry |= {"no_grasp": grasps.refusals.get(part), "doubt": doubt}
        folder.add(image, entries)
        if self.labelme:
            _write_draft(seen, image, folder)
        print(printable(line), file=sys.stderr if self.most_uncertain else sys.stdout, flush=True)
        return doubt


def _summary(seen: Observations, grasps: Grasps) -> str:
    """Such as "2 grasp, 1 cut; 1 to take; no grasp: 1 held"."""

    def counted(names: Iterable[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in Counter(names).items())

    text = counted(seen.names) or "no parts"
    text += f" ({seen.unfamiliar.sum()} unfamiliar)" * bool(seen.unfamiliar.any())
    text += f"; {len(grasps)} to take" * bool(grasps)
    return text + f"; no grasp: {counted(grasps.refusals.values())}" * bool(grasps.refusals)


def _write_draft(seen: Observations, image: InputImage, folder: SegmentFolder) -> None:
    stem = folder.stem(image)
    path = folder.draft_path(stem)
    if path.exists():
        log.warning("Kept %s, which may hold corrections. Delete it to get a new one.", path)
        return
    content, holes = as_labelme(seen, image.file.path, path.parent)
    if image.place or image.file.path.suffix.lower() not in LABELME_SUFFIXES:
        # labelme cannot open the source, so the image goes into the draft.
        Image.fromarray(image.rgb).save(jpeg := io.BytesIO(), "JPEG", quality=95)
        content["imagePath"] = f"{stem}.jpg"
        content["imageData"] = base64.b64encode(jpeg.getvalue()).decode()
    folder.save_draft(content, image, stem)
    if holes:
        log.warning("%s: polygons fill in %d holes. results.json keeps them.", path, holes)
