"""Writes a config to start from: a plain one, or one that repeats a user's own Ash3d run."""

import json
import logging
import os
import re
from pathlib import Path

import numpy as np

from ash3demu.bundled import TEMPLATES
from ash3demu.config.loading import MAX_TEMPLATE_BYTES, load_study_config
from ash3demu.config.own import cells_of, stated_inputs
from ash3demu.config.own_files import locate
from ash3demu.core.gridded import date_labels
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_control import Control, read_control, words
from ash3demu.formats.files import new_folder, open_text, write_text
from ash3demu.formats.guard import check_new_folder
from ash3demu.formats.study_files import CONFIG, TEMPLATE
from ash3demu.simulators.ash3d.own_inputs import DATE_AT, pulse_hours
from ash3demu.simulators.ash3d.write import bundled_template, fill_in

_NO_LEAP_YEARS = 33  # the iwindformat of a climate model
_WORTH_A_WARNING = 0.02  # of a projection's areas

log = logging.getLogger(__name__)


def init(folder: str | Path, control: str | Path | None = None) -> Path:
    """Write a commented config into a new folder, and return its path.

    From an Ash3d control file, it comes with a template of that file, and repeats its run.
    """
    folder = Path(folder)
    check_new_folder(folder)
    if control is None:
        texts = {CONFIG: (TEMPLATES / "starter.yaml").read_text(encoding="utf-8")}
    else:
        texts = _own_texts(Path(control), folder)
    with new_folder(folder) as draft:
        for name, text in texts.items():
            write_text(draft / name, text)
        load_study_config(draft / CONFIG)  # so that nothing is left of a set-up that is refused
    return folder / CONFIG


def _own_texts(path: Path, folder: Path) -> dict[str, str]:
    with open_text(path, MAX_TEMPLATE_BYTES // 2) as file:
        control = read_control(file.read(), str(path))
    for cut in control.cuts:
        log.warning("%s The template has it as Ash3d reads it.", cut)
    hours, (placement, _) = pulse_hours(control), cells_of(control)
    start_h = round(60 * hours[0]) / 60 if _has_date(control) else None
    follow_h = control.hours.values[0] if 0.01 <= control.hours.values[0] <= 1000 else None
    try:
        list(locate(control, path.parent, hours[:1], {}))
    except InputError as error:
        log.warning("%s", error)
    if control.wind.values[0] == 1 and any("TOPO" in file.what for file in control.files):
        log.warning(
            "Ash3d's topography is unreliable under a 1-D wind profile, and its runs may fail. "
            "Use gridded weather, or switch the topography off."
        )
    if placement.is_projected:
        scale = placement.areal_scale(np.array([placement.vent])).item()
        if abs(scale - 1) > _WORTH_A_WARNING:
            log.warning(
                "At the vent, this projection makes areas %.2f times their size on the ground, and "
                "Ash3d does not allow for that. The study keeps Ash3d's thicknesses.",
                scale,
            )
    config = fill_in(
        bundled_template("own.yaml.j2"),
        {
            **stated_inputs(control),
            "name": json.dumps(path.stem, ensure_ascii=False),
            "folder": json.dumps(_way_to(path.parent, folder), ensure_ascii=False),
            "template": TEMPLATE,
            "pulses": len(control.pulses),
            "source": control.source,
            "start": None if start_h is None else str(date_labels(start_h)),
            "follow_h": follow_h,
            "flat": placement.is_flat,
        },
    )
    return {CONFIG: config, TEMPLATE: _template(control, start_h, follow_h is not None)}


def _way_to(target: Path, folder: Path) -> str:
    return os.path.relpath(target.resolve(), folder.resolve())


def _has_date(control: Control) -> bool:
    """Whether its start is a date in our calendar, which picks the weather."""
    wind, year = control.wind.values[:2], control.pulses[0].values[0]
    return 1700 <= year <= 2200 and wind != [1, 1] and wind[1] != _NO_LEAP_YEARS


def _template(control: Control, start_h: float | None, follows: bool) -> str:
    """The control file with variables in place of some numbers. All else stays text."""
    lines = [_as_text(line) for line in control.lines]

    def put(row: int, expressions: dict[int, str], dropped: slice = slice(0)) -> None:
        line = list(map(_as_text, words(control.lines[row])))
        for index, expression in expressions.items():
            line[index] = f"{{{{ {expression} }}}}"
        del line[dropped]
        comment = re.search("[#!].*", control.lines[row])
        lines[row] = " ".join(line) + (f"   {_as_text(comment[0])}" if comment else "")

    suzuki = {1: "suzuki_a"} if control.source == "suzuki" else {}
    put(control.diffusion.row, {0: "diffusivity_m2s", **suzuki})
    if follows:
        put(control.hours.row, {0: "follow_h"})
    for (row, values), hour in zip(control.pulses, pulse_hours(control).tolist(), strict=True):
        if len(control.pulses) == 1:
            changed = {4: "duration_h", 5: "height_km", 6: "volume_km3"}
            stretch = f"height_km / {values[5]}"
        else:
            stretch = "height_factor"
            changed = {5: f"{values[5]} * height_factor", 6: f"{values[6]} * volume_factor"}
        if control.source == "profile":  # which grows with the column
            changed[7] = f"{values[7]} * {stretch}"
        if start_h is None:
            put(row, changed)
        else:
            put(row, {**changed, 0: f"{DATE_AT}({round(hour - start_h, 8) + 0})"}, slice(1, 4))
    return "\n".join(lines) + "\n"


def _as_text(text: str) -> str:
    """So that Jinja takes none of it for an expression."""
    return text.replace("{", "{{ '{' }}")
