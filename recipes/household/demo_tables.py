"""Renders the tables of `surehand demo`. They hold no scans or photos, and are not trained on."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from recipes.household import objects
from recipes.household.materials import Palette
from recipes.household.render import Film, render_table
from recipes.household.tables import random_table

KINDS = objects.hammer, objects.mug, objects.knife, objects.bowl, objects.screwdriver, objects.spoon
SEEDS = 2_000_017, 2_000_071, 2_000_001
FILM = Film(640, 480, 64, 12)


def write_tables(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS):
        table = random_table(Palette(np.random.default_rng(seed), []), None, KINDS)
        Image.fromarray(render_table(table, seed, FILM)[0]).save(out / f"{number}.jpg", quality=93)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    write_tables(parser.parse_args().out)
