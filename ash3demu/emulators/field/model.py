"""Predicts a scenario as the weighted sum of its parts' emulated maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config, Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Answer, Model, Outside, Training
from ash3demu.emulators.field import fitting, timing
from ash3demu.emulators.field.features import Part, parts_of
from ash3demu.emulators.field.layer import Layer, Term, summed
from ash3demu.emulators.options import Options
from ash3demu.formats.tree import Tree
from ash3demu.gp.gasp import Prediction
from ash3demu.physics.arrival import SHARES, arrival_and_end_h

_SCENARIOS_AT_ONCE = 1024
_VALUES_AT_ONCE = 100_000  # to stay in the processor's cache
_Z95 = 1.96


@dataclass(frozen=True)
class Field(Model):
    """The `field` method. It needs no prior, so it serves any set-up of the simulator."""

    config: Config
    inputs: list[str]  # the features besides the times, the column and the grains
    layers: list[Layer]
    widening: float  # the half-width of a 95% interval, in sds of the square root
    map_error: float  # the median summed error of a run's map, when that run is left out

    @classmethod
    def check(cls, training: Training) -> None:
        """Refuse runs without maps, and inputs that are not numbers."""
        fitting.check(training)

    @classmethod
    def fit(cls, training: Training, options: Options) -> Self:
        """A layer for each pulse and class, with intervals from each run's error when left out."""
        return cls(training.config, *fitting.fit_layers(training))

    @property
    def weighs_grains(self) -> bool:
        """It does where each size had its own runs."""
        return self.config.bins.run == "separate"

    @property
    def scales_densities(self) -> bool:
        """It always does, since it emulates shares of the mass."""
        return True

    @property
    def why_no_maps(self) -> str | None:
        """It always has them."""
        return None

    def _layer_for(self, part: Part) -> Layer:
        """The part's own or, for a class that too few runs had, that of the nearest size."""
        phi = 0.0 if part.grain is None else part.grain[part.weight.argmax(), 0]
        of_pulse = (layer for layer in self.layers if layer.pulse == part.pulse)
        return min(of_pulse, key=lambda layer: (layer.number != part.number, abs(layer.phi - phi)))

    def _terms(self, scenarios: Scenarios) -> Iterator[tuple[Term, Part, Floats]]:
        """Each part's term, with its GaSP's weights."""
        whole_mm = scenarios.mm_per_cell(self.config.grid.cell_km)
        for part in parts_of(self.config, scenarios, self.inputs):
            layer = self._layer_for(part)
            weights, doubt = layer.gasp.weights(part.x)
            yield Term(layer, whole_mm * part.weight, layer.roots(weights, doubt)), part, weights

    def _in_pieces(
        self, scenarios: Scenarios, cells: Ints | int
    ) -> Iterator[tuple[Floats, Floats]]:
        step = max(_VALUES_AT_ONCE // (cells if isinstance(cells, int) else len(cells)), 16)
        for start in range(0, len(scenarios), _SCENARIOS_AT_ONCE):
            some = scenarios.take(slice(start, start + _SCENARIOS_AT_ONCE))
            terms = [term for term, _, _ in self._terms(some)]
            for first in range(0, len(some), step):
                yield summed(terms, slice(first, first + step), cells)

    def _prediction(self, mean: Floats, high: Floats) -> Prediction:
        """The interval is even about the square root."""
        root = np.sqrt(mean)
        half = self.widening * (np.sqrt(high) - root)
        lower, upper = np.square(np.maximum(root - half, 0)), np.square(root + half)
        upper = np.maximum(upper, mean)  # or rounding could leave the mean outside
        return Prediction(mean, (upper - lower) / (2 * _Z95), np.minimum(lower, mean), upper)

    def _corners(self, sites: Sites) -> tuple[Ints, Floats]:
        return self.config.map_grid.flat_corners(np.array(list(sites.values())))

    def at(self, scenarios: Scenarios, sites: Sites) -> Answer:
        """The deposit at any sites on the map, from the four cells around each."""
        cells, mix = self._corners(sites)
        pieces = [
            (np.reshape(piece, (2, -1, *cells.shape)) * mix).sum(axis=-1)
            for piece in self._in_pieces(scenarios, cells.ravel())
        ]
        return Answer(self._prediction(*np.concatenate(pieces, axis=1)), {})

    def maps(self, scenarios: Scenarios) -> Iterator[Prediction]:
        """The deposit in every cell of the map, a few scenarios at a time."""
        pieces = self._in_pieces(scenarios, self.config.map_grid.cells)
        return (self._prediction(*piece) for piece in pieces)

    @cached_property
    def _lattice(self) -> timing.Lattice:
        return timing.Lattice(self.config.map_grid)

    @property
    def has_times(self) -> bool:
        """It has if all of its runs kept theirs."""
        return all(layer.times for layer in self.layers)

    def times(self, scenarios: Scenarios, sites: Sites | None) -> Iterator[Floats]:
        """From its parts' emulated growth, as `harvest` finds them from the runs' own."""
        every = np.arange(self.config.map_grid.cells)[:, None]
        cells, mix = self._corners(sites) if sites else (every, np.ones(every.shape))
        around = self._lattice.around(cells.ravel())
        step = max(10 * _VALUES_AT_ONCE // (cells.size * len(self.layers) * len(SHARES)), 1)
        for start in range(0, len(scenarios), step):
            some, thickness_mm, hours = scenarios.take(slice(start, start + step)), [], []
            for term, part, weights in self._terms(some):
                assert term.layer.times
                per_km3, _ = summed([term], slice(None), cells.ravel())
                thickness_mm.append(per_km3 * mix.ravel() * some["volume_km3"][:, None])
                hours.append(timing.share_hours(term.layer.times, weights, part.x[:, 1], around))
            places = len(some) * len(cells)
            found = arrival_and_end_h(
                np.stack(thickness_mm, axis=-1).reshape(places, -1),
                np.stack(hours, axis=-2).reshape(places, -1, len(SHARES)),
            )
            yield np.where(found >= 0, found, np.nan).reshape(2, len(some), -1).swapaxes(0, 1)

    def outside(self, scenarios: Scenarios) -> list[Outside]:
        """Scenarios with over 1% of their mass in classes that too few runs had."""
        untrained = np.zeros(len(scenarios))
        for part in parts_of(self.config, scenarios, self.inputs):
            if self._layer_for(part).number != part.number:
                untrained += part.weight
        sizes = [layer.phi for layer in self.layers]
        limit = f"grain sizes ({min(sizes):g} to {max(sizes):g} phi)"
        return [Outside(untrained > fitting.UNTRAINED_MASS, limit)]

    def to_tree(self) -> Tree:
        """Its layers and their calibration."""
        layers = {f"layer_{i}": layer.to_tree() for i, layer in enumerate(self.layers)}
        scalars = {"widening": self.widening, "map_error": self.map_error}
        return {"inputs": " ".join(self.inputs), "layers": layers, **scalars}

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        """The model that `to_tree` was called on."""
        stored = tree["layers"]
        layers = [Layer.from_tree(stored[f"layer_{i}"]) for i in range(len(stored))]
        return cls(config, tree["inputs"].split(), layers, tree["widening"], tree["map_error"])
