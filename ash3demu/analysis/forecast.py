"""One coming eruption under the latest weather: who gets ash, how much, and when."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ash3demu.analysis.assessment import Hazard
from ash3demu.analysis.classes import Inputs
from ash3demu.analysis.counting import Progress
from ash3demu.analysis.draws import Draws, OverMembers
from ash3demu.analysis.forecast_weather import Files, Outlook, outlook
from ash3demu.analysis.hazard import THRESHOLDS, asking, assess
from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.choosing import simulated
from ash3demu.arrays import Floats
from ash3demu.config.config import Config, SitesOrTable
from ash3demu.config.drawing import scenarios_at, varied_inputs
from ash3demu.config.loading import ConfigSource
from ash3demu.core.gridded import date_labels
from ash3demu.core.inputs import WIND_CHANGES
from ash3demu.core.scenarios import Scenarios
from ash3demu.formats.guard import noting_inputs
from ash3demu.study.execution.workers import workers_for

if TYPE_CHECKING:
    import xarray as xr

# Root-mean-square vector errors of the wind, in m/s. docs/forecast.md gives their sources.
FORECAST_ERROR_MS, SOUNDING_ERROR_MS = 2.85, 6.3
_MOST_SPEED_ERROR, _WITHIN_SDS = 0.5, 3.0
_TOWNS_TRIED, _MAIN_TOWNS, _AT_RISK = 80, 12, 0.01


@dataclass(frozen=True)
class Forecast:
    """The chances for one eruption, with when it starts and where its weather came from."""

    hazard: Hazard
    start_h: float | None  # since 1970. An undated sounding needs no start
    weather: str
    volume_km3: tuple[float, float]  # the least and the most that were drawn

    def __repr__(self) -> str:
        return f"<Forecast from {self.utc(0) or 'any time'}, under {self.weather}: {self.hazard!r}>"

    @property
    def towns(self) -> pd.DataFrame:
        """Each site's chance of ash, its thickness and its arrival."""
        return self.hazard.towns

    def to_xarray(self) -> "xr.Dataset":
        """Its maps with their units and coordinates, as in hazard.nc."""
        return self.hazard.to_xarray().assign_attrs(start_utc=self.utc(0), weather=self.weather)

    def utc(self, hours: float) -> str:
        """The date and time so many hours after the start, or nothing if either is unknown."""
        if self.start_h is None or np.isnan(hours):
            return ""
        return str(date_labels(self.start_h + hours)).replace("T", " ")


@noting_inputs
def forecast(
    config: ConfigSource,
    scenarios: int = 200,
    *,
    weather: Files = None,
    winds: Files = None,
    format: str | None = None,
    start: str | None = None,
    seed: int | None = None,
    sites: SitesOrTable | None = None,
    quantity: str = "thickness",
    thresholds: Iterable[float] = THRESHOLDS,
    using: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Simulate eruptions from the config's ranges, under gridded `weather` or a sounding.

    Either replaces the config's own wind. `start` is in UTC. The wind is varied by the members of
    an ensemble, by the config's `wind_turn_deg` and `wind_factor`, or else by a usual error.
    """
    question = asking(scenarios, quantity, thresholds, progress)._replace(map_times=True)
    ahead = outlook(config, weather, winds, format, start, using)
    changed, about_wind = _with_wind_error(ahead)
    source = simulated(changed.changed(seed=seed), ahead.members[0])
    given = Population.of(source, None, sites)
    if len(source.sites) == 1:
        given = given.without_placeholder()
    population = given.with_towns(_TOWNS_TRIED)
    with workers_for(changed, jobs, scheduler, None) as workers:
        population = replace(population, source=replace(population.source, workers=workers))
        draws = Draws(population, scenarios)
        if (members := len(ahead.members)) > 1:
            draws = OverMembers(
                population, members * -(-scenarios // members), members=ahead.members
            )
        found = assess(Inputs(population, [], {}), [draws], question)
    if population.sites != given.sites:  # of many towns, keep those at risk and the main ones
        main = found.towns["site"].isin(list(given.with_towns(_MAIN_TOWNS).sites))
        found = found.only_at((main | (found.towns["probability"] >= _AT_RISK)).to_numpy())
    notes = [*found.notes, about_wind]
    if not found.any_aloft:
        notes.append("No ash is still aloft over the map when the forecast ends.")
    volumes = draws.sample["volume_km3"].min(), draws.sample["volume_km3"].max()
    result = Forecast(replace(found, notes=notes), ahead.start_h, ahead.source, volumes)
    for name in [name for name in found.towns.columns if name.startswith("arrival")]:
        found.towns[name.removesuffix("h") + "utc"] = list(map(result.utc, found.towns[name]))
    return result


def _with_wind_error(ahead: Outlook) -> tuple[Config, str]:
    """An error of the wind's vector, as a turn and a factor for the column's mean speed."""
    config, library = ahead.config, ahead.members[0]
    if (several := max(len(ahead.members), len(library.drawn))) > 1:
        return config, f"The wind varies between {several} members of an ensemble, or profiles."
    if all(name in config.inputs for name in WIND_CHANGES):
        return config, "The wind varies as the config says."
    middle = np.full((1, len(varied_inputs(config, library))), 0.5)
    speed_ms = float(np.hypot(*_column_wind_ms(scenarios_at(config, library, middle))).mean())
    error_ms = FORECAST_ERROR_MS if config.weather else SOUNDING_ERROR_MS
    each_way = error_ms / np.sqrt(2)
    turn = round(float(np.degrees(np.arctan2(each_way, speed_ms))), 1)
    factor = round(float(each_way / max(speed_ms, each_way / _MOST_SPEED_ERROR)), 3)
    within = _WITHIN_SDS * np.array([-1, 1])
    usual: dict[str, Any] = {
        "wind_turn_deg": {"normal": [0, turn], "within": (within * turn).clip(-180, 180).tolist()},
        "wind_factor": {
            "normal": [1, factor],
            "within": (1 + (within * factor).clip(-0.9, 0.9)).tolist(),
        },
    }
    about = {
        "wind_turn_deg": f"turned with an sd of {turn:.0f}°",
        "wind_factor": f"scaled with an sd of {factor:.0%}",
    }
    done = " and ".join(words for name, words in about.items() if name not in config.inputs)
    note = f"The wind is {done}, for an error of {error_ms:g} m/s in a wind of {speed_ms:.0f} m/s."
    return config.changed(inputs=usual | config.model_dump()["inputs"]), note


def _column_wind_ms(scenarios: Scenarios) -> Floats:
    """The wind over the vent at the start, up to the first's height: (u and v, scenario, level)."""
    above_ground_km = np.linspace(0.1, 0.9, 9) * scenarios.rise_km[0]
    if not scenarios.gridded:
        return np.array(scenarios.weather_at(above_ground_km)[:2])
    height_km = above_ground_km + scenarios.ground_km
    each = [scenarios.weather_of(row).at(height_km)[:2] for row in range(len(scenarios))]
    return np.array(each).swapaxes(0, 1)
