import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import netCDF4
import numpy as np
import psutil
import pytest
import yaml
from click.testing import CliRunner

from ash3demu.cli import main
from ash3demu.core.case import Case, Densities, Domain
from ash3demu.core.eruption import Eruption, Grain, Pulse
from ash3demu.core.inputs import WIND_INPUTS
from ash3demu.core.weather import GaussianWind
from ash3demu.emulators.physics.steady.steps import unit_steps
from ash3demu.physics.grid import Grid
from ash3demu.simulators.base import Deadline

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
FIELD = ROOT.parent / "shared" / "field"
needs_field = pytest.mark.skipif(not FIELD.is_dir(), reason="needs the files in ../shared/field")
SMALL_GRID = Grid(2.0, -5, 5, -10, 4)
TRANSPORT = {
    "height_km": 8.3,
    "wind_peak_km": 10,
    "wind_width_km": 6,
    "wind_max_ms": 10,
    "wind_from_deg": 0,
    "duration_h": 1,
    "diffusivity_m2s": 3000,
    "particle_density_kgm3": 1000,
}
DEFAULTS = {"shape_factor": 0.44, "magma_density_kgm3": 2500, "deposit_density_kgm3": 1000}
NO_WIND = dict.fromkeys(["wind_peak_km", "wind_width_km", "wind_max_ms", "wind_from_deg"])
ONE_SIZE = {"grain_mean_phi": 0, "grain_sd_phi": 0}


def case(sizes=None, grid=SMALL_GRID, source="point", layer_km=1.0, max_step_h=1.0, **inputs):
    """`sizes` are shares by phi, and `weather` takes the place of the Gaussian wind."""
    weather = inputs.pop("weather", None)
    given = {name: float(value) for name, value in {**TRANSPORT, **DEFAULTS, **inputs}.items()}
    properties = given["particle_density_kgm3"], given["shape_factor"]
    grains = {Grain(float(phi), *properties): share for phi, share in (sizes or {0: 1.0}).items()}
    pulse = Pulse(given["duration_h"], given["height_km"])
    suzuki_a = given["suzuki_a"] if source == "suzuki" else None
    return Case(
        Eruption(0.0, pulse, source, suzuki_a, grains),
        weather or GaussianWind(*(given[name] for name in WIND_INPUTS)),
        Domain(grid._replace(cell_km=float(grid.cell_km)), layer_km),
        given["diffusivity_m2s"],
        Densities(given["magma_density_kgm3"], given["deposit_density_kgm3"]),
        max_step_h,
    )


def steps_of(run):
    """A case of one size, as the steady solution takes it."""
    column = run.column.take(np.newaxis)
    fall_ms, duration_h = run.fastest_ms[None], np.array([run.eruption.pulse.duration_h])
    return unit_steps(column, fall_ms, fall_ms, duration_h, run.grid.cell_km, run.max_step_h)


def simulate(simulator, run, seconds=300):
    return simulator.simulate(run, Deadline.start(seconds))


def write_config(path="config.yaml", inputs=None, **keys):
    tree = {
        "runs": 4,
        "simulator": "builtin",
        "inputs": {
            **TRANSPORT,
            "volume_km3": [0.01, 1],
            "height_km": [6, 10],
            "grain_mean_phi": [-1, 0],
            "grain_sd_phi": 1,
            "wind_max_ms": [5, 15],
            **(inputs or {}),
        },
        "bins": {"phi": [-1, 1]},
        "grid": {"cell_km": 2, "x_km": [-16, 16], "y_km": [-40, 10]},
        "sites": {"target": [0, -10]},
        **keys,
    }
    tree["inputs"] = {name: span for name, span in tree["inputs"].items() if span is not None}
    Path(path).write_text(yaml.safe_dump(tree, sort_keys=False), encoding="utf-8")
    return path


def design(runs=4, inputs=None, folder="study", **keys):
    cli("design", write_config(inputs=inputs, **keys), "-o", folder, "-n", runs)
    return Path(folder)


def cli(*words, code=0):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refused(*words):
    """The one-line message of a command that exits 2."""
    message = cli(*words, code=2).stderr.strip().splitlines()[-1]
    assert message.startswith("Error: ")
    return message


def status(study="study"):
    return json.loads(cli("status", study, "--json").stdout)


def maps(study="study"):
    cli("harvest", study, "--maps", "maps.nc")
    with netCDF4.Dataset("maps.nc") as data:
        data.set_auto_mask(False)
        return data["thickness"][:], data["x"][:], data["y"][:]


def start(*words, **options):
    command = [sys.executable, "-m", "ash3demu", *map(str, words)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.02)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@dataclass
class Fake:
    """Steers the stand-in for Ash3d, which reads its orders from files beside it."""

    folder: Path

    @property
    def binary(self):
        return self.folder / "Ash3d"

    def behave(self, mode, calls=None):
        (self.folder / "mode").write_text(json.dumps([mode, calls]))

    @property
    def calls(self):
        log = self.folder / "calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def alive(self):
        found = []
        for pid in (call["pid"] for call in self.calls):
            try:
                found += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
            except psutil.NoSuchProcess:
                continue
        return found
