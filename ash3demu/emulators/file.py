"""The emulator file. docs/formats.md describes it."""

import json
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ash3demu.config.config import validate_config
from ash3demu.config.library import Entry, Library
from ash3demu.emulators.emulator import Emulator
from ash3demu.emulators.methods import METHODS
from ash3demu.emulators.ranges import stored_ranges
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.formats.kinds import Kind, kind_held
from ash3demu.formats.places import FromVent
from ash3demu.formats.study_files import EMULATOR
from ash3demu.formats.tree import Tree, read_tree, write_tree
from ash3demu.study.store.folder import Study
from ash3demu.study.store.portable import without_machine
from ash3demu.study.store.reading import run_statuses
from ash3demu.version import __version__

FORMAT = "ash3demu emulator"
FORMAT_VERSION = 2

log = logging.getLogger(__name__)


def save_emulator(emulator: Emulator, path: Path, study: Study) -> None:
    """Write an emulator file, with a note of the study that it was fitted to."""
    write_tree(
        path,
        {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "ash3demu": __version__,
            "method": emulator.method,
            "simulator": emulator.simulator,
            "runs": emulator.runs,
            "config": without_machine(emulator.config).model_dump_json(),
            "sites": json.dumps(emulator.sites),
            "ranges": json.dumps(emulator.ranges),
            "study": json.dumps(os.path.relpath(study.folder.resolve(), path.resolve().parent)),
            "study_id": study.id,
            "library": _library_to_tree(emulator.library),
            "model": emulator.model.to_tree(),
        },
    )


def _library_to_tree(library: Library) -> Tree:
    entries = list(library.entries())
    headers = [(one.kind, one.name, one.time, one.drawn, one.rows.shape) for one in entries]
    index = json.dumps(headers).encode()
    values = np.concatenate([[0.0], *(entry.rows.ravel() for entry in entries)])
    weather = {} if library.spans_h is None else {"weather_spans_h": library.spans_h}
    return {"index": np.frombuffer(index, np.uint8), "values": values, **weather}


def _library_from_tree(tree: Tree) -> Library:
    index = json.loads(tree["index"].tobytes())
    entries, start = [], 1  # the first value only keeps the array from being empty
    for kind, name, time, drawn, (rows, columns) in index:
        block = tree["values"][start : start + rows * columns]
        entries.append(Entry(kind, name, time, drawn, block.reshape(rows, columns)))
        start += block.size
    return replace(Library.from_entries(entries), known_spans_h=tree.get("weather_spans_h"))


def _emulator_path(source: str | Path) -> Path:
    path = Path(source)
    if path.is_dir():
        path = Study(path).folder / EMULATOR
        if not path.exists():
            raise InputError(f"{source} has no emulator yet. Make one with `fit`.")
    if not path.is_file():
        raise InputError(f"There is no emulator file or study {source}.")
    return path


def load_emulator(source: str | Path) -> Emulator:
    """Open an emulator file, or a fitted study's."""
    path = _emulator_path(source)
    try:
        tree, intact = read_tree(path)
    except (OSError, RuntimeError, ValueError, AttributeError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not an emulator file. Fit again.") from error
    if tree.get("format") != FORMAT and kind_held(path) is not Kind.EMULATOR:
        raise InputError(f"{path} is not an emulator file. `fit` writes those.")
    if tree.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {tree['format_version']}, from a newer ash3demu. Upgrade first."
        )
    if not intact:
        raise InputError(f"{path} is damaged: its checksum does not match. Fit again.")
    if tree["method"] not in METHODS:
        raise InputError(f"{path} uses the method {tree['method']}, from a newer ash3demu.")
    _warn_if_outdated(tree, path)
    config = validate_config(json.loads(tree["config"]), str(path))
    sites = {name: FromVent(*km) for name, km in json.loads(tree["sites"]).items()}
    return Emulator(
        method=tree["method"],
        model=METHODS[tree["method"]].from_tree(tree["model"], config, sites),
        config=config,
        library=_library_from_tree(tree["library"]),
        sites=sites,
        ranges=stored_ranges(json.loads(tree["ranges"])),
        runs=tree["runs"],
        simulator=tree["simulator"],
    )


def _warn_if_outdated(tree: Tree, path: Path) -> None:
    with suppress(Ash3demuError, OSError):  # the file stands alone, and its study may be gone
        study = Study(path.resolve().parent / json.loads(tree["study"]))
        if study.id == tree["study_id"]:
            with study.reading() as db:
                done = int((run_statuses(db) == 0).sum())
            if done > tree["runs"]:
                log.warning(
                    "%s is older than its study: it was fitted to %d runs, and %d are done now. "
                    "Run `fit` again to use them.",
                    path,
                    tree["runs"],
                    done,
                )
