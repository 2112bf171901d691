"""The `validate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ash3demu.cli import common
from ash3demu.cli.common import PATH
from ash3demu.cli.progress import progress_display, stop_on_signals
from ash3demu.errors import InputError

if TYPE_CHECKING:
    from ash3demu.emulators.scores import Validation

_FOR_FRESH = {"emulator", "jobs", "simulator", "ash3d"}


@click.command()
@common.study_argument
@click.option(
    "--method",
    multiple=True,
    metavar="M,...",
    help="Those to compare; the first is shown in full. Default: physics,advected,raw.",
)
@common.emulator_options
@click.option("--folds", type=int, help="Default: 5.")
@click.option("--seed", type=int, help="Of the folds or fresh runs. Default: the config's.")
@click.option("--folds-from", type=PATH, help="A table with a column `fold` and a row per run.")
@click.option(
    "--learning-curve", is_flag=True, default=None, help="Show the error against the runs used."
)
@click.option("--fresh", type=int, metavar="N", help="Score the stored emulator on N new runs.")
@click.option("--emulator", type=PATH, help="For --fresh. Default: the study's own.")
@common.simulator_options
@click.option("-o", "--output", type=PATH, help="Default: validation.html in the study.")
@common.json_option
def validate(
    study: Path, output: Path | None, as_json: bool, fresh: int | None, **options: Any
) -> None:
    """Measure an emulator's error, and write an HTML report."""
    from ash3demu.emulators.fresh import validate_fresh
    from ash3demu.emulators.validation import cross_validate
    from ash3demu.formats.guard import guard
    from ash3demu.report import validation as report
    from ash3demu.study.store.folder import Study

    opened = Study(study)
    page = output or study / ("validation.html" if fresh is None else "validation-fresh.html")
    options["method"] = ",".join(options["method"]) or None
    options = common.given(options)
    if page.suffix.lower() != ".html":
        raise InputError(f"The report's name must end in .html, and {page} does not.")
    if "folds_from" in options and options.keys() & {"folds", "seed"}:
        raise InputError("--folds-from sets the folds, so leave out --folds and --seed.")
    for name in options.keys() - {"seed"}:
        if (name in _FOR_FRESH) == (fresh is None):
            flag = "--site" if name == "sites" else f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag} has no effect {'without' if fresh is None else 'with'} --fresh."
            )
    with guard(*report.report_outputs(page)):
        if fresh is None:
            validation = cross_validate(opened, **options)
        else:
            with stop_on_signals() as cancel, progress_display() as progress:
                validation = validate_fresh(
                    opened, fresh, cancel=cancel, progress=progress, **options
                )
    report.write_report(validation, page)
    if as_json:
        click.echo(report.as_json(validation))
    else:
        _print_tables(validation)
    click.echo(f"Wrote {page}.", err=True)


def _print_tables(validation: "Validation") -> None:
    from ash3demu.report.validation import (
        BY_METHOD,
        BY_SIZE,
        BY_SUBSET,
        BY_THRESHOLD,
        conclusions,
        table_row,
        threshold_tables,
    )

    how = f"{validation.folds} folds" if validation.folds else "fresh runs"
    scores = validation.scores
    for site in validation.sites:
        rows = (table_row(row, BY_SUBSET) for row in scores if row["site"] == site)
        common.print_table(f"{site}: {validation.method}, {how}, mm/km3", BY_SUBSET, rows)
    rows = (table_row(row, BY_METHOD) for row in validation.comparison)
    common.print_table(f"All runs and sites: {how}, mm/km3", BY_METHOD, rows)
    for title, lines in threshold_tables(validation).items():
        common.print_table(title, BY_THRESHOLD, lines)
    for method, curve in validation.learning.items():
        rows = (table_row(row, BY_SIZE) for row in curve)
        if curve:
            common.print_table(f"{method}: learning curve", BY_SIZE, rows)
    if validation.folds:
        for row in validation.comparison:
            rates = " ".join(f"{rate:.0f}" for rate in row["hit_rates"])
            click.echo(f"Hit rate of each fold for {row['method']}, in %: {rates}")
    click.echo("\n".join(conclusions(validation)))
