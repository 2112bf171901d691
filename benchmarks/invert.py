"""Whether inversion finds known eruptions, and predicts real deposits' held-out sites.

Usage: invert.py [PART...]. All but `synthetic` need public files: set FIELD to their folder.
`real_ash3d` needs $ASH3D too.
"""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from common import ROOT, built_in_study, cli, run_chosen

import ash3demu
from ash3demu.analysis.inversion.verdict import agreement
from ash3demu.core.gridded import label_hours

KEPT = ROOT / "build" / "invert"
FIELD = Path(os.environ.get("FIELD", "../shared/field")).resolve()
CONFIG = """
runs: 150
simulator: builtin
inputs:
  volume_km3: {log: [0.005, 0.5]}
  height_km: [6, 20]
  grain_mean_phi: [-2, 1]
  grain_sd_phi: [1, 2]
  wind_peak_km: 11
  wind_width_km: 6
  wind_max_ms: [5, 25]
  wind_from_deg: 0
  duration_h: 1
  diffusivity_m2s: 3000
  particle_density_kgm3: 1000
bins: {phi: [-4, 2]}
grid: {cell_km: 2, x_km: [-30, 30], y_km: [-70, 20]}
sites: {middle: [0, -20]}
"""
GRIDDED = f"""
runs: 160
simulator: builtin
vent: {{lon: -49.0, lat: -28.0}}
weather: {{files: {FIELD}/weather/ncep_r2_brazil_2004.nc}}
source: suzuki
follow_h: 24
inputs:
  volume_km3: {{log: [0.01, 0.3]}}
  height_km: [8, 18]
  duration_h: [1, 8]
  start: [2004-03-23, 2004-03-24]
  wind_turn_deg: [-15, 15]
  wind_factor: [0.8, 1.25]
  grain_mean_phi: [0, 2]
  grain_sd_phi: 1.5
  suzuki_a: 4
  particle_density_kgm3: 2000
  diffusivity_m2s: 500
bins: {{phi: [-2, 3]}}
grid: {{cell_deg: 0.1, lon: [-50.5, -45.5], lat: [-30, -26]}}
"""
JUDGED = ("volume_km3", "height_km", "duration_h", "start", "wind_turn_deg", "wind_factor")


def synthetic(deposits=40, sites=40):
    """Deposits from the simulator, drawn from the prior, with 20% noise and zeros under 0.1 mm."""
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / "config.yaml").write_text(CONFIG)
    study = built_in_study(KEPT / "config.yaml", KEPT / "study")
    truths = built_in_study(KEPT / "config.yaml", KEPT / "truths", deposits, seed=77)
    emulator, rng, rows = ash3demu.fit(study), np.random.default_rng(5), []
    for run in range(deposits):
        km = rng.uniform((-12, -45), (12, 3), (sites, 2))
        results = ash3demu.harvest(truths, sites={f"s{i}": tuple(p) for i, p in enumerate(km)})
        mm = results.thickness_mm[run, 1:] * rng.lognormal(0, 0.2, sites)
        table = {"x_km": km[:, 0], "y_km": km[:, 1], "thickness_mm": np.where(mm < 0.1, 0, mm)}
        pd.DataFrame(table).to_csv(KEPT / "deposit.csv", index=False)
        started = time.perf_counter()
        found = ash3demu.invert(emulator, KEPT / "deposit.csv", detection_limit=0.1, maps=False)
        row = {"seconds": time.perf_counter() - started, "steps": found.steps}
        for name in ("volume_km3", "height_km"):
            low, high = found.posterior[name].quantile([0.05, 0.95])
            row[name] = low <= results.scenarios[name][run] <= high
            row[f"{name} span"] = high / low
        rows.append(row)
        print(run, row, flush=True)
    scores = pd.DataFrame(rows)
    for name in ("volume_km3", "height_km"):
        print(
            f"{name}: the 90% interval holds the truth in {scores[name].sum()} of {deposits}. "
            f"Its ends differ by a factor of {scores[f'{name} span'].median():.2f} at the median."
        )
    print(f"An inversion takes {scores['seconds'].median():.0f} s at the median.")


def copied(name, folder):
    """Some public files, in a folder that can be written to even if theirs cannot."""
    for file in (FIELD / name).rglob("*.*"):
        copy = folder / file.relative_to(FIELD / name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return folder


def fitted(config, study):
    if not (study / "emulator.nc").exists():
        cli("fit", built_in_study(config, study))
    return study


def field_emulator():
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / "gridded.yaml").write_text(GRIDDED)
    return fitted(KEPT / "gridded.yaml", KEPT / "gridded")


def recovered(emulator, truths, sites=50):
    """Invert each run, measured with 20% noise in cells that have over 0.1 mm."""
    scenarios = ash3demu.harvest(truths, maps=KEPT / "truths.nc").scenarios
    for run, truth in enumerate(xr.load_dataset(KEPT / "truths.nc")["thickness"]):
        rng, cells = np.random.default_rng(run), truth.to_series().rename("thickness_mm")
        mm = cells[cells > 0.1].sample(sites, random_state=rng) * rng.lognormal(0, 0.2, sites)
        mm.to_csv(KEPT / f"{truths.name}.csv")
        started = time.process_time()
        found = ash3demu.invert(emulator, KEPT / f"{truths.name}.csv", maps=False)
        drawn = found.posterior.assign(start=label_hours(found.posterior["start"]))
        print(f"{run}: {found.steps} steps, {time.process_time() - started:.0f} CPU s", flush=True)
        for name in JUDGED:
            low, median, high = drawn[name].quantile([0.05, 0.5, 0.95])
            true, scale = scenarios[name][run], median if name == "volume_km3" else 1
            miss = median / true - 1 if name == "volume_km3" else median - true
            yield run, name, low <= true <= high, miss, (high - low) / scale


def scored(rows):
    """The volume's miss and width are relative."""
    return pd.DataFrame(rows, columns=["run", "input", "held", "miss", "width"])


def gridded(deposits=40):
    """Eruptions from the prior, under real weather, by the built-in simulator."""
    emulator = field_emulator()
    truths = built_in_study(KEPT / "gridded.yaml", KEPT / "made-up", deposits, seed=79)
    scores = scored(recovered(emulator, truths))
    scores.to_csv(KEPT / "gridded.csv")
    by_input = scores.assign(miss=scores["miss"].abs()).groupby("input", sort=False)
    print(by_input.agg({"held": "sum", "miss": "median", "width": "median"}))
    misses = scores.pivot(index="run", columns="input", values="miss").abs()
    close = (misses["volume_km3"] < 0.2).sum(), (misses["height_km"] < 1.5).sum()
    print("The volume is within 20% in {}, and the height within 1.5 km in {}.".format(*close))


def real_ash3d(deposits=5):
    """The same emulator, on deposits that real Ash3d made."""
    emulator, truths = field_emulator(), KEPT / "by-ash3d"
    if not truths.exists():
        ash3demu.design(KEPT / "gridded.yaml", truths, runs=deposits, seed=78)
    cli("run", truths, "--simulator", "ash3d")
    scores = scored(recovered(emulator, truths))
    print(scores[scores["input"].isin(JUDGED[:2])].to_string(index=False))


def cerro_negro(folds=4):
    """Each fold's sites are left out of both the inversion and the fusion."""
    work = copied("cerro_negro_1992", KEPT / "cerro")
    config = shutil.copy(ROOT / "docs/examples/cerro-negro.yaml", work)
    deposit = work / "cerro_negro_92.dat"
    cli("invert", config, deposit, "-o", work / "source")  # compiles
    cost = cli("invert", config, deposit, "-o", work / "source")
    print(f"invert, all sites: {cost.wall_s:.0f} s, {cost.cpu_s:.0f} CPU s, {cost.peak_mb:.0f} MB.")
    fold, held = np.random.default_rng(1).permutation(75) % folds, []
    for k in range(folds):
        found = ash3demu.invert(config, deposit, hold_out=list(fold == k))
        ash3demu.write_inversion(found, work / f"fold-{k}")
        used, rows = found.fit[fold != k], found.fit[fold == k].copy()
        used[["x_km", "y_km", "observed_mm"]].to_csv(work / "used.csv", index=False)
        rows[["x_km", "y_km"]].to_csv(work / "at.csv", index=False)
        for model in ("downscaler", "error", "smoother"):
            files = work / f"fold-{k}/map.nc", work / "used.csv"
            fused = ash3demu.fuse(*files, model=model, at=work / "at.csv", folds=0)
            rows[model] = fused.table["value"].to_numpy()
        held.append(rows)
    held = pd.concat(held)
    print("Held-out sites:", agreement(held))
    for name in ("predicted_mm", "downscaler", "error", "smoother"):
        miss, logs = held[name] - held["observed_mm"], np.log(held[name] / held["observed_mm"])
        print(
            f"{name}: RMSE {np.sqrt((miss**2).mean()):.0f} mm, of logs "
            f"{np.sqrt((logs**2).mean()):.3f}; {(abs(logs) <= np.log(2)).mean():.0%} within 2x."
        )


def st_helens():
    """Each model adds to the one before. The same quarter of the sites is held out of all."""
    work = copied("msh_1980", KEPT / "helens")
    shutil.copy(ROOT / "docs/examples/helens-pulses.csv", work)
    plain, pulses = (
        yaml.safe_load((ROOT / f"docs/examples/{name}.yaml").read_text())
        for name in ("helens", "helens-deposit")
    )
    steady = plain | {key: pulses[key] for key in ("grid", "sites")}
    of_pulses = ("volume_factor", "height_factor", "wind_turn_deg", "wind_factor")
    aggregates = {"volume_km3": {"log": [0.05, 1]}, "height_km": [10, 24], "duration_h": 9}
    aggregates |= {name: span for name, span in pulses["inputs"].items() if name not in of_pulses}
    aggregates["particle_density_kgm3"] = {"log": [800, 2600]}
    turned = aggregates | {"wind_turn_deg": [-40, 40], "wind_factor": [0.6, 1.6]}
    models = {
        "plain": steady,
        "aggregates": steady | {"inputs": aggregates},
        "turned": steady | {"inputs": turned},
        "pulses": pulses,
    }
    for name, config in models.items():
        (work / f"{name}.yaml").write_text(yaml.safe_dump(config))
        study = fitted(work / f"{name}.yaml", work / name)
        columns = "lon,lat,load_kgm2,site"
        found = ash3demu.invert(study, work / "sample_mpua.xy", columns=columns, hold_out=0.25)
        ash3demu.write_inversion(found, work / f"{name}-source")
        print(name, found.summary.to_string(), found.failure, sep="\n")
        for held, rows in found.fit.groupby("held_out"):
            print("Held out:" if held else "Fitted:", agreement(rows), flush=True)


if __name__ == "__main__":
    run_chosen([synthetic, gridded, real_ash3d, cerro_negro, st_helens])
