"""Finds where a table starts, what separates its cells, and what its columns are called."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ash3demu.errors import InputError

SKIPPED = " (skipped)"
MAX_COLUMNS = 1000
_SEPARATORS = "\t;,| "
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
COMMENT = re.compile(r"#(\s|#|$)")  # but not #N/A, or a site called #3
Columns = str | Sequence[str] | None


class Header(NamedTuple):
    """Where a table starts, and what its columns are called."""

    line: int  # from 0: the one above the first row
    separator: str
    names: list[str]


class NoHeader(InputError):
    """No line names a column that is wanted."""


def column_key(name: str) -> str:
    """What identifies a column, so that 'Height (km)' is height_km."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def split(lines: Iterable[str], separator: str) -> Any:
    """A CSV reader over some lines. A space as the separator stands for any run of blanks."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split([line], separator), [])]


def find_header(top: list[str], keys: set[str], path: Path) -> Header | None:
    """Find the line and separator that give the most wanted columns, then the fewest others."""
    best, found = (1, -np.inf), None
    for number, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = _cells(re.sub(r"^ *#+\s*", "", line), separator)
            named = [key for cell in cells[: MAX_COLUMNS + 1] if (key := column_key(cell))]
            score = len(keys.intersection(named)), -len(named)
            if score > best:
                best, found = score, Header(number, separator, cells)
    if found:
        for number, line in enumerate(top[: found.line], 1):
            cells = list(filter(None, _cells(line, found.separator)))
            if len(cells) > 1 and all(map(NUMBER.fullmatch, cells)):
                raise InputError(f"{path}, row {number}: there are numbers above the header.")
    return found


def first_row(top: list[str], names: Sequence[str], path: Path) -> Header | None:
    """A header for a table with none: `names`, above the first line that starts with numbers."""
    for number, line in enumerate(top if names else []):
        for separator in "\t;| ,":  # a comma may be a decimal mark
            cells = _cells(line, separator)
            if len(cells) > 1 and all(map(NUMBER.fullmatch, cells[:2])):
                above = [text.lstrip("# ") for text in top[:number] if text.strip("#,;| \t\n")]
                if above and sum(map(bool, next(split(above[-1:], separator)))) == len(cells):
                    raise InputError(
                        f"{path}: '{above[-1].strip()[:60]}' is neither a row of numbers nor a "
                        f"known header. Name the columns {', '.join(names)}, or remove that line."
                    )
                return Header(number - 1, separator, list(names))
    return None


def renamed(top: list[str], columns: Columns, path: Path) -> Header:
    """A header of the user's own names, above the first line of numbers with as many cells."""
    given = columns.split(",") if isinstance(columns, str) else columns or ()
    names = [
        name.strip() if column_key(name) else f"{i + 1}{SKIPPED}" for i, name in enumerate(given)
    ]
    for number, line in enumerate(top):
        if COMMENT.match(line.strip()):
            continue
        for separator in "\t;|, ":
            cells = _cells(line, separator)
            fits = len(cells) >= len(names) and not any(cells[len(names) :])
            if fits and _count_numbers(cells) > 1:
                _refuse_numbers_above(top[:number], separator, len(names), path)
                return Header(number - 1, separator, names)
    raise InputError(f"{path} has no row of numbers with the {len(names)} columns that were named.")


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _refuse_numbers_above(lines: list[str], separator: str, columns: int, path: Path) -> None:
    for number, line in enumerate(lines, 1):
        cells = list(filter(None, _cells(line, separator)))
        count = _count_numbers(cells)
        if (count > 1 or (count and len(cells) == columns)) and not COMMENT.match(line.strip()):
            raise InputError(
                f"{path}, row {number}: it does not fit the columns that were named. If it is a "
                "title, start it with '# '."
            )


def headings_of(header: list[str], wanted: set[str], path: Path) -> dict[str, str]:
    """A header's names by their keys. A wanted column may not be there twice."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS} columns.")
    headings: dict[str, str] = {}
    for cell in header:
        if (key := column_key(cell)) in headings and key in wanted:
            raise InputError(f"{path} has two columns called {cell.strip()}.")
        if key:
            headings[key] = cell.strip()
    return headings
