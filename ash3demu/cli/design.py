"""The commands that put scenarios into a study."""

from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import PATH, study_argument, weather_option

_output = click.option("-o", "--output", type=PATH, required=True, help="The new study's folder.")
_runs = click.option("-n", "--runs", type=int, help="How many scenarios to draw.")
_seed = click.option("--seed", type=int, help="Default: the config's.")
_table = click.option("--from", "table", type=PATH, help="Take the scenarios from this table.")


@click.command()
@click.argument("control", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, required=True, help="A new folder for the config.")
def init(control: Path | None, output: Path) -> None:
    """Write a config to start from, or one that repeats your own Ash3d run.

    CONTROL is an Ash3d control file. Its template and config repeat that run until you edit them.
    """
    from ash3demu.study.starting import init

    config = init(output, control)
    click.echo(
        f"Wrote {config}{' and its template' if control else ''}. Edit it if you like, then:"
    )
    click.echo(f"  ash3demu design {config} -o study")


@click.command()
@click.argument("config")
@_output
@_runs
@_seed
@_table
def design(
    config: str, output: Path, runs: int | None, seed: int | None, table: Path | None
) -> None:
    """Make a study: a Latin hypercube, or your own scenarios.

    CONFIG is a YAML file, or one of demo, demo-hazard, setting-one and setting-two.
    """
    from ash3demu.config.config import check_run_count
    from ash3demu.config.loading import load_study_config

    # Before the slower imports, so that a refusal comes at once.
    loaded = load_study_config(config)
    if runs is not None:
        check_run_count(runs)
    from ash3demu.study.design import design
    from ash3demu.study.store.database import row_count

    with design(loaded, output, runs=runs, seed=seed, table=table).reading() as db:
        scenarios, units = row_count(db, "scenarios"), row_count(db, "units")
    as_written = loaded.own_setup and loaded.bins.run == "together"
    click.echo(
        f"Designed {scenarios:,} scenarios in {output}. They need {units:,} unit runs."
        + ("" if as_written else " Sizes with under a millionth of the mass are skipped.")
    )


@click.command()
@study_argument
@_runs
@_seed
@_table
@click.option(
    "--strategy",
    default="random",
    metavar="S",
    help="random (default); even, in the transformed inputs; or uncertain, by the emulator's sd.",
)
@weather_option
def extend(study: Path, **options: Any) -> None:
    """Add scenarios to a study."""
    from ash3demu.emulators.strategies import extend

    click.echo(f"Added {extend(study, **options):,} scenarios to {study}.")


@click.command("import")
@click.argument("config")
@click.argument("table", type=PATH)
@_output
def import_(config: str, table: Path, output: Path) -> None:
    """Make a study from results computed elsewhere.

    TABLE needs the varied inputs, thickness_mm and, if there are several sites, site.
    """
    from ash3demu.study.importing import import_results
    from ash3demu.study.store.status import status

    made = status(import_results(config, table, output))
    click.echo(f"Imported {made.runs:,} runs into {output}; {made.done:,} have a result.")
