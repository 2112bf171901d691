"""Options and wording that several commands share."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
study_argument = click.argument("study", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _sites(_: object, __: object, given: tuple[str, ...]) -> dict[str, str] | str | None:
    if len(given) == 1 and Path(given[0]).is_file():
        return given[0]
    sites = {}
    for name, position in map(_name_and_position, given):
        if name in sites:
            raise click.BadParameter(f"'{name}' is given twice")
        sites[name] = position
    return sites or None


def _name_and_position(text: str) -> tuple[str, str]:
    from ash3demu.formats.sites import SPELLINGS, parse_position

    # Both a name and a position may hold an equals sign.
    for equals in re.finditer("=", text):
        name, position = text[: equals.start()].strip(), text[equals.end() :]
        with suppress(ValueError):
            if name and parse_position(position):
                return name, position
    raise click.BadParameter(
        f"expected NAME=X,Y or a table's file, not '{text}'. X,Y may be {SPELLINGS}"
    )


def numbers(_: object, __: object, text: str | None) -> list[float] | None:
    """Parse an option's list of finite numbers, such as 1,10,100."""
    try:
        values = None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not math.isfinite(sum(values or ())):
        raise click.BadParameter(f"expected numbers with commas between them, not '{text}'")
    return values


def stacked(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Several decorators as one."""

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


site_option = click.option(
    "--site",
    "--sites",
    "sites",
    multiple=True,
    metavar="NAME=X,Y|TABLE",
    callback=_sites,
    help="A further site (repeatable), or a table of them: town=120.5W,46.6N in degrees, or "
    "town=4km,-20km east and north of the vent.",
)
weather_option = click.option(
    "--weather",
    type=PATH,
    multiple=True,
    help="A file or folder that the study's gridded weather has moved to (repeatable).",
)
using_option = click.option(
    "--using",
    metavar="U",
    help="Where deposits come from: particles, simulator (Ash3d's scheme on the config's cells), "
    "or a study's emulator or runs. Default: particles for a config. For a study, its emulator, "
    "but for hazard the simulator wherever it can stand in for the study's.",
)
solver_option = click.option(
    "--using",
    metavar="U",
    help="particles (default), or simulator: Ash3d's scheme on the config's cells.",
)
load_option = click.option(
    "--load", is_flag=True, help="Map the load, in kg/m2, and not thickness."
)
simulator_options = stacked(
    click.option(
        "-j", "--jobs", type=click.IntRange(1, 4096), help="Runs at once. Default: all cores."
    ),
    click.option(
        "--simulator", type=click.Choice(["ash3d", "builtin"], False), help="Default: the config's."
    ),
    click.option(
        "--ash3d", metavar="PATH", help="The binary. Default: $ASH3D, then Ash3d on PATH."
    ),
)
emulator_options = stacked(
    click.option(
        "--features",
        metavar="F,...",
        help="For advected: any of total, weighted and root-sum-square. Default: all.",
    ),
    click.option("--regressor", metavar="R", help="gasp, or local. Default: gasp where it fits."),
    click.option("--neighbours", metavar="N", help="For local: alc (default) or nearest."),
    click.option("--transform", metavar="T", help="none (default), sqrt, log or normal-score."),
    click.option("--profile", metavar="P", help="For profile: wind (default) or distance."),
    click.option(
        "--weights",
        metavar="W",
        help="For profile: b-spline (default), double-exponential, fourier, hinge or ard.",
    ),
    click.option("--kernel", metavar="K", help="power-exponential (default) or matern52."),
    click.option("--trend", metavar="T", help="constant (default) or linear."),
    click.option("--alpha", type=float, help="Fix the kernel's power, instead of estimating it."),
    click.option("--nugget", type=float, help="Fix the nugget, instead of estimating it."),
    site_option,
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that the others keep the Python call's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def print_table(title: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Print rows of text as a table, aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(name, justify="right", overflow="fold") for name in headings]
    table = Table(*columns, title=Text(title), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    # Names of inputs stay whole. Paths may be too long to.
    columns[0].no_wrap = all(len(str(name)) <= 20 for name in columns[0].cells)
    Console().print(table)
