"""Speed against peers, each ratio from this one run. A peer that is absent is skipped.

Usage: speed.py [PART...]
"""

import os
import shutil
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, ONE_THREAD, ROOT, built_in_study, cli, measure, run_chosen
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

import ash3demu
from ash3demu.config.drawing import latin_hypercube
from ash3demu.config.planning import cases_to_run
from ash3demu.core.eruption import Grain
from ash3demu.gp.fitting import fit_gasp
from ash3demu.simulators.base import Deadline
from ash3demu.simulators.registry import get_simulator

KEPT = ROOT / "build" / "bench"
ASH3D = shutil.which(os.environ.get("ASH3D", "Ash3d"))


def _bare_ash3d(folder):
    return measure([ASH3D, "ash3d.inp"], cwd=folder, stderr=subprocess.DEVNULL)


def simulators(runs=132):
    """The built-in simulator against Ash3d, and a batch against two bare loops of Ash3d."""
    if not ASH3D:
        print("Simulators: skipped, for want of Ash3d. Set $ASH3D.")
        return
    table = pd.read_csv(DATA / "single-sizes.csv").groupby("grain_mean_phi").head(runs // 11)
    oblique = np.arange(len(table)) % 4 == 3
    table["wind_from_deg"] = 20.0 * oblique
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        table.to_csv(work / "table.csv", index=False)
        study = ash3demu.design(DATA / "single-sizes.yaml", work / "s", table=work / "table.csv")
        folders = [next(iter(ash3demu.export(study, i, work / str(i)))) for i in range(len(table))]
        started = time.perf_counter()
        with ThreadPoolExecutor(2) as loops:
            bare = list(loops.map(_bare_ash3d, folders))
        bare_s = time.perf_counter() - started
        batch = cli("run", study.folder, "-j", 2, "--ash3d", ASH3D, stderr=subprocess.DEVNULL)
        idle = cli("run", study.folder, stderr=subprocess.DEVNULL)
        theirs = ash3demu.harvest(study).thickness_mm[:, 0]
        scenarios, config = study.scenarios(), study.config

    builtin, ours, seconds = get_simulator("builtin"), [], []
    for i in [0, *range(len(table))]:  # the first one compiles
        started = time.process_time()
        (unit,), _ = cases_to_run(
            config, scenarios, i, 0, [Grain(scenarios["grain_mean_phi"][i], 1000, 0.44)]
        )
        deposit = builtin.simulate(unit, Deadline.start(np.inf))
        seconds.append(time.process_time() - started)
        ours.append(unit.grid.interpolate(deposit.thickness_mm, config.sites_km)[0])
    ash3d_s, builtin_s = np.array([cost.cpu_s for cost in bare]), np.array(seconds[1:])
    for what, rows in (("along an axis", ~oblique), ("oblique", oblique)):
        print(
            f"Built-in simulator, {rows.sum()} unit runs with the wind {what}: "
            f"{ash3d_s[rows].sum() / builtin_s[rows].sum():.0f} times faster than Ash3d "
            f"({builtin_s[rows].mean():.3f} s against {ash3d_s[rows].mean():.2f} s)."
        )
    error = (abs(ours[1:] - theirs) / (theirs + 200)).max()
    print(f"  They differ at the site by at most {error:.1e} of (thickness + 200 mm).")
    print(
        f"A batch with 2 jobs: {batch.wall_s / bare_s:.3f} times the wall time of two bare loops "
        f"({batch.wall_s:.1f} s against {bare_s:.1f} s), and {batch.cpu_s / ash3d_s.sum():.3f} "
        f"times their CPU time. With nothing left to do, `run` takes {idle.wall_s:.1f} s."
    )


def borehole(unit_cube):
    low = [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855]
    high = [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045]
    rw, r, tu, hu, tl, hl, length, kw = qmc.scale(unit_cube, low, high).T
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def _ours(x, y, new):
    started = time.process_time()
    gasp = fit_gasp(x, y)
    return time.process_time() - started, gasp.predict(new).mean


def _scikit_learn(x, y, new):
    if not find_spec("sklearn"):
        return None
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    kernel = ConstantKernel() * RBF(np.ones(x.shape[1])) + WhiteKernel(1e-4, (1e-12, 1))
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        fitted = GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)
    return time.process_time() - started, fitted.predict(new)


def _robustgasp(x, y, new):
    load = ["Rscript", "-e", "library(RobustGaSP)"]
    if not shutil.which("Rscript") or subprocess.run(load, capture_output=True).returncode:
        return None
    script = """
        d <- as.matrix(read.table("train")); new <- as.matrix(read.table("new"))
        t <- system.time(m <- rgasp(d[, -1], d[, 1], kernel_type = "pow_exp", nugget.est = TRUE))
        write(format(c(t[1] + t[2], predict(m, new)$mean), digits = 15), "out")
    """
    with tempfile.TemporaryDirectory() as work:
        np.savetxt(Path(work, "train"), np.c_[y, x])
        np.savetxt(Path(work, "new"), new)
        measure([*load, "-e", script], cwd=work, env=ONE_THREAD, stderr=subprocess.DEVNULL)
        out = np.loadtxt(Path(work, "out"))
    return out[0], out[1:]


def gasp():
    x, new = (qmc.LatinHypercube(8, seed=seed).random(n) for seed, n in ((1, 600), (2, 2000)))
    peers, ours_s = {"scikit-learn": _scikit_learn, "RobustGaSP": _robustgasp}, None
    for name, fit in {"ash3demu": _ours, **peers}.items():
        with threadpool_limits(1):
            found = fit(x, borehole(x), new)
        if found is None:
            print(f"Borehole, {name}: skipped, as it is not installed.")
            continue
        ours_s, rmse = ours_s or found[0], np.sqrt(np.mean((found[1] - borehole(new)) ** 2))
        print(
            f"Borehole, 600 runs, {name}: {found[0]:.1f} s, {found[0] / ours_s:.1f} times ours; "
            f"RMSE {rmse:.3f}."
        )


def advected():
    """The 8,000 scenarios are 800 winds with 10 grain-size distributions each, to save runs."""
    KEPT.mkdir(parents=True, exist_ok=True)
    config = ash3demu.load_config("setting-two")
    table, winds = (pd.DataFrame(latin_hypercube(config, n, seed=3).table()) for n in (8000, 800))
    for name in ("height_km", "wind_peak_km", "wind_width_km", "wind_max_ms"):
        table[name] = np.tile(winds[name], 10)
    table.to_csv(KEPT / "8000.csv", index=False)
    study = built_in_study(DATA / "single-sizes.yaml", KEPT / "8000", table=KEPT / "8000.csv")
    cost = cli("fit", study, "--method", "advected")
    print(f"fit --method advected, 8,000 scenarios: {cost.wall_s:.0f} s, {cost.peak_mb:.0f} MB.")
    with tempfile.TemporaryDirectory() as work:
        for n in (100_000, 1_000_000):
            new = pd.DataFrame(latin_hypercube(config, n, seed=4).table())
            new.loc[:, new.nunique() > 1].to_csv(Path(work, "new.csv"), index=False)
            cost = cli("predict", study, Path(work, "new.csv"), "-o", Path(work, "out.csv"))
            print(f"predict, {n:,} scenarios: {cost.wall_s:.1f} s, {cost.peak_mb:.0f} MB.")


def start_up():
    print(f"ash3demu --help: {min(cli('--help').wall_s for _ in range(5)):.2f} s.")


if __name__ == "__main__":
    run_chosen([start_up, simulators, gasp, advected])
