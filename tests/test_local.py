import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, cli, refused
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

import ash3demu
from ash3demu.gp.local import fit_local
from ash3demu.gp.neighbourhood import Recipe, choose, predict_locally
from ash3demu.gp.transforms import Transform
from ash3demu.report.validation import advice, verdicts


def wavy(x):
    h = np.exp(-((x - 1) ** 2)) + np.exp(-0.8 * (x + 1) ** 2) - 0.05 * np.sin(8 * (x + 0.1))
    return -h[:, 0] * h[:, 1]


def square(axis):
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def as_lagp(targets, search_d=None):
    """With that package's defaults."""
    x = square(np.linspace(-2, 2, 201))
    squares = pdist(np.random.default_rng(0).permutation(x)[:1000], "sqeuclidean")
    search_d = search_d or np.quantile(squares, 0.1)
    recipe = Recipe(6, 50, search_d, 1e-4, squares.min() / 2, squares.max(), False)
    near = KDTree(x).query(targets, 1050)[1]
    return predict_locally(x, wavy(x), targets, near, np.array([1e-4]), recipe)[:, 0]


def test_lagps_published_prediction():
    mean, variance, d = as_lagp(np.array([[-1.725, 1.725]]), 0.1)[:, 0]
    assert mean == pytest.approx(-0.3724820, abs=1e-6)
    # Its neighbours tie, and each way of breaking the ties has its own values.
    published = [(2.445078e-6, 0.3378369), (2.28394e-6, 0.35656)]
    assert any((variance, d) == pytest.approx(pair, rel=1e-3) for pair in published)


def test_lagps_published_error_on_a_grid():
    targets = square(np.arange(-1.97, 1.96, 0.04))[::3].copy()
    rmse = np.sqrt(((as_lagp(targets)[0] - wavy(targets)) ** 2).mean())
    assert rmse == pytest.approx(0.000623, rel=0.15)


@given(st.integers(0, 1000))
def test_each_choice_leaves_the_least_variance(seed):
    x = np.random.default_rng(seed).random((30, 3))
    chosen = choose(x[1:].T.copy(), x[0], Recipe(3, 8, 0.5, 1e-4, 0.1, 1.0, False)) + 1
    k = np.exp(-cdist(x, x, "sqeuclidean") / 0.5) + 1e-4 * np.eye(30)

    def explained(rows):
        return k[0, rows] @ np.linalg.solve(k[np.ix_(rows, rows)], k[rows, 0])

    for n in range(3, 8):
        others = np.setdiff1d(np.arange(1, 30), chosen[:n])
        assert chosen[n] == max(others, key=lambda new: explained([*chosen[:n], new]))


def test_rescaling_ignores_idle_inputs_and_alc_beats_nearest():
    x, new = (
        np.random.default_rng(n).uniform(-2, 2, (n, 5)) * [1, 1, 1, 50, 0] for n in (3000, 400)
    )
    errors = {}
    for neighbours in ("alc", "nearest"):
        found = fit_local(x, 100 + wavy(x), neighbours=neighbours).predict(new)
        errors[neighbours] = (found.mean - 100 - wavy(new)).std() / wavy(new).std()
        assert (abs(found.mean - 100 - wavy(new)) <= found.upper - found.mean).mean() >= 0.9
    assert errors["alc"] < 0.003 and errors["nearest"] < 0.01


@given(st.lists(st.sampled_from([0.0, 0.0, 0.5, 3.0, 80.0, 1e4]), min_size=1, max_size=40))
def test_normal_scores_with_ties(values):
    y = np.array(values)
    transform = Transform.fit("normal-score", y)
    assert transform.forward(y) == pytest.approx(stats.norm.ppf(stats.rankdata(y) / (len(y) + 1)))
    assert transform.back(transform.forward(y)) == pytest.approx(y)
    assert transform.back(np.array([-9.0, 9.0])).tolist() == [y.min(), y.max()]


def test_moments_of_a_lognormal():
    found = Transform("log").moments(np.array([1.0]), np.array([0.7]))
    truth = stats.lognorm(0.7, scale=np.e)
    assert np.ravel(found) == pytest.approx([truth.mean(), truth.std()])


@pytest.fixture
def real():
    rows = pd.read_csv(DATA / "setting-one.csv").query("height_km == 10.5")
    rows[:150].to_csv("runs.csv", index=False)
    rows[150:].drop(columns="fold").to_csv("new.csv", index=False)
    return ash3demu.import_results(DATA / "setting-one.yaml", "runs.csv", "study").folder


@pytest.mark.parametrize("regressor", ["gasp", "local"])
@pytest.mark.parametrize("transform", ["none", "sqrt", "log", "normal-score"])
def test_each_regressor_and_transform_through_a_file(real, regressor, transform):
    said = cli("fit", real, "--regressor", regressor, "--transform", transform)
    assert "implies --method advected" in said.stderr
    assert ("is a median" in said.stdout) == (transform != "none")
    cli("predict", real, "new.csv", "-o", "out.csv")
    out, truth = pd.read_csv("out.csv"), pd.read_csv("new.csv")["thickness_mm"]
    assert (out["thickness_mm"] - truth).std() < 0.15 * truth.std()
    assert truth.between(out["lower_mm"], out["upper_mm"]).mean() >= 0.88
    if transform == "normal-score":
        at_end = out["upper_mm"] >= pd.read_csv("runs.csv")["thickness_mm"].max()
        assert at_end.any() and out["extrapolated"][at_end].all()
        assert out["extrapolated"].mean() < 0.3


def test_normal_scores_come_from_the_training_folds_alone(real):
    options = {"method": "advected", "transform": "normal-score"}
    runs = ash3demu.cross_validate(real, **options).held_out
    top = runs.loc[runs["simulated"].idxmax()]
    assert top["upper"] <= runs.loc[runs["fold"] != top["fold"], "simulated"].max()


def test_too_many_runs_for_a_dense_gp(real, monkeypatch):
    monkeypatch.setattr("ash3demu.emulators.regressors.MAX_RUNS", 100)
    said = cli("fit", real, "--method", "raw")
    assert "Using --regressor local" in said.stderr and "is local" in said.stdout
    assert "--regressor local" in refused("fit", real, "--method", "raw", "--regressor", "gasp")
    assert "no effect" in refused("fit", real, "--regressor", "local", "--alpha", 2)


def test_thirty_folds_with_their_hit_rates(real):
    said = cli("validate", real, "--method", "raw", "--regressor", "local", "--folds", 30).stdout
    (found,) = json.loads(Path("study/validation.json").read_text())["comparison"]
    runs = pd.read_csv("study/validation.csv")
    hit = runs["simulated"].between(runs["lower"], runs["upper"])
    assert found["hit_rates"] == pytest.approx(100 * hit.groupby(runs["fold"]).mean())
    assert len(found["hit_rates"]) == 30
    assert ("raw passes" in said) == found["adequate"] == (hit.mean() >= 0.9)


def test_narrow_intervals_fail_the_rule(real):
    found = ash3demu.cross_validate(real, method="advected")
    runs = found.held_out
    runs["lower"], runs["upper"] = runs["emulated"] - runs["sd"] / 9, runs["emulated"]
    assert "advected FAILS" in verdicts(found)[0]


def test_a_learning_curve(real):
    found = json.loads(
        cli("validate", real, "--method", "raw", "--learning-curve", "--json").stdout
    )
    curve = found["learning"]["raw"]
    assert [row["runs"] for row in curve] == pytest.approx([15, 30, 60, 120], abs=2)
    assert curve[-1]["rmspe"] == pytest.approx(found["comparison"][0]["rmspe"])
    assert curve[-1]["rmspe"] < curve[0]["rmspe"] / 2
    assert "about 50%" in advice([{"runs": n, "rmspe": 1 / n} for n in (10, 20, 40)])
    assert "gain little" in advice([{"runs": n, "rmspe": 3} for n in (10, 20, 40)])


def test_zero_comes_back_from_a_logarithm_as_zero():
    for y in (np.zeros(3), np.array([0, 0.3, 7])):
        transform = Transform.fit("log", y)
        assert transform.back(transform.forward(y))[0] == 0
