"""The scenarios of an assessment, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ash3demu.analysis.population import Population
from ash3demu.arrays import Ints
from ash3demu.config.drawing import latin_hypercube
from ash3demu.config.library import Library
from ash3demu.core.inputs import START
from ash3demu.core.scenarios import Scenarios

STREAM = 2**41  # apart from any design's
_ON_GRID_AT_ONCE, _BY_PARTICLES_AT_ONCE = 128, 1024  # between two saves of progress


@dataclass(frozen=True)
class Draws:
    """One Latin hypercube of so many scenarios, or else the source's own."""

    population: Population
    wanted: int
    stream: int = STREAM

    @cached_property
    def sample(self) -> Scenarios:
        """All of them."""
        population, config = self.population, self.population.config
        return population.source.own_scenarios or latin_hypercube(
            config, self.wanted, config.seed, self.stream, population.library
        )

    @property
    def batches(self) -> int:
        """How many there are."""
        at_once = _BY_PARTICLES_AT_ONCE if self.population.config.by_particles else _ON_GRID_AT_ONCE
        return -(-len(self.sample) // at_once) if self.population.source.simulates else 1

    @cached_property
    def _rows(self) -> list[Ints]:
        order = np.argsort(self.sample.or_default(START, 0.0), kind="stable")
        return np.array_split(order, self.batches)

    def batch(self, number: int) -> Scenarios:
        """A batch's starts are close together, so that it reads little of a long record."""
        return self.sample if self.batches == 1 else self.sample.take(self._rows[number])


@dataclass(frozen=True)
class OverMembers(Draws):
    """A Latin hypercube that is dealt out evenly between the members of a weather ensemble."""

    members: Sequence[Library] = ()

    @property
    def batches(self) -> int:
        """One for each member."""
        return len(self.members)

    def batch(self, number: int) -> Scenarios:
        """That member's scenarios."""
        own = self.sample.take(slice(number, None, self.batches))
        return self.members[number].attached(self.population.config, own)
