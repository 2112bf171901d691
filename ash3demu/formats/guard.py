"""The one guard between a command's outputs and what they could destroy.

A command names its outputs to `guard` before it starts. Every reader calls `note_input`, so an
input is protected wherever it was named: in an option, in a config or in a table's cell.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from ash3demu.errors import InputError
from ash3demu.formats.kinds import NETCDF_KINDS, Kind, kind_held, kind_named
from ash3demu.formats.leftovers import remove_leftovers
from ash3demu.formats.study_files import EMULATOR, is_study, is_study_file

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_INPUTS = "_input_files"


class Output(NamedTuple):
    """A file that a command may write or remove. A path of None is one that was not asked for."""

    path: str | Path | None
    kind: Kind


def map_or_table(path: Path) -> Output:
    """An output that is a netCDF map if its name ends in .nc, and otherwise a table."""
    return Output(path, Kind.MAP if kind_named(path) is Kind.MAP else Kind.TABLE)


def beside(path: Path, ending: str) -> Path:
    """The name of a further output that is called after the main one."""
    return path.parent / f"{path.stem}-{ending}"


# What each open `guard` and `noting_inputs` wants done with a file that is about to be read.
_watchers: ContextVar[tuple[Callable[[Path], None], ...]] = ContextVar("watchers", default=())


@contextmanager
def guard(
    *outputs: Output,
    folder: Path | None = None,
    study: Path | None = None,
    made_from: object = None,
) -> Iterator[None]:
    """Refuse outputs that cannot or must not be written, and then any input that is one of them.

    `folder` holds the outputs, and need not exist yet. `study` is the folder of the one study that
    may get an emulator. `made_from` is a result of a function that has `noting_inputs`.
    """
    wanted = [(Path(path), kind) for path, kind in outputs if path is not None]
    if folder is not None:
        check_folder(folder)
        if not folder.exists():
            wanted = []
    places = [os.path.realpath(path) for path, _ in wanted]
    for (path, kind), place in zip(wanted, places, strict=True):
        if places.count(place) > 1:
            raise InputError(f"Two outputs would both be {path}. They need different file names.")
        _check_output(path, kind, study)
    existing = [path for path, _ in wanted if path.is_file()]

    def refuse_if_output(source: Path) -> None:
        for path in existing:
            if source.exists() and path.exists() and path.samefile(source):
                raise _destroys(path, "an input")

    for source in getattr(made_from, _INPUTS, ()):
        refuse_if_output(source)
    with _watching(refuse_if_output):
        yield


def note_input(path: Path) -> None:
    """Tell the guards that a user's file is about to be read. Every reader calls this first."""
    for watcher in _watchers.get():
        watcher(path)


def noting_inputs(compute: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a function's result remember the files it came from, for a later call to write it."""

    @wraps(compute)
    def noted(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        inputs: set[Path] = set()
        with _watching(lambda path: inputs.add(path.absolute())):
            result = compute(*args, **kwargs)
        vars(result)[_INPUTS] = inputs
        return result

    return noted


@contextmanager
def _watching(watcher: Callable[[Path], None]) -> Iterator[None]:
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def is_writable(folder: Path) -> bool:
    """Whether files may be made in a folder."""
    return os.access(folder, os.W_OK | os.X_OK)


def check_folder(folder: Path) -> None:
    """Refuse a folder of outputs that could not be made or written to."""
    nearest = folder.absolute()
    while not os.path.lexists(nearest):
        if is_study_file(nearest):
            raise _destroys(folder, f"a file of the study {nearest.parent}")
        nearest = nearest.parent
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is not a folder.")
    if not is_writable(nearest):
        which = "it" if folder.exists() else nearest
        raise InputError(f"Cannot write to {folder}: {which} is read-only.")
    remove_leftovers(nearest)


def check_new_folder(folder: Path) -> None:
    """Refuse a folder that could not be made or written to, or that is not empty."""
    if not folder.is_file():
        check_folder(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. Choose a new name.")


def _check_output(path: Path, kind: Kind, study: Path | None) -> None:
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not path.is_file():  # such as /dev/stdout
        if kind in NETCDF_KINDS:
            raise InputError(f"Cannot write {path}: {kind.value} needs an ordinary file.")
        return
    target = Path(os.path.realpath(path))
    for place in (path, target):
        if not place.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {place.parent}.")
    check_folder(target.parent)
    if kind is Kind.EMULATOR and study and target == study.resolve() / EMULATOR:
        return  # whatever state it is in
    for place in (path, target):
        _check_studies(place, kind, study)
    if target.exists():
        _check_content(path, kind)
    named = kind_named(path)
    if named and named is not _family(kind):
        ending = ".nc" if kind in NETCDF_KINDS else ".csv"
        raise InputError(f"{path} would be {kind.value}, so end its name in {ending}.")


def _family(kind: Kind) -> Kind:
    """The kind that a file's name can show."""
    if kind in NETCDF_KINDS:
        return Kind.MAP
    return kind if kind is Kind.TABLE else Kind.OTHER


def _check_studies(path: Path, kind: Kind, study: Path | None) -> None:
    folder = path.parent
    ours = kind is Kind.EMULATOR and study is not None and folder.samefile(study)
    if is_study_file(path) and not (ours and path.name == EMULATOR):
        raise _destroys(path, f"a file of the study {folder}")
    if kind is Kind.EMULATOR and is_study(folder) and not ours:
        raise InputError(
            f"{path} is in another study, whose own emulators it could destroy or pass for. "
            "Choose another folder."
        )


def _check_content(path: Path, kind: Kind) -> None:
    held = kind_held(path)
    if held is None or held is kind:
        return
    # Text under a netCDF name is no use to anyone, and other text can only be told by its name.
    if held is not Kind.OTHER or (kind in NETCDF_KINDS and kind_named(path) is not Kind.MAP):
        raise _destroys(path, held.value)


def _destroys(path: Path, what: str) -> InputError:
    return InputError(f"Writing {path} would destroy {what}. Choose another name.")
