"""How batches scale, and whether they survive being killed.

Usage: batches.py [PART...]
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path
from threading import Event

from common import COMMAND, DATA, cli, measure, run_chosen

import ash3demu
from ash3demu.config.planning import cases_to_run
from ash3demu.core.eruption import Grain
from ash3demu.simulators.base import Deadline, Identity
from ash3demu.simulators.registry import SIMULATORS, get_simulator

CONFIG = DATA / "single-sizes.yaml"  # the Setting Two grid, and one unit run per scenario
QUIET = {"stderr": subprocess.DEVNULL}


class Replay:
    """A simulator that costs nothing, but whose maps are real ones and compress like them."""

    identity = Identity("builtin", "replay")

    def __init__(self, study):
        builtin, scenarios = get_simulator("builtin"), study.scenarios()
        units = (
            cases_to_run(study.config, scenarios, run, 0, [Grain(run % 11 - 6, 1000, 0.44)]).cases[
                0
            ]
            for run in range(44)
        )
        self._deposits = cycle([builtin.simulate(unit, Deadline.start(600)) for unit in units])

    def simulate(self, unit, deadline):
        return next(self._deposits)


def replay(folder, stop_after):
    replayed, cancel = Replay(ash3demu.Study(folder)), Event()
    SIMULATORS["builtin"] = lambda *_: replayed
    started = time.perf_counter()

    def progress(ended, wanted):
        if ended >= int(stop_after) and not cancel.is_set():
            Path(folder).with_name("seconds").write_text(str(time.perf_counter() - started))
            cancel.set()

    ash3demu.run(folder, simulator="builtin", progress=progress, cancel=cancel)


def scale():
    for runs in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as work:
            study, seconds, most = Path(work, "study"), Path(work, "seconds"), runs - 100
            cli("design", CONFIG, "-n", runs, "-o", study)
            batch = measure([sys.executable, __file__, "replay", study, most])
            per_run_ms = 1000 * float(seconds.read_text()) / most
            status = cli("status", study, **QUIET)
            measure([sys.executable, __file__, "replay", study, 1])
            files = list(study.iterdir())
            print(
                f"{runs:,} unit runs: {per_run_ms:.2f} ms each; status {status.wall_s:.2f} s; "
                f"a resume's first result after {float(seconds.read_text()):.2f} s; driver "
                f"{batch.peak_mb:.0f} MB; {len(files)} files, "
                f"{sum(file.stat().st_size for file in files) / runs / 1000:.1f} kB per unit run."
            )


def _stored(study):
    with closing(sqlite3.connect(study / "study.sqlite")) as db:
        return dict(db.execute("SELECT unit, thickness FROM maps"))


def kills(times=100, runs=3000):
    """Half come at any moment from the start, and half soon after a batch's first result."""
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as work:
        whole, broken = Path(work, "whole"), Path(work, "broken")
        for study in (whole, broken):
            cli("design", CONFIG, "-n", runs, "-o", study)
        cli("run", whole, "--simulator", "builtin", **QUIET)
        before, killed, lost, record = {}, 0, 0, broken / "study.sqlite"
        for attempt in range(times):
            command = [
                *COMMAND,
                "run",
                broken,
                "--simulator",
                "builtin",
                "-j",
                f"{attempt % 3 + 1}",
            ]
            size = record.stat().st_size
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, **QUIET) as batch:
                while attempt % 2 and record.stat().st_size <= size and batch.poll() is None:
                    time.sleep(0.001)
                time.sleep(chance.uniform(0, 0.2 if attempt % 2 else 1.5))
                batch.kill()
            now = _stored(broken)
            killed += batch.returncode < 0
            lost += len(before.items() - now.items())
            before = now
        cli("run", broken, "--simulator", "builtin", **QUIET)
        tables = {(study / "results.csv").read_bytes() for study in (whole, broken)}
        same = _stored(broken) == _stored(whole) and len(tables) == 1
        print(
            f"{killed} kills over the first {len(before):,} of {runs:,} unit runs: {lost} lost. "
            f"The finished study {'equals' if same else 'DIFFERS FROM'} an unbroken one."
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["replay"]:
        replay(*sys.argv[2:])
    else:
        run_chosen([scale, kills])
