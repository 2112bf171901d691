"""Ash3d's 1-D wind files: a title, the time and row count, a position, and then the rows."""

import numpy as np

from ash3demu.core.weather import Profile, components
from ash3demu.errors import InputError
from ash3demu.formats.files import open_text
from ash3demu.formats.fortran import leading_numbers
from ash3demu.physics.atmosphere import standard_air, standard_height_km
from ash3demu.weather.checks import WindFile, check_polar, checked

_MAX_BYTES = 1_000_000
_PRESSURE, _HEIGHT, _U, _V, _TEMPERATURE, _SPEED, _DIRECTION = 0, 1, 2, 3, 5, 6, 7  # codes
_USUAL = [_HEIGHT, _SPEED, _DIRECTION, _PRESSURE, _TEMPERATURE]
_HIGHEST_HPA = 1500  # a larger pressure is in Pa


def _after_title(lines: list[str]) -> list[tuple[int, list[float]]]:
    """The number of each line that is not blank, with the finite numbers that start it."""
    rows = []
    for number, line in enumerate(lines[1:], 2):
        if line.strip(" \t,;"):
            values = leading_numbers(line.replace(";", ","))
            rows.append((number, values if np.isfinite(values).all() else []))
    return rows


def recognises(lines: list[str]) -> bool:
    """Whether lines start an Ash3d wind file: no bare row resembles its second line."""
    rows = _after_title(lines[:50])
    header = rows[0][1] if len(rows) > 2 else []
    counts = len(header) == 2 or (len(header) > 5 and len(header) == 3 + header[2])
    return counts and header[1] == round(header[1]) > 1 and len(rows[2][1]) >= 3


def read(file: WindFile) -> list[Profile]:
    """Read the one profile of an Ash3d wind file, whose directions are those blowing from."""
    path = file.path
    with open_text(path, _MAX_BYTES) as stream:
        lines = stream.read().splitlines()
    if not recognises(lines):
        raise InputError(
            f"{path} is not an Ash3d 1-D wind file, whose second line gives the time and the "
            "number of rows. For bare columns, add those three header lines."
        )
    (_, header), _, *rows = _after_title(lines)
    codes = [int(code) for code in header[3:]] or _USUAL[: 5 if len(rows[0][1]) >= 5 else 3]
    if len(rows) != header[1]:
        raise InputError(f"{path} has {len(rows)} rows, and its header says {header[1]:g}.")
    for number, values in rows:
        if len(values) != len(codes):
            raise InputError(f"{path}, row {number}: expected {len(codes)} numbers.")
    column = dict(zip(codes, np.array([values for _, values in rows]).T, strict=True))
    if _U in column and _V in column:
        wind = column[_U], column[_V]
    elif _SPEED in column and _DIRECTION in column:
        check_polar(str(path), column[_SPEED], column[_DIRECTION])
        wind = components(column[_SPEED], column[_DIRECTION])
    else:
        raise InputError(f"{path} has neither u and v (codes 2, 3) nor speed and direction (6, 7).")
    if (pressure := column.get(_PRESSURE)) is not None and pressure.max() > _HIGHEST_HPA:
        pressure = pressure / 100
    if _HEIGHT in column:
        height_km = column[_HEIGHT] / 1000
    elif pressure is not None:
        height_km = standard_height_km(pressure)
    else:
        raise InputError(f"{path} has neither heights (code 1) nor pressures (0).")
    air, usual = [], standard_air(height_km)
    if pressure is not None or _TEMPERATURE in column:
        air = [usual[0] if pressure is None else pressure, column.get(_TEMPERATURE, usual[1])]
    return [checked(str(path), file.name, [height_km, *wind, *air])]
