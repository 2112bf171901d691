"""The unit of simulator work: 1 km³ of ash, usually of one class of grains, on one domain."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple, Self

from ash3demu.arrays import Floats
from ash3demu.core.eruption import Eruption, Grain
from ash3demu.core.weather import Weather
from ash3demu.physics import timestep, walls
from ash3demu.physics.column import Column, column_of
from ash3demu.physics.grid import Grid


class Domain(NamedTuple):
    """The air that is simulated. Its top follows from the eruption's height."""

    grid: Grid
    layer_km: float


class Densities(NamedTuple):
    """What turns a volume of magma into mass, and a load into thickness."""

    magma_kgm3: float
    deposit_kgm3: float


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

    @property
    def key(self) -> bytes:
        """The same for any two cases whose ash lands alike. The densities only scale the map."""
        eruption = self.eruption._replace(grains=dict(sorted(self.eruption.grains.items())))
        content = eruption, self.weather.key, self.domain, self.diffusivity_m2s, self.max_step_h
        return blake2b(repr((content, sorted(self.extras.items()))).encode()).digest()[:16]

    @property
    def grid(self) -> Grid:
        """The domain's cells."""
        return self.domain.grid

    @property
    def mm_per_cell(self) -> float:
        """The thickness if the whole km³ fell in one cell."""
        bulking = self.densities.magma_kgm3 / self.densities.deposit_kgm3
        return 1e6 * bulking / self.grid.cell_km**2

    @cached_property
    def column(self) -> Column:
        """The wind, the air and the source in each layer."""
        eruption = self.eruption
        return column_of(
            rise_km=eruption.rise_km,
            source=eruption.source,
            suzuki_a=eruption.suzuki_a or 1.0,
            diffusivity_m2s=self.diffusivity_m2s,
            layer_km=self.domain.layer_km,
            weather_at=lambda above_ground: self.weather.at(above_ground + eruption.ground_km),
        )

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
        return timestep.pace(self.column, self.fastest_ms, self.grid.cell_km)

    @cached_property
    def dt_max_h(self) -> float:
        """The longest step that Ash3d is told to take."""
        return self.max_step_h or float(timestep.default_max_step_h(self.pace))

    @cached_property
    def step_h(self) -> float:
        """The time step. It is 0 if none is stable."""
        return float(timestep.time_step_h(self.pace, self.dt_max_h))

    @property
    def rings(self) -> bool:
        """Whether a stated step is so long that diffusion overshoots from cell to cell."""
        return bool(self.pace.sideways * self.step_h > 1)

    def on(self, grid: Grid) -> Self:
        """The same eruption and weather, on other cells."""
        moved = replace(self, domain=self.domain._replace(grid=grid))
        vars(moved).update(column=self.column, fall_ms=self.fall_ms)  # neither depends on the cells
        return moved

    def clear_of_walls(self, window: Grid) -> Grid:
        """A grid so much wider than the window that its walls do not change the deposit there."""
        grid = walls.clear_of_walls(self.column, self.slowest_ms, window)
        if len(self.fall_ms) > 1:
            grid = grid.joined(walls.clear_of_walls(self.column, self.fastest_ms, window))
        return grid

    def within_reach(self, share: float) -> Grid:
        """The part of its grid that more than this share of the ash can get to."""
        return walls.within_reach(self.column, self.slowest_ms, self.step_h, self.grid, share)
