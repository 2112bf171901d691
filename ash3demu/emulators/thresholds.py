"""Errors at absolute thicknesses, as hazard uses them. They can be large where no other is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ash3demu.arrays import Bools, Floats

THRESHOLDS_MM = (0.01, 0.1, 1.0, 10.0, 100.0)
_EMPTY = 0.01  # of a threshold: ash over the threshold is a phantom where under this much fell


class Compared(NamedTuple):
    """Held-out runs beside their predictions, shaped (run, place)."""

    simulated_mm: Floats
    emulated_mm: Floats
    hit: Bools  # whether the 95% interval holds the simulated value
    places_km: Floats  # (place, 2)

    @classmethod
    def joined(cls, parts: Sequence["Compared"]) -> "Compared":
        """The runs of all the parts, which share their places."""
        return cls(
            np.concatenate([part.simulated_mm for part in parts]),
            np.concatenate([part.emulated_mm for part in parts]),
            np.concatenate([part.hit for part in parts]),
            parts[0].places_km,
        )

    def summed_errors(self) -> Floats:
        """Each run's summed absolute error over its deposit, if it left any."""
        deposit = self.simulated_mm.sum(axis=1)
        error = abs(self.emulated_mm - self.simulated_mm).sum(axis=1)
        return np.asarray(error[deposit > 0] / deposit[deposit > 0])

    def probability_errors(self, threshold_mm: float) -> Floats:
        """At each place, the emulated share of runs over the threshold less the simulated share."""
        emulated, simulated = self.emulated_mm > threshold_mm, self.simulated_mm > threshold_mm
        return np.asarray(emulated.mean(axis=0) - simulated.mean(axis=0))

    def score(self, threshold_mm: float) -> dict[str, Any]:
        """False alarms, misses and the other scores at one threshold.

        Shares are in %, and are None where there is nothing to take a share of.
        """
        emulated, simulated = self.emulated_mm > threshold_mm, self.simulated_mm > threshold_mm
        errors = self.probability_errors(threshold_mm)
        worst = int(abs(errors).argmax())
        return {
            "threshold_mm": threshold_mm,
            "runs": len(simulated),
            "over": int(simulated.sum()),
            "false_alarms": _percent(~simulated[emulated]),
            "misses": _percent(~emulated[simulated]),
            "phantoms": _percent(emulated[self.simulated_mm < _EMPTY * threshold_mm]),
            "worst_probability_error": float(errors[worst]),
            "worst_km": self.places_km[worst].tolist(),
            "efc": _percent(self.hit[simulated]),
        }


def _percent(flags: Bools) -> float | None:
    return 100 * float(flags.mean()) if len(flags) else None
