"""Adds up the counts of classes of eruptions, each with its share of all eruptions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from ash3demu.analysis.bands import Columns
from ash3demu.analysis.classes import moved
from ash3demu.analysis.counting import Counts
from ash3demu.analysis.exceedance import Histogram
from ash3demu.analysis.hazard_maps import ISOMASS, LEAST_PROBABILITY, HazardMaps
from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import Config
from ash3demu.physics.grid import Grid

MAP_BINS = 240  # 20 to a decade
_BINS_AT_ONCE = 24
_RUNS_FOR_REACH, _LEAST_COUNTED = 50, 1e-5


def mixed_columns(each: Sequence[Columns], weights: Floats) -> Columns:
    """The classes' sampling errors are independent. Those of a record or an emulator are not."""
    stacked = {name: np.array([one[name] for one in each]) for name in each[0]}
    mixed = {name: np.tensordot(weights, values, 1) for name, values in stacked.items()}
    for name, side in (("sampling_lower", -1), ("sampling_upper", 1)):
        if name in stacked and len(each) > 1:
            squares = np.tensordot(weights**2, (stacked[name] - stacked["probability"]) ** 2, 1)
            mixed[name] = mixed["probability"] + side * np.sqrt(squares)
    return {name: values.clip(0, 1) for name, values in mixed.items()}


def out_of_reach(counts: Counts) -> Bools:
    """By threshold and site: whether no wind could bring so much from this class.

    That is so if no scenario left a third of it in any direction, at two thirds of the site's
    distance or more. The map's edge stands for all that is beyond it.
    """
    grid, tally, source = counts.grid, counts.on_grid, counts.draws.population.source
    if not (grid and tally) or source.ends > 1 or counts.scenarios < _RUNS_FOR_REACH:
        return np.array(False)
    most = tally.histogram.exceeded_by(np.zeros((1, 1))).reshape(grid.shape)
    at_edge = max(most[[0, -1]].max(), most[:, [0, -1]].max(), _LEAST_COUNTED)
    cells_km = np.hypot(*grid.centres_km.T).reshape(grid.shape) + 2 * grid.cell_km
    reach = [
        most[cells_km >= np.hypot(*km) / 1.5].max(initial=at_edge) for km in source.sites.values()
    ]
    return np.asarray(counts.question.thresholds[:, None] > 3 * np.array(reach))


def mixed_histogram(each: Sequence[tuple[Histogram, int]], weights: Floats) -> Histogram:
    """Of shares of all eruptions, from histograms and their numbers of scenarios."""
    shares = (one.counts * (weight / n) for (one, n), weight in zip(each, weights, strict=True))
    return each[0][0].holding(sum(shares, np.zeros(())))


@dataclass
class MixedMaps:
    """The sum of classes' maps, on the cells of the main config. It grows to hold them all."""

    config: Config
    most_cells: int
    counted: list[tuple[float, Config, Grid, Floats, csr_array]] = field(default_factory=list)

    def add(self, counts: Counts, weight: float) -> None:
        """Take over a class's map. Its histograms are mostly empty, and so are kept sparse."""
        tally = counts.on_grid
        assert counts.grid and tally
        shares = csr_array(tally.histogram.counts).astype(np.float32) / float(tally.scenarios)
        config = counts.draws.population.config
        self.counted.append((weight, config, counts.grid, tally.probability, shares))
        counts.on_grid = None

    def _grid(self) -> Grid:
        extent = self.config.map_grid
        for _, config, grid, _, _ in self.counted:
            cells = extent.to_cells(moved(grid.centres_km, config, self.config)).round(4)
            (west, south), (east, north) = np.floor(cells.min(axis=0)), np.ceil(cells.max(axis=0))
            extent = extent.joined(extent.spanning(int(west), int(east), int(south), int(north)))
        return extent.within_cells(self.most_cells)

    def maps(self, returning: Floats) -> HazardMaps:
        """With the values that are exceeded by these shares of all eruptions.

        A cell is NaN if it is beyond the edge of a class's map, where that class's ash runs off.
        """
        grid = self._grid()
        centres_km, unknown = grid.centres_km, np.zeros(grid.cells, bool)
        exceedance = np.zeros((*self.counted[0][3].shape[:2], grid.cells))
        shares = np.zeros((MAP_BINS, grid.cells), "f4")
        for weight, config, own, probability, histogram in self.counted:
            nearest, inside = _interpolation(own, moved(centres_km, self.config, config))
            unknown |= ~inside & (nearest @ probability[0, 0] >= LEAST_PROBABILITY)
            onto = (nearest * (weight * inside[:, None])).T.tocsr()
            exceedance += [end @ onto for end in probability]
            for start in range(0, MAP_BINS, _BINS_AT_ONCE):
                bins = slice(start, start + _BINS_AT_ONCE)
                shares[bins] += (histogram[bins] @ onto).toarray()
        mixed = Histogram(1, bins=MAP_BINS).holding(shares)
        isomass, periods = (mixed.exceeded_by(share[:, None]) for share in (ISOMASS, returning))
        layers = [
            np.where(unknown, np.nan, layer).reshape(*layer.shape[:-1], *grid.shape)
            for layer in (exceedance.clip(0, 1), isomass, periods)
        ]
        rarest = min(weight for weight, *_ in self.counted)
        maps = HazardMaps(grid, layers[0], layers[1], returning=layers[2])
        return maps.trimmed(self.config.map_grid, LEAST_PROBABILITY * rarest)


def _interpolation(grid: Grid, points_km: Floats) -> tuple[csr_array, Bools]:
    """The matrix from a map to points, or to the edge nearest them, and which are on the map."""
    cells, weights = grid.flat_corners(points_km)
    rows = np.arange(len(cells)).repeat(cells.shape[1])
    matrix = csr_array((weights.ravel(), (rows, cells.ravel())), (len(cells), grid.cells))
    return matrix, grid.has_cells(*grid.to_cells(points_km).round(4).T)
