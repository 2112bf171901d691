"""An eruption in several pulses. Their deposits add, so each is run by itself."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.core.eruption import volume_from
from ash3demu.core.inputs import PULSE_START


class PulseTable(NamedTuple):
    """Each pulse's values, in order of time, before a scenario's factors are applied."""

    start_h: Floats
    duration_h: Floats
    height_km: Floats
    amount: Floats
    amount_name: str  # volume_km3 or mass_kg

    @property
    def shares(self) -> Floats:
        """Each pulse's share of the eruption."""
        return np.asarray(self.amount / self.amount.sum())

    @property
    def end_h(self) -> float:
        """From the start to the last end."""
        return float((self.start_h + self.duration_h).max())

    def totals(self, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        """Scenarios' whole volume, highest column, and time from the start to the last end."""
        amount = {self.amount_name: self.amount.sum() * inputs["volume_factor"]}
        height_km = self.height_km.max() * inputs["height_factor"]
        return {
            "volume_km3": volume_from(self.amount_name, {**inputs, **amount}),
            "height_km": height_km,
            "duration_h": np.full(len(height_km), self.end_h),
        }

    def inputs_of(self, pulse: int, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        """What scenarios' inputs would be, if only this pulse erupted."""
        ones = np.ones(len(inputs["volume_km3"]))
        return {
            **inputs,
            "volume_km3": self.shares[pulse] * inputs["volume_km3"],
            "height_km": self.height_km[pulse] * inputs["height_factor"],
            "duration_h": self.duration_h[pulse] * ones,
            PULSE_START: self.start_h[pulse] * ones,
        }
