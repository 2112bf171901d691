"""Keeps count of scenarios that were stopped with ash aloft, or that had too few particles."""

import numpy as np

from ash3demu.config.config import Config
from ash3demu.config.starts import MOST_AMPLE_H
from ash3demu.engine.results import ALOFT, CUT_SHORT, SAMPLING_ERROR, Results
from ash3demu.physics.timestep import ALOFT_TOLERANCE, MAX_SIMULATED_H

_KINDS = {ALOFT: ALOFT_TOLERANCE, CUT_SHORT: ALOFT_TOLERANCE, SAMPLING_ERROR: 0.25}
_IMPRECISE = 0.02  # of the scenarios. Fewer cannot move a chance by more than that


class Caution(str):
    """A note that says why the numbers may mislead. It is shown as a warning."""


class Shortfall:
    """Of scenarios that were stopped at `follow_h`, of those cut short, and of imprecise ones."""

    def __init__(self) -> None:
        # For each of _KINDS: how many scenarios passed its limit, and their sum and their most.
        self.totals = np.zeros((len(_KINDS), 3))
        self.scenarios = np.zeros((), int)

    def add(self, found: Results) -> None:
        """Count more scenarios."""
        self.scenarios += len(found.rows)
        for totals, (name, limit) in zip(self.totals, _KINDS.items(), strict=True):
            values = found.arrays.get(name, np.zeros(0))
            if len(values := values[values > limit]):
                totals[:] = (
                    totals[0] + len(values),
                    totals[1] + values.sum(),
                    max(totals[2], *values),
                )

    @property
    def any_aloft(self) -> bool:
        """Whether ash was still in the air at the end of any."""
        return bool(self.totals[:2, 0].any())

    def notes(self, config: Config) -> list[str]:
        """What the user should be told."""
        followed = f"{config.follow_h or 0:g} hours after the start"
        if config.own_setup:
            followed = "when Ash3d stopped, or was never erupted"
        ended = f"after {MAX_SIMULATED_H:g} hours"
        if config.weather:
            ended = "when the weather ended"
        if config.weather and config.by_particles and not config.follow_h:
            ended += f", or {MOST_AMPLE_H:g} hours after the eruption did"
        endings = (
            "The deposits are what had landed by then.",
            "They count with what had landed by then, so their deposits are too thin."
            + (" Give more weather, or set follow_h." if config.weather else ""),
        )
        notes: list[str] = [
            Caution(
                f"In {n:,.0f} scenarios, ash was still aloft {when}: {total / n:.1%} of it on "
                f"average, and up to {most:.1%}. {ending}"
            )
            for (n, total, most), when, ending in zip(
                self.totals[:2], (followed, ended), endings, strict=True
            )
            if n
        ]
        if (imprecise := self.totals[2, 0]) > _IMPRECISE * self.scenarios:
            notes.append(
                Caution(
                    f"In {imprecise:,.0f} scenarios, the plume is too narrow for its particles, so "
                    f"thin deposits are noisy: by {self.totals[2, 1] / imprecise:.0%} on average. "
                    "Raise particle_factor."
                )
            )
        return notes
