"""The weather as particles read it: on common heights, with a point's values side by side."""

import math
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.core.gridded import Area, FromRecord, WeatherCut
from ash3demu.physics.atmosphere import Air, Sounding
from ash3demu.physics.settling import GRAVITY_MS2
from ash3demu.physics.sphere import KM_PER_DEGREE
from ash3demu.simulators.particles.projection import Projection, projection_at

FIELDS = 4  # the eastward, northward and upward wind in km/h, and the air's density
# Level k is at k² times this above the ground, so levels are 0.7 and 0.3 km apart at 10 km.
_GRIDDED_LEVEL_KM, _PROFILE_LEVEL_KM = 0.012, 0.002
_GROUND_LAYER_KM = 0.5  # in which the vertical wind falls to 0, since no air crosses the ground
# Further from the vent a cloud is wider than these nodes are apart, so finer ones are left out.
_ALL_NODES_WITHIN_DEG, _FAR_NODES_DEG = 5.0, 1.5
_VALUES_READ_AT_ONCE = 4_000_000
_KMH_PER_MS = 3.6


class Axis(NamedTuple):
    """Nodes that are evenly spaced, apart from a wider spacing beyond an inner range."""

    nodes: int
    first_inner: float  # the index of the first inner node
    inner_start: float  # its angle, in radians
    inner_length: float  # in nodes
    per_radian: float  # inner nodes
    outer_ratio: float  # the inner spacing over the outer
    km_per_node: float  # at the edge


class MetFields(NamedTuple):
    """Gridded weather, or steady profiles, which take the place of its times."""

    values: Floats  # float32, flat (time, lat, lon, level, FIELDS)
    viscosity_pas: Floats  # over the vent, flat (time, level), midway to the next level
    levels: int
    level_km: float
    times: int
    step_h: float  # 0 for steady profiles
    first_h: float  # since 1970
    lon: Axis  # east of the vent
    lat: Axis
    vent: Projection

    @property
    def last_h(self) -> float:
        """Its last time, in hours since 1970."""
        return self.first_h + (self.times - 1) * self.step_h


def _heights_km(top_km: float, level_km: float) -> Floats:
    return level_km * np.arange(math.ceil(math.sqrt(top_km / level_km)) + 2.0) ** 2


def profile_heights_km(top_km: float) -> Floats:
    """The heights above the ground at which `steady_fields` wants its profiles."""
    return _heights_km(top_km, _PROFILE_LEVEL_KM)


def steady_fields(profiles: Sounding, lat: float) -> MetFields:
    """From profiles that are shaped (profile, height), for a vent at this latitude."""
    u, v, air = profiles
    values = np.stack([_KMH_PER_MS * u, _KMH_PER_MS * v, 0 * u, air.density_kgm3], axis=-1)
    anywhere = Axis(1, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    return MetFields(
        values=values.astype("f4").ravel(),
        viscosity_pas=_between_levels(air.viscosity_pas),
        levels=u.shape[1],
        level_km=_PROFILE_LEVEL_KM,
        times=len(u),
        step_h=0.0,
        first_h=0.0,
        lon=anywhere,
        lat=anywhere,
        vent=projection_at(lat),
    )


def _between_levels(values: Floats) -> Floats:
    above = np.c_[values[:, 1:], values[:, -1]]
    return np.asarray((values + above) / 2, "f4").ravel()


def gridded_fields(weather: FromRecord, area: Area, hours: float, top_km: float) -> MetFields:
    """For so many hours from the weather's start, or until it has a gap or ends.

    `top_km` is above the ground. The record is read a part at a time, so memory holds only the
    nodes that are kept.
    """
    heights_km = _heights_km(top_km, _GRIDDED_LEVEL_KM)
    above_sea_km = (heights_km + weather.ground_km).astype("f4")
    times_h: list[float] = []
    parts: list[Floats] = []
    viscosities, done_h, part_h = [], 0.0, weather.record.step_h
    end_h = min(hours, weather.record.unbroken_h(weather.start_h))
    while not parts or done_h < end_h - 1e-6:
        later = weather._replace(start_h=weather.start_h + done_h)
        cut = later.cut(area, min(part_h, end_h - done_h), float(above_sea_km[-1]))
        columns, lon = _kept_nodes(cut.lon - weather.lon, 0.0, weather.lat)
        rows, lat = _kept_nodes(cut.lat, weather.lat, 0.0)
        new = slice(1 if parts else 0, None)  # a part starts with the last one's last time
        parts.append(_on_heights(cut, rows, columns, above_sea_km, heights_km)[new])
        viscosities.append(_viscosity_pas(cut, weather, above_sea_km)[new])
        times_h += (done_h + cut.hours[new]).tolist()
        done_h = times_h[-1]
        part_h = weather.record.step_h * max(_VALUES_READ_AT_ONCE // cut.u_ms[0].size, 1)
    values, step_h = _evenly_timed(np.concatenate(parts), np.array(times_h))
    viscosity_pas = _evenly_timed(np.concatenate(viscosities), np.array(times_h))[0]
    return MetFields(
        values=values.ravel(),
        viscosity_pas=_between_levels(viscosity_pas),
        levels=len(heights_km),
        level_km=_GRIDDED_LEVEL_KM,
        times=len(values),
        step_h=step_h,
        first_h=weather.start_h + times_h[0],
        lon=lon,
        lat=lat,
        vent=projection_at(weather.lat),
    )


def _kept_nodes(degrees: Floats, vent_deg: float, at_lat: float) -> tuple[Ints, Axis]:
    """Gaussian latitudes are taken as even, which moves them by under 2% of their spacing."""
    step = float(np.ptp(degrees)) / (len(degrees) - 1)
    stride = max(int(_FAR_NODES_DEG / step + 1e-6), 1)
    near = np.flatnonzero(abs(degrees - vent_deg) <= _ALL_NODES_WITHIN_DEG + step)
    # A short stretch beyond the inner nodes joins them, so that the outermost nodes are kept.
    first, last = near[0] - near[0] % stride, near[-1] + (len(degrees) - 1 - near[-1]) % stride
    kept = np.r_[0:first:stride, first:last, last : len(degrees) : stride]
    return kept, Axis(
        nodes=len(kept),
        first_inner=float(first // stride),
        inner_start=math.radians(degrees[0] + first * step),
        inner_length=float(last - first),
        per_radian=1 / math.radians(step),
        outer_ratio=1 / stride,
        km_per_node=stride * step * KM_PER_DEGREE * math.cos(math.radians(at_lat)),
    )


def _on_heights(
    cut: WeatherCut, rows: Ints, columns: Ints, above_sea_km: Floats, above_ground_km: Floats
) -> Floats:
    """The FIELDS at the kept nodes, shaped (time, lat, lon, level, field)."""
    air = Air(cut.pressure_hpa.astype("f4")[:, None, None], cut.temperature_k - np.float32(273))
    density = air.density_kgm3
    upward = 0 * density if cut.omega_pas is None else cut.omega_pas / (-GRAVITY_MS2 * density)
    fields = np.array([cut.u_ms, cut.v_ms, upward, density], "f4")
    scales = np.ones((len(above_sea_km), FIELDS), "f4")
    scales[:, :3] = _KMH_PER_MS
    scales[:, 2] *= np.minimum(above_ground_km / _GROUND_LAYER_KM, 1)
    out = np.empty((len(cut.hours), len(rows), len(columns), *scales.shape), "f4")
    height_km = np.ascontiguousarray(cut.height_km, "f4")
    _interpolate_columns(height_km, fields, rows, columns, above_sea_km, scales, out)
    return out


@compiled
def _interpolate_columns(
    height_km: Floats,
    fields: Floats,
    rows: Ints,
    columns: Ints,
    wanted_km: Floats,
    scales: Floats,
    out: Floats,
) -> None:
    """Linearly in height. Beyond the lowest and highest levels, their values hold."""
    zero, one, top = np.float32(0), np.float32(1), height_km.shape[1] - 2
    for t in range(out.shape[0]):
        for j in range(len(rows)):
            for i in range(len(columns)):
                row, column, low = rows[j], columns[i], 0
                known_km = height_km[t, :, row, column]
                for k in range(len(wanted_km)):
                    while low < top and known_km[low + 1] < wanted_km[k]:
                        low += 1
                    part = (wanted_km[k] - known_km[low]) / (known_km[low + 1] - known_km[low])
                    part = min(max(part, zero), one)
                    for f in range(FIELDS):
                        below = fields[f, t, low, row, column]
                        above = fields[f, t, low + 1, row, column]
                        out[t, j, i, k, f] = (below + part * (above - below)) * scales[k, f]


def _viscosity_pas(cut: WeatherCut, vent: FromRecord, above_sea_km: Floats) -> Floats:
    """By time and level. It changes by about 3% over 1,000 km, so that over the vent will do."""
    node = ..., abs(cut.lat - vent.lat).argmin(), abs(cut.lon - vent.lon).argmin()
    known = Air(cut.pressure_hpa, cut.temperature_k[node] - 273.0).viscosity_pas
    pairs = zip(cut.height_km[node], known, strict=True)
    return np.array([np.interp(above_sea_km, *pair) for pair in pairs])


def _evenly_timed(values: Floats, hours: Floats) -> tuple[Floats, float]:
    """At about the shortest of its steps, since a forecast's later times may be further apart."""
    steps = round(float(np.ptp(hours) / np.diff(hours).min()))
    if steps > len(hours) - 1 or np.ptp(np.diff(hours)) > 1e-3:
        places = np.interp(
            np.linspace(hours[0], hours[-1], steps + 1), hours, np.arange(len(hours))
        )
        before = np.minimum(places.astype(int), len(hours) - 2)
        part = (places - before).astype("f4").reshape(-1, *[1] * (values.ndim - 1))
        values = values[before] * (1 - part) + values[before + 1] * part
    return values, float(np.ptp(hours)) / steps
