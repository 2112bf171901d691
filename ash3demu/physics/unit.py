"""The unit of simulator work: 1 km³ of ash, usually of one size, on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics import timestep
from ash3demu.physics.column import Source, layer_count, source_fractions
from ash3demu.physics.grains import diameter_mm
from ash3demu.physics.grid import Grid
from ash3demu.physics.scenario import rise_km
from ash3demu.physics.settling import at_floors, fall_speed_ms
from ash3demu.physics.wind import Weather, weather

ALOFT_TOLERANCE = 1e-3
MAX_SIMULATED_H = 1000.0  # Ash3d fails beyond this with a 1-D wind
_MAX_ROWS = 290  # Ash3d crashes on wind files of over 300 rows


def mm_per_cell(inputs: Mapping[str, Any], cell_km: float) -> Floats:
    """Thickness if a whole km³ fell in one cell."""
    bulking = inputs["magma_density_kgm3"] / inputs["deposit_density_kgm3"]
    return np.asarray(1e6 * bulking / cell_km**2)


@dataclass(frozen=True)
class UnitRun:
    inputs: Mapping[str, Any]
    sizes: Mapping[int, float]  # phi -> mass fraction
    source: Source
    layer_km: float
    grid: Grid
    max_step_h: float | None = None  # None: as short as diffusion needs

    @property
    def layers(self) -> int:
        return int(layer_count(rise_km(self.inputs), self.layer_km))

    @property
    def mm_per_cell(self) -> float:
        return float(mm_per_cell(self.inputs, self.grid.cell_km))

    @property
    def cutoff(self) -> float:
        """Each size is followed until less than this share of the whole km³ is aloft."""
        return ALOFT_TOLERANCE / len(self.sizes)

    @cached_property
    def rows_km(self) -> Floats:
        """Heights of the wind file's rows: the ground, every layer's centre, and the top.

        Ash3d works out wind and fall speed at the rows and interpolates between them.
        """
        rows = min(self.layers, _MAX_ROWS)
        spacing_km = self.layers * self.layer_km / rows
        return np.asarray(np.r_[0.0, np.arange(rows) + 0.5, rows] * spacing_km)

    @cached_property
    def at_rows(self) -> Weather:
        return weather(self.inputs, self.rows_km)

    @cached_property
    def wind_ms(self) -> tuple[Floats, Floats]:
        """Eastward and northward wind in each layer."""
        u, v, _ = self.at_rows
        return self._at_layers(u), self._at_layers(v)

    @cached_property
    def source_fractions(self) -> Floats:
        return source_fractions(self.inputs, self.source, self.layer_km)

    def fall_ms(self, phi: int) -> Floats:
        """Fall speed in each layer."""
        density, shape = self.inputs["particle_density_kgm3"], self.inputs["shape_factor"]
        return self._at_layers(fall_speed_ms(diameter_mm(phi), density, shape, self.at_rows.air))

    def face_fall_ms(self, phi: int) -> Floats:
        """Fall speed at each layer's floor."""
        return at_floors(self.fall_ms(phi))

    @cached_property
    def pace(self) -> timestep.Pace:
        """The fastest size sets the step for all."""
        wind = max(np.abs(component).max() for component in self.wind_ms)
        speeds = wind, self.fall_ms(min(self.sizes)).max(), self.inputs["diffusivity_m2s"]
        return timestep.pace(*speeds, self.source_fractions, self.grid.cell_km, self.layer_km)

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

    def _at_layers(self, at_rows: Floats) -> Floats:
        return np.interp((np.arange(self.layers) + 0.5) * self.layer_km, self.rows_km, at_rows)
