"""Gives a config a forecast's weather, its start, and the hours for which it is valid."""

import logging
from collections.abc import Sequence
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ash3demu.analysis.sources.choosing import with_solver
from ash3demu.config.config import Config
from ash3demu.config.library import Library
from ash3demu.config.loading import ConfigSource, load_config, read_named_files
from ash3demu.config.objects import as_if_read
from ash3demu.core.gridded import date_labels
from ash3demu.core.inputs import START, WIND_INPUTS
from ash3demu.errors import InputError
from ash3demu.formats.times import hours_since_1970

if TYPE_CHECKING:
    import xarray as xr

Files: TypeAlias = "str | Path | xr.Dataset | Sequence[str | Path | xr.Dataset] | None"

_AFTER_ERUPTION_H, _AFTER_ERUPTION_STEADY_H = 72.0, 24.0  # at most, unless the config says
_FILES_NAMED = 3

log = logging.getLogger(__name__)


class Outlook(NamedTuple):
    """A config with one start and a `follow_h`, and its weather."""

    config: Config
    members: list[Library]  # one, unless the weather is an ensemble
    start_h: float | None
    source: str  # of the weather, in words


def outlook(
    config: ConfigSource,
    weather: Files,
    winds: Files,
    format: str | None,
    start: str | None,
    using: str | None,
) -> Outlook:
    """The start is the one given, or the config's, or else that of the weather."""
    named = as_if_read({"weather": weather, "winds": winds})
    given = {name: {"files": files} for name, files in named.items() if files}
    if len(given) > 1:
        raise InputError("Give --weather or --winds, not both.")
    if format and "winds" not in given:
        raise InputError("--format is that of --winds. For the config's, set winds.format.")
    if format:
        given["winds"]["format"] = format
    stated: list[Any] = []

    def edit(tree: dict[str, Any]) -> None:
        with_solver(using)(tree)
        inputs = tree["inputs"] if isinstance(tree.get("inputs"), dict) else {}
        stated.extend(filter(None, (inputs.pop(START, None), tree.pop(START, None))))
        if given:
            for names, section in ((("weather", "winds"), tree), (WIND_INPUTS, inputs)):
                for name in names:
                    section.pop(name, None)
            read_named_files(given, Path("options"))
            tree.update(given)
        if (record := tree.get("weather") or tree.get("winds")) is None:
            raise InputError("A forecast needs weather. Pass --weather FILE, or --winds SOUNDING.")
        if isinstance(record, dict):
            record.pop("months", None)
            record.pop("covers", None)

    config = load_config(config, edit)
    start_h = _start_h(start or next(iter(stated), None))
    return _gridded(config, start_h) if config.weather else _steady(config, start_h)


def _start_h(start: object) -> float | None:
    if start is None:
        return None
    if str(start).lower() == "now":
        return time() // 60 / 60
    times = list(map(str, start if isinstance(start, list | tuple) else [start]))
    if len(hours := np.unique(hours_since_1970(times, "The start"))) != 1 or np.isnan(hours[0]):
        raise InputError("A forecast has one start. Pass it in UTC, as --start 2024-05-18T08:30.")
    return round(60 * float(hours[0])) / 60


def _follow_h(config: Config, after_h: float) -> float:
    longest_h = config.pulses.table.end_h if config.pulses else config.inputs["duration_h"].high
    return config.follow_h or min(longest_h + after_h, 1000.0)


def _named(files: Sequence[str]) -> str:
    more = f" and {len(files) - _FILES_NAMED} more" if len(files) > _FILES_NAMED else ""
    return ", ".join(files[:_FILES_NAMED]) + more


def _gridded(config: Config, start_h: float | None) -> Outlook:
    assert config.weather
    members = Library.of_members(config.weather)
    spans = [member.weather.spans() for member in members if member.weather]
    if not all(map(len, spans)):
        raise InputError(
            f"{_named(config.weather.files)} has no two times close together, so it cannot carry "
            "ash. Download every 1 to 6 hours, or pass it as --winds to hold it steady."
        )
    first, last = date_labels(spans[0].ravel()[[0, -1]])
    if start_h is None:
        start_h = float(spans[0][0, 0])
        log.info("With no --start, the eruption starts with the weather, at %s UTC.", first)
    left_h = min((one[one[:, 0] <= start_h + 1e-6, 1] - start_h).max(initial=0) for one in spans)
    if left_h < 0.01:
        raise InputError(
            f"The start, {date_labels(start_h)}, is outside the forecast, at its end or in a gap. "
            f"The weather runs from {first} to {last} UTC. Pass another --start, or newer weather."
        )
    follow_h = min(_follow_h(config, _AFTER_ERUPTION_H), float(left_h))
    if follow_h < (config.follow_h or 0):
        log.warning("The weather ends %g h after the start, which is before follow_h.", left_h)
    config = config.changed(start=str(date_labels(start_h)), follow_h=follow_h)
    assert config.weather
    which = f", with {len(members)} members" if len(members) > 1 else ""
    source = f"{_named(config.weather.files)}, from {first} to {last} UTC{which}"
    return Outlook(config, members, start_h, source)


def _steady(config: Config, start_h: float | None) -> Outlook:
    assert config.winds
    library, source = Library.of(config), _named(config.winds.files)
    if all(profile.time for profile in library.drawn):
        if start_h is None:
            start_h = float(hours_since_1970([one.time for one in library.drawn], "winds").max())
            log.info("With no --start, the eruption starts at %s UTC.", date_labels(start_h))
        dated = config.changed(start=str(date_labels(start_h)))
        config, library = dated, library.redrawn(config, dated)
        source += f", the wind of {library.drawn[0].time} UTC"
    else:
        source += ", with no date"
    config = config.changed(follow_h=_follow_h(config, _AFTER_ERUPTION_STEADY_H))
    return Outlook(config, [library], start_h, f"{source}, held steady")
