"""The University of Wyoming's text lists of soundings, plain or inside their HTML page."""

import logging
import re
from itertools import pairwise

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.core.weather import Profile, components
from ash3demu.errors import InputError
from ash3demu.formats.files import open_text
from ash3demu.formats.times import TO_THE_MINUTE, parse_dates
from ash3demu.weather.checks import NoProfile, WindFile, check_polar, checked

_MAX_BYTES = 200_000_000
_HEADER = re.compile(r"^ *PRES +HGHT .*DRCT.*$", re.MULTILINE)
_TIME = re.compile(r"Observations at (\d\d)Z (\d\d \w{3} \d{4})")
_ERROR_PAGE = re.compile(r"Can't get [^\n<]*")
_TO_MS = {"SKNT": 1852 / 3600, "SPED": 1.0}

log = logging.getLogger(__name__)


def recognises(lines: list[str]) -> bool:
    """Whether lines are from a sounding, or from the site's page that says there is none."""
    return any(_HEADER.match(line) or _ERROR_PAGE.search(line) for line in lines)


def read(file: WindFile) -> list[Profile]:
    """Read a profile from each sounding that has wind."""
    with open_text(file.path, _MAX_BYTES) as stream:
        text = stream.read()
    headers = list(_HEADER.finditer(text))
    if not headers and (said := _ERROR_PAGE.search(text)):
        raise NoProfile(f"{file.path} is an error page, and not a sounding: {said[0].strip()}")
    if not headers:
        raise InputError(f"{file.path} is not a Wyoming text list: it has no PRES HGHT header.")
    profiles, ends = [], [header.start() for header in headers[1:]] + [len(text)]
    for number, (header, end) in enumerate(zip(headers, ends, strict=True)):
        time = _time(text[max(header.start() - 400, 0) : header.start()])
        where = f"{file.path}, {time}" if len(headers) > 1 else str(file.path)
        columns = _columns(header[0], text[header.end() : end].split("<")[0], where)
        if len(columns[0]) > 1:
            name = file.naming(time or str(number + 1), len(headers))
            profiles.append(checked(where, name, columns, time))
    if not profiles:
        raise NoProfile(f"{file.path} has no wind.")
    if calm := len(headers) - len(profiles):
        log.warning("%s: leaving out %d sounding(s) with no wind.", file.path, calm)
    return profiles


def _time(title: str) -> str:
    """The last time that the text above a sounding gives, in ISO 8601, or ''."""
    dates = parse_dates([f"{day} {hour}:00" for hour, day in _TIME.findall(title)]).dropna()
    return dates[-1].strftime(TO_THE_MINUTE) if len(dates) else ""


def _columns(header: str, body: str, where: str) -> list[Floats]:
    """Fields end where their headings do, and may be blank. Only levels with wind are kept."""
    ends = [0, *(word.end() for word in re.finditer(r"\S+", header))]
    rows = []
    for line in body.splitlines():
        if re.match(r" *\d+\.\d( |$)", line):
            try:
                if not {word.end() for word in re.finditer(r"\S+", line)} <= set(ends):
                    raise ValueError
                rows.append([float(line[a:b].strip() or "nan") for a, b in pairwise(ends)])
            except ValueError:
                raise InputError(
                    f"{where}: this row is out of its columns: {line.strip()}"
                ) from None
    field = dict(zip(header.split(), np.reshape(rows, (-1, len(ends) - 1)).T, strict=True))
    if (unit := next((name for name in _TO_MS if name in field), None)) is None:
        raise InputError(f"{where} has no column of wind speed, SKNT or SPED.")
    windy = np.flatnonzero(np.isfinite(field["HGHT"] + field["DRCT"] + field[unit]))
    windy = windy[np.unique(field["HGHT"][windy], return_index=True)[1]]
    height, speed, direction = (field[name][windy] for name in ("HGHT", unit, "DRCT"))
    check_polar(where, speed, direction)
    columns = [height / 1000, *components(speed * _TO_MS[unit], direction)]
    warm = np.flatnonzero(np.isfinite(field["HGHT"] + field.get("TEMP", np.nan)))
    if len(warm) > 1:
        warm = warm[np.argsort(field["HGHT"][warm])]
        temperature = np.interp(height, field["HGHT"][warm], field["TEMP"][warm])
        columns += [field["PRES"][windy], temperature]
    return columns
