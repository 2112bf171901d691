"""The config file: what a study varies, and on what grid."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, Union

import numpy as np
import yaml
from pydantic import (
    Field,
    ValidationError,
    model_validator,
)

from ash3demu.arrays import Floats
from ash3demu.config.completing import (
    NEEDED_ON_GRID,
    WITH_OWN_SETUP,
    fill_in_inputs,
    with_solver_defaults,
)
from ash3demu.config.extent import GridSection, cells_within, on_earth
from ash3demu.config.rules import Problem, input_problem
from ash3demu.config.sections import (
    Bins,
    Dates,
    GriddedWeather,
    Km,
    OwnSetup,
    Pulses,
    Range,
    Section,
    Slurm,
    Vent,
    Winds,
    lower_case,
)
from ash3demu.core.inputs import (
    INPUTS,
    OF_PULSES,
    START,
)
from ash3demu.errors import InputError, suggest
from ash3demu.formats.lent import table_file
from ash3demu.physics.grid import Corners, Grid
from ash3demu.physics.sources import SOURCE_SHAPES

if TYPE_CHECKING:
    import pandas as pd

    from ash3demu.formats.places import Place

MAX_RUNS = 1_000_000
MAX_CELLS = 1_000_000  # in one layer
MAX_SITES = 1000
FROM_TEMPLATE = ("grid", "source", "pulses", "grains", "weather", "winds")  # with `own_setup`
_MAP_MARGIN_CELLS = (5, 15)
_MARGIN_WITHOUT_SITES, _GROWING_MARGIN = 50, 80  # the second is 270 km of automatic cells
_FARTHEST_KM = 5000.0  # from the vent, of an automatic map
_PARTICLE_FACTORS = (1, 2, 4, 8, 16)

Sites = Mapping[str, tuple[float, float]]
# A position is a pair of numbers, a pair by name such as {"lon": 15, "lat": 37}, or text.
_Position = tuple[float, float] | Mapping[str, float] | str
SitesOrTable = Union[Mapping[str, _Position], str, Path, "pd.DataFrame"]
_Section = TypeVar("_Section", bound=Section)


class Config(Section):
    """A checked config. docs/config.md describes its keys."""

    name: str = "study"
    seed: int = Field(default=1, ge=0, lt=2**63)
    runs: int | None = Field(default=None, ge=1, le=MAX_RUNS)
    simulator: Annotated[Literal["ash3d", "builtin", "particles"], lower_case] = "ash3d"
    particle_factor: int = 1
    inputs: dict[str, Range]
    start: Dates | None = None  # among the inputs in the config file
    follow_h: float | None = Field(default=None, ge=0.01, le=1000)
    source: Annotated[str, lower_case] = "point"
    vent: Vent | None = None
    winds: Winds | None = None
    weather: GriddedWeather | None = None
    pulses: Pulses | None = None  # a file name in the config file
    # A file name in the config file, and the rows of its `GrainTable` here.
    grains: (
        tuple[tuple[float, float], ...] | tuple[tuple[float, float, float, float], ...] | None
    ) = Field(default=None, min_length=1)
    bins: Bins = Bins.model_validate({})
    grid: GridSection
    sites: dict[str, tuple[Km, Km]] = Field(min_length=1, max_length=MAX_SITES)
    cluster: Slurm | None = None
    # A file name in the config file, and the file's text here.
    template: str | None = None
    own_setup: OwnSetup | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, given: Any) -> Any:
        """Take the start out of the inputs, which are numbers, and stand in for missing sites."""
        if not isinstance(given, dict):
            return given
        tree = dict(given)
        if isinstance(inputs := tree.get("inputs"), dict) and START in inputs:
            tree["inputs"] = {name: span for name, span in inputs.items() if name != START}
            tree[START] = inputs[START]
        tree = with_solver_defaults(tree)
        if not tree.get("sites") and isinstance(grid := tree.get("grid"), dict):
            tree["sites"] = {"vent": (0, 0)}
            margin = _GROWING_MARGIN if grid.get("growth") else _MARGIN_WITHOUT_SITES
            tree["grid"] = {"margin_cells": margin, **grid}
        return tree

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.own_setup:
            self._check_own_setup()
        elif self.source not in SOURCE_SHAPES:
            raise ValueError(
                f"source: '{self.source}' is unknown. {suggest(self.source, SOURCE_SHAPES)}"
            )
        if self.particle_factor not in _PARTICLE_FACTORS:
            raise ValueError(f"particle_factor must be one of {list(_PARTICLE_FACTORS)}")
        if self.grid.growth and not self.by_particles:
            raise ValueError("grid: only particles can be mapped on cells that grow. Give cell_km")
        if self.template is None and self.extras:
            name = self.extras[0]
            raise ValueError(f"inputs: unknown key '{name}'. {suggest(name, INPUTS)}")
        if self.weather and self.winds:
            raise ValueError("give `weather` or `winds`, not both")
        if self.start and not (self.weather or self.winds or self.own_setup):
            raise ValueError("inputs.start has no effect without `weather` or `winds`")
        if self.pulses and (self.follow_h or np.inf) <= min(self.pulses.start_h):
            raise ValueError("follow_h ends before the first pulse starts")
        fill_in_inputs(self)
        ends = {name: np.array([r.low, r.high]) for name, r in self.inputs.items()}
        for sd in ends.keys() & {"grain_sd_phi", "grain2_sd_phi"}:  # a range never draws its 0
            ends[sd][0] = ends[sd][0] or ends[sd][1]
        if self.grains and abs(sum(row[1] for row in self.grains) - 1) > 1e-6:
            raise ValueError("grains: the fractions must add up to 1")
        if self.pulses:
            ends |= self.pulses.table.totals(ends)
        if problem := self.input_problem(ends):
            of_pulses = self.pulses and problem.name in OF_PULSES
            where = "pulses, with their factors: " if of_pulses else "inputs."
            raise ValueError(f"{where}{problem.name}: {problem.message}")
        if self.map_grid.cells > MAX_CELLS:
            raise ValueError(
                f"grid: {self.map_grid.cells:,} cells in a layer are over the limit of "
                f"{MAX_CELLS:,}. Use larger cells or a smaller extent"
            )
        if message := site_problem(self.sites, self.site_area):
            raise ValueError(f"sites: {message}")
        return self

    def _check_own_setup(self) -> None:
        if not (self.template and self.own_setup and self.own_setup.placement):
            raise ValueError("`own_setup` must come from a config file, with a `template`")
        if self.simulator != "ash3d":
            raise ValueError(
                "the built-in simulator cannot run your own set-up. Leave `simulator: ash3d`"
            )
        usual = Range.model_validate(INPUTS["shape_factor"].default)
        if self.inputs.get("shape_factor", usual) != usual:
            raise ValueError(f"inputs.shape_factor has no effect with {WITH_OWN_SETUP}")

    def input_problem(self, numbers: Mapping[str, Floats]) -> Problem | None:
        """The first value that is impossible, or that does not suit the layers or the bins."""
        layer_km = None if self.own_setup or self.by_particles else self.grid.layer_km
        problem = input_problem(numbers, layer_km, self.bins.sizes)
        if self.pulses and not problem:
            lowest = self.pulses.table.inputs_of(int(np.argmin(self.pulses.height_km)), numbers)
            return input_problem(lowest, layer_km, self.bins.sizes)
        return problem

    @property
    def by_particles(self) -> bool:
        """Whether its scenarios are for the particle solver, so that its grid is only a map."""
        return self.simulator == "particles"

    @property
    def ground_km(self) -> float:
        """The elevation of the level ground."""
        return self.vent.ground_m / 1000 if self.vent else 0.0

    @property
    def highest_km(self) -> float:
        """The top of the highest column that can be drawn, above sea level."""
        if self.pulses:
            return max(self.pulses.height_km) * self.inputs["height_factor"].high
        return self.inputs["height_km"].high

    @property
    def place(self) -> "Place | None":
        """Where on the Earth the vent is, if the config says."""
        return self.vent.place if self.vent else None

    @property
    def has_starts(self) -> bool:
        """Whether each scenario has a `start`, which picks its weather."""
        return bool(self.weather or (self.own_setup and self.start))

    @property
    def extras(self) -> list[str]:
        """Inputs that only a custom template knows."""
        return [name for name in self.inputs if name not in INPUTS]

    @cached_property
    def vent_cell(self) -> Grid:
        """The grid of the vent's cell alone, which says whether the study is in degrees."""
        if self.own_setup:
            return self.map_grid.spanning(0, 0, 0, 0)
        return self.grid.vent_cell(self.vent, bool(self.weather) or self.source == "umbrella")

    @cached_property
    def farthest_grid(self) -> Grid:
        """As far as any map or domain can go: short of the poles, and within the weather."""
        grid = self.map_grid if self.own_setup else on_earth(self.vent_cell)
        if self.weather and self.weather.covers:
            return grid.overlap(cells_within(grid, *self.weather.covers))
        return grid

    @cached_property
    def largest_map(self) -> Grid:
        """The stated extent or, with none, the farthest that an automatic map can reach."""
        if self.grid.has_extent or self.own_setup:
            return self.map_grid
        vent = self.vent_cell
        east_km = vent.east_km(vent.degrees.lat) if vent.degrees else vent.cell_km
        x, y = vent.index_at(_FARTHEST_KM / np.array([east_km, vent.cell_km])).astype(int).tolist()
        return vent.spanning(-x, x, -y, y).overlap(self.farthest_grid).joined(self.map_grid)

    @property
    def site_area(self) -> Grid:
        """Where its sites may be. Particles need no map to hold them."""
        reach = int(_FARTHEST_KM)
        return Grid(1.0, -reach, reach, -reach, reach) if self.by_particles else self.map_grid

    @cached_property
    def map_grid(self) -> Grid:
        """The grid of the stored maps: the stated extent, or the vent and sites with a margin."""
        if self.own_setup:
            return self.own_setup.grid(self.grid.cell_km)
        if stated := self.grid.stated_grid(self.vent_cell, self.by_particles):
            return stated
        farthest = float(np.hypot(*self.sites_km.T).max()) / self.grid.cell_km
        margin = self.grid.margin_cells or int(np.clip(round(farthest), *_MAP_MARGIN_CELLS))
        return self.site_grid.widened(margin).overlap(self.farthest_grid)

    @cached_property
    def site_grid(self) -> Grid:
        """The smallest grid that holds the vent and the sites."""
        cells = np.vstack([self.vent_cell.to_cells(self.sites_km), (0, 0)]).round(9)
        (west, south), (east, north) = np.floor(cells.min(axis=0)), np.ceil(cells.max(axis=0))
        return self.vent_cell.spanning(int(west), int(east), int(south), int(north))

    @cached_property
    def site_corners(self) -> Corners:
        """The map's four cells around each site."""
        return self.map_grid.corners(self.sites_km)

    @property
    def sites_km(self) -> Floats:
        """A row for each site: km east and north of the vent."""
        return np.array(list(self.sites.values()))

    def locate_sites(self, sites: SitesOrTable | None, grid: Grid) -> Sites:
        """Sites in km from the vent, on the grid or not. It only tells bare degrees from km."""
        from ash3demu.formats.places import read_sites
        from ash3demu.formats.sites import site_km

        if sites is None or isinstance(sites, Mapping):
            return {name: site_km(name, at, self.place, grid) for name, at in (sites or {}).items()}
        with table_file(sites, "sites") as file:
            return read_sites(file, self.place)

    def new_sites(
        self, sites: SitesOrTable | None, known: Sites, grid: Grid | None = None
    ) -> Sites:
        """The sites not yet known, in km. They must be on the grid, by default the stored maps'."""
        grid = grid or self.map_grid
        if isinstance(sites, Mapping):  # a known site's own km are never taken for degrees
            sites = {n: at for n, at in sites.items() if not _same_km(at, known.get(n))}
        located = self.locate_sites(sites, grid)
        if len(located) > MAX_SITES:
            raise InputError(f"There are more sites than the limit of {MAX_SITES:,}.")
        for name, point in located.items():
            if known.get(name, point) != point:
                raise InputError(f"There is a site '{name}' elsewhere. Choose another name.")
        added = {name: point for name, point in located.items() if name not in known}
        if problem := site_problem(added, grid):
            raise InputError(f"{problem[0].upper()}{problem[1:]}.")
        return added

    def changed(self, **changes: object) -> "Config":
        """A checked copy. A change to None leaves that key as it is."""
        given = {key: value for key, value in changes.items() if value is not None}
        return validate_config({**self.model_dump(), **given}, "Options")

    def to_yaml(self, template_file: str) -> str:
        """The text of a config file that says the same, with its template under this name."""
        tree = self.model_dump(mode="json", exclude_none=True)
        if self.template is not None:
            tree["template"] = template_file
        if self.start:
            first, last = tree.pop(START)
            tree["inputs"][START] = first if first == last else [first, last]
        del tree["particle_factor"], tree["grid"]["growth"]  # a study has no particles
        if self.grid.cell_deg:
            del tree["grid"]["cell_km"]
        if self.weather:
            tree["weather"].pop("covers", None)
        if self.own_setup:
            _leave_to_template(tree, self.own_setup)
        if self.place:  # a bare pair might be taken for degrees when this is read again
            tree["sites"] = {name: {"x_km": x, "y_km": y} for name, (x, y) in self.sites.items()}
        return yaml.safe_dump(tree, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _leave_to_template(tree: dict[str, Any], own: OwnSetup) -> None:
    for key in FROM_TEMPLATE:
        tree.pop(key, None)
    tree["own_setup"] = own.model_dump(include={"folder", "arrival_times"})
    tree["vent"] = {key: at for key, at in tree["vent"].items() if key in own.vent_keys}


def _same_km(given: object, km: tuple[float, float] | None) -> bool:
    return isinstance(given, tuple | list) and tuple(given) == km


def site_problem(sites: Sites, grid: Grid) -> str | None:
    """What is wrong with the first site that has a bad name or is off the grid."""
    for name, (x, y) in sites.items():
        if not name or name != name.strip() or re.search(r"[\x00-\x1f\x7f]", name):
            return f"{name!r} cannot be a site's name: it must be one line, with no outer spaces"
        if not grid.holds(x, y):
            return f"the site '{name}' at ({x:g}, {y:g}) km is off the grid, {grid}"
    return None


def check_run_count(runs: int) -> None:
    """Refuse more scenarios than a study can hold, or none."""
    if not 1 <= runs <= MAX_RUNS:
        raise InputError(f"A study holds from 1 to the limit of {MAX_RUNS:,} runs, not {runs:,}.")


def validate_config(tree: object, origin: str) -> Config:
    """A checked config from nested dicts. An error's message starts with `origin`."""
    return validate(Config, tree, origin)


def validate(section: type[_Section], tree: object, origin: str) -> _Section:
    """A checked section from nested dicts, or an error that names its first fault."""
    try:
        return section.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        keys = [str(key) for key in first["loc"] if not isinstance(key, int)]
        where = ".".join(keys[:2])
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            message = "is missing" if isinstance(first["loc"][-1], str) else "needs two numbers"
            message = f"{where} {message}" + (f". {NEEDED_ON_GRID}" if where == "grid" else "")
        else:
            if first["type"] != "value_error" and isinstance(first["input"], str | int | float):
                message = f"{str(first['input'])[:40]!r} is not allowed. {message}"
            message = f"{where}: {message}" if where else message
        ending = "" if message.endswith((".", "?")) else "."
        raise InputError(f"{origin}: {message}{ending}") from None
