"""Names for unfinished files, and the removal of those that a killed command left.

A name says which process made it. Locks would not do, since other hosts may not see them.
"""

import os
import re
import shutil
import socket
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex

_NAME = re.compile(r"\.ash3demu-(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.partial")
_ABANDONED_S = 7 * 24 * 3600  # for another machine's, whose processes we cannot see


def partial_in(folder: Path) -> Path:
    """A new name in the folder, for a file or a folder that is still being written."""
    return folder / f".ash3demu-{_machine()}-{os.getpid()}-{token_hex(4)}.partial"


def remove_leftovers(folder: Path) -> None:
    """Remove the unfinished files of commands that have ended, as far as we are allowed to."""
    for path in folder.glob(".ash3demu-*.partial"):
        with suppress(OSError):
            if _abandoned(path):
                discard(path)


def discard(path: Path) -> None:
    """Remove a file or a folder, if it is there and we may."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _abandoned(path: Path) -> bool:
    maker = _NAME.fullmatch(path.name)
    if maker is None:
        return False
    if maker["machine"] != _machine():
        return time.time() - path.stat().st_mtime > _ABANDONED_S
    try:
        os.kill(int(maker["pid"]), 0)  # signal 0 only asks whether the process exists
    except ProcessLookupError:
        return True
    return False


@cache
def _machine() -> str:
    """The same for all processes that can see each other's ids: one host, boot and container."""
    facts = [socket.gethostname()]
    with suppress(OSError):  # only Linux has these
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        facts.append(str(Path("/proc/self/ns/pid").readlink()))
    return f"{zlib.crc32(' '.join(facts).encode()):08x}"
