"""Design, run and emulate batches of Ash3d ash-fall simulations. See docs/python.md."""

from importlib import import_module
from typing import Any

from ash3demu.errors import Ash3demuError, InputError
from ash3demu.version import __version__

# Imported on first use, so that the command line starts at once.
_LAZY = {
    "Emulator": "emulators.emulator",
    "Study": "study.store.folder",
    "cloud_density": "analysis.cloud.density",
    "compare_clouds": "analysis.cloud.compare",
    "cross_validate": "emulators.validation",
    "design": "study.design",
    "estimate": "study.execution.estimate",
    "export": "study.execution.export",
    "extend": "emulators.strategies",
    "fit": "emulators.fitting",
    "fit_cloud": "analysis.cloud.fit",
    "forecast": "analysis.forecast",
    "fuse": "analysis.fusion.fuse",
    "hazard": "analysis.hazard",
    "harvest": "study.store.harvest",
    "import_results": "study.importing",
    "init": "study.starting",
    "invert": "analysis.inversion.invert",
    "load_cloud": "analysis.cloud.file",
    "load_config": "config.loading",
    "load_emulator": "emulators.file",
    "maps": "study.store.harvest",
    "predict": "emulators.predicting",
    "read_winds": "config.records",
    "run": "study.execution.run",
    "score": "analysis.score",
    "sensitivity": "analysis.sensitivity",
    "simulate": "analysis.simulation",
    "status": "study.store.status",
    "track_cloud": "analysis.cloud.track",
    "validate_fresh": "emulators.validation",
    "write_comparison": "report.cloud",
    "write_density": "report.cloud",
    "write_tracks": "report.cloud",
    "write_forecast": "report.forecast",
    "write_hazard": "report.hazard",
    "write_inversion": "report.inversion",
    "write_fusion": "report.fusion",
    "write_sensitivity": "report.sensitivity",
    "write_report": "report.validation",
}
__all__ = ["Ash3demuError", "InputError", "__version__"]
__all__ += list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ash3demu' has no attribute '{name}'")
    return getattr(import_module(f"ash3demu.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
