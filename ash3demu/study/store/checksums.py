"""A checksum for each of the store's tables, kept up to date at a cost per changed row.

A table's checksum is a sum over its rows, so a change takes out the old rows and adds the new.
A row that was damaged before a change therefore still shows afterwards.
"""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

_SCHEMA = "CREATE TABLE checksums (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID"

# `site_values` and `maps` are too large to read at once, so `units` has a CRC for each of theirs.
CONTENTS = {
    "sqlite_master": "layout",
    "meta": "config and other facts",
    "designs": "list of designs",
    "batches": "list of batches",
    "units": "list of unit runs",
    "parts": "weights of the unit runs",
    "scenarios": "scenarios",
    "records": "winds and grain tables",
    "files": "logs of failed runs",
}
_MODULUS = 2**63
_FOR_NULL = -(2**62)
_NUMBER_CODES = {"INTEGER": "q", "REAL": "d"}


class Damage(sqlite3.DatabaseError):
    """What is stored is not what was written."""


def are_kept(db: sqlite3.Connection) -> bool:
    """Whether the record has checksums. Format 1 had none."""
    return bool(db.execute("PRAGMA user_version").fetchone()[0] > 1)


def begin(db: sqlite3.Connection) -> None:
    """Start keeping checksums, of the tables as they are now."""
    db.execute(_SCHEMA)
    for table in CONTENTS:
        db.execute("INSERT INTO checksums VALUES (?, ?)", (table, _total(db, table)))


def verify(db: sqlite3.Connection, *tables: str) -> None:
    """Raise `Damage`, naming the first of the tables that is not as it was written."""
    for table in tables:
        what = f"its {CONTENTS[table]} (table {table})"
        if are_kept(db) and _total(db, table) != _noted(db, table):
            raise Damage(f"the checksum of {what} does not match")
        # Rows can all be whole while the tree that finds them is not. SQLite cannot check
        # sqlite_master without the whole file, and never searches it.
        if table == "sqlite_master":
            continue
        if db.execute(f"PRAGMA integrity_check({table})").fetchone()[0] != "ok":
            raise Damage(f"the index of {what} is broken")


@contextmanager
def changing(db: sqlite3.Connection, table: str, where: str = "1") -> Iterator[None]:
    """Keep a table's checksum right through a change. Wrap every change in this.

    `where` must cover the changed rows, before and after.
    """
    if not are_kept(db):
        yield
        return
    others = _noted(db, table) - _total(db, table, where)
    yield
    total = (others + _total(db, table, where)) % _MODULUS
    db.execute("UPDATE checksums SET total = ? WHERE name = ?", (total, table))


def _noted(db: sqlite3.Connection, table: str) -> int:
    row = db.execute("SELECT total FROM checksums WHERE name = ?", (table,)).fetchone()
    if row is None or not isinstance(row[0], int):
        raise Damage(f"the checksum of its {CONTENTS[table]} is missing")
    return row[0]


def _total(db: sqlite3.Connection, table: str, where: str = "1") -> int:
    """The sum of the squares of the rows' CRCs. Unsquared, two swapped values could cancel."""
    if table == "sqlite_master":  # not the page numbers, which VACUUM changes
        types, where = {"sql": "TEXT"}, "name NOT LIKE 'sqlite%'"
    else:
        types = {row[1]: row[2] for row in db.execute(f"PRAGMA table_info({table})")}
    numbers = {name: _NUMBER_CODES[kind] for name, kind in types.items() if kind in _NUMBER_CODES}
    texts = (f"typeof([{n}]) || ifnull([{n}], '') || ','" for n in types if n not in numbers)
    text = " || ".join(texts) or "''"
    columns = [f"CAST({text} AS BLOB)", *(f"ifnull([{name}], {_FOR_NULL})" for name in numbers)]
    rows = db.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}")
    pack = struct.Struct("<" + "".join(numbers.values())).pack
    try:
        return sum(crc32(row[0] + pack(*row[1:])) ** 2 for row in rows) % _MODULUS
    except struct.error as error:
        raise Damage(f"its {CONTENTS[table]} (table {table}) hold a wrong type of value") from error
