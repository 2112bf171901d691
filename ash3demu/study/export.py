"""Writes a scenario's simulator inputs to a folder, to run or debug by hand."""

from pathlib import Path

from ash3demu.errors import InputError
from ash3demu.formats.files import new_folder
from ash3demu.physics.scenario import count
from ash3demu.simulators.ash3d import ash3d_inputs
from ash3demu.study import store
from ash3demu.study.plan import unit_run
from ash3demu.study.study import Study, as_study


def export(study: Study | str | Path, run: int, folder: str | Path) -> dict[Path, str]:
    """One folder per unit run, with Ash3d's inputs and whatever a failure left.

    Returns each folder with its unit run's status.
    """
    study, folder = as_study(study), Path(folder)
    if study.imported:
        raise InputError(f"{study.folder} holds imported results, so it has no inputs to write.")
    scenarios = study.scenarios()
    if not 0 <= run < count(scenarios):
        raise InputError(f"{study.folder} has runs 0 to {count(scenarios) - 1}, and no run {run}.")
    with study.reading() as db:
        units = db.execute(
            "SELECT unit, phi, status, reason FROM parts JOIN units USING (unit) "
            "WHERE parts.run = ? ORDER BY unit",
            (run,),
        ).fetchall()
        kept = store.read_files(db, (unit for unit, *_ in units))
    written = {}
    with new_folder(folder) as draft:
        for unit, phi, status, reason in units:
            inputs = ash3d_inputs(
                unit_run(study.config, scenarios, run, phi), study.config.template
            )
            target = draft / ("all-sizes" if phi is None else f"phi{phi}")
            target.mkdir()
            for name, text in {**inputs, **kept[unit]}.items():
                (target / Path(name).name).write_text(text, encoding="utf-8")
            written[folder / target.name] = f"{status}: {reason}" if reason else status
    return written
