"""Household objects with random proportions, as pieces that each belong to one affordance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recipes.household.materials import Material, Palette
from recipes.household.surfaces import Mesh, block, curve, hoop, lathe, loft, tube

CLASSES = (
    "grasp", "pound", "drive", "clamp", "turn", "cut", "contain", "wrap-grasp", "scoop", "support",
    "hit", "engine", "display",
)  # fmt: skip


class Piece(NamedTuple):
    part: str | None  # the pieces of one object that share a name are one part
    mesh: Mesh
    material: Material


Maker = Callable[[Palette], list[Piece]]


def changed(pieces: list[Piece], change: Callable[[Mesh], Mesh]) -> list[Piece]:
    return [piece._replace(mesh=change(piece.mesh)) for piece in pieces]


def handle(
    p: Palette, length: float, width: float, material: Material, neck: float = 0
) -> list[Piece]:
    """A solid handle from x = 0 back to -length. The share `neck` of it is a thin shank."""
    u, start = p.between, -neck * length
    widths = width * p.rng.uniform(0.78, 1.15, 5)
    bend = np.array([0, u(-0.1, 0.1), u(-0.3, 0.3)]) * width
    body = loft(
        start, -length, widths, widths * u(0.55, 1), bend, power=u(2, 4), caps=(0.03, u(0.02, 0.12))
    )
    pieces = [Piece("grasp", body, material)]
    if neck:
        shank = width * u(0.28, 0.55)
        pieces.append(
            Piece(
                "grasp", loft(0.004, start - 0.005, shank, shank * 0.8), p.mix(steel=3, plastic=1)
            )
        )
    if p.chance(0.3):  # a ferrule
        pieces.append(
            Piece(
                "grasp",
                loft(start, start - u(0.008, 0.025), widths[0] * 1.05, widths[0]),
                p.steel(),
            )
        )
    if p.chance(0.3):  # rivets, or the look of a hole to hang it by
        rivet, size = p.mix(steel=2, plastic=1), width * u(0.2, 0.35)
        for x in start - (length + start) * np.array([0.85, 0.55, 0.25])[: p.rng.choice([1, 3])]:
            pieces.append(
                Piece(
                    "grasp", loft(x - size / 2, x + size / 2, size, width, caps=(0.5, 0.5)), rivet
                )
            )
    return pieces


def stem(p: Palette, length: float, width: float, material: Material) -> list[Piece]:
    """The flat handle of a piece of cutlery, narrow at the neck."""
    u = p.between
    widths = width * np.array([u(0.45, 0.8), u(0.4, 0.7), u(0.6, 1), u(0.8, 1.1), u(0.8, 1.2)])
    thickness = u(0.002, 0.004) if material.metallic else width * u(0.25, 0.7)
    rise = np.array([0, u(0, 0.012), u(0, 0.006), 0])
    return [
        Piece(
            "grasp",
            loft(0.004, -length, widths, thickness, z=rise, power=3, caps=(0.005, 0.06)),
            material,
        )
    ]


def utensil(
    p: Palette, part: str, head: Callable[[], list[Mesh]], length: float, width: float
) -> list[Piece]:
    """A head on a handle: all of one material, or set in a grip."""
    material = p.mix(steel=4, plastic=4, wood=2)
    if p.chance(0.5):
        holder = stem(p, length, width, material)
    elif p.chance(0.3):  # a short, fat grip, as on a child's cutlery or a serving spoon
        holder = handle(p, 0.85 * length, width * p.between(1.4, 2), p.grip(), p.between(0, 0.25))
    else:
        holder = handle(p, length, width * 1.1, p.grip(), p.between(0.1, 0.55) * p.chance(0.7))
    return [*holder, *(Piece(part, mesh, material) for mesh in head())]


def knife(p: Palette) -> list[Piece]:
    u, table = p.between, p.chance(0.35)
    length, width = (u(0.08, 0.12), u(0.015, 0.022)) if table else (u(0.07, 0.22), u(0.011, 0.028))
    if not table and length > 0.13 and p.chance(0.5):
        width = u(0.03, 0.055)
    blunt = table or p.chance(0.2)
    outline = (
        [u(0.75, 1), 1, u(0.9, 1.1), u(0.85, 1), 0.7]
        if blunt
        else [1, u(0.9, 1), u(0.75, 0.95), u(0.5, 0.75), 0.05]
    )
    widths, grip_width = width * np.array(outline), u(0.012, 0.02) if table else u(0.017, 0.028)
    spine = min(grip_width, width) / 2 - widths / 2 * u(0.7, 1) - (width - widths) * u(0, 0.3)
    steel = p.mix(steel=9, plastic=1)
    blade = loft(
        0, length, widths, 0.002, spine, power=u(2, 6), caps=(0.01, 0.1 if blunt else 0.01)
    )
    if table and p.chance(0.7):
        holder = stem(p, u(0.1, 0.125), grip_width, steel)
    else:
        holder = handle(p, u(0.09, 0.135), grip_width, p.grip())
    side = p.rng.choice([0, 180])
    return changed([*holder, Piece("cut", blade, steel)], lambda mesh: mesh.turned("x", side))


def spoon(p: Palette) -> list[Piece]:
    u, large = p.between, p.chance(0.5)
    length = u(0.06, 0.11) if large else u(0.035, 0.065)
    width = length * u(0.55, 0.95)
    depth = width * u(0.1, 0.45 if large else 0.22) * (-1 if p.chance(0.1) else 1)
    bowl = loft(
        -0.002,
        length,
        width * np.array([u(0.85, 1.1), u(0.8, 1.1)]),
        0.003,
        dish=depth,
        caps=(u(0.4, 0.6), u(0.25, 0.5)),
    )
    reach = u(0.15, 0.27) if large else u(0.08, 0.14)
    return utensil(p, "scoop", lambda: [bowl], reach, u(0.014, 0.026) if large else u(0.01, 0.019))


def fork(p: Palette) -> list[Piece]:
    u, tines = p.between, p.rng.choice([3, 4, 4])
    length, width, root = u(0.04, 0.07), u(0.02, 0.03), u(0.35, 0.55)
    pitch = width / (tines - 0.35)
    head = [loft(-0.002, root * length, width, 0.003, power=4, dish=0.002, caps=(0.85, 0.01))]
    for y in (np.arange(tines) - (tines - 1) / 2) * pitch:
        head.append(
            loft(root * length - 0.002, length, [0.7 * pitch, 0.3 * pitch], 0.003, y, [0, 0, 0.006])
        )
    return utensil(p, "scoop", lambda: head, u(0.08, 0.14), u(0.01, 0.019))


def trowel(p: Palette) -> list[Piece]:
    """A garden trowel, a toy shovel or a flour scoop."""
    u = p.between
    length, width = u(0.08, 0.17), u(0.04, 0.095)
    outline = (
        [u(0.85, 1), 1, u(0.85, 1), u(0.55, 0.8), 0.1]
        if p.chance(0.6)
        else [u(0.8, 1), 1, u(0.8, 1.1)]
    )
    depth = width * (u(0.4, 0.7) if p.chance(0.3) else u(0.08, 0.4))
    material = p.mix(steel=1, plastic=1)
    blade = loft(
        0, length, width * np.array(outline), 0.003, dish=depth, caps=(u(0.04, 0.3), u(0.03, 0.3))
    )
    grip = material if p.chance(0.25) else p.grip()
    return [
        *handle(p, u(0.09, 0.18), u(0.02, 0.034), grip, u(0.1, 0.35) * p.chance(0.6)),
        Piece("scoop", blade, material),
    ]


def spatula(p: Palette) -> list[Piece]:
    u = p.between
    length, width = u(0.07, 0.12), u(0.05, 0.09)

    def plate(start: float, end: float, wide: float, y: float = 0, root: float = 0.02) -> Mesh:
        return loft(start * length, end * length, wide, 0.002, y, power=10, caps=(root, 0.04))

    head = [plate(-0.02, 1, width, root=u(0.1, 0.5))]
    if p.chance(0.5):  # slotted
        bars = (np.arange(4) - 1.5) * width / 3.7
        head = [
            plate(-0.02, 0.3, width, root=0.9),
            plate(0.8, 1, width),
            *(plate(0.25, 0.85, width * 0.19, y) for y in bars),
        ]
    return utensil(p, "support", lambda: head, u(0.16, 0.25), u(0.015, 0.026))


def hammer(p: Palette) -> list[Piece]:
    """A claw hammer, a club hammer, a mallet or a meat tenderiser."""
    u, kind = p.between, p.rng.random()
    size, reach, grip = u(0.022, 0.034), u(0.04, 0.065), p.grip()
    material = p.steel()
    if kind < 0.4:
        face = loft(0, reach, size * np.array([1.1, 0.9, 0.65, 1, 1]), size, power=u(2, 3))
        claw = loft(
            0,
            -reach * 1.15,
            size * np.array([1.1, 0.7, 0.1]),
            size * 0.9,
            [0, u(0, 0.006), u(0.005, 0.03)],
            power=4,
        )
        head = [face.moved(-0.003), claw]
    elif kind < 0.55:
        head = [loft(-reach, reach, size * np.array([u(0.15, 1), 1, 1.1, 1, 1]), size, power=8)]
    else:
        size, reach = u(0.03, 0.068), u(0.028, 0.06)
        material = (
            grip if p.chance(0.3) else p.mix(plastic=3, wood=2, steel=2, two_tone=1, printed=1)
        )
        barrel = size * np.array([1, u(0.8, 1.1), 1])
        head = [
            loft(-reach, reach, barrel, barrel, power=p.rng.choice([2, 2, 10]), caps=(0.04, 0.04))
        ]
    side, neck = p.rng.choice([0, 180]), u(0.25, 0.55) * p.chance(0.3)
    holder = handle(p, u(0.16, 0.32), min(u(0.018, 0.034), 0.9 * size), grip, neck)
    return [
        *holder,
        *(
            Piece("pound", m.turned("z", 90).turned("x", side).moved(size * 0.4), material)
            for m in head
        ),
    ]


def screwdriver(p: Palette) -> list[Piece]:
    u = p.between
    width, rod = u(0.016, 0.034), u(0.004, 0.008)
    widths = width * np.array([u(0.6, 1), u(0.55, 0.8), u(0.85, 1), 1, 1, u(0.8, 1)])
    body = loft(0, -u(0.07, 0.12), widths, widths, caps=(0.04, 0.12))
    shaft = loft(-0.002, u(0.05, 0.16), rod * np.array([1, 1, 1, 1, u(1, 1.4), 0.7]), rod)
    return [Piece("grasp", body, p.mix(two_tone=3, plastic=2)), Piece("drive", shaft, p.steel())]


def scissors(p: Palette) -> list[Piece]:
    u = p.between
    steel, length, width = p.steel(), u(0.06, 0.12), u(0.009, 0.016)
    grip, thickness, loop = p.mix(plastic=4, steel=1), u(0.005, 0.011), u(0.02, 0.03)
    opening, pieces = u(0, 22) * p.chance(0.5), []
    for side in (1, -1):
        long = u(0.03, 0.06)
        half = [
            Piece(
                "cut",
                loft(-0.018, length, width * np.array([1, 1, 0.8, 0.15]), 0.002, z=0.001 * side),
                steel,
            ),
            Piece("grasp", loft(-0.015, -0.045, width, thickness, [0, side * loop * 0.4]), grip),
            Piece(
                "grasp",
                hoop(long, loop, thickness).moved(-0.04 - long / 2, side * (loop + thickness) / 2),
                grip,
            ),
        ]
        pieces += [piece._replace(mesh=piece.mesh.turned("z", -side * opening)) for piece in half]
    return pieces


def pliers(p: Palette) -> list[Piece]:
    u = p.between
    steel, grip, along = p.steel(), p.mix(plastic=1, two_tone=1), np.linspace(0, 1, 14)
    length, spread, jaw, tip, thick = (
        u(0.1, 0.15),
        u(0.018, 0.035),
        u(0.04, 0.075),
        u(0.15, 0.7),
        u(0.009, 0.015),
    )
    pieces = []
    for side in (1, -1):
        path = side * curve([0.005, 0.8 * spread, spread, 0.9 * spread], along)
        widths = 0.013 * np.array([0.7, 1.1, 0.8, tip])
        pieces.append(Piece("grasp", tube(-length * along, path, thick), grip))
        pieces.append(
            Piece("clamp", loft(-0.003, jaw, widths, 0.009, side * widths / 2, power=5), steel)
        )
    return pieces


def wrench(p: Palette) -> list[Piece]:
    u, steel = p.between, p.steel()
    length, radius, gap = u(0.12, 0.22), u(0.011, 0.018), u(0.6, 0.9)
    angles = np.linspace(gap, 2 * np.pi - gap, 18) + u(0, 0.4)
    jaws = tube(
        radius * np.cos(angles),
        radius * np.sin(angles),
        radius * np.array([0.4, 0.9, 1.1, 0.9, 0.4]),
        0.007,
    )
    shank = loft(
        -1.2 * radius,
        -length,
        radius * np.array([1.3, 1.1, 1.3]),
        0.005,
        power=5,
        caps=(0.01, 0.06),
    )
    return [Piece("grasp", shank, steel), Piece("turn", jaws, steel)]


def racket(p: Palette) -> list[Piece]:
    u, frame = p.between, p.mix(plastic=1, two_tone=1)
    if p.chance(0.3):  # for table tennis
        face = loft(0, 0.16, u(0.14, 0.16), 0.01, power=8, caps=(0.5, 0.5))
        return [*handle(p, 0.1, 0.028, p.wood()), Piece("hit", face, p.plastic())]
    length, width, rim = u(0.22, 0.32), u(0.18, 0.25), u(0.008, 0.016)
    throat, string = u(0.08, 0.2), p.plastic()
    pieces = [Piece("hit", hoop(length, width, rim).moved(length / 2), frame)]
    for place in np.linspace(-0.85, 0.85, 11):
        chord = np.sqrt(1 - place**2) / 2 * np.array([-1, 1])
        across = tube(np.full(2, length / 2 * (1 + place)), chord * width, 0.002)
        along = tube(length * (0.5 + chord), np.full(2, width / 2 * place), 0.002)
        pieces += [Piece("hit", across, string), Piece("hit", along, string)]
    fan = u(0.15, 0.25) * width * p.chance(0.7)
    for side in (1, -1):
        pieces.append(
            Piece(
                "grasp",
                tube(
                    [-throat, -throat / 2, 0.07 * fan], side * fan * np.array([0.05, 0.3, 1]), rim
                ),
                frame,
            )
        )
    return pieces + changed(
        handle(p, u(0.13, 0.19), 0.03, p.grip()), lambda mesh: mesh.moved(-throat + 0.01)
    )


def drill(p: Palette) -> list[Piece]:
    u, shell, dark = (
        p.between,
        p.mix(two_tone=2, plastic=1, printed=1),
        Material(0.12 * p.colour() + 0.05),
    )
    size, length, drop = u(0.05, 0.07), u(0.11, 0.17), u(0.1, 0.13)
    body = size * p.rng.uniform(0.8, 1.1, 4)
    chuck = size * np.array([0.8, 0.7, 0.65, 0.35])
    grip = loft(
        size * 0.35, drop + size / 2, p.rng.uniform(0.036, 0.05, 4), 0.035, [0, u(0, 0.03)], power=3
    )
    pieces = [
        Piece(
            "engine",
            loft(-0.4 * length, 0.6 * length, body, body * 0.9, power=u(2, 4), caps=(0.1, 0.05)),
            shell,
        ),
        Piece("engine", loft(0.58 * length, 0.6 * length + u(0.04, 0.06), chuck, chuck), dark),
        Piece("grasp", grip.turned("z", 90), shell if p.chance(0.6) else dark),
    ]
    if p.chance(0.75):
        battery = block(u(0.08, 0.12), u(0.03, 0.055), 0.06, 6).moved(0, drop + size * 0.7, -0.03)
        pieces.append(Piece("grasp", battery, dark if p.chance(0.7) else shell))
    return changed(pieces, lambda mesh: mesh.turned("x", -90)) if p.chance(0.55) else pieces


def vessel(
    p: Palette,
    radii: list[float],
    height: float,
    outer: str | None,
    inner: str | None,
    material: Material,
) -> list[Piece]:
    """An open vessel from knots of its radius, bottom to top. The rim goes with the inside."""
    along = np.linspace(0, 1, 14) ** 1.5
    radius, wall = curve(radii, along), p.between(0.0015, 0.006)
    lining = material if material.texture.size == 3 and p.chance(0.7) else p.plastic()
    if material.metallic or material.transmission:
        lining = material
    elif lining is not material and p.chance(0.6):
        lining = Material(0.8 + 0.15 * p.colour(), 0.2)
    z, top = height * along, radius[-1]
    inside = lathe(
        [top, top - wall / 4, top - 3 * wall / 4, *(radius[::-1] - wall), 1e-4],
        [
            height,
            height + wall / 2,
            height + wall / 2,
            *(z[::-1] * 0.95 + 0.05 * height),
            0.05 * height,
        ],
    )
    pieces = [Piece(outer, lathe([1e-4, *radius], [0, *z]), material), Piece(inner, inside, lining)]
    if p.chance(0.18):  # a drink, or food
        level = p.rng.integers(8, 13)
        filling = p.mix(plastic=2, wood=1, printed=1)
        pieces.append(
            Piece(inner, lathe([radius[level] - wall / 2, 1e-4], [z[level]] * 2), filling)
        )
    return pieces


def ear(p: Palette, radii: list[float], height: float, material: Material) -> Piece:
    """The loop handle of a mug or a jug."""
    u, angles = p.between, np.linspace(-1.57, 1.57, 18)
    span, reach, thick = height * u(0.24, 0.38), u(0.022, 0.042), u(0.006, 0.012)
    zs = height * u(0.5, 0.58) + span * np.sin(angles)
    xs = (
        curve(radii, zs / height)
        - 0.001
        + reach * np.cos(angles) ** u(0.55, 1) * (1 + u(0, 0.25) * np.sin(angles))
    )
    loop = tube(xs, zs, thick, thick * u(1, 1.9))
    return Piece("grasp", loop.turned("x", 90), material)


def cup(p: Palette, with_handle: bool = False) -> list[Piece]:
    u = p.between
    top, height = u(0.032, 0.052), u(0.06, 0.115 if with_handle else 0.15)
    foot = u(0.92, 1.05) if p.chance(0.55 if with_handle else 0.2) else u(0.55, 0.85)
    radii = [top * foot, top * ((1 + foot) / 2 + u(-0.03, 0.14) * p.chance(0.5)), top]
    material = p.mix(plastic=5, printed=4, steel=0.5, glass=0.3 if with_handle else 1.5)
    pieces = vessel(p, radii, height, "wrap-grasp", "contain", material)
    if with_handle:
        plain = (
            material
            if material.transmission
            else Material(material.texture[:1, :1], material.roughness, material.metallic)
        )
        pieces.append(ear(p, radii, height, plain))
    tipped = p.chance(0.06)
    return changed(pieces, lambda mesh: mesh.turned("x", 90)) if tipped else pieces


def mug(p: Palette) -> list[Piece]:
    return cup(p, with_handle=True)


def bowl(p: Palette) -> list[Piece]:
    u = p.between
    top = u(0.05, 0.13)
    belly = (u(0.7, 0.88), u(0.88, 0.98)) if p.chance(0.6) else (u(0.55, 0.75), u(0.78, 0.9))
    radii = [top * share for share in (u(0.35, 0.55), *belly, 1)]
    return vessel(
        p,
        radii,
        top * u(0.45, 1.15),
        "contain",
        "contain",
        p.mix(plastic=6, printed=2, steel=1, wood=1, glass=0.5),
    )


def pot(p: Palette) -> list[Piece]:
    """A flower pot, a cooking pot, a saucepan or a frying pan."""
    u, kind = p.between, p.rng.random()
    top, material = u(0.055, 0.12), p.mix(steel=1, plastic=1)
    if kind < 0.3:
        radii = [0.7 * top, 0.8 * top, 0.88 * top, 0.92 * top, top * u(0.95, 1.05)]
        return vessel(p, radii, top * u(1.3, 1.9), "wrap-grasp", "contain", p.plastic())
    pan = kind > 0.7
    height = top * (u(0.3, 0.45) if pan else u(0.9, 1.4))
    pieces = vessel(
        p,
        [top * (0.8 if pan else 0.97), top],
        height,
        "contain" if pan else "wrap-grasp",
        "contain",
        material,
    )
    holder = handle(p, u(0.13, 0.19), u(0.02, 0.03), p.grip(), u(0.1, 0.25))
    return pieces + changed(
        holder, lambda mesh: mesh.turned("y", 10).moved(-top - 0.003, 0, 0.85 * height)
    )


def bottle(p: Palette) -> list[Piece]:
    u = p.between
    radius, height, shoulder, neck = u(0.025, 0.045), u(0.12, 0.28), u(0.5, 0.8), u(0.011, 0.024)
    along, power = np.linspace(0, 1, 10), u(2, 4) if p.chance(0.3) else 2
    body = radius * curve([1, u(0.88, 1.05), 1], along)
    top = curve([radius, u(neck, radius), neck, neck], along)
    material, cap = p.mix(plastic=4, glass=2, printed=2, steel=1), u(0.012, 0.03)
    surfaces = [
        (
            lathe(
                [1e-4, *body, *top],
                np.r_[0, along * shoulder, shoulder + 0.01 + along * (0.99 - shoulder)] * height,
                power,
            ),
            material,
        ),
        (
            lathe(
                [neck * 1.1, neck * 1.1, neck, 1e-4], height + cap * np.array([-0.1, 0.95, 1, 1])
            ),
            p.plastic(),
        ),
    ]
    if p.chance(0.65):
        surfaces.append(
            (lathe(body[2:9] + 0.0006, along[2:9] * shoulder * height, power), p.printed())
        )
    squash, tilt = u(0.55, 1) if power > 2 else 1, 90 * p.chance(0.15)
    return [
        Piece("wrap-grasp", mesh.scaled([1, squash, 1]).turned("x", tilt), m)
        for mesh, m in surfaces
    ]


def can(p: Palette) -> list[Piece]:
    radius, height, tilt = p.between(0.025, 0.05), p.between(0.05, 0.14), 90 * p.chance(0.12)
    lid = lathe(
        radius * np.array([1, 1.02, 0.96, 0.93, 0.6, 1e-3]),
        height + np.array([0, 3, 3, -1, 0, 0]) / 1000,
    )
    side = lathe([1e-4, radius, radius, radius], [0, 0, 0.002, height])
    return [
        Piece("wrap-grasp", side.turned("x", tilt), p.printed()),
        Piece("wrap-grasp", lid.turned("x", tilt), p.mix(steel=3, plastic=1)),
    ]


def screen(p: Palette) -> list[Piece]:
    """A phone or a tablet lying flat, a laptop, or a monitor on its foot."""
    u, kind, shell = (
        p.between,
        p.rng.random(),
        Material(p.colour().mean(2, keepdims=True).repeat(3, 2), 0.4),
    )
    width = u(0.12, 0.22) if kind < 0.3 else u(0.25, 0.36)
    height, bezel = width * u(0.5, 0.72), u(0.008, 0.03)
    picture = Material(p.printed().texture if p.chance(0.5) else p.colour() * 0.05 + 0.03, 0.12)
    pieces = [
        Piece(None, block(width + bezel, height + bezel, 0.01), shell),
        Piece("display", block(width, height, 0.002, 40).moved(z=0.0095), picture),
    ]
    if kind < 0.3:
        return pieces
    lean, lift = (u(55, 85), 0.01) if kind < 0.7 else (88, u(0.05, 0.1))
    pieces = changed(
        pieces, lambda mesh: mesh.moved(y=(height + bezel) / 2).turned("x", lean).moved(z=lift)
    )
    if kind < 0.7:
        keys = Piece(
            None, block(0.85 * width, 0.45 * height, 0.014).moved(y=-0.35 * height), p.ground(64)
        )
        return [
            *pieces,
            keys,
            Piece(None, block(width + bezel, height, 0.012).moved(y=-height / 2), shell),
        ]
    return [
        *pieces,
        Piece(None, block(0.04, 0.015, lift + 0.05).moved(y=0.012), shell),
        Piece(None, block(0.15, 0.11, 0.01), shell),
    ]


def pen(p: Palette) -> list[Piece]:
    u = p.between
    length, width, body = u(0.11, 0.17), u(0.007, 0.016), p.mix(plastic=3, two_tone=2, steel=0.5)
    return [
        Piece(None, loft(0, length, width, width, caps=(0.02, u(0.03, 0.15))), body),
        Piece(None, loft(-0.002, length * u(0.1, 0.35), width * 1.15, width * 1.15), p.plastic()),
    ]


def cable(p: Palette) -> list[Piece]:
    heading = np.cumsum(curve(p.rng.normal(0, 0.2, 6), np.linspace(0, 1, 50)))
    step = p.between(0.004, 0.012)
    xs, ys = step * np.cumsum(np.cos(heading)), step * np.cumsum(np.sin(heading))
    return [Piece(None, tube(xs, ys, p.between(0.003, 0.012)), p.plastic())]


def clutter(p: Palette) -> list[Piece]:
    """A box, a book, a strip, a ball, a lump or a roll of tape."""
    u, kind, material = (
        p.between,
        p.rng.random(),
        p.mix(printed=4, plastic=3, wood=1, two_tone=1, steel=0.5),
    )
    if kind < 0.5:
        mesh = block(
            u(0.04, 0.22), u(0.03, 0.16), u(0.005, 0.03) if p.chance(0.5) else u(0.03, 0.18)
        )
    elif kind < 0.62:
        mesh = block(u(0.12, 0.3), u(0.015, 0.04), u(0.002, 0.02))
    elif kind < 0.92:
        size = u(0.03, 0.1)
        lumps = size * p.rng.uniform(0.6, 1.2, (2, 5)) ** p.chance(0.6)
        mesh = loft(0, size * u(1, 1.8), *lumps, caps=(0.5, 0.5))
    else:
        size = u(0.05, 0.1)
        mesh = hoop(size, size, u(0.008, 0.02), 0.02)
    return [Piece(None, mesh, material)]


# How often each kind is drawn.
KINDS: dict[Maker, float] = {
    knife: 11, spoon: 9, fork: 4, trowel: 7, spatula: 3, hammer: 10, screwdriver: 3.5,
    scissors: 2.5, pliers: 1, racket: 2, drill: 4, cup: 4, mug: 7, bowl: 5, pot: 3, bottle: 3.5,
    can: 2, screen: 1, pen: 4.5, cable: 2, clutter: 7,
}  # fmt: skip
