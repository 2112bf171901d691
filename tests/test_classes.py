"""Grain classes with their own density and shape, and cases that are run only once."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, ROOT, cli, design, maps, refused, status, write_config
from hypothesis import given
from hypothesis import strategies as st

import ash3demu
from ash3demu.config.drawing import latin_hypercube
from ash3demu.config.planning import case_of, make_plan

TABLE = DATA / "aggregates.csv"
MEASURED = dict.fromkeys(["grain_mean_phi", "grain_sd_phi", "particle_density_kgm3"])
ONE = {"volume_km3": 1, "height_km": 8.3, "wind_max_ms": 6}
WIDE = {"cell_km": 4, "x_km": [-32, 32], "y_km": [-160, 16]}


def with_table(folder, table=TABLE, runs=1, inputs=ONE, **keys):
    keys = {"bins": {}, "grid": WIDE, "grains": str(table), **keys}
    return design(runs, MEASURED | inputs, folder, **keys)


def ran(study, *options):
    cli("run", study, *options)
    return maps(study)[0]


def error(found, truth):
    return abs(found - truth).sum() / truth.sum()


def test_a_table_is_the_weighted_sum_of_its_rows_each_run_alone():
    summed = 0
    for i, row in pd.read_csv(TABLE).iterrows():
        Path("row.csv").write_text(
            f"diameter_mm,fraction,shape\n{row.diameter_mm},1,{row['shape']}"
        )
        inputs = ONE | {"particle_density_kgm3": float(row.density_kgm3)}
        summed += row.fraction * ran(with_table(f"row{i}", "row.csv", inputs=inputs))
    whole = ran(with_table("whole"))
    assert error(whole, summed) < 1e-5 and status("whole")["unit_runs"]["done"] == 9

    pd.read_csv(TABLE)[["diameter_mm", "fraction"]].to_csv("sizes.csv", index=False)
    plain = with_table("plain", "sizes.csv", inputs=ONE | {"particle_density_kgm3": 1000})
    assert error(ran(plain), whole) > 0.1


def test_a_row_is_run_as_the_size_density_and_shape_that_inputs_would_give():
    Path("row.csv").write_text("Diameter (mm);Percent;Density (kg/m3);Shape\n0,5;100;1700;0,8\n")
    by_inputs = {"grain_mean_phi": 1, "grain_sd_phi": 0, "particle_density_kgm3": 1700}
    plain = design(1, ONE | by_inputs | {"shape_factor": 0.8}, "plain", grid=WIDE)
    assert (ran(with_table("row", "row.csv")) == ran(plain)).all()


def test_real_ash3d_runs_each_row_and_all_of_them_together(real_ash3d):
    real = "--simulator", "ash3d", "--ash3d", real_ash3d
    apart = ran(with_table("apart"), *real)
    assert error(ran(with_table("builtin")), apart) < 0.005
    joint = ran(with_table("joint", bins={"run": "together"}), *real)
    assert error(ran(with_table("ours", bins={"run": "together"})), joint) < 0.005
    assert error(joint, apart) < 0.06  # which is the effect of the coarsest class's time step


def test_two_rows_may_share_a_diameter_or_be_the_same():
    Path("a.csv").write_text("phi,fraction,density_kgm3\n0,0.25,600\n0,0.5,2400\n0,0.25,600\n")
    Path("b.csv").write_text("phi,fraction,density_kgm3\n0,0.5,2400\n0,0.5,600\n")
    assert ran(with_table("a", "a.csv")) == pytest.approx(ran(with_table("b", "b.csv")))
    assert len(ash3demu.export("a", 0, "inputs")) == status("a")["unit_runs"]["done"] == 2


def test_aggregates_have_their_own_density_and_shape():
    Path("before.csv").write_text("phi,fraction,density_kgm3\n0,0.4,2000\n4,0.6,2600\n")
    Path("after.csv").write_text(
        "phi,fraction,density_kgm3,shape\n0,0.4,2000,0.44\n4,0.3,2600,0.44\n2,0.3,600,1\n"
    )
    own = {"aggregate_density_kgm3": 600, "aggregate_shape_factor": 1}
    moved = {"aggregate_fraction": 0.5, "aggregate_mean_phi": 2, "aggregate_sd_phi": 0}
    found = ran(with_table("before", "before.csv", inputs=ONE | own | moved))
    assert found == pytest.approx(ran(with_table("after", "after.csv")))
    config = write_config(inputs=MEASURED | moved, grains="before.csv")
    assert "particle_density_kgm3 is missing" in refused("design", config, "-o", "study")


def test_aggregates_of_a_normal_distribution_have_their_own_density():
    fine = {"grain_mean_phi": 6, "grain_sd_phi": 0.1, "aggregate_fraction": 1}
    formed = {"aggregate_mean_phi": 1, "aggregate_sd_phi": 0, "aggregate_density_kgm3": 400}
    same = {"grain_mean_phi": 1, "grain_sd_phi": 0, "particle_density_kgm3": 400}
    found, truth = (
        ran(design(1, ONE | inputs, name, bins={}, grid=WIDE))
        for name, inputs in (("formed", fine | formed), ("same", same))
    )
    assert found == pytest.approx(truth)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phi,fraction,density_kgm3\n0,1,2.5", "outside 50 to 10000 kg/m³"),
        ("phi,fraction,density_relative\n0,1,2.5", "'density_relative' would be passed over"),
        ("phi,fraction,sphericity\n0,1,0.7", "'sphericity' would be passed over"),
        ("phi,fraction,shape\n0,1,1.2", "outside 0.05 to 1"),
        ("phi,fraction,density_kgm3\n0,0.5,900\n1,0.5,", "row 3"),
        ("diameter_mm,fraction,shape\n500,1,1", "outside what Ash3d runs"),
    ],
)
def test_bad_classes(text, message):
    Path("g.csv").write_text(text)
    assert message in refused("design", write_config(inputs=MEASURED, grains="g.csv"), "-o", "s")


def test_aggregates_beside_a_table_need_a_density():
    config = write_config(inputs=MEASURED | {"aggregate_fraction": 0.5}, grains=str(TABLE))
    assert "aggregate_density_kgm3" in refused("design", config, "-o", "study")


def test_a_template_must_follow_the_classes():
    ours = (ROOT / "templates/control.inp.j2").read_text()
    one_for_all = ours.replace("bin.density_kgm3", "particle_density_kgm3")
    Path("t.j2").write_text(one_for_all.replace("bin.shape", "shape_factor"))
    keys = {"template": "t.j2", "simulator": "ash3d"}
    written = ash3demu.export(with_table("apart", **keys), 0, "inputs")
    assert sum("0.2102 1 600 1\n" in (one / "ash3d.inp").read_text() for one in written) == 1
    config = write_config(inputs=MEASURED, grains=str(TABLE), bins={"run": "together"}, **keys)
    assert "{{ bin.density_kgm3 }}" in refused("design", config, "-o", "joint")


def test_every_method_and_analysis_takes_classes_or_names_one_that_does():
    study = with_table("study", runs=16, inputs={}, grid=WIDE | {"y_km": [-60, 16]})
    truth = ran(study)
    assert "Use --method physics" in refused("fit", study, "--method", "advected")
    simulated = pd.read_csv("study/results.csv")["thickness_mm"]
    for method, options in (("raw", {}), ("profile", {"profile": "distance"}), ("physics", {})):
        emulator = ash3demu.fit(study, method=method, **options)
        found = emulator.predict("study/design.csv")
        assert (found["thickness_mm"] / simulated).median() == pytest.approx(1, abs=0.03)
        assert not found["extrapolated"].any()
    assert error(np.array(list(emulator.maps("study/design.csv")))[:, 0], truth) < 0.03
    assert set(found["dominant_phi"]) <= set(-np.log2(pd.read_csv(TABLE)["diameter_mm"]))
    assert ash3demu.cross_validate(study, method="raw", folds=2).comparison[0]["runs"] == 16
    assert ash3demu.extend(study, runs=2, strategy="even") == 2
    exact, quick = (ash3demu.hazard(study, 16, using=u).at_sites for u in (None, "emulator"))
    assert quick == pytest.approx(exact, rel=0.1)
    assert ash3demu.sensitivity(study, 16).indices["total"].max() > 0.3


def test_an_emulator_of_bins_takes_a_table_of_classes_or_refuses_it(fitted):
    Path("g.csv").write_text("phi,fraction,density_kgm3\n-0.5,0.5,700\n0.3,0.5,2000\n")
    pd.DataFrame([ONE | {"grain_file": "g.csv"}]).to_csv("new.csv", index=False)
    cli("run", ash3demu.design(ash3demu.Study(fitted).config, "new", table="new.csv").folder)
    found = ash3demu.load_emulator(fitted).predict("new.csv")
    truth = pd.read_csv("new/results.csv")["thickness_mm"][0]
    assert found["thickness_mm"][0] == pytest.approx(truth, rel=0.1) and found["extrapolated"][0]
    refused("predict", fitted / "advected.nc", "new.csv", "-o", "out.csv")


@pytest.mark.parametrize("run", ["separate", "together"])
def test_a_case_is_never_run_again(run):
    study = design(3, bins={"phi": [-1, 1], "run": run})
    first, cases = ran(study), status()["unit_runs"]["done"]
    again = pd.read_csv(study / "design.csv").assign(deposit_density_kgm3=500)
    again.assign(volume_km3=3 * again["volume_km3"]).to_csv("again.csv", index=False)
    cli("extend", study, "--from", "again.csv")
    assert status()["done"] == 6 and sum(status()["unit_runs"].values()) == cases
    assert maps()[0][3:] == pytest.approx(6 * first, rel=1e-6)


def test_a_released_study_does_not_run_its_cases_again_either():
    shutil.copytree(DATA / "format-1", "study")
    cases = sum(status()["unit_runs"].values())
    cli("extend", "study", "--from", DATA / "format-1" / "results.csv")
    assert status()["done"] == 20 and sum(status()["unit_runs"].values()) == cases


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([900, 2000])), min_size=1, max_size=6))
def test_a_plan_has_one_case_for_each_key(picks):
    config = ash3demu.load_config("demo").changed(bins={"phi": [-1, 1]})
    scenarios = latin_hypercube(config, 3, 1).take(np.array([row for row, _ in picks]))
    scenarios["particle_density_kgm3"][:] = [density for _, density in picks]
    plan = make_plan(config, scenarios)

    def key(run, case):
        return case_of(config, scenarios, run, {plan.new.grain_of(case): 1.0}).key

    keys = [key(run, case) for case, run in enumerate(plan.new.run)]
    assert len(set(keys)) == len(keys) == 3 * len(set(picks))
    for run, case in zip(plan.part_run, plan.part_case, strict=True):
        assert key(run, case) == keys[case]
    assert np.bincount(plan.part_run, plan.part_weight) == pytest.approx(1)
