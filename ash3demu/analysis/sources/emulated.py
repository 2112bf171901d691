"""Deposits from a fitted emulator: quick, with intervals, and only within its trained ranges."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ash3demu.analysis.sources.base import DepositSource, with_bounds
from ash3demu.arrays import Bools
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.emulator import Emulator
from ash3demu.engine.results import SITE_ARRIVAL, SITE_THICKNESS, Request, Results
from ash3demu.errors import InputError
from ash3demu.gp.gasp import Prediction

_AT_ONCE = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Emulated(DepositSource):
    """A source of deposits that asks an emulator."""

    emulator: Emulator

    @property
    def description(self) -> str:
        """The method, and what it was fitted to."""
        method, runs, simulator = self.emulator.method, self.emulator.runs, self.emulator.simulator
        return (
            f"Each scenario was emulated by the {method} method, which was fitted to {runs:,} runs "
            f"(simulator: {simulator})."
        )

    @property
    def ends(self) -> int:
        """It has intervals."""
        return 3

    @property
    def why_no_maps(self) -> str | None:
        """Only the physics and field methods have maps, and only of a study that was run."""
        return self.emulator.why_no_maps

    def admit(self, scenarios: Scenarios, allow_extrapolation: bool) -> int:
        """Refuse scenarios outside the trained ranges or, if that is allowed, count them."""
        limits = self.emulator.limits
        if problem := limits.blind_spot(scenarios):
            raise InputError(f"A drawn scenario's {problem.name}: {problem.message}.")
        if outside := int(self.extrapolated(scenarios).sum()):
            what = (
                f"{outside:,} of {len(scenarios):,} scenarios are outside the training ranges: "
                f"{limits.causes(scenarios)}."
            )
            if not allow_extrapolation:
                raise InputError(
                    f"{what} Narrow the inputs, train on wider ones, or pass --allow-extrapolation."
                )
            log.warning("%s The bands do not allow for that.", what)
        return outside

    def extrapolated(self, scenarios: Scenarios) -> Bools:
        """Which scenarios are outside the trained ranges."""
        return self.emulator.limits.extrapolated(scenarios)

    def at_sites(self, scenarios: Scenarios) -> Prediction:
        """The thickness in mm with its error, shaped (scenario, site)."""
        return replace(self.emulator, sites=self.sites).at_sites(scenarios)

    def results(self, scenarios: Scenarios, request: Request) -> Iterator[Results]:
        """In order. With maps, the sites are read off them, to solve each scenario only once."""
        done = 0
        for start in range(0, len(scenarios), _AT_ONCE):
            some = scenarios.take(slice(start, start + _AT_ONCE))
            arrival_h, model = None, self.emulator.model
            if SITE_ARRIVAL in request.outputs and model.has_times:
                arrival_h = np.concatenate(list(model.times(some, self.sites)))[:, 0]
            for mean, _, lower, upper in (
                self.emulator.in_cells(some) if request.grid else [self.at_sites(some)]
            ):
                rows, ends = done + np.arange(len(mean)), np.array([mean, lower, upper])
                found = self.read_off(ends) if request.grid else with_bounds(SITE_THICKNESS, ends)
                if arrival_h is not None:
                    found[SITE_ARRIVAL] = arrival_h[rows - start]
                yield Results(rows, found)
                done += len(rows)
