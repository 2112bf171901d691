import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, NO_WIND, ONE_SIZE, cli, design, refused, write_config
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import ash3demu
from ash3demu.emulators.wind_profile import share_above
from ash3demu.gp.functional import FunctionalInputs, Search, fit_functional
from ash3demu.gp.weights import Weights
from ash3demu.physics.puff import along_and_across

LAYOUT = FunctionalInputs(scalars=2, functions=1, points=21)
T = LAYOUT.t
TRUE_WEIGHT = 3 * np.exp(np.where(T > 0.35, -6 * (T - 0.35), -14 * (0.35 - T)))


def curves(count, rng):
    shape = np.linalg.cholesky(np.exp(-(((T[:, None] - T) / 0.12) ** 2)) + 1e-6 * np.eye(len(T)))
    return rng.standard_normal((count, len(T))) @ shape.T


def drawn_from_the_kernel(count):
    rng = np.random.default_rng(0)
    x = np.c_[rng.standard_normal((count, 2)), curves(count, rng)]
    z = x * np.sqrt(np.r_[0.3, 0, TRUE_WEIGHT] * LAYOUT.quadrature)
    covariance = np.exp(-cdist(z, z, "sqeuclidean") / 2) + 1e-5 * np.eye(count)
    return x, np.linalg.cholesky(covariance) @ rng.standard_normal(count)


@pytest.mark.parametrize("weights", get_args(Weights))
def test_a_known_weight_function_is_recovered(weights):
    x, y = drawn_from_the_kernel(450)
    numbers, (found,) = LAYOUT.relevance(x, fit_functional(x, y, LAYOUT, weights).kernel.beta)
    total = np.trapezoid(TRUE_WEIGHT, T)
    assert numbers == pytest.approx([0.3, 0], abs=0.06)
    assert np.trapezoid(found, T) == pytest.approx(total, rel=0.2)
    # Neighbouring values stand in for one another, so the running integral is what is known.
    assert abs((found - TRUE_WEIGHT).cumsum()).max() * T[1] < 0.2 * total
    if weights == "double-exponential":
        assert abs(found - TRUE_WEIGHT).max() < 0.2 * TRUE_WEIGHT.max()


@pytest.mark.parametrize("weights", get_args(Weights))
def test_the_gradient(weights):
    search, rows = Search(*drawn_from_the_kernel(40), LAYOUT, weights), np.arange(40)
    point = search.starts()[1] + np.random.default_rng(1).normal(0, 0.3, len(search.bounds))
    numeric = approx_fprime(point, lambda at: search.objective(at, rows)[0], 1e-6)
    assert search.objective(point, rows)[1] == pytest.approx(numeric, abs=1e-3)


@pytest.mark.parametrize("height_km", [10.5, 20.5, 30.5])
def test_profile_beats_raw_on_real_runs(height_km):
    pd.read_csv(DATA / "setting-one.csv").query("height_km == @height_km").to_csv("runs.csv")
    study = ash3demu.import_results(DATA / "setting-one.yaml", "runs.csv", "study")
    found = ash3demu.cross_validate(study, method="profile,raw", folds_from="runs.csv")
    profile, raw = found.comparison
    assert profile["rmspe"] < 0.7 * raw["rmspe"] and profile["adequate"]


def test_the_height_that_matters_is_found_from_wind_files():
    """The deposit is made to depend on the wind towards the site, at 1.2 times the source."""
    rng, heights = np.random.default_rng(2), 1.5 * 8.5 * T
    u, v = 4 * curves(120, rng), 4 * curves(120, rng)
    for i in range(120):
        pd.DataFrame({"height_km": heights, "u_ms": u[i], "v_ms": v[i]}).to_csv(f"w{i}.csv")
    inputs = {**NO_WIND, **ONE_SIZE, "height_km": 8.3, "volume_km3": 1}
    write_config(inputs=inputs, winds={"files": "w*.csv", "format": "table"})
    runs = {"wind_file": [f"w{i}.csv" for i in range(120)], "thickness_mm": np.exp(v[:, 16] / 8)}
    pd.DataFrame(runs).to_csv("runs.csv", index=False)
    cli("import", "config.yaml", "runs.csv", "-o", "study")
    assert "above the source" in cli("fit", "study", "--method", "profile").stdout
    found = ash3demu.load_emulator("study").model.relevance()
    peak = found.loc[found["weight"].idxmax()]
    assert peak["input"] == "wind along" and peak["height"] == pytest.approx(1.2, abs=0.11)
    assert share_above(found) > 0.8


@pytest.mark.parametrize("options", [[], ["--profile", "distance", "--regressor", "local"]])
def test_fit_predict_and_report(fitted, options):
    cli("fit", fitted, "--method", "profile", *options)
    cli("predict", fitted, fitted / "design.csv", "-o", "out.csv")
    truth = pd.read_csv(fitted / "results.csv")["thickness_mm"]
    assert (pd.read_csv("out.csv")["thickness_mm"] - truth).std() < 0.1 * truth.std()
    found = json.loads(cli("validate", fitted, "--method", "profile", *options, "--json").stdout)
    assert {row["input"] for row in found["relevance"]} > {"height_km", "grain_mean_phi"}
    assert "weighs each height" in Path(fitted / "validation.html").read_text()


def test_a_wind_straight_at_the_site_has_nothing_across():
    along, across = along_and_across(np.zeros(2), np.array([-3.0, 5]), (0, -30), turning=True)
    assert (along.tolist(), across.tolist()) == ([3, -5], [0, 0])


def test_one_wind_is_refused():
    cli("run", design(10, inputs={"wind_max_ms": 9}))
    assert "winds that differ" in refused("fit", "study", "--weights", "hinge")
