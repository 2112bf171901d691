"""Splits scenarios into the parts whose deposits add, and says what moves each part's map."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.config.planning import by_pulse, simulated_classes
from ash3demu.core.inputs import ALL_AMOUNTS, DENSITIES, PULSE_START, START, WEIGHT_INPUTS
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.sources import source_layer

# These reach a part through its window of time, its height or its grains.
_STOOD_FOR = (START, PULSE_START, "duration_h", "height_km", "height_factor", "ground_km")
_OF_GRAINS = ("particle_density_kgm3", "shape_factor")
_SCALES = (*ALL_AMOUNTS, *DENSITIES)
_BY_LOGARITHM = 20.0  # an input whose range spans more than this factor


class Part(NamedTuple):
    """One pulse of one class of grains, or of all that are run together, in each scenario."""

    pulse: int
    number: int  # among the scenarios' classes
    weight: Floats  # in the scenario's deposit. It is 0 in one that lacks the class
    grain: Floats | None  # rows of phi, density and shape
    x: Floats  # (scenario, feature), as `SharedGaSP` takes them


def other_inputs(config: Config, scenarios: Scenarios) -> list[str]:
    """The inputs that are features as they stand. Those that only weight the parts are not."""
    exact = _SCALES if config.bins.run == "together" else (*WEIGHT_INPUTS, *_OF_GRAINS)
    return [name for name in scenarios.numbers if name not in (*exact, *_STOOD_FOR)]


def parts_of(config: Config, scenarios: Scenarios, inputs: list[str]) -> Iterator[Part]:
    """Every part that some of the scenarios have. `inputs` are the study's `other_inputs`."""
    for pulse, some in by_pulse(config, scenarios).items():
        x, classes = transport_features(config, some, inputs), simulated_classes(config, some)
        share = some["volume_km3"] / scenarios["volume_km3"]
        if config.bins.run == "together":
            yield Part(pulse, 0, share * classes.fraction.sum(axis=1), None, x)
            continue
        for index in np.flatnonzero(classes.fraction.any(axis=0)).tolist():
            grain = np.column_stack([values[:, index] for values in classes[:3]])
            with_grain = np.column_stack([x, grain[:, 0], np.log(grain[:, 1:].clip(1e-3))])
            yield Part(pulse, index, share * classes.fraction[:, index], grain, with_grain)


def transport_features(config: Config, scenarios: Scenarios, inputs: list[str]) -> Floats:
    """The start and the duration, and then all that else moves the ash of a pulse."""
    start_h = scenarios.or_default(START, 0.0) + scenarios.or_default(PULSE_START, 0.0)
    duration_h, rise_km, layer_km = scenarios["duration_h"], scenarios.rise_km, config.grid.layer_km
    # A point source fills one layer, so its deposit changes in steps.
    stepped_km = (source_layer(rise_km, layer_km) + 0.5) * layer_km
    columns = [
        start_h,
        duration_h,
        np.log1p(duration_h),
        np.where(scenarios.source == "point", stepped_km, rise_km),
        np.log1p(scenarios.umbrella_kgs),
    ]
    for name in inputs:
        span = config.inputs.get(name)
        wide = span and 0 < _BY_LOGARITHM * span.low < span.high
        columns.append(np.log(scenarios[name].clip(1e-30)) if wide else scenarios[name])
    return np.column_stack(columns)
