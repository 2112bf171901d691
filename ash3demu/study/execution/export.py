"""Writes a scenario's simulator inputs to a folder, to run or debug by hand."""

from pathlib import Path

from ash3demu.config.planning import cases_to_run
from ash3demu.core.eruption import Grain
from ash3demu.errors import InputError
from ash3demu.formats.files import new_folder
from ash3demu.simulators.ash3d.simulator import ash3d_inputs
from ash3demu.simulators.ash3d.times import steadied
from ash3demu.simulators.ash3d.write import write_inputs
from ash3demu.study.store import reading
from ash3demu.study.store.folder import Study, as_study


def export(study: Study | str | Path, run: int, folder: str | Path) -> dict[Path, str]:
    """Write a folder for each of a scenario's unit runs, with Ash3d's inputs and any failure's log.

    Returns each folder with its unit run's status.
    """
    study, folder = as_study(study), Path(folder)
    if study.imported:
        raise InputError(f"{study.folder} holds imported results, so it has no inputs to write.")
    config = study.config
    library = study.library()
    for file in library.files.values():
        file.verified()
    scenarios = library.attached(config, study.scenarios())
    if not 0 <= run < len(scenarios):
        raise InputError(f"{study.folder} has runs 0 to {len(scenarios) - 1}, and no run {run}.")
    with study.reading() as db:
        parts, cases = reading.read_parts(db, run), reading.read_cases(db)
    written = {}
    with new_folder(folder) as draft:
        for part in parts:
            grain, pulse = cases.grain_of(part.unit), int(cases.pulse[part.unit])
            (case,), _ = cases_to_run(config, scenarios, run, pulse, [grain])
            case = steadied(case)
            name = _folder_name(grain, scenarios.has_own_classes)
            apart = config.pulses and not config.own_setup
            target = draft / (f"pulse{pulse + 1}-{name}" if apart else name)
            target.mkdir()
            write_inputs(target, case, {**ash3d_inputs(case, config.template), **part.files})
            state = f"{part.status}: {part.reason}" if part.reason else part.status
            written[folder / target.name] = state
    return written


def _folder_name(grain: Grain | None, in_full: bool) -> str:
    if grain is None:
        return "all-sizes"
    if in_full:
        return f"phi{grain.phi + 0:.9g}-density{grain.density_kgm3:.9g}-shape{grain.shape:.9g}"
    return f"phi{grain.phi:g}"
