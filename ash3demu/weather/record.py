"""Gridded weather in users' files, which may span decades. Only what a run needs is read."""

import logging
import os
import weakref
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from itertools import compress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.core.gridded import Area, WeatherCut
from ash3demu.errors import InputError
from ash3demu.formats.netcdf import close_kept
from ash3demu.weather.clock import LONGEST_STEP_H, gaps, label
from ash3demu.weather.fields import FEWEST_LEVELS, check_reach, read_fields, thin_levels
from ash3demu.weather.files import WeatherFile, found_again
from ash3demu.weather.joining import join
from ash3demu.weather.nodes import described
from ash3demu.weather.parts import Part, packed, unpacked
from ash3demu.weather.reading import parts_of_each
from ash3demu.weather.series import Window
from ash3demu.weather.variables import VERTICAL

_SAME_H = 1e-6
_SAME_MS = 0.05  # two downloads of one wind differ by less, however they are packed

log = logging.getLogger(__name__)


def open_record(paths: Sequence[Path]) -> "Record":
    """The weather in netCDF or GRIB files, in any order. Only headers and axes are read."""
    return _checked(Record(*_headers(paths)))


def open_members(paths: Sequence[Path]) -> list["Record"]:
    """A record for each member of an ensemble, or else the one record."""
    files, parts = _headers(paths)
    members = list(dict.fromkeys(part.member for own in parts for part in own))
    if len(set(members) - {None}) < 2:
        return [_checked(Record(files, parts))]
    records = []
    for member in members:
        kept = [[part for part in own if part.member == member] for own in parts]
        records.append(Record(list(compress(files, kept)), list(filter(None, kept))))
    return [_checked(records[0]), *records[1:]]  # one set of warnings does for all


def _headers(paths: Sequence[Path]) -> tuple[list[WeatherFile], list[list[Part]]]:
    if not (distinct := {os.path.realpath(path): Path(path) for path in paths}.values()):
        raise InputError("No weather file was named.")
    files = {path: WeatherFile.at(path) for path in distinct}
    parts = parts_of_each(distinct)
    return [files[path] for path in parts], list(parts.values())


def _checked(record: "Record") -> "Record":
    if len(record.pressure_hpa) < FEWEST_LEVELS:
        raise InputError(f"{record} has too few levels: {len(record.pressure_hpa)}. Download all.")
    nodes = record.joined.nodes
    middle = len(record.pressure_hpa) // 2
    level = Window(range(middle, middle + 1), range(len(nodes.lat)), range(len(nodes.lon)))
    apart_ms, one, other = record.joined.series["u"].disagreement(level)
    if apart_ms > _SAME_MS:
        raise InputError(
            f"{one.path} and {other.path} have different winds at the same times, and neither is "
            "newer. Name just one. If they are an ensemble's members, for `forecast`, give each "
            "file its own value of a coordinate called `number`."
        )
    for warning in record.joined.warnings:
        log.warning("%s", warning)
    if thin := thin_levels(record.joined):
        log.warning("%s, so the wind there is a guess. Download all levels.", thin)
    if "temperature" not in record.joined.series:
        log.warning("%s has no temperature, so it is the standard atmosphere's.", record)
    if not record.has_omega:
        log.warning(
            "%s has no vertical velocity (omega), so the air neither rises nor sinks.", record
        )
    return record


class Record:
    """A `WeatherRecord` in files. Its times are hours since 1970 in UTC. Threads may share it."""

    def __init__(self, files: list[WeatherFile], parts: list[list[Part]]) -> None:
        self._files, self._parts, self._lock = files, parts, Lock()
        self.joined = join(files, parts)
        self.paths = [file.path for file in files]
        self.times_h, self.pressure_hpa = self.joined.times_h, self.joined.pressure_hpa
        self.area = self.joined.nodes.area
        self.spacing_deg = float(self.joined.nodes.step)  # of longitude
        self.has_omega = any(quantity in self.joined.series for quantity in VERTICAL)
        ends = np.flatnonzero(gaps(self.times_h))
        stretches = np.column_stack([np.r_[0, ends + 1], np.r_[ends, len(self.times_h) - 1]])
        self._stretches = stretches[stretches[:, 0] < stretches[:, 1]]
        self._spans: Floats = self.times_h[self._stretches]
        weakref.finalize(self, close_kept, self.paths)

    def __str__(self) -> str:
        return self.joined.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._files, packed(self._parts))

    @cached_property
    def key(self) -> str:
        """A checksum of the files' contents, whatever their names and order."""
        return sha256(" ".join(sorted({f.sha256 for f in self._files})).encode()).hexdigest()

    @cached_property
    def step_h(self) -> float:
        """The usual time between its fields."""
        return float(np.median(np.diff(self.times_h)))

    def spans(self) -> Floats:
        """Rows of the first and last time of each unbroken stretch. A lone time is not one."""
        return self._spans.copy()

    def unbroken_h(self, start_h: float) -> float:
        """The hours from a time until the next gap or the end, or 0 where there is no weather."""
        begun = self._spans[self._spans[:, 0] <= start_h + _SAME_H]
        return float((begun[:, 1] - start_h).max(initial=0))

    def clipped(self, area: Area) -> Area:
        """The part of an area that the record covers, with longitudes counted as they came."""
        overlap = self.joined.nodes.overlap(area)
        if overlap.west > overlap.east or overlap.south > overlap.north:
            raise self._outside(area)
        return overlap

    def to_index(self, folder: Path) -> dict[str, Any]:
        """All that was found out about the files, for JSON, with their paths from this folder."""
        return {"files": [file.to_index(folder) for file in self._files], **packed(self._parts)}

    @classmethod
    def from_index(cls, index: dict[str, Any], folder: Path) -> "Record":
        """The record that gave this index. No file is touched, so follow it with `verified`."""
        files = [WeatherFile.from_index(file, folder) for file in index["files"]]
        return cls(files, unpacked(index))

    def verified(self) -> "Record":
        """The record with fresh stamps, or itself if none is new. Changed files are refused."""
        files = [file.verified() for file in self._files]
        return self if files == self._files else Record(files, self._parts)

    def moved_to(self, paths: Sequence[Path]) -> "Record":
        """The verified record, with any of its files that are among these files and folders."""
        return Record(found_again(self._files, paths), self._parts)

    def cut(
        self,
        area: Area,
        start_h: float,
        hours: float,
        top_km: float,
        ground_km: float = 0.0,
        needed_km: float = 0.0,
    ) -> WeatherCut:
        """The checked nodes, times and levels around these. It ends sooner at a gap or at the end.

        The levels go up to `top_km` if they can, and must span `ground_km` to `needed_km`.
        """
        nodes = self.joined.nodes
        if not nodes.covers(area):
            raise self._outside(area)
        if min(len(nodes.lat), len(nodes.lon)) < 2:
            raise InputError(f"{self} has one row or column of nodes. Download a wider area.")
        times, (rows, columns, lon) = self._times(start_h, hours), nodes.around(area)
        self._check_unchanged(times)
        fields = read_fields(self.joined, times, rows, columns, max(top_km, needed_km))
        check_reach(self.joined, fields["height"], ground_km, needed_km)
        since_h = self.times_h[times] - start_h
        since_h[0] = min(since_h[0], 0.0)
        return WeatherCut(
            hours=since_h,
            pressure_hpa=self.pressure_hpa[: fields["u"].shape[1]].copy(),
            lat=nodes.lat[rows],
            lon=lon,
            height_km=fields["height"],
            u_ms=fields["u"],
            v_ms=fields["v"],
            temperature_k=fields["temperature"],
            omega_pas=fields.get("omega"),
        )

    def close(self) -> None:
        """Let go of the files now, so that they can be rewritten. A cut opens them again."""
        close_kept(self.paths)

    def _times(self, start_h: float, hours: float) -> range:
        if not len(self._spans):
            raise InputError(
                f"{self} has no two times within {LONGEST_STEP_H:g} hours of each other, so it "
                "cannot carry ash. Download every 1 to 6 hours, or use it as `winds`."
            )
        span = max(int(np.searchsorted(self._spans[:, 0], start_h + _SAME_H)) - 1, 0)
        begins, ends = self._spans[span]
        if not begins - _SAME_H <= start_h <= ends + (-_SAME_H if hours else _SAME_H):
            in_gap = begins < start_h and span + 1 < len(self._spans)
            why = (
                f"has a gap from {label(ends)} to {label(self._spans[span + 1, 0])}"
                if in_gap
                else f"runs from {label(self._spans[0, 0])} to {label(self._spans[-1, 1])}"
            )
            raise InputError(f"There is no weather for a start at {label(start_h)}: {self} {why}.")
        last = int(self._stretches[span, 1])
        first = min(int(np.searchsorted(self.times_h, start_h + _SAME_H)) - 1, last - 1)
        until = int(np.searchsorted(self.times_h, start_h + hours - _SAME_H))
        return range(first, min(max(until, first + 1), last) + 1)

    def _check_unchanged(self, times: range) -> None:
        """A file may be replaced while a long batch runs."""
        used = {
            one.sources[number].file
            for one in self.joined.series.values()
            for number in set(one.source[times.start : times.stop].tolist())
        }
        with self._lock:
            for file in used:
                file.stamp = file.verified().stamp

    def _outside(self, area: Area) -> InputError:
        return InputError(
            f"{self} covers {self.joined.nodes}, which leaves out some or all of "
            f"{described(area)}. Download a wider area, or use a smaller grid."
        )


def _unpickled(files: list[WeatherFile], index: dict[str, Any]) -> Record:
    return Record(files, unpacked(index))
