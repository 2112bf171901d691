"""Scratch folders that do not pile up, on a disk that other machines may be using too.

A lock shows that a folder's run is alive, but only to the machine that took it. So a folder's name
says which machine that is, and when the run must have ended.
"""

import fcntl
import hashlib
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time

_PREFIX = "ash3demu-run-"
_NAME = re.compile(rf"{_PREFIX}(?P<machine>\w+)-(?P<expires>\d+)-\w+")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_GRACE_S = 7 * 86400  # for wrong clocks and sleeping machines
_FOR_EVER_S = 1e10


def _machine(root: Path) -> str:
    """A tag shared only by processes that see each other's locks: one kernel, and one mount."""
    boot = ""
    with suppress(OSError):  # only Linux has it
        boot = _BOOT_ID.read_text(encoding="ascii")
    facts = socket.gethostname(), boot, root.stat().st_dev
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which the kernel frees however we die; then remove the folder."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(handle)


@contextmanager
def scratch_folder(limit_s: float) -> Iterator[Path]:
    """An empty folder for a run that ends within `limit_s`. It is removed afterwards."""
    root = Path(tempfile.gettempdir())
    expires = int(time() + min(_FOR_EVER_S, limit_s) + _GRACE_S)
    folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{_machine(root)}-{expires}-", dir=root))
    with _held(folder):
        work = folder / "work"
        work.mkdir()
        yield work


def remove_abandoned_scratch() -> None:
    """Remove the folders of killed runs: this machine's at once, and others' when they expire."""
    root = Path(tempfile.gettempdir())
    for folder in root.glob(_PREFIX + "*"):
        if not (name := _NAME.fullmatch(folder.name)):
            continue
        with suppress(OSError):  # in use, or somebody else's
            # One without work/ may be too new to be locked yet.
            lock_tells = name["machine"] == _machine(root) and (folder / "work").exists()
            if lock_tells or time() > int(name["expires"]):
                with _held(folder):
                    pass
