"""Keeps an assessment's counts on disk as it goes, so that it can go on after being stopped."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ash3demu.formats.files import write_arrays

FOLDER = ".ash3demu-progress"
_LEAST_GAP_S, _SHARE_OF_TIME = 5.0, 0.05

log = logging.getLogger(__name__)


class Checkpoint:
    """The arrays of some objects. The key stands for everything that they depend on."""

    def __init__(self, folder: Path | None, key: str, parts: list[object]) -> None:
        self._path = folder and folder / FOLDER / f"{key}.npz"
        self._parts, self._saved = parts, False
        self._due = monotonic() + _LEAST_GAP_S

    def _arrays(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        for number, part in enumerate(self._parts):
            for name, value in vars(part).items():
                if isinstance(value, np.ndarray):
                    yield f"{number}.{name}", vars(part), name

    def restore(self) -> bool:
        """Put back any arrays that were saved under the key."""
        if not (self._path and self._path.is_file()):
            return False
        try:
            with self._path.open("rb") as file, np.load(file) as saved:
                found = [(owner, name, saved[key]) for key, owner, name in self._arrays()]
        except (BadZipFile, ValueError, KeyError, EOFError):
            log.warning("%s is damaged, so that work is done again.", self._path)
            return False
        for owner, name, value in found:
            owner[name] = value
        return True

    def save(self, last: bool) -> None:
        """Save them if that is due. After any save, the last is due too."""
        started = monotonic()
        if self._path and (started > self._due or (last and self._saved)):
            write_arrays(self._path, {key: owner[name] for key, owner, name in self._arrays()})
            self._saved = True
            self._due = monotonic() + max(_LEAST_GAP_S, (monotonic() - started) / _SHARE_OF_TIME)


def forget_progress(folder: Path) -> None:
    """Remove what was saved in a folder, once the results are safe."""
    shutil.rmtree(folder / FOLDER, ignore_errors=True)
