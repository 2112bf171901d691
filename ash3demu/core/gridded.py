"""Weather that changes in space and time, on pressure levels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Floats
from ash3demu.core.weather import Profile
from ash3demu.physics.atmosphere import Sounding


def date_labels(hours: Floats | float) -> NDArray[np.str_]:
    """Hours since 1970 as ISO 8601 dates, to the nearest minute."""
    minutes = np.round(60 * np.asarray(hours)).astype(int).astype("datetime64[m]")
    return np.asarray(np.datetime_as_string(minutes))


def label_hours(labels: Iterable[str]) -> Floats:
    """The hours since 1970 that `date_labels` was given."""
    return np.asarray(np.array(list(labels), "datetime64[m]").astype(int) / 60)


class Area(NamedTuple):
    """Degrees. East is above west, so across the date line one of them is beyond 180."""

    west: float
    east: float
    south: float
    north: float


@dataclass(frozen=True, eq=False)
class WeatherCut:
    """A checked piece of weather in memory. Its fields are float32 (time, level, lat, lon)."""

    hours: Floats  # rising, since the time that was asked for. The first is at or before 0
    pressure_hpa: Floats  # falling, so the levels go upwards
    lat: Floats  # rising
    lon: Floats  # rising and evenly spaced, counted as the area that was asked for counts them
    height_km: Floats  # geopotential height
    u_ms: Floats
    v_ms: Floats
    temperature_k: Floats
    omega_pas: Floats | None  # the rate of change of pressure, which gives the vertical wind

    def fastest_ms(self, top_km: float) -> float:
        """The fastest eastward or northward wind at its first time, up to about this height."""
        below = slice(max(int((self.height_km[0, :, 0, 0] < top_km).sum()), 1))
        return float(max(abs(self.u_ms[0, below]).max(), abs(self.v_ms[0, below]).max()))

    def profile(self, time: int, lon: float, lat: float) -> Profile:
        """The wind and the air at the nearest node, at one of its times."""
        at = time, slice(None), abs(self.lat - lat).argmin(), abs(self.lon - lon).argmin()
        columns = self.height_km[at], self.u_ms[at], self.v_ms[at], self.pressure_hpa
        return Profile("cut", np.column_stack([*columns, self.temperature_k[at] - 273.15]))


class WeatherRecord(Protocol):
    """Weather files, which may span decades. Its times are hours since 1970 in UTC."""

    @property
    def key(self) -> str:
        """A checksum of the files' contents."""

    @property
    def step_h(self) -> float:
        """The usual time between its fields."""

    def clipped(self, area: Area) -> Area:
        """The part of an area that it covers."""

    def unbroken_h(self, start_h: float) -> float:
        """The hours from a time until its next gap, or its end."""

    def cut(
        self, area: Area, start_h: float, hours: float, top_km: float, ground_km: float
    ) -> WeatherCut:
        """The nodes, times and levels around these. It ends sooner at a gap or at the end."""


class FromRecord(NamedTuple):
    """A record's weather from some time on, as a simulator is told of it before it is cut."""

    record: WeatherRecord
    start_h: float
    lon: float  # of the vent
    lat: float
    ground_km: float = 0.0

    @property
    def key(self) -> str:
        """The same for the same contents and start."""
        return f"{self.record.key} from {self.start_h:.6f}"

    def __repr__(self) -> str:
        return self.key  # and not the paths of the user's machine

    def cut(self, area: Area, hours: float, top_km: float) -> WeatherCut:
        """The record around an area, for so many hours from the start and up to this height."""
        return self.record.cut(area, self.start_h, hours, top_km, self.ground_km)

    def at(self, height_km: Floats) -> Sounding:
        """The wind and the air over the vent, at about the start."""
        cut = self.cut(Area(self.lon, self.lon, self.lat, self.lat), 0.0, float(height_km.max()))
        return cut.profile(0, self.lon, self.lat).at(height_km)
