"""Reads a file of inputs, which may hold classes of eruptions with their annual rates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.choosing import open_source
from ash3demu.arrays import Floats
from ash3demu.config.config import Config, validate
from ash3demu.config.objects import as_if_read
from ash3demu.config.sections import Section, one_or_more
from ash3demu.errors import InputError
from ash3demu.formats.yaml_tree import read_yaml

MAX_CLASSES = 50
SEASONS: dict[str, tuple[int, ...]] = {
    "Dec-Feb": (12, 1, 2),
    "Mar-May": (3, 4, 5),
    "Jun-Aug": (6, 7, 8),
    "Sep-Nov": (9, 10, 11),
}
_Months = Annotated[
    tuple[Annotated[int, Field(ge=1, le=12)], ...], one_or_more, Field(min_length=1)
]


class _Outline(Section):
    classes: dict[str, dict[str, Any]] | None = Field(None, min_length=1, max_length=MAX_CLASSES)
    seasons: dict[str, _Months] = Field(SEASONS, max_length=24)


class _Class(Section):
    rate_per_year: float = Field(gt=0, le=1e4)
    source_file: str | None = None


class EruptionClass(NamedTuple):
    """One kind of eruption, at the sites that all share."""

    name: str
    rate_per_year: float
    population: Population


class Inputs(NamedTuple):
    """What a file of inputs asks for."""

    population: Population  # without any class's own changes
    classes: list[EruptionClass]
    seasons: Mapping[str, tuple[int, ...]]


def read_inputs(
    population: Population, given: Mapping[str, Any] | str | Path | None, using: str | None
) -> Inputs:
    """Keys beside `classes` hold for every class, unless it has its own."""
    if given is None:
        return Inputs(population.with_towns(), [], SEASONS)
    path = Path("inputs" if isinstance(given, Mapping) else given)
    tree = as_if_read(given) if isinstance(given, Mapping) else read_yaml(path)
    if not isinstance(tree, dict):
        raise InputError(f"{path} must have the keys of a config, such as `inputs`.")
    outline = validate(_Outline, _taken(tree, _Outline), str(path))
    main, classes = population.changed(tree, path).with_towns(), []
    for name, keys in (outline.classes or {}).items():
        try:
            own = validate(_Class, _taken(keys, _Class), str(path))
            if "vent" in keys:
                raise InputError("Another `vent` needs a config of its own, as `source_file`.")
            one = main
            if own.source_file:
                source = open_source(path.parent / own.source_file, using, prefer_exact=True)
                one = Population.own(source).changed(tree, path)
            one = _at_sites_of(main, one.changed(keys, path))
        except InputError as error:
            raise InputError(f"In the class '{name}': {error}") from None
        classes.append(EruptionClass(name, own.rate_per_year, one))
    return Inputs(main, classes, outline.seasons)


def _taken(tree: dict[str, Any], section: type[Section]) -> dict[str, Any]:
    return {key: tree.pop(key) for key in section.model_fields if key in tree}


def _at_sites_of(main: Population, other: Population) -> Population:
    points_km = moved(np.array(list(main.source.sites.values())), main.config, other.config)
    sites = {
        name: (x, y) for name, (x, y) in zip(main.source.sites, points_km.tolist(), strict=True)
    }
    return other.at(sites)


def moved(points_km: Floats, origin: Config, other: Config) -> Floats:
    """Rows of km east and north of one config's vent, as the same from another's."""
    here, there = origin.place, other.place
    if here == there:
        return points_km
    if not (here and there):
        raise InputError("Only one of two configs gives its vent's position. Give it in both.")
    return there.to_km(*here.to_degrees(points_km).T)
