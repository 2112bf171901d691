"""The air over the volcano, layer by layer: what simulators and emulators all start from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.physics.atmosphere import Air, Sounding
from ash3demu.physics.settling import fall_speed_ms
from ash3demu.physics.sources import layer_count, source_fractions, source_layer


class Column(NamedTuple):
    """Values at the layers' centres, from the ground up, along the last axis.

    For several scenarios there is a first axis too, and each has only its own number of layers.
    """

    layer_km: float
    layers: Ints
    top: Ints  # the index of the layer that holds the column's top
    diffusivity_m2s: Floats
    u_ms: Floats  # eastward wind, and 0 beyond a scenario's layers
    v_ms: Floats  # northward
    air: Air
    source: Floats  # each layer's share of the erupted mass

    @property
    def inside(self) -> Bools:
        """Which layers each scenario has."""
        return np.asarray(np.arange(self.source.shape[-1]) < self.layers[..., None])

    def fall_ms(
        self, phi: Floats | float, density_kgm3: Floats | float, shape: Floats | float
    ) -> Floats:
        """The fall speed in each layer, of one class of grains or of one for each scenario."""
        phi, density_kgm3, shape = (np.asarray(v)[..., None] for v in (phi, density_kgm3, shape))
        return fall_speed_ms(np.exp2(-phi), density_kgm3, shape, self.air)

    def up_to_source(self) -> "Column":
        """The same without the layers above the highest source, to save time."""
        kept = ..., slice(self.top.max(initial=0) + 1)
        air = Air(self.air.pressure_hpa[kept], self.air.temperature_c[kept])
        return self._replace(
            u_ms=self.u_ms[kept], v_ms=self.v_ms[kept], air=air, source=self.source[kept]
        )

    def take(self, rows: Ints) -> "Column":
        """The columns of some scenarios, which may repeat."""
        return Column(
            layer_km=self.layer_km,
            layers=self.layers[rows],
            top=self.top[rows],
            diffusivity_m2s=self.diffusivity_m2s[rows],
            u_ms=self.u_ms[rows],
            v_ms=self.v_ms[rows],
            air=Air(self.air.pressure_hpa[rows], self.air.temperature_c[rows]),
            source=self.source[rows],
        )


def column_of(
    *,
    rise_km: Floats | float,
    source: Any,
    suzuki_a: Floats | float,
    diffusivity_m2s: Floats | float,
    layer_km: float,
    weather_at: Callable[[Floats], Sounding],
) -> Column:
    """The column of one eruption, or of an array of them. `weather_at` takes km above ground."""
    layers = layer_count(rise_km, layer_km)
    numbers = np.arange(layers.max(initial=1))
    u, v, air = weather_at((numbers + 0.5) * layer_km)
    inside = numbers < layers[..., None]
    return Column(
        layer_km=layer_km,
        layers=layers,
        top=source_layer(rise_km, layer_km),
        diffusivity_m2s=np.asarray(diffusivity_m2s, float),
        u_ms=u * inside,
        v_ms=v * inside,
        air=air,
        source=source_fractions(rise_km, source, suzuki_a, layer_km),
    )
