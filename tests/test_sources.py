"""Analyses take their deposits from an emulator, the simulator or stored runs alike."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, design, maps, refused

import ash3demu


def test_hazard_from_stored_runs_counts_those_runs(fitted):
    found = ash3demu.hazard(fitted, using="runs", sites={"near": (2, -4)}, quantity="thickness")
    over = (maps(fitted)[0] > found.thresholds[:, None, None, None]).mean(axis=1)
    assert found.scenarios == 60 and "own 60 finished runs" in found.notes[0]
    assert found.maps.exceedance[0] == pytest.approx(over)
    assert found.curves["probability"].tolist() == pytest.approx([*over[:, 15, 8], *over[:, 18, 9]])


def test_stored_runs_are_refused_where_they_would_mislead(fitted):
    Path("in.yaml").write_text("height_km: 7")
    runs = "--using", "runs", "-o", "out"
    assert "--inputs" in refused("hazard", fitted, "--inputs", "in.yaml", *runs)
    assert "needs new scenarios" in refused("sensitivity", fitted, "-n", 16, *runs)
    cli("extend", fitted, "-n", 1, "--strategy", "even")
    assert "no fair sample" in refused("hazard", fitted, *runs)


def test_the_simulator_needs_no_fit_and_never_stands_in_for_a_template():
    assert "simulated" in cli("hazard", design(), "-n", 2, "-o", "out").stdout
    own = design(folder="own", simulator="ash3d", template=str(ROOT / "templates/control.inp.j2"))
    assert "own template" in refused("hazard", own, "-o", "out")


def test_imported_results_are_emulated_and_never_simulated(fitted):
    ash3demu.import_results(ash3demu.Study(fitted).config, fitted / "results.csv", "imported")
    ash3demu.fit("imported", method="raw")
    found = ash3demu.hazard("imported", 8)
    assert "emulated by the raw method" in found.notes[0] and found.maps is None
    assert "imported" in refused("hazard", "imported", "--using", "simulator", "-o", "out")
    stored = ash3demu.hazard("imported", using="runs", thresholds=[5000]).curves["probability"]
    assert stored[0] == (pd.read_csv(fitted / "results.csv")["load_kgm2"] > 5000).mean()


def test_sobol_indices_agree_between_the_simulator_and_the_emulator(fitted):
    exact, quick = (ash3demu.sensitivity(fitted, 16, using=u) for u in ("simulator", None))
    assert 0 < np.abs(exact.indices["total"] - quick.indices["total"]).max() < 0.03
