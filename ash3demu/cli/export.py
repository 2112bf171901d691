"""The `export` command."""

from pathlib import Path

import click

from ash3demu.cli.common import PATH, study_argument


@click.command()
@study_argument
@click.argument("run", type=int)
@click.option("-o", "--output", type=PATH, required=True, help="A new folder.")
def export(study: Path, run: int, output: Path) -> None:
    """Write out a run's Ash3d inputs, and its log if it failed."""
    from ash3demu.study.execution.export import export

    for folder, state in export(study, run, output).items():
        click.echo(f"{folder}: {state}")
    click.echo("To run one by hand, go to its folder and call: Ash3d ash3d.inp")
