"""Concentration and column load, at points or on a grid."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ash3demu.analysis.cloud.file import Cloud, is_cloud, load_cloud
from ash3demu.analysis.cloud.gridding import Edges, edges_around, extent, integrated
from ash3demu.analysis.cloud.windows import windows_of
from ash3demu.arrays import Floats
from ash3demu.errors import InputError, suggest
from ash3demu.formats.clouds import read_cloud
from ash3demu.formats.clouds.source import HIGHEST_KM, Points
from ash3demu.formats.frames import Frame
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.observations import read_located
from ash3demu.formats.places import position_columns
from ash3demu.formats.table import Table
from ash3demu.formats.times import Times, count_times, rows_at_times

CONCENTRATION, LOAD = "concentration_kg_km3", "load_kg_km2"
LEAST, NOISE = "least_kg_km3", "shot_noise_kg_km3"

log = logging.getLogger(__name__)


def size_index(sizes: list[str], name: str) -> int:
    if name not in sizes:
        raise InputError(f"There is no size '{name}'. {suggest(name, sizes)}")
    return sizes.index(name)


class _OfMixtures:
    def __init__(self, cloud: Cloud, size: str | None, sides: tuple[float | None, ...]) -> None:
        self.frame, self.times, self._cloud, self._sides = cloud.frame, cloud.times, cloud, sides
        self._size = None if size is None else size_index(cloud.sizes, size)

    def box(self) -> tuple[Floats, Floats]:
        """The lowest and highest corners of a box that holds the cloud at all times."""
        mixtures = (self._cloud.at(time, self._size) for time in range(self._cloud.moments))
        ends = np.array(
            [extent(one) for one in mixtures if len(one.mass_kg)] or [(np.zeros(3),) * 2]
        )
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    def edges(self) -> Edges:
        return edges_around(*self.box(), *self._sides)

    def on_grid(self, time: int, edges: Edges) -> dict[str, Floats]:
        return _per_volume(integrated(self._cloud.at(time, self._size), edges), edges)

    def at(self, time: int, km: Floats) -> dict[str, Floats]:
        mixture = self._cloud.at(time, self._size)
        found = {CONCENTRATION: mixture.concentration(km)} if km.shape[1] == 3 else {}
        return found | {LOAD: mixture.load(km)}


class _Histogram:
    """Equations 2 to 4 of Crawford (2020). With unequal masses, the heaviest sets the least."""

    def __init__(
        self, path: Path, size: str | None, sides: tuple[float | None, ...], **options: Any
    ) -> None:
        source = self._source = read_cloud(path, options.get("mass_factor", 1.0))
        if source.gridded:
            raise InputError(f"{path} is on a grid already. A histogram is of particles.")
        self._windows, self.times = windows_of(source, options.get("average"))
        self._sizes = range(len(source.sizes)) if size is None else [size_index(source.sizes, size)]
        self.frame = source.frame
        km = np.concatenate([self._points(time).km for time in range(len(self._windows))])
        if not len(km):
            raise InputError(f"{path} has no particles with any mass.")
        self._edges = edges_around(km.min(axis=0), km.max(axis=0), *sides)
        log.info("The histogram's cells are %g by %g by %g km.", *self._edges.sides_km)

    def _points(self, time: int) -> Points:
        return Points.joined([self._windows[time].points(self._source, s) for s in self._sizes])

    def box(self) -> tuple[Floats, Floats]:
        ends = np.array([axis[[0, -1]] for axis in self._edges])
        return ends[:, 0], ends[:, 1]

    def edges(self) -> Edges:
        return self._edges

    def on_grid(self, time: int, edges: Edges) -> dict[str, Floats]:
        km, mass, _ = self._points(time)
        first, second = (
            np.bincount(edges.cell_of(km), mass**power, np.prod(edges.shape)).reshape(edges.shape)
            for power in (1, 2)
        )
        volume = edges.sides_km.prod()
        about = {NOISE: np.sqrt(second) / volume, LEAST: np.array(mass.max(initial=0) / volume)}
        return _per_volume(first.astype(float), edges) | about

    def at(self, time: int, km: Floats) -> dict[str, Floats]:
        grids = self.on_grid(time, self._edges)
        found = {LEAST: np.full(len(km), grids[LEAST])} if km.shape[1] == 3 else {}
        for name in (CONCENTRATION, LOAD, NOISE):
            if grids[name].ndim <= km.shape[1]:
                found[name] = np.r_[grids[name].ravel(), 0][
                    self._edges.cell_of(km[:, : grids[name].ndim])
                ]
        return {name: found[name] for name in grids if name in found}


def _per_volume(mass: Floats, edges: Edges) -> dict[str, Floats]:
    sides = edges.sides_km
    return {CONCENTRATION: mass / sides.prod(), LOAD: mass.sum(axis=0) / sides[:2].prod()}


@dataclass(frozen=True)
class Density:
    _estimate: _OfMixtures | _Histogram

    @property
    def frame(self) -> Frame:
        return self._estimate.frame

    @property
    def times(self) -> Times | None:
        return self._estimate.times

    def grids(self) -> tuple[Edges, Iterator[dict[str, Floats]]]:
        """Cell means, a time at a time. The grid holds the cloud at all of them."""
        edges, moments = self._estimate.edges(), count_times(self.times)
        return edges, (self._estimate.on_grid(time, edges) for time in range(moments))

    def at(self, points: str | Path) -> pd.DataFrame:
        """A point with no time gets every time, and one with no z_km only its column's load."""
        table = read_located(Path(points), ["z_km", "site", "name"], None)
        table.report_unused()
        km = self._locate(table)
        names = [*position_columns(table), *["z_km"] * ("z_km" in table)]
        if "z_km" in table:
            table.require(
                "z_km", table.numbers("z_km") <= HIGHEST_KM, "is too high. Is it in metres?"
            )
            km = np.column_stack([km, table.numbers("z_km")])
        rows, when = rows_at_times(table, self.times, "the cloud")
        found = pd.DataFrame({name: table.numbers(name)[rows] for name in names})
        if (name := table.first_of(("site", "name"))) in table:
            found.insert(0, "site", table.text(name)[rows].tolist())
        if self.times:
            found["time"] = np.array(self.times.labels())[when]
        for time in np.unique(when).tolist():
            for column, values in self._estimate.at(time, km[rows[when == time]]).items():
                found.loc[when == time, column] = values
        return found

    def _locate(self, table: Table) -> Floats:
        """The points in km. Those that would get a false zero are refused."""
        km, (first, second) = self.frame.locate(table), position_columns(table)
        table.require(first, self.frame.covers(km), "is off the model's map")
        if self._any_near(km):
            return km
        if self.frame.place and first.startswith("lon"):
            swapped = self.frame.place.to_km(table.numbers(second), table.numbers(first))
            if self._any_near(swapped):
                raise InputError(
                    f"{table.path}: no point is near the cloud, unless {first} and {second} are "
                    "swapped."
                )
        log.warning("No point of %s is near the cloud at any time.", table.path)
        return km

    def _any_near(self, km: Floats) -> bool:
        low, high = self._estimate.box()
        return bool(((low[:2] <= km) & (km <= high[:2])).all(axis=1).any())


@noting_inputs
def cloud_density(
    cloud: Cloud | str | Path,
    *,
    size: str | None = None,
    cell_km: float | None = None,
    layer_km: float | None = None,
    histogram: bool = False,
    **particles: Any,
) -> Density:
    """Of mixtures or, with `histogram`, of particles, which take `average` and `mass_factor`."""
    sides = cell_km, layer_km
    if histogram:
        if isinstance(cloud, Cloud) or is_cloud(Path(cloud)):
            raise InputError("A histogram needs the particles, and these are mixtures.")
        return Density(_Histogram(Path(cloud), size, sides, **particles))
    if particles:
        option = next(iter(particles)).replace("_", "-")
        raise InputError(f"--{option} has no effect without --histogram. Give it to `cloud fit`.")
    return Density(
        _OfMixtures(cloud if isinstance(cloud, Cloud) else load_cloud(cloud), size, sides)
    )
