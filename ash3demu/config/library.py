"""The wind profiles, grain tables and gridded weather that a study or an emulator draws on.

Every study opens this module, so the readers of files are imported only where they are called.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.config.extent import cells_within
from ash3demu.config.records import (
    at_start,
    in_months,
    matching_files,
    read_record,
    spanning,
    vent_lon_lat,
)
from ash3demu.config.sections import Files
from ash3demu.core.grains import GrainTable
from ash3demu.core.gridded import Area, FromRecord
from ash3demu.core.inputs import GRAIN_FILE, WIND_FILE
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.core.weather import Profile
from ash3demu.errors import InputError
from ash3demu.physics.grid import Grid
from ash3demu.weather.files import WeatherFile

if TYPE_CHECKING:
    from ash3demu.weather.record import Record

Named = Profile | GrainTable
_CONFIG_GRAINS = "grains"

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A wind profile or a grain table, as it is stored."""

    kind: str
    name: str
    time: str
    drawn: bool
    rows: Floats


@dataclass
class Library:
    """Wind profiles and grain tables, by name, and the way to any gridded weather."""

    drawn: list[Profile] = field(default_factory=list)  # those that scenarios are drawn from
    known: dict[tuple[str, str], Named] = field(default_factory=dict)  # by column and name
    weather: "Record | None" = None
    known_spans_h: Floats | None = None  # of the weather, in an emulator, which has no files
    # Those that a user's own control file names, by their links. They may have moved or changed.
    files: Mapping[str, WeatherFile] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config) -> Self:
        """The profiles in the files that a config's `winds` names, or its `weather`."""
        if config.weather:
            from ash3demu.weather.record import open_record

            record = open_record(list(matching_files(config.weather, "weather")))
            if not len(record.spans()):
                raise InputError(
                    f"{record} has no two times close together, so it cannot carry ash. Download "
                    "every 1 to 6 hours, or name it under `winds` to hold each time steady."
                )
            return cls(weather=record)
        drawn = spanning(read_record(config, config.winds), config) if config.winds else []
        return cls(drawn, {(WIND_FILE, profile.name): profile for profile in drawn})

    @classmethod
    def of_members(cls, weather: Files) -> list[Self]:
        """One for each member, if the config's `weather` is an ensemble, or else just one."""
        from ash3demu.weather.record import open_members

        return [cls(weather=one) for one in open_members(list(matching_files(weather, "weather")))]

    @classmethod
    def from_entries(cls, entries: Iterable[Entry]) -> Self:
        """The library that `entries` was called on."""
        library = cls()
        for kind, name, time, drawn, rows in entries:
            record = Profile(name, rows, time) if kind == WIND_FILE else GrainTable(name, rows)
            library.known[kind, name] = record
            if drawn and isinstance(record, Profile):
                library.drawn.append(record)
        return library

    @property
    def spans_h(self) -> Floats | None:
        """Rows of the first and last time of each unbroken stretch of any gridded weather."""
        return self.weather.spans() if self.weather else self.known_spans_h

    def covering(self, config: Config) -> Config:
        """The config, told its weather's area, which must hold its vent, sites and extent."""
        if not (self.weather and config.weather and (vent := config.vent_cell.degrees)):
            return config
        area = self.weather.area
        outside = (
            f"outside the weather, which covers longitude {area.west:g} to {area.east:g} and "
            f"latitude {area.south:g} to {area.north:g}. Download a wider area"
        )
        around = self.weather.clipped(Area(vent.lon - 179, vent.lon + 179, -90, 90))
        covered = cells_within(config.vent_cell, *around)
        if not covered.contains(config.vent_cell):
            raise InputError(f"The vent, at {vent.lon:g}, {vent.lat:g}, is {outside}.")
        drawable = covered.widened(1 if config.by_particles else 0)  # a map is rounded outwards
        if config.grid.has_extent and not drawable.contains(config.map_grid):
            raise InputError(f"The grid, {config.map_grid}, reaches {outside}, or shrink the grid.")
        if config.by_particles:  # whose sites need only the weather, and no cells around them
            fine = Grid(1.0, 0, 0, 0, 0, vent._replace(cell_lon=1e-4, cell_lat=1e-4))
            whole = self.weather.clipped(Area(vent.lon - 180, vent.lon + 180, -90, 90))
            covered = cells_within(fine, *whole)
        for name, point in config.sites.items():
            if not covered.holds(*point):
                raise InputError(f"The site '{name}' is {outside}.")
        changed = config.changed(weather={**config.weather.model_dump(), "covers": around})
        if min(changed.map_grid.shape) < 3:
            raise InputError(f"All but two rows or columns of cells are {outside}.")
        return changed

    def attached(self, config: Config, scenarios: Scenarios) -> Scenarios:
        """The scenarios, with the gridded weather that their starts refer to, or their files."""
        if self.files:
            return replace(scenarios, files={link: at.path for link, at in self.files.items()})
        if not (self.weather and (vent := config.vent_cell.degrees)):
            return scenarios
        gridded = FromRecord(self.weather, 0.0, vent.lon, vent.lat, config.ground_km)
        return replace(scenarios, gridded=gridded)

    def redrawn(self, before: Config, config: Config) -> "Library":
        """A library that draws from the same profiles, for another config's months or heights."""
        if not (config.winds and before.winds):
            return replace(self, drawn=[]) if config.weather else Library([], self.known)
        had, months = before.winds.months, config.winds.months
        if had and not (months and set(months) <= set(had)):
            raise InputError(
                f"Only winds of the months {list(had)} were kept. Name the files again."
            )
        kept = in_months(self.drawn, months)
        if config.start != before.start:
            if before.start:
                raise InputError("Only the winds around the start were kept. Name the files again.")
            kept = at_start(kept, config)
        return Library(spanning(kept, config), self.known)

    def entries(self) -> Iterator[Entry]:
        """Each profile and table, as it is stored."""
        drawn = set(self.drawn)
        for (kind, name), record in self.known.items():
            yield Entry(kind, name, getattr(record, "time", ""), record in drawn, record.rows)

    def add(self, scenarios: Scenarios) -> None:
        """Take in the scenarios' records. A name stands for one thing only."""
        for kind, choice in ((WIND_FILE, scenarios.profiles), (GRAIN_FILE, scenarios.tables)):
            for record in choice.options if choice else ():
                if not _same(self.known.setdefault((kind, record.name), record), record):
                    raise InputError(
                        f"The study already has another {kind} called {record}. Rename the file."
                    )

    def find(self, kind: str, names: NDArray[Any], folder: Path, config: Config) -> Choice[Any]:
        """The record for each name: from that file in the folder or, with none, from here."""
        files: dict[str, dict[str, Named]] = {}

        def one(name: str) -> Named:
            if Path(name).is_absolute() and (kind, name) not in self.known:
                # The name is stored, and must not give away this machine's folders.
                real = Path(name).parent.resolve() / Path(name).name
                name = os.path.relpath(real, folder.resolve())
            file = name if (folder / name).is_file() else name.partition("#")[0]
            known = self.known.get((kind, name))
            if kind == GRAIN_FILE and name == _CONFIG_GRAINS:  # as a design.csv names them
                known = known or config_grains(config)
            if known and not (folder / file).is_file():
                return known
            if file not in files:
                files[file] = {r.name: r for r in _read(kind, folder / file, file, config)}
            if name not in files[file]:
                raise InputError(
                    f"{folder / file} has no single profile '{name}'. Name one, such as "
                    f"{next(iter(files[file]))}."
                )
            return known if known and _same(known, files[file][name]) else files[file][name]

        found = {n: one(str(n)) if isinstance(n, str | Path) else n for n in set(names.tolist())}
        return Choice.of(found[name] for name in names.tolist())


def config_grains(config: Config) -> GrainTable | None:
    """The config's own grain table, if it has one."""
    return GrainTable(_CONFIG_GRAINS, np.array(config.grains)) if config.grains else None


def _same(one: Named, other: Named) -> bool:
    return one is other or np.array_equal(one.rows, other.rows)


def _read(kind: str, path: Path, name: str, config: Config) -> Iterable[Named]:
    from ash3demu.formats.grains import read_grains
    from ash3demu.weather.providers import read_profiles

    if kind == GRAIN_FILE:
        return [read_grains(path, name)]
    stated = config.winds.format if config.winds else None
    return read_profiles([(path, name)], None, vent_lon_lat(config), if_bare=stated)
