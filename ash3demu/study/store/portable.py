"""Keeps the paths of the user's machine out of studies and emulator files, which are shared.

Both hold the winds themselves. A study notes where they came from only so that its config.yaml
can start another study.
"""

import os
from pathlib import Path

from ash3demu.study.setup.config import Config


def config_to_store(config: Config, study: Path) -> str:
    """The config as JSON, with its wind folder relative to the study's folder."""
    if config.winds:
        winds = Path(config.winds.folder).resolve()
        # The way to a folder that has gone would only spell out its old path.
        way = os.path.relpath(winds, study.resolve()) if winds.is_dir() else "."
        config = _with_wind_folder(config, way)
    return config.model_dump_json()


def located(stored: Config, study: Path) -> Config:
    """A study's stored config, with a wind folder that is right from any working folder."""
    if stored.winds is None:
        return stored
    return _with_wind_folder(stored, os.path.realpath(study / stored.winds.folder))


def without_machine(config: Config) -> Config:
    """The config without its wind folder and its cluster, neither of which affects a result."""
    return _with_wind_folder(config, ".").model_copy(update={"cluster": None})


def _with_wind_folder(config: Config, folder: str) -> Config:
    winds = config.winds and config.winds.model_copy(update={"folder": folder})
    return config.model_copy(update={"winds": winds})
