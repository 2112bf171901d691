"""An assessment's maps as an xarray Dataset, which is also what hazard.nc holds."""

from typing import TYPE_CHECKING

from ash3demu.analysis.hazard_maps import ISOMASS, PERCENTILES, HazardMaps
from ash3demu.formats.maps import map_dataset, variable
from ash3demu.formats.units import CF_UNITS

if TYPE_CHECKING:
    import xarray as xr

    from ash3demu.analysis.assessment import Hazard


def hazard_dataset(hazard: "Hazard", maps: HazardMaps) -> "xr.Dataset":
    """All of its maps, with their units and coordinates."""
    config, units = hazard.population.config, CF_UNITS[hazard.quantity]
    exceeded = f"{hazard.quantity} that is exceeded"
    variables = {
        "threshold": variable("threshold", hazard.thresholds, units, hazard.quantity),
        "probability": variable("probability", ISOMASS, "1", "probability of exceedance"),
        "isomass": variable(
            "probability y x", maps.isomass, units, f"{exceeded} with the probability"
        ),
    }
    for end, values in zip(("", "_lower", "_upper"), maps.exceedance, strict=True):
        meaning = "probability that one eruption exceeds the threshold"
        if end:
            meaning += f", by the {end[1:]} bounds of any emulator's intervals"
        variables[f"exceedance{end}"] = variable("threshold y x", values, "1", meaning)
    if (annual := hazard.annual) and maps.returning is not None:
        for name, years in (("annual_probability", 1.0), ("probability_in_years", annual.years)):
            meaning = f"probability of exceeding the threshold within {years:g} year(s)"
            chance = annual.chance(maps.exceedance[0], years)
            variables[name] = variable("threshold y x", chance, "1", meaning)
        periods = annual.return_periods_yr
        variables["return_period_yr"] = variable(
            "return_period_yr", periods, "year", "return period"
        )
        meaning = f"{exceeded} once in the return period, on average"
        variables["return_level"] = variable("return_period_yr y x", maps.returning, units, meaning)
    if maps.arrival_h is not None:
        variables["percentile"] = variable("percentile", 100 * PERCENTILES, "%", "percentile")
        meaning = "time from the start until 0.01 mm, among the scenarios that leave so much"
        variables["arrival_h"] = variable("percentile y x", maps.arrival_h, "h", meaning)
    attributes = {
        "source": " ".join(hazard.notes),
        "scenarios": hazard.scenarios,
        "runs": hazard.scenarios,
        "extrapolated_scenarios": hazard.extrapolated,
    }
    return map_dataset(maps.grid, config.place, variables, **attributes)
