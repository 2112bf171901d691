"""The `winds` command."""

from pathlib import Path

import click

from ash3demu.cli.common import PATH, numbers, print_table
from ash3demu.errors import InputError

_LISTED = 20
_MADE_UP_START_H = 438_288.0  # 2020-01-01
_MADE_UP_REACH_DEG = 7.5


@click.command()
@click.argument("files", nargs=-1, type=PATH)
@click.option(
    "--format", "stated", metavar="F", help="table, ash3d, tephra2, wyoming, igra or era5."
)
@click.option("--at", metavar="LON,LAT", callback=numbers, help="Where to read a gridded file.")
@click.option("--months", metavar="M,...", callback=numbers, help="Keep only these, from 1 to 12.")
@click.option(
    "--follow-h",
    type=click.FloatRange(0, min_open=True),
    default=24.0,
    help="For gridded weather: the hours that a start needs after it. Default: 24.",
)
@click.option("--made-up", is_flag=True, help="Write a week of made-up weather around --at, to -o.")
@click.option("-o", "--output", type=PATH, help="A CSV file of profiles; the rose goes beside it.")
def winds(
    files: tuple[Path, ...],
    stated: str | None,
    at: list[float] | None,
    months: list[float] | None,
    follow_h: float,
    made_up: bool,
    output: Path | None,
) -> None:
    """Show how wind files are understood, and draw a rose by height.

    Gridded weather is summarised, unless its profiles are asked for with --at, --months or -o.
    """
    from ash3demu.weather.reading import is_gridded

    if at and len(at) != 2:
        raise InputError("--at takes a longitude and a latitude, such as -122.18,46.2.")
    if not set(months or ()) <= set(range(1, 13)):
        raise InputError("--months takes whole numbers from 1 to 12, such as 6,7,8.")
    position = (at[0], at[1]) if at else None
    if made_up:
        if files or not position or not output or abs(position[0]) > 360 or abs(position[1]) > 90:
            raise InputError("--made-up takes no files. It needs --at LON,LAT and -o FILE.nc.")
        _make_up(output, *position)
        _summarise((output,), follow_h)
    elif not files:
        raise InputError("Name the wind files. With none of your own, try --made-up.")
    elif not (at or months or output) and stated in (None, "era5") and all(map(is_gridded, files)):
        _summarise(files, follow_h)
    else:
        _profiles(files, stated, position, list(map(int, months or ())), output)


def _make_up(output: Path, lon: float, lat: float) -> None:
    import math

    from ash3demu.core.gridded import Area
    from ash3demu.formats.guard import Output, guard
    from ash3demu.formats.kinds import Kind
    from ash3demu.weather.made_up import write_made_up

    north = _MADE_UP_REACH_DEG
    east = north / max(math.cos(math.radians(lat)), 0.4)  # about as many km
    with guard(Output(output, Kind.MAP)):
        write_made_up(
            output,
            Area(lon - east, lon + east, lat - north, lat + north),
            _MADE_UP_START_H,
            168,
            6,
            1,
        )
    click.echo(f"Wrote {output}. This weather is made up, and says nothing of the real place.")


def _summarise(files: tuple[Path, ...], follow_h: float) -> None:
    from ash3demu.report.weather import summary
    from ash3demu.weather.record import open_record

    click.echo(summary(open_record(files), follow_h))


def _profiles(
    files: tuple[Path, ...],
    stated: str | None,
    at: tuple[float, float] | None,
    months: list[int],
    output: Path | None,
) -> None:
    import numpy as np

    from ash3demu.config.records import read_winds
    from ash3demu.formats.files import together
    from ash3demu.formats.guard import Output, beside, guard
    from ash3demu.formats.kinds import Kind
    from ash3demu.weather.providers import write_winds

    if output:
        from ash3demu.report.page import write_png
        from ash3demu.report.winds import wind_roses

        rose = beside(output, "rose.png")
        outputs = Output(output, Kind.TABLE), Output(rose, Kind.OTHER)
        with guard(*outputs), together(outputs):
            profiles = read_winds(files, format=stated, at=at, months=months)
            write_winds(output, profiles)
            write_png(rose, wind_roses(profiles))
        last = f"Wrote {output} and {rose}: {len(profiles):,} profiles."
    else:
        profiles = read_winds(files, format=stated, at=at, months=months)
        last = f"{len(profiles):,} profiles. To write them and draw a rose, add -o FILE.csv."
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
    click.echo(last)
