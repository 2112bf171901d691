"""A source of deposits, with the distribution of eruptions and winds to put through it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ash3demu.analysis.sources.base import DepositSource
from ash3demu.config.config import Config, Sites, SitesOrTable
from ash3demu.config.drawing import check_drawn_starts
from ash3demu.config.library import Library
from ash3demu.config.overrides import overridden
from ash3demu.config.rules import report_lumping, report_unerupted, scenario_problem
from ash3demu.config.starts import check_weather
from ash3demu.core.inputs import WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError, suggest
from ash3demu.formats.towns import towns_in_range
from ash3demu.formats.yaml_tree import read_yaml


@dataclass(frozen=True)
class Population:
    """`config` and `library` are drawn from, and may differ from the source's own."""

    source: DepositSource
    config: Config
    library: Library

    @classmethod
    def of(
        cls, source: DepositSource, inputs: str | Path | None, sites: SitesOrTable | None
    ) -> Self:
        """The study's own distributions with any changes from a file, and any further sites."""
        own = cls.own(source, sites)
        if inputs is not None:
            own = own.changed(read_yaml(Path(inputs)), Path(inputs))
        return own.with_weather_known()

    @classmethod
    def own(cls, source: DepositSource, sites: SitesOrTable | None = None) -> Self:
        """The study's own distributions, with any further sites."""
        try:
            added = source.config.new_sites(sites, source.sites)
        except InputError:  # an automatic map may grow, but its own is the first to read km by
            added = source.config.new_sites(sites, source.sites, source.site_area)
        if added:
            if source.why_no_maps:
                raise InputError(f"There can be no new sites. {source.why_no_maps}")
            source = source.only_at({**source.sites, **added})
        return cls(source, source.config, source.library)

    def seeded(self, seed: int | None) -> Self:
        """The same with another seed, if one is given, for its scenarios and any particles."""
        config, source = self.config.changed(seed=seed), self.source
        if source.simulates:
            source = replace(source, config=source.config.changed(seed=seed))
        return replace(self, source=source, config=config)

    def without_placeholder(self) -> Self:
        """The same without the site `vent`, if that stood in for sites that are now given."""
        if self.sites.get("vent") != (0, 0) or len(self.sites) == 1:
            return self
        return self.at({name: at for name, at in self.sites.items() if name != "vent"})

    def with_weather_known(self) -> Self:
        """Itself, unless it would need weather files that it was not told of."""
        if self.config.weather and self.library.spans_h is None and not self.source.own_scenarios:
            raise InputError(
                "An emulator's file holds no weather. Give its study instead, or name the files "
                "under `weather` in --inputs."
            )
        return self

    def changed(self, tree: Any, path: Path) -> Self:
        """The same, with the changes in these keys of a file of inputs."""
        if tree == {}:
            return self
        if self.source.own_scenarios is not None:
            raise InputError("Stored runs cannot follow --inputs. Leave out one of the two.")
        config, library = overridden(self.config, self.library, tree, path)
        return type(self)(self.source.following(config, library), config, library).at(self.sites)

    @property
    def sites(self) -> Sites:
        """The source's."""
        return self.source.sites

    def at(self, sites: Sites) -> Self:
        """The same at just these sites. A simulator's automatic map grows to hold them."""
        source = self.source.only_at(sites)
        return replace(
            self, source=source, config=source.config if source.simulates else self.config
        )

    def with_towns(self, most: int = 20) -> Self:
        """The same or, if no sites were given, at the towns on the study's map."""
        source, place = self.source, self.config.place
        if source.sites != {"vent": (0, 0)} or source.why_no_maps or not place:
            return self
        towns = towns_in_range(source.config.map_grid, place, most)
        return replace(self, source=source.with_sites(towns or source.sites))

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

    def admit(self, scenarios: Scenarios, allow_extrapolation: bool, noted: bool = False) -> int:
        """Refuse drawn scenarios that are impossible or untrusted, and count those extrapolated.

        It warns of ash that never erupts, unless that is `noted` in the result.
        """
        if problem := scenario_problem(scenarios, self.config):
            raise InputError(f"A drawn scenario's {problem.name}: {problem.message}.")
        report_lumping(scenarios, self.config.bins)
        if not noted:
            report_unerupted(scenarios, self.config)
        if record := self.library.weather:
            check_drawn_starts(self.config, record, scenarios)
            tallest = int(scenarios["height_km"].argmax())
            check_weather(self.config, record, scenarios.take(slice(tallest, tallest + 1)))
        return self.source.admit(scenarios, allow_extrapolation)
