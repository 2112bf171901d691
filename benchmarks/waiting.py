"""How long each command and its Python call keep a user waiting, cold and warm.

Times are CPU seconds. "Cold" has no compiled code on disk. A call is timed cold with its imports,
and then again in the same process. "Silence" is the longest that the warm command said nothing, in
wall seconds. MB is never under this script's own 110. The large inputs are ten times the usual
size, and take hours in all.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import COMMAND, ROOT, cli, measure

sys.path.append(str(ROOT / "tests"))
from cloud_truths import sheared_plume
from fusion_truths import write_truth

YARDSTICK = [sys.executable, "-c", "import numpy, pandas, scipy, numba, netCDF4"]
TWICE = """
import os, time
import ash3demu as a
before = 0.0
for folder in ("first", "again"):
    os.chdir(folder)
    {call}
    os.chdir("..")
    with open("seconds", "a") as file:
        print(time.process_time() - before, file=file)
    before = time.process_time()
"""
SIZES = {  # small, and ten times the usual
    "runs": (30, 1500),
    "scenarios": (10, 10_000),
    "base": (16, 16_384),
    "draws": (1, 10_000),
    "members": (2, 2000),
    "profiles": (10, 14_600),
    "sites": (30, 3000),
    "side": (30, 200),
    "samples": (12, 500),
    "particles": (1000, 100_000),
}


class Row(NamedTuple):
    needs: str  # names of `Inputs`' methods
    command: str
    call: str | None


# fmt: off
ROWS = {
    "help": Row("", "--help", None),
    "init": Row("", "init -o out", "a.init('out')"),
    "design": Row("", "design demo -n {runs} -o out", "a.design('demo', 'out', runs={runs})"),
    "run": Row("designed", "run designed", "a.run('designed')"),
    "estimate": Row("designed", "run designed --estimate", "a.estimate('designed')"),
    "status": Row("study", "status study", "a.status('study')"),
    "export": Row("study", "export study 0 -o out", "a.export('study', 0, 'out')"),
    "extend": Row("study", "extend study -n {runs}", "a.extend('study', runs={runs})"),
    "harvest": Row("study", "harvest study --maps out.nc", "a.harvest('study', maps='out.nc')"),
    "import": Row("study", "import demo study/results.csv -o out",
                  "a.import_results('demo', 'study/results.csv', 'out')"),
    "fit": Row("study", "fit study", "a.fit('study')"),
    "validate": Row("study", "validate study", "a.cross_validate('study')"),
    "predict": Row("fitted tables", "predict fitted tables/scenarios.csv -o out.csv",
                   "a.predict('fitted', 'tables/scenarios.csv', 'out.csv')"),
    "hazard": Row("fitted", "hazard fitted -n {draws} -o out", "a.hazard('fitted', {draws})"),
    "forecast": Row("weather",
                    "forecast weather/forecast.yaml --weather weather/w.nc -n {members} -o out",
                    "a.forecast('weather/forecast.yaml', {members}, weather=['weather/w.nc'])"),
    "simulate": Row("", "simulate demo-hazard -n {members} -o out.nc",
                    "a.simulate('demo-hazard', {members}, output='out.nc')"),
    "sensitivity": Row("fitted", "sensitivity fitted -n {base} -o out",
                       "a.sensitivity('fitted', {base})"),
    "invert": Row("fitted deposit", "invert fitted deposit/seen.csv -o out",
                  "a.invert('fitted', 'deposit/seen.csv')"),
    "winds": Row("tables", "winds tables/winds.csv", "a.read_winds(['tables/winds.csv'])"),
    "fuse": Row("field", "fuse field/field.csv field/seen.csv -o out.csv",
                "a.fuse('field/field.csv', 'field/seen.csv')"),
    "score": Row("tables", "score tables/pairs.csv", "a.score('tables/pairs.csv')"),
    "cloud-fit": Row("cloud", "cloud fit cloud/points.csv -o out.nc",
                     "a.fit_cloud('cloud/points.csv')"),
    "cloud-density": Row("cloud", "cloud density cloud/mix.nc -o out.nc",
                         "list(a.cloud_density('cloud/mix.nc').grids()[1])"),
    "cloud-compare": Row("cloud", "cloud compare cloud/mix.nc cloud/points.csv -o out.csv",
                         "a.compare_clouds('cloud/mix.nc', 'cloud/points.csv')"),
    "cloud-track": Row("cloud", "cloud track cloud/mix.nc -o out.csv",
                       "a.track_cloud('cloud/mix.nc')"),
}
# fmt: on


class Inputs:
    """Folders of inputs at one size. Each is made by the method of its name, when first needed."""

    def __init__(self, home, size):
        self.home, self.size, self.rng = home, size, np.random.default_rng(0)

    def get(self, name):
        if not (folder := self.home / name).exists():
            folder.mkdir(parents=True)
            getattr(self, name)(folder)
        return folder

    def designed(self, folder):
        quietly("design", "demo", "-n", self.size["runs"], "-o", folder)

    def study(self, folder):
        quietly("run", shutil.copytree(self.get("designed"), folder, dirs_exist_ok=True))

    def fitted(self, folder):
        quietly("fit", shutil.copytree(self.get("study"), folder, dirs_exist_ok=True))

    def tables(self, folder):
        ranges = {"volume_km3": (0.005, 0.05), "height_km": (12, 18), "grain_mean_phi": (-0.5, 0.5)}
        ranges |= {"grain_sd_phi": (1.2, 1.8), "wind_peak_km": (11, 13), "wind_width_km": (5, 7)}
        ranges |= {"wind_max_ms": (8, 27)}
        count = self.size["scenarios"]
        drawn = {name: self.rng.uniform(*ends, count) for name, ends in ranges.items()}
        pd.DataFrame(drawn).to_csv(folder / "scenarios.csv", index=False)
        pairs = pd.DataFrame(self.rng.lognormal(size=(count, 2)), columns=["measured", "modelled"])
        pairs.to_csv(folder / "pairs.csv", index=False)
        times = pd.date_range("2010-01-01", periods=self.size["profiles"], freq="6h")
        winds = pd.MultiIndex.from_product([times, range(30)], names=["time", "height_km"])
        speeds = self.rng.normal(5, 8, (len(winds), 2)).round(1)
        pd.DataFrame(speeds, winds, ["u_ms", "v_ms"]).to_csv(folder / "winds.csv")

    def deposit(self, folder):
        import ash3demu

        km = self.rng.uniform([-8, -35], [8, -4], (self.size["samples"], 2))
        one = pd.read_csv(self.get("tables") / "scenarios.csv").head(1)
        sites = {f"s{n}": tuple(at) for n, at in enumerate(km)}
        found = ash3demu.load_emulator(self.get("fitted")).predict(one, sites=sites).tail(len(km))
        mm = found["thickness_mm"].to_numpy() * self.rng.lognormal(0, 0.2, len(km))
        table = pd.DataFrame(km, columns=["x_km", "y_km"]).assign(thickness_mm=mm)
        table.to_csv(folder / "seen.csv", index=False)

    def weather(self, folder):
        shutil.copy(ROOT / "docs" / "examples" / "forecast.yaml", folder)
        quietly("winds", "--made-up", "--at", "15,37.75", "-o", folder / "w.nc")

    def field(self, folder):
        shape = {"sites": self.size["sites"], "side": self.size["side"]}
        write_truth("downscaler", 7, tests=1, folder=folder, **shape)

    def cloud(self, folder):
        sheared_plume(self.size["particles"]).to_csv(folder / "points.csv", index=False)
        quietly("cloud", "fit", folder / "points.csv", "-o", folder / "mix.nc")


def quietly(*words):
    cli(*words, stderr=subprocess.DEVNULL)


def watched(command, **options):
    """Its CPU seconds, its memory in MB, and its longest silence."""
    said, moments = [], [time.perf_counter()]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        for line in process.stderr:
            said.append(line)
            moments.append(time.perf_counter())
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}\n{''.join(said)}")
    silence = np.diff([*moments, time.perf_counter()]).max()
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, peak_mb, silence


def timed(row, inputs, with_call):
    """The cells of a row. Every trial has its own copy of the inputs, which it may change."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for trial in ("cold", "warm", "first", "again"):
            (work / trial).mkdir()
            for needed in row.needs.split():
                shutil.copytree(inputs.get(needed), work / trial / needed)
        command = [*COMMAND, *row.command.format(**inputs.size).split()]
        env = os.environ | {"NUMBA_CACHE_DIR": str(work / "compiled")}
        cold = watched(command, cwd=work / "cold", env=env)[0]
        warm, peak_mb, silence = watched(command, cwd=work / "warm", env=env)
        yardstick = np.median([measure(YARDSTICK).cpu_s for _ in range(3)])
        calls = ["", ""]
        if row.call and with_call:
            program = TWICE.format(call=row.call.format(**inputs.size))
            env["NUMBA_CACHE_DIR"] = str(work / "compiled-for-python")
            watched([sys.executable, "-c", program], cwd=work, env=env)
            calls = [f"{float(s):.2f}" for s in (work / "seconds").read_text().split()]
    command_s = (f"{seconds:.2f} ({seconds / yardstick:.1f})" for seconds in (cold, warm))
    return [*command_s, *calls, f"{peak_mb:.0f}", f"{silence:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Default: all of {', '.join(ROWS)}.")
    parser.add_argument("--size", choices=["small", "large"], help="Default: both.")
    parser.add_argument("--no-calls", action="store_true", help="Time only the commands.")
    chosen = parser.parse_args()
    if unknown := set(chosen.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"In brackets, times over that of `{YARDSTICK[-1]}`.\n")
    print("| Command | Size | Cold | Warm | Call, cold | Call, again | MB | Silence |")
    print("|---" * 8 + "|")
    for column, size in enumerate(("small", "large")):
        if chosen.size not in (None, size):
            continue
        with tempfile.TemporaryDirectory() as home:
            inputs = Inputs(Path(home), {key: both[column] for key, both in SIZES.items()})
            for name in chosen.rows or ROWS:
                cells = timed(ROWS[name], inputs, not chosen.no_calls)
                print(f"| {' | '.join([name, size, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
