"""Which column holds the deposit, and in what unit."""

from collections.abc import Sequence
from itertools import chain, product
from typing import Literal, NamedTuple

from ash3demu.errors import InputError
from ash3demu.formats.header import column_key
from ash3demu.formats.table import Table

Quantity = Literal["thickness", "load", "value"]  # in mm, in kg/m², and with no unit
UNIT_NAMES = {"thickness": "mm", "load": "kg/m²", "value": ""}
CF_UNITS = {"thickness": "mm", "load": "kg m-2", "value": "1"}


class Unit(NamedTuple):
    """A unit of deposit, as the mm or kg/m² in one of it."""

    quantity: Quantity
    factor: float


UNITS = {
    "mm": Unit("thickness", 1.0),
    "cm": Unit("thickness", 10.0),
    "m": Unit("thickness", 1000.0),
    "kg/m2": Unit("load", 1.0),
    "g/m2": Unit("load", 1e-3),
    "g/cm2": Unit("load", 10.0),
}
_BY_KEY = {column_key(name): unit for name, unit in UNITS.items()}
_KNOWN = f"The units are {', '.join(UNITS)}."
_LOADS = ("load", "loading", "mass_load", "mass_loading", "mpua", "mass")
DEPOSIT = ("thickness", *_LOADS, "total", "deposit", "observed", "measured", "value")


def spellings(stems: Sequence[str]) -> list[str]:
    """Every name that a column could have: each stem with each unit, and with none."""
    endings = [f"_{key}" for key in _BY_KEY] + [""]
    return [stem + ending for stem in stems for ending in endings]


def unit_named(name: str) -> Unit:
    """The unit that a user means by a name such as 'g/cm2'."""
    if column_key(name) not in _BY_KEY:
        raise InputError(f"The unit '{name[:40]}' is unknown. {_KNOWN}")
    return _BY_KEY[column_key(name)]


def find_column(
    table: Table, stems: Sequence[str], telling: Sequence[str]
) -> tuple[str, Unit | None] | None:
    """The first column called by a stem, with the unit in its name. Those with one come first.

    With none, a column that starts with one of `telling` has an unknown unit.
    """
    keys = [column_key(stem) for stem in stems]
    for key, end in chain(product(keys, _BY_KEY), product(keys, [""])):
        if key + end in table.headings:
            return table.headings[key + end], _BY_KEY.get(end)
    for key, heading in table.unused().items():
        if key.startswith(tuple(telling)):
            raise InputError(f"{table.path}: the column {heading} has an unknown unit. {_KNOWN}")
    return None


def deposit_column(table: Table, unit: str | None, option: str) -> tuple[str, Unit]:
    """Find the column that holds the deposit, and its unit.

    `unit` is the user's word for a column whose name has none, from the option --unit.
    """
    stated = None if unit is None else unit_named(unit)
    if (found := find_column(table, DEPOSIT, DEPOSIT)) is None:
        raise InputError(
            f"{table.path} has no column such as thickness_mm, load_kgm2 or value. Its columns "
            f"are: {', '.join(table.headings.values())}. Name them with --{option}columns."
        )
    name, own = found
    if own and stated and own != stated:
        raise InputError(f"{table.path}: the column {name} is not in {unit}, as was stated.")
    if not (own or stated or column_key(name) == "value"):
        raise InputError(
            f"{table.path}: the column {name} has no unit. Put one in its name, or give "
            f"--{option}unit. {_KNOWN}"
        )
    return name, own or stated or Unit("value", 1.0)
