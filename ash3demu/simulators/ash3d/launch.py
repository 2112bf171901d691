"""Runs the binary so that it cannot outlive us."""

import os
import select
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from ash3demu.simulators.base import Deadline, RunFailed

# Only what finds shared libraries is passed on: ASH3DCFL, for one, would change the results.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_POLL_S = 0.1
STALL_S = 600.0


def _stall_check(*files: Path) -> Callable[[], None]:
    """A check that fails once none of the files has changed for STALL_S."""
    seen: list[int] = []
    since = monotonic()

    def check() -> None:
        nonlocal seen, since
        if monotonic() - since < STALL_S:
            return
        now = []
        for file in files:
            with suppress(FileNotFoundError):
                now.append(file.stat().st_mtime_ns)
        if now == seen:
            raise RunFailed(f"Ash3d hung: it took no step in {STALL_S:g} s")
        seen, since = now, monotonic()

    return check


def supervise(command: list[str], folder: Path, log: Path, deadline: Deadline) -> int:
    """Run a command to its end or the deadline, and return its exit code.

    A small shell leads the command's process group and waits on a pipe from us. When the pipe
    closes, because we are done or because we were killed, the shell ends the whole group.
    """
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    watcher = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    ended, alive = os.pipe()
    with (
        os.fdopen(ended, "rb"),
        os.fdopen(alive, "wb") as ours,
        subprocess.Popen(watcher, stdin=subprocess.PIPE, process_group=0) as leader,
        log.open("wb") as output,
        subprocess.Popen(
            command,
            cwd=folder,
            env={**environment, "OMP_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=leader.pid,
            pass_fds=[alive],
        ) as process,
    ):
        ours.close()
        # The command's copy of the pipe closes as it exits, which wakes us with no delay.
        waiting = select.poll()
        waiting.register(ended)
        progressed = _stall_check(log, folder / "progress.txt")
        try:
            while process.poll() is None:
                deadline.check()
                progressed()
                if waiting.poll(1000 * _POLL_S):
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            return process.returncode
        finally:
            os.killpg(leader.pid, signal.SIGKILL)
