"""The wind profiles and grain tables that a study or an emulator carries with it."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Floats
from ash3demu.core.grains import GrainTable
from ash3demu.core.inputs import GRAIN_FILE, WIND_FILE
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.core.weather import Profile
from ash3demu.errors import InputError
from ash3demu.formats.grains import read_grains
from ash3demu.formats.times import months_of
from ash3demu.study.setup.config import Config
from ash3demu.study.setup.rules import spans
from ash3demu.study.setup.sections import Winds
from ash3demu.weather.providers import read_profiles

Record = Profile | GrainTable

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
    """Wind profiles and grain tables, by name."""

    drawn: list[Profile] = field(default_factory=list)  # those that scenarios are drawn from
    known: dict[tuple[str, str], Record] = field(default_factory=dict)  # by column and name

    @classmethod
    def of(cls, config: Config) -> Self:
        """The profiles in the files that a config's `winds` names."""
        drawn = _spanning(_read_record(config, config.winds), config) if config.winds else []
        return cls(drawn, {(WIND_FILE, profile.name): profile for profile in drawn})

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

    def redrawn(self, before: Config, config: Config) -> "Library":
        """A library that draws from the same profiles, for another config's months or heights."""
        if not (config.winds and before.winds):
            return Library([], self.known)
        had, months = before.winds.months, config.winds.months
        if had and not (months and set(months) <= set(had)):
            raise InputError(
                f"Only winds of the months {list(had)} were kept. Name the files again."
            )
        return Library(_spanning(_in_months(self.drawn, months), config), self.known)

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
        files: dict[str, dict[str, Record]] = {}

        def one(name: str) -> Record:
            if Path(name).is_absolute() and (kind, name) not in self.known:
                # The name is stored, and must not give away this machine's folders.
                real = Path(name).parent.resolve() / Path(name).name
                name = os.path.relpath(real, folder.resolve())
            file = name if (folder / name).is_file() else name.partition("#")[0]
            known = self.known.get((kind, name))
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
    return GrainTable("grains", np.array(config.grains)) if config.grains else None


def _same(one: Record, other: Record) -> bool:
    return one is other or np.array_equal(one.rows, other.rows)


def _lon_lat(config: Config) -> tuple[float, float] | None:
    return (config.place.lon, config.place.lat) if config.place else None


def _read(kind: str, path: Path, name: str, config: Config) -> Iterable[Record]:
    if kind == GRAIN_FILE:
        return [read_grains(path, name)]
    stated = config.winds.format if config.winds else None
    return read_profiles([(path, name)], None, _lon_lat(config), if_bare=stated)


def _read_record(config: Config, winds: Winds) -> list[Profile]:
    folder = Path(winds.folder)
    files: dict[Path, str] = {}
    for pattern in winds.files:
        plain = [pattern] if (folder / pattern).is_file() else []
        names = plain or sorted(glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if not (names := [name for name in names if (folder / name).is_file()]):
            raise InputError(f"winds: no file matches {folder / pattern}.")
        files |= {(folder / name).resolve(): name for name in names}
    return _in_months(read_profiles(files.items(), winds.format, _lon_lat(config)), winds.months)


def read_winds(
    files: Iterable[str | Path],
    *,
    format: str | None = None,
    at: tuple[float, float] | None = None,
    months: Iterable[int] = (),
) -> list[Profile]:
    """The wind profiles in files. `at` is the longitude and latitude to read a gridded one at."""
    paths = list(dict.fromkeys(map(Path, files)))
    alike = len({path.name for path in paths}) < len(paths)
    named = ((path, str(path) if alike else path.name) for path in paths)
    return _in_months(read_profiles(named, format, at), months)


def _in_months(profiles: list[Profile], months: Iterable[int]) -> list[Profile]:
    if not (wanted := sorted(months)):
        return profiles
    month = months_of([profile.time for profile in profiles])
    if np.isnan(month).any():
        bad = profiles[int(np.isnan(month).argmax())]
        raise InputError(
            f"Months were asked for, and {bad} has no date with the year first. A table needs a "
            "`time` such as 2024-05-18, and a Tephra2 file a name such as wind_20240518.txt."
        )
    kept = [profile for profile, m in zip(profiles, month, strict=True) if m in wanted]
    if not kept:
        raise InputError(
            f"None of the {len(profiles):,} wind profiles is from the months {wanted}."
        )
    log.info("%d of %d wind profiles are from the months %s.", len(kept), len(profiles), wanted)
    return kept


def _spanning(profiles: list[Profile], config: Config) -> list[Profile]:
    ground, height = config.ground_km, config.inputs["height_km"].high
    fits = [bool(spans(one.bottom_km, one.top_km, ground, height)) for one in profiles]
    if not all(fits):
        short = profiles[fits.index(False)]
        why = (
            f"{fits.count(False):,} of {len(fits):,} wind profiles do not span the tallest column, "
            f"from the ground to {height:g} km. For one, {short} has wind from "
            f"{short.bottom_km:.3g} to {short.top_km:.3g} km."
        )
        if not any(fits):
            raise InputError(why)
        log.warning("%s They are left out.", why)
    return [profile for profile, fit in zip(profiles, fits, strict=True) if fit]
