"""A batch of scenarios, held as a column for each input so that a million stay quick."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Bools, Floats, Ints, row_numbers
from ash3demu.core.eruption import rise_km
from ash3demu.core.grains import GrainClasses, GrainTable, grain_classes
from ash3demu.core.gridded import FromRecord, date_labels
from ash3demu.core.inputs import (
    GRAIN_FILE,
    PULSE_START,
    SOURCE,
    START,
    WEIGHT_INPUTS,
    WIND_CHANGES,
    WIND_FILE,
    WIND_INPUTS,
)
from ash3demu.core.weather import (
    Altered,
    GaussianWind,
    Profile,
    Weather,
    altered,
    with_standard_air,
)
from ash3demu.physics.atmosphere import Sounding
from ash3demu.physics.column import Column, column_of

Rows = slice | Ints | Bools
_Option = TypeVar("_Option")


@dataclass(frozen=True)
class Choice(Generic[_Option]):
    """A column that holds one of a few things, such as wind profiles, for each scenario."""

    options: Sequence[_Option]
    index: Ints

    @classmethod
    def of(cls, things: Iterable[_Option]) -> "Choice[_Option]":
        """From each scenario's own thing."""
        numbers: dict[_Option, int] = {}
        index = [numbers.setdefault(thing, len(numbers)) for thing in things]
        return cls(list(numbers), np.array(index, int))

    def __getitem__(self, row: int) -> _Option:
        return self.options[int(self.index[row])]

    def take(self, rows: Rows) -> "Choice[_Option]":
        """For some of the scenarios, with only the options that those have, in order of use."""
        used, first, index = np.unique(self.index[rows], return_index=True, return_inverse=True)
        order = np.argsort(first)
        return Choice([self.options[i] for i in used[order]], np.argsort(order)[index])

    def names(self) -> NDArray[np.object_]:
        """Each scenario's option, as text."""
        return np.array([str(option) for option in self.options], object)[self.index]


@dataclass(frozen=True)
class Scenarios:
    """`scenarios[name]` is an input's number in each scenario. All share one ground level."""

    numbers: Mapping[str, Floats]
    usual_source: str  # the config's, which tables leave out
    sources: Choice[str] | None = None  # where the scenarios have their own
    profiles: Choice[Profile] | None = None  # instead of the Gaussian wind
    tables: Choice[GrainTable] | None = None  # instead of normal distributions
    gridded: FromRecord | None = None  # instead of either wind; each has its own `start`
    files: Mapping[str, Path] = field(default_factory=dict)  # that a user's own control file names

    def __len__(self) -> int:
        return len(self.numbers["height_km"])

    def __getitem__(self, name: str) -> Floats:
        return self.numbers[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.numbers, *self.records])

    @property
    def records(self) -> dict[str, Choice[Any]]:
        """The columns that are not numbers, by their names in a table."""
        named = {GRAIN_FILE: self.tables, WIND_FILE: self.profiles, SOURCE: self.sources}
        return {name: choice for name, choice in named.items() if choice is not None}

    def take(self, rows: Rows) -> Self:
        """The scenarios picked by a slice, a mask or an array of indices."""
        return replace(
            self,
            numbers={name: values[rows] for name, values in self.numbers.items()},
            sources=self.sources and self.sources.take(rows),
            profiles=self.profiles and self.profiles.take(rows),
            tables=self.tables and self.tables.take(rows),
        )

    def table(self) -> dict[str, NDArray[Any]]:
        """A column for each input, with profiles and grain tables by name, and starts as dates."""
        texts: dict[str, NDArray[Any]] = {name: one.names() for name, one in self.records.items()}
        if START in self.numbers:
            texts[START] = date_labels(self[START]).astype(object)
        return {**self.numbers, **texts}

    def codes(self, name: str) -> Floats | Ints:
        """An input's values or, if they are not numbers, which of them each scenario has."""
        return self.numbers[name] if name in self.numbers else self.records[name].index

    def transports(self) -> Ints:
        """A number for each scenario, shared by those that differ only in WEIGHT_INPUTS.

        An umbrella's spreading depends on its mass too.
        """
        columns = [self.codes(name) for name in self if name not in WEIGHT_INPUTS]
        return row_numbers([*columns, self.umbrella_kgs])

    @property
    def umbrella_kgs(self) -> Floats:
        """The mass rate of those that have an umbrella, and 0 for the others."""
        if not (spreads := self.source == "umbrella").any():
            return np.zeros(len(self))
        mass_kg = 1e9 * self["volume_km3"] * self["magma_density_kgm3"]
        return np.where(spreads, mass_kg / (3600 * self["duration_h"]), 0.0)

    def or_default(self, name: str, default: float) -> Floats:
        """An optional input's values."""
        return self.numbers.get(name, np.broadcast_to(default, len(self)))

    @property
    def has_steady_wind(self) -> bool:
        """Whether each has one known wind profile, and so a `column`."""
        return bool(self.profiles) or WIND_INPUTS[0] in self.numbers

    @property
    def changes_wind(self) -> bool:
        """Whether the winds may be turned or scaled."""
        return any(name in self.numbers for name in WIND_CHANGES)

    @property
    def rise_km(self) -> Floats:
        """The column's height above the ground."""
        return np.asarray(rise_km(self.numbers))

    @property
    def ground_km(self) -> float:
        """The elevation of the level ground."""
        return float(self["ground_km"][0]) if "ground_km" in self.numbers else 0.0

    @property
    def source(self) -> NDArray[Any]:
        """The shape of each one's source, by name."""
        return self.sources.names() if self.sources else np.full(len(self), self.usual_source)

    @property
    def kgm2_per_mm(self) -> Floats:
        """The load of a deposit that is 1 mm thick."""
        return self["deposit_density_kgm3"] / 1000

    @property
    def bulking(self) -> Floats:
        """The deposit's volume over the magma's."""
        return self["magma_density_kgm3"] / self["deposit_density_kgm3"]

    def mm_per_cell(self, cell_km: float) -> Floats:
        """The thickness if a whole km³ fell in one cell."""
        return 1e6 * self.bulking / cell_km**2

    def weather_of(self, row: int) -> Weather:
        """One scenario's weather."""
        weather: Weather
        if self.gridded:
            start_h = self[START].item(row) + self.or_default(PULSE_START, 0.0).item(row)
            weather = self.gridded._replace(start_h=start_h)
        elif self.profiles:
            weather = self.profiles[row]
        else:
            weather = GaussianWind(*(self[name].item(row) for name in WIND_INPUTS))
        change = tuple(values.item(row) for values in self.wind_changes)
        return weather if change == (0, 1) else Altered(weather, *change)

    @property
    def wind_changes(self) -> tuple[Floats, Floats]:
        """Each one's clockwise turn of the wind in degrees, and its factor."""
        return self.or_default("wind_turn_deg", 0.0), self.or_default("wind_factor", 1.0)

    def weather_at(self, above_ground_km: Floats) -> Sounding:
        """The steady wind and the air of all, shaped (scenario, height)."""
        height_km = above_ground_km + self.ground_km
        if self.profiles:
            each = np.stack([one.anomalies(height_km) for one in self.profiles.options], axis=1)
            u, v, air = with_standard_air(height_km, each[:, self.profiles.index])
        else:
            u, v, air = GaussianWind(*(self[name] for name in WIND_INPUTS)).at(height_km)
        if self.changes_wind:
            u, v = altered(u, v, *(values[:, None] for values in self.wind_changes))
        return Sounding(u, v, air)

    def column(self, layer_km: float) -> Column:
        """The wind, the air and the source, shaped (scenario, layer)."""
        return column_of(
            rise_km=self.rise_km,
            source=self.source,
            suzuki_a=self.numbers.get("suzuki_a", 1.0),
            diffusivity_m2s=self["diffusivity_m2s"],
            layer_km=layer_km,
            weather_at=self.weather_at,
        )

    def grain_classes(self, bins_phi: Ints) -> GrainClasses:
        """The classes that each erupts: these bins, then any of a table's or of aggregates."""
        if not self.tables:
            return grain_classes(self.numbers, [], None, bins_phi)
        return grain_classes(self.numbers, list(self.tables.options), self.tables.index, bins_phi)

    @property
    def has_own_classes(self) -> bool:
        """Whether some grains have another density or shape than the scenario's particles."""
        in_tables = self.tables and any(table.has_classes for table in self.tables.options)
        of_aggregates = {"aggregate_density_kgm3", "aggregate_shape_factor"} & self.numbers.keys()
        return bool(in_tables or of_aggregates)
