import json
import tempfile
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, cli, maps, refused
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.stats import binomtest

import ash3demu
from ash3demu.analysis.bands import wilson
from ash3demu.analysis.counting import Counts
from ash3demu.analysis.draws import STREAM
from ash3demu.analysis.exceedance import Tally
from ash3demu.analysis.sources.simulated import Particles
from ash3demu.config.drawing import latin_hypercube

ONE_ERUPTION = "inputs: {height_km: 8, wind_max_ms: 9, grain_mean_phi: 0, volume_km3: %s}"


def per_km3(fitted, **changes):
    """ONE_ERUPTION's simulated map."""
    eruption = {"height_km": 8, "wind_max_ms": 9, "grain_mean_phi": 0, "volume_km3": 1}
    return by_brute_force(ash3demu.Study(fitted).config, pd.DataFrame([eruption | changes]))[0]


def by_brute_force(config, scenarios):
    folder = tempfile.mkdtemp()
    scenarios.to_csv("drawn.csv", index=False)
    ash3demu.run(ash3demu.design(config, folder, table="drawn.csv"))
    return maps(folder)[0]


def quickly_fitted(config, **changes):
    study = ash3demu.design(ash3demu.load_config(config).changed(**changes), "study", runs=16)
    ash3demu.run(study)
    return ash3demu.fit(study, method="raw")


def test_a_log_uniform_volume_gives_its_closed_form(fitted):
    Path("in.yaml").write_text(ONE_ERUPTION % "{log: [1e-6, 1]}")
    cli("hazard", fitted, "-n", 400, "--inputs", "in.yaml", "-o", "out")
    curve, unit = pd.read_csv("out/curves.csv"), per_km3(fitted)
    with netCDF4.Dataset("out/hazard.nc") as data:
        exceedance, isomass = data["exceedance"][:], data["isomass"][:]
        assert "Conditional" in data.comment
    thresholds = curve["threshold_mm"].to_numpy()
    expected = np.clip(np.log10((unit + 1e-30) / thresholds[:, None, None]) / 6, 0, 1)
    assert (thresholds[0], thresholds[-1]) == (0.01, 1000)
    assert abs(exceedance - expected).max() < 0.003
    assert curve["probability"].tolist() == pytest.approx(expected[:, 15, 8], abs=0.003)
    assert curve.eval("lower <= emulator_lower <= probability <= emulator_upper <= upper").all()
    for found, share in zip(isomass, [0.1, 0.25, 0.5, 0.75, 0.9], strict=True):
        assert abs(found / (unit * 10 ** (-6 * share) + 1e-30) - 1)[unit > 100].max() < 0.05
    page = Path("out/report.html").read_text()
    assert "Conditional on the eruption" in page
    answer = page.partition("over 10 kg/m² is highest at ")[2].partition("%")[0]
    assert float(answer.split()[-1]) == pytest.approx(100 * expected[6, 15, 8], abs=0.4)


def test_emulated_curves_are_near_the_simulated_ones_and_each_says_what_it_is(fitted):
    options = {"thresholds": [100, 3000, 10_000], "quantity": "thickness"}
    exact, quick = (ash3demu.hazard(fitted, 200, using=u, **options) for u in (None, "emulator"))
    assert abs(exact.curves["probability"] - quick.curves["probability"]).max() < 0.016
    assert abs(exact.maps.exceedance[0] - quick.maps.exceedance[0]).max() < 0.04
    assert "was simulated" in exact.notes[0] and "was emulated" in quick.notes[0]
    assert exact.curves.eval("emulator_lower == emulator_upper").all()
    assert quick.curves.eval("emulator_lower < emulator_upper").any()


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("large", {"wind_max_ms": [4, 8], "duration_h": 1}), ("no-diffusion", {})],
)
def test_a_study_is_mapped_on_its_own_cells_as_run_would(name, inputs):
    given = ash3demu.load_config(DATA / f"{name}.yaml").model_dump()["inputs"] | inputs
    emulator = quickly_fitted(DATA / f"{name}.yaml", inputs=given, bins={"phi": [-1, 1]})
    found, config = ash3demu.hazard(emulator, 24), emulator.config
    assert found.maps.grid == config.map_grid
    assert any("beyond the edge of the map. State a wider extent" in note for note in found.notes)
    drawn = pd.DataFrame(latin_hypercube(config, 24, config.seed, STREAM).table())
    truth = by_brute_force(config, drawn) > found.thresholds[:, None, None, None]
    assert found.maps.exceedance[0] == pytest.approx(truth.mean(axis=1))


def test_a_map_that_starts_too_small_is_given_up_after_one_batch_and_widened(monkeypatch):
    monkeypatch.setattr("ash3demu.analysis.draws._BY_PARTICLES_AT_ONCE", 100)
    config = ash3demu.load_config(DATA / "no-diffusion.yaml").changed(bins={"phi": [0, 1]})
    expected = ash3demu.hazard(config, 200).maps
    monkeypatch.setattr(Particles, "likely_extent", lambda source, *_: source.config.map_grid)
    grids, add_batch = [], Counts.add_batch
    monkeypatch.setattr(Counts, "add_batch", lambda one: grids.append(one.grid) or add_batch(one))
    found = ash3demu.hazard(config, 200).maps
    assert grids.count(grids[0]) == 1 and grids.count(grids[-1]) == 2
    assert found.grid.contains(expected.grid.around(expected.exceedance[0, 0] > 0.02))
    assert found.exceedance.sum() == pytest.approx(expected.exceedance.sum(), rel=0.01)


def test_ash_that_never_lands_is_owned_up_to(fitted):
    emulator = ash3demu.load_emulator(fitted)
    grid = {"cell_km": 20, "x_km": [-20, 20], "y_km": [-20, 20], "max_step_h": 1}
    config = emulator.config.changed(bins={"phi": [9, 9]}, grid=grid)
    Path("in.yaml").write_text("wind_max_ms: 0")
    found = ash3demu.hazard(replace(emulator, config=config), 2, inputs="in.yaml")
    assert any("In 2 scenarios, ash was still aloft" in note for note in found.notes)


def test_too_many_values_for_memory_are_refused_at_once(fitted):
    emulator = ash3demu.load_emulator(fitted)
    grid = {"cell_km": 2, "x_km": [-998, 998], "y_km": [-998, 998]}
    huge = replace(emulator, config=emulator.config.changed(grid=grid))
    with pytest.raises(ash3demu.InputError, match="200 thresholds on 998,001 cells"):
        ash3demu.hazard(huge, thresholds=range(1, 201))


def test_thresholds_are_loads_unless_thickness_is_asked_for(fitted):
    Path("in.yaml").write_text("deposit_density_kgm3: 500")
    options = {"inputs": "in.yaml", "maps": False}
    load = ash3demu.hazard(fitted, 200, thresholds=[5000], **options).curves
    thick = ash3demu.hazard(
        fitted, 200, thresholds=[10_000], quantity="thickness", **options
    ).curves
    pd.testing.assert_frame_equal(load, thick)
    assert 0.2 < load["probability"][0] < 0.9


def test_inputs_beyond_the_training_are_refused_unless_allowed(fitted):
    Path("in.yaml").write_text("inputs: {height_km: [6, 14]}")
    for command in (["sensitivity"], ["hazard", "--using=emulator"]):
        words = *command, fitted, "-n", 16, "--inputs", "in.yaml", "-o", "out"
        assert "height_km (6 to 10)" in refused(*words)
    assert not Path("out").exists()
    assert "8 of 16" in cli(*words, "--allow-extrapolation").stderr
    assert "8 scenarios were outside" in Path("out/report.html").read_text()
    assert "simulated" in cli("hazard", *words[2:]).stdout  # which knows no ranges
    Path("in.yaml").write_text("inputs: {heigt_km: 7}")
    assert "Did you mean 'height_km'" in refused(*words)


def test_an_emulator_without_maps_gives_curves_and_clears_old_maps(fitted):
    cli("hazard", fitted, "-n", 5, "-o", "out")
    assert (
        "no maps"
        in cli("hazard", fitted / "advected.nc", "--using=emulator", "-n", 5, "-o", "out").stdout
    )
    assert {path.name for path in Path("out").iterdir()} == {
        "curves.csv",
        "towns.csv",
        "report.html",
    }


@pytest.mark.parametrize(("lon", "lat"), [(-122.18, 46.2), (-70.7, -35.2), (179.99, -16.8)])
def test_gdal_puts_the_maps_in_the_right_place(fitted, lon, lat):
    rasterio = pytest.importorskip("rasterio", reason="needs the `gis` extra")
    from rasterio.warp import transform

    emulator = ash3demu.load_emulator(fitted)
    located = replace(emulator, config=emulator.config.changed(vent={"lon": lon, "lat": lat}))
    Path("in.yaml").write_text(ONE_ERUPTION % 0.01)
    found = ash3demu.hazard(located, 1, inputs="in.yaml", thresholds=[10])
    ash3demu.write_hazard(found, "out")
    geod, expected = Geod(ellps="WGS84"), found.maps.isomass[2, 13, 11]  # 6 km east, 14 km south
    there = geod.fwd(lon, lat, np.degrees(np.arctan2(6, -14)), 1000 * np.hypot(6, 14))[:2]
    for name in ("out/isomass.tif", "netcdf:out/hazard.nc:isomass"):
        with rasterio.open(name) as raster:
            (x,), (y,) = transform("EPSG:4326", raster.crs, *([v] for v in there))
            row, column = raster.index(x, y)
            assert raster.read(3)[row, column] == pytest.approx(expected, rel=1e-6)
            assert raster.xy(row, column) == pytest.approx((x, y), rel=1e-4)

    lines = json.loads(Path("out/isomass.geojson").read_text())["features"][2]["geometry"]
    assert all(abs(np.diff(np.array(line)[:, 0])).max() < 1 for line in lines["coordinates"])
    points = np.vstack(lines["coordinates"])
    bearing, _, metres = geod.inv(*np.tile([lon, lat], (len(points), 1)).T, *points.T)
    km = metres[:, None] / 1000 * np.c_[np.sin(np.radians(bearing)), np.cos(np.radians(bearing))]
    on_line = located.config.map_grid.interpolate(np.log(found.maps.isomass[2] + 1e-6), km)
    assert np.exp(on_line) == pytest.approx(10, rel=0.03) and abs(points[:, 0]).max() <= 180


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilsons_interval(n, share):
    k = round(n * share)
    ends = [wilson(np.array(k / n), n, side) for side in (-1, 1)]
    assert ends == pytest.approx(binomtest(k, n).proportion_ci(method="wilson"), abs=1e-9)


def test_quantiles_from_the_histogram():
    values = np.random.default_rng(0).lognormal([0, 3, -30], 2, (4000, 3))
    histogram = Tally(np.ones(1), 3)
    histogram.add(values[None])
    shares = np.array([0.1, 0.5, 0.9])
    assert histogram.exceeded(shares) == pytest.approx(
        np.quantile(values, 1 - shares, axis=0), rel=0.02, abs=1e-9
    )


def test_sobol_indices_of_a_product(fitted):
    """Thickness is proportional to the volume and to the magma's density."""
    Path("in.yaml").write_text(ONE_ERUPTION % "[0.2, 1], magma_density_kgm3: [1000, 4000]")
    cli("sensitivity", fitted, "--inputs", "in.yaml", "-n", 1024, "-o", "out")
    found = pd.read_csv("out/sensitivity.csv").set_index("input")
    spread = np.array([3000 / 2500, 0.8 / 0.6]) ** 2 / 12
    whole = (1 + spread).prod() - 1
    assert found["first_order"].tolist() == pytest.approx(spread / whole, abs=0.01)
    assert found["total"].tolist() == pytest.approx(1 - spread[::-1] / whole, abs=0.01)
    assert found.eval("total_lower < total < total_upper < total_lower + 0.25").all()


def test_another_source_or_a_far_finer_table_takes_effect_and_is_outside(fitted):
    Path("in.yaml").write_text(ONE_ERUPTION % 1 + "\nsource: line")
    assert "whether the source is line" in refused(
        "hazard", fitted, "--using=emulator", "--inputs", "in.yaml", "-o", "o"
    )
    found, line = (
        ash3demu.hazard(fitted, 3, inputs="in.yaml"),
        per_km3(fitted, source="line")[15, 8],
    )
    assert found.at_sites[2, 0] == pytest.approx(line, rel=0.02) != per_km3(fitted)[15, 8]
    Path("g.txt").write_text("6 50\n7 50\n")
    Path("in.yaml").write_text("grains: g.txt")
    assert "mean size" in refused(
        "hazard", fitted, "--using=emulator", "--inputs", "in.yaml", "-o", "o"
    )
