"""Short clips of sound scenes, and of cameras with everyday faults, for the table of verdicts.

None of them is made by the simulator that the forecaster was fitted on.
"""

import cv2
import numpy as np
from unseen_faults import h264, over

from surehand.utils.images import images_under, read_image

HEIGHT, WIDTH = 480, 640
YS, XS = np.indices((HEIGHT, WIDTH), np.float32)


def photos_in(folder):
    return [cv2.resize(read_image(path), (WIDTH, HEIGHT)) for path in images_under(folder)]


def photo_sets(data):
    return {"Tools": photos_in(data / "tools/test"), "Household": photos_in(data / "household/val")}


def filmed(rgb, count, rng, sigma=2.0):
    """Frames of a still scene, each with its own sensor noise."""
    noise = sigma * rng.standard_normal((len(rgb) + count, *rgb.shape[1:]), np.float32)
    return [cv2.add(rgb, noise[n : n + len(rgb)], dtype=cv2.CV_8U) for n in range(count)]


def table(colour, rng, grain=0.0):
    """A bare surface under a lamp."""
    x, y = rng.uniform(100, 500, 2)
    light = 1 - rng.uniform(0, 0.2) * ((XS - x) ** 2 + (YS - y) ** 2) / 500**2
    texture = grain * cv2.blur(rng.standard_normal((HEIGHT, WIDTH), np.float32), (9, 1))
    return (light[..., None] * colour + texture[..., None]).clip(0, 255).astype(np.uint8)


def belt(rng):
    """Dark rubber between two rails."""
    view = table(np.full(3, rng.uniform(30, 60)), rng, grain=6)
    view[:40], view[-40:] = 170, 170
    return view


def on_mat(photo, rng):
    hue = np.uint8([[[rng.integers(180), rng.integers(170, 256), rng.integers(120, 230)]]])
    mat = table(cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0], rng, grain=4)
    return over(mat, photo.pixels(), cv2.blur(np.float32(photo.masks().any(0)), (2, 2)))


def simulated(photo, rng):
    """Flat colours with no noise, on a chequered floor."""
    floor = np.where((XS // 80 + YS // 80) % 2 > 0, 150, 175).astype(np.uint8)
    view = cv2.cvtColor(floor, cv2.COLOR_GRAY2RGB)
    for mask in photo.masks():
        view[mask] = photo.pixels()[mask].mean(0) * rng.uniform(0.5, 0.9)
    return view


def compressed(rgb, count, rng):
    return h264(filmed(rgb, count, rng), crf=str(rng.integers(18, 30)), preset="veryfast")


def covered(share, colour, softness):
    def fault(rgb, rng):
        place = rng.choice([XS / WIDTH, 1 - XS / WIDTH, YS / HEIGHT, 1 - YS / HEIGHT])
        return over(rgb, colour, (0.5 + (share - place) / softness).clip(0, 1))

    return fault


def muddy(rgb, rng):
    splashes = cv2.GaussianBlur(rng.random((60, 80), np.float32), (0, 0), 3)
    hidden = cv2.resize(np.float32(splashes > np.median(splashes)), (WIDTH, HEIGHT))
    return over(rgb, (75, 58, 35), cv2.blur(hidden, (15, 15)))


def misread_rows(rgb, rng):
    padded = np.pad(rgb, ((0, 0), (0, rng.choice([4, 8, 16, 32, 64])), (0, 0)))
    return padded.ravel()[: rgb.size].reshape(rgb.shape)


def green(rgb, _):
    return np.where(YS[..., None] < HEIGHT / 3, rgb, np.uint8([0, 135, 0]))


EVERYDAY_FAULTS = {
    "Half covered by black tape": covered(0.5, 12, 0.005),
    "Half covered by grey card": covered(0.5, 120, 0.1),
    "Three quarters covered by a finger": covered(0.75, (150, 70, 55), 0.15),
    "Lens cap": covered(2, 4, 1),
    "Mud on half the lens": muddy,
    "Wrong row stride": misread_rows,
    "Two thirds solid green": green,
    "Night": lambda rgb, _: rgb // 30,
    "Overexposed": lambda rgb, _: cv2.convertScaleAbs(rgb, alpha=5, beta=60),
    "Streaked by 60 pixels": lambda rgb, _: cv2.blur(rgb, (60, 1)),
    "Out of focus": lambda rgb, _: cv2.GaussianBlur(rgb, (0, 0), 10),
}


def with_clock(frames):
    return [
        cv2.putText(frame.copy(), f"12:00:{n / 10:05.2f}", (10, 40), 0, 1.2, (255, 255, 255), 2)
        for n, frame in enumerate(frames)
    ]


# Each turns eight live frames into what a stuck driver sends after them.
STUCK_STREAMS = {
    "Frozen": lambda live: live[-1:] * 8,
    "Frozen, with a ticking clock": lambda live: with_clock(live[-1:] * 8),
    "Three stale buffers": lambda live: live[-3:] * 3,
    "Eight stale buffers": lambda live: live,
}
