"""The study's one record: a SQLite file. docs/formats.md describes its tables."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.physics.scenario import RECORDS, Scenarios, count
from ash3demu.simulators.base import Identity
from ash3demu.study import checksums
from ash3demu.study.checksums import Damage, changing
from ash3demu.study.library import Entry, Library
from ash3demu.study.plan import Plan
from ash3demu.version import __version__

FORMAT_VERSION = 2
_APPLICATION_ID = 0x41334445  # "A3DE"
_WAIT_S = 600  # for the other side of a read or write, on however slow a disk
_DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)
_OUTCOMES_AT_ONCE = 500
# The tables of results: the type of their values, their CRC's column in `units`, and their name.
_RESULTS = {"site_values": ("<f8", "sites_crc", "site values"), "maps": ("<f4", "map_crc", "map")}

# From best to worst: a scenario has the worst status of its unit runs.
STATUSES = ("done", "pending", "unfinished", "failed")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE designs (
    first_run INTEGER PRIMARY KEY, runs INTEGER NOT NULL, origin TEXT NOT NULL, seed INTEGER,
    ash3demu TEXT NOT NULL, created TEXT NOT NULL);
CREATE TABLE batches (
    batch INTEGER PRIMARY KEY, simulator TEXT NOT NULL, build TEXT NOT NULL,
    jobs INTEGER NOT NULL, ash3demu TEXT NOT NULL, numpy TEXT NOT NULL, started TEXT NOT NULL);
CREATE TABLE units (
    unit INTEGER PRIMARY KEY, run INTEGER NOT NULL, phi INTEGER,
    status TEXT NOT NULL DEFAULT 'pending', reason TEXT, batch INTEGER, seconds REAL,
    simulated_h REAL, walls_near INTEGER, rings INTEGER, sites_crc INTEGER, map_crc INTEGER);
CREATE TABLE parts (
    run INTEGER, unit INTEGER, weight REAL NOT NULL, PRIMARY KEY (run, unit)) WITHOUT ROWID;
CREATE TABLE site_values (unit INTEGER PRIMARY KEY, thickness BLOB NOT NULL);
CREATE TABLE maps (unit INTEGER PRIMARY KEY, thickness BLOB NOT NULL);
CREATE TABLE records (
    kind TEXT, name TEXT, time TEXT NOT NULL, drawn INTEGER NOT NULL, columns INTEGER NOT NULL,
    rows BLOB NOT NULL, UNIQUE (kind, name));
CREATE TABLE files (unit INTEGER, name TEXT, text TEXT NOT NULL, PRIMARY KEY (unit, name));
"""


class Outcome(NamedTuple):
    """How a unit run ended, ready to be stored."""

    unit: int
    status: str
    seconds: float | None
    reason: str | None = None
    at_sites_mm: Floats | None = None
    packed_map: bytes | None = None
    simulated_h: float | None = None
    walls_near: bool | None = None
    rings: bool | None = None
    files: Mapping[str, str] | None = None


def pack(values: Floats, dtype: str) -> bytes:
    """Bytes of equal significance are grouped, to compress better."""
    flat = np.ascontiguousarray(values, dtype).ravel()
    return zlib.compress(flat.view(np.uint8).reshape(len(flat), -1).T.tobytes())


def unpack(packed: bytes, dtype: str) -> Floats:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(np.dtype(dtype).itemsize, -1)
    return np.ascontiguousarray(planes.T).view(dtype).ravel()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One consistent view of the record. Writes land together at the end, or not at all.

    The rollback journal is kept, since a write-ahead log does not work on network disks.
    """
    try:
        uri = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, timeout=_WAIT_S, isolation_level=None, uri=True)) as db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
            db.execute("COMMIT")
    except (sqlite3.Error, zlib.error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
            raise InputError(f"{path} is damaged: {error}. Restore it from a copy.") from error
        raise Ash3demuError(
            f"Cannot {'write' if write else 'read'} {path}: {error}. What it held is intact."
        ) from error


def create(path: Path, input_names: Iterable[str]) -> None:
    columns = ", ".join(
        f'"{name}" {"TEXT" if name in RECORDS else "REAL"} NOT NULL' for name in input_names
    )
    path.touch()
    with transaction(path, write=True) as db:
        for statement in _SCHEMA.split(";"):
            db.execute(statement)
        db.execute(f"CREATE TABLE scenarios (run INTEGER PRIMARY KEY, {columns})")
        checksums.begin(db)


def upgrade(db: sqlite3.Connection) -> None:
    """Bring a record of format 1 up to date, by adding the checksums of what it holds now."""
    db.create_function("crc32", 1, zlib.crc32)
    for table, (_, crc, _) in _RESULTS.items():
        db.execute(f"ALTER TABLE units ADD COLUMN {crc} INTEGER")
        found = f"SELECT crc32(CAST(thickness AS BLOB)) FROM {table} WHERE unit = units.unit"
        db.execute(f"UPDATE units SET {crc} = ({found})")
    checksums.begin(db)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} is damaged, or is not the record of a study.")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a newer ash3demu. Upgrade to open it.")
    has_checksums = bool(db.execute("PRAGMA table_info(checksums)").fetchall())
    if version < 1 or has_checksums != checksums.are_kept(db):
        raise Damage(f"its tables are not those of its format number, {version}")


def get_meta(db: sqlite3.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT key, value FROM meta"))


def set_meta(db: sqlite3.Connection, key: str, value: str) -> None:
    with changing(db, "meta"):
        db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def row_count(db: sqlite3.Connection, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def add_scenarios(
    db: sqlite3.Connection,
    scenarios: Scenarios,
    library: Library,
    plan: Plan,
    origin: str,
    seed: int | None,
) -> None:
    runs, units = row_count(db, "scenarios"), row_count(db, "units")
    with changing(db, "designs"):
        db.execute(
            "INSERT INTO designs VALUES (?, ?, ?, ?, ?, ?)",
            (runs, count(scenarios), origin, seed, __version__, _now()),
        )
    library.add(scenarios)
    with changing(db, "records"):
        db.executemany(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)",
            (
                (*entry[:4], entry.rows.shape[1], pack(entry.rows, "<f8"))
                for entry in library.entries()
            ),
        )
    names = ", ".join(f'"{name}"' for name in scenarios)
    columns = (map(str, v) if name in RECORDS else v for name, v in scenarios.items())
    with changing(db, "scenarios", f"run >= {runs}"):
        db.executemany(
            f"INSERT INTO scenarios (run, {names}) VALUES (?{', ?' * len(scenarios)})",
            zip(range(runs, runs + count(scenarios)), *columns, strict=True),
        )
    with changing(db, "units", f"unit >= {units}"):
        db.executemany(
            "INSERT INTO units (unit, run, phi) VALUES (?, ?, ?)",
            zip(
                range(units, units + len(plan.unit_run)),
                map(int, plan.unit_run + runs),
                repeat(None) if plan.unit_phi is None else map(int, plan.unit_phi),
                strict=False,
            ),
        )
    parts = map(int, plan.part_run + runs), map(int, plan.part_unit + units), plan.part_weight
    with changing(db, "parts", f"run >= {runs}"):
        db.executemany("INSERT INTO parts VALUES (?, ?, ?)", zip(*parts, strict=True))


def read_library(db: sqlite3.Connection) -> Library:
    checksums.verify(db, "records")
    return Library.from_entries(
        Entry(kind, name, time, drawn, unpack(rows, "<f8").reshape(-1, columns))
        for kind, name, time, drawn, columns, rows in db.execute(
            "SELECT * FROM records ORDER BY rowid"
        )
    )


def input_names(db: sqlite3.Connection) -> list[str]:
    return [row[1] for row in db.execute("PRAGMA table_info(scenarios)")][1:]


def read_scenarios(db: sqlite3.Connection) -> Scenarios:
    checksums.verify(db, "scenarios")
    scenarios, known = {}, read_library(db).known
    for name in input_names(db):
        values = (row[0] for row in db.execute(f"SELECT [{name}] FROM scenarios ORDER BY run"))
        if name in RECORDS:  # a source type is just its name
            scenarios[name] = np.array([known.get((name, v), v) for v in values], object)
        else:
            scenarios[name] = np.fromiter(values, float)
    return scenarios


def start_batch(db: sqlite3.Connection, identity: Identity, jobs: int) -> int:
    row = (*identity, jobs, __version__, np.__version__, _now())
    with changing(db, "batches"):
        added = db.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    return int(added.lastrowid or 0)


def producers(db: sqlite3.Connection) -> dict[Identity, int]:
    """How many finished unit runs each simulator made."""
    rows = db.execute(
        "SELECT simulator, build, count(*) FROM units JOIN batches USING (batch) "
        "WHERE status = 'done' GROUP BY simulator, build"
    )
    return {Identity(name, build): units for name, build, units in rows}


def record(db: sqlite3.Connection, batch: int, outcomes: Iterable[Outcome]) -> None:
    remaining = iter(outcomes)
    while some := list(islice(remaining, _OUTCOMES_AT_ONCE)):
        theirs = f"unit IN ({', '.join(str(out.unit) for out in some)})"
        with changing(db, "units", theirs), changing(db, "files", theirs):
            for out in some:
                _record_one(db, batch, out)


def _record_one(db: sqlite3.Connection, batch: int, out: Outcome) -> None:
    db.execute("DELETE FROM files WHERE unit = ?", (out.unit,))
    for name, text in (out.files or {}).items():
        db.execute("INSERT INTO files VALUES (?, ?, ?)", (out.unit, name, text))
    columns = ("status", "reason", "seconds", "simulated_h", "walls_near", "rings")
    row = {name: getattr(out, name) for name in columns} | {"batch": batch}
    at_sites = None if out.at_sites_mm is None else pack(out.at_sites_mm, "<f8")
    for table, packed in (("site_values", at_sites), ("maps", out.packed_map)):
        if packed is not None:
            db.execute(f"INSERT INTO {table} VALUES (?, ?)", (out.unit, packed))
            row[_RESULTS[table][1]] = zlib.crc32(packed)
    db.execute(
        f"UPDATE units SET {' = ?, '.join(row)} = ? WHERE unit = ?", (*row.values(), out.unit)
    )


def result_reader(db: sqlite3.Connection, table: str) -> Callable[[int], Floats]:
    """A function from a finished unit run to its checked row of `site_values` or `maps`."""
    dtype, crc, what = _RESULTS[table]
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


def read_files(db: sqlite3.Connection, units: Iterable[int]) -> dict[int, dict[str, str]]:
    """What each unit run left when it failed: the text of each file, by its name."""
    checksums.verify(db, "files")
    query = "SELECT name, text FROM files WHERE unit = ?"
    return {unit: dict(db.execute(query, (unit,))) for unit in units}
