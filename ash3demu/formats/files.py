"""Reading users' text, and writing files that are never left half done."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ash3demu.errors import Ash3demuError, InputError
from ash3demu.formats.guard import Output, check_new_folder, note_input
from ash3demu.formats.leftovers import discard, partial_in, remove_leftovers

# With more code pages than these, a table's few accents are taken for another language's.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be ascii cp1252 cp932 cp1251 cp1253"
# Within `together`: each file's name, with the finished file that is waiting to take it.
_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting", default=None)


def open_text(path: Path, max_bytes: int) -> TextIO:
    """Open a user's text, in Unicode or a Windows code page. It may be packed as .gz."""
    import chardet

    content = read_bytes(path, max_bytes)
    found = chardet.detect(content, max_bytes=max_bytes, include_encodings=_ENCODINGS.split())
    if not found["encoding"]:
        raise InputError(f"{path} is not text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').")
    return io.TextIOWrapper(io.BytesIO(content), found["encoding"], errors="replace")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """A user's file, unpacked if it is .gz."""
    content = io.BytesIO()
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with _reading(path), opener(path, "rb") as file:
        size = path.stat().st_size
        while size <= max_bytes and (block := file.read(2**16)):
            content.write(block)
            size = content.tell()
    if size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    return content.getvalue()


def first_bytes(path: Path) -> bytes:
    """A file's first four bytes, which tell binary formats apart."""
    with _reading(path), path.open("rb") as file:
        return file.read(4)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    note_input(path)
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name to write to, which takes the place of `path` on success."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
        with writing_to(path):
            yield path
        return
    target, waiting = path.resolve(), _waiting.get()
    remove_leftovers(target.parent)
    partial = partial_in(target.parent)
    try:
        with writing_to(path):
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())  # a network disk may only now say that it is full
            if waiting is None:
                partial.replace(target)
            else:
                waiting[target] = partial
    except BaseException:
        discard(partial)
        raise


@contextmanager
def together(outputs: Iterable[Output]) -> Iterator[list[Path]]:
    """Files written inside appear only once all are whole, in a folder that is made if need be.

    Any of the `outputs` that was not written is removed, or an earlier one would pass for new.
    The list is filled at the end, with those that were written.
    """
    paths = [Path(output.path) for output in outputs if output.path is not None]
    with writing_to(paths[0].parent):
        paths[0].parent.mkdir(parents=True, exist_ok=True)
    waiting: dict[Path, Path] = {}
    written: list[Path] = []
    token = _waiting.set(waiting)
    try:
        yield written
        for path in paths:
            if path.is_file() and path.resolve() not in waiting:
                path.unlink()
        for target, partial in waiting.items():
            partial.replace(target)
        written += filter(Path.exists, paths)
    finally:
        _waiting.reset(token)
        for partial in waiting.values():
            discard(partial)


@contextmanager
def set_aside(path: Path) -> Iterator[None]:
    """Remove a file, but put it back if what follows fails with a known error."""
    partial = partial_in(path.parent)
    with writing_to(path), suppress(FileNotFoundError):
        path.rename(partial)
    try:
        yield
    except Ash3demuError:
        with suppress(OSError):
            partial.rename(path)
        raise
    finally:
        discard(partial)


@contextmanager
def new_folder(folder: Path, first: str = "") -> Iterator[Path]:
    """A temporary folder to fill, whose content appears in `folder` on success.

    An empty folder stays where it is, since it may be the shell's own or a mount. The files are
    then moved in one by one, beginning with the one named `first`.
    """
    check_new_folder(folder)
    target = folder.resolve()
    draft = partial_in(target if target.exists() else target.parent)
    try:
        with writing_to(folder):
            draft.mkdir(parents=True)
            yield draft
            if draft.parent == target:
                for file in sorted(draft.iterdir(), key=lambda file: file.name != first):
                    file.rename(target / file.name)
            else:
                draft.rename(target)
    except Ash3demuError as error:  # name the folder that the user knows
        error.args = (str(error).replace(str(draft), str(folder)),)
        raise
    finally:
        discard(draft)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into an error that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Ash3demuError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write a .npz file, whole or not at all, and make its folder if need be."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
