"""The files that a user's own control file names. A study knows each by its content."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_control import Control, NamedFile
from ash3demu.simulators.ash3d.own_inputs import links
from ash3demu.weather.files import WeatherFile

Files = Mapping[str, WeatherFile]  # by the names that they are linked under
_AFTER_END_H = 48.0  # Ash3d opens weather for a little after its run
_SLOW_BYTES = 2e9

log = logging.getLogger(__name__)


def fingerprinted(control: Control, folder: Path, starts_h: Floats, known: Files) -> Files:
    """The known files, found unchanged, and any others that runs from these starts need."""
    files = {link: file.verified() for link, file in known.items()}
    new = {link: WeatherFile.at(path) for link, path in locate(control, folder, starts_h, known)}
    if (size := sum(file.size for file in new.values())) > _SLOW_BYTES:
        log.info("Taking the checksums of %d files, %.0f GB in all.", len(new), size / 1e9)
    return files | new


def locate(
    control: Control, folder: Path, starts_h: Floats, known: Files
) -> Iterator[tuple[str, Path]]:
    """Each file that is not yet known, with its link's name. A missing one is an error."""

    def missing(named: NamedFile, problem: str) -> InputError:
        return InputError(
            f"The control file names {named.name} as {named.what}, but {problem}. Put it there, "
            "or set own_setup.folder to the folder that Ash3d is run in."
        )

    for link, named in links(control).items():
        path = folder / named.name
        if not named.is_folder:
            if link not in known:
                if not path.is_file():
                    raise missing(named, f"{path} is missing")
                yield link, path
                headers = filter(Path.is_file, map(path.with_suffix, (".hdr", ".HDR")))
                for header in headers if "TOPO" in named.what else ():  # of a binary topography
                    yield str(Path(link).with_suffix(header.suffix)), header
            continue
        needed = _years(starts_h)
        for year in sorted(needed | _years(starts_h + control.hours.values[0] + _AFTER_END_H)):
            if not any(name.startswith(f"{link}/{year}/") for name in known):
                found = sorted(filter(Path.is_file, (path / str(year)).glob("*")))
                if year in needed and not found:
                    raise missing(named, f"the weather in {path / str(year)} is missing")
                yield from ((f"{link}/{year}/{file.name}", file) for file in found)


def _years(hours: Floats) -> set[int]:
    years = np.floor(hours).astype(int).astype("datetime64[h]").astype("datetime64[Y]")
    return set((1970 + np.unique(years).astype(int)).tolist())
