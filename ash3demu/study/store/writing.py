"""Adds scenarios and results to a study's record."""

import json
import zlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.library import Library
from ash3demu.core.plan import Plan
from ash3demu.core.scenarios import Scenarios
from ash3demu.simulators.base import Identity
from ash3demu.study.store.checksums import changing
from ash3demu.study.store.database import RESULT_TABLES, Database, pack, row_count, set_meta
from ash3demu.version import __version__
from ash3demu.weather.files import WeatherFile

if TYPE_CHECKING:
    from ash3demu.weather.record import Record

_OUTCOMES_AT_ONCE = 500


class Outcome(NamedTuple):
    """How a unit run ended, ready to be stored."""

    unit: int
    status: str
    seconds: float | None
    reason: str | None = None  # or, if it is done, any notes on it: one to a line
    at_sites_mm: Floats | None = None
    packed_map: bytes | None = None
    site_times: bytes | None = None
    map_times: bytes | None = None
    simulated_h: float | None = None
    aloft: float | None = None  # the share of its ash, if it stopped before that was down or gone
    cut_short: bool | None = None  # whether it stopped so because its weather ended
    walls_near: bool | None = None
    rings: bool | None = None
    files: Mapping[str, str] | None = None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def add_scenarios(
    db: Database,
    scenarios: Scenarios,
    library: Library,
    plan: Plan,
    origin: str,
    seed: int | None,
) -> None:
    """Store scenarios after those that the study has, with their plan and where they came from."""
    runs, units = row_count(db, "scenarios"), row_count(db, "units")
    with changing(db, "designs"):
        db.execute(
            "INSERT INTO designs VALUES (?, ?, ?, ?, ?, ?)",
            (runs, len(scenarios), origin, seed, __version__, _now()),
        )
    library.add(scenarios)
    with changing(db, "records"):
        db.executemany(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)",
            (
                (kind, name, time, drawn, rows.shape[1], pack(rows, "<f8"))
                for kind, name, time, drawn, rows in library.entries()
            ),
        )
    columns = scenarios.table()
    names = ", ".join(f'"{name}"' for name in columns)
    with changing(db, "scenarios", f"run >= {runs}"):
        db.executemany(
            f"INSERT INTO scenarios (run, {names}) VALUES (?{', ?' * len(columns)})",
            zip(range(runs, runs + len(scenarios)), *columns.values(), strict=True),
        )
    new = len(plan.new.run)
    grains = np.full((new, 3), None) if plan.new.grain is None else plan.new.grain
    origins = map(int, plan.new.run + runs), map(int, plan.new.pulse)
    with changing(db, "units", f"unit >= {units}"):
        db.executemany(
            "INSERT INTO units (unit, run, pulse, phi, density_kgm3, shape) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            zip(range(units, units + new), *origins, *grains.T, strict=True),
        )
    parts = map(int, plan.part_run + runs), map(int, plan.part_case), plan.part_weight
    with changing(db, "parts", f"run >= {runs}"):
        db.executemany("INSERT INTO parts VALUES (?, ?, ?)", zip(*parts, strict=True))


def set_weather(db: Database, weather: "Record", study: Path) -> None:
    """Note the gridded weather's files, their checksums, and the way to them from the study."""
    set_meta(db, "weather", json.dumps(weather.to_index(study)))


def set_own_files(db: Database, files: Mapping[str, WeatherFile], study: Path) -> None:
    """Note the same of the files that the user's own control file names."""
    set_meta(db, "own_files", json.dumps({link: at.to_index(study) for link, at in files.items()}))


def start_batch(db: Database, identity: Identity, jobs: int) -> int:
    """Note that a simulator starts work, and return the batch's number."""
    row = (*identity, jobs, __version__, np.__version__, _now())
    with changing(db, "batches"):
        added = db.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    return int(added.lastrowid or 0)


def record(db: Database, batch: int, outcomes: Iterable[Outcome]) -> None:
    """Store how unit runs ended, with their results."""
    remaining = iter(outcomes)
    while some := list(islice(remaining, _OUTCOMES_AT_ONCE)):
        theirs = f"unit IN ({', '.join(str(out.unit) for out in some)})"
        with changing(db, "units", theirs), changing(db, "files", theirs):
            for out in some:
                _record_one(db, batch, out)


def _record_one(db: Database, batch: int, out: Outcome) -> None:
    db.execute("DELETE FROM files WHERE unit = ?", (out.unit,))
    for name, text in (out.files or {}).items():
        db.execute("INSERT INTO files VALUES (?, ?, ?)", (out.unit, name, text))
    columns = (
        "status",
        "reason",
        "seconds",
        "simulated_h",
        "aloft",
        "cut_short",
        "walls_near",
        "rings",
    )
    row = {name: getattr(out, name) for name in columns} | {"batch": batch}
    at_sites = None if out.at_sites_mm is None else pack(out.at_sites_mm, "<f8")
    results = at_sites, out.packed_map, out.site_times, out.map_times
    for table, packed in zip(RESULT_TABLES, results, strict=True):
        if packed is not None:
            db.execute(f"INSERT INTO {table} VALUES (?, ?)", (out.unit, packed))
            row[RESULT_TABLES[table].crc] = zlib.crc32(packed)
    db.execute(
        f"UPDATE units SET {' = ?, '.join(row)} = ? WHERE unit = ?", (*row.values(), out.unit)
    )
