import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ONE_SIZE,
    case,
    cli,
    contents,
    design,
    maps,
    refused,
    simulate,
    status,
    write_config,
)
from scipy.stats import norm

import ash3demu
from ash3demu.physics.grid import Grid
from ash3demu.simulators.builtin.simulator import Builtin


def results(study="study"):
    return pd.read_csv(f"{study}/results.csv")


def test_a_scenario_is_its_volume_times_the_weighted_unit_runs():
    cli("run", design(2))
    row, grid = results().iloc[1], Grid(2.0, -8, 8, -20, 5)
    weights = np.diff(norm(row["grain_mean_phi"], 1).cdf([-np.inf, -0.5, 0.5, np.inf]))
    inputs = row[["height_km", "wind_max_ms"]].to_dict()
    units = [simulate(Builtin(), case({p: 1.0}, grid, **inputs)).thickness_mm for p in (-1, 0, 1)]
    expected = row["volume_km3"] * np.tensordot(weights, units, 1)
    found, x, y = maps()
    assert (x[8], y[15]) == (0, -10)
    assert found[1] == pytest.approx(expected, rel=1e-6, abs=1e-12)
    assert row["thickness_mm"] == pytest.approx(expected[15, 8])


def test_sizes_run_together_agree_with_sizes_run_apart():
    cli("run", design(3))
    cli("run", design(3, folder="together", bins={"phi": [-1, 1], "run": "together"}))
    assert status("together")["unit_runs"]["done"] == 3
    assert results("together")["thickness_mm"].tolist() == pytest.approx(
        results()["thickness_mm"], rel=0.03
    )


def test_harvest_adds_a_site_with_no_new_runs(fitted):
    cli("harvest", fitted, "--site", "between=1,-11")
    table = results(fitted)
    assert table["site"].tolist() == ["target", "between"] * 60
    expected = maps(fitted)[0][:, 14:16, 8:10].mean(axis=(1, 2))
    assert table["thickness_mm"][1::2].tolist() == pytest.approx(expected, rel=1e-6)
    before = contents(fitted)
    assert "off the grid" in refused("harvest", fitted, "--site", "far=0,-90")
    assert "elsewhere" in refused("harvest", fitted, "--site", "target=0,0")
    assert "NAME=X,Y" in refused("harvest", fitted, "--site", "nan=nan,1")
    assert "destroy" in refused("harvest", fitted, "--maps", fitted / "study.sqlite")
    assert contents(fitted) == before


def test_runs_without_a_result_have_no_number(fake):
    fake.behave("nan", calls=[2])
    design(3, ONE_SIZE, simulator="ash3d")
    cli("run", "study", "--ash3d", fake.binary, "-j", 1, code=1)
    assert results()["status"].tolist() == ["done", "failed", "done"]
    assert results()["thickness_mm"].isna().tolist() == [False, True, False]
    assert np.isnan(maps()[0]).all(axis=(1, 2)).tolist() == [False, True, False]
    (why,) = status()["reasons"]
    assert why["runs"] == [1] and "NaN" in why["reason"]
    cli("export", "study", 1, "-o", "debug")
    assert "stand-in started" in Path("debug/phi0/ash3d.log").read_text()

    cli("run", "study", "--ash3d", fake.binary)
    cli("run", "study")
    assert (len(fake.calls), status()["done"], status()["reasons"]) == (4, 3, [])


def test_a_run_over_its_time_limit_is_unfinished_and_retried_only_on_request(fake):
    fake.behave("hang", calls=[1])
    run = ("run", design(1, ONE_SIZE, simulator="ash3d"), "--ash3d", fake.binary)
    cli(*run, "--timeout", 1, code=1)
    assert (status()["unfinished"], fake.alive()) == (1, [])
    cli(*run, code=1)
    cli(*run, "--retry-unfinished")
    assert (len(fake.calls), status()["done"]) == (2, 1)


def test_a_batch_stops_early_when_everything_fails(fake):
    fake.behave("crash")
    output = cli("run", design(200, simulator="ash3d"), "--ash3d", fake.binary, code=1).stderr
    assert "Stopped early" in output and "signal 11" in output
    assert len(fake.calls) < 60 and status()["pending"] > 150


def test_simulators_and_binaries_do_not_mix_unnoticed(fake):
    design(1, ONE_SIZE, simulator="ash3d")
    cli("run", "study", "--ash3d", fake.binary)
    assert "sha256" in status()["simulators"][0]["build"]
    assert "--allow-mixed" in refused("run", "study", "--simulator", "builtin")
    cli("extend", "study", "-n", 1)
    fake.binary.write_text(fake.binary.read_text() + "# rebuilt\n")
    assert "another build" in refused("run", "study", "--ash3d", fake.binary)
    assert status()["pending"] == 1
    cli("run", "study", "--simulator", "builtin", "--allow-mixed")
    assert results()["simulator"].tolist() == ["ash3d", "builtin"]


@pytest.mark.parametrize("name", ["config.yaml", "design.csv"])
def test_an_edited_copy_is_refused_and_a_missing_one_restored(name):
    copy = design() / name
    original = copy.read_text()
    copy.write_text(original.replace("3000", "500"))
    assert f"{name} was edited" in refused("run", "study")
    copy.unlink()
    cli("run", "study")
    assert copy.read_text() == original


def test_a_study_can_be_moved_and_extended(fitted):
    before = results(fitted)
    moved = Path(shutil.move(fitted, "étude nº 2 #?%20"))
    cli("extend", moved, "-n", 5)
    assert status(moved)["seconds_left"] > 0
    cli("run", moved)
    after = results(moved)
    assert after[:60].equals(before) and after["run"].tolist() == list(range(65))
    assert after["height_km"].is_unique and len(pd.read_csv(moved / "design.csv")) == 65
    assert (
        "fitted to 60 runs, and 65 are done"
        in cli("predict", moved, moved / "design.csv", "-o", "p.csv").stderr
    )


def test_site_names_stay_text(fake):
    names = ['=HYPERLINK("x")', "<script>alert(1)</script>", "$\\bad{$ [/b], é", "{{ 7*7 }}"]
    cli("run", design(12, ONE_SIZE, sites={name: [i, -10] for i, name in enumerate(names)}))
    assert results()["site"][:4].tolist() == ["'" + names[0], *names[1:]]
    assert "[/b]" in cli("validate", "study").stdout
    page = Path("study/validation.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "{{ 7*7 }}" in page
    cli("import", "config.yaml", "study/results.csv", "-o", "again")
    assert results("again")["thickness_mm"].tolist() == pytest.approx(results()["thickness_mm"])


def test_a_stated_extent_is_kept_and_counted_and_the_default_is_sized():
    fine = {"grain_mean_phi": 3, "grain_sd_phi": 0, "wind_max_ms": 0}
    found = {}
    for name, half in [("small", 10), ("large", 120), ("sized", None)]:
        extent = {"x_km": [-half, half], "y_km": [-half, half]} if half else {}
        design(2, fine, name, bins={"phi": [3, 3]}, grid={"cell_km": 2, **extent})
        warned = "too small for 2 of the runs" in cli("run", name).stderr
        assert warned == (name == "small")
        found[name] = results(name)["thickness_mm"].to_numpy()
    assert found["sized"] == pytest.approx(found["large"], rel=0.01)
    assert (found["small"] > 2 * found["large"]).all()
    cli("run", design(2, fine, "long", bins={"phi": [3, 3]}, grid={"cell_km": 2, "max_step_h": 1}))
    assert (status("sized")["ringing"], status("long")["ringing"]) == (0, 2)


def test_an_estimate_stores_nothing_and_foretells_the_disk(fake):
    before = contents(design(100))
    cost = ash3demu.estimate("study")
    assert re.search(
        r"300 unit runs on ash3d .* core-hours",
        cli("run", "study", "--estimate", "--simulator", "ash3d", "--ash3d", fake.binary).stdout,
    )
    assert len(fake.calls) == 5 and contents("study") == before
    cli("run", "study")
    assert cost.disk_mb == pytest.approx(Path("study/study.sqlite").stat().st_size / 1e6, rel=0.4)


@pytest.mark.parametrize("command", ["run", "status", "harvest", "fit", "validate"])
@pytest.mark.parametrize("kept", [0, 50, 30_000])
def test_a_damaged_record_is_named_and_left_alone(fitted, command, kept):
    record = fitted / "study.sqlite"
    record.write_bytes(record.read_bytes()[:kept])
    before = contents(fitted)
    assert "damaged" in refused(command, fitted)
    assert contents(fitted) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "newer ash3demu"),
        ("UPDATE site_values SET thickness = substr(thickness, 1, 9) WHERE unit = 3", "damaged"),
        ("DELETE FROM site_values WHERE unit = 3", "damaged"),
    ],
)
def test_a_changed_record_gives_no_numbers(fitted, change, message):
    with closing(sqlite3.connect(fitted / "study.sqlite", isolation_level=None)) as db:
        db.execute(change)
    assert message in refused("harvest", fitted)


def test_a_folder_that_is_no_study():
    assert "is not a study" in refused("status", ".")


HEADER = "volume_km3,height_km,grain_mean_phi,wind_max_ms,site,thickness_mm,status\n"
TWO_SITES = {"a": [0, -10], "b": [0, -20]}


def test_import_pairs_rows_in_any_order_and_keeps_failures():
    rows = "2,8,0,5,a,10,done\n1,9,0,5,A,,failed\n2,8,0,5,b,4,Done\n1,9,0,5,b,,failed\n"
    Path("t.csv").write_text(HEADER + rows)
    cli("import", write_config(sites=TWO_SITES), "t.csv", "-o", "study")
    assert results()["thickness_mm"].fillna(-1).tolist() == [10, 4, -1, -1]
    assert (status()["done"], status()["failed"]) == (1, 1)
    assert "nothing to run" in refused("run", "study")
    assert "no maps" in refused("harvest", "study", "--site", "c=0,0")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2,8,0,5,a,10,done\n", "0 rows for the site 'b'"),
        ("2,8,0,5,c,10,done\n", "no site 'c'"),
        ("2,8,0,5,a,-9999,done\n", "row 2, column thickness_mm: -9999 is negative"),
        ("2,8,0,5,a,,done\n", "the cell is empty"),
        ("2,8,0,5,a,1,ok\n", "not a status"),
    ],
)
def test_import_refuses_what_it_cannot_place(rows, message):
    Path("t.csv").write_text(HEADER + rows)
    assert message in refused("import", write_config(sites=TWO_SITES), "t.csv", "-o", "study")
    assert not Path("study").exists()
