"""Held-out errors must be those of new scenarios: no fold may give another away."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import TRANSPORT, cli, write_config

import ash3demu
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.core.weather import Profile
from ash3demu.emulators.folds import dealt, held_out_groups
from ash3demu.gp import fitting
from ash3demu.gp.fitting import fit_gasp
from ash3demu.gp.local import fit_local


def scenarios(runs, profiles=None, **inputs):
    heights = np.random.default_rng(0).uniform(8, 12, runs)
    fixed = {name: np.full(runs, float(value)) for name, value in TRANSPORT.items()}
    numbers = {**fixed, "height_km": heights, **inputs}
    return Scenarios(numbers, "point", profiles=profiles and Choice.of(profiles))


def record(hours, rng):
    """Unrelated profiles, at these hours from the start of a year."""
    times = ((datetime(2020, 1, 1) + timedelta(hours=int(h))).isoformat() for h in hours)
    rows = (np.c_[[0, 6, 14], rng.normal(0, 10, (3, 2))] for _ in hours)
    return [Profile(time, one, time) for one, time in zip(rows, times, strict=True)]


def together(group, labels):
    return (pd.Series(group).groupby(labels).nunique() == 1).all()


def test_a_spell_of_weather_is_held_out_whole():
    rng = np.random.default_rng(1)
    spell, hour = np.divmod(rng.permutation(60), 6)
    group = held_out_groups(scenarios(60, record(240 * spell + 6 * hour, rng)), 5)
    assert together(group, spell) and together(spell, group)


def test_an_unbroken_record_is_cut_into_stretches():
    hours = 3 * np.arange(80)
    group = held_out_groups(scenarios(80, record(hours, np.random.default_rng(1))), 5)
    assert group.tolist() == (np.arange(80) // 10).tolist()


def test_near_copies_of_an_undated_profile_are_held_out_together():
    rng = np.random.default_rng(1)
    profiles = np.repeat(record(np.zeros(30), rng), 2)
    winds = [Profile("", one.rows + rng.normal(0, 0.05, (3, 3)) * [0, 1, 1]) for one in profiles]
    group = held_out_groups(scenarios(60, winds), 5)
    assert group.tolist() == (np.arange(60) // 2).tolist()


def test_runs_under_one_gaussian_wind_share_a_fold_unless_all_do():
    speeds = np.arange(48) % 12.0
    fold = dealt(held_out_groups(scenarios(48, wind_max_ms=speeds), 4), 4, seed=3)
    assert together(fold, speeds) and np.bincount(fold).tolist() == [12] * 4
    assert held_out_groups(scenarios(48), 4).max() >= 12


@pytest.mark.parametrize("jitter", [1e-6, 3e-3])
def test_copies_of_runs_do_not_flatter_the_scores(jitter):
    rng = np.random.default_rng(2)
    spans = {"height_km": (6, 10), "wind_max_ms": (5, 15), "grain_mean_phi": (-1, 0)}
    once = pd.DataFrame({name: rng.uniform(*span, 30) for name, span in spans.items()})
    twice = pd.concat([once, once * (1 + jitter * rng.uniform(-1, 1, once.shape))])
    found = []
    for name, runs in (("once", once), ("twice", twice)):
        thickness = 10 + 5 * np.sin(3 * runs["height_km"]) * np.cos(runs["wind_max_ms"])
        runs.assign(volume_km3=1, thickness_mm=thickness).to_csv("runs.csv", index=False)
        cli("import", write_config(), "runs.csv", "-o", name)
        found.append(ash3demu.cross_validate(name, method="raw"))
    fold = found[1].held_out["fold"].tolist()
    assert fold[:30] == fold[30:]
    if jitter < 1e-4:  # a larger one tells the GP the slope there, which is a true gain
        errors = [one.comparison[0]["rmspe"] for one in found]
        assert errors[1] == pytest.approx(errors[0], rel=0.01)


@pytest.mark.parametrize("kind", ["refitted", "leave-one-out", "local"])
def test_near_copies_do_not_narrow_a_gp_s_intervals(kind, monkeypatch):
    def bumpy(x):
        return np.sin(4 * x[:, 0]) + (x[:, 1] > 0.5) + np.abs(x[:, 2] - 0.3)

    if kind == "leave-one-out":
        monkeypatch.setattr(fitting, "REFIT_RUNS", 0)
    rng = np.random.default_rng(0)
    x, new = rng.random((70, 3)).repeat(3, axis=0), rng.random((400, 3))
    x += rng.normal(0, 1e-3, x.shape)
    found = (fit_local if kind == "local" else fit_gasp)(x, bumpy(x)).predict(new)
    assert ((found.lower <= bumpy(new)) & (bumpy(new) <= found.upper)).mean() > 0.9
