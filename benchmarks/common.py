"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import ash3demu

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
COMMAND = [sys.executable, "-m", "ash3demu"]
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float  # with that of its children
    peak_mb: float


def measure(command, **options):
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb)


def cli(*words, **options):
    return measure([*COMMAND, *words], **options)


def as_in_the_paper(name):
    """A bundled setting at Ash3d's own time step, which the paper kept even in calm air."""
    config = ash3demu.load_config(name)
    return config.changed(grid=config.grid.model_dump() | {"max_step_h": 1})


def built_in_study(config, folder, runs=None, unfinished=0, **options):
    """Designs it unless it is there, and runs what is missing. That many may stay unfinished."""
    if not folder.exists():
        ash3demu.design(config, folder, runs=runs, **options)
    run = [*COMMAND, "run", folder, "--simulator", "builtin"]
    if code := subprocess.run(run, stdout=subprocess.DEVNULL).returncode:
        left = ash3demu.status(folder)
        if code != 1 or left.failed or left.pending or not 0 < left.unfinished <= unfinished:
            sys.exit(f"Failed: see `ash3demu status {folder}`")
    return folder


def markdown(frame):
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy(dtype=object)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def run_chosen(parts):
    """Run the functions named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"There is no part {unknown.pop()}. Choose from: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
        sys.stdout.flush()
