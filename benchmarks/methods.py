"""The local and profile methods, and every method on the same folds.

Usage: methods.py [PART...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from common import DATA, ROOT, as_in_the_paper, built_in_study, markdown, measure, run_chosen
from physics import finished, timed
from scipy.stats import qmc
from speed import borehole

import ash3demu
from ash3demu.emulators.methods import METHODS
from ash3demu.emulators.options import make_options
from ash3demu.emulators.scores import beside_truth, score
from ash3demu.emulators.wind_profile import share_above
from ash3demu.gp.local import fit_local
from ash3demu.report.diagnostics import relevance_figure

KEPT = ROOT / "build" / "methods"
COMPARED = [
    ("physics", {}),
    ("prior", {}),
    ("advected", {}),
    ("advected", {"regressor": "local"}),
    *(("advected", {"transform": name}) for name in ("sqrt", "log", "normal-score")),
    ("profile", {}),
    *(("profile", {"weights": w}) for w in ("double-exponential", "fourier", "hinge", "ard")),
    ("profile", {"profile": "distance"}),
    ("raw", {}),
    ("raw", {"regressor": "local"}),
]
MEAN_WIND_MS = {-2: 25, 0: 12, 2: 3, 3: 1}  # by phi: about what carries it to the site


def local_once():
    x, new = (qmc.LatinHypercube(8, seed=seed).random(n) for seed, n in ((1, 100_000), (2, 1000)))
    started, truth = time.perf_counter(), borehole(new)
    found = fit_local(x, borehole(x)).predict(new)
    print(
        f"Local GP, borehole, 100,000 runs and 1,000 points: {time.perf_counter() - started:.1f} s,"
        f" RMSE {np.sqrt(((found.mean - truth) ** 2).mean()):.3f}, coverage "
        f"{((found.lower <= truth) & (truth <= found.upper)).mean():.1%}.",
        file=sys.stderr,
    )


def local():
    code = "import methods; methods.local_once()"
    cost = measure([sys.executable, "-c", code], cwd=Path(__file__).parent)
    print(f"  The whole process: {cost.wall_s:.1f} s, {cost.peak_mb:.0f} MB.")


def setting_one():
    rows = []
    with tempfile.TemporaryDirectory() as work:
        for height, runs in pd.read_csv(DATA / "setting-one.csv").groupby("height_km"):
            runs.to_csv(table := Path(work, "runs.csv"), index=False)
            study = ash3demu.import_results(DATA / "setting-one.yaml", table, f"{work}/{height}")
            cases = {"raw": ("raw", {}), "wind": ("profile", {})}
            cases["distance"] = "profile", {"profile": "distance"}
            rows.append({"height_km": height})
            for name, (method, options) in cases.items():
                found = ash3demu.cross_validate(study, method=method, folds_from=table, **options)
                rows[-1][name] = round(found.scores[-1]["ratio"], 3)
    print(markdown(pd.DataFrame(rows)))


def _winds_study(folder, phi, heights, winds):
    if not folder.exists():
        folder.mkdir(parents=True)
        table = {"profile": np.arange(len(winds)).repeat(len(heights))}
        table |= {"height_km": np.tile(heights, len(winds)), "u_ms": 0, "v_ms": -winds.ravel()}
        pd.DataFrame(table).to_csv(folder / "winds.csv", index=False)
        tree = yaml.safe_load((DATA / "single-sizes.yaml").read_text())
        inputs = {k: v for k, v in tree["inputs"].items() if not k.startswith("wind")}
        tree["inputs"] = inputs | {"height_km": 12.5, "grain_mean_phi": phi, "volume_km3": 1}
        tree |= {"winds": {"files": "winds.csv"}, "grid": {"cell_km": 2}}
        (folder / "config.yaml").write_text(yaml.safe_dump(tree))
        names = {"wind_file": [f"winds.csv#{i}" for i in range(len(winds))]}
        pd.DataFrame(names).to_csv(folder / "runs.csv", index=False)
    return built_in_study(folder / "config.yaml", folder / "study", table=folder / "runs.csv")


def above_the_source(runs=300, pairs=100):
    """Random winds. Some are run again with only the part above the source's layer drawn anew."""
    heights, rng, rows = np.arange(0.5, 22), np.random.default_rng(1), []
    shape = np.linalg.cholesky(np.exp(-abs(heights[:, None] - heights) / 3))
    for phi, mean in MEAN_WIND_MS.items():
        noise = rng.standard_normal((runs, len(heights)))
        again = np.where(heights > 13, rng.standard_normal(noise.shape), noise)[:pairs]
        winds = mean * (1 + 0.4 * np.vstack([noise, again]) @ shape.T)
        study = _winds_study(KEPT / f"above-{phi}", phi, heights, winds)
        mm = ash3demu.harvest(study).thickness_mm[:, 0]
        direct = ((mm[:pairs] - mm[runs:]) ** 2).mean() / 2 / mm.var()
        found = ash3demu.cross_validate(study, method="profile")
        relevance_figure(found.relevance).savefig(KEPT / f"relevance-{phi}.png", dpi=100)
        shares = direct, share_above(found.relevance)
        rows.append([phi, *map("{:.1%}".format, shares), f"{found.scores[-1]['ratio']:.2f}"])
    print(markdown(pd.DataFrame(rows, columns=["phi", "of variance", "of weight", "ratio"])))


def every_method(runs=300, folds=5):
    KEPT.mkdir(parents=True, exist_ok=True)
    every = finished(built_in_study(as_in_the_paper("setting-two"), KEPT / "setting-two", runs))
    fold, rows = np.random.default_rng(1).permutation(runs) % folds, []
    for method, options in COMPARED:
        held, fit_s, predict_s = [], 0, 0
        for k in range(folds):
            training, test = every.subset(fold != k), every.subset(fold == k)
            model, seconds = timed(METHODS[method].fit, training, make_options(**options))
            model.at(test.first(1).scenarios, test.sites)  # compiles
            predicted, more = timed(model.at, test.scenarios, test.sites)
            held.append(beside_truth(test, np.array(predicted.prediction), k))
            fit_s, predict_s = fit_s + seconds / folds, predict_s + more / runs
        found = score(pd.concat(held))
        name = " ".join([method, *(f"--{key} {value}" for key, value in options.items())])
        figures = (f"{found[key]:.0f}" for key in ("rmspe", "efc", "within_2"))
        rows.append([f"`{name}`", *figures, f"{fit_s:.1f}", f"{1000 * predict_s:.2f}"])
    headings = ["Method", "RMSPE", "Hit rate %", "Within 2x %", "Fit, s", "Prediction, ms"]
    print(markdown(pd.DataFrame(rows, columns=headings)))


if __name__ == "__main__":
    run_chosen([local, setting_one, above_the_source, every_method])
