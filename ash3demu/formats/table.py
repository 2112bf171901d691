"""The one reader of users' tables, and the writer of ours."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.errors import InputError
from ash3demu.formats.files import open_text, replacing
from ash3demu.formats.header import (
    COMMENT,
    NUMBER,
    SKIPPED,
    Columns,
    NoHeader,
    column_key,
    find_header,
    first_row,
    headings_of,
    renamed,
    split,
)

MAX_BYTES = 2_000_000_000
_HEADER_WITHIN = 200  # lines
_CHUNK_ROWS = 20_000
_ROWS_NAMED, _COLUMNS_NAMED = 8, 16
_TEXT = np.dtypes.StringDType()
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """A user's table as text. Its methods convert and check cells, and name the one at fault."""

    path: Path
    headings: dict[str, str]  # of every column, by key
    lines: Ints  # each row's line in the file
    _cells: dict[str, NDArray[Any]]  # of the wanted columns, by key
    _separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.headings

    def first_of(self, names: Sequence[str]) -> str:
        """Which of a column's possible names the table has, or else the first."""
        return next((name for name in names if name in self), names[0])

    def take(self, rows: Bools) -> "Table":
        """The table with only some rows."""
        cells = {key: column[rows] for key, column in self._cells.items()}
        return replace(self, lines=self.lines[rows], _cells=cells)

    def with_text(self, name: str, cells: NDArray[Any]) -> "Table":
        """The table with other cells in one column."""
        return replace(self, _cells={**self._cells, column_key(name): cells.astype(_TEXT)})

    def unused(self) -> dict[str, str]:
        """The headings, by key, of the columns that were not asked for."""
        return {key: heading for key, heading in self.headings.items() if key not in self._cells}

    def report_unused(self, used: Iterable[str] | None = None) -> None:
        """Warn of the columns that are not `used`, by default those not asked for."""
        keys = self._cells if used is None else set(map(column_key, used))
        others = (name for key, name in self.headings.items() if key not in keys)
        if unused := [name for name in others if not name.endswith(SKIPPED)]:
            log.warning("%s: not using the column(s) %s.", self.path, ", ".join(unused))

    def where(self, row: int, name: str) -> str:
        """A cell's place, for a message."""
        return f"{self.path}, row {self.lines[row]}, column {name}"

    def require(self, name: str, holds: Bools, otherwise: str) -> None:
        """Refuse the first row where `holds` is false, saying `otherwise` of its cell."""
        if not holds.all():
            row = int(holds.argmin())
            cell = self.text(name)[row][:40]
            problem = f"{cell} {otherwise}" if cell else "the cell is empty"
            raise InputError(f"{self.where(row, name)}: {problem}.")

    def require_distinct(self, name: str, values: NDArray[Any]) -> None:
        """Refuse the first row that repeats an earlier value."""
        self.require(name, ~pd.Index(values.tolist()).duplicated(), "is given twice")

    def text(self, name: str) -> NDArray[Any]:
        """A column's cells, without the spaces around them."""
        if name not in self:
            found = ", ".join(self.headings.values())
            raise InputError(f"{self.path} has no column {name}. Its columns are: {found}.")
        return self._cells[column_key(name)]

    def numbers(self, name: str, needed: Bools | None = None) -> Floats:
        """A column of finite numbers. Rows that are not `needed` give NaN."""
        cells = self.text(name)
        rows = np.arange(len(self)) if needed is None else np.flatnonzero(needed)
        plain = np.strings.replace(cells[rows], "\N{MINUS SIGN}", "-")
        if self._decimal_mark(name, rows) == ",":
            plain = np.strings.replace(plain, ",", ".")
        values = np.full(len(self), np.nan)
        try:
            values[rows] = plain.astype(float)
            if np.isfinite(values[rows]).all() and (np.strings.find(plain, "_") < 0).all():
                return values
        except ValueError:
            pass
        row = next(r for r, cell in zip(rows, plain, strict=True) if not _is_finite(cell))
        problem = f"{cells[row][:40]!r} is not a number" if cells[row] else "the cell is empty"
        raise InputError(f"{self.where(int(row), name)}: {problem}.")

    def _decimal_mark(self, name: str, rows: Ints) -> str:
        """A mark that is unusual with this separator might group thousands, as in 3,000."""
        unusual = "." if self._separator == ";" else ","
        cells = self.text(name)
        suspects = rows[np.strings.find(cells[rows], unusual) >= 0]
        grouped = next((row for row in suspects if _GROUPED.fullmatch(cells[row])), None)
        if grouped is not None and not self._only_decimal_mark(unusual):
            raise InputError(
                f"{self.where(int(grouped), name)}: '{cells[grouped]}' could be a decimal or "
                "thousands. Use one decimal mark and no thousands separator; if this is a "
                "decimal, add a 0 at its end."
            )
        return "," if unusual == "." or len(suspects) else "."

    def _only_decimal_mark(self, mark: str) -> bool:
        """Whether some number shows that this is the decimal mark, and none uses the other."""

        def marked(with_mark: str) -> Iterator[str]:
            for cells in self._cells.values():
                yield from filter(NUMBER.fullmatch, cells[np.strings.find(cells, with_mark) >= 0])

        other = "." if mark == "," else ","
        return not any(marked(other)) and not all(map(_GROUPED.fullmatch, marked(mark)))


def rows_named(lines: Ints) -> str:
    """The first few of some line numbers, for a message, as in 'rows 3, 7'."""
    first = ", ".join(map(str, lines[:_ROWS_NAMED]))
    if len(lines) > _ROWS_NAMED:
        first += ", ..."
    return f"rows {first}" if len(lines) > 1 else f"row {first}"


def _is_finite(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and "," not in cell and bool(np.isfinite(float(cell)))


def read_table(
    path: Path, wanted: Iterable[str], unnamed: Sequence[str] = (), *, columns: Columns = None
) -> Table:
    """Read a table whose header names at least one of the `wanted` columns.

    If it has no such header, its columns are taken to be `unnamed`. The user's own names for
    all of the `columns`, with - for one to skip, replace any header.
    """
    names = [*wanted, *unnamed]
    keys = {column_key(name) for name in names}
    with open_text(path, MAX_BYTES) as file:
        top = [file.readline(csv.field_size_limit()) for _ in range(_HEADER_WITHIN)]
        try:
            if not any(line.strip() for line in top):
                raise InputError(f"{path} is empty.")
            found = renamed(top, columns, path) if columns else find_header(top, keys, path)
            if (found := found or first_row(top, unnamed, path)) is None:
                expected = ", ".join(names[:_COLUMNS_NAMED])
                raise NoHeader(f"{path} has no header row. Expected columns such as: {expected}.")
            start, separator, header = found
            headings = headings_of(header, keys, path)
            kept = {key: i for i, cell in enumerate(header) if (key := column_key(cell)) in keys}
            rest = chain(filter(None, top[start + 1 :]), file)
            rows = _rows(rest, start + 1, separator, header, path)
            lines, blocks = [], []
            while chunk := list(islice(rows, _CHUNK_ROWS)):
                lines.append(np.array([line for line, _ in chunk]))
                blocks.append([np.array([r[i] for _, r in chunk], _TEXT) for i in kept.values()])
        except csv.Error as error:
            raise InputError(f"{path} is not a readable table: {error}.") from error
    if not lines:
        raise InputError(f"{path} has a header but no rows.")
    joined = (np.strings.strip(np.concatenate(parts)) for parts in zip(*blocks, strict=True))
    cells: dict[str, NDArray[Any]] = dict(zip(kept, joined, strict=True))
    return Table(path, headings, np.concatenate(lines), cells, separator)


def _rows(
    lines: Iterable[str], offset: int, separator: str, header: list[str], path: Path
) -> Iterator[tuple[int, list[str]]]:
    width = max(i for i, cell in enumerate(header) if column_key(cell)) + 1
    reader, comments, ended = split(lines, separator), 0, 0
    for cells in reader:
        line, ended = offset + ended + 1, reader.line_num
        if not "".join(cells).strip():
            continue
        # An unclosed quote would swallow the rows after it as one cell.
        if offset + ended > line and any(c.count(separator) >= width - 1 > 0 for c in cells):
            raise InputError(f"{path}, row {line}: a quotation mark is not closed.")
        if COMMENT.match(cells[0].strip()):
            comments += 1
        elif len(cells) < width or "".join(cells[width:]).strip():
            lacks = f" Column {header[len(cells)].strip()} is empty." if len(cells) < width else ""
            raise InputError(
                f"{path}, row {line}: {len(cells)} cells under a header of {width}.{lacks}"
            )
        else:
            yield line, cells
    if comments:
        log.warning("%s: skipped %d comment line(s) that start with #.", path, comments)


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def write_table(path: Path, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Write one frame, or several with the same columns, as CSV."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for number, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            changed = {}
            for name, column in frame.items():
                if pd.api.types.is_bool_dtype(column):
                    changed[str(name)] = column.map({True: "true", False: "false"})
                elif not pd.api.types.is_numeric_dtype(column):
                    changed[str(name)] = column.map(lambda value: as_text(str(value)))
            frame.assign(**changed).to_csv(
                file, index=False, header=not number, lineterminator="\n"
            )
