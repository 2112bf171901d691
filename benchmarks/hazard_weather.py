"""`hazard` and `forecast` under gridded weather: their cost, their errors and their bands.

Usage: hazard_weather.py [PART...]. `cost` also times $TEPHRA2.
"""

import logging
import os
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from common import ROOT, cli, measure, run_chosen

import ash3demu
from ash3demu.core.gridded import Area, label_hours
from ash3demu.weather.made_up import write_made_up

ETNA = {
    "simulator": "builtin",
    "vent": {"lon": 15.0, "lat": 37.75},
    "weather": {"files": "weather.nc"},
    "source": "suzuki",
    "inputs": {
        "height_km": [8, 20],
        "duration_h": [1, 6],
        "mass_kg": {"log": [1e10, 1e12]},
        "suzuki_a": 4,
        "grain_mean_phi": [-1, 2],
        "grain_sd_phi": [1.5, 2.5],
        "particle_density_kgm3": 1500,
        "diffusivity_m2s": 500,
    },
    "bins": {"phi": [-5, 5]},
    "grid": {"cell_deg": 0.1, "lon": [11.5, 21.5], "lat": [32.75, 42.75]},
    "sites": {
        "Catania": "15.09E,37.50N",
        "Reggio Calabria": "15.65E,38.11N",
        "Catanzaro": "16.59E,38.91N",
        "Syracuse": "15.29E,37.08N",
        "Enna": "14.28E,37.57N",
    },
}
COARSE = ETNA | {
    "bins": {"phi": [0, 3]},
    "grid": {"cell_deg": 0.25, "layer_km": 2, "lon": [13, 20], "lat": [34.75, 40.75]},
}
CLASSES = {
    "small": (0.2, {"height_km": [7, 10], "mass_kg": {"log": [1e9, 3e10]}}),
    "large": (0.004, {"height_km": [15, 25], "mass_kg": {"log": [1e11, 3e12]}}),
}


@contextmanager
def three_years_of_weather():
    with tempfile.TemporaryDirectory() as work, chdir(work):
        first = label_hours(["2010-01-01"])[0]
        write_made_up(Path("weather.nc"), Area(11, 22, 32, 43), first, 3 * 8760, 6, 1.0)
        yield


def tephra2_s(binary, maps=20):
    """For one map of 101 x 101 points, with 15 column steps and 11 sizes."""
    settings = (
        "VENT_EASTING 500000,VENT_NORTHING 4000000,VENT_ELEVATION 1,PLUME_HEIGHT 14000,ALPHA 3,"
        "BETA 1.5,ERUPTION_MASS 1e11,MAX_GRAINSIZE -5,MIN_GRAINSIZE 6,MEDIAN_GRAINSIZE 0.5,"
        "STD_GRAINSIZE 2,EDDY_CONST 0.04,DIFFUSION_COEFFICIENT 500,FALL_TIME_THRESHOLD 3600,"
        "LITHIC_DENSITY 2600,PUMICE_DENSITY 1000,COL_STEPS 15,PART_STEPS 11,PLUME_MODEL 2,"
    )
    Path("t.conf").write_text(settings.replace(",", "\n"))
    x, y = (np.mgrid[-35:66, -50:51] * 10_000).reshape(2, -1)
    np.savetxt("t.grid", np.c_[x + 500_000, y + 4_000_000, 1 + 0 * x], fmt="%d")
    np.savetxt("t.wind", [(1000 * km + 1, 5 + km, 90) for km in range(25)], fmt="%d")
    with Path(os.devnull).open("w") as quiet:
        costs = [measure([binary, "t.conf", "t.grid", "t.wind"], stderr=quiet) for _ in range(maps)]
    return np.mean([one.cpu_s for one in costs])


def cost():
    with three_years_of_weather():
        Path("etna.yaml").write_text(yaml.safe_dump(ETNA))
        cli("hazard", "etna.yaml", "-n", 2, "-o", "out")  # compiles
        for n in (100, 40_000, 10_000):
            spent = cli("hazard", "etna.yaml", "-n", n, "-o", "out")
            print(
                f"{n:,} scenarios: {spent.wall_s:.1f} s, {spent.cpu_s:.1f} CPU s, "
                f"{spent.peak_mb:.0f} MB."
            )
        if binary := os.environ.get("TEPHRA2"):
            each_s = tephra2_s(binary)
            print(f"Tephra2: {each_s:.3f} CPU s a map. We take {spent.cpu_s / 1e4 / each_s:.1%}.")


def bands(brute=2500, n=600, repeats=10):
    """Annual probabilities against independent scenarios through `design` and `run`."""
    classes = {
        name: {"rate_per_year": rate, "inputs": own} for name, (rate, own) in CLASSES.items()
    }
    with three_years_of_weather():
        found = [
            ash3demu.hazard(
                COARSE, n, inputs={"classes": classes}, seed=seed, maps=False, using="simulator"
            )
            for seed in range(repeats)
        ]
        rate = 0
        for name, (per_year, own) in CLASSES.items():
            config = COARSE | {"inputs": ETNA["inputs"] | own}
            ash3demu.run(ash3demu.design(config, name, runs=brute, seed=99))
            loads = ash3demu.harvest(name).thickness_mm
            assert np.isfinite(loads).all()
            rate += per_year * (loads[..., None] > found[0].thresholds).mean(axis=0).ravel()
    curves = pd.concat(one.curves.assign(rate=rate) for one in found).query("rate > 0")
    curves["annual"] = -np.expm1(-curves["rate"])
    curves["p"] = curves["rate"] / found[0].annual.rate_per_year
    whole = curves.eval("annual_lower <= annual <= annual_upper")
    sampling = curves.eval("sampling_lower <= p <= sampling_upper")
    print(
        f"Of {len(curves)} annual probabilities, the band holds {whole.mean():.1%}, and the "
        f"sampling band alone {sampling.mean():.1%}. The worst point is held in "
        f"{whole.groupby(level=0).mean().min():.0%} of repeats."
    )


def forecast():
    """The README's forecast, and the same with a stated diffusivity and so a vertical walk."""
    config = yaml.safe_load((ROOT / "docs/examples/forecast.yaml").read_text())
    with tempfile.TemporaryDirectory() as work, chdir(work):
        cli("winds", "--made-up", "--at", "15,37.75", "-o", "weather.nc")
        words = [
            "forecast",
            "f.yaml",
            "--weather",
            "weather.nc",
            "--start",
            "2020-01-03T06:00",
            "-o",
            "out",
        ]
        for stated in ({}, {"diffusivity_m2s": 500}):
            Path("f.yaml").write_text(
                yaml.safe_dump(config | {"inputs": config["inputs"] | stated})
            )
            cli(*words, "-n", 2)  # compiles
            spent = cli(*words)
            print(
                f"{stated}: {spent.wall_s:.1f} s, {spent.cpu_s:.1f} CPU s, {spent.peak_mb:.0f} MB."
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen([cost, bands, forecast])
