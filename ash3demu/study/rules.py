"""Which input values can be simulated. Configs and tables are held to the same rules."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Bools, Ints
from ash3demu.physics.column import MAX_LAYERS, MIN_HEIGHT_LAYERS, TOP_OVER_HEIGHT, spans
from ash3demu.physics.scenario import (
    INPUTS,
    WIND_FILE,
    Scenarios,
    distinct,
    numbers,
    rise_km,
    take,
)
from ash3demu.study.sections import Bins

_SCENARIOS_LOOKED_AT = 10_000

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    name: str
    row: int
    message: str


def input_problem(
    scenarios: Scenarios, layer_km: float | None = None, bins_phi: Ints | None = None
) -> Problem | None:
    """The first value that is impossible, or that does not suit the layers or the bins."""
    for name, broken, rule in _rules(scenarios, layer_km, bins_phi):
        if broken.any():
            row = int(broken.argmax())
            return Problem(name, row, f"{scenarios[name][row]:g} {rule}")
    if WIND_FILE in scenarios:
        profiles, which = distinct(scenarios[WIND_FILE])
        bottom, top = np.array([(p.bottom_km, p.top_km) for p in profiles])[which].T
        short = ~spans(bottom, top, scenarios.get("ground_km", 0.0), scenarios["height_km"])
        if short.any():
            row = int(short.argmax())
            return Problem(
                WIND_FILE,
                row,
                f"{profiles[which[row]]} has wind from {bottom[row]:.3g} to {top[row]:.3g} km, "
                f"which does not span the column, up to {scenarios['height_km'][row]:g} km",
            )
    return None


def report_lumping(scenarios: Scenarios, bins: Bins) -> None:
    """Say how much of the mass lies beyond the bins, and so is put in the end ones."""
    from ash3demu.physics.grains import size_fractions

    first, last = bins.span
    wider = np.arange(first - 1, last + 2)
    fractions = size_fractions(take(scenarios, slice(_SCENARIOS_LOOKED_AT)), wider)
    coarser, finer = 100 * fractions[:, 0], 100 * fractions[:, -1]
    if bins.phi and finer.max() > 0.1:
        log.warning(
            "On average %.1f%% of the mass, and up to %.1f%%, is finer than the last bin, %d phi. "
            "It is lumped into that bin, and so falls too soon. Leave out bins.phi to follow it.",
            *(finer.mean(), finer.max(), last),
        )
    if coarser.max() > 1:
        log.warning(
            "On average %.1f%% of the mass, and up to %.1f%%, is coarser than the first bin, "
            "%d phi, and is lumped into it.",
            *(coarser.mean(), coarser.max(), first),
        )


def _rules(
    scenarios: Scenarios, layer_km: float | None, bins_phi: Ints | None
) -> Iterator[tuple[str, Bools, str]]:
    # The volume may follow from the others, whose own faults then say more.
    for name, values in sorted(
        numbers(scenarios).items(), key=lambda item: item[0] == "volume_km3"
    ):
        yield name, ~np.isfinite(values), "is not a number"
        if known := INPUTS.get(name):
            outside = (values < known.lowest) | (values > known.highest)
            grid = ", which is what the grid can hold" if name == "height_km" else ""
            yield name, outside, f"is outside {known.lowest:g} to {known.highest:g}{grid}"
    if layer_km is not None:
        height, lowest = rise_km(scenarios), round(MIN_HEIGHT_LAYERS * layer_km, 9)
        yield (
            "height_km",
            height < lowest,
            f"is too low for the grid: layers of {layer_km:g} km hold heights from {lowest:g} km "
            "above the ground up. Use a smaller grid.layer_km",
        )
        yield (
            "height_km",
            TOP_OVER_HEIGHT * height > MAX_LAYERS * layer_km,
            f"is too high for the grid: it needs over {MAX_LAYERS} layers of {layer_km:g} km. "
            "Use a larger grid.layer_km",
        )
    for mode in ("grain", "grain2"):
        if bins_phi is not None and f"{mode}_mean_phi" in scenarios:
            mean, first, last = scenarios[f"{mode}_mean_phi"], bins_phi[0], bins_phi[-1]
            yield (
                f"{mode}_mean_phi",
                (scenarios[f"{mode}_sd_phi"] == 0) & ((mean < first - 0.5) | (mean > last + 0.5)),
                f"is a single size that none of the bins, {first} to {last} phi, holds",
            )
