"""What every emulation method is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Config, Sites
from ash3demu.core.inputs import AMOUNTS
from ash3demu.core.plan import Plan
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.options import Options
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.gp.gasp import Prediction
from ash3demu.physics.arrival import Growth


class TrainingMaps(NamedTuple):
    """A study's maps, which may not fit in memory. The first two give rows shaped (row, cell)."""

    plan: Plan
    case_shares: Callable[[Ints], Floats]  # of these cases: the share of the ash in each cell
    run_mm_per_km3: Callable[[Ints], Floats]  # of these scenarios
    case_growths: Callable[[Ints], Iterator[Growth | None]]  # when these cases' ash landed


@dataclass(frozen=True)
class Training:
    """Finished runs, as arrays."""

    config: Config
    runs: Ints  # the study's numbers for them
    sites: Sites
    scenarios: Scenarios
    per_km3: Floats  # thickness / volume, shaped (run, site)
    maps: TrainingMaps | None  # None for imported results

    def subset(self, rows: Bools) -> Self:
        """The marked runs."""
        scenarios, per_km3 = self.scenarios.take(rows), self.per_km3[rows]
        return replace(self, runs=self.runs[rows], scenarios=scenarios, per_km3=per_km3)

    def first(self, runs: int) -> Self:
        """At most so many of the runs."""
        return self.subset(np.arange(len(self.runs)) < runs)

    @property
    def varied(self) -> list[str]:
        """Inputs that differ between runs, apart from the amount, which only scales the output."""
        names = (name for name in self.scenarios if name not in AMOUNTS)
        return [name for name in names if np.ptp(self.scenarios.codes(name)) > 0]


class Answer(NamedTuple):
    """Thickness / volume in mm/km³, shaped (scenario, place). It may be negative."""

    prediction: Prediction
    columns: Mapping[str, Floats | Ints]  # anything more that `predict` should write, by heading


class Outside(NamedTuple):
    """The scenarios that lie beyond one of an emulator's limits."""

    rows: Bools
    limit: str  # as a warning names it


class Model(ABC):
    """An emulation method, fitted. Adding one is a subclass and a line in METHODS."""

    options: ClassVar[tuple[str, ...]] = ()  # those that it follows
    # Whether it knows the effect of inputs that no run varied.
    follows_physics: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def check(cls, training: Training) -> None:
        """Refuse runs that the method does not suit, and name one that does. This is quick."""

    @classmethod
    @abstractmethod
    def fit(cls, training: Training, options: Options) -> Self:
        """The method, fitted to runs that passed `check`."""

    @property
    def weighs_grains(self) -> bool:
        """Whether it follows any grain-size distribution exactly, as weights on its sizes."""
        return self.follows_physics

    @property
    def scales_densities(self) -> bool:
        """Whether it follows any density of the magma and the deposit exactly."""
        return self.weighs_grains

    @property
    def has_times(self) -> bool:
        """Whether it knows when the ash lands."""
        return False

    def times(self, scenarios: Scenarios, sites: Sites | None) -> Iterator[Floats]:
        """The hours of arrival and end at sites, or else in every cell, if it has times.

        Each piece is shaped (scenario, 2, place), with NaN where ash never arrives.
        """
        return iter(())

    @property
    def why_no_maps(self) -> str | None:
        """Why it knows only the sites that it was fitted to, unless it knows the whole map."""
        return "it has a GP for each site that it was fitted to"

    @abstractmethod
    def at(self, scenarios: Scenarios, sites: Sites) -> Answer:
        """The deposit at its own sites or, if it has maps, at any."""

    def maps(self, scenarios: Scenarios) -> Iterator[Prediction]:
        """The deposit in every cell, a few scenarios at a time, if it has maps."""
        return iter(())

    @abstractmethod
    def outside(self, scenarios: Scenarios) -> list[Outside]:
        """The scenarios beyond each limit of the model's own."""

    def relevance(self) -> pd.DataFrame | None:
        """How much each input and each height of wind matters, if the method learns that."""
        return None

    @abstractmethod
    def to_tree(self) -> Tree:
        """All that was fitted, for the emulator file."""

    @classmethod
    @abstractmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        """The model that `to_tree` was called on."""


def require_runs(runs: int, least: int) -> None:
    """Refuse to fit to too few runs."""
    if runs < least:
        raise InputError(
            f"Too few runs to fit: {runs} with a result, and at least {least} are needed. "
            "Add more with `extend`, then `run`."
        )
