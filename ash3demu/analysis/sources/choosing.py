"""Opens the source of deposits that a user asks for, or the one that suits the analysis."""

from pathlib import Path

from ash3demu.analysis.sources.base import DepositSource
from ash3demu.analysis.sources.emulated import Emulated
from ash3demu.analysis.sources.simulated import Simulated
from ash3demu.analysis.sources.stored import Stored
from ash3demu.emulators.emulator import Emulator
from ash3demu.emulators.file import load_emulator
from ash3demu.errors import InputError, one_of
from ash3demu.formats.study_files import EMULATOR
from ash3demu.study.design import CHOSEN
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.harvest import read_results
from ash3demu.study.store.reading import design_origins

USING = ("simulator", "emulator", "runs")

Origin = Emulator | Study | str | Path


def open_source(origin: Origin, using: str | None, *, prefer_exact: bool) -> DepositSource:
    """The deposits of an emulator or a study, from whichever of USING is named.

    With none named it is the emulator, or with `prefer_exact` the simulator wherever that can
    stand in for the study's own.
    """
    using = using and one_of(using, USING, "source of deposits")
    if using == "runs":
        return _stored(origin)
    simulate = using == "simulator" or (prefer_exact and not using)
    path = origin.folder if isinstance(origin, Study) else origin
    if simulate and isinstance(path, str | Path) and _is_unfitted(Path(path)):
        study = Study(path)
        if not (why_not := _unsupported(study.config.template, study.imported)):
            return Simulated(study.config, study.library(), study.config.sites)
        raise InputError(f"{why_not} Use `fit` first, or pass --using runs.")
    emulator = path if isinstance(path, Emulator) else load_emulator(path)
    why_not = _unsupported(emulator.config.template, "imported" in emulator.simulator)
    if simulate and not why_not:
        return Simulated(emulator.config, emulator.library, emulator.sites)
    if using == "simulator":
        raise InputError(f"{why_not} Pass --using emulator, or --using runs.")
    return Emulated(emulator.config, emulator.library, emulator.sites, emulator)


def _is_unfitted(path: Path) -> bool:
    return path.is_dir() and not (path / EMULATOR).exists()


def _unsupported(template: str | None, imported: bool) -> str | None:
    if template is not None:
        return "The built-in simulator cannot follow the study's own template."
    if imported:
        return "The study's results were imported, so the built-in simulator may not match them."
    return None


def _stored(origin: Origin) -> Stored:
    if isinstance(origin, Emulator):
        raise InputError("An emulator holds no runs. Give its study instead.")
    study = as_study(origin)
    with study.reading() as db:
        if any(made.endswith(CHOSEN) for made in design_origins(db)):
            raise InputError(
                f"A strategy chose some of the runs in {study.folder}, so they are no fair sample."
            )
    results = read_results(study)
    results.require_some_done()
    return Stored(study.config, study.library(), study.config.sites, study, results)
