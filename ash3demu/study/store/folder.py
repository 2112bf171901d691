"""A study's folder: the record, copies of it for people to read, and the lock."""

import fcntl
import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ash3demu.config.config import Config, Sites, validate_config
from ash3demu.config.library import Library
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError
from ash3demu.formats.files import set_aside, write_text, writing_to
from ash3demu.formats.guard import check_folder
from ash3demu.formats.leftovers import remove_leftovers
from ash3demu.formats.study_files import CONFIG, DESIGN, LOCK, RECORD, RESULTS, TEMPLATE
from ash3demu.study.store import checksums, database, reading, writing
from ash3demu.study.store.database import Database
from ash3demu.study.store.portable import config_to_store, located
from ash3demu.weather.files import WeatherFile, found_again

if TYPE_CHECKING:
    from ash3demu.weather.record import Record

# The other tables can be large, and are checked when they are read.
_ALWAYS_CHECKED = ("sqlite_master", "meta", "designs", "batches", "units", "parts")


class Study:
    """A study's folder, opened and checked."""

    def __init__(self, folder: str | Path, *, just_written: bool = False) -> None:
        self.folder = Path(folder)
        self.record = self.folder / RECORD
        if not self.record.is_file():
            why = f"it has no {RECORD}" if self.folder.is_dir() else "there is no such folder"
            raise InputError(f"{folder} is not a study: {why}. Make one with `design`.")
        self.check(() if just_written else _ALWAYS_CHECKED)

    def __repr__(self) -> str:
        with self.reading() as db:
            counts = np.bincount(reading.run_statuses(db), minlength=len(database.STATUSES))
        states = (f"{n:,} {name}" for n, name in zip(counts, database.STATUSES, strict=True) if n)
        return (
            f"<Study '{self.folder}': {counts.sum():,} scenarios, {', '.join(states)}; "
            f"{len(self.config.sites):,} site(s); {self.config.map_grid}>"
        )

    def check(self, tables: tuple[str, ...] = _ALWAYS_CHECKED) -> None:
        """Refuse a damaged record, and tidy up after any command that was killed."""
        with self.reading() as db:
            database.check_format(db, self.record)
            checksums.verify(db, *tables)
            self._meta = database.get_meta(db)
        remove_leftovers(self.folder)

    def reading(self) -> AbstractContextManager[Database]:
        """One consistent view of the record."""
        return database.transaction(self.record)

    def writing(self) -> AbstractContextManager[Database]:
        """A change to the record, which lands whole or not at all."""
        return database.transaction(self.record, write=True)

    @cached_property
    def config(self) -> Config:
        """The config that the study was designed from."""
        return located(self._stored_config(), self.folder)

    def _stored_config(self) -> Config:
        try:
            return validate_config(json.loads(self._meta["config"]), f"{self.record} is damaged")
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.record} is damaged: its config is unreadable.") from error

    @property
    def id(self) -> str:
        """A random name, which a study shares with its copies."""
        return self._meta.get("id", "")

    @property
    def imported(self) -> bool:
        """Whether its results were computed elsewhere, and so have no maps."""
        return "imported" in self._meta

    def added_sites(self) -> Sites:
        """The sites that `harvest` added to results.csv."""
        with self.reading() as db:
            sites = json.loads(database.get_meta(db).get("added_sites", "{}"))
        return {name: (x, y) for name, (x, y) in sites.items()}

    def keep_added_sites(self, sites: Sites) -> None:
        """Store the sites that results.csv has beside the config's."""
        points = {name: [float(x), float(y)] for name, (x, y) in sites.items()}
        with self.outdating(RESULTS) as db:
            database.set_meta(db, "added_sites", json.dumps(points))

    def scenarios(self) -> Scenarios:
        """All of its scenarios, in order."""
        with self.reading() as db:
            return reading.read_scenarios(db, self.config.source)

    def library(self) -> Library:
        """Its wind profiles and grain tables, and any gridded weather, found to be unchanged."""
        with self.reading() as db:
            library = reading.read_library(db)
        library.weather = (stored := self._stored_weather()) and stored.verified()
        library.files = self._own_files()
        return library

    def library_for_emulator(self) -> Library:
        """The same, though the weather may be gone: an emulator needs only the times it covered."""
        with self.reading() as db:
            library = reading.read_library(db)
        if stored := self._stored_weather():
            library.known_spans_h = stored.spans()
            with suppress(InputError):  # with the files, `hazard` can still simulate
                library.weather = stored.verified()
        return library

    def _own_files(self) -> dict[str, WeatherFile]:
        with self.reading() as db:
            index = json.loads(database.get_meta(db).get("own_files", "{}"))
        return {link: WeatherFile.from_index(file, self.folder) for link, file in index.items()}

    def _stored_weather(self) -> "Record | None":
        with self.reading() as db:
            index = database.get_meta(db).get("weather")
        if not index:
            return None
        from ash3demu.weather.record import Record

        return Record.from_index(json.loads(index), self.folder)

    def find_weather(self, moved_to: Sequence[str | Path] = ()) -> None:
        """Check its gridded weather, perhaps in other files or folders, and note where it is."""
        if files := self._own_files():
            known, places = list(files.values()), list(map(Path, moved_to))
            now = found_again(known, places) if places else [file.verified() for file in known]
            if now != known:
                with self.writing() as db:
                    writing.set_own_files(db, dict(zip(files, now, strict=True)), self.folder)
            return
        if not (stored := self._stored_weather()):
            if moved_to:
                raise InputError(f"{self.folder} has no gridded weather, so leave out --weather.")
            return
        found = stored.moved_to(list(map(Path, moved_to))) if moved_to else stored.verified()
        if found.to_index(self.folder) != stored.to_index(self.folder):
            with self.writing() as db:
                writing.set_weather(db, found, self.folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The kernel frees the lock when we end, so it cannot go stale."""
        check_folder(self.folder)
        with writing_to(self.folder / LOCK):
            file = (self.folder / LOCK).open("a")
        with file:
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
        """Whether another command holds the lock."""
        try:
            with (self.folder / LOCK).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def write_copies(self) -> None:
        """Write the config, template and design for people to read, and note their checksums."""
        with self.writing() as db:  # so that being killed here does not look like an edit
            database.set_meta(db, "copies", "{}")
        write_text(self.folder / CONFIG, self._stored_config().to_yaml(TEMPLATE))
        names = [CONFIG, DESIGN]
        if self.config.template is not None:
            write_text(self.folder / TEMPLATE, self.config.template)
            names.append(TEMPLATE)
        scenarios = self.scenarios()
        runs = np.arange(len(scenarios))
        import pandas as pd

        from ash3demu.formats.table import write_table

        write_table(self.folder / DESIGN, pd.DataFrame({"run": runs, **scenarios.table()}))
        with self.writing() as db:
            database.set_meta(db, "copies", json.dumps({n: self._checksum(n) for n in names}))

    @contextmanager
    def outdating(self, *tables: str) -> Iterator[Database]:
        """A transaction that makes these CSV files stale, so they go just before it lands."""
        with ExitStack() as aside, self.writing() as db:
            yield db
            if DESIGN in tables:
                database.set_meta(db, "copies", "{}")
            for name in tables:
                aside.enter_context(set_aside(self.folder / name))

    def prepare(self) -> None:
        """Get ready for a change, once locked: check the record, and bring all up to date."""
        with self.reading() as db:
            checksums.verify(db, "scenarios", "records", "files")
        self._refuse_edits()
        self._upgrade()
        if self._copies_are_due():
            self.write_copies()

    def restore_copies(self) -> None:
        """Write the copies if a command was stopped before it could, unless one is at work now."""
        if self._copies_are_due() and not self.running:
            with suppress(InputError), self.locked():  # an edited copy is for `run` to refuse
                self._refuse_edits()
                self.write_copies()

    def _upgrade(self) -> None:
        with self.reading() as db:
            if database.is_current(db):
                return
            checksums.verify(db, *_ALWAYS_CHECKED)
        with self.writing() as db:
            database.upgrade(db, config_to_store(self.config, self.folder))
        self.check()

    def _noted_copies(self) -> dict[str, str]:
        with self.reading() as db:
            return dict(json.loads(database.get_meta(db).get("copies", "{}")))

    def _copies_are_due(self) -> bool:
        noted = self._noted_copies()
        return not noted or not all((self.folder / name).exists() for name in noted)

    def _refuse_edits(self) -> None:
        """Refuse to go on past an edit that its author expects to have an effect."""
        noted = self._noted_copies()
        for name, checksum in noted.items():
            if (self.folder / name).exists() and self._checksum(name) != checksum:
                raise InputError(
                    f"{self.folder / name} was edited, but a study's config, template and design "
                    "cannot be changed. Design a new study from the edited file, or move it away "
                    "and the original is written again."
                )

    def _checksum(self, name: str) -> str:
        return hashlib.sha256((self.folder / name).read_bytes()).hexdigest()


def as_study(study: Study | str | Path) -> Study:
    """The study, checked now, however long ago it was opened."""
    if not isinstance(study, Study):
        return Study(study)
    study.check()
    return study
