"""What `simulate` prints of its Dataset."""

from typing import TYPE_CHECKING

from ash3demu.engine.results import BUDGET
from ash3demu.formats.numerals import two_figures

if TYPE_CHECKING:
    import xarray as xr

HEADINGS = ("Site", "Thickness, mm", "Load, kg/m2", "Arrival, h", "End, h")
_COLUMNS = ("site_thickness", "site_load", "site_arrival_h", "site_end_h")


def title(found: "xr.Dataset") -> str:
    """Of the table of sites."""
    runs = found.sizes["run"]
    return "Ash fall at the sites" if runs == 1 else f"The median of {runs:,} eruptions"


def site_rows(found: "xr.Dataset") -> list[list[str]]:
    """Each site as text under HEADINGS, from the thickest. Times are of the runs that reach it."""
    table = found[list(_COLUMNS)].to_dataframe().groupby("site").median()
    table = table.sort_values(_COLUMNS[0], ascending=False, kind="stable").round(3)
    return [
        [str(site), *(two_figures(value) if value >= 0 else "-" for value in values)]
        for site, *values in table.itertuples()
    ]


def budget(found: "xr.Dataset") -> str:
    """Where the mass went, on average."""
    means = {meaning: float(found[name].mean()) for name, meaning in BUDGET.items()}
    parts = [f"{mean:.1%} {meaning}" for meaning, mean in means.items() if mean >= 0.0005]
    return f"Of the mass, {'; '.join(parts)}."
