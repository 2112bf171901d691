"""A hazard assessment's files: tables, maps for a GIS, and a page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ash3demu.analysis.assessment import Annual, Hazard
from ash3demu.analysis.checkpoint import forget_progress
from ash3demu.analysis.hazard_maps import ISOMASS
from ash3demu.analysis.sources.shortfall import Caution
from ash3demu.arrays import Floats
from ash3demu.formats.files import together
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import write_map_file
from ash3demu.formats.numerals import two_figures
from ash3demu.formats.table import write_table
from ash3demu.physics.arrival import ARRIVED_MM
from ash3demu.report.hazard_figures import hazard_figures
from ash3demu.report.hazard_layers import GIS_FILES, write_gis
from ash3demu.report.page import CONDITIONAL, population_facts, write_page

_TABLES = ("curves", "towns", "classes", "seasons")


def hazard_outputs(folder: Path, page: Kind = Kind.HAZARD_PAGE) -> list[Output]:
    """Every file that an assessment may write in this folder."""
    return [
        *(Output(folder / f"{name}.csv", Kind.TABLE) for name in _TABLES),
        Output(folder / "hazard.nc", Kind.MAP),
        *(Output(folder / name, Kind.OTHER) for name in GIS_FILES),
        Output(folder / "report.html", page),
    ]


def meaning(hazard: Hazard) -> str:
    """What its probabilities are for."""
    if not (annual := hazard.annual):
        return CONDITIONAL
    rates = ", ".join(f"{one.name} {one.rate_per_year:g}" for one in annual.classes)
    return f"For these classes of eruption, at these rates a year: {rates}."


def write_hazard(hazard: Hazard, folder: str | Path) -> list[Path]:
    """Write the files, and return them. Others from an earlier assessment there are removed."""
    folder = Path(folder)
    outputs, annual, about = hazard_outputs(folder), hazard.annual, meaning(hazard)
    with guard(*outputs, folder=folder, made_from=hazard), together(outputs) as written:
        write_data(hazard, folder, "ash-fall hazard", about)
        stamp = f"{hazard.population.config.name}: {hazard.scenarios:,} scenarios. {about}"
        write_page(
            folder / "report.html",
            "hazard.html.j2",
            **population_facts(hazard.population),
            **sorted_notes(hazard.notes if annual else hazard.notes[1:]),
            hazard=hazard,
            meaning=about,
            answer=list(_answer(hazard)),
            tables=list(_tables(hazard)),
            classes=[(one, population_facts(one.population)) for one in annual.classes]
            if annual
            else [],
            drawn=list(hazard_figures(hazard, stamp)),
        )
    forget_progress(folder)
    return written


def write_data(hazard: Hazard, folder: Path, title: str, about: str) -> None:
    """All of its files but the page."""
    shares = hazard.annual.shares if hazard.annual else None
    for name, table in zip(
        _TABLES, (hazard.curves, hazard.towns, shares, hazard.seasons), strict=True
    ):
        if table is not None:
            write_table(folder / f"{name}.csv", table)
    if hazard.maps:
        titles = {"title": f"{hazard.population.config.name}: {title}", "comment": about}
        write_map_file(folder / "hazard.nc", hazard.to_xarray().assign_attrs(titles))
        write_gis(hazard, hazard.maps, folder, about)


def sorted_notes(notes: Sequence[str]) -> dict[str, list[str]]:
    """As a page's variables."""
    cautions = [str(note) for note in notes if isinstance(note, Caution)]
    return {"cautions": cautions, "notes": [note for note in notes if note not in cautions]}


def rounded(value: float) -> str:
    """To two figures, or a dash for no value."""
    return two_figures(value) if np.isfinite(value) else "-"


def percent(share: float) -> str:
    """To two figures, but never rounded up to certainty."""
    return "over 99%" if share > 0.99 else f"{rounded(100 * share)}%"


def _usual_thresholds(hazard: Hazard) -> list[int]:
    """Those nearest to 1, 10 and 100."""
    apart = abs(np.log10(hazard.thresholds)[:, None] - (0, 1, 2))
    return sorted(set(apart.argmin(axis=0).tolist()))


def _by_threshold(hazard: Hazard, column: str) -> Floats:
    return np.asarray(hazard.curves[column].to_numpy().reshape(-1, len(hazard.thresholds)).T)


def _answer(hazard: Hazard) -> Iterator[str]:
    """The site most at risk, at the usual thresholds."""
    chances, sites = _by_threshold(hazard, "probability"), list(hazard.population.source.sites)
    if not (annual := hazard.annual):
        yield "Suppose that it erupts."
    for i in _usual_thresholds(hazard):
        over, worst = f"over {hazard.thresholds[i]:g} {hazard.unit}", chances[i].argmax()
        if not (chance := chances[i, worst]):
            yield f"No scenario left {over} at any site."
            return
        if annual:
            within = percent(float(annual.chance(chance, annual.years)))
            yield (
                f"Ash of {over} falls most often on {sites[worst]}: about once in "
                f"{rounded(1 / (annual.rate_per_year * chance))} years, with a chance of {within} "
                f"within {annual.years:,g} years."
            )
        else:
            yield f"The chance of {over} is highest at {sites[worst]}: {100 * chance:.3g}%."


Table = tuple[str, list[str], list[list[str]]]


def _tables(hazard: Hazard) -> Iterator[Table]:
    def table(title: str, columns: dict[str, list[str]]) -> Table:
        rows = zip(hazard.population.source.sites, *columns.values(), strict=True)
        return title, ["Site", *columns], list(map(list, rows))

    def amounts(headings: list[str], values: Floats) -> dict[str, list[str]]:
        values = np.where(values < 0.1 * min(hazard.thresholds[0], ARRIVED_MM), 0, values)
        return {name: list(map(rounded, row)) for name, row in zip(headings, values, strict=True)}

    exceeded = f"The {hazard.quantity} in {hazard.unit} that is exceeded"
    if not (annual := hazard.annual):
        headings = [f"{share:.0%}" for share in ISOMASS]
        yield table(f"{exceeded} with each probability", amounts(headings, hazard.at_sites))
        return
    for i in _usual_thresholds(hazard):
        if _by_threshold(hazard, "probability")[i].any():
            yield table(
                f"Over {hazard.thresholds[i]:g} {hazard.unit}", _how_often(hazard, annual, i)
            )
    headings = [f"{years:,g} years" for years in annual.return_periods_yr]
    yield table(f"{exceeded} once in", amounts(headings, annual.at_sites))


def _how_often(hazard: Hazard, annual: Annual, threshold: int) -> dict[str, list[str]]:
    p, low, high = (
        _by_threshold(hazard, end)[threshold] for end in ("probability", "lower", "upper")
    )
    with np.errstate(divide="ignore"):
        years, longest, shortest = 1 / (annual.rate_per_year * np.array([p, low, high]))
    shares = (
        annual.shares["share"].to_numpy().reshape(len(p), -1, len(annual.classes))[:, threshold]
    )
    return {
        "Once in, years": list(map(rounded, years)),
        "95% band": [
            f"{rounded(a)} to {rounded(b)}" if b < np.inf else f"over {rounded(a)}"
            for a, b in zip(shortest, longest, strict=True)
        ],
        f"Within {annual.years:,g} years": [
            percent(chance) if chance else "-" for chance in annual.chance(p, annual.years)
        ],
        "Mostly from": [
            f"{annual.classes[row.argmax()].name} ({row.max():.0%})" if row.max() > 0 else "-"
            for row in shares
        ],
    }
