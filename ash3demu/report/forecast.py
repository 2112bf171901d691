"""A forecast's files: those of a hazard assessment, with arrival times and a page of its own."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.analysis.counting import ASH_MM
from ash3demu.analysis.forecast import Forecast
from ash3demu.formats.files import together
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.report.hazard import hazard_outputs, percent, rounded, sorted_notes, write_data
from ash3demu.report.hazard_figures import Captioned, curves_figure, maps_figure
from ash3demu.report.hazard_layers import Layer, layers
from ash3demu.report.legends import arrival_legend
from ash3demu.report.page import population_facts, write_page

HEADINGS = ("Site", "Chance", "Likely mm", "Range, mm", "Arrival", "Range")
IF_IT_ERUPTS = "This is what would happen if it erupts so. It does not say that it will."
_NAMED, _WORTH_NAMING = 3, 0.1
_SOME_CHANCE = 0.05  # of ash, below which too few scenarios arrive to map their times
_NEAR_KM = 25.0
_AMOUNT_UNITS = {"volume_km3": "km³ of magma", "mass_kg": "kg"}


def forecast_outputs(folder: Path) -> list[Output]:
    """Every file that a forecast may write in this folder."""
    return hazard_outputs(folder, Kind.FORECAST_PAGE)


def write_forecast(forecast: Forecast, folder: str | Path) -> list[Path]:
    """Write the files, and return them. Others from an earlier forecast there are removed."""
    folder, hazard, about = Path(folder), forecast.hazard, assumptions(forecast)
    outputs = forecast_outputs(folder)
    with guard(*outputs, folder=folder, made_from=forecast), together(outputs) as written:
        write_data(hazard, folder, "ash-fall forecast", " ".join([*about, IF_IT_ERUPTS]))
        write_page(
            folder / "report.html",
            "forecast.html.j2",
            **population_facts(hazard.population) | {"conditional": IF_IT_ERUPTS},
            **sorted_notes(hazard.notes[1:]),
            hazard=hazard,
            about=about,
            answer=list(answer(forecast)),
            headings=HEADINGS,
            key=table_key(forecast),
            rows=town_rows(forecast),
            drawn=list(_figures(forecast, "\n".join(about))),
        )
    return written


def assumptions(forecast: Forecast) -> list[str]:
    """A line each for the eruption, the weather and the valid times."""
    config = forecast.hazard.population.config

    def span(name: str, scale: float = 1.0) -> str:
        ends = config.inputs[name].low, config.inputs[name].high
        return " to ".join(dict.fromkeys(f"{scale * end:.3g}" for end in ends))

    if config.pulses:
        table = config.pulses.table
        amount = f"{span('volume_factor', table.amount.sum())} {_AMOUNT_UNITS[table.amount_name]}"
        height = span("height_factor", table.height_km.max())
        lasting = f"in {len(table.start_h)} pulses over {table.end_h:g} h"
    else:
        drawn = " to ".join(dict.fromkeys(f"{end:.2g}" for end in forecast.volume_km3))
        stated = (f"{span(n)} {unit}" for n, unit in _AMOUNT_UNITS.items() if n in config.inputs)
        amount, height = next(stated, f"{drawn} km³ of magma"), span("height_km")
        lasting = f"for {span('duration_h')} h"
    valid = f"for the first {config.follow_h:g} h. The start was not stated"
    if forecast.start_h is not None:
        valid = f"from the start at {forecast.utc(0)} to {forecast.utc(config.follow_h or 0)} UTC"
    return [
        f"{config.name}. Assumed eruption: a column {height} km above sea level {lasting}, "
        f"with {amount}.",
        f"Weather: {forecast.weather}.",
        f"Valid {valid}.",
    ]


def _likeliest(forecast: Forecast) -> list[dict[Any, Any]]:
    order = ["probability", "thickness_p50_mm"]
    return forecast.hazard.towns.sort_values(order, ascending=False, kind="stable").to_dict(
        "records"
    )


def _when(forecast: Forecast, hours: float) -> str:
    if forecast.start_h is None:
        return f"{rounded(hours)} h"
    day, time = forecast.utc(hours).split()
    days = (date.fromisoformat(day) - date.fromisoformat(forecast.utc(0)[:10])).days
    return time if not days else f"{time}+{days}d"


def _arrival(forecast: Forecast, town: dict[Any, Any]) -> list[str]:
    if np.isnan(town["arrival_p50_h"]):
        return ["-", "-"]
    early, likely, late = (_when(forecast, town[f"arrival_p{p}_h"]) for p in (10, 50, 90))
    return [likely, f"{early} to {late}"]


def _mm(thickness: float) -> str:
    return rounded(thickness) if thickness >= 0.01 else "0"


def table_key(forecast: Forecast) -> str:
    """What the columns of `town_rows` mean."""
    times = "in UTC, where +1d is the next day" if forecast.utc(0) else "in hours from the start"
    return (
        f"The chance is of over {ASH_MM:g} mm. Ranges are from the 10th to the 90th percentile. "
        f"Arrival is of the first 0.01 mm, among the scenarios that bring so much, {times}."
    )


def town_rows(forecast: Forecast) -> list[list[str]]:
    """Each site as text under HEADINGS, from the likeliest to get ash."""
    return [
        [
            town["site"],
            percent(town["probability"]) if town["probability"] >= 0.01 else "under 1%",
            _mm(town["thickness_p50_mm"]),
            f"{_mm(town['thickness_p10_mm'])} to {_mm(town['thickness_p90_mm'])}",
            *_arrival(forecast, town),
        ]
        for town in _likeliest(forecast)
    ]


def answer(forecast: Forecast) -> Iterator[str]:
    """Who gets ash, and when."""
    likely = [town for town in _likeliest(forecast) if town["probability"] >= _WORTH_NAMING]
    if not likely:
        yield (
            f"No site has a {_WORTH_NAMING:.0%} chance of over {ASH_MM:g} mm of ash within the "
            "forecast's time. The maps show where it falls."
        )
    for town in likely[:_NAMED]:
        hours = town["arrival_p50_h"]
        when = (
            f"{forecast.utc(hours)} UTC"
            if forecast.utc(0)
            else f"{rounded(hours)} h after the start"
        )
        yield (
            f"{town['site']}: {percent(town['probability'])} chance of ash, from about "
            f"{when}, with a 10% chance of over "
            f"{_mm(town['thickness_p90_mm'])} mm."
        )
    if len(likely) > _NAMED:
        yield f"{len(likely) - _NAMED} more site(s) have a chance of {_WORTH_NAMING:.0%} or more."


def _figures(forecast: Forecast, about: str) -> Iterator[Captioned]:
    hazard = forecast.hazard
    if hazard.maps and hazard.maps.arrival_h is not None:
        drawn, nearest = (
            layers(hazard, hazard.maps),
            abs(np.log(hazard.thresholds / ASH_MM)).argmin(),
        )
        over = list(drawn["exceedance"].fields)[nearest]
        yield (
            f"The chance of ash: {over}. The triangle is the vent, and dots are sites.",
            maps_figure(hazard, drawn["exceedance"], about, over),
        )
        high, _, likely, *_ = drawn["isomass"].fields.values()
        amounts = {"likely: exceeded in 50%": likely, "high: exceeded in 10%": high}
        by_chance = drawn["isomass"]._replace(fields=amounts)
        yield (
            f"The likely and the high {hazard.quantity}. No one eruption leaves all of either.",
            maps_figure(hazard, by_chance, about, *amounts),
        )
        if hazard.maps.grid.growth:
            yield (
                "The same near the vent, where roofs are most at risk.",
                maps_figure(hazard, by_chance, about, *amounts, within_km=_NEAR_KM),
            )
        reached = hazard.maps.exceedance[0, 0] >= _SOME_CHANCE
        early, usual, _ = np.where(reached, hazard.maps.arrival_h, np.nan)
        times = {"early: 10% arrive sooner": early, "likely: half arrive sooner": usual}
        yield (
            f"Hours from the start until the first 0.01 mm, where the chance of over "
            f"{hazard.thresholds[0]:g} {hazard.unit} is at least {_SOME_CHANCE:.0%}.",
            maps_figure(hazard, Layer(times, arrival_legend(early, usual)), about, *times),
        )
    yield curves_figure(hazard, about)
