"""`simulate`, the engine's checks, and particles as the default of the other commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from helpers import cli, refused, write_config
from made_up_weather import made_up

import ash3demu
from ash3demu.analysis.sources.choosing import open_source
from ash3demu.config.drawing import latin_hypercube
from ash3demu.core.gridded import Area
from ash3demu.engine import grid_tasks, particle_tasks
from ash3demu.engine.results import BUDGET

INPUTS = {
    "height_km": [7, 11],
    "duration_h": 1,
    "mass_kg": {"log": [3e9, 3e10]},
    "suzuki_a": 4,
    "grain_mean_phi": [0, 1.5],
    "grain_sd_phi": 1.3,
    "particle_density_kgm3": 1500,
}
WIND = {"wind_max_ms": 15, "wind_peak_km": 9, "wind_width_km": 6, "wind_from_deg": 260}
SITES = {"near": "4km,1km", "middle": "30km,9km", "far": "110km,25km", "upwind": "-60km,0km"}


def etna(path="etna.yaml", inputs=None, **keys):
    if not Path("w.nc").exists():
        made_up("w.nc", Area(10, 26, 32, 44), 72, 6, seed=2)
    tree = {"vent": {"lon": 15, "lat": 37.75}, "weather": "w.nc", "source": "suzuki"}
    tree |= {"inputs": INPUTS | (inputs or {}), "sites": SITES, **keys}
    Path(path).write_text(yaml.safe_dump(tree, sort_keys=False))
    return path


def test_one_command_gives_a_map_that_finds_its_extent_and_resolves_the_vent():
    Path("more.csv").write_text("site,lon,lat\n=Taormina,15.29,37.85\n")
    said = cli("simulate", etna(), "-o", "one.nc", "--sites", "more.csv")
    assert "middle of each range" in said.stderr and "landed" in said.stdout
    found = xr.load_dataset("one.nc")
    assert found["thickness"].dims == ("run", "lat", "lon") and found["height_km"] == 9
    assert found["site"].values.tolist() == [*SITES, "=Taormina"]
    mm = found["thickness"].values[0]
    assert max(mm[[0, -1]].max(), mm[:, [0, -1]].max()) < 0.01 < mm.max()
    assert np.diff(found["lat"]).min() < 0.005 and np.ptp(found["lon"].values) > 3
    assert float((mm * found["cell_area"]).sum()) * 1e6 == pytest.approx(
        float(found["mass_kg"][0] * found["landed_fraction"][0]), rel=0.02
    )
    assert sum(found[name] for name in BUDGET).values == pytest.approx(1, abs=1e-4)
    there = found["thickness"].interp(lon=15.29, lat=37.85).values
    assert found["site_load"].values[:, -1] == pytest.approx(there, rel=0.05)
    assert np.isnan(found["site_arrival_h"].sel(site="upwind"))


def test_several_are_a_designs_draws_and_the_grid_solver_gives_its_runs(monkeypatch):
    monkeypatch.setattr("ash3demu.analysis.simulation._CELLS_AT_ONCE", 1000)
    config = etna(inputs={"diffusivity_m2s": 0}, simulator="builtin", grid={"cell_deg": 0.2})
    config = ash3demu.load_config(config).changed(follow_h=8, bins={"phi": [-1, 2]})
    ash3demu.run(ash3demu.design(config, "study", runs=3))
    with ash3demu.simulate(config, 3, using="simulator", output="many.nc") as found:
        truth, results = ash3demu.maps("study"), ash3demu.harvest("study")
        for name in ("thickness", "arrival_h", "end_h"):
            assert found[name].values == pytest.approx(truth[name].values, 1e-4, 1e-6, nan_ok=True)
        assert found["site_thickness"].values == pytest.approx(results.thickness_mm, rel=1e-4)
        assert found["site_arrival_h"].values == pytest.approx(results.arrival_h, nan_ok=True)
        assert len(set(found["start"].values)) == 3


def test_neither_the_cells_nor_the_cores_change_a_site():
    def at_sites(grid, **options):
        found = ash3demu.simulate(etna(grid=grid), 3, **options)
        return found[["site_thickness", "site_arrival_h"]]

    extent = {"lon": [14, 17], "lat": [37, 39]}
    usual = at_sites({"cell_deg": 0.25, **extent}, jobs=1)
    assert usual.equals(at_sites({"cell_deg": 0.25, **extent}, jobs=3))
    assert not usual.equals(at_sites({"cell_deg": 0.25, **extent}, seed=2))
    for grid in ({"cell_deg": 0.03, **extent}, {"cell_km": 20}, {}):
        xr.testing.assert_allclose(at_sites(grid), usual, rtol=0.08, atol=0.005)


def test_dask_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed", reason="needs the `cluster` extra")
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        remote = ash3demu.simulate(etna(), 3, scheduler=cluster.scheduler_address)
    assert remote.equals(ash3demu.simulate(etna(), 3))


def test_sixteen_times_the_particles_move_no_chance_far():
    config = ash3demu.load_config(etna(follow_h=24, grid={"cell_km": 15}))
    extent = {"cell_km": 15, "x_km": [-90, 600], "y_km": [-300, 300]}
    usual, more = (
        ash3demu.hazard(config.changed(grid=extent, particle_factor=factor), 100)
        for factor in (1, 16)
    )
    assert 0 < abs(usual.maps.exceedance - more.maps.exceedance).max() < 0.031


@pytest.mark.parametrize("grid", [{"cell_km": 4}, {}])
def test_hazards_automatic_map_holds_the_lowest_contour(grid):
    found = ash3demu.hazard(etna(inputs=WIND, weather=None, grid=grid), 30)
    lowest = found.maps.exceedance[0, 0]
    assert np.count_nonzero(lowest) == np.count_nonzero(lowest[1:-1, 1:-1]) > 0
    assert "particles" in found.notes[0] and found.maps.grid.x_km[-1] > 300


def test_cells_that_grow_are_placed_by_gdal_as_two_rasters():
    rasterio = pytest.importorskip("rasterio", reason="needs the `gis` extra")
    found = ash3demu.hazard(
        etna(inputs=WIND, weather=None, grid={"lon": [14, 19], "lat": [36, 40]}), 5
    )
    ash3demu.write_hazard(found, "out")
    median = found.to_xarray()["isomass"].sel(probability=0.5)
    for name, lon, lat in (("isomass-near-vent", 15.04, 37.76), ("isomass", 16.2, 37.9)):
        with rasterio.open(f"out/{name}.tif") as raster:
            pixel = raster.index(lon, lat)
            lon, lat = raster.xy(*pixel)
            expected = float(median.interp(lon=lon, lat=lat))
            assert raster.read(3)[pixel] == pytest.approx(expected, rel=0.01) and expected > 1e-3


@pytest.mark.parametrize(
    ("using", "name", "value", "fault"),
    [
        ("particles", "thickness", np.nan, "holds NaN"),
        ("particles", "landed_fraction", 0.5, "budget does not add up"),
        ("particles", "thickness", 1e9, "more ash than landed"),
        ("simulator", "site_thickness", -1, "negative"),
    ],
)
def test_a_broken_result_stops_hazard(using, name, value, fault, monkeypatch):
    module = particle_tasks if using == "particles" else grid_tasks
    arrays = module._arrays

    def broken(*given):
        found = arrays(*given)
        found[name].flat[0] = value
        return found

    monkeypatch.setattr(module, "_arrays", broken)
    said = cli("hazard", write_config(), "--using", using, "-n", 2, "-o", "out", code=1).stderr
    assert fault in said and "height_km" in said and not Path("out/curves.csv").exists()


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        ("simulate --using simulator", {}, "grid is missing"),
        ("simulate --using emulator", {}, "A config alone has no emulator"),
        ("simulate -n 0", {}, "from 1 to"),
        ("simulate", {"particle_factor": 3}, "must be one of"),
        ("design -n 2", {}, "grid is missing"),
        ("design -n 2", {"simulator": "particles"}, "A study runs on Ash3d's grid"),
        ("design -n 2", {"grid": {"cell_km": 5}}, "diffusivity_m2s is missing"),
        ("design -n 2", {"grid": {"cell_km": 5, "growth": 0.1}}, "only particles"),
        ("design -n 2", {"grid": {"cell_km": 5}, "inputs": {"spreading": 1}}, "Only particles"),
    ],
)
def test_what_a_solver_cannot_do_is_refused(words, changes, message):
    assert message in refused(*words.split(), etna(**changes), "-o", "out.nc")


def test_an_output_never_replaces_the_weather():
    assert "w.nc" in refused("simulate", etna(), "-o", "w.nc")
    assert "u" in xr.load_dataset("w.nc")


@pytest.mark.parametrize(
    "inputs", [{}, {"height_km": [3, 20], "suzuki_a": [8, 16], "grain_sd_phi": 0.5}]
)
def test_reweighted_paths_give_what_new_ones_do(inputs, monkeypatch):
    inputs = WIND | {"suzuki_a": [2, 8], "aggregate_fraction": [0, 1]} | inputs
    source = open_source(etna(inputs=inputs, weather=None), None, prefer_exact=False)
    prior = latin_hypercube(source.config, 6, 1)
    expected, predict = source.at_sites(prior).mean, source.predictor(prior)
    predict(prior.take([0]))
    monkeypatch.setattr("ash3demu.engine.reweighting.follow", None)  # there are no new paths
    monkeypatch.setattr(particle_tasks, "follow", None)
    assert predict(prior).mean == pytest.approx(
        expected, rel=0.15 if inputs["suzuki_a"][0] > 2 else 0.05, abs=0.002
    )


@pytest.mark.parametrize("free", [{}, {"wind_turn_deg": [-20, 20]}])
def test_a_config_is_inverted_with_no_study(free):
    rng, known = np.random.default_rng(0), WIND | {"grain_mean_phi": 0.5}
    sites = pd.DataFrame({"x_km": rng.uniform(0, 50, 25), "y_km": rng.uniform(-6, 16, 25)})
    truth = known | {"height_km": 9.5, "mass_kg": 1.2e10}
    made = ash3demu.simulate(etna(inputs=truth, weather=None, sites=None), sites=sites)
    load = made["site_load"].values[0] * rng.lognormal(0, 0.1, 25)
    sites.assign(load_kgm2=load).to_csv("seen.csv", index=False)
    cli("invert", etna(inputs=known | free, weather=None, sites=None), "seen.csv", "-o", "out")
    found = pd.read_csv("out/summary.csv").set_index("input")["median"]
    assert found["mass_kg"] == pytest.approx(1.2e10, rel=0.12)
    assert found["height_km"] == pytest.approx(9.5, abs=0.7)
    cli("fuse", "out/map.nc", "seen.csv", "-o", "fused.nc")  # which needs all sites on the map


def test_sensitivity_takes_a_config_with_no_grid():
    inputs = WIND | {"height_km": 9, "grain_mean_phi": 1, "duration_h": [1, 2]}
    found = ash3demu.sensitivity(etna(inputs=inputs, weather=None), 64).indices
    total = found.query("site == 'middle'").set_index("input")["total"]
    assert total["mass_kg"] > 0.9 and total["duration_h"] < 0.01


def grid_error_of(cell_km, layer_km):
    grid = {"cell_km": cell_km, "layer_km": layer_km, "x_km": [-12, 24], "y_km": [-48, 12]}
    sites = {"on the axis": [0, -20], "beside it": [8, -20]}
    inputs = {"height_km": 6, "wind_max_ms": 15, "diffusivity_m2s": 1500}
    config = write_config(inputs=inputs, grid=grid, sites=sites, source="line")
    ash3demu.run(ash3demu.design(config, f"study-{cell_km}", runs=12))
    return ash3demu.cross_validate(f"study-{cell_km}", method="raw", folds=4).grid_error


def test_a_study_is_told_its_grids_error_and_a_cell_that_would_do():
    coarse = grid_error_of(6, 1)
    assert coarse.high_factor > 2 and coarse.worst_site == "beside it"
    said = cli("hazard", "study-6", "-n", 4, "--no-maps", "-o", "out").stderr
    assert "Warning: The grid's own error" in said and "Cells of about" in said
    assert "grid&#39;s own error" in Path("out/report.html").read_text()
    assert "grid's own error" in cli("validate", "study-6", "--method", "raw").stdout
    fine = grid_error_of(12 / int(np.ceil(12 / coarse.needed_cell_km)), coarse.needed_layer_km)
    assert fine.high_factor < 1.25 and not fine.matters


@pytest.mark.parametrize(
    ("layer_km", "ground_m", "warns"), [(0.05, 0, 1), (0.05, 300, 0), (1, 0, 0)]
)
def test_layers_that_hold_ash_aloft_are_warned_of(layer_km, ground_m, warns):
    vent, grid = (
        {"lon": 15, "lat": 37.75, "ground_m": ground_m},
        {"cell_km": 9, "layer_km": layer_km},
    )
    config = etna(inputs={"diffusivity_m2s": 0}, vent=vent, grid=grid, follow_h=6)
    assert cli("design", config, "-n", 2, "-o", "study").stderr.count("hold ash aloft") == warns


def test_the_name_of_a_wind_file_changes_nothing():
    found = []
    for name in ("one.csv", "other.csv"):
        Path(name).write_text("height_km,u_ms,v_ms\n0,5,0\n20,15,4\n")
        found.append(ash3demu.simulate(etna(weather=None, winds=name))["site_thickness"])
    assert found[0].equals(found[1]) and found[0].max() > 1
