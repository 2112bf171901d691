"""Hazard maps: their accuracy under unseen winds, against direct simulation, and at scale.

Usage: hazard.py [PART...]
"""

import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, built_in_study, cli, run_chosen
from make_winds import invent

import ash3demu
from ash3demu.study.harvest import run_maps
from ash3demu.weather.providers import read_profiles, write_winds

KEPT = ROOT / "build" / "bench"
FIELD = ROOT.parent / "shared" / "field"


def study(name, runs, inputs=None, **changes):
    """The bundled demo-hazard, changed and run."""
    if not (folder := KEPT / name).exists():
        config = ash3demu.load_config("demo-hazard")
        inputs = config.model_dump()["inputs"] | (inputs or {})
        inputs.pop("ground_km")
        ash3demu.design(config.changed(inputs=inputs, **{"vent": {}, **changes}), folder, runs=runs)
    return ash3demu.Study(built_in_study(None, folder))


def fitted(trained):
    if not (trained.folder / "emulator.nc").exists():
        cli("fit", trained.folder)
    return ash3demu.load_emulator(trained.folder)


def truth_mm(runs):
    volume = runs.scenarios()["volume_km3"]
    return run_maps(runs, np.arange(len(volume))) * volume[:, None]


def unseen_winds():
    """Real profiles from the USA, Portugal and Nicaragua: the earlier two thirds of each train."""
    if not FIELD.is_dir():
        print(f"Unseen winds: skipped, for want of real wind files in {FIELD}.")
        return
    KEPT.mkdir(parents=True, exist_ok=True)
    halves = [], []
    for pattern in ("msh_1980/soundings/*", "winds/euroc*.nc", "cerro_negro_1992/era5/*"):
        found = read_profiles(
            [(path, path.name) for path in FIELD.glob(pattern)], if_bare="tephra2"
        )
        found.sort(key=lambda profile: profile.time)
        for half, part in zip(halves, np.split(found, [2 * len(found) // 3]), strict=True):
            half.extend(part)
    for name, half in zip(("earlier", "later"), halves, strict=True):
        write_winds(KEPT / f"{name}.csv", half)
    setting = {
        "inputs": {"diffusivity_m2s": 3000, "particle_density_kgm3": 1000},
        "bins": {"phi": [-4, 3]},
        "grid": {"cell_km": 2},
        "sites": {"north-east": [20, 20], "south-west": [-20, -20]},
    }
    trained, test = (
        study(name, runs, winds={"files": f"{name}.csv", "folder": str(KEPT)}, seed=runs, **setting)
        for name, runs in (("earlier", 60), ("later", 24))
    )
    truth, found = truth_mm(test), list(fitted(trained).maps_of(test.scenarios()))
    mean, sd = np.array(found).reshape(len(truth), 2, -1).swapaxes(0, 1)
    errors = abs(mean - truth).sum(axis=1) / truth.sum(axis=1)
    inside = (abs(mean - truth) <= 1.96 * sd)[truth > 0.1].mean()
    print(
        f"Unseen winds: the median map error is {np.median(errors):.1%}, and the worst "
        f"{errors.max():.1%}. Intervals hold {inside:.1%} of the cells over 0.1 mm."
    )


def direct():
    """The hazard's 2,000 draws and the 2,000 simulations are separate samples."""
    setting = {
        "bins": {"phi": [-2, 3]},
        "grid": {"cell_km": 3, "x_km": [-30, 60], "y_km": [-39, 39]},
        "sites": {"east": [30, -3], "north": [-4, 15], "near": [6, 3], "far": [55, 20]},
    }
    found = ash3demu.hazard(fitted(study("trained", 100, **setting)), 2000)
    truth = truth_mm(study("direct", 2000, seed=2, **setting))
    config, thresholds = found.population.config, found.thresholds[:, None, None]
    at_sites = config.map_grid.interpolate(
        truth.reshape(2000, *config.map_grid.shape), config.sites_km
    )
    curves = (at_sites > thresholds).mean(axis=1).T.ravel()
    cells = abs(
        (truth > thresholds).mean(axis=1) - found.maps.exceedance[0].reshape(len(thresholds), -1)
    )
    worst = dict(zip(found.thresholds.tolist(), cells.max(axis=1).round(3).tolist(), strict=True))
    held = (found.curves["lower"] <= curves) & (curves <= found.curves["upper"])
    print(
        "Against 2,000 direct simulations, the curves of 4 sites differ in probability by at most "
        f"{abs(found.curves['probability'] - curves).max():.3f}, and their bands hold "
        f"{held.mean():.0%} of the points. The worst cell of each threshold's map: {worst}."
    )


def scale():
    KEPT.mkdir(parents=True, exist_ok=True)
    invent(1460).to_csv(KEPT / "winds.csv", index=False)
    trained = study(
        "wide",
        24,
        {"height_km": [8, 25]},
        winds={"files": "winds.csv", "folder": str(KEPT)},
        bins={"phi": [-6, 4]},
        grid={"cell_km": 2, "x_km": [-78, 120], "y_km": [-100, 98]},
    )
    fitted(trained)
    with tempfile.TemporaryDirectory() as work:
        for n in (200, 10_000):
            cost = cli("hazard", trained.folder, "-n", n, "-o", Path(work, "out"))
            what = f"{n:,} scenarios of 11 sizes on 100 x 100 cells"
            print(f"hazard, {what}: {cost.wall_s:.0f} s, {cost.peak_mb:.0f} MB.")


if __name__ == "__main__":
    run_chosen([unseen_winds, direct, scale])
