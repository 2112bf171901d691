"""Default `hazard` against brute force, and its cost at scale.

Usage: hazard.py [PART...]
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from common import ROOT, cli, markdown, run_chosen
from make_winds import invent

import ash3demu
from ash3demu.analysis.draws import STREAM
from ash3demu.config.drawing import latin_hypercube
from ash3demu.study.store.results import run_maps

DRAWS = 100
RECORD = {"winds": {"files": [str(ROOT / "configs" / "demo-winds.csv")]}}
COLUMN = {"source": "suzuki"}
USUAL = {
    "grain_mean_phi": [-1, 1],
    "grain_sd_phi": [0.8, 1.6],
    "duration_h": [0.5, 3],
    "particle_density_kgm3": 1400,
}


def gaussian(fastest, from_deg):
    return {
        "wind_peak_km": [8, 12],
        "wind_width_km": [5, 9],
        "wind_max_ms": fastest,
        "wind_from_deg": from_deg,
    }


# Each has its volume, height, diffusivity, other inputs, grid and other keys.
SET_UPS = {
    "Tiny, no diffusion": (
        *([1e-5, 1e-4], [4, 8], 0, gaussian([4, 15], [200, 230])),
        *({"cell_km": 1, "layer_km": 0.5}, {}),
    ),
    "Huge, weak diffusion": (
        *([30, 200], [25, 40], 100, gaussian([10, 25], [60, 120]) | {"suzuki_a": 8}),
        *({"cell_km": 20, "layer_km": 2.5}, COLUMN),
    ),
    "Turning winds, strong diffusion": (
        *([1e-3, 1e-2], [8, 14], 5000, {"suzuki_a": 4}),
        *({"cell_km": 8, "layer_km": 1.5}, RECORD | COLUMN),
    ),
    "Turning winds, no diffusion": (
        *([1e-3, 1e-2], [8, 14], 0, {"aggregate_fraction": [0.5, 1]}),
        *({"cell_km": 5, "layer_km": 1}, RECORD | {"source": "line"}),
    ),
    "Nearly calm": (
        *([1e-4, 1e-3], [6, 9], 1500, gaussian([0, 3], [0, 360])),
        *({"cell_km": 3, "layer_km": 1}, {}),
    ),
    "Fine ash, one wind direction": (
        *([3e-3, 3e-2], [10, 15], 800, gaussian([10, 20], 300) | {"grain_mean_phi": [1, 2.5]}),
        *({"cell_km": 5, "layer_km": 1.5}, {}),
    ),
    "Large, stated extent": (
        *([1, 10], [18, 28], 1000, gaussian([15, 35], [250, 290]) | {"suzuki_a": 5}),
        *({"cell_km": 3, "layer_km": 2, "x_km": [-30, 120], "y_km": [-60, 60]}, COLUMN),
    ),
}


def fitted_study(tree, work, runs=12):
    """With the quickest emulator, since `hazard` takes only the config from it."""
    (work / "config.yaml").write_text(yaml.safe_dump(tree))
    study = ash3demu.design(work / "config.yaml", work / "study", runs=runs)
    ash3demu.run(study)
    return ash3demu.fit(study, method="profile")


def by_brute_force(config, found, work):
    """Every draw through `design` and `run`, on the config's own cells over the whole map."""
    grid, cell_km = found.maps.grid, config.grid.cell_km
    domain = grid.covered_by(cell_km).widened(0 if config.grid.x_km else 20)
    extent = {"x_km": domain.x_km[[0, -1]].tolist(), "y_km": domain.y_km[[0, -1]].tolist()}
    drawn = latin_hypercube(config, DRAWS, config.seed, STREAM, found.population.library)
    pd.DataFrame(drawn.table()).to_csv(work / "drawn.csv", index=False)
    stated = config.changed(grid=config.grid.model_dump() | extent)
    study = ash3demu.design(stated, work / "brute", table=work / "drawn.csv")
    if ash3demu.run(study).done < DRAWS:
        raise SystemExit(f"Some brute-force runs of {config.name} gave no result.")
    over, step = np.zeros(found.maps.exceedance[0].shape), round(grid.cell_km / cell_km)
    for run, volume in enumerate(drawn["volume_km3"]):
        whole = run_maps(study, np.array([run])).reshape(domain.shape)
        thickness = volume * domain.crop(whole, grid.covered_by(cell_km))[::step, ::step]
        over += thickness > found.thresholds[:, None, None]
    return over / DRAWS


def brute_force():
    rows = []
    for name, (volume, height, diffusivity, inputs, grid, keys) in SET_UPS.items():
        inputs = USUAL | {"height_km": height, "diffusivity_m2s": diffusivity} | inputs
        tree = {"seed": 2, "simulator": "builtin"}
        tree |= {"inputs": inputs | {"volume_km3": {"log": volume}}}
        tree |= {"grid": grid, "sites": {"site": [3 * grid["cell_km"], 0]}} | keys
        with tempfile.TemporaryDirectory() as work:
            emulator = fitted_study(tree, Path(work))
            started = time.process_time()
            found = ash3demu.hazard(emulator, DRAWS)
            between = time.process_time()
            config = ash3demu.Study(Path(work, "study")).config
            truth = by_brute_force(config, found, Path(work))
        error, lowest = abs(found.maps.exceedance[0] - truth), truth[0]
        rim = max(lowest[[0, -1]].max(), lowest[:, [0, -1]].max())
        rows.append(
            {
                "Set-up": name,
                "Cells": "{1} x {0}".format(*found.maps.grid.shape),
                "Worst cell": f"{error.max():.2f}",
                "On the study's map": f"{found.maps.grid.crop(error, config.map_grid).max():.2f}",
                "At the rim": "stated" if config.grid.x_km else f"{rim:.2f}",
                "CPU s a draw": f"{(between - started) / DRAWS:.2f}",
                "Brute force": f"{(time.process_time() - between) / DRAWS:.2f}",
            }
        )
        print(*rows[-1].values(), sep=", ", flush=True)
    print(markdown(pd.DataFrame(rows)))


def scale():
    config = ash3demu.load_config("demo-hazard").model_dump(mode="json", exclude_none=True)
    config["inputs"] |= {"height_km": [8, 25]}
    del config["inputs"]["ground_km"], config["vent"]
    config["bins"], config["winds"] = {"phi": [-6, 4]}, {"files": ["winds.csv"]}
    config["grid"] = {"cell_km": 2, "x_km": [-78, 120], "y_km": [-100, 98]}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        invent(1460).to_csv(work / "winds.csv", index=False)
        fitted_study(config, work)
        for n in (50, 200):
            cost = cli("hazard", work / "study", "-n", n, "-o", work / "out")
            print(
                f"hazard, {n:,} scenarios of 11 sizes on 100 x 100 cells: {cost.wall_s:.0f} s, "
                f"{cost.cpu_s:.0f} CPU s, {cost.peak_mb:.0f} MB."
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen([brute_force, scale])
