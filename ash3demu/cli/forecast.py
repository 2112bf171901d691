"""The `forecast` command."""

from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import PATH, given, print_table, site_option, solver_option
from ash3demu.cli.hazard import counting_options, say
from ash3demu.cli.progress import progress_display

_ROWS_PRINTED = 12


@click.command()
@click.argument("config", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write to.")
@click.option("--weather", type=PATH, multiple=True, help="A gridded forecast file (repeatable).")
@click.option("--winds", type=PATH, multiple=True, help="A sounding, to hold steady (repeatable).")
@click.option("--format", metavar="F", help="Of --winds, if it does not show it: tephra2 or ash3d.")
@click.option("--start", metavar="TIME", help="UTC, or now. Default: the config's or weather's.")
@click.option("-n", "scenarios", type=int, help="How many scenarios to draw. Default: 200.")
@click.option("--quantity", metavar="Q", help="thickness, in mm (default), or load, in kg/m2.")
@click.option("--seed", type=int, help="Default: the config's.")
@site_option
@solver_option
@counting_options
def forecast(config: Path, output: Path, **options: Any) -> None:
    """Who gets ash from a coming eruption, how much, and when."""
    from ash3demu.analysis.forecast import forecast
    from ash3demu.formats.guard import guard
    from ash3demu.report import forecast as report

    outputs = report.forecast_outputs(output)
    with guard(*outputs, folder=output), progress_display("scenarios") as progress:
        found = forecast(config, progress=progress, **given(options))
    names = ", ".join(file.name for file in report.write_forecast(found, output))
    click.echo("\n".join(report.assumptions(found)))
    print_table("The likeliest sites", report.HEADINGS, report.town_rows(found)[:_ROWS_PRINTED])
    click.echo(report.table_key(found))
    say(found.hazard.notes)
    click.echo(f"Wrote to {output}: {names}.")
