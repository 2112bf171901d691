"""Designing, running and extending studies under gridded weather."""

import json
import pickle
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import FIELD, NO_WIND, cli, needs_field, refused, write_config
from hypothesis import given
from hypothesis import strategies as st

import ash3demu
from ash3demu.config.starts import starts_at
from ash3demu.core.gridded import Area, label_hours
from ash3demu.simulators.registry import get_simulator
from ash3demu.study.execution.tasks import tasks_for
from ash3demu.study.execution.work import Worker
from ash3demu.weather.made_up import write_made_up

GRID = {"cell_deg": 0.25, "lon": [9, 14], "lat": [38, 42]}
ONE = {"volume_km3": 0.1, "height_km": 8, "grain_mean_phi": 0, "diffusivity_m2s": 0}


def weather(name="w.nc", first="2021-01-30", hours=72, area=(5, 18, 35, 45)):
    write_made_up(Path(name), Area(*area), label_hours([first])[0], hours, 6, 1.0)


def config(start="2021-01-30T05:00", inputs=None, **keys):
    if not list(Path().glob("w*.nc")):
        weather()
    usual = {"vent": {"lon": 10, "lat": 40}, "weather": {"files": "w*.nc"}, "grid": GRID}
    inputs = {**NO_WIND, **ONE, "start": start, **(inputs or {})}
    keys = {**usual, "sites": {"town": "10.3E,40N"}, **keys}
    return write_config(inputs=inputs, **{key: v for key, v in keys.items() if v is not None})


def maps(folder="study", **keys):
    ash3demu.run(ash3demu.design(config(**keys), folder, runs=1))
    ash3demu.harvest(folder, maps=f"{folder}.nc")
    return xr.load_dataset(f"{folder}.nc").isel(run=0)


def design_refused(*words, **keys):
    return refused("design", config(**keys), "-o", "study", *words)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"grid": {**GRID, "lon": [9, 19]}}, "reaches outside the weather"),
        ({"vent": {"lon": 10, "lat": 47}, "grid": {"cell_km": 9}, "sites": {}}, "The vent, at"),
        ({"grid": {"cell_km": 20}, "sites": {"far": "19E,40N"}}, "'far' is outside the weather"),
        ({"start": "2021-01-29T23:00"}, "is outside the weather"),
        ({"start": "2021-02-01T23:00"}, "too late: the weather ends 1 h after it"),
        ({"start": "2021-02-01T12:00", "follow_h": 13}, "needs at least 13 h"),
        ({"start": None, "follow_h": 73}, "No start leaves the 73 h"),
        ({"start": None, "weather": {"files": "w.nc", "months": 3}}, "in the months [3]"),
        ({"start": "02/01/2021 06:00"}, "whether the day or the month comes first"),
        ({"start": "noon"}, "expected a date"),
        ({"inputs": {"height_km": 40}, "grid": {**GRID, "layer_km": 4}}, "Download higher levels"),
        ({"inputs": {"wind_max_ms": 3}}, "wind_max_ms has no effect with `weather`"),
        ({"winds": {"files": "w.nc"}}, "`weather` or `winds`, not both"),
        ({"vent": None, "sites": {"a": [0, 0]}}, "vent is missing"),
        ({"grid": {**GRID, "lat": [38.1, 42]}}, "such as [38, 42]"),
        ({"grid": {**GRID, "cell_km": 5}}, "cell_km or cell_deg, not both"),
        ({"grid": {**GRID, "lon": [14, 9]}}, "reversed"),
    ],
)
def test_what_would_go_wrong_silently_is_refused_before_any_run(keys, named):
    assert named in design_refused(**keys)
    assert not Path("study").exists()


def test_faulty_weather_is_refused_at_design():
    weather()
    with netCDF4.Dataset("w.nc", "a") as file:
        file["u"][1, 5, 5, 6] = np.nan
    assert "missing" in design_refused()
    cli("design", config("2021-01-31T05:00"), "-o", "later")


def test_starts_avoid_gaps_and_follow_months():
    weather("w1.nc", hours=24)
    weather("w2.nc", "2021-01-31T18:00", 24)
    assert "in a gap" in design_refused(start="2021-01-31T06:00")
    assert "a gap in the weather begins 2 h after" in design_refused(
        start="2021-01-30T22:00", follow_h=6
    )
    cli("design", config(None, follow_h=6), "-n", 72, "-o", "all")
    start = pd.to_datetime(pd.read_csv("all/design.csv")["start"])
    first = start.between("2021-01-30", "2021-01-30T18:00")
    assert first.sum() == 36 and start[~first].between("2021-01-31T18:00", "2021-02-01T12:00").all()
    cli("design", config(None, follow_h=6, weather={"files": "w*.nc", "months": 2}), "-o", "feb")
    assert pd.read_csv("feb/design.csv")["start"].str.startswith("2021-02-01").all()
    asked = ["2021-01-30T12:00", "2021-01-31T20:00"]
    assert "Warning: Starts are drawn from 8.0 h" in (
        cli("design", config(asked, follow_h=6), "-o", "some").stderr
    )


def test_fine_ash_is_given_time_to_linger_unless_the_starts_are_stated():
    def last_start_h(folder, start, phi):
        path = config(start, {"grain_mean_phi": phi}, bins={"phi": [phi, phi + 2]})
        cli("design", path, "-n", 200, "-o", folder)
        return (label_hours(pd.read_csv(f"{folder}/design.csv")["start"]) - first_h).max()

    first_h = label_hours(["2021-01-30"])[0]
    weather(hours=360)
    across_h = 16 * 0.25 * 111.2 / 3.6  # from the vent to the map's far side, at 1 m/s
    assert last_start_h("coarse", None, -3) > 350
    assert last_start_h("fine", None, 4) == pytest.approx(359 - across_h / 0.8, abs=1.5)
    stated = ["2021-01-30", "2021-02-14"]
    assert last_start_h("stated", stated, 4) == pytest.approx(359 - across_h / 2, abs=1.5)
    weather(hours=120)
    assert last_start_h("short", None, 4) == pytest.approx(0.4 * (119 - across_h / 2), abs=0.5)


def test_weather_may_be_just_a_folder_and_null_leaves_a_key_out():
    Path("era [5]").mkdir()
    weather("era [5]/a.nc")
    path = config(weather="era [5]", grid={**GRID, "max_step_h": None})
    assert [file.name for file in ash3demu.design(path, "study").library().weather.paths] == [
        "a.nc"
    ]


@given(st.lists(st.integers(0, 50), min_size=2, max_size=12))
def test_every_usable_minute_is_equally_likely(steps):
    usable = np.cumsum(np.add(steps, 1))[: len(steps) // 2 * 2].reshape(-1, 2)
    every = np.concatenate([np.arange(first, last + 1) for first, last in usable])
    drawn = starts_at(usable, (np.arange(len(every)) + 0.5) / len(every))
    assert np.round(60 * drawn).tolist() == every.tolist()


@needs_field
def test_no_start_is_drawn_where_a_night_is_missing():
    keys = {
        "vent": {"lon": -8.5, "lat": 39.5},
        "weather": {"files": str(FIELD / "weather/era5_old_portugal_2023.nc")},
        "grid": {"cell_km": 4},
        "sites": {},
    }
    cli("design", config(None, **keys), "-n", 12, "-o", "study")
    cli("run", "study")
    assert pd.to_datetime(pd.read_csv("study/design.csv")["start"]).dt.hour.between(8, 16).all()


def test_weather_that_ends_with_ash_aloft_gives_no_thickness_unless_asked():
    slow = {"inputs": {"grain_mean_phi": 2, "wind_factor": 0.2}, "bins": {"phi": [1, 3]}}
    cli("design", config("2021-02-01T19:00", **slow), "-n", 1, "-o", "short")
    assert "the weather ended while ash was still aloft" in cli("run", "short", code=1).stdout
    row = pd.read_csv("short/results.csv").iloc[0]
    assert row["status"] == "unfinished" and np.isnan(row["thickness_mm"])

    found = maps(start="2021-02-01T19:00", follow_h=5, **slow)
    aloft = pd.read_csv("study/results.csv")["aloft_fraction"][0]
    area_km2 = (0.25 * 111.2) ** 2 * np.cos(np.radians(found["lat"]))
    landed = float((found["thickness"] * area_km2).sum()) / (0.1 * 2.5e6)
    assert 0.05 < aloft == pytest.approx(1 - landed, abs=0.003)
    assert "still aloft" in cli("status", "study").stdout


def test_a_run_that_outlasts_its_cut_gets_more_weather(monkeypatch):
    slow = {"inputs": {"grain_mean_phi": 2}, "bins": {"phi": [2, 3]}}
    whole = maps("at_once", **slow)
    monkeypatch.setattr("ash3demu.config.planning._FIRST_CUT_H", -0.5)
    monkeypatch.setattr("ash3demu.config.planning._FIRST_CUT_TIMES", -1)
    study = ash3demu.design(config(**slow), "look", runs=1)
    worker = Worker(get_simulator("builtin"), study.config, 60)
    assert [worker(task).status for task in tasks_for(study, [1])] == ["pending"]
    found = maps("by_attempts", **slow)["thickness"]
    assert abs(found - whole["thickness"]).sum() < 1e-3 * found.sum()


def test_a_task_needs_no_file():
    study = ash3demu.design(config(), "study", runs=1)
    sent = pickle.dumps(
        (Worker(get_simulator("builtin"), study.config, 60), *tasks_for(study, [0]))
    )
    Path("w.nc").unlink()
    worker, task = pickle.loads(sent)
    assert worker(task).status == "done" and len(sent) < 200_000


def test_a_changed_file_is_noticed_and_a_moved_one_is_found():
    before = maps()
    Path("elsewhere").mkdir()
    shutil.move("w.nc", "elsewhere/renamed.nc")
    cli("harvest", "study")
    Path("more.csv").write_text("start\n2021-01-30 05:00\n30 January 2021 7:30 pm\n")
    assert "--weather" in refused("extend", "study", "--from", "more.csv")
    cli("extend", "study", "--from", "more.csv", "--weather", "elsewhere")
    assert json.loads(cli("status", "study", "--json").stdout)["unit_runs"]["pending"] == 3

    shutil.copy("elsewhere/renamed.nc", "sound.nc")
    with netCDF4.Dataset("elsewhere/renamed.nc", "a") as file:
        file["u"][0, 0, 0, 0] += 1
    assert "changed" in refused("run", "study")
    cli("run", "study", "--weather", "sound.nc")
    results = pd.read_csv("study/results.csv")
    assert results["start"].tolist() == ["2021-01-30T05:00"] * 2 + ["2021-01-30T19:30"]
    at_town = float(before["thickness"].interp(lon=10.3, lat=40))
    assert results["thickness_mm"][:2].tolist() == pytest.approx([at_town] * 2, rel=1e-5)
    assert str(Path.cwd()).encode() not in Path("study/study.sqlite").read_bytes()


def test_a_study_s_config_and_design_make_the_same_study():
    cli("design", config(["2021-01-30", "2021-01-31"], {"height_km": [6, 9]}), "-o", "one")
    cli("design", "one/config.yaml", "-o", "two")
    cli("design", "one/config.yaml", "--from", "one/design.csv", "-o", "three")
    assert len({Path(name, "design.csv").read_text() for name in ("one", "two", "three")}) == 1


@pytest.mark.parametrize(
    ("vent", "lon", "area"),
    [
        (179.5, [178.5, -176.5], (175, 188)),
        (-180, [179, 184], (-185, -172)),
        (359.5, [-1.5, 3.5], (355, 368)),
        (-0.5, [358.5, 3.5], (-5, 8)),
    ],
)
def test_longitudes_stay_as_the_config_counts_them(vent, lon, area):
    weather(area=(*area, 35, 45))
    found = maps(vent={"lon": vent, "lat": 40}, grid={**GRID, "lon": lon}, sites={})
    assert found["thickness"].dims == ("lat", "lon")
    assert found["lon"].values == pytest.approx(lon[0] + 0.25 * np.arange(21))
    peak = found["thickness"].max("lat").idxmax()
    assert abs(peak - (lon[0] + 1)) <= 0.5
    at_vent = float(found["thickness"].sel(lon=lon[0] + 1, lat=40))
    assert pd.read_csv("study/results.csv")["thickness_mm"][0] == pytest.approx(at_vent, rel=1e-5)


def test_an_automatic_domain_holds_ash_that_leaves_the_map_and_comes_back():
    Path("back.csv").write_text("height_km,u_ms,v_ms\n0,20,0\n5.9,20,0\n6.1,-20,0\n20,-20,0\n")
    keys = {
        "weather": None,
        "winds": {"files": "back.csv"},
        "start": None,
        "inputs": {"height_km": 13.5, "grain_mean_phi": 2, "grain_sd_phi": 0},
        "bins": {"phi": [2, 2]},
    }
    wide = maps("large", grid={"cell_deg": 0.1, "lon": [6, 12], "lat": [39.5, 40.5]}, **keys)
    small = maps("small", grid={"cell_deg": 0.1}, **keys)
    assert small.sizes["lon"] < 20 and small["thickness"].max() > 100
    assert small["thickness"].values == pytest.approx(
        wide["thickness"].sel(lon=small["lon"], lat=small["lat"]).values, rel=0.01, abs=0.01
    )
    tight = {"cell_deg": 0.1, "lon": [9.5, 12], "lat": [39.5, 40.5]}
    cli("design", config(grid=tight, **keys), "-n", 1, "-o", "tight")
    assert "extent is too small" in cli("run", "tight").stderr


@pytest.mark.parametrize("strategy", ["random", "even"])
def test_a_study_whose_rows_name_their_sources_can_be_extended(strategy):
    Path("rows.csv").write_text("height_km,source,suzuki_a\n7,suzuki,6\n8,umbrella,\n")
    cli("design", config(inputs={"height_km": [6, 9]}), "--from", "rows.csv", "-o", "study")
    cli("extend", "study", "-n", 2, "--strategy", strategy)
    rows = pd.read_csv("study/design.csv")
    assert rows["source"].tolist() == ["suzuki", "umbrella", "point", "point"]
    assert rows["height_km"].between(6, 9).all() and rows["suzuki_a"][0] == 6


def test_fit_needs_no_weather():
    maps()
    Path("w.nc").unlink()
    found = ash3demu.fit("study").predict({"volume_km3": 0.1})["thickness_mm"][0]
    assert found == pytest.approx(pd.read_csv("study/results.csv")["thickness_mm"][0], rel=1e-3)


def test_months_that_the_record_lacks_are_not_blamed_on_follow_h():
    told = design_refused("-n", 2, start=None, weather={"files": "w*.nc", "months": [7]})
    assert "no weather in the months [7]" in told and "follow_h" not in told
