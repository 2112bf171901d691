"""Particles in a table."""

import logging
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.clouds.airborne import (
    HIGHEST_KM,
    ONE_SIZE,
    PROJECTION,
    AirborneAsh,
    of_particles,
)
from ash3demu.formats.frames import Frame
from ash3demu.formats.header import NUMBER
from ash3demu.formats.places import POSITION_COLUMNS
from ash3demu.formats.table import read_table
from ash3demu.formats.times import TIME_COLUMNS, read_distinct_times

log = logging.getLogger(__name__)


def read_particle_table(path: Path) -> AirborneAsh:
    """Read particles with a position and z_km, and perhaps mass_kg, size and time."""
    table = read_table(path, [*POSITION_COLUMNS, "z_km", "mass_kg", "size", *TIME_COLUMNS])
    if other := [name for key, name in table.unused().items() if key.startswith("mass")]:
        raise InputError(f"{path}: the column {other[0]} has an unknown unit. Give mass_kg.")
    table.report_unused()
    frame = Frame.of(table, None)
    frame = replace(frame, place=frame.place and replace(frame.place, projection=PROJECTION))
    km = np.column_stack([frame.locate(table), table.numbers("z_km")])
    table.require("z_km", km[:, 2] >= 0, "is below the ground")
    table.require("z_km", km[:, 2] <= HIGHEST_KM, "is too high. Is it in metres?")
    mass: Floats = np.ones(len(table))
    if "mass_kg" in table:
        mass = table.numbers("mass_kg")
        table.require("mass_kg", mass >= 0, "is negative")
    else:
        log.warning("%s has no column mass_kg, so each particle counts as 1 kg.", path)
    times, when = read_distinct_times(table)
    sizes, size = [ONE_SIZE], np.zeros(len(table), int)
    if "size" in table:
        table.require("size", table.text("size") != "", "is empty")
        spelt, labels = pd.factorize(np.array(table.text("size").tolist()))
        folded = [normalize("NFKC", label).casefold().rstrip(".") for label in labels]
        _, first, same = np.unique(folded, return_index=True, return_inverse=True)
        sizes, size = labels[first].tolist(), same[spelt]
        if all(map(NUMBER.fullmatch, sizes)):  # so that 1 and 1.0 are one size
            values, size = np.unique(table.numbers("size"), return_inverse=True)
            sizes = [f"{value:.12g}" for value in values]
    return of_particles(frame, times, sizes, km, mass, when * len(sizes) + size)
