"""The unit of simulator work: 1 km³ of ash, usually of one class of grains, on one domain."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.core.cutting import cut_for
from ash3demu.core.eruption import Eruption, Grain
from ash3demu.core.gridded import WeatherCut
from ash3demu.core.own import OwnRun
from ash3demu.core.weather import Weather
from ash3demu.physics import timestep, walls
from ash3demu.physics.atmosphere import Sounding
from ash3demu.physics.column import Column, column_of
from ash3demu.physics.grid import Grid
from ash3demu.physics.landing import hours_to_note
from ash3demu.physics.sources import layer_count


class Domain(NamedTuple):
    """The air that is simulated. Its top follows from the eruption's height."""

    grid: Grid
    layer_km: float


class Densities(NamedTuple):
    """What turns a volume of magma into mass, and a load into thickness."""

    magma_kgm3: float
    deposit_kgm3: float

    @property
    def bulking(self) -> float:
        """The volume of the deposit over that of the magma."""
        return self.magma_kgm3 / self.deposit_kgm3


@dataclass(frozen=True)
class Case:
    """All that a simulator sees."""

    eruption: Eruption
    weather: Weather
    domain: Domain
    diffusivity_m2s: float
    densities: Densities
    max_step_h: float | None = None  # None: as short as diffusion needs
    extras: Mapping[str, float] = field(default_factory=dict)  # for a custom template
    follow_h: float | None = None  # from the pulse's start. None: until the ash is down or gone
    # The last two are for the simulator, and do not change where the ash lands.
    timed: Grid | None = None  # the cells, if any, in which to note when it lands
    # On a grid in degrees, the weather as it is used: turned and scaled, with its heights above
    # the ground and its hours from the pulse's start.
    cut: WeatherCut | None = field(default=None, repr=False)

    @property
    def key(self) -> bytes:
        """The same for any two cases whose ash lands alike. The densities only scale the map."""
        eruption = self.eruption._replace(grains=dict(sorted(self.eruption.grains.items())))
        content = eruption, self.weather.key, self.domain, self.diffusivity_m2s, self.max_step_h
        others = self.follow_h, sorted(self.extras.items())
        return blake2b(repr((content, others)).encode()).digest()[:16]

    @property
    def own(self) -> OwnRun | None:
        """With the user's own control file, which then says all else: the values to fill in."""
        return self.weather if isinstance(self.weather, OwnRun) else None

    @property
    def grid(self) -> Grid:
        """The domain's cells."""
        return self.domain.grid

    @cached_property
    def mm_per_cell(self) -> Any:
        """The thickness if the whole km³ fell in one cell. In degrees, shaped (row, 1)."""
        bulking, grid = self.densities.bulking, self.grid
        if grid.degrees:
            area_km2 = grid.degrees.ground_area_km2(grid.lat, self.domain.layer_km)
            return 1e6 * bulking / area_km2[:, None]
        return 1e6 * bulking / grid.cell_km**2

    @property
    def faces_km(self) -> Floats:
        """The height of the layers' faces above the ground."""
        layers = int(layer_count(self.eruption.rise_km, self.domain.layer_km))
        return np.arange(layers + 1.0) * self.domain.layer_km

    @property
    def until_h(self) -> float:
        """When a run stops even with ash aloft: at `follow_h`, or where its weather ends."""
        limit_h = self.follow_h or timestep.MAX_SIMULATED_H
        return min(limit_h, float(self.cut.hours[-1])) if self.cut else limit_h

    @property
    def stops_short(self) -> bool:
        """Whether the weather or the limit of time sets `until_h`, and not `follow_h`."""
        return self.until_h < (self.follow_h or np.inf) - 1e-4

    @property
    def class_cutoff(self) -> float:
        """The share of the whole km³ that a class may have aloft when it is no longer followed."""
        left = timestep.FOLLOWED_IN_DEGREES if self.grid.degrees else timestep.ALOFT_TOLERANCE
        return left / len(self.eruption.grains)

    @property
    def fall_h(self) -> float:
        """How long the slowest class takes to fall from the column's top, in still air."""
        speeds_ms = self.slowest_ms[: int(self.column.top) + 1]
        return float((self.domain.layer_km / 3.6 / speeds_ms).sum())

    @property
    def noted_hours(self) -> Floats:
        """About when a timed run notes its deposit, besides at its end."""
        limit_h = self.follow_h or timestep.MAX_SIMULATED_H
        hours = hours_to_note(self.eruption.pulse.duration_h, self.fall_h, limit_h)
        return hours[hours < self.until_h]

    @property
    def noted_steps(self) -> Ints:
        """The same as numbers of steps, on a flat grid, where all steps are equal."""
        steps: Ints = np.unique(np.round(self.noted_hours / self.step_h).astype(int))
        return steps[(steps > 0) & (steps * self.step_h < self.until_h)]

    @cached_property
    def column(self) -> Column:
        """The wind, the air and the source in each layer over the vent, at the start."""
        eruption = self.eruption
        return column_of(
            rise_km=eruption.rise_km,
            source=eruption.source,
            suzuki_a=eruption.suzuki_a or 1.0,
            diffusivity_m2s=self.diffusivity_m2s,
            layer_km=self.domain.layer_km,
            weather_at=self._over_vent,
        )

    def _over_vent(self, above_ground_km: Floats) -> Sounding:
        if self.cut and (vent := self.grid.degrees):
            return self.cut.profile(0, vent.lon, vent.lat).at(above_ground_km)
        return self.weather.at(above_ground_km + self.eruption.ground_km)

    @cached_property
    def fall_ms(self) -> dict[Grain, Floats]:
        """Each class's fall speed in each layer, from the fastest class to the slowest."""
        speeds = {grain: self.column.fall_ms(*grain) for grain in self.eruption.grains}
        return dict(sorted(speeds.items(), key=lambda item: -item[1].max()))

    @property
    def fastest_ms(self) -> Floats:
        """The fall speed of the fastest class, in each layer."""
        return next(iter(self.fall_ms.values()))

    @property
    def slowest_ms(self) -> Floats:
        """The fall speed of the slowest class, in each layer."""
        return next(reversed(self.fall_ms.values()))

    @cached_property
    def pace(self) -> timestep.Pace:
        """What limits the time step. The fastest class sets it for all."""
        if not self.cut:
            return timestep.pace(self.column, self.fastest_ms, self.grid.cell_km)
        # The fastest wind anywhere at the start, and the narrowest cell.
        cell_km = min(self.grid.cell_km, self.grid.east_km(float(abs(self.grid.lat).max())))
        wind_ms = self.cut.fastest_ms(float(self.faces_km[-1]))
        rates = timestep.pace(self.column, self.fastest_ms, cell_km)
        return rates._replace(wind=np.asarray(3.6 * wind_ms / cell_km))

    @cached_property
    def dt_max_h(self) -> float:
        """The longest step that Ash3d is told to take."""
        if self.max_step_h:
            return self.max_step_h
        return float(timestep.default_max_step_h(self.pace, in_degrees=bool(self.cut)))

    @cached_property
    def step_h(self) -> float:
        """The time step, which is 0 if none is stable. In degrees, it is about the first one."""
        return float(timestep.time_step_h(self.pace, self.dt_max_h))

    @property
    def rings(self) -> bool:
        """Whether a stated step is so long that diffusion overshoots from cell to cell."""
        return not self.own and bool(self.pace.sideways * self.step_h > 1)

    def on(self, grid: Grid) -> Self:
        """The same eruption and weather, on other cells."""
        return self._keeping_column(replace(self, domain=self.domain._replace(grid=grid)))

    def timed_on(self, cells: Grid | None) -> Self:
        """The same, with its times noted on these cells, or on none."""
        return self._keeping_column(replace(self, timed=cells))

    def _keeping_column(self, other: Self) -> Self:
        """Spare another case, with the same air and grains, from working them out again."""
        for name in vars(self).keys() & {"column", "fall_ms"}:
            vars(other)[name] = vars(self)[name]
        return other

    def of_grains(self, grains: Mapping[Grain, float]) -> Self:
        """The same eruption of other classes, each with its share of the mass or a weight."""
        total = sum(grains.values())
        shares = {grain: weight / total for grain, weight in grains.items()}
        other = replace(self, eruption=self.eruption._replace(grains=shares))
        vars(other).update(column=self.column, mm_per_cell=self.mm_per_cell)
        return other

    def with_weather(self, hours: float) -> Self:
        """A case in degrees that carries its own weather, for so many hours if the record has."""
        ground_km, hours = self.eruption.ground_km, min(hours, self.until_h)
        return replace(self, cut=cut_for(self.weather, self.grid, ground_km, self.faces_km, hours))

    def clear_of_walls(self, window: Grid) -> Grid:
        """A grid so much wider than the window that its walls do not change the deposit there."""
        grid = walls.clear_of_walls(self.column, self.slowest_ms, window)
        if len(self.fall_ms) > 1:
            grid = grid.joined(walls.clear_of_walls(self.column, self.fastest_ms, window))
        return grid

    def within_reach(self, share: float) -> Grid:
        """The part of its grid that more than this share of the ash can get to."""
        return walls.within_reach(self.column, self.slowest_ms, self.step_h, self.grid, share)
