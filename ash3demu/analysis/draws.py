"""The scenarios of an assessment, a batch at a time.

Amount and grain sizes only reweight a run's maps, so many draws of them can share one run. The
runs follow one scrambled Sobol sequence in the other inputs. Its first axis is the weather, ordered
so that like winds are neighbours. Each batch covers all kinds evenly, and fills the gaps that the
earlier ones left. So the scatter between batches somewhat overstates the error of the whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ash3demu.analysis.population import Population
from ash3demu.arrays import Floats, Ints
from ash3demu.config.drawing import latin_hypercube, scenarios_at, varied_inputs
from ash3demu.config.library import Library
from ash3demu.core.inputs import ALL_AMOUNTS, DENSITIES, START, WEIGHT_INPUTS, WIND_FILE
from ash3demu.core.scenarios import Scenarios

STREAM = 2**41  # apart from any design's
SHARED_ABOVE = 500  # scenarios
_DRAWS_PER_RUN = 8
_BATCHES_WANTED, _RUNS_PER_BATCH = 32, (16, 256)
_SIMULATED_AT_ONCE = 128  # between two saves of progress
_MOST_SLICES, _SAME_WIND_H = 20_000, 6.0
_FALLING_H = 3.0, 9.0  # after the eruption, for which the upper and the lower wind matter most
_LOWER_WEIGHT = 0.6
_WEATHER_AXES = (START, WIND_FILE, "wind_from_deg", "wind_turn_deg")


@dataclass(frozen=True)
class Draws:
    """One Latin hypercube of so many scenarios, or else the source's own."""

    population: Population
    wanted: int
    stream: int = STREAM

    per_run = 1
    replicated = False  # whether each batch is a fair sample by itself

    @cached_property
    def sample(self) -> Scenarios:
        """Enough of them to check, and to judge how far the ash goes."""
        population, config = self.population, self.population.config
        return population.source.own_scenarios or latin_hypercube(
            config, self.wanted, config.seed, self.stream, population.library
        )

    @property
    def batches(self) -> int:
        """How many there are at most."""
        return -(-len(self.sample) // _SIMULATED_AT_ONCE) if self.population.source.simulates else 1

    def batch(self, number: int) -> Scenarios:
        """Any that share a run are in a row."""
        if self.batches == 1:
            return self.sample
        return self.sample.take(slice(number, None, self.batches))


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
        return self.members[number].attached(self.population.config, super().batch(number))


@dataclass(frozen=True)
class SharingRuns(Draws):
    """Batches without end, of which enough are taken to match so many independent scenarios."""

    replicated = True

    @cached_property
    def _axes(self) -> tuple[list[int], list[int]]:
        """The axes of the unit cube that need a run, from the weather's on, and the others."""
        config, names = self.population.config, self._names
        amount = {*ALL_AMOUNTS, *DENSITIES}
        shared = set(WEIGHT_INPUTS) if config.bins.run == "separate" else set(amount)
        if config.source == "umbrella":
            shared -= amount - {"deposit_density_kgm3"}
        first = [name for name in (*_WEATHER_AXES, "height_km") if name in names]
        runs = dict.fromkeys([*first, *(name for name in names if name not in shared)])
        return list(map(names.index, runs)), [i for i, name in enumerate(names) if name in shared]

    @cached_property
    def _names(self) -> list[str]:
        return varied_inputs(self.population.config, self.population.library)

    @property
    def per_run(self) -> int:  # type: ignore[override]
        """How many draws share each run."""
        return _DRAWS_PER_RUN if self._axes[1] else 1

    @property
    def runs_per_batch(self) -> int:
        """A power of two, which a Sobol sample needs."""
        return int(np.clip(2 ** int(np.log2(self.wanted / _BATCHES_WANTED)), *_RUNS_PER_BATCH))

    @property
    def batches(self) -> int:
        """With a run for each scenario that was asked for."""
        return -(-self.wanted // self.runs_per_batch)

    @cached_property
    def sample(self) -> Scenarios:
        """Enough of them to check, and to judge how far the ash goes."""
        return Draws(self.population, SHARED_ABOVE, self.stream).sample

    def batch(self, number: int) -> Scenarios:
        """Its runs are in order of the first axis, and each has a Latin hypercube of draws."""
        from scipy.stats import qmc

        seed, (own, shared) = (self.population.config.seed, self.stream), self._axes
        rng = np.random.default_rng([*seed, 1 + number])
        shares = np.empty((self.runs_per_batch, self.per_run, len(self._names)))
        if own:
            sequence = qmc.Sobol(len(own), seed=np.random.default_rng([*seed, 0]))
            if number:
                sequence.fast_forward(number * self.runs_per_batch)
            points = sequence.random(self.runs_per_batch)
            points = points[points[:, 0].argsort()]
            place, within = np.divmod(points[:, 0] * len(self._order), 1)
            points[:, 0] = (self._order[place.astype(int)] + within) / len(self._order)
            shares[..., own] = points[:, None]
        for axis in shared:
            strata = rng.random(shares.shape[:2]).argsort(axis=1)
            shares[..., axis] = (strata + rng.random(strata.shape)) / self.per_run
        return self._at(shares.reshape(self.runs_per_batch * self.per_run, -1))

    def _at(self, shares: Floats) -> Scenarios:
        return scenarios_at(self.population.config, self.population.library, shares)

    @cached_property
    def _order(self) -> Ints:
        """Equal slices of the first axis, with those whose winds are alike in a row.

        Any order gives a fair sample, and a good one gives a precise one.
        """
        axis, library = self._axes[0][0], self.population.library
        if self._names[axis] == WIND_FILE:
            slices = len(library.drawn)
        elif self._names[axis] == START and library.weather:
            in_record = np.diff(library.weather.spans()).sum() / _SAME_WIND_H
            slices = int(min(in_record + 1, self.wanted, _MOST_SLICES))
        else:
            return np.zeros(1, int)
        shares = np.full((slices, len(self._names)), 0.5)
        shares[:, axis] = (np.arange(slices) + 0.5) / slices
        usual = self._at(shares)
        wind = np.tensordot([1, 1j], column_wind_ms(usual), 1)
        layers = [wind[:, 2:].mean(axis=1), wind[:, :4].mean(axis=1)]
        for i, falling_h in enumerate(_FALLING_H if usual.gridded else ()):
            later_h = np.linspace(0, usual["duration_h"][0] + falling_h, 5)[:, None]
            layers[i] = np.interp(usual[START] + later_h, usual[START], layers[i]).mean(axis=0)
        # A wind's direction matters more than its speed.
        upper, lower = (np.sqrt(abs(one)) * np.exp(1j * np.angle(one)) for one in layers)
        lower *= _LOWER_WEIGHT * abs(upper).mean() / (abs(lower).mean() or 1)
        return _alike_in_a_row(np.column_stack([upper, lower]).view(float), np.arange(slices))


def _alike_in_a_row(points: Floats, rows: Ints) -> Ints:
    """These rows, halved again and again across the direction in which they spread most."""
    if len(rows) < 4:
        return rows
    centred = points[rows] - points[rows].mean(axis=0)
    widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    halves = np.array_split(rows[(centred @ widest).argsort(kind="stable")], 2)
    return np.concatenate([_alike_in_a_row(points, half) for half in halves])


def column_wind_ms(scenarios: Scenarios) -> Floats:
    """The wind over the vent at the start, up to the first's height: (u and v, scenario, level)."""
    above_ground_km = np.linspace(0.1, 0.9, 9) * scenarios.rise_km[0]
    if not scenarios.gridded:
        return np.array(scenarios.weather_at(above_ground_km)[:2])
    height_km = above_ground_km + scenarios.ground_km
    each = [scenarios.weather_of(row).at(height_km)[:2] for row in range(len(scenarios))]
    return np.array(each).swapaxes(0, 1)
