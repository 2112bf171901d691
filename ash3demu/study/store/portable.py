"""Keeps the paths of the user's machine out of studies and emulator files, which are shared.

Both hold any wind profiles themselves. A study notes where they came from only so that its
config.yaml can start another study.
"""

import os
from collections.abc import Callable
from pathlib import Path

from ash3demu.config.config import Config


def config_to_store(config: Config, study: Path) -> str:
    """The config as JSON, with the folder of its winds or weather relative to the study's."""

    def relative(folder: str) -> str:
        # The way to a folder that has gone would only spell out its old path.
        found = Path(folder).resolve()
        return os.path.relpath(found, study.resolve()) if found.is_dir() else "."

    return _with_folder(config, relative).model_dump_json()


def located(stored: Config, study: Path) -> Config:
    """A study's stored config, with a folder of winds that is right from any working folder."""
    return _with_folder(stored, lambda folder: os.path.realpath(study / folder))


def without_machine(config: Config) -> Config:
    """The config without its wind folder and its cluster, neither of which affects a result."""
    return _with_folder(config, lambda _: ".").model_copy(update={"cluster": None})


def _with_folder(config: Config, moved: Callable[[str], str]) -> Config:
    sections = {"winds": config.winds, "weather": config.weather, "own_setup": config.own_setup}
    changed = {
        key: section.model_copy(update={"folder": moved(section.folder)})
        for key, section in sections.items()
        if section
    }
    return config.model_copy(update=changed)
