"""Kinds of camera fault that the simulator does not make, so that nothing was fitted on them.

Each takes a 640-pixel RGB frame, a strength from 0 to 1 and a generator.
"""

import io

import av
import cv2
import numpy as np


def over(rgb, layer, opacity):
    return (rgb + opacity[..., None] * (np.float32(layer) - rgb)).clip(0, 255).astype(np.uint8)


def h264(frames, **options):
    """The frames after a round trip through x264."""
    file = io.BytesIO()
    with av.open(file, "w", "h264") as container:
        stream = container.add_stream("libx264", 30, {"threads": "1", **options})
        stream.height, stream.width = (side // 2 * 2 for side in frames[0].shape[:2])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue()), format="h264") as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def cable(rgb, strength, rng):
    """Loose cables or straps hang across the view."""
    marks, along = np.zeros(rgb.shape[:2], np.uint8), np.linspace(0, 1, 40)
    for _ in range(1 + int(5 * strength)):
        curve = np.polyval(np.polyfit([0, 0.5, 1], rng.random(3), 2), along)
        points = np.column_stack([curve, along]) * rgb.shape[1::-1]
        cv2.polylines(marks, [np.int32(points)], False, 255, int(15 + 80 * strength))
    return over(rgb, rng.uniform(0, 110, 3), cv2.blur(marks, (13, 13)) / np.float32(255))


def crumpled_film(rgb, strength, rng):
    """Each facet of a plastic film shifts its part of the view, and reflects some light."""
    seeds = np.uint8(rng.random(rgb.shape[:2]) > 0.0006)
    facets = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1]
    shifts = rng.normal(0, 3 + 22 * strength, (2, facets.max() + 1))
    ys, xs = np.float32(np.indices(rgb.shape[:2]) + shifts[:, facets])
    shown = cv2.remap(rgb, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return over(shown, 235, np.float32(0.7 * strength * rng.random(facets.max() + 1) ** 2)[facets])


def spin(rgb, strength, rng):
    """A wrist turns about the camera's axis during the exposure."""
    size, centre = rgb.shape[1::-1], rng.uniform(0.3, 0.7, 2) * rgb.shape[1::-1]
    for halving in range(1, 6):
        turn = cv2.getRotationMatrix2D(centre, 25 * strength * (-0.5) ** halving, 1)
        turned = cv2.warpAffine(rgb, turn, size, borderMode=cv2.BORDER_REFLECT)
        rgb = cv2.addWeighted(rgb, 0.5, turned, 0.5, 0)
    return rgb


def projector_dots(rgb, strength, rng):
    """A depth camera's infrared pattern, seen in the dark without a filter."""
    dots = cv2.GaussianBlur(np.float32(rng.random(rgb.shape[:2]) < 0.02 * strength), (0, 0), 1.3)
    dim = rgb.mean(2, keepdims=True) * (1 - 0.75 * strength) * np.float32([1, 0.8, 1])
    return (dim + 2200 * dots[..., None]).clip(0, 255).astype(np.uint8)


def overflow(rgb, strength, rng):
    """Too many bits are cut to eight from the wrong end, so levels wrap around."""
    return (rgb * (1.1 + 5 * strength**2)).astype(np.uint16).astype(np.uint8)


def stuck_wire(rgb, strength, rng):
    """One data line of the sensor's bus is broken, and reads at random along each row."""
    runs = rng.integers(2, size=(len(rgb), 40), dtype=np.uint8) << (4 + int(3.99 * strength))
    return rgb ^ cv2.resize(runs, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)[..., None]


def slipped_hood(rgb, strength, rng):
    """A lens has come loose in its mount: all but a small circle is out of focus and dim."""
    ys, xs = np.indices(rgb.shape[:2], np.float32)
    x, y = rng.random(2) * rgb.shape[1::-1]
    far = (np.hypot(xs - x, ys - y) / (600 - 480 * strength)).clip(0, 1) ** 2
    return over(rgb, 0.6 * cv2.blur(cv2.blur(rgb, (25, 25)), (15, 15)), far)


def starved_h264(rgb, strength, rng):
    small = cv2.resize(rgb, None, fx=1 - 0.7 * strength, fy=1 - 0.7 * strength)
    return cv2.resize(h264([small], qp=str(int(42 + 9 * strength)))[0], rgb.shape[1::-1])


def ccd_smear(rgb, strength, rng):
    """Lamps and reflections bleed along the sensor's columns."""
    lamps = np.float32(rng.random((1, rgb.shape[1] // 8)) < 0.5 * strength)
    columns = cv2.GaussianBlur(cv2.resize(lamps, (rgb.shape[1], 1)), (0, 0), 4)
    return over(rgb, (255, 235, 255), (1.6 * columns).clip(0, 1))


def dawn_in_mist(rgb, strength, rng):
    """Little contrast, which the camera stretches, and its noise with it."""
    faint = 90 + (rgb - np.float32(128)) * 0.3 ** (1 + 2 * strength) + rng.normal(0, 1.5, rgb.shape)
    planes = cv2.split(cv2.blur(faint.round().astype(np.uint8), (2, 2)))
    return cv2.merge([cv2.createCLAHE(20, (4, 4)).apply(plane) for plane in planes])


UNSEEN = (
    *(cable, crumpled_film, spin, projector_dots, overflow, stuck_wire, slipped_hood),
    *(starved_h264, ccd_smear, dawn_in_mist),
)
