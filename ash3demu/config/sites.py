"""The sites of a config file, turned into km before the config is checked and stored."""

from pathlib import Path
from typing import Any

from ash3demu.config.completing import with_solver_defaults
from ash3demu.config.config import validate
from ash3demu.config.extent import GridSection
from ash3demu.config.sections import OwnSetup, Section, Vent
from ash3demu.errors import InputError
from ash3demu.formats.lent import named_table, table_file
from ash3demu.physics.grid import Grid

# An automatic map grows to hold its sites. One this far away may well be meant.
_REACH_CELLS, _GROWING_REACH_CELLS = 250, 100


class _Whereabouts(Section):
    grid: GridSection
    vent: Vent | None = None
    own_setup: OwnSetup | None = None


def _possible_map(where: _Whereabouts, tree: dict[str, Any]) -> Grid:
    """Where a site can be: the stated extent, or as far as an automatic one is likely to grow."""
    if where.own_setup:
        return where.own_setup.grid(where.grid.cell_km)
    needs_degrees = "weather" in tree or str(tree.get("source")).lower() == "umbrella"
    vent_cell = where.grid.vent_cell(where.vent, needs_degrees)
    reach = _GROWING_REACH_CELLS if vent_cell.growth else _REACH_CELLS
    return where.grid.stated_grid(vent_cell, True) or vent_cell.widened(reach)


def locate_sites(tree: dict[str, Any], path: Path) -> None:
    """Replace a config's table of sites, or their positions in any spelling, by km."""
    given = {k: v for k, v in with_solver_defaults(tree).items() if k in _Whereabouts.model_fields}
    where = validate(_Whereabouts, given, str(path))
    place = where.vent.place if where.vent else None
    sites = tree.get("sites")
    all_bare = isinstance(sites, dict) and all(isinstance(at, list) for at in sites.values())
    if all_bare and place is None:  # they can only be km, which spares the slow imports
        return
    from ash3demu.formats.places import read_sites
    from ash3demu.formats.sites import site_km

    if (table := named_table(sites, path)) is not None:
        with table_file(table, "sites") as file:
            tree["sites"] = read_sites(file, place)
    elif isinstance(sites, dict):
        try:
            grid = _possible_map(where, tree)
            tree["sites"] = {name: site_km(name, at, place, grid) for name, at in sites.items()}
        except (InputError, ValueError) as error:
            raise InputError(f"{path}: {str(error).removesuffix('.')}.") from None
