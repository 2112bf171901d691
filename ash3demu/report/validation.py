"""A validation as one self-contained HTML page, with its numbers in files beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ash3demu.emulators.learning import advice
from ash3demu.emulators.scores import ALL, MAPS, Validation, by_subset
from ash3demu.formats.files import write_text
from ash3demu.formats.table import write_table
from ash3demu.report import figures
from ash3demu.report.diagnostics import diagnostic_figures, probability_error_figures
from ash3demu.report.page import write_page

_SCORES = {
    "Runs": "runs",
    "Maximum": "max",
    "EFC %": "efc",
    "RMSPE": "rmspe",
    "Mean sd": "mean_sd",
    "Ratio": "ratio",
    "Within 2x %": "within_2",
}
BY_SUBSET = {"Subset": "subset", **_SCORES}
BY_METHOD = {"Method": "method", **dict(list(_SCORES.items())[2:]), "Map error %": "map_error"}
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
    curves = (f"{method}: {advice(curve)}" for method, curve in validation.learning.items())
    return [*validation.verdicts(), _worst_chance(validation), *curves]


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


def table_row(score: dict[str, Any], columns: dict[str, str]) -> list[str]:
    def shown(key: str) -> str:
        value = score[key]
        if value is None or isinstance(value, str):
            return value or "-"
        return format(value, _FORMATS[key]) if key in _FORMATS else _round(value)

    return [shown(key) for key in columns.values()]


def _round(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report_files(page: Path) -> tuple[Path, Path, Path]:
    return page, page.with_suffix(".json"), page.with_suffix(".csv")


def write_report(validation: Validation, page: str | Path) -> None:
    """Write the page, and the scores (.json) and held-out runs (.csv) under the same name."""
    page, scores_file, runs_file = report_files(Path(page))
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
    write_text(scores_file, json.dumps(summary, indent=2) + "\n")
    write_table(runs_file, validation.held_out)


def _figures(
    runs: pd.DataFrame, scores: list[dict[str, Any]], distance_km: float
) -> list[tuple[str, Figure]]:
    subsets = dict(by_subset(runs))
    sizes = {f"{phi} phi": some for phi, some in runs.groupby("dominant_phi")}
    drawn = [
        (
            "Every run, predicted by an emulator that had not seen it.",
            figures.held_out_runs({"All runs": runs}),
        ),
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
