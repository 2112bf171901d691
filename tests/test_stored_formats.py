"""Files of every released format still open, and still mean the same."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from helpers import DATA, cli, contents, maps, refused, status

import ash3demu

STORED = DATA / "format-1"


def test_a_stored_study_gives_its_results_and_can_go_on():
    shutil.copytree(STORED, "study")
    cli("extend", "study", "-n", 1)
    cli("run", "study", "--allow-mixed")
    then, now = pd.read_csv(STORED / "results.csv"), pd.read_csv("study/results.csv")
    pd.testing.assert_frame_equal(now[then.columns][:-1], then)


@pytest.mark.parametrize("method", ["physics", "advected"])
def test_a_stored_emulator_predicts_what_it_did(method):
    shutil.copy(STORED / f"{method}.nc", "emulator.nc")
    cli("predict", "emulator.nc", STORED / "results.csv", "-o", "now.csv")
    then, now = pd.read_csv(STORED / f"{method}.csv"), pd.read_csv("now.csv")
    for name in ("thickness_mm", "lower_mm", "upper_mm"):
        assert now[name].tolist() == pytest.approx(then[name], rel=2e-3)


def format_of(study):
    with closing(sqlite3.connect(Path(study, "study.sqlite"))) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_a_read_only_stored_study_can_be_used(monkeypatch):
    before = contents(shutil.copytree(STORED, "study"))
    # Modes would not stop root.
    monkeypatch.setattr(
        "os.access", lambda path, mode: Path(path).name != "study" or not mode & os.W_OK
    )
    assert "read-only" in refused("run", "study")
    assert status()["done"] == len(maps()[0]) == 10
    cli("export", "study", 0, "-o", "debug")
    cli("fit", "study", "--method", "advected", "-o", "e.nc")
    assert contents("study") == before


def test_an_upgrade_is_whole_or_not_at_all(monkeypatch):
    def stop(db):
        raise sqlite3.OperationalError("stopped")

    shutil.copytree(STORED, "study")
    with monkeypatch.context() as patch:
        patch.setattr("ash3demu.study.store.checksums.begin", stop)
        assert "stopped" in refused("run", "study")
    assert Path("study/study.sqlite").read_bytes() == (STORED / "study.sqlite").read_bytes()
    cli("harvest", "study", "--site", "added=1,-3")
    then, before = Path("study/results.csv").read_text(), maps()[0]
    assert format_of("study") == 1
    cli("run", "study")
    assert format_of("study") == 2 and Path("study/results.csv").read_text() == then
    assert (maps()[0] == before).all()


def test_a_stored_cloud_gives_its_tracks():
    tracks = ash3demu.track_cloud(ash3demu.load_cloud(STORED / "cloud.nc"))
    assert tracks["mass_kg"].tolist() == pytest.approx([100, 100])
    assert tracks["x_km"].tolist() == pytest.approx([0, 10], abs=0.5)
