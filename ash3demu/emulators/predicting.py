"""Predicts a table of scenarios into a CSV file, and into maps."""

import logging
from pathlib import Path

from ash3demu.config.config import SitesOrTable
from ash3demu.emulators.file import load_emulator
from ash3demu.formats.files import together
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import write_map_file
from ash3demu.formats.table import write_table

log = logging.getLogger(__name__)


def predict(
    emulator: str | Path,
    scenarios: str | Path,
    output: str | Path,
    *,
    sites: SitesOrTable | None = None,
    maps: str | Path | None = None,
    load: bool = False,
) -> tuple[int, int]:
    """Write a table of predictions, and maps if asked, for a table of scenarios.

    Returns the number of scenarios, and how many were outside the training ranges.
    """
    outputs = Output(output, Kind.TABLE), Output(maps, Kind.MAP)
    with guard(*outputs):
        fitted = load_emulator(emulator).with_sites(sites)
        inputs = fitted.read(scenarios)
    outside = fitted.limits.extrapolated(inputs)
    with together(outputs):
        if maps:
            write_map_file(Path(maps), fitted.map_blocks(inputs, load), along="run")
        write_table(Path(output), fitted.frames(inputs))
    if outside.any():
        log.warning(
            "%s of %s scenarios are outside the training ranges, and are marked as extrapolated: "
            "%s. Do not rely on their thickness or intervals.",
            f"{outside.sum():,}",
            f"{len(inputs):,}",
            fitted.limits.causes(inputs),
        )
    return len(inputs), int(outside.sum())
