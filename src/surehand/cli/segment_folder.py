"""The folder that `surehand segment` writes. A run replaces only what came from the same files."""

import json
import logging
import os
import shutil
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from PIL import Image

from surehand.cli.segment_inputs import InputFile, InputImage, fragment
from surehand.errors import SurehandError
from surehand.utils.files import digest, read_json, write_json
from surehand.utils.outputs import PICTURE, Kind, check_output
from surehand.visualization.picture import save_picture

log = logging.getLogger(__name__)

RESULTS = Kind("list of results", rb"\s*\[\s*[{\]]")  # then every entry is looked at
PAINTERS = 3  # threads
MAX_WAITING_BYTES = 25_000_000  # of photos whose pictures are not yet drawn
MIN_SAVE_GAP = 10.0  # seconds of work that a power cut may lose

Entry = dict[str, Any]


class SegmentFolder:
    """`results.json`, a picture for each image, and labelme drafts. Use it in a `with` block.

    An image is known by its file's absolute path, and its page or time. Entries, pictures and
    drafts all say which image they are of, so the folder needs no index of its own.
    """

    def __init__(self, out: Path, files: list[InputFile]) -> None:
        self.out, self._path = out, out / "results.json"
        check_output(self._path, RESULTS, [file.path for file in files])
        earlier = read_json(self._path) if self._path.exists() else []
        if not all(
            isinstance(e, dict) and {"epistemic", "image_id", "file_name"} <= {*e} for e in earlier
        ):
            raise SurehandError(
                f"{self._path} is not from surehand. Move it, or choose another --out."
            )
        # By source, and then by fragment. Release 0.2.0 named no source.
        self._entries: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
        for entry in earlier:
            key = fragment(entry) if "source" in entry else entry["file_name"]
            self._entries[entry.get("source", "")].setdefault(key, []).append(entry)
        self._names = {e["file_name"].removesuffix(fragment(e)): e.get("source") for e in earlier}
        self._ids = {entry["image_id"] for entry in earlier}
        again = {file.source for file in files}
        self._last_id = max(
            (e["image_id"] for e in earlier if e.get("source") not in again), default=0
        )
        self._done: dict[str, set[str]] = defaultdict(set)
        self._owners: dict[str, str | None] = {}  # by stem
        self._next_save, self._has_changes = time.monotonic() + MIN_SAVE_GAP, False
        self._set_aside({file.name for file in files})

    def __enter__(self) -> SegmentFolder:
        self._painters, self._painting = ThreadPoolExecutor(PAINTERS), deque[Future[None]]()
        return self

    def __exit__(self, *_: object) -> None:
        with self._painters:
            self.save()
            self._wait_for_pictures(0)

    def identify(self, image: InputImage) -> tuple[int, str]:
        """Its `image_id` and `file_name`: those that it had before, or else unused ones."""
        file, self._last_id = image.file, self._last_id + 1
        if before := self._entries[file.source].get(image.fragment):
            return before[0]["image_id"], before[0]["file_name"]
        while self._last_id in self._ids:
            self._last_id += 1
        names = (file.name, file.path.as_posix(), file.source)
        name = next(
            (n for n in names if self._names.setdefault(n, file.source) == file.source), file.source
        )
        return self._last_id, name + image.fragment

    def add(self, image: InputImage, entries: list[Entry]) -> None:
        origin = {"source": image.file.source, **image.place}
        self._entries[image.file.source][image.fragment] = [entry | origin for entry in entries]
        self._done[image.file.source].add(image.fragment)
        self._has_changes = True
        if time.monotonic() > self._next_save:
            self.save()

    def finish(self, file: InputFile) -> None:
        """Drops what an earlier run took from other frames or pages of a file that is now done."""
        if done := self._done.pop(file.source, None):
            kept = self._entries[file.source].items()
            self._entries[file.source] = {key: entries for key, entries in kept if key in done}
            self._has_changes = True

    def save(self) -> None:
        if self._has_changes:
            start = time.monotonic()
            images = (image for file in self._entries.values() for image in file.values())
            entries = sorted((e for image in images for e in image), key=lambda e: e["image_id"])
            write_json(self._path, entries, indent=None)
            # However large it grows, saving takes no more than a fiftieth of the run.
            self._next_save = start + max(MIN_SAVE_GAP, 50 * (time.monotonic() - start))
            self._has_changes = False

    def stem(self, image: InputImage) -> str:
        """A name for its picture and its draft, which no other image has used."""
        for copy in count(1):
            stem = f"{image.stem}-{copy}" if copy > 1 else image.stem
            folded = stem.casefold()  # some file systems ignore case
            if folded not in self._owners:
                self._owners[folded] = self._owner(stem) or _key(image)
            if self._owners[folded] == _key(image):
                break
        return stem

    def save_picture(self, draw: Callable[[], Image.Image], image: InputImage) -> Path:
        """Draws and compresses it on another thread, since that takes longer than segmenting."""
        path, source = self.picture_path(self.stem(image)), quote(os.fsencode(_key(image)))
        check_output(path, PICTURE)
        self._wait_for_pictures(min(PAINTERS, MAX_WAITING_BYTES // image.rgb.nbytes))
        self._painting.append(self._painters.submit(lambda: save_picture(draw(), path, source)))
        return path

    def save_draft(self, content: Entry, image: InputImage, stem: str) -> None:
        write_json(self.draft_path(stem), content | {"source": _key(image)})

    def picture_path(self, stem: str) -> Path:
        return self.out / f"{stem}.png"

    def draft_path(self, stem: str) -> Path:
        return self.out / "labelme" / f"{stem}.json"

    def _wait_for_pictures(self, until: int) -> None:
        while len(self._painting) > until:
            self._painting.popleft().result()

    def _owner(self, stem: str) -> str | None:
        """The image whose picture or draft has this name, "?" if that is unknown, or None."""
        picture, draft = self.picture_path(stem), self.draft_path(stem)
        if has_picture := PICTURE.marks(picture):
            with suppress(OSError, KeyError), Image.open(picture) as opened:
                return unquote(opened.info["Source"], errors="surrogateescape")
        if not draft.exists():
            return "?" if has_picture else None
        try:
            content = json.loads(draft.read_bytes())
            return content.get("source") or os.path.realpath(draft.parent / content["imagePath"])
        except ValueError, AttributeError, KeyError, TypeError:
            return "?"

    def _set_aside(self, names: set[str]) -> None:
        """An entry without a source may or may not be of the file that has its name now."""
        if clashes := names & self._entries[""].keys():
            kept = self._path.with_suffix(f".{digest([self._path])[:8]}.json")
            if not kept.exists():
                shutil.copy2(self._path, kept)
            log.warning("The earlier results for images of the same names are kept in %s.", kept)
            for name in clashes:
                self._ids -= {entry["image_id"] for entry in self._entries[""].pop(name)}
                del self._names[name]
            self._last_id = max(self._ids, default=0)


def _key(image: InputImage) -> str:
    return image.file.source + image.fragment
