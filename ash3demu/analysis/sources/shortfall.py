"""Keeps count of the scenarios whose deposit is only what had landed when their run was stopped."""

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.physics.timestep import ALOFT_TOLERANCE, MAX_SIMULATED_H


class Caution(str):
    """A note that says why the numbers may mislead. It is shown as a warning."""


class Shortfall:
    """Of scenarios that were stopped at `follow_h`, and of those that were cut short."""

    def __init__(self) -> None:
        self.totals = np.zeros((2, 3))  # their number, and the sum and most of their shares aloft

    def add(self, aloft: Floats | None, cut_short: Floats | None) -> None:
        """Count more scenarios, by the share of their ash that was in the air."""
        for totals, shares in zip(self.totals, (aloft, cut_short), strict=True):
            if shares is not None and len(shares := shares[shares > ALOFT_TOLERANCE]):
                totals[:] = (
                    totals[0] + len(shares),
                    totals[1] + shares.sum(),
                    max(totals[2], *shares),
                )

    def notes(self, config: Config) -> list[str]:
        """What the user should be told."""
        followed = f"{config.follow_h or 0:g} hours after the start"
        if config.own_setup:
            followed = "when Ash3d stopped, or was never erupted"
        ended = f"after {MAX_SIMULATED_H:g} hours"
        if config.weather:
            ended = "when the weather ended"
        endings = (
            "The deposits are what had landed by then.",
            "They count with what had landed by then, so their deposits are too thin."
            + (" Give more weather, or set follow_h." if config.weather else ""),
        )
        return [
            Caution(
                f"In {n:,.0f} scenarios, ash was still aloft {when}: {total / n:.1%} of it on "
                f"average, and up to {most:.1%}. {ending}"
            )
            for (n, total, most), when, ending in zip(
                self.totals, (followed, ended), endings, strict=True
            )
            if n
        ]
