"""Numbers as people type them: with either decimal mark, grouped thousands, or a unit."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Other keyboards' signs, points and spaces, and the Swiss mark between thousands.
TYPED = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\u00a0\u202f\u2009\u2019", "---+.   '")
OTHER_MARK = {".": ",", ",": "."}
_GROUPS = r"[1-9]\d{{0,2}}(?:[{} ']\d{{3}})+"
_ENDING = r"\s*([^\W\d_].*|[°%]?)"
_WITH_MARK = {  # a number with this decimal mark, and any unit after it
    mark: re.compile(
        rf"([-+]?(?:(?:{_GROUPS.format(other)}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?)"
        + _ENDING
    )
    for mark, other in OTHER_MARK.items()
}


def two_figures(value: float) -> str:
    """A number as text, to two significant figures and with grouped thousands."""
    return f"{float(f'{value:.2g}'):,.10g}"


def number_and_unit(cell: str, mark: str) -> tuple[float, str]:
    """A cell's number under this decimal mark, or NaN, and whatever word follows it."""
    if not (match := _WITH_MARK[mark].fullmatch(cell.translate(TYPED))):
        return np.nan, ""
    return float(re.sub(rf"[^-+\deE{mark}]", "", match[1]).replace(",", ".")), match[2]


def _marks_possible(cell: str) -> str:
    """The decimal marks under which a cell is a number. Both are for 1,250."""
    return "".join(mark for mark in ".," if _WITH_MARK[mark].fullmatch(cell.translate(TYPED)))


def having(cells: NDArray[Any], mark: str) -> NDArray[Any]:
    """The cells that hold a mark."""
    return cells[np.strings.find(cells, mark) >= 0]


def _marks_shown(columns: Iterable[NDArray[Any]]) -> str:
    """The decimal marks that some cell can only be read with, as 0.25 or 1,234.5 with a point."""
    shown = set()
    for cells in columns:
        for mark in ".,":
            readings = map(_marks_possible, having(cells, mark))
            shown.add(next((marks for marks in readings if len(marks) == 1), ""))
    return "".join(shown)


def decimal_mark(
    cells: NDArray[Any], table: Iterable[NDArray[Any]], separator: str
) -> tuple[str, str]:
    """A column's decimal mark, and the first cell such as 1,250 that it makes thousands, or ''.

    The column's other numbers decide, or else the `table`'s. If they cannot, the mark is '', and
    the cell is one that could be either.
    """
    shown, usual = _marks_shown([cells]), "," if separator == ";" else "."
    if len(shown) == 1 and not len(having(cells, OTHER_MARK[shown])):
        return shown, ""
    unclear = {
        mark: cell
        for mark in OTHER_MARK
        for cell in islice((c for c in having(cells, mark) if len(_marks_possible(c)) == 2), 1)
    }
    if not unclear:
        return shown if len(shown) == 1 else usual, ""
    shown = shown or _marks_shown(table)
    # Among numbers such as 47 and 576, 1.250 is as likely to be a whole number.
    whole = np.strings.isdigit(cells) & (np.strings.str_len(cells) > 1)
    if not shown and list(unclear) == [usual] and (separator == "," or whole.mean() < 0.5):
        shown = usual
    if len(shown) != 1:
        return "", next(iter(unclear.values()))
    return shown, unclear.get(OTHER_MARK[shown], "")
