"""The commands that work from a measured deposit."""

from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import PATH, given, print_table, stacked, using_option
from ash3demu.cli.progress import progress_display

_observations = stacked(
    click.argument("observations", type=PATH),
    click.option(
        "--columns",
        metavar="NAME,...",
        help="Name the observations' columns in order, with - for one to skip.",
    ),
    click.option("--unit", metavar="U", help="mm, cm, m, kg/m2, g/m2 or g/cm2, if not in a name."),
    click.option(
        "--detection-limit",
        type=float,
        help="What zeros and traces are under. Default: the least that was measured.",
    ),
    click.option(
        "--repeats", metavar="sum|keep", help="Whether rows at one position are layers, or not."
    ),
    click.option("--skip-outside", is_flag=True, help="Leave out observations off the grid."),
    click.option("--seed", type=click.IntRange(0), help="For what is drawn at random."),
)


def _fixed(_: object, __: object, words: tuple[str, ...]) -> dict[str, str]:
    pairs = [word.partition("=") for word in words]
    fixed = {name.strip(): value.strip() for name, _, value in pairs}
    if len(fixed) < len(pairs) or not all(fixed.values()):
        raise click.BadParameter("expected NAME=VALUE, such as height_km=7, once for each input")
    return fixed


@click.command()
@click.argument("emulator", type=PATH, metavar="SOURCE")
@_observations
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write to.")
@click.option("--inputs", type=PATH, help="A YAML file of other priors than the study's.")
@click.option(
    "--fix", multiple=True, metavar="NAME=VALUE", callback=_fixed, help="Hold an input still."
)
@click.option("--hold-out", type=float, help="A share of the sites, kept back to test the fit.")
@click.option("--max-steps", type=click.IntRange(1), help="When to give up. Default: 1500.")
@using_option
@click.option("--allow-extrapolation", is_flag=True, help="Go beyond the trained ranges.")
def invert(emulator: Path, observations: Path, output: Path, **options: Any) -> None:
    """Infer the eruption that left a measured deposit.

    SOURCE is a config, a study or an emulator.
    """
    from ash3demu.analysis.inversion.invert import invert
    from ash3demu.analysis.inversion.resuming import CHECKPOINT
    from ash3demu.formats.guard import Output, guard
    from ash3demu.formats.kinds import Kind
    from ash3demu.report import inversion as report

    kept = output / CHECKPOINT
    outputs = *report.inversion_outputs(output), Output(kept, Kind.OTHER)
    with guard(*outputs, folder=output), progress_display("trial eruptions") as progress:
        found = invert(emulator, observations, checkpoint=kept, progress=progress, **given(options))
    names = ", ".join(file.name for file in report.write_inversion(found, output))
    kept.unlink(missing_ok=True)
    if found.failure:
        click.secho(found.failure, bold=True)
    click.echo("\n".join(report.agreement_lines(found)))
    print_table("The posterior", report.HEADINGS, report.summary_rows(found))
    if profiles := report.profile_rows(found):
        print_table("The likeliest winds", ("Profile", "Probability"), profiles[:5])
    click.echo(f"Wrote to {output}: {names}.")


@click.command()
@click.argument("field", type=PATH)
@_observations
@click.option("-o", "--output", type=PATH, required=True, help="A table, or a map ending in .nc.")
@click.option("--model", metavar="M", help="downscaler (default), error or smoother.")
@click.option("--at", type=PATH, help="A table of points to predict at. Default: every cell.")
@click.option("--time", metavar="T", help="Coefficients over time: independent, or dynamic.")
@click.option("--transform", metavar="T", help="log (default), sqrt or none.")
@click.option("--folds", type=int, help="For cross-validation by site. Default: 5; 0 skips it.")
@click.option("--field-columns", metavar="NAME,...", help="As --columns, for a table as FIELD.")
@click.option("--field-unit", metavar="U", help="As --unit, for a table as FIELD.")
@click.option("--run", type=int, help="Which map, where FIELD has several.")
@click.option("--crs", help="Of eastings and northings, such as EPSG:32616.")
@click.option("--density", type=float, help="Of the deposit, in kg/m3, between mm and kg/m2.")
def fuse(field: Path, observations: Path, output: Path, **options: Any) -> None:
    """Correct a model's map with measurements."""
    from ash3demu.analysis.fusion.fuse import fuse
    from ash3demu.formats.guard import guard
    from ash3demu.formats.kinds import Kind
    from ash3demu.report import fusion as report

    outputs = report.fusion_outputs(output)
    with guard(*outputs):
        found = fuse(field, observations, as_map=outputs[0].kind is Kind.MAP, **given(options))
    names = ", ".join(map(str, report.write_fusion(found, output)))
    if len(found.scores):
        print_table("At held-out sites", report.headings(found), report.score_rows(found))
    click.echo(f"{report.describe(found)}\nWrote {names}.")
