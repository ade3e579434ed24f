"""The streaming object: a frame and its time go in, and all that a planner needs comes out."""

import logging
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from time import monotonic
from typing import Any

from numpy.typing import ArrayLike, NDArray

from surehand.errors import SurehandError
from surehand.forecast.forecaster import (
    DEFAULT_LOSS_LIMIT,
    FORECASTER_FOLDER,
    Forecast,
    Forecaster,
    load_forecaster,
)
from surehand.grasping.grasps import HELD, TOO_UNCERTAIN, UNFAMILIAR, Grasps
from surehand.grasping.rules import GraspRules
from surehand.grasping.stream import GraspStream
from surehand.inference.segmenter import Segmenter
from surehand.loading import load
from surehand.merging.clustering import Merged
from surehand.sources.frames import Frame
from surehand.streaming.monitor import CameraMonitor, Health
from surehand.streaming.overlap import side_by_side, started_ahead
from surehand.streaming.tracker import Fused, Fusion
from surehand.structures.camera import IntrinsicsLike
from surehand.structures.observations import Observations
from surehand.utils.arguments import checks_arguments
from surehand.utils.arrays import Floats, Pixels
from surehand.utils.images import ImageSource, read_image

log = logging.getLogger(__name__)

MOVING = "moving"  # why a part gets no grasp
HIGH_DOUBT = 0.5
AT_REST = 0.005  # m/s and rad/s


@dataclass(frozen=True)
class Report(Health):
    """A frame's `Health`, with its parts and grasps.

    Attributes:
        parts: Fused over time.
        tracks: Each part's id.
        found_now: For each part, False if it is only remembered.
        moving: For each part, True if it moves by itself. It then gets no grasp.
        grasps: From this frame alone. The first stays first for as long as it is offered. `part`
            and `working_part` index into `parts`, as do the keys of their `refusals`.
    """

    parts: Observations
    tracks: list[int]
    found_now: list[bool]
    moving: list[bool]
    grasps: Grasps

    def as_dict(self) -> dict[str, Any]:
        """In plain types, without the maps."""
        parts = zip(self.tracks, self.found_now, self.moving, self.parts.as_rows(), strict=True)
        return super().as_dict() | {
            "doubt": self.parts.doubt,
            "parts": [
                {"track": track, "found_now": now, "moving": moving, **row}
                | {"no_grasp": self.grasps.refusals.get(part)}
                for part, (track, now, moving, row) in enumerate(parts)
            ],
            "grasps": [{"track": self.tracks[g.part], **g.as_dict()} for g in self.grasps],
            "depth_fault": self.grasps.depth_fault,
        }


class Watcher:
    """Watches one camera. Call it from one thread; several may share a model.

    Args:
        model: A loaded model, a model folder, a Hub id, or "bundled", which is the default.
        forecaster: One that was fitted for `model`, or its folder. The default is the one in the
            model's folder, or else the bundled one. If it is for another detector than a surehand
            model, and no `model` is given, nothing is segmented.
        rules: Which grasps are wanted.
        max_loss: The forecast loss above which it says `caution`, and advises slowing down.
        samples: Monte Carlo samples for each frame, as in `segment`.
        seed: Of those samples.
        segment: False gives only verdicts and speed advice, and loads no model.
        depth_scale: Metres for each unit of the depth images, if they are not as `update` says.
    """

    @checks_arguments
    def __init__(
        self,
        model: Segmenter | str | os.PathLike[str] | None = None,
        forecaster: Forecaster | str | os.PathLike[str] | None = None,
        rules: GraspRules | None = None,
        max_loss: float = DEFAULT_LOSS_LIMIT,
        samples: int | None = None,
        seed: int = 0,
        *,
        segment: bool = True,
        depth_scale: float | None = None,
    ) -> None:
        if forecaster is not None and not isinstance(forecaster, Forecaster):
            forecaster = load_forecaster(forecaster)
        self.rules, self.samples, self.seed = rules or GraspRules(), samples, seed
        self.model: Segmenter | None = None
        if model is not None or (segment and (not forecaster or forecaster.is_for_surehand)):
            loaded = model if isinstance(model, Segmenter) else load(model)
            if segment or not forecaster:
                forecaster = _forecaster_for(loaded, forecaster)
            if segment:
                self.model = loaded
                loaded.passes_per_member(samples)
                self.rules.check(loaded.class_names)
                self._grasps = GraspStream(loaded.grasps, self.rules, depth_scale)
        self._monitor = CameraMonitor(forecaster, max_loss)
        self.forecaster, self.max_loss = self._monitor.forecaster, max_loss
        self._fusion, self._image_size = Fusion(), (0, 0)
        self._offered: dict[int, tuple[int, int]] = {}  # the last grasps' points by track, in order

    @checks_arguments
    def update(
        self,
        image: Frame | ImageSource | None,
        time: float | None = None,
        velocity: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
        depth: NDArray[Any] | None = None,
        intrinsics: IntrinsicsLike | None = None,
        age: float = 0.0,
    ) -> Report:
        """Takes the next frame, and returns its verdict, forecast, tracked parts and grasps.

        Args:
            image: A `Frame` from `open_source`, or a uint8 (H, W, 3) RGB array, a path or a PIL
                image. What a `Frame` knows takes the place of the other arguments. None, which a
                live source gives when its camera is late, brings a `blind` report.
            time: When the image was taken, in seconds. The default is now, on the monotonic clock.
            velocity: The camera's speed in m/s, as a number or a vector. None or NaN is unknown.
            angular_velocity: The same for its turning, in rad/s.
            depth: (H, W), aligned to the image: uint16 millimetres or float metres.
            intrinsics: With `depth`, they give each grasp a pose.
            age: How long ago the image was taken, in seconds.
        """
        if image is None:
            return self.no_frame(monotonic() if time is None else time)
        if not isinstance(image, Frame):
            image = Frame(read_image(image), monotonic() if time is None else time)
        return self._report(image, None, velocity, angular_velocity, depth, intrinsics, age)

    @checks_arguments
    def watch(
        self, frames: Iterable[Frame | None], velocity: ArrayLike | None = None
    ) -> Iterator[tuple[Frame | None, Report]]:
        """Each frame of a source with its report, as from `update`, but sooner for a recording.

        The network then runs on the next frames while the present one is fused. A report still
        rests on its own frame, and a live frame is never kept waiting.

        Args:
            frames: From `open_source`, or any other `Frame` objects in their order.
            velocity: The camera's speed in m/s, for frames that have none.
        """
        if (model := self.model) is None:
            yield from ((frame, self.update(frame, velocity=velocity)) for frame in frames)
            return
        with ExitStack() as stack:

            @cache  # made for the first recorded frame, so a live camera opens no more graphs
            def workers() -> tuple[Segmenter, ThreadPoolExecutor]:
                shared, ways = side_by_side(model)
                return shared, stack.enter_context(ThreadPoolExecutor(ways))

            def start(frame: Frame) -> Future[Merged]:
                shared, pool = workers()
                self._fusion.expect(read_image(frame.rgb))
                return pool.submit(self._seen, shared, frame.rgb, self._fusion.boxes())

            for frame, seen in started_ahead(frames, start):
                yield frame, self._report(frame, seen, velocity) if frame else self.update(None)

    def _seen(self, model: Segmenter, rgb: Pixels, expected: Floats) -> Merged:
        return model.cluster(model.sample(rgb, self.samples, self.seed, hints=expected))

    def _report(
        self,
        frame: Frame,
        started: Future[Merged] | None,
        velocity: ArrayLike | None,
        angular_velocity: ArrayLike | None = None,
        depth: NDArray[Any] | None = None,
        intrinsics: IntrinsicsLike | None = None,
        age: float = 0.0,
    ) -> Report:
        health = self._monitor.update(frame, None, velocity, angular_velocity, age)
        rgb, depth = read_image(frame.rgb), depth if frame.depth is None else frame.depth
        self._image_size, intrinsics = (rgb.shape[0], rgb.shape[1]), frame.intrinsics or intrinsics
        if self.model is None:
            return self._without_parts(health)

        self._fusion.follow(rgb, health.time)
        seen = started.result() if started else self._seen(self.model, rgb, self._fusion.boxes())
        forecast = health.forecast
        # An old or corrupt frame says nothing about the present.
        quality = health.usable * (1 - min(max(forecast.loss, forecast.lost_chance), 1))
        fused = self._fusion.update(seen, quality, _travels(forecast))
        grasps = Grasps()
        if health.usable:
            # From this frame alone, which the safe region is calibrated for, and never from memory.
            near = list(self._offered.values())
            found = self._grasps.update(seen, rgb, health.time, depth, intrinsics, near)
            grasps = self._steadied(found, fused)
            health = replace(health, reason=_reason(health, fused, grasps))
        return Report(
            **vars(health),
            parts=fused.parts,
            tracks=fused.tracks,
            found_now=[source is not None for source in fused.sources],
            moving=fused.moving,
            grasps=grasps,
        )

    @checks_arguments
    def no_frame(self, time: float) -> Report:
        """Call it when a live camera is late. The report is `blind`, and offers nothing."""
        return self._without_parts(self._monitor.no_frame(time))

    def _without_parts(self, health: Health) -> Report:
        names = self.model.class_names if self.model else ("background", "part")
        parts = Observations.of(names, self._image_size, 1, [])
        return Report(
            **vars(health), parts=parts, tracks=[], found_now=[], moving=[], grasps=Grasps()
        )

    def _steadied(self, found: Grasps, fused: Fused) -> Grasps:
        """The grasps that are safe. The last frame's keep their order, ahead of new ones."""
        places: dict[int | None, int] = {
            source: place for place, source in enumerate(fused.sources) if source is not None
        }
        refusals = {places[part]: why for part, why in found.refusals.items()}
        grasps, parts = Grasps((), refusals, found.depth_fault), fused.parts
        names, warnings = parts.names, _warnings(fused)
        for grasp in found:
            part = places[grasp.part]
            # Earlier frames may know better than this one.
            against = [why for why, flags in warnings.items() if flags[part]]
            if against or names[part] != grasp.name:
                grasps.refusals[part] = against[0] if against else TOO_UNCERTAIN
            else:
                grasps.append(
                    replace(grasp, part=part, working_part=places.get(grasp.working_part))
                )
        ranks = {track: rank for rank, track in enumerate(self._offered)}
        grasps.sort(key=lambda grasp: ranks.get(fused.tracks[grasp.part], len(ranks)))
        self._offered = {fused.tracks[grasp.part]: grasp.point for grasp in grasps}
        return grasps


def _warnings(fused: Fused) -> dict[str, list[bool]]:
    """For each thing that rules a grasp out, the parts that it is true of."""
    held, unfamiliar = fused.parts.held.tolist(), fused.parts.unfamiliar.tolist()
    return {HELD: held, UNFAMILIAR: unfamiliar, MOVING: fused.moving}


def _reason(health: Health, fused: Fused, grasps: Grasps) -> str:
    """The view's own reason, and what else a person who reads it should know."""
    counts = {kind: sum(flags) for kind, flags in _warnings(fused).items()}
    notes = [f"{n} {kind} part{'s' * (n > 1)}" for kind, n in counts.items() if n]
    if fused.parts.doubt > HIGH_DOUBT:
        notes.append("high doubt")
    if grasps.depth_fault:
        notes.append(f"no poses: {grasps.depth_fault}")
    return "; ".join(notes if notes and health.verdict == "ok" else [health.reason, *notes])


def _forecaster_for(model: Segmenter, given: Forecaster | None) -> Forecaster:
    """The given one, the model's own or the bundled one. Only the last may be for other weights."""
    own = [path for folder in model.folders if (path := folder / FORECASTER_FOLDER).is_dir()]
    if given is None and own and len(model.folders) == 1:
        given = load_forecaster(own[0])
    forecaster = given or load_forecaster()
    if forecaster.detector != model.identity:
        remedy = "Make one for this model with `surehand forecast collect` and `fit`."
        if not forecaster.is_for_surehand:
            remedy = "Leave out `model`, to get verdicts for that detector."
        if given and given.detector:
            raise SurehandError(
                f"The forecaster is for {given.detector}, not for {model.identity}. {remedy}"
            )
        log.warning("The forecaster may not be for this model, so it is a rough guide. %s", remedy)
    return forecaster


def _travels(forecast: Forecast) -> bool | None:
    """Whether the camera moves. None if its speeds do not say."""
    speeds = [forecast.features.get(name) for name in ("velocity", "angular_velocity")]
    if any(speed and speed > AT_REST for speed in speeds):
        return True
    return None if None in speeds else False
