"""The `winds` command."""

from pathlib import Path

import click

from ash3demu.cli.common import PATH, numbers, print_table
from ash3demu.errors import InputError

_LISTED = 20


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--format", "stated", metavar="F", help="table, ash3d, tephra2, wyoming or era5.")
@click.option("--at", metavar="LON,LAT", callback=numbers, help="Where to read a gridded file.")
@click.option("--months", metavar="M,...", callback=numbers, help="Keep only these, from 1 to 12.")
@click.option(
    "-o", "--output", type=PATH, required=True, help="The CSV file; the rose goes beside it."
)
def winds(
    files: tuple[Path, ...],
    stated: str | None,
    at: list[float] | None,
    months: list[float] | None,
    output: Path,
) -> None:
    """Show how wind files are understood, and draw a rose by height."""
    import numpy as np

    from ash3demu.formats.files import together
    from ash3demu.formats.guard import Output, beside, guard
    from ash3demu.formats.kinds import Kind
    from ash3demu.report.page import write_png
    from ash3demu.report.winds import wind_roses
    from ash3demu.study.setup.library import read_winds
    from ash3demu.weather.providers import write_winds

    if at and len(at) != 2:
        raise InputError("--at takes a longitude and a latitude, such as -122.18,46.2.")
    if not set(months or ()) <= set(range(1, 13)):
        raise InputError("--months takes whole numbers from 1 to 12, such as 6,7,8.")
    position = (at[0], at[1]) if at else None
    rose = beside(output, "rose.png")
    outputs = Output(output, Kind.TABLE), Output(rose, Kind.OTHER)
    with guard(*outputs), together(outputs):
        profiles = read_winds(files, format=stated, at=position, months=map(int, months or ()))
        write_winds(output, profiles)
        write_png(rose, wind_roses(profiles))
    rows = []
    for profile in profiles[:_LISTED]:
        height, u, v = profile.rows[np.hypot(*profile.rows.T[1:3]).argmax(), :3]
        fastest = (
            f"{np.hypot(u, v):.0f} at {height:.1f} km, to {np.degrees(np.arctan2(u, v)) % 360:.0f}°"
        )
        air = "own" if profile.rows.shape[1] > 3 else "standard"
        rows.append(
            [profile.name, f"{profile.bottom_km:.1f} to {profile.top_km:.1f}", fastest, air]
        )
    title = f"The first {_LISTED} profiles" if len(profiles) > _LISTED else "Profiles"
    print_table(title, ["Profile", "Heights, km", "Fastest, m/s", "Air"], rows)
    click.echo(f"Wrote {output} and {rose}: {len(profiles):,} profiles.")
