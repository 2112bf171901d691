"""A validation as one self-contained HTML page, with its numbers in files beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ash3demu.emulators.scores import ALL, LEAST_HIT_RATE, MAPS, Validation, by_subset, score
from ash3demu.formats.files import together, write_text
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.table import write_table
from ash3demu.report import figures
from ash3demu.report.diagnostics import diagnostic_figures, probability_error_figures
from ash3demu.report.page import write_page

_ERRORS = {
    "EFC %": "efc",
    "RMSPE": "rmspe",
    "Mean sd": "mean_sd",
    "Ratio": "ratio",
    "Within 2x %": "within_2",
}
BY_SUBSET = {"Subset": "subset", "Runs": "runs", "Maximum": "max", **_ERRORS}
BY_METHOD = {"Method": "method", **_ERRORS, "Map error %": "map_error"}
BY_SIZE = {"Training runs": "runs", "RMSPE": "rmspe", "Ratio": "ratio", "EFC %": "efc"}
BY_THRESHOLD = {
    "Over, mm": "threshold_mm",
    "Values": "over",
    "False %": "false_alarms",
    "Missed %": "misses",
    "Phantom %": "phantoms",
    "Worst chance": "worst_probability_error",
    "EFC %": "efc",
}
_FORMATS = dict.fromkeys(["efc", "within_2", "false_alarms", "misses"], ".1f")
_FORMATS |= {"phantoms": ".2f", "worst_probability_error": "+.3f"}
_WORTHWHILE = 0.1  # the share by which doubling the runs must cut the error


def threshold_tables(validation: Validation) -> dict[str, list[list[str]]]:
    """The first method's rows of BY_THRESHOLD, under a title: for its maps, and for the sites."""
    tables: dict[str, list[list[str]]] = {}
    for row in validation.thresholds:
        if row["method"] == validation.method:
            places = "map cells" if row["where"] == MAPS else "sites"
            title = f"Thresholds at {places}: {validation.method}, {row['runs']:,} runs"
            tables.setdefault(title, []).append(table_row(row, BY_THRESHOLD))
    return tables


def conclusions(validation: Validation) -> list[str]:
    """Sentences on each method's intervals, the worst chance, more runs, and the grid's error."""
    curves = (f"{method}: {advice(curve)}" for method, curve in validation.learning.items())
    about_grid = validation.grid_error.lines() if validation.grid_error else []
    return [*verdicts(validation), _worst_chance(validation), *curves, *about_grid]


def verdicts(validation: Validation) -> list[str]:
    """Whether each method's intervals pass the rule of the Hunter subregion's assessment."""
    if not validation.held_out["simulated"].any():
        return ["No run left ash at any site, so the intervals can be judged only on the maps."]
    lines = []
    for row in validation.comparison:
        word, side = ("passes", "within") if row["adequate"] else ("FAILS", "below")
        line = (
            f"{row['method']} {word}: its 95% intervals hit {row['efc']:.1f}% of the time, "
            f"{side} the rule's 90 to 100%."
        )
        if validation.folds:
            failing = sum(rate < LEAST_HIT_RATE for rate in row["hit_rates"])
            line += f" Folds that fall short: {failing} of {len(row['hit_rates'])}."
        sites = validation.by_method[row["method"]].groupby("site", sort=False)
        short = [str(name) for name, runs in sites if score(runs)["efc"] < LEAST_HIT_RATE]
        if len(sites) > 1 and short:
            line += f" Sites that fall short: {', '.join(short)}."
        lines.append(line)
    return lines


def advice(curve: list[dict[str, Any]]) -> str:
    """Whether more runs would pay, by the power law through a learning curve's last three sizes."""
    runs, errors = (np.array([row[key] for row in curve[-3:]]) for key in ("runs", "rmspe"))
    if len(runs) < 2 or not errors.all():
        return "There are too few runs, or too little error, for a learning curve."
    gain = 1 - 2 ** np.polyfit(np.log(runs), np.log(errors), 1)[0]
    if gain < _WORTHWHILE:
        return "The error has nearly stopped falling, so more runs would gain little."
    return f"Each doubling of the runs has cut the error by about {gain:.0%}, so more should pay."


def as_json(validation: Validation) -> str:
    """All the scores and the verdicts, as JSON."""
    return json.dumps(validation.summary() | {"verdicts": verdicts(validation)}, indent=2)


def _worst_chance(validation: Validation) -> str:
    rows = [row for row in validation.thresholds if row["method"] == validation.method]
    row = max(rows, key=lambda row: abs(row["worst_probability_error"]))
    error, (east, north) = row["worst_probability_error"], row["worst_km"]
    if error == 0:
        return f"{validation.method} puts as many runs over each threshold as the simulator does."
    return (
        f"At worst, {validation.method}'s chance of over {row['threshold_mm']:g} mm is too "
        f"{'high' if error > 0 else 'low'} by {abs(error):.2f}, at {east:g} km east and "
        f"{north:g} km north. Each run counts for {1 / row['runs']:.2g}."
    )


def table_row(scores: dict[str, Any], columns: dict[str, str]) -> list[str]:
    """One row of scores as text, for the keys that `columns` has under its headings."""

    def shown(key: str) -> str:
        value = scores[key]
        if value is None or isinstance(value, str):
            return value or "-"
        return format(value, _FORMATS[key]) if key in _FORMATS else _round(value)

    return [shown(key) for key in columns.values()]


def _round(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report_outputs(page: Path) -> list[Output]:
    """The files of a report: its page, its scores and its held-out runs."""
    scores, runs = page.with_suffix(".json"), page.with_suffix(".csv")
    return [Output(page, Kind.OTHER), Output(scores, Kind.OTHER), Output(runs, Kind.TABLE)]


def write_report(validation: Validation, page: str | Path) -> None:
    """Write the page, and the scores (.json) and held-out runs (.csv) under the same name."""
    outputs = report_outputs(Path(page))
    with guard(*outputs, made_from=validation), together(outputs):
        _write_files(validation, Path(page))


def _write_files(validation: Validation, page: Path) -> None:
    summary = validation.summary()
    sites = []
    for number, (name, runs) in enumerate(validation.held_out.groupby("site", sort=False)):
        scores = [row for row in summary["scores"] if row["site"] == name]
        km = validation.sites[str(name)]
        drawn = _figures(runs, scores, float(np.hypot(*km))) if number < figures.SITES_DRAWN else []
        rows = [table_row(row, BY_SUBSET) for row in scores]
        sites.append({"name": name, "km": km, "rows": rows, "figures": drawn})
    write_page(
        page,
        "validation.html.j2",
        about=summary,
        sites=sites,
        by_subset=BY_SUBSET,
        by_method=BY_METHOD,
        methods=[table_row(row, BY_METHOD) for row in summary["comparison"]],
        by_threshold=BY_THRESHOLD,
        thresholds=threshold_tables(validation),
        chance_maps=list(probability_error_figures(validation)),
        drawn=figures.SITES_DRAWN,
        conclusions=conclusions(validation),
        diagnostics=list(diagnostic_figures(validation)),
    )
    write_text(page.with_suffix(".json"), as_json(validation) + "\n")
    write_table(page.with_suffix(".csv"), validation.held_out)


def _figures(
    runs: pd.DataFrame, scores: list[dict[str, Any]], distance_km: float
) -> list[tuple[str, Figure]]:
    subsets = dict(by_subset(runs))
    sizes = {f"{phi} phi": some for phi, some in runs.groupby("dominant_phi")}
    every_run = (
        "Every run, predicted by an emulator that had not seen it.",
        figures.held_out_runs({"All runs": runs}),
    )
    if not subsets:
        return [every_run]
    drawn = [
        every_run,
        (
            "The same for each subset. The vertical scales differ.",
            figures.held_out_runs(subsets) if len(subsets) > 1 else None,
        ),
        (
            "The scores of each subset. The dashed line is the coverage to aim for.",
            figures.scores_by_subset([row for row in scores if row["subset"] != ALL]),
        ),
        (
            "Thickness grows with volume, which is why thickness / volume is emulated.",
            figures.thickness_against_volume({"All runs": runs}),
        ),
        (
            "Thickness against the drift of the dominant size. The dashed line is the site's "
            "distance from the vent.",
            figures.against_distance(sizes, distance_km),
        ),
        (
            "How far the dominant size drifts. A peak at zero is calm runs.",
            figures.distance_histograms(sizes),
        ),
    ]
    return [(caption, figure) for caption, figure in drawn if figure]
