"""The commands that put a distribution of scenarios through a simulator or an emulator."""

from itertools import groupby
from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import (
    PATH,
    given,
    numbers,
    print_table,
    site_option,
    stacked,
    using_option,
)
from ash3demu.cli.progress import progress_display

_population = stacked(
    click.argument("emulator", type=PATH, metavar="SOURCE"),
    click.option("-o", "--output", type=PATH, required=True, help="The folder to write to."),
    click.option(
        "--inputs", type=PATH, help="A YAML file of other distributions than the study's."
    ),
    click.option("--seed", type=int, help="Default: the config's."),
    site_option,
    using_option,
    click.option("--allow-extrapolation", is_flag=True, help="Go beyond the trained ranges."),
)


worker_options = stacked(
    click.option("-j", "--jobs", type=click.IntRange(1, 4096), help="Default: all cores."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Simulate on this Dask scheduler's workers."
    ),
)
counting_options = stacked(
    click.option("--thresholds", metavar="T,...", callback=numbers, help="Default: 0.01 to 1000."),
    worker_options,
)


def say(notes: list[str]) -> None:
    """Print how a result was made, with any cautions as warnings."""
    from ash3demu.analysis.sources.shortfall import Caution

    for note in notes:
        warn = isinstance(note, Caution)
        click.echo(f"Warning: {note}" if warn else note, err=warn)


@click.command()
@_population
@click.option("-n", "scenarios", type=int, help="How many scenarios to draw. Default: 1000.")
@click.option("--quantity", metavar="Q", help="load, in kg/m2 (default), or thickness, in mm.")
@click.option("--years", type=float, help="With classes: the chance within so many. Default: 50.")
@click.option(
    "--return-periods",
    metavar="Y,...",
    callback=numbers,
    help="With classes: the years to map. Default: 10,100,1000,10000.",
)
@counting_options
@click.option("--cluster", type=PATH, help="Simulate on Slurm, by this file's `cluster` section.")
@click.option("--maps/--no-maps", default=True, help="Curves alone are quicker.")
def hazard(emulator: Path, output: Path, **options: Any) -> None:
    """Hazard curves and maps: for one eruption, or for a year.

    SOURCE is a config, a study or an emulator. If it is stopped, the same command goes on.
    """
    from ash3demu.analysis.hazard import hazard
    from ash3demu.formats.guard import guard
    from ash3demu.report.hazard import hazard_outputs, meaning, write_hazard

    with guard(*hazard_outputs(output), folder=output), progress_display("scenarios") as progress:
        found = hazard(emulator, progress=progress, resume_in=output, **given(options))
    names = ", ".join(file.name for file in write_hazard(found, output))
    say(found.notes)
    click.echo(f"Wrote to {output}: {names}.\n{meaning(found)}")


@click.command()
@_population
@click.option("-n", "base", type=int, help="The base sample, a power of 2. Default: 2048.")
@click.option("--log", is_flag=True, help="Of ln(thickness + 0.1 mm), where thin deposits count.")
def sensitivity(emulator: Path, output: Path, **options: Any) -> None:
    """Sobol indices: which inputs the thickness depends on."""
    from ash3demu.analysis.sensitivity import sensitivity
    from ash3demu.formats.guard import guard
    from ash3demu.report.sensitivity import (
        HEADINGS,
        index_rows,
        sensitivity_outputs,
        write_sensitivity,
    )

    with guard(*sensitivity_outputs(output), folder=output):
        found = sensitivity(emulator, **given(options))
    names = ", ".join(file.name for file in write_sensitivity(found, output))
    for site, rows in groupby(index_rows(found), key=lambda row: row[0]):
        print_table(f"{site}: Sobol indices", HEADINGS[1:], (row[1:] for row in rows))
    click.echo(f"{found.population.source.description}\nWrote to {output}: {names}.")
