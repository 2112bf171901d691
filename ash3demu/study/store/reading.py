"""Reads scenarios, cases and results from a study's record."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.core.inputs import GRAIN_FILE, RECORDS, SOURCE, WIND_FILE
from ash3demu.core.plan import Cases, Plan
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.simulators.base import Identity
from ash3demu.study.setup.library import Entry, Library
from ash3demu.study.store import checksums
from ash3demu.study.store.checksums import Damage
from ash3demu.study.store.database import (
    GRAINS_IN_FORMAT_1,
    RESULT_TABLES,
    STATUSES,
    Database,
    unpack,
)


class Part(NamedTuple):
    """One of a scenario's unit runs."""

    unit: int
    status: str
    reason: str | None
    files: dict[str, str]  # what a failure left: the text of each file, by its name


def read_library(db: Database) -> Library:
    """The study's wind profiles and grain tables."""
    checksums.verify(db, "records")
    rows = db.execute("SELECT * FROM records ORDER BY rowid")
    return Library.from_entries(
        Entry(kind, name, time, drawn, unpack(values, "<f8").reshape(-1, columns))
        for kind, name, time, drawn, columns, values in rows
    )


def input_names(db: Database) -> list[str]:
    """The inputs that the study's scenarios have."""
    return [row[1] for row in db.execute("PRAGMA table_info(scenarios)")][1:]


def read_scenarios(db: Database, usual_source: str) -> Scenarios:
    """All of the study's scenarios, in order."""
    checksums.verify(db, "scenarios")
    names, known = input_names(db), read_library(db).known

    def column(name: str) -> Iterable[Any]:
        return (row[0] for row in db.execute(f"SELECT [{name}] FROM scenarios ORDER BY run"))

    def records(kind: str) -> Choice[Any] | None:
        return Choice.of(known[kind, name] for name in column(kind)) if kind in names else None

    return Scenarios(
        numbers={name: np.fromiter(column(name), float) for name in names if name not in RECORDS},
        usual_source=usual_source,
        sources=Choice.of(column(SOURCE)) if SOURCE in names else None,
        profiles=records(WIND_FILE),
        tables=records(GRAIN_FILE),
    )


def read_cases(db: Database) -> Cases:
    """Every unit run's case, in order."""
    query = "SELECT run, phi, density_kgm3, shape FROM units"
    if not checksums.are_kept(db):
        query = f"SELECT run, {GRAINS_IN_FORMAT_1} FROM units JOIN scenarios USING (run)"
    rows: Any = np.fromiter(db.execute(f"{query} ORDER BY unit"), np.dtype((float, 4)))
    return Cases(rows[:, 0].astype(int), None if np.isnan(rows[:, 1]).all() else rows[:, 1:])


def read_plan(db: Database) -> Plan:
    """All of the study's cases, and each scenario's weights on them."""
    rows = db.execute("SELECT run, unit, weight FROM parts ORDER BY run, unit")
    run, unit, weight = np.fromiter(rows, np.dtype((float, 3))).T
    return Plan(read_cases(db), run.astype(int), unit.astype(int), weight)


def read_parts(db: Database, run: int) -> list[Part]:
    """The unit runs that one scenario needs."""
    checksums.verify(db, "files")
    rows = db.execute(
        "SELECT unit, status, reason FROM parts JOIN units USING (unit) WHERE parts.run = ? "
        "ORDER BY unit",
        (run,),
    )
    files = "SELECT name, text FROM files WHERE unit = ?"
    return [
        Part(unit, status, reason, dict(db.execute(files, (unit,))))
        for unit, status, reason in rows
    ]


def units_with(db: Database, *statuses: str) -> list[int]:
    """The unit runs with these statuses. Pending ones come first."""
    marks = ", ".join("?" * len(statuses))
    query = f"SELECT unit FROM units WHERE status IN ({marks}) ORDER BY status != 'pending', unit"
    return [unit for (unit,) in db.execute(query, statuses)]


def run_statuses(db: Database) -> Ints:
    """Each scenario's status, as an index into STATUSES."""
    rank = " ".join(f"WHEN '{name}' THEN {i}" for i, name in enumerate(STATUSES))
    rows = db.execute(
        f"SELECT max(CASE status {rank} END) FROM parts JOIN units USING (unit) "
        "GROUP BY parts.run ORDER BY parts.run"
    )
    return np.fromiter((row[0] for row in rows), int)


def run_simulators(db: Database) -> dict[int, str]:
    """For each scenario with any results, the simulator that made them, or `mixed`."""
    rows = db.execute(
        "SELECT parts.run, CASE min(simulator) WHEN max(simulator) THEN simulator ELSE 'mixed' END "
        "FROM parts JOIN units USING (unit) JOIN batches USING (batch) GROUP BY parts.run"
    )
    return dict(rows)


def design_origins(db: Database) -> list[str]:
    """How each addition of scenarios was made, such as `latin hypercube`."""
    return [origin for (origin,) in db.execute("SELECT origin FROM designs ORDER BY first_run")]


def producers(db: Database) -> dict[Identity, int]:
    """How many finished unit runs each simulator made."""
    rows = db.execute(
        "SELECT simulator, build, count(*) FROM units JOIN batches USING (batch) "
        "WHERE status = 'done' GROUP BY simulator, build"
    )
    return {Identity(name, build): units for name, build, units in rows}


def result_reader(db: Database, table: str) -> Callable[[int], Floats]:
    """A function from a finished unit run to its checked row of `site_values` or `maps`."""
    dtype, crc, what = RESULT_TABLES[table]
    checked = checksums.are_kept(db)
    query = (
        f"SELECT CAST(thickness AS BLOB), {crc if checked else 'NULL'} "
        f"FROM units JOIN {table} USING (unit) WHERE unit = ?"
    )

    def read(unit: int) -> Floats:
        packed, noted = db.execute(query, (unit,)).fetchone() or (None, None)
        if packed is None:
            raise Damage(f"unit run {unit} has lost its {what}")
        if checked and zlib.crc32(packed) != noted:
            raise Damage(f"the checksum of the {what} of unit run {unit} does not match")
        return unpack(packed, dtype)

    return read


def summed_results(db: Database, table: str, width: int, runs: Ints) -> Floats:
    """Finished scenarios' rows of `site_values` or `maps` per km³, summed over their unit runs."""
    total, read = np.zeros((len(runs), width)), result_reader(db, table)
    query = "SELECT unit, weight FROM parts WHERE run = ? ORDER BY unit"
    for run, out in zip(runs.tolist(), total, strict=True):
        for unit, weight in db.execute(query, (run,)):
            out += weight * read(unit).astype(float)
    return total
