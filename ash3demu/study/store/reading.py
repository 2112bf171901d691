"""Reads scenarios, cases and results from a study's record."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.library import Entry, Library
from ash3demu.core.gridded import label_hours
from ash3demu.core.inputs import GRAIN_FILE, RECORDS, SOURCE, START, WIND_FILE
from ash3demu.core.plan import Cases, Plan
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.physics.timestep import ALOFT_TOLERANCE
from ash3demu.simulators.base import Identity
from ash3demu.study.store import checksums
from ash3demu.study.store.checksums import Damage
from ash3demu.study.store.database import (
    GRAINS_IN_FORMAT_1,
    RESULT_TABLES,
    STATUSES,
    Database,
    is_current,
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

    def numbers(name: str) -> Floats:
        return label_hours(column(name)) if name == START else np.fromiter(column(name), float)

    return Scenarios(
        numbers={name: numbers(name) for name in names if name not in RECORDS},
        usual_source=usual_source,
        sources=Choice.of(column(SOURCE)) if SOURCE in names else None,
        profiles=records(WIND_FILE),
        tables=records(GRAIN_FILE),
    )


def read_cases(db: Database) -> Cases:
    """Every unit run's case, in order."""
    query = f"SELECT run, {'pulse' if is_current(db) else 0}, phi, density_kgm3, shape FROM units"
    if not checksums.are_kept(db):
        query = f"SELECT run, 0, {GRAINS_IN_FORMAT_1} FROM units JOIN scenarios USING (run)"
    rows: Any = np.fromiter(db.execute(f"{query} ORDER BY unit"), np.dtype((float, 5)))
    run, pulse = rows[:, :2].T.astype(int)
    return Cases(run, pulse, None if np.isnan(rows[:, 2]).all() else rows[:, 2:])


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
    """Each scenario's status, as an index into STATUSES.

    One whose weather ended with too much of its ash aloft is unfinished, though its runs are done.
    """
    rank = " ".join(f"WHEN '{name}' THEN {i}" for i, name in enumerate(STATUSES))
    rows = db.execute(
        f"SELECT max(CASE status {rank} END) FROM parts JOIN units USING (unit) "
        "GROUP BY parts.run ORDER BY parts.run"
    )
    status = np.fromiter((row[0] for row in rows), int)
    short = [run for run in cut_short(db) if status[run] == STATUSES.index("done")]
    status[short] = STATUSES.index("unfinished")
    return status


def cut_short(db: Database) -> dict[int, float]:
    """The scenarios whose weather ended too soon, with the share of their ash that was aloft."""
    return {run: share for run, share in aloft(db, "cut_short").items() if share > ALOFT_TOLERANCE}


def aloft(db: Database, where: str = "aloft") -> dict[int, float]:
    """The scenarios with runs that stopped while ash was aloft, and their share that was."""
    if not (is_current(db) and db.execute(f"SELECT 1 FROM units WHERE {where}").fetchone()):
        return {}
    # A weight also turns the first scenario's densities into this one's, which moves no ash.
    bulking = "(SELECT magma_density_kgm3 / deposit_density_kgm3 FROM scenarios WHERE run = {}.run)"
    share = f"weight * {bulking.format('units')} / {bulking.format('parts')}"
    rows = db.execute(
        f"SELECT parts.run, total({share} * aloft) FROM parts JOIN units USING (unit) "
        f"WHERE {where} GROUP BY parts.run"
    )
    return dict(rows)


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


def packed_reader(db: Database, table: str) -> Callable[[int], bytes | None]:
    """A function from a finished unit run to its checked row of a table of results, if any."""
    crc, what, always_kept = RESULT_TABLES[table]
    checked = checksums.are_kept(db)
    query = (
        f"SELECT CAST({'thickness' if always_kept else 'times'} AS BLOB), "
        f"{crc if checked else 'NULL'} FROM units LEFT JOIN {table} USING (unit) WHERE unit = ?"
    )

    def read(unit: int) -> bytes | None:
        packed, noted = db.execute(query, (unit,)).fetchone() or (None, None)
        if packed is None and (always_kept or noted is not None):
            raise Damage(f"unit run {unit} has lost its {what}")
        if checked and packed is not None and zlib.crc32(packed) != noted:
            raise Damage(f"the checksum of the {what} of unit run {unit} does not match")
        return None if packed is None else bytes(packed)

    return read


def result_reader(db: Database, table: str) -> Callable[[int], Floats]:
    """A function from a finished unit run to its row of `site_values` or `maps`."""
    packed, dtype = packed_reader(db, table), RESULT_TABLES[table].dtype
    return lambda unit: unpack(packed(unit) or b"", dtype)


def weighted_units(db: Database, run: int) -> list[tuple[int, float]]:
    """A scenario's unit runs, each with its weight."""
    return db.execute(
        "SELECT unit, weight FROM parts WHERE run = ? ORDER BY unit", (run,)
    ).fetchall()


def summed_results(db: Database, table: str, width: int, runs: Ints) -> Floats:
    """Finished scenarios' rows of `site_values` or `maps` per km³, summed over their unit runs."""
    total, read = np.zeros((len(runs), width)), result_reader(db, table)
    for run, out in zip(runs.tolist(), total, strict=True):
        for unit, weight in weighted_units(db, run):
            out += weight * read(unit).astype(float)
    return total
