"""Opens the source of deposits that a user asks for, or the one that suits the analysis."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ash3demu.analysis.sources.base import DepositSource
from ash3demu.analysis.sources.emulated import Emulated
from ash3demu.analysis.sources.simulated import OnGrid, Particles
from ash3demu.analysis.sources.stored import Stored
from ash3demu.bundled import CONFIGS
from ash3demu.config.config import Config, Sites
from ash3demu.config.library import Library
from ash3demu.config.loading import ConfigSource, Edit, load_config
from ash3demu.emulators.emulator import Emulator
from ash3demu.errors import InputError, one_of
from ash3demu.formats.study_files import EMULATOR
from ash3demu.study.design import CHOSEN
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.reading import design_origins, read_library
from ash3demu.study.store.results import read_results

USING = ("particles", "simulator", "emulator", "runs")

Origin = Emulator | Study | ConfigSource


def open_source(origin: Origin, using: str | None, *, prefer_exact: bool) -> DepositSource:
    """The deposits of an emulator, a study or a config, from whichever of USING is named.

    With none named, a config's are from particles. A study's are from its emulator, or with
    `prefer_exact` from the grid solver wherever that can stand in for the study's simulator.
    """
    using = using and one_of(using, USING, "source of deposits")
    if isinstance(origin, Config | Mapping) or (
        isinstance(origin, str | Path) and _is_config(origin)
    ):
        return simulated(load_config(origin, with_solver(using)))
    if using == "runs":
        return _stored(origin)
    simulate = using in ("particles", "simulator") or (prefer_exact and not using)
    path = origin.folder if isinstance(origin, Study) else origin
    if simulate and is_unfitted(path):
        assert not isinstance(path, Emulator)
        study = Study(path)
        if not (why_not := _unsupported(study.config.template, study.imported)):
            return _of_study(study.config, study.library(), study.config.sites, using)
        raise InputError(f"{why_not} Use `fit` first, or pass --using runs.")
    from ash3demu.emulators.file import load_emulator  # which imports every method

    emulator = path if isinstance(path, Emulator) else load_emulator(path)
    why_not = _unsupported(emulator.config.template, "imported" in emulator.simulator)
    if simulate and not why_not:
        library = replace(emulator.library, known_spans_h=None)
        if emulator.config.weather and not isinstance(path, Emulator) and Path(path).is_dir():
            library = Study(path).library()  # which knows where the weather is
        if using or library.weather or not emulator.config.weather:
            return _of_study(emulator.config, library, emulator.sites, using)
    if using in ("particles", "simulator"):
        raise InputError(f"{why_not} Pass --using emulator, or --using runs.")
    return Emulated(emulator.config, emulator.library, emulator.sites, emulator)


def with_solver(using: str | None) -> Edit:
    """The change to a config that has no study: its `simulator` is only for studies."""
    using = one_of(using or "particles", USING, "source of deposits")
    if using not in ("particles", "simulator"):
        raise InputError(f"A config alone has no {using}. Leave out --using, or give a study.")

    def edit(tree: dict[str, Any]) -> None:
        if why_not := _unsupported(tree.get("template"), False):
            raise InputError(f"{why_not} Design and run a study, and pass --using runs.")
        tree["simulator"] = "particles" if using == "particles" else "builtin"

    return edit


def simulated(config: Config, library: Library | None = None) -> DepositSource:
    """The solver that a config has been given by `with_solver`."""
    library = library or Library.of(config)
    solver = Particles if config.by_particles else OnGrid
    return solver(library.covering(config), library, config.sites)


def _of_study(config: Config, library: Library, sites: Sites, using: str | None) -> DepositSource:
    if using == "particles":
        return Particles(config.changed(simulator="particles"), library, sites)
    return OnGrid(config, library, sites)


def _is_config(name: str | Path) -> bool:
    path = Path(name)
    if path.exists():
        return path.is_file() and path.suffix.lower() in (".yaml", ".yml")
    return path.suffix.lower() in (".yaml", ".yml") or (CONFIGS / f"{path}.yaml").is_file()


def is_unfitted(origin: Origin) -> bool:
    """Whether it is a study with no emulator of its own."""
    path = origin.folder if isinstance(origin, Study) else origin
    return (
        isinstance(path, str | Path) and Path(path).is_dir() and not Path(path, EMULATOR).exists()
    )


def _unsupported(template: str | None, imported: bool) -> str | None:
    if template is not None:
        return "The built-in simulator cannot follow the study's own template."
    if imported:
        return "The study's results were imported, so the built-in simulator may not match them."
    return None


def _stored(origin: Emulator | Study | str | Path) -> Stored:
    if isinstance(origin, Emulator):
        raise InputError("An emulator holds no runs. Give its study instead.")
    study = as_study(origin)
    with study.reading() as db:
        library = read_library(db)  # stored runs need no weather
        if any(made.endswith(CHOSEN) for made in design_origins(db)):
            raise InputError(
                f"A strategy chose some of the runs in {study.folder}, so they are no fair sample."
            )
    results = read_results(study)
    results.require_some_done()
    return Stored(study.config, library, study.config.sites, study, results)
