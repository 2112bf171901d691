"""A study's folder: the record, copies of it for people to read, and the lock."""

import fcntl
import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ash3demu.errors import InputError
from ash3demu.formats.files import write_text
from ash3demu.formats.leftovers import remove_leftovers
from ash3demu.formats.study_files import CONFIG, DESIGN, LOCK, RECORD, RESULTS, TEMPLATE
from ash3demu.formats.table import write_table
from ash3demu.physics.scenario import Scenarios, count
from ash3demu.study import store
from ash3demu.study.config import Config, validate_config
from ash3demu.study.library import Library
from ash3demu.study.portable import located


class Study:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.record = self.folder / RECORD
        if not self.record.is_file():
            why = f"it has no {RECORD}" if self.folder.is_dir() else "there is no such folder"
            raise InputError(f"{folder} is not a study: {why}. Make one with `design`.")
        with self.reading() as db:
            store.check_format(db, self.record)
            self._meta = store.get_meta(db)
        remove_leftovers(self.folder)

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return store.transaction(self.record)

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return store.transaction(self.record, write=True)

    @cached_property
    def config(self) -> Config:
        return located(self._stored_config(), self.folder)

    def _stored_config(self) -> Config:
        try:
            return validate_config(json.loads(self._meta["config"]), f"{self.record} is damaged")
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.record} is damaged: its config is unreadable.") from error

    @property
    def id(self) -> str:
        """Shared by a study and its copies."""
        return self._meta.get("id", "")

    @property
    def imported(self) -> bool:
        return "imported" in self._meta

    def scenarios(self) -> Scenarios:
        with self.reading() as db:
            return store.read_scenarios(db)

    def library(self) -> Library:
        with self.reading() as db:
            return store.read_library(db)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The kernel frees the lock when we end, so it cannot go stale."""
        with (self.folder / LOCK).open("a") as file:
            for patience in reversed(range(10)):  # `running` holds it for an instant
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not patience:
                        raise InputError(
                            f"{self.folder} is locked: another ash3demu is already running on it. "
                            "Wait for that to end, or stop it."
                        ) from None
                    time.sleep(0.02)
            yield

    @property
    def running(self) -> bool:
        try:
            with (self.folder / LOCK).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def write_copies(self) -> None:
        """Write the config, template and design for people to read, and note their checksums."""
        with self.writing() as db:  # so that being killed here does not look like an edit
            store.set_meta(db, "copies", "{}")
        write_text(self.folder / CONFIG, self._stored_config().to_yaml(TEMPLATE))
        names = [CONFIG, DESIGN]
        if self.config.template is not None:
            write_text(self.folder / TEMPLATE, self.config.template)
            names.append(TEMPLATE)
        scenarios = self.scenarios()
        runs = np.arange(count(scenarios))
        write_table(self.folder / DESIGN, pd.DataFrame({"run": runs, **scenarios}))
        with self.writing() as db:
            store.set_meta(db, "copies", json.dumps({n: self._checksum(n) for n in names}))

    @contextmanager
    def adding_scenarios(self) -> Iterator[sqlite3.Connection]:
        """A transaction that outdates the tables. However it ends, no stale one is left."""
        with self.writing() as db:
            yield db
            store.set_meta(db, "copies", "{}")
            for name in (DESIGN, RESULTS):
                (self.folder / name).unlink(missing_ok=True)
        self.write_copies()

    def prepare(self) -> None:
        """Get ready for a change, once locked. Refuses an edit that would have no effect."""
        with self.reading() as db:
            noted = json.loads(store.get_meta(db).get("copies", "{}"))
        present = [name for name in noted if (self.folder / name).exists()]
        for name in present:
            if self._checksum(name) != noted[name]:
                raise InputError(
                    f"{self.folder / name} was edited, but a study's config, template and design "
                    "cannot be changed. Design a new study from the edited file, or move it away "
                    "and the original is written again."
                )
        if not noted or len(present) < len(noted):
            self.write_copies()

    def _checksum(self, name: str) -> str:
        return hashlib.sha256((self.folder / name).read_bytes()).hexdigest()


def as_study(study: Study | str | Path) -> Study:
    return study if isinstance(study, Study) else Study(study)
