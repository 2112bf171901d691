"""Where an emulator's answers can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import Config
from ash3demu.config.drawing import corner_scenarios
from ash3demu.config.rules import Problem
from ash3demu.core import inputs
from ash3demu.core.gridded import date_labels
from ash3demu.core.inputs import GRAIN_FILE, GRAIN_INPUTS, START, WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Model, Outside, Training
from ash3demu.physics.sources import SOURCE_SHAPES

_SLACK_GAPS, _FASTER = 3, 1.5
# A measure is a numeric input, or `input.aspect` for a source's shape or a file.
_FROM_FILE, _FASTEST, _TABLE = "wind.from_file", "wind_file.fastest_ms", "grain_file.mean_phi"
_UMBRELLA = "volume_km3.umbrella_kgs"
_CONTENT = ".crc"  # a checksum, which counts only where every run had one record
_IN_WARNINGS = {
    _UMBRELLA: "the umbrella's mass rate ({low:.3g} to {high:.3g} kg/s)",
    _FROM_FILE: "whether the wind is from a file",
    _FASTEST: "wind_file's fastest speed ({low:g} to {high:g})",
    _TABLE: "grain_file's mean size ({low:g} to {high:g})",
    **{name + _CONTENT: f"{name}'s content" for name in (WIND_FILE, GRAIN_FILE)},
    **{f"source.{kind}": f"whether the source is {kind}" for kind in SOURCE_SHAPES},
}
_IN_FORMAT_1 = {
    "wind is from a file": _FROM_FILE,
    "wind_file's fastest speed": _FASTEST,
    "grain_file's mean size": _TABLE,
    **{f"{name}'s content": name + _CONTENT for name in (WIND_FILE, GRAIN_FILE)},
    **{f"source is {kind}": f"source.{kind}" for kind in SOURCE_SHAPES},
}
_WEIGHTS = (*inputs.DENSITIES, "grain2_fraction", *inputs.AGGREGATES)
_OF_CLASSES = {"particle_density_kgm3": 2, "shape_factor": 3}  # their columns in a grain table


def measures(scenarios: Scenarios, config: Config) -> dict[str, Floats]:
    """The inputs as numbers, apart from the amount. NaN marks one that has no effect."""
    idle = (*inputs.OF_PULSES, "volume_factor") if config.pulses else inputs.AMOUNTS
    found = {name: scenarios[name] for name in scenarios.numbers if name not in idle}
    if (umbrella_kgs := scenarios.umbrella_kgs).any():
        found[_UMBRELLA] = umbrella_kgs
    source, profiles, tables = scenarios.source, scenarios.profiles, scenarios.tables
    if "suzuki_a" in found:
        found["suzuki_a"] = np.where(source == "suzuki", found["suzuki_a"], np.nan)
    found |= {f"source.{kind}": (source == kind).astype(float) for kind in SOURCE_SHAPES}
    found[_FROM_FILE] = np.full(len(source), float(profiles is not None))
    if profiles:
        heights = np.linspace(config.ground_km, config.highest_km, 100)
        fastest = [np.hypot(*one.anomalies(heights)[:2]).max() for one in profiles.options]
        found[_FASTEST] = np.array(fastest)[profiles.index]
    if tables:
        found[_TABLE] = np.array([table.mean_phi for table in tables.options])[tables.index]
        for name, column in _OF_CLASSES.items():  # a table's own mean stands for the input
            means = [
                table.rows[:, 1] @ table.rows[:, column] if table.has_classes else 0
                for table in tables.options
            ]
            own = np.array(means)[tables.index]
            found[name] = np.where(own > 0, own, found.get(name, np.nan))
    for name, choice in ((WIND_FILE, profiles), (GRAIN_FILE, tables)):
        if choice:
            checksums = [crc32(record.rows.tobytes()) for record in choice.options]
            found[name + _CONTENT] = np.array(checksums, float)[choice.index]
    return found


def trained_ranges(training: Training, model: Model) -> dict[str, tuple[float, float]]:
    """The range of each input that the model can be trusted in.

    It is the runs' span, out to the config's end wherever that is within a few gaps between runs.
    """
    ranges, config = {}, training.config
    for name, values in measures(training.scenarios, config).items():
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        low, high, asked = float(values.min()), float(values.max()), config.inputs.get(name)
        if low < high and asked and not asked.fixed:
            shares = asked.share_below(np.array([low, high]))
            slack = _SLACK_GAPS * (shares[1] - shares[0]) / len(values)
            low = min(low, asked.low) if shares[0] <= slack else low
            high = max(high, asked.high) if 1 - shares[1] <= slack else high
        elif name == START:
            slack = _SLACK_GAPS * (high - low) / len(values)
            low, high = low - slack, high + slack
        elif name == _UMBRELLA:  # a sample seldom has both the most ash and the shortest time
            slack, possible = (high / low) ** 0.25, corner_scenarios(config).umbrella_kgs
            low = float(np.clip(possible.min(), low / slack, low))
            high = float(np.clip(possible.max(), high, high * slack))
        if low == high or not name.endswith(_CONTENT):
            ranges[name] = low, high
    if _FASTEST in ranges and np.ptp(ranges[_FASTEST]) > 0:  # a sample misses a record's extremes
        ranges[_FASTEST] = 0.0, _FASTER * ranges[_FASTEST][1]
    exact = _exact(model, training.scenarios)
    ranges = {name: ends for name, ends in ranges.items() if name not in exact}
    if model.weighs_grains:
        # Beyond these, too much of the mass would be lumped into an end bin.
        first, last = config.bins.span
        means, sds = (first - 0.5, last + 0.5), (0.0, (last - first) / 2)
        for name in (*GRAIN_INPUTS, _TABLE):
            if name != "grain2_fraction":
                ends = sds if "_sd_" in name else means
                low, high = ranges.get(name, ends)
                ranges[name] = min(low, ends[0]), max(high, ends[1])
    return ranges


def _exact(model: Model, scenarios: Scenarios) -> tuple[str, ...]:
    """What a model follows exactly, whatever it was trained on."""
    if not model.weighs_grains:
        return inputs.DENSITIES if model.scales_densities else ()
    if model.follows_physics or not scenarios.has_own_classes:
        return (*_WEIGHTS, f"{GRAIN_FILE}{_CONTENT}")
    return _WEIGHTS


def stored_ranges(stored: dict[str, list[float]]) -> dict[str, tuple[float, float]]:
    """The ranges in a file of any format. No run had a source's shape that is newer than it."""
    ranges = {_IN_FORMAT_1.get(name, name): (low, high) for name, (low, high) in stored.items()}
    return {f"source.{kind}": (0.0, 0.0) for kind in SOURCE_SHAPES} | ranges


@dataclass(frozen=True)
class Limits:
    """The ranges of the inputs that a model was trained on."""

    model: Model
    config: Config
    ranges: dict[str, tuple[float, float]]

    def blind_spot(self, scenarios: Scenarios) -> Problem | None:
        """The first change of an input that the model cannot see, and so would ignore."""
        found, physics = measures(scenarios, self.config), self.model.follows_physics
        for name, (low, high) in self.ranges.items():
            fixed = low == high and name in found and (name in GRAIN_INPUTS or not physics)
            if fixed and (other := _beyond(found[name], low, high)).any():
                row, column = int(other.argmax()), name.split(".")[0]
                change = f"{found[name][row]:g} is" if column == name != START else "it is"
                return Problem(
                    column,
                    row,
                    f"{change} outside the training range. Every run had the same, so the "
                    "emulator knows nothing of this input's effect. Vary it in a new study",
                )
        unknown = sorted(n for n in found.keys() ^ self.ranges.keys() if not n.endswith(_CONTENT))
        if self.model.weighs_grains:
            unknown = [name for name in unknown if name not in (*_WEIGHTS, *GRAIN_INPUTS, _TABLE)]
        if self.model.scales_densities:
            unknown = [name for name in unknown if name not in inputs.DENSITIES]
        if unknown and not physics:
            why = "the emulator takes only the inputs that its runs had. Vary it in a new study"
            return Problem(unknown[0].split(".")[0], 0, why)
        return None

    def _outside(self, scenarios: Scenarios) -> Iterator[Outside]:
        given = measures(scenarios, self.config)
        for name, (low, high) in self.ranges.items():
            if name in given:
                words = _IN_WARNINGS.get(name, name + " ({low:g} to {high:g})")
                if name == START:
                    words = "start ({} to {})".format(*date_labels(np.array([low, high])))
                yield Outside(_beyond(given[name], low, high), words.format(low=low, high=high))
        for name in inputs.WIND_CHANGES:
            if name in given and name not in self.ranges:
                changed = given[name] != inputs.INPUTS[name].default
                yield Outside(changed, f"{name} (no run had one)")
        for name in inputs.AGGREGATE_GRAINS:
            if name in given and name not in self.ranges:
                yield Outside(np.ones(len(scenarios), bool), f"{name} (no run had one)")
        yield from self.model.outside(scenarios)

    def extrapolated(self, scenarios: Scenarios) -> Bools:
        """Which scenarios lie outside any trained range."""
        return np.asarray(np.any([rows for rows, _ in self._outside(scenarios)], axis=0))

    def causes(self, scenarios: Scenarios) -> str:
        """How many scenarios lie outside each range, as text."""
        outside = self._outside(scenarios)
        return ", ".join(f"{rows.sum():,} in {limit}" for rows, limit in outside if rows.any())


def _beyond(values: Floats, low: float, high: float) -> Bools:
    slack = 1e-6 * abs(low) + 1e-12 if low == high else 0.0  # a fixed value may come back rounded
    return np.asarray((values < low - slack) | (values > high + slack))
