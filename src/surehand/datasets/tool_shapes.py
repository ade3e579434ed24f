"""Outlines of hand tools. Each lies along x from its handle, and is about one unit long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from surehand.arrays import Floats

Colour = tuple[float, float, float]

STEEL, DARK_STEEL, RUBBER = (0.78, 0.79, 0.82), (0.42, 0.43, 0.46), (0.11, 0.11, 0.12)
ASH = (0.86, 0.68, 0.42)
PAINTS = ((0.8, 0.1, 0.08), (0.95, 0.72, 0.06), (0.1, 0.28, 0.72), (0.95, 0.4, 0.07))


@dataclass(frozen=True)
class Piece:
    """A region of one material. Later pieces lie on earlier ones."""

    part: str
    outline: Floats  # (P, 2)
    colour: Colour
    metal: bool = False
    bevel: float = 0.02  # how far in from the edge the surface stops rising
    holes: Sequence[Floats] = ()


def _smooth(points: Sequence[tuple[float, float]] | Floats) -> Floats:
    """A closed outline with its corners cut, three times over (Chaikin's method)."""
    outline = np.array(points, float)
    for _ in range(3):
        following = np.roll(outline, -1, axis=0)
        cuts = [0.8 * outline + 0.2 * following, 0.2 * outline + 0.8 * following]
        outline = np.stack(cuts, axis=1).reshape(-1, 2)
    return outline


def _turned(*profile: tuple[float, float]) -> Floats:
    """A shape that is symmetric about the x axis, from (x, half width) pairs."""
    return _smooth([*profile, *((x, -half) for x, half in reversed(profile))])


def _disc(x: float, y: float, radius: float, sides: int = 32) -> Floats:
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def _paint(rng: np.random.Generator) -> Colour:
    return PAINTS[rng.integers(len(PAINTS))]


def hammer(rng: np.random.Generator) -> list[Piece]:
    shaft = _turned(
        (0, 0.045), (0.03, 0.05), (0.35, 0.045), (0.62, 0.028), (0.88, 0.034), (0.9, 0.034)
    )
    grip = _turned(
        (-0.01, 0.05), (0.02, 0.058), (0.12, 0.048), (0.3, 0.054), (0.44, 0.044), (0.45, 0.04)
    )
    cheek = [(0.83, -0.042), (0.84, -0.045), (0.89, -0.05), (0.915, -0.09), (0.915, -0.115)]
    face = [(0.893, -0.125), (0.893, -0.185), (0.9, -0.19), (0.985, -0.19), (0.992, -0.185)]
    crown = [(0.992, -0.125), (0.97, -0.115), (0.97, -0.09), (1.0, -0.04), (1.0, 0.05)]
    claw = [(0.97, 0.14), (0.9, 0.215), (0.86, 0.235), (0.905, 0.16), (0.92, 0.09), (0.89, 0.05)]
    head = _smooth([*cheek, *face, *crown, *claw, (0.84, 0.045), (0.83, 0.042)])
    return [
        Piece("grasp", shaft, ASH if rng.random() < 0.5 else _paint(rng), bevel=0.04),
        Piece("grasp", grip, RUBBER, bevel=0.05),
        Piece("pound", head, DARK_STEEL if rng.random() < 0.5 else STEEL, True, 0.03),
    ]


def screwdriver(rng: np.random.Generator) -> list[Piece]:
    end, paint = rng.uniform(0.38, 0.46), _paint(rng)
    blade = _turned(
        (end - 0.03, 0.015), (0.88, 0.015), (0.9, 0.015), (0.93, 0.024), (1, 0.014), (1.002, 0.013)
    )
    profile = [
        (0, 0.03),
        (0.06, 0.064),
        (0.5, 0.068),
        (0.72, 0.04),
        (0.85, 0.04),
        (0.94, 0.06),
        (1, 0.03),
    ]
    handle = _turned(*((x * end, half) for x, half in profile))
    inlay = _turned((0.1 * end, 0.008), (0.2 * end, 0.014), (0.5 * end, 0.014), (0.6 * end, 0.005))
    return [
        Piece("drive", blade, STEEL, True, 0.015),
        Piece("grasp", handle, paint, bevel=0.06),
        *(Piece("grasp", np.add(inlay, (0, y)), RUBBER, bevel=0.006) for y in (-0.03, 0.03)),
    ]


def pliers(rng: np.random.Generator) -> list[Piece]:
    spread, paint = rng.uniform(0.85, 1.2), _paint(rng)
    spine = np.array(
        [(0, 0.1), (0.03, 0.11), (0.22, 0.145), (0.42, 0.125), (0.56, 0.065), (0.58, 0.055)]
    )
    spine[:4, 1] *= spread
    handle = _smooth(np.concatenate([np.add(spine, (0, 0.034)), np.add(spine, (0, -0.034))[::-1]]))
    outer = [(0.54, 0.035), (0.56, 0.09), (0.63, 0.05), (0.68, 0.085), (0.76, 0.08), (0.99, 0.024)]
    jaw = _smooth([*outer, (1, 0.003), (0.98, 0.003), (0.78, 0.004), (0.74, -0.04), (0.64, -0.04)])
    return [
        *(Piece("clamp", jaw * (1, side), DARK_STEEL, True, 0.02) for side in (1, -1)),
        Piece("clamp", _disc(0.69, 0, 0.028), STEEL, True, 0.012),
        *(Piece("grasp", handle * (1, side), paint, bevel=0.034) for side in (1, -1)),
    ]


def wrench(rng: np.random.Generator) -> list[Piece]:
    shank = _turned((0, 0.02), (0.03, 0.062), (0.2, 0.056), (0.7, 0.042), (0.79, 0.05), (0.8, 0.05))
    groove = _turned((0.16, 0.02), (0.18, 0.028), (0.64, 0.02), (0.66, 0.015))
    head = _turned((0.72, 0.044), (0.78, 0.058), (0.83, 0.12), (0.935, 0.135), (1.02, 0.08))
    gap, tilt = rng.uniform(0.045, 0.055), 0.035
    slot = [(1.1, gap + tilt), (0.9, gap), (0.865, 0), (0.91, -gap), (1.1, tilt - gap)]
    eye = _disc(0.075, 0, 0.027)
    return [
        Piece("grasp", shank, STEEL, True, 0.014, [eye]),
        Piece("grasp", groove, (0.6, 0.61, 0.64), True, 0.006),
        Piece("turn", head, STEEL, True, 0.016, [np.array(slot)]),
    ]


# Each with its usual length, as a share of the scene's height.
TOOLS: tuple[tuple[Callable[[np.random.Generator], list[Piece]], float], ...] = (
    (hammer, 0.8),
    (screwdriver, 0.62),
    (pliers, 0.56),
    (wrench, 0.62),
)
