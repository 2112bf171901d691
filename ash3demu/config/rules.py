"""Which input values can be simulated. Configs and tables are held to the same rules."""

import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.sections import Bins
from ash3demu.core.eruption import rise_km
from ash3demu.core.inputs import INPUTS, WIND_FILE
from ash3demu.physics.sources import MAX_LAYERS, MIN_HEIGHT_LAYERS, TOP_OVER_HEIGHT

if TYPE_CHECKING:
    from ash3demu.config.config import Config
    from ash3demu.core.scenarios import Scenarios

_SCENARIOS_LOOKED_AT = 10_000
_LOWEST_GAP_KM = 2.0  # a wind profile may start this far above the ground

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    """What is wrong with one input of one scenario."""

    name: str
    row: int
    message: str


def spans(bottom_km: Any, top_km: Any, ground_km: Any, height_km: Any) -> Bools:
    """Whether a wind profile between these heights will do for a column."""
    return np.asarray((bottom_km <= ground_km + _LOWEST_GAP_KM) & (top_km >= height_km))


def input_problem(
    numbers: Mapping[str, Floats], layer_km: float | None, bins_phi: Ints
) -> Problem | None:
    """The first value that is impossible, or that does not suit the layers or the bins."""
    for name, broken, rule in _rules(numbers, layer_km, bins_phi):
        if broken.any():
            row = int(broken.argmax())
            return Problem(name, row, f"{numbers[name][row]:g} {rule}")
    return None


def scenario_problem(scenarios: "Scenarios", config: "Config") -> Problem | None:
    """The first impossible input, or else the first wind profile that does not span its column."""
    problem, profiles = config.input_problem(scenarios.numbers), scenarios.profiles
    if problem or not profiles:
        return problem
    bottom, top = np.array([(p.bottom_km, p.top_km) for p in profiles.options])[profiles.index].T
    short = ~spans(bottom, top, scenarios.ground_km, scenarios["height_km"])
    if not short.any():
        return None
    row = int(short.argmax())
    return Problem(
        WIND_FILE,
        row,
        f"{profiles[row]} has wind from {bottom[row]:.3g} to {top[row]:.3g} km, "
        f"which does not span the column, up to {scenarios['height_km'][row]:g} km",
    )


def report_lumping(scenarios: "Scenarios", bins: Bins) -> None:
    """Say how much of the mass lies beyond the bins, and so is put in the end ones."""
    first, last = bins.span
    wider = np.arange(first - 1, last + 2)
    fractions = scenarios.take(slice(_SCENARIOS_LOOKED_AT)).grain_classes(wider).fraction
    coarser, finer = 100 * fractions[:, 0], 100 * fractions[:, len(wider) - 1]
    if bins.phi and finer.max() > 0.1:
        log.warning(
            "On average %.1f%% of the mass, and up to %.1f%%, is finer than the last bin, %d phi. "
            "It is lumped into that bin, and so falls too soon. Leave out bins.phi to follow it.",
            finer.mean(),
            finer.max(),
            last,
        )
    if coarser.max() > 1:
        log.warning(
            "On average %.1f%% of the mass, and up to %.1f%%, is coarser than the first bin, "
            "%d phi, and is lumped into it.",
            coarser.mean(),
            coarser.max(),
            first,
        )


def unerupted(scenarios: "Scenarios", config: "Config") -> Floats:
    """The share of each one's ash that has yet to erupt at `follow_h`."""
    if not config.follow_h or config.own_setup:  # where Ash3d's own account has it
        return np.zeros(len(scenarios))
    if not config.pulses:
        return np.maximum(1 - config.follow_h / scenarios["duration_h"], 0)
    table = config.pulses.table
    to_come = np.clip(1 - (config.follow_h - table.start_h) / table.duration_h, 0, 1)
    return np.full(len(scenarios), table.shares @ to_come)


def report_unerupted(scenarios: "Scenarios", config: "Config") -> None:
    """Warn of eruptions that `follow_h` stops before their end."""
    if (stopped := (shares := unerupted(scenarios, config)) > 1e-6).any():
        log.warning(
            "follow_h, %g h from the start, ends before the eruption does in %s of %s scenarios. "
            "Up to %.1f%% of the ash never erupts, and is not in the deposit.",
            config.follow_h,
            f"{stopped.sum():,}",
            f"{len(scenarios):,}",
            100 * shares.max(),
        )


def _rules(
    numbers: Mapping[str, Floats], layer_km: float | None, bins_phi: Ints
) -> Iterator[tuple[str, Bools, str]]:
    # The volume may follow from the others, whose own faults then say more.
    for name, values in sorted(numbers.items(), key=lambda item: item[0] == "volume_km3"):
        yield name, ~np.isfinite(values), "is not a number"
        if known := INPUTS.get(name):
            outside = (values < known.lowest) | (values > known.highest)
            grid = ", which is what the grid can hold" if name == "height_km" and layer_km else ""
            yield name, outside, f"is outside {known.lowest:g} to {known.highest:g}{grid}"
    if layer_km is None:  # there are no layers or bins, or they are the user's own
        yield "height_km", rise_km(numbers) <= 0, "is not above the vent"
        return
    height, lowest = rise_km(numbers), round(MIN_HEIGHT_LAYERS * layer_km, 9)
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
        if f"{mode}_mean_phi" in numbers:
            mean, first, last = numbers[f"{mode}_mean_phi"], bins_phi[0], bins_phi[-1]
            yield (
                f"{mode}_mean_phi",
                (numbers[f"{mode}_sd_phi"] == 0) & ((mean < first - 0.5) | (mean > last + 0.5)),
                f"is a single size that none of the bins, {first} to {last} phi, holds",
            )
