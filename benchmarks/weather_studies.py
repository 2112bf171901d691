"""Whole studies under gridded weather, through the commands: reading, solving and storing.

Usage: weather_studies.py [PART...]. `decade` needs 5 GB of temporary space.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import weather
import xarray as xr
import yaml
from common import cli, run_chosen
from weather import ASH3D

import ash3demu
from ash3demu.config.planning import cases_to_run
from ash3demu.core.gridded import Area
from ash3demu.weather.made_up import write_made_up

AREA = Area(-130, -115, 39, 54)
CONFIG = {
    "vent": {"lon": -123.5, "lat": 46.5},
    "weather": {"files": "weather.nc"},
    "simulator": "builtin",
    "source": "suzuki",
    "follow_h": 24,
    "inputs": {
        "volume_km3": 0.05,
        "height_km": [8, 18],
        "duration_h": [1, 6],
        "suzuki_a": 4,
        "grain_mean_phi": 2,
        "grain_sd_phi": 1.5,
        "particle_density_kgm3": 2000,
        "diffusivity_m2s": 0,
    },
    "bins": {"phi": [-1, 5]},
    "grid": {"cell_deg": 0.1, "lon": [-125.5, -119.6], "lat": [43.5, 49.4]},
    "sites": {"town": "122W,46.6N"},
}


def study(folder, name, runs, *options, diffusivity=0, **changes):
    """The costs of `design` and of `run` on one core."""
    inputs = {**CONFIG["inputs"], "diffusivity_m2s": diffusivity}
    (folder / "config.yaml").write_text(yaml.safe_dump({**CONFIG, "inputs": inputs, **changes}))
    with Path(os.devnull).open("w") as quiet:
        designing = cli(
            "design", folder / "config.yaml", "-n", runs, "-o", folder / name, stderr=quiet
        )
        return designing, cli("run", folder / name, "-j", 1, *options, stderr=quiet)


def ash3d_s(folder, runs):
    """The mean CPU time of the bare binary for some of a study's scenarios, with one write time."""
    found = ash3demu.Study(folder)
    scenarios = found.library().attached(found.config, found.scenarios())
    cases = (cases_to_run(found.config, scenarios, run, 0, [None]).cases[0] for run in runs)
    return np.mean([weather.ash3d_s(replace(case, timed=None)) for case in cases])


def against_ash3d():
    """Ash3d has all sizes in one run. Our start-up is counted, over 300 scenarios."""
    print("| K, m²/s | Built-in, ms | Ash3d, s | Times faster |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_made_up(folder / "weather.nc", AREA, 0, 24 * 30, 6, 0.5, seed=31)
        study(folder, "compiling", 1, diffusivity=500)
        for k in (0, 500):
            ours = study(folder, f"ours{k}", 300, diffusivity=k)[1].cpu_s / 300
            theirs = ash3d_s(folder / f"ours{k}", range(0, 300, 40)) if ASH3D else np.nan
            print(f"| {k} | {1000 * ours:.1f} | {theirs:.1f} | {theirs / ours:.0f} |", flush=True)


def decade():
    print("| Record | GB | `design`, s | MB | `run`, ms a scenario | MB |")
    for name, days in (("A week", 7), ("Ten years", 3652)):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "weather.nc")
            write_made_up(file, AREA, 0, 24 * days, 6, 0.5, seed=32)
            designing, running = study(Path(folder), "study", 300)
            print(
                f"| {name} | {file.stat().st_size / 1e9:.2f} | {designing.cpu_s:.1f} | "
                f"{designing.peak_mb:.0f} | {running.cpu_s / 0.3:.1f} | {running.peak_mb:.0f} |",
                flush=True,
            )


def automatic_domain():
    """A map of 30 km around the vent, against the same cells of a domain of 12 degrees.

    The step is stated, since Ash3d's own follows the fastest wind in the domain.
    """
    cells = {"cell_deg": 0.1, "max_step_h": 0.02}
    grids = {
        "automatic": {**cells, "margin_cells": 4},
        "wide": {**cells, "lon": [-129.5, -117.5], "lat": [40.5, 52.5]},
    }
    with tempfile.TemporaryDirectory() as name:
        folder, maps = Path(name), {}
        write_made_up(folder / "weather.nc", AREA, 0, 24 * 60, 6, 0.5, seed=33)
        for label, grid in grids.items():
            bins = {"phi": [0, 4]}
            study(
                folder, label, 30, diffusivity=500, grid=grid, bins=bins, sites={"vent": "0km,0km"}
            )
            cli("harvest", folder / label, "--maps", folder / f"{label}.nc")
            maps[label] = xr.load_dataset(folder / f"{label}.nc")["thickness"]
    found, truth = xr.align(*maps.values())
    summed = abs(found - truth).sum(("lat", "lon")) / truth.sum(("lat", "lon"))
    cell = abs(found / truth - 1).to_numpy()[truth > 0.1]
    print(f"Summed error: median {summed.median():.2%}, worst {summed.max():.2%}.")
    print(f"Cells over 0.1 mm: 99% within {np.quantile(cell, 0.99):.1%}, worst {cell.max():.1%}.")


if __name__ == "__main__":
    run_chosen([against_ash3d, decade, automatic_domain])
