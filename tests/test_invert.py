import re
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import cli, refused, write_config
from scipy import optimize, stats

import ash3demu
from ash3demu.analysis.inversion.convergence import draws_of
from ash3demu.analysis.inversion.coordinates import Coordinates
from ash3demu.analysis.inversion.guide import Guide, _left_out_error
from ash3demu.analysis.inversion.likelihood import Discrepancy, Likelihood
from ash3demu.analysis.inversion.resuming import Checkpoint
from ash3demu.analysis.inversion.sampling import State, sample
from ash3demu.analysis.inversion.summary import diagnose, summarise
from ash3demu.analysis.inversion.target import Target
from ash3demu.analysis.sources.emulated import Emulated
from ash3demu.config.library import Library
from ash3demu.config.sections import Range
from ash3demu.formats.observations import Observations
from ash3demu.gp.gasp import Prediction

RUN = 7
SHAPE = ("height_km", "grain_mean_phi", "wind_max_ms")


def survey(km, value, bound=None):
    zeros = np.zeros(len(km))
    bound = zeros.astype(int) if bound is None else np.array(bound)
    km, value = np.array(km, float), np.array(value)
    return Observations(None, "load", zeros, zeros, km, value, bound, error=zeros, times=None)


def test_the_likelihood_is_a_joint_normal_with_a_tail_for_a_bound():
    km, logs, variance = [[0, 0], [1, 0], [0, 2]], np.array([0.3, -0.2, 0.5]), np.array([1, 2, 3])
    apart = np.linalg.norm(np.array(km)[:, None] - km, axis=2)
    covariance = 0.25 * (0.6 * np.exp(-apart / 2) + 0.4 * np.eye(3)) + np.diag(variance / 100)
    given = (
        np.zeros((19, 3)),
        np.tile(variance / 100, (19, 1)),
        Discrepancy(*np.tile([0.5, 0.6, 2], (19, 1)).T),
    )
    density, half = stats.multivariate_normal(cov=covariance), np.log(2 * np.pi) / 2
    assert Likelihood(survey(km, np.exp(logs)))(*given) == pytest.approx(
        density.logpdf(logs) + 3 * half, abs=1e-5
    )
    for side in (1, -1):
        third = logs[2] + side * np.linspace(0, 6, 6001)
        mass = np.trapezoid(density.pdf(np.c_[np.tile(logs[:2], (6001, 1)), third]), dx=1e-3)
        found = Likelihood(survey(km, np.exp(logs), [0, 0, side]))(*given)
        assert found == pytest.approx(np.log(mass) + 2 * half, abs=1e-4)


@pytest.mark.parametrize("misguided", [False, True])
def test_the_chain_matches_a_posterior_worked_out_on_a_grid(misguided, monkeypatch):
    """Two 'profiles' decay at different rates, so each has its own mode in height."""
    fixed = {"grain_mean_phi": 0, "wind_max_ms": 9}
    config = ash3demu.load_config(write_config(inputs=fixed))
    km, rng = np.c_[np.linspace(1, 20, 12), np.zeros(12)], np.random.default_rng(3)

    class Profile:
        def __init__(self, rate, bend):
            self.rate, self.bend = rate, bend

        def anomalies(self, heights):
            return np.full((4, len(heights)), self.rate)

    def deposit(height, rate, bend):
        return -km[:, 0] * rate / height + bend * np.sin(km[:, 0] / 3)

    def forward(s):
        winds = map(s.weather_of, range(len(s)))
        shapes = [deposit(h, p.rate, p.bend) for h, p in zip(s["height_km"], winds, strict=True)]
        mean = 1000 * s["volume_km3"][:, None] * np.exp(shapes)
        return mean, 0 * mean

    profiles = [Profile(1.0, 0.0), Profile(1.3, 0.08)]
    seen = np.log(100) + deposit(7, 1, 0.03) + 0.15 * rng.standard_normal(12)
    likelihood = Likelihood(survey(km, np.exp(seen)))
    if misguided:  # a guide that takes every column for a taller one must leave no bias
        guessed, taller = Target.guessed, np.eye(6)[1] / 3
        monkeypatch.setattr(Target, "guessed", lambda t, guide, at: guessed(t, guide, at + taller))
    target = Target(Coordinates(config, Library(profiles)), forward, likelihood)
    state = next(state for state in sample(target, State(seed=3)) if state.steps >= 75)
    drawn, points = draws_of(target, state, {}).scenarios, np.vstack(state.settled[0])

    # The same by brute force: the discrepancy from its prior, and the inputs on a grid.
    height, volume = np.linspace(6.025, 9.975, 80), np.geomspace(0.03, 0.4, 120)
    shapes = np.array([[deposit(h, p.rate, p.bend) for h in height] for p in profiles])
    miss = seen - shapes[:, :, None] - np.log(1000 * volume)[:, None]
    mass, (near, far) = np.zeros(miss.shape[:3]), likelihood.range_km
    for a, b, c in stats.qmc.Sobol(3, seed=1).random(512):
        shared = 0.99 * b * np.exp(-abs(km[:, :1] - km[:, 0]) / (near * (far / near) ** c))
        np.fill_diagonal(shared, 1)
        mass += stats.multivariate_normal(cov=(0.01 * 300**a) ** 2 * shared).pdf(miss) * volume
    mass /= mass.sum()
    assert 0.15 < mass[0].sum() < 0.85
    assert (points[:, 0] == 0).mean() == pytest.approx(mass[0].sum(), abs=0.05)
    for name, grid, axes in (("height_km", height, (0, 2)), ("volume_km3", volume, (0, 1))):
        below = (drawn[name][:, None] <= np.sqrt(grid[1:] * grid[:-1])).mean(axis=0)
        assert abs(below - mass.sum(axes).cumsum()[:-1]).max() < 0.06


def test_the_guide_learns_which_inputs_matter():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=(120, 4)), np.ones(80)
    y = np.c_[np.sin(3 * x[:, 0]), x[:, 0] * x[:, 1]]
    guide = Guide.fit(x[:80], y[:80], y[:80], noise, np.empty(0))
    assert abs(guide(x[80:]) - y[80:]).mean() < 0.002
    assert guide.scale[2:].max() < guide.scale[:2].min() / 3
    logs, rows = np.array([0, -1, 0.5, -2, -4]), (x[:80], y[:80], noise)
    slopes = optimize.approx_fprime(logs, lambda at: _left_out_error(at, *rows)[0], 1e-6)
    assert _left_out_error(logs, *rows)[1] == pytest.approx(slopes, abs=1e-3)


def test_diagnostics_on_known_chains():
    rng = np.random.default_rng(0)
    chain = rng.standard_normal((2000, 32))
    for step in range(1, 2000):
        chain[step] = 0.8 * chain[step - 1] + 0.6 * chain[step]
    ess, rhat = diagnose(chain)
    assert ess == pytest.approx(chain.size / 9, rel=0.15)
    assert rhat < 1.01
    chain[:, :4] += 3
    assert diagnose(chain)[1] > 1.1


def test_remarks_on_bounds_and_directions():
    rng, shape = np.random.default_rng(0), (100, 32)
    draws = {
        "a": 10 - abs(rng.normal(0, 1, shape)),
        "b": rng.normal(0.02, 0.002, shape),
        "c": rng.uniform(0, 10, shape),
        "wind_from_deg": rng.normal(355, 8, shape) % 360,
    }
    priors = {name: Range.model_validate([0, 360 if "deg" in name else 10]) for name in draws}
    found = summarise(draws, priors)
    assert found["remark"].tolist() == ["presses on its upper bound", "", "barely constrained", ""]
    assert found.loc[3, ["lower_90", "upper_90"]].tolist() == pytest.approx([342, 368], abs=1.5)


@pytest.fixture
def deposit(fitted):
    """One simulated run, as loads with 10% noise and a few bounds."""
    rng = np.random.default_rng(2)
    km = rng.uniform((-8, -25), (8, 2), (24, 2))
    results = ash3demu.harvest(fitted, sites={str(i): tuple(p) for i, p in enumerate(km)})
    load = (results.thickness_mm[RUN, 1:] * rng.lognormal(0, 0.1, 24)).round(2).astype(object)
    load[0], load[1] = f">{load[0] / 3 + 0.01}", f"<{load[1] * 3 + 0.01}"
    pd.DataFrame({"x_km": km[:, 0], "y_km": km[:, 1], "load_kgm2": load}).to_csv("seen.csv")
    return {name: values[RUN] for name, values in results.scenarios.numbers.items()}


@pytest.fixture
def hasty(monkeypatch):
    """A short chain and no pictures, for tests of other things than the answer."""
    monkeypatch.setattr("ash3demu.analysis.inversion.convergence.LEAST_ESS", 10)
    monkeypatch.setattr("ash3demu.analysis.inversion.convergence.MOST_RHAT", 2)
    monkeypatch.setattr("ash3demu.analysis.inversion.sampling._INNER_STEPS", 10)
    monkeypatch.setattr("ash3demu.analysis.inversion.sampling._WARM_STEPS", 5)
    monkeypatch.setattr("ash3demu.report.inversion._figures", lambda found: [])


def test_a_simulated_eruption_is_found_and_its_map_fuses(fitted, deposit):
    fix = f"grain_mean_phi={deposit['grain_mean_phi']}"
    said = cli("invert", fitted, "seen.csv", "-o", "out", "--fix", fix, "--hold-out", 0.25).stdout
    posterior, fit = pd.read_csv("out/posterior.csv"), pd.read_csv("out/fit.csv")
    assert "grain_mean_phi" not in posterior
    for name in ("volume_km3", "height_km", "wind_max_ms"):
        low, high = posterior[name].quantile([0.005, 0.995])
        assert low < deposit[name] < high
    assert posterior["volume_km3"].std() < 0.15 * deposit["volume_km3"]
    assert (len(fit), fit["held_out"].sum()) == (24, 6)
    assert "Of 6 held-out sites, 100% are within a factor of 2" in said
    held = fit[fit["held_out"] & fit["bound"].isna()]
    assert f"spans a factor of {(held['upper_mm'] / held['lower_mm']).median():.2g} at" in said
    assert "cannot explain" not in said + Path("out/report.html").read_text()
    summary = pd.read_csv("out/summary.csv")
    assert summary["ess"].min() >= 400 and summary["rhat"].max() <= 1.05
    assert Path("out/report.html").read_text().count("<img") == 3
    with netCDF4.Dataset("out/map.nc") as data:
        volume = data["thickness"][:].sum() * 4e-6 / 2.5
    assert volume == pytest.approx(deposit["volume_km3"], rel=0.15)
    cli("fuse", "out/map.nc", "seen.csv", "-o", "fused.nc", "--folds", 0)
    assert Path("fused.nc").exists()


def test_an_unconverged_chain_is_no_answer(fitted, deposit):
    fixes = [f"--fix={name}={deposit[name]}" for name in ("grain_mean_phi", "wind_max_ms")]
    result = cli("invert", fitted, "seen.csv", "-o", "out", "--max-steps", 1, *fixes, code=1)
    assert "has not converged" in result.stderr
    assert not Path("out").exists()


def test_a_deposit_that_no_eruption_explains_is_said_to_be_so_first(fitted, deposit, hasty):
    seen = pd.read_csv("seen.csv")[2:]
    loads = np.sort(seen["load_kgm2"].astype(float)) + 1
    seen.assign(load_kgm2=loads).to_csv("seen.csv", index=False)  # at the wrong sites
    fixes = [f"--fix={name}={deposit[name]}" for name in SHAPE]
    said = cli("invert", fitted, "seen.csv", "-o", "out", *fixes).stdout
    assert said.startswith("The model cannot explain this deposit: only ")
    after_title = Path("out/report.html").read_text().split("</h1>")[1]
    assert "The model cannot explain this deposit" in after_title.split("</p>")[0]


def test_a_killed_inversion_resumes_the_same_chain_and_no_other(
    fitted, deposit, hasty, monkeypatch
):
    fixes = [f"--fix={name}={deposit[name]}" for name in SHAPE[1:]]
    words, kept = ("invert", fitted, "seen.csv", *fixes, "-o"), Path("out/unfinished.npz")
    monkeypatch.setattr("ash3demu.waiting.Pace.line_is_due", lambda pace: True)
    assert re.search(r"trial eruptions, .* spent, about .* left", cli(*words, "whole").stderr)

    def killed(steps, *more):
        """As soon as it has stored so many steps."""

        def save_and_die(checkpoint, state):
            save(checkpoint, state)
            if state.steps >= steps:
                raise KeyboardInterrupt

        save = Checkpoint.save
        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "save", save_and_die)
            return cli(*words, "out", *more, code=1).stderr

    assert "Resuming" not in killed(0)
    assert "Resuming" in killed(10)
    stored, table = kept.read_bytes(), Path("seen.csv").read_text()
    assert "Resuming" in cli(*words, "out").stderr
    assert not kept.exists()
    for name in ("posterior.csv", "summary.csv", "fit.csv", "report.html"):
        assert Path("out", name).read_text() == Path("whole", name).read_text()

    for change in (["--seed", 5], ["--hold-out", 0.2], ["--fix", "height_km=7"]):
        kept.write_bytes(stored)
        assert "other inputs, so this starts afresh" in killed(0, *change)
    kept.write_bytes(stored[:-100])
    assert "damaged, so this starts afresh" in killed(0)
    kept.write_bytes(stored)
    Path("seen.csv").write_text(table + "24,1,-5,3\n")
    assert "other inputs" in killed(0)
    kept.write_bytes(stored)
    Path("seen.csv").write_text(table)
    at_sites = Emulated.at_sites  # as if it had been fitted again
    monkeypatch.setattr(
        Emulated, "at_sites", lambda *given: Prediction(*np.multiply(at_sites(*given), 1.001))
    )
    assert "other inputs" in killed(0)


def test_refusals(fitted, deposit):
    words = "invert", fitted, "seen.csv", "-o", "out"
    assert "Did you mean 'height_km'" in refused(*words, "--fix", "hight_km=7")
    assert "outside the training ranges" in refused(*words, "--fix", "height_km=20")
    assert "At least 3" in refused(*words, "--hold-out", 0.95)
    assert "sites that this emulator knows" in refused("invert", fitted / "advected.nc", *words[2:])
    Path("seen.csv").write_text(Path("seen.csv").read_text() + "24,500,0,1\n")
    assert "row 26" in refused(*words)
    Path("out").mkdir()
    Path("seen.csv").rename("out/fit.csv")
    assert "destroy an input" in refused("invert", fitted, "out/fit.csv", "-o", "out")
