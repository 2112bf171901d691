"""The group of all commands: their order in the help, their log, and their exit codes."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from ash3demu.cli import (
    cloud,
    deposits,
    design,
    emulate,
    export,
    forecast,
    harvest,
    hazard,
    run,
    simulate,
    status,
    winds,
)
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.version import __version__
from ash3demu.waiting import heartbeat

_GROUPS: dict[str, list[click.Command]] = {
    "Make an emulator": [design.init, design.design, run.run, emulate.fit, emulate.validate],
    "Use it": [
        emulate.predict,
        simulate.simulate,
        hazard.hazard,
        forecast.forecast,
        hazard.sensitivity,
        deposits.invert,
    ],
    "Look after a study": [
        status.status,
        harvest.harvest,
        design.extend,
        design.import_,
        export.export,
    ],
    "Work with other data": [winds.winds, deposits.fuse, cloud.cloud, cloud.score],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                rows = [(f"{one.name:{width}}", one.get_short_help_str(80)) for one in commands]
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with heartbeat():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Ash3demuError, OSError, MemoryError) as error:
            click.echo(f"Error: {str(error) or 'Out of memory.'}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


@click.group(
    cls=_Commands,
    commands=[command for commands in _GROUPS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="ash3demu")
def main() -> None:
    """Design, run and emulate batches of Ash3d ash-fall simulations.

    To try it: ash3demu design demo -o study, then run, fit and validate that study.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # an old terminal may lack a site's letters
        sys.stdout.reconfigure(errors="replace")
    logger = logging.getLogger("ash3demu")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
    # The libraries' half a million objects last to the end. Searching them again and again for
    # garbage, and once more on leaving, took a third of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
