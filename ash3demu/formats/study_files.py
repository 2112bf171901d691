"""The names of the files that belong to a study."""

from pathlib import Path

RECORD = "study.sqlite"
DESIGN = "design.csv"
RESULTS = "results.csv"
EMULATOR = "emulator.nc"
CONFIG = "config.yaml"
TEMPLATE = "control.inp.j2"
LOCK = "run.lock"
_ALL = (RECORD, f"{RECORD}-journal", DESIGN, RESULTS, EMULATOR, CONFIG, TEMPLATE, LOCK)


def is_study(folder: Path) -> bool:
    """Whether a folder holds a study's record."""
    return (folder / RECORD).is_file()


def is_study_file(path: Path) -> bool:
    """Whether a study keeps this name for itself, even if it has not yet written the file."""
    return path.name.lower() in _ALL and is_study(path.parent)
