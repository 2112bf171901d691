"""The `simulate` command."""

from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import PATH, given, print_table, site_option, solver_option
from ash3demu.cli.hazard import worker_options

_ROWS_PRINTED = 12


@click.command()
@click.argument("config", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The netCDF file to write.")
@click.option("-n", "scenarios", type=int, help="How many to draw. Default: one, mid-range.")
@click.option("--seed", type=int, help="Default: the config's.")
@site_option
@solver_option
@worker_options
def simulate(config: Path, output: Path, **options: Any) -> None:
    """Map the ash fall of one eruption or several, with no study."""
    from ash3demu.analysis.simulation import simulate
    from ash3demu.report import simulation as report

    with simulate(config, output=output, **given(options)) as found:
        print_table(report.title(found), report.HEADINGS, report.site_rows(found)[:_ROWS_PRINTED])
        click.echo(f"{report.budget(found)}\nWrote {output}.")
