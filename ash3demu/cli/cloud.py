"""The commands for airborne ash, and `score`."""

import json
from pathlib import Path
from typing import Any

import click

from ash3demu.cli.common import PATH, given, json_option, print_table, stacked

_components = click.option(
    "-n", "components", type=int, help="Gaussians for each size and time. Default: chosen."
)
_particles = stacked(
    click.option("--average", type=float, metavar="HOURS", help="Average over spans this long."),
    click.option("--mass-factor", type=float, help="The kg in one unit of the file's mass."),
)
_seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="Default: 0.")


@click.group()
def cloud() -> None:
    """Airborne ash as Gaussian mixtures."""


@cloud.command()
@click.argument("particles", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The netCDF file to write.")
@_components
@click.option("--choose", metavar="HOW", help="With no -n: by bic (default) or held-out score.")
@click.option("--bayesian", is_flag=True, help="Let a prior drop the components not needed.")
@click.option("--warm-start/--no-warm-start", default=True, help="Start from the time before.")
@_particles
@click.option("--averaging", metavar="WHAT", help="particles (default), in one fit, or fits.")
@_seed
def fit(particles: Path, output: Path, **options: Any) -> None:
    """Fit a table of particles, a HYSPLIT PARDUMP or an Ash3d netCDF."""
    from ash3demu.analysis.cloud.fit import fit_cloud

    found = fit_cloud(particles, output=output, **given(options))
    before, after = particles.stat().st_size, output.stat().st_size
    click.echo(
        f"Wrote {len(found.track):,} component(s), for {found.moments:,} time(s) and "
        f"{len(found.sizes)} size(s), to {output}: {after:,} bytes, from {before:,}."
    )


@cloud.command()
@click.argument("mixtures", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="A table, or a grid ending in .nc.")
@click.option("--at", type=PATH, help="A table of points. Default: a grid that holds the cloud.")
@click.option("--cell-km", type=float, help="Default: about a hundredth of the cloud's length.")
@click.option("--layer-km", type=float, help="Default: about a twentieth of its height.")
@click.option("--size", help="One size only. Default: their sum.")
@click.option("--histogram", is_flag=True, help="Count particles, given in place of MIXTURES.")
@_particles
def density(mixtures: Path, output: Path, at: Path | None, **options: Any) -> None:
    """Concentration and column load, at points or on a grid."""
    from ash3demu.analysis.cloud.density import cloud_density
    from ash3demu.formats.guard import guard, map_or_table
    from ash3demu.formats.table import write_table
    from ash3demu.report.cloud import write_density

    if at and output.suffix.lower() == ".nc":
        raise click.UsageError("Values at points are written as a table. Name a .csv file.")
    if at and not options["histogram"] and (options["cell_km"] or options["layer_km"]):
        raise click.UsageError("--cell-km and --layer-km have no effect on a mixture at points.")
    with guard(map_or_table(output)):
        found = cloud_density(mixtures, **given(options))
        if at:
            write_table(output, found.at(at))
        else:
            write_density(found, output)
    click.echo(f"Wrote {output}.")


@cloud.command()
@click.argument("first", type=PATH)
@click.argument("second", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, required=True, help="The table of scores to write.")
@click.option("--sizes", metavar="A,B", help="Default: all, or one cloud's first and last.")
@_components
@_seed
def compare(
    first: Path, second: Path | None, output: Path, sizes: str | None, **options: Any
) -> None:
    """When and where two clouds, or two sizes of one, part."""
    from ash3demu.analysis.cloud.compare import compare_clouds
    from ash3demu.formats.guard import guard
    from ash3demu.report.cloud import comparison_outputs, write_comparison

    chosen = [size.strip() for size in sizes.split(",")] if sizes else None
    with guard(*comparison_outputs(output)):
        found = compare_clouds(first, second, sizes=chosen, **given(options))
    names = ", ".join(map(str, write_comparison(found, output)))
    shown = found.scores.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.2f}")
    print_table("1 is {}, and 2 is {}".format(*found.names), shown.columns, shown.to_numpy())
    click.echo(f"Wrote {names}.")


@cloud.command()
@click.argument("mixtures", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The table to write.")
def track(mixtures: Path, output: Path) -> None:
    """Each component's centre, mass and spread through time."""
    from ash3demu.analysis.cloud.file import load_cloud
    from ash3demu.formats.guard import guard
    from ash3demu.report.cloud import track_outputs, write_tracks

    with guard(*track_outputs(output)):
        found = load_cloud(mixtures)
    click.echo(f"Wrote {', '.join(map(str, write_tracks(found, output)))}.")


@click.command()
@click.argument("pairs", type=PATH)
@click.option("--threshold", type=float, help="Values up to this count as 0. Default: 0.")
@json_option
def score(pairs: Path, as_json: bool, **options: Any) -> None:
    """Rank modelled values against measured ones."""
    from ash3demu.analysis.score import score

    found = score(pairs, **given(options))
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    names = {"r": "R", "fb": "FB", "fms": "FMS %", "ks": "KS %", "rank": "Rank, of 4"}
    cells = ["-" if (value := found[key]) is None else f"{value:.3g}" for key in names]
    print_table(f"{found['pairs']:,} pairs", names.values(), [cells])
