"""The inputs that make a scenario, and the values that each may take."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

# Inputs that are not numbers: what a file held, or the shape of the source.
GRAIN_FILE, WIND_FILE, SOURCE = "grain_file", "wind_file", "source"
RECORDS = (GRAIN_FILE, WIND_FILE, SOURCE)
START = "start"  # under gridded weather. It is a date in tables, and hours since 1970 in between
PULSE_START = "pulse_start_h"  # only in scenarios that stand for one of several pulses


class Input(NamedTuple):
    """The values that an input may take, and the one it has if it is left out."""

    lowest: float
    highest: float
    default: float | None = None
    optional: bool = False


# The limits are wide. They catch wrong units, and values on which Ash3d fails silently.
INPUTS = {
    "volume_km3": Input(1e-12, 1e4),
    "mass_kg": Input(1.0, 3e16, optional=True),
    "mastin_factor": Input(1e-3, 1e3, optional=True),
    "height_km": Input(0.01, 65.0),  # the air is defined up to 1.3 times this
    "grain_mean_phi": Input(-10.0, 15.0),
    "grain_sd_phi": Input(0.0, 10.0),
    "wind_peak_km": Input(0.0, 100.0),
    "wind_width_km": Input(0.01, 1e6),
    "wind_max_ms": Input(0.0, 200.0),
    "wind_from_deg": Input(-360.0, 720.0),
    "duration_h": Input(0.001, 500.0),
    "diffusivity_m2s": Input(0.0, 1e6),
    "particle_density_kgm3": Input(50.0, 10_000.0),
    "shape_factor": Input(0.05, 1.0, 0.44),
    "magma_density_kgm3": Input(500.0, 5000.0, 2500.0),
    "deposit_density_kgm3": Input(50.0, 5000.0, 1000.0),
    "suzuki_a": Input(0.01, 100.0, optional=True),
    "grain2_fraction": Input(0.0, 1.0, optional=True),
    "grain2_mean_phi": Input(-10.0, 15.0, optional=True),
    "grain2_sd_phi": Input(0.0, 10.0, optional=True),
    "aggregate_fraction": Input(0.0, 1.0, optional=True),
    "aggregate_from_phi": Input(-2.0, 13.0, 4.0, optional=True),
    "aggregate_mean_phi": Input(-6.0, 8.0, 2.5, optional=True),
    "aggregate_sd_phi": Input(0.0, 5.0, 0.3, optional=True),
    "aggregate_density_kgm3": Input(50.0, 10_000.0, optional=True),
    "aggregate_shape_factor": Input(0.05, 1.0, optional=True),
    "spreading": Input(0.0, 10.0, 1.0, optional=True),
    "ground_km": Input(-0.5, 9.0, optional=True),
    "wind_turn_deg": Input(-360.0, 360.0, 0.0, optional=True),
    "wind_factor": Input(0.0, 5.0, 1.0, optional=True),
    "height_factor": Input(0.05, 20.0, 1.0, optional=True),
    "volume_factor": Input(1e-6, 1e6, 1.0, optional=True),
}

WIND_INPUTS = ("wind_peak_km", "wind_width_km", "wind_max_ms", "wind_from_deg")
WIND_CHANGES = ("wind_turn_deg", "wind_factor")  # to any kind of wind
PULSE_FACTORS = ("height_factor", "volume_factor")
FIRST_MODE = ("grain_mean_phi", "grain_sd_phi")
SECOND_MODE = ("grain2_fraction", "grain2_mean_phi", "grain2_sd_phi")
GRAIN_INPUTS = (*FIRST_MODE, *SECOND_MODE)
AGGREGATES = ("aggregate_fraction", "aggregate_from_phi", "aggregate_mean_phi", "aggregate_sd_phi")
AGGREGATE_GRAINS = ("aggregate_density_kgm3", "aggregate_shape_factor")  # else the particles'
DENSITIES = ("magma_density_kgm3", "deposit_density_kgm3")
AMOUNTS = ("volume_km3", "mass_kg", "mastin_factor")  # any one says how much erupts
ALL_AMOUNTS = (*AMOUNTS, "volume_factor")  # with that of a table of pulses
OF_PULSES = (*AMOUNTS, "height_km", "duration_h")  # what a table of pulses replaces
# All that a user's own control file can follow, besides a start and inputs of its own.
OF_OWN_SETUP = (*OF_PULSES, *PULSE_FACTORS, *DENSITIES, "diffusivity_m2s", "suzuki_a", "ground_km")
# These choose and weight a scenario's cases, and leave its wind and column as they are.
WEIGHT_INPUTS = (
    *(*ALL_AMOUNTS, *DENSITIES),
    *(*GRAIN_INPUTS, *AGGREGATES, *AGGREGATE_GRAINS, GRAIN_FILE),
)


def with_companions(names: Iterable[str]) -> list[str]:
    """The names, and the rest of each group that only comes whole."""
    given = list(names)
    if set(given) & set(AGGREGATE_GRAINS):
        given.append("aggregate_fraction")
    groups = (group for group in (SECOND_MODE, AGGREGATES) if set(group) & set(given))
    return list(dict.fromkeys(chain(given, *groups)))


def aggregates_need_density(names: Iterable[str]) -> bool:
    """Whether these inputs make aggregates that take the particles' density."""
    given = with_companions(names)
    return "aggregate_fraction" in given and "aggregate_density_kgm3" not in given
