"""An emulator, with the distribution of eruptions and winds to put through it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ash3demu.emulators.emulator import Emulator
from ash3demu.emulators.file import load_emulator
from ash3demu.errors import InputError, suggest
from ash3demu.physics.scenario import SOURCE, WIND_FILE, Scenarios, count
from ash3demu.study.config import Config, SitesOrTable
from ash3demu.study.library import Library
from ash3demu.study.overrides import load_inputs, overridden
from ash3demu.study.rules import Problem, input_problem, report_lumping

CONDITIONAL = "Conditional on the eruption: these are not annual probabilities."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Population:
    emulator: Emulator
    config: Config
    library: Library

    @classmethod
    def of(
        cls, emulator: Emulator | str | Path, inputs: str | Path | None, sites: SitesOrTable | None
    ) -> Self:
        """The study's own distributions, with any changes from the file of `inputs`."""
        fitted = emulator if isinstance(emulator, Emulator) else load_emulator(emulator)
        config, library = fitted.config, fitted.library
        if inputs is not None:
            config, library = load_inputs(config, library, Path(inputs))
        return cls(fitted.with_sites(sites), config, library)

    def fixing(self, values: Mapping[str, float | str]) -> Self:
        """The same, with these inputs held still. A wind profile is given by its name."""
        numbers = {name: value for name, value in values.items() if name != WIND_FILE}
        config, library = self.config, self.library
        if numbers:
            config, library = overridden(config, library, {"inputs": numbers}, Path("--fix"))
        if WIND_FILE in values:
            name, profiles = str(values[WIND_FILE]), {one.name: one for one in library.drawn}
            if name not in profiles:
                near = suggest(name, list(profiles)[:100]) if profiles else "It has no `winds`."
                raise InputError(f"--fix: the study has no wind profile '{name}'. {near}")
            library = replace(library, drawn=[profiles[name]])
        return replace(self, config=config, library=library)

    def with_source(self, scenarios: Scenarios) -> Scenarios:
        if self.config.source == self.emulator.config.source:
            return scenarios
        return scenarios | {SOURCE: np.full(count(scenarios), self.config.source, object)}

    def with_sites(self, sites: SitesOrTable | None, emulated: bool) -> Self:
        """The same with more sites. A simulator, unlike some emulators, knows the whole map."""
        if emulated:
            return replace(self, emulator=self.emulator.with_sites(sites))
        known = self.emulator.sites
        every = {**known, **self.config.new_sites(sites, known)}
        return replace(self, emulator=replace(self.emulator, sites=every))

    def admit(self, scenarios: Scenarios, allow_extrapolation: bool) -> tuple[Scenarios, int]:
        """Drawn scenarios as the emulator needs them, and how many are outside its ranges."""
        scenarios = self.checked(scenarios)
        return scenarios, self.outside_training(scenarios, allow_extrapolation)

    def checked(self, scenarios: Scenarios) -> Scenarios:
        """Drawn scenarios with their source, unless one of them is impossible."""
        scenarios = self.with_source(scenarios)
        _refuse(input_problem(scenarios, self.config.grid.layer_km, self.config.bins.sizes))
        report_lumping(scenarios, self.config.bins)
        return scenarios

    def outside_training(self, scenarios: Scenarios, allow_extrapolation: bool) -> int:
        """How many scenarios are outside the emulator's ranges, if that is allowed."""
        limits = self.emulator.limits
        _refuse(limits.blind_spot(scenarios))
        if outside := int(limits.extrapolated(scenarios).sum()):
            what = (
                f"{outside:,} of {count(scenarios):,} scenarios are outside the training ranges: "
                f"{limits.causes(scenarios)}."
            )
            if not allow_extrapolation:
                raise InputError(
                    f"{what} Narrow the inputs, train on wider ones, or pass --allow-extrapolation."
                )
            log.warning("%s The bands do not allow for that.", what)
        return outside


def _refuse(problem: Problem | None) -> None:
    if problem:
        raise InputError(f"A drawn scenario's {problem.name}: {problem.message}.")
