"""The particle solver: against very fine grids, against itself, and beside real Ash3d.

Usage: particles.py [PART...]. `speed` needs $ASH3D, and real weather is from ../shared/field.
"""

import logging
import os
import tempfile

import numpy as np
import pandas as pd
import yaml
from common import ROOT, markdown, run_chosen
from scipy.special import ndtr

import ash3demu
from ash3demu.engine import particle_tasks

FIELD = ROOT.parent / "shared/field"
CLASSES = pd.DataFrame(
    {
        "phi": [-2, -1, 0, 1, 2, 3],
        "fraction": [0.1, 0.15, 0.2, 0.25, 0.2, 0.1],
        "density_kgm3": 1500,
    }
)
PULSES = pd.DataFrame(
    {"start_h": [0, 1.5, 4], "duration_h": [0.5, 2, 1], "height_km": [13, 8, 10.5]}
).assign(volume_km3=[0.01, 0.006, 0.004])
GAUSSIAN = {"wind_max_ms": 18, "wind_peak_km": 10, "wind_width_km": 5, "wind_from_deg": 250}


def set_up(vent, weather, start, box, source="suzuki", cell_deg=0.00625, **inputs):
    """`box` is how many degrees the map reaches to the west, east, south and north."""
    lon, lat, ground_m = vent
    west, east, south, north = box
    keys = {key: inputs.pop(key) for key in ("pulses", "winds", "grains") if key in inputs}
    if weather:
        keys |= {"weather": {"files": str(FIELD / "weather" / weather)}}
        inputs["start"] = start
    return {
        "vent": {"lon": lon, "lat": lat, "ground_m": ground_m},
        "source": source,
        "grains": CLASSES,
        "follow_h": 8,
        "inputs": {"spreading": 0, **({"suzuki_a": 4} if source == "suzuki" else {}), **inputs},
        "grid": {
            "cell_deg": cell_deg,
            "layer_km": 0.125,
            "lon": [lon - west, lon + east],
            "lat": [lat - south, lat + north],
        },
        **keys,
    }


def eruption(height_km, duration_h, volume_km3, diffusivity_m2s):
    return dict(locals())


ETNA, BRAZIL, FLORIDA = (15.0, 37.75, 400), (-48.0, -27.0, 300), (-82.0, 29.0, 200)
GDAS, NCEP, GFS = "gdas_etna_2015-12.nc", "ncep_r2_brazil_2004.nc", "gfs_florida_2017.nc"
CERRO_NEGRO = "cerro_negro_1992/era5/cerro_19920412_0600.dat"
# The solver's steps and its sampling were chosen on these two.
TUNING = {
    "Etna": set_up(
        ETNA, GDAS, "2015-12-03T03:00", (0.5, 1.5, 0.5, 1.5), **eruption(12, 1, 0.01, 800)
    ),
    "umbrella": set_up(
        BRAZIL,
        NCEP,
        "2004-03-23T00:00",
        (0.75, 1.5, 1, 1),
        "umbrella",
        **eruption(16, 1, 0.05, 800),
    ),
}
UNSEEN = {
    "Etna, another day": set_up(
        ETNA, GDAS, "2015-12-05T15:00", (1, 1.25, 1, 1), **eruption(9, 3, 0.005, 500)
    ),
    "Brazil, line source": set_up(
        BRAZIL, NCEP, "2004-03-27T06:00", (1, 1, 1, 1), "line", **eruption(14, 2, 0.03, 1500)
    ),
    "Florida, umbrella": set_up(
        FLORIDA, GFS, "2017-04-25T18:00", (0.75, 1.75, 1, 1), "umbrella",
        **eruption(18, 0.75, 0.02, 1000)
    ),
    "Etna, three pulses": set_up(
        ETNA, GDAS, "2015-12-04T09:00", (0.75, 1.25, 0.75, 1.25), pulses=PULSES, diffusivity_m2s=600
    ),
    "Steady wind, point source": set_up(
        (175.5, -39.25, 0), None, None, (0.25, 1.75, 0.25, 0.75), "point", cell_deg=0.003125,
        **eruption(10.0625, 1, 0.01, 1000), **GAUSSIAN,
    ),
    "Steady wind, continuous sizes": set_up(
        (110.5, -7.5, 0), None, None, (0.25, 1.5, 0.25, 0.75), grains=None, cell_deg=0.003125,
        **eruption(8, 2, 0.004, 400), **GAUSSIAN, grain_mean_phi=0.5, grain_sd_phi=1,
        particle_density_kgm3=1200,
    ),
    "Cerro Negro's wind, which reverses": set_up(
        (-86.7, 12.5, 120), None, None, (0.75, 0.5, 0.5, 0.375), cell_deg=0.003125,
        winds={"files": str(FIELD / CERRO_NEGRO), "format": "tephra2"},
        **eruption(9, 3, 0.01, 1200),
    ),
    "Brazil, tall and short": set_up(
        BRAZIL, NCEP, "2004-03-25T12:00", (1, 1.25, 1, 1), **eruption(22, 0.5, 0.05, 2000)
    ),
}  # fmt: skip


def on_grid(config, **keys):
    """The grid solver's sizes are classes, so a continuous distribution gets four to a phi."""
    if config["grains"] is None:
        inputs, phi = dict(config["inputs"]), np.arange(-3, 4.1, 0.25)
        edges = (np.r_[phi, 4.25] - 0.125 - inputs.pop("grain_mean_phi")) / inputs.pop(
            "grain_sd_phi"
        )
        table = {"phi": phi, "fraction": np.diff(ndtr(edges)) / np.ptp(ndtr(edges))}
        table["density_kgm3"] = inputs.pop("particle_density_kgm3")
        config = config | {"inputs": inputs, "grains": pd.DataFrame(table)}
    return ash3demu.simulate(config, using="simulator", **keys).isel(run=0)


def sites_on(reference, wet=300, dry=100):
    """Cells with over 0.2 mm, and dry ones within 30 km of the vent. None is at the map's edge."""
    inner = reference.isel(lat=slice(20, -20), lon=slice(20, -20))[["thickness", "arrival_h"]]
    cells = inner.to_dataframe().reset_index()
    vent = ash3demu.load_config(reference.attrs["config"]).place
    km = np.hypot(*vent.to_km(cells["lon"].to_numpy(), cells["lat"].to_numpy()).T)
    wets, drys = (
        cells[(cells["thickness"] > 0.2) & (km > 2)],
        cells[(cells["thickness"] < 0.01) & (km < 30)],
    )
    chosen = wets.sample(wet, random_state=0), drys.sample(min(dry, len(drys)), random_state=0)
    return pd.concat(chosen, ignore_index=True)


def reference_sites(config):
    return sites_on(on_grid(config).assign_attrs(config=config))


def agreement(config, sites, **changes):
    table = sites[["lon", "lat"]].assign(site=sites.index.map("s{}".format))
    coarse = config | {"grid": config["grid"] | {"cell_deg": 0.05}} | changes
    found = ash3demu.simulate(coarse, sites=table).isel(run=0)
    mm, wet = found["site_thickness"].values, (sites["thickness"] > 0.2).to_numpy()
    error = abs(mm / sites["thickness"].clip(1e-9) - 1)[wet]
    minutes = 60 * abs(found["site_arrival_h"].values - sites["arrival_h"])[wet]
    return {
        "Within 25%": f"{(error < 0.25).mean():.0%}",
        "Median error": f"{error.median():.1%}",
        "Dry sites over 0.1 mm": f"{(mm[~wet] > 0.1).sum()} of {(~wet).sum()}",
        "Arrival, min": f"{minutes.median():.1f}",
        "Particles": f"{int(found['particles']):,}",
    }


def fine_grids():
    """With `spreading: 0`, against the grid solver on cells of 0.00625° and layers of 125 m.

    A steady wind's plume is narrower, so its cells are half as wide.
    """
    rows = [
        {"Set-up": name, **agreement(config, reference_sites(config))}
        for name, config in (TUNING | UNSEEN).items()
    ]
    print(markdown(pd.DataFrame(rows)))


EXAMPLE = yaml.safe_load((ROOT / "docs/examples/forecast.yaml").read_text())
MIXED = EXAMPLE | {"inputs": EXAMPLE["inputs"] | {"diffusivity_m2s": 500}}


def forecast_of(config, **changes):
    weather = FIELD / "weather" / GDAS
    return ash3demu.forecast(config | changes, weather=weather, start="2015-12-04T09:00").hazard


def convergence():
    """The largest change in a chance: in any cell for 16 times the particles, and at any site for
    other cells."""
    extent = {"lon": [13, 20], "lat": [35, 41]}
    record = {"weather": str(FIELD / "weather" / GDAS), "follow_h": 36}
    jobs = {
        "The example's forecast": lambda **keys: forecast_of(EXAMPLE, **keys),
        "The same for 72 h": lambda **keys: forecast_of(EXAMPLE, follow_h=72, **keys),
        "With `diffusivity_m2s: 500`": lambda **keys: forecast_of(MIXED, **keys),
        "Hazard over a week, 1,000 scenarios": lambda **keys: ash3demu.hazard(
            MIXED | record | keys
        ),
        "`demo-hazard`": lambda **keys: ash3demu.hazard(
            ash3demu.load_config("demo-hazard").model_dump() | {"grid": {}} | keys
        ),
    }
    rows = []
    for name, job in jobs.items():
        usual, more = (job(particle_factor=factor) for factor in (1, 16))
        both = usual.maps.grid.overlap(more.maps.grid)
        one, other = (
            found.maps.grid.crop(found.maps.exceedance[0], both) for found in (usual, more)
        )
        sites = {name: {"x_km": x, "y_km": y} for name, (x, y) in usual.population.sites.items()}
        grids = (
            [{"cell_km": 5}]
            if "demo" in name
            else [{"cell_deg": deg, **extent} for deg in (0.1, 0.025)]
        )
        moved = [
            job(grid=grid, sites=sites).curves["probability"] - usual.curves["probability"]
            for grid in grids
        ]
        rows.append(
            {
                "Set-up": name,
                "16 times the particles": f"{abs(one - other).max():.3f}",
                "Other cells": f"{np.abs(moved).max():.3f}",
            }
        )
        print(*rows[-1].values(), sep=", ", flush=True)
    print(markdown(pd.DataFrame(rows)))


def steps():
    """How far the sites move when every time step is halved, with noise made small."""
    config = TUNING["Etna"] | {
        "particle_factor": 16,
        "grid": TUNING["Etna"]["grid"] | {"cell_deg": 0.05},
    }
    usual = particle_tasks.STEP_FACTORS
    for spreading in (0, 1):
        found = []
        for part in (1, 0.5):
            particle_tasks.STEP_FACTORS = tuple(part * factor for factor in usual)
            inputs = config["inputs"] | {"spreading": spreading}
            found.append(ash3demu.simulate(config | {"inputs": inputs})["thickness"].values)
        moved = abs(found[0] / found[1].clip(1e-9) - 1)[found[1] > 0.2]
        print(f"spreading {spreading}: {np.median(moved):.1%} (median), {moved.max():.1%} (most).")
    particle_tasks.STEP_FACTORS = usual


def cpu_s(job, *given):
    """With that of any child process."""
    before = sum(os.times()[:4])
    found = job(*given)
    return sum(os.times()[:4]) - before, found


def speed(grids=((0.025, 0.5), (0.0125, 0.25))):
    """One whole call of `simulate`, with its map and times, beside real Ash3d on fine cells."""
    for cell_deg, layer_km in grids:
        config = TUNING["Etna"]
        config = config | {"grid": config["grid"] | {"cell_deg": cell_deg, "layer_km": layer_km}}
        with tempfile.TemporaryDirectory() as work:
            study = ash3demu.design(config | {"bins": {"run": "together"}}, work, runs=1)
            real_s, _ = cpu_s(ash3demu.run, study)
            real = ash3demu.maps(study)["thickness"].values
        ours = ash3demu.simulate(config)["thickness"].values  # compiles
        within = (abs(real / ours.clip(1e-9) - 1)[real > 0.2] < 0.25).mean()
        print(f"Ash3d on {cell_deg}°: {real_s:.0f} CPU s, with {within:.0%} of cells within 25%.")
        for spreading in (0, 1):
            own = config | {"inputs": config["inputs"] | {"spreading": spreading}}
            alone_s = np.median([cpu_s(ash3demu.simulate, own)[0] for _ in range(5)])
            further_s = (cpu_s(ash3demu.simulate, own, 21)[0] - alone_s) / 20
            print(
                f"spreading {spreading}: {alone_s:.3f} s, or {real_s / alone_s:,.0f} times. Each "
                f"further scenario: {further_s:.3f} s, or {real_s / further_s:,.0f} times."
            )


def advice():
    """The grid's error on two rings of sites, and again on the cells that were advised."""
    points = np.outer([15, 35], np.exp(2j * np.pi * np.arange(12) / 12)).ravel()
    sites = {f"s{i}": {"x_km": at.real, "y_km": at.imag} for i, at in enumerate(points)}
    for name in ("Etna, another day", "Brazil, tall and short"):
        config, grid = UNSEEN[name] | {"sites": sites}, {"cell_km": 10.0, "layer_km": 1.0}
        config["inputs"] = config["inputs"] | {"wind_turn_deg": [-30, 30]}
        for _ in range(2):
            with tempfile.TemporaryDirectory() as work:
                keys = {"simulator": "builtin", "grid": grid | {"margin_cells": 5}}
                ash3demu.run(ash3demu.design(config | keys, work, runs=12))
                error = ash3demu.cross_validate(work, method="raw", folds=4).grid_error
            print(f"{name}: {error.lines()[0]}", flush=True)
            grid = {"cell_km": error.needed_cell_km, "layer_km": error.needed_layer_km}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen([fine_grids, convergence, steps, speed, advice])
