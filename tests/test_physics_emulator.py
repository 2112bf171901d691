import json
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, ONE_SIZE, ROOT, cli, design, maps, refused, write_config
from scipy.spatial import KDTree
from scipy.stats import norm

import ash3demu
from ash3demu.config.drawing import latin_hypercube
from ash3demu.emulators.physics.errors import pooled
from ash3demu.emulators.scores import score
from ash3demu.emulators.strategies import transformed

ERUPTION = {"volume_km3": 0.5, "height_km": 8.2, "wind_max_ms": 9}


def thickness(emulator, **inputs):
    return emulator.predict({**ERUPTION, **inputs})["thickness_mm"].to_numpy()


def test_real_single_sizes_predict_whole_distributions():
    ash3demu.import_results(DATA / "single-sizes.yaml", DATA / "single-sizes.csv", "real")
    emulator = ash3demu.fit("real")
    whole = ash3demu.load_config("setting-two").changed(grid=emulator.config.grid)
    ash3demu.run(ash3demu.design(whole, "new", runs=30, seed=5), simulator="builtin")
    truth, found = pd.read_csv("new/results.csv"), emulator.predict("new/design.csv")
    error = (found["thickness_mm"] - truth["thickness_mm"]) / truth["volume_km3"]
    assert np.sqrt(np.mean(error**2)) < 110 and not found["extrapolated"].any()
    assert truth["thickness_mm"].between(found["lower_mm"], found["upper_mm"]).mean() >= 0.9
    for wish in (["--maps", "m.nc"], ["--site", "town=4,4"]):
        assert "without maps" in refused("predict", "real", "new/design.csv", "-o", "o.csv", *wish)
    assert not Path("o.csv").exists()


def test_any_distribution_is_a_sum_of_single_sizes(fitted):
    emulator = ash3demu.load_emulator(fitted)
    single = thickness(emulator, grain_mean_phi=[-1, 0, 1], grain_sd_phi=0)
    shares = np.diff(norm.cdf([-np.inf, -0.5, 0.5, np.inf], 0.2, 0.7))
    assert thickness(emulator, grain_mean_phi=0.2, grain_sd_phi=0.7) == pytest.approx(
        shares @ single
    )
    second = {"grain2_fraction": 0.3, "grain2_mean_phi": 1, "grain2_sd_phi": 0}
    assert thickness(emulator, grain_mean_phi=0.2, grain_sd_phi=0.7, **second) == pytest.approx(
        0.7 * shares @ single + 0.3 * single[2]
    )
    Path("in").mkdir()
    Path("in/a.txt").write_text("Sieved\n\n-1 20\n0.5 50\n3 30\n")
    Path("in/b.csv").write_text("Diameter (mm);Fraction\n2;0,25\n1;0,75\n")
    rows = "".join(f"0.5,8.2,9,{name}\n" for name in ("a.txt", "b.csv", "a.txt"))
    Path("in/new.csv").write_text(f"{','.join(ERUPTION)},grain_file\n{rows}")
    assert "up to 30.0%" in cli("predict", fitted, "in/new.csv", "-o", "out.csv").stderr
    found, a, b = pd.read_csv("out.csv"), single @ [0.2, 0.25, 0.55], single @ [0.25, 0.75, 0]
    assert found["thickness_mm"].tolist() == pytest.approx([a, b, a], rel=1e-5)  # float32
    assert found["grain_file"][1] == "b.csv"
    assert found["dominant_phi"][1] == np.argmax(single * [0.25, 0.75, 0]) - 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phi,percent\n0,50\n1,100\n", "add up to 150"),
        ("phi,fraction\n0,1.2\n1,-0.2\n", "row 3, column fraction: -0.2 is negative"),
        ("phi,fraction\n0,0.5\n0,0.5\n", "given twice"),
        ("mm,pct\n4,50\n2,50\n", "nor a known header"),
        ("<-2 2\n0 49\n1 49\n", "neither a row of numbers"),
        ("phi,fraction\n63,0.5\n125,0.5\n", "outside -12 to 16"),
    ],
)
def test_a_bad_grain_table(fitted, text, message):
    Path("g.csv").write_text(text)
    Path("new.csv").write_text(f"{','.join(ERUPTION)},grain_file\n1,8,9,g.csv\n")
    assert message in refused("predict", fitted, "new.csv", "-o", "out.csv")


def test_maps_and_new_sites_agree_with_each_other_and_with_the_simulator(fitted):
    cli("design", write_config(), "-o", "new", "-n", 12, "--seed", 9)
    cli("run", "new")
    cli("predict", fitted, "new/design.csv", "-o", "o.csv", "--maps", "m.nc", "--site", "a=3,-20")
    truth, x, y = maps("new")
    with netCDF4.Dataset("m.nc") as data:
        data.set_auto_mask(False)
        found, sd = data["thickness"][:], data["sd"][:]
        assert (data["x"][:] == x).all() and (data["y"][:] == y).all()
    assert np.median(abs(found - truth).sum((1, 2)) / truth.sum((1, 2))) < 0.01
    assert 0.88 < (abs(found - truth) <= 1.96 * sd)[truth > 0.1].mean() < 0.995
    between = found[:, y == -20][:, 0, (x == 2) | (x == 4)].mean(axis=1)
    at_site = pd.read_csv("o.csv").query("site == 'a'")["thickness_mm"]
    assert at_site.tolist() == pytest.approx(between.tolist(), rel=1e-5)
    ask = "predict", fitted / "advected.nc", "new/design.csv", "-o", "o.csv"
    assert "--method physics" in refused(*ask, "--maps", "m.nc")
    assert "off the grid" in refused("predict", fitted, *ask[2:], "--site", "far=0,-99")


def test_an_input_that_never_varied_is_answered_from_the_physics_and_marked(fitted):
    emulator = ash3demu.load_emulator(fitted)
    changes = {"diffusivity_m2s": [3000, 1500, 3000], "deposit_density_kgm3": [1000, 1000, 500]}
    found = emulator.predict({**ERUPTION, "grain_mean_phi": 0, **changes})
    assert found["extrapolated"].tolist() == [False, True, False]
    assert found["thickness_mm"][2] == pytest.approx(2 * found["thickness_mm"][0])
    cli("run", design(1, {**ERUPTION, "grain_mean_phi": 0, "diffusivity_m2s": 1500}))
    truth = pd.read_csv("study/results.csv")["thickness_mm"][0]
    assert found["thickness_mm"][1] == pytest.approx(truth, rel=0.05) != found["thickness_mm"][0]


def test_sizes_that_were_never_run_are_marked_and_one_bin_takes_no_distribution():
    cli("run", design(10, ONE_SIZE))
    found = ash3demu.fit("study").predict({**ERUPTION, "grain_sd_phi": [0, 0.8]})
    assert found["extrapolated"].tolist() == [False, True]
    cli("run", design(10, ONE_SIZE, "one", bins={"phi": [0, 0]}))
    with pytest.raises(ash3demu.InputError, match="grain_sd_phi"):
        ash3demu.fit("one").predict({**ERUPTION, "grain_sd_phi": 0.8})


@pytest.mark.parametrize("kind", ["together", "imported"])
def test_it_learns_from_sums_over_sizes(fitted, kind):
    if kind == "imported":
        sites = {"target": (0, -10), "off-centre": (3.3, -7)}
        ash3demu.harvest(fitted, sites=sites)
        config = write_config(sites={name: list(km) for name, km in sites.items()})
        cli("import", config, fitted / "results.csv", "-o", "study")
    else:
        cli("run", design(60, bins={"phi": [-1, 1], "run": "together"}))
    physics, prior = ash3demu.cross_validate("study", method="physics,prior", folds=3).comparison
    measure = "rmspe" if kind == "imported" else "map_error"
    assert physics[measure] < 0.5 * prior[measure] and physics["efc"] > 85


def test_studies_outside_its_physics_are_refused_with_another_method(fake):
    template = (ROOT / "templates" / "control.inp.j2").read_text()
    Path("own.j2").write_text(template.replace("DT_MAX", "CFL = {{ cfl }}\nDT_MAX"))
    design(10, {"cfl": [0.5, 0.7], **ONE_SIZE}, template="own.j2", simulator="ash3d")
    cli("run", "study", "--ash3d", fake.binary)
    message = refused("fit", "study", "--method", "physics")
    assert "custom template and extra inputs (cfl)" in message and "--method advected" in message
    assert "Using the field method" in cli("validate", "study").stderr
    cli("run", design(10, {"height_km": 8, "wind_max_ms": 9}, "same"))
    assert "only 1 different" in refused("fit", "same", "--method", "physics")


def test_scenarios_that_share_unit_runs_share_a_fold(fitted):
    rows = pd.read_csv(fitted / "design.csv")[:12]
    pd.concat([rows, rows.assign(grain_mean_phi=0.4)]).to_csv("rows.csv", index=False)
    cli("design", write_config(), "--from", "rows.csv", "-o", "study")
    cli("run", "study")
    fold = ash3demu.cross_validate("study", method="raw").held_out["fold"].tolist()
    assert fold[:12] == fold[12:]


def test_variances_add_between_independent_and_identical_errors():
    sds = np.array([[[3.0], [4.0]]])
    found = [pooled(sds, np.array([[1.0, 2.0]]), r).item() for r in (0, 0.5, 1)]
    assert found == pytest.approx([5, 37**0.5, 7])


def test_thin_deposits_count_misses_and_false_alarms():
    runs = pd.DataFrame({"simulated": [0.3, 0.3, 0.01, 0.01, 9], "emulated": [0.5, 0.1, 0.4, 0, 9]})
    runs = runs.assign(run=runs.index, volume_km3=0.5, sd=1, lower=0, upper=1)
    assert score(runs)["within_2"] == 50


def test_fresh_runs_are_new_kept_and_scored_with_the_stored_emulator(fitted):
    found = json.loads(cli("validate", fitted, "--fresh", 60, "--json").stdout)
    (fresh,) = fitted.glob("fresh-*")
    truth = pd.read_csv(fresh / "results.csv")
    assert not set(truth["height_km"]) & set(pd.read_csv(fitted / "design.csv")["height_km"])
    predicted = ash3demu.load_emulator(fitted).predict(fresh / "design.csv")
    error = (predicted["thickness_mm"] - truth["thickness_mm"]) / truth["volume_km3"]
    assert found["scores"][-1]["rmspe"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert found["comparison"][0]["map_error"] < 1
    again = cli("validate", fitted, "--fresh", 60, "--emulator", fitted / "advected.nc")
    assert "Running" not in again.stderr and "advected" in again.stdout
    assert "no effect with --fresh" in refused("validate", fitted, "--fresh", 5, "--folds", 3)


def test_an_uncertain_extension_goes_where_the_sd_is_large(fitted):
    cli("extend", fitted, "-n", 20, "--strategy", "uncertain")
    found = ash3demu.load_emulator(fitted).predict(fitted / "design.csv").eval("sd_mm / volume_km3")
    assert len(found) == 80 and found[60:].mean() > 1.2 * found[:60].mean()


def test_an_even_extension_leaves_smaller_gaps_in_the_transformed_inputs():
    config, gaps = ash3demu.load_config("setting-one"), []
    anywhere = transformed(latin_hypercube(config, 2000, seed=99), config)
    span = np.ptp(anywhere, axis=0) + 1e-9
    for strategy in ("random", "even"):
        study = ash3demu.design(config, strategy, runs=10)
        ash3demu.extend(study, runs=200, strategy=strategy)
        runs = KDTree(transformed(study.scenarios(), config) / span)
        gaps.append(np.quantile(runs.query(anywhere / span)[0], 0.99))
    assert gaps[1] < 0.7 * gaps[0]


def test_imported_results_in_other_units_are_refused():
    table = pd.read_csv(DATA / "single-sizes.csv")
    table.assign(thickness_mm=table["thickness_mm"] / 10).to_csv("cm.csv", index=False)
    cli("import", DATA / "single-sizes.yaml", "cm.csv", "-o", "study")
    assert "far below" in refused("fit", "study")
