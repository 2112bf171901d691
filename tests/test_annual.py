"""Classes of eruptions with rates, the bands, and going on after a stop."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from helpers import NO_WIND, ONE_SIZE, ROOT, cli, design, maps, refused, write_config
from pyproj import Geod
from scipy.signal import lfilter

import ash3demu
from ash3demu.analysis import checkpoint
from ash3demu.analysis.classes import SEASONS, Inputs
from ash3demu.analysis.draws import Draws
from ash3demu.analysis.hazard import asking, assess
from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.base import DepositSource
from ash3demu.config.library import Library
from ash3demu.core.weather import Profile
from ash3demu.engine.results import SITE_THICKNESS, Results

ONE_WIND = {**ONE_SIZE, "height_km": 8, "wind_max_ms": 9, "volume_km3": 1}
VENT = {"lon": 179.95, "lat": -16.8}


def volumes(low, high):
    return {"inputs": {"volume_km3": {"log": [low, high]}}}


def over(unit_mm, thresholds, low, high):
    """The closed form for a log-uniform volume."""
    ratio = np.multiply.outer(1 / np.array(thresholds), unit_mm + 1e-30) * high
    return np.clip(np.log(ratio) / np.log(high / low), 0, 1)


def test_annual_probabilities_and_return_periods_have_their_closed_form():
    cli("run", design(1, ONE_WIND, vent=VENT))
    unit, levels = maps()[0][0], [1, 10, 100]
    small, large = volumes(1e-5, 1e-3), volumes(1e-3, 1e-1)
    classes = {"small": {"rate_per_year": 0.5, **small}, "large": {"rate_per_year": 1e-3, **large}}
    Path("in.yaml").write_text(yaml.safe_dump({"classes": classes}, sort_keys=False))
    options = (
        "--thresholds=1,10,100",
        "--years=30",
        "--return-periods=1,20,3000",
        "--using=simulator",
    )
    cli("hazard", "config.yaml", "--inputs", "in.yaml", "-n", 300, *options, "-o", "out")

    def rates(levels):
        return np.array(
            [0.5 * over(unit, levels, 1e-5, 1e-3), 1e-3 * over(unit, levels, 1e-3, 0.1)]
        )

    rate, curves = rates(levels).sum(axis=0), pd.read_csv("out/curves.csv")
    at_site = rate[:, 15, 8]
    assert at_site[0] > 0.1 and 0 < at_site[2] < 1e-3  # the rare class alone reaches the last
    assert curves["annual_probability"].values == pytest.approx(1 - np.exp(-at_site), rel=0.02)
    assert curves["probability_in_years"].values == pytest.approx(
        1 - np.exp(-30 * at_site), rel=0.02
    )
    assert curves["return_period_yr"].values == pytest.approx(1 / at_site, rel=0.02)
    assert curves["probability"].values == pytest.approx(at_site / 0.501, rel=0.02)
    assert curves.eval("annual_lower < annual_probability < annual_upper").all()
    shares = pd.read_csv("out/classes.csv").pivot(
        index="class", columns="threshold_mm", values="share"
    )
    assert shares.loc[list(classes)].values == pytest.approx(
        rates(levels)[..., 15, 8] / at_site, abs=0.01
    )

    found = xr.load_dataset("out/hazard.nc")
    assert found["annual_probability"].values == pytest.approx(1 - np.exp(-rate), abs=0.002)
    never, often, seldom = found["return_level"].values
    thick = unit > 100
    assert not never.any()  # eruptions do not come every year
    assert often[thick] == pytest.approx(unit[thick] * 1e-3 * 100 ** (-0.049 / 0.5), rel=0.06)
    assert seldom[thick] == pytest.approx(unit[thick] * 0.1 * 100 ** (-1 / 3), rel=0.06)
    page = Path("out/report.html").read_text()
    assert "within 30 years" in page and "not annual" not in page
    assert "erupts about 1,500 times in 3,000 years" in page and page.count("erupts about") == 1
    assert Path("out/return-period-zones.kmz").exists()


def test_a_frequent_class_widens_no_band_that_it_cannot_come_near():
    write_config("config.yaml", ONE_WIND, sites={"downwind": [0, -10], "upwind": [0, 10]})
    small, large = volumes(1e-6, 1e-5), volumes(1e-3, 1e-1)
    classes = {"small": {"rate_per_year": 0.5, **small}, "large": {"rate_per_year": 1e-3, **large}}
    inputs = {"classes": classes, "seasons": {"wet": [1], "dry": [7]}}
    found = ash3demu.hazard(
        "config.yaml", 60, inputs=inputs, thresholds=[0.1, 100], using="simulator"
    )
    _, thick, thin_upwind, thick_upwind = found.curves.to_dict("records")
    assert 0 < thick["annual_probability"] < thick["annual_upper"] < 1e-3
    assert thin_upwind["probability"] < 0.002 < 0.01 < thin_upwind["annual_upper"]  # winds may turn
    assert 0 < thick_upwind["annual_upper"] < 1e-4
    assert any("no curves for the season(s) wet, dry" in note for note in found.notes)


def test_a_second_volcano_across_the_date_line_is_added_in_its_own_place():
    lon, lat, _ = Geod(ellps="WGS84").fwd(VENT["lon"], VENT["lat"], 90, 12_000)
    write_config("other.yaml", ONE_WIND, vent={"lon": lon, "lat": lat})
    cli("run", design(1, ONE_WIND, vent=VENT, sites={"between": {"x_km": 8, "y_km": -10}}))
    unit, amount = maps()[0][0], volumes(1e-4, 1e-1)
    classes = {
        "here": {"rate_per_year": 3},
        "there": {"rate_per_year": 1, "source_file": "other.yaml"},
    }
    found = ash3demu.hazard(
        "config.yaml",
        200,
        inputs={**amount, "classes": classes},
        thresholds=[30],
        using="simulator",
    )
    alone, grid = over(unit, [30], 1e-4, 0.1)[0], found.maps.grid
    assert lon < 0 and grid.east > 8
    both = 0.75 * alone[5:-1, 7:-1] + 0.25 * alone[5:-1, 1:-7]
    assert grid.crop(found.maps.exceedance[0, 0], grid.spanning(-1, 7, -15, 4)) == pytest.approx(
        both, abs=0.01
    )
    assert found.curves["probability"][0] == pytest.approx(both[10, 5], abs=0.01)
    # The first one's ash runs off the south of its stated map, so beyond that the sum is unknown.
    assert np.isnan(grid.crop(found.maps.exceedance[0, 0], grid.spanning(0, 0, -21, -21)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes: {a: {inputs: {height_km: 7}}}", "class 'a': in.yaml: rate_per_year is missing"),
        ("classes: {a: {rate_per_year: -1}}", "greater than 0"),
        ("classes: {a: {rate_per_year: 1, inputs: {heigt_km: 7}}}", "Did you mean 'height_km'"),
        ("classes: {a: {rate_per_year: 1, source_file: no.yaml}}", "There is no config"),
        ("classes: {a: {rate_per_year: 1, source_file: placed.yaml}}", "vent's position"),
        ("classes: {a: {rate_per_year: 1, source_file: small.yaml}}", "only on its own map"),
        ("classes: {a: {rate_per_year: 1, vent: {lon: 1, lat: 2}}}", "a config of its own"),
        ("classes: [a, b]", "classes"),
        ("seasons: {wet: [13]}", "seasons.wet"),
        ("height_km: 7", "Years need eruption `classes`"),
    ],
)
def test_bad_classes_are_refused(text, message):
    write_config("placed.yaml", vent=VENT)
    write_config("small.yaml", sites={}, grid={"cell_km": 2, "x_km": [-4, 4], "y_km": [-4, 4]})
    Path("in.yaml").write_text(text)
    options = "--inputs=in.yaml", "--years=5", "--using=simulator"
    assert message in refused("hazard", write_config(), *options, "-o", "o")


BEARINGS = np.radians(np.arange(0, 360, 45))


def toy_mm(volume_km3, height_km, u, v, bearings):
    """A plume whose width is a few tens of degrees."""
    off = np.cos(np.arctan2(u, v)[:, None] - bearings)
    return (volume_km3 * height_km)[:, None] * np.exp(12 * (off - 1))


@dataclass(frozen=True)
class Toy(DepositSource):
    description = "A formula."
    simulates = True

    def results(self, scenarios, request):
        u, v = np.array([one.rows[0, 1:] for one in scenarios.profiles.options])[
            scenarios.profiles.index
        ].T
        bearings = np.arctan2(*request.sites_km.T)
        mm = toy_mm(scenarios["volume_km3"], scenarios["height_km"], u, v, bearings)
        yield Results(np.arange(len(scenarios)), {SITE_THICKNESS: mm})

    def grid_error(self, scenarios, at_sites_mm):
        return None


def toy_winds(days, rng):
    """A westerly with an anomaly that lasts about three days."""
    return (
        np.array([[4], [0]])
        + lfilter([8 * np.sqrt(1 - 0.7**2)], [1, -0.7], rng.normal(size=(2, days + 30)))[:, 30:]
    )


def toy_truth(u, v, levels):
    heights = np.linspace(6.1, 9.9, 20)
    each = [over(toy_mm(np.ones(len(u)), h, u, v, BEARINGS), levels, 0.01, 1) for h in heights]
    return np.mean(each, axis=(0, 2)).T.ravel()


def test_the_bands_hold_the_truth():
    rng, levels, n = np.random.default_rng(0), [0.01, 0.3, 3], 1500
    sites = {f"at {b:.1f}": (2 * round(np.sin(b)), 2 * round(np.cos(b))) for b in BEARINGS}
    grid = {"cell_km": 2, "x_km": [-6, 6], "y_km": [-6, 6]}
    inputs = {**NO_WIND, **ONE_SIZE, **volumes(0.01, 1)["inputs"]}
    config = ash3demu.load_config(
        write_config(inputs=inputs, winds={"files": "w"}, sites=sites, grid=grid)
    )
    climate, found = toy_truth(*toy_winds(20_000, rng), levels), []
    for seed in range(16):
        u, v = toy_winds(200, rng)
        rows = [np.array([[0, *wind], [30, *wind]]) for wind in zip(u, v, strict=True)]
        days = (np.datetime64("2001-01-01") + np.arange(len(u))).astype(str)
        library = Library([Profile(day, one, day) for day, one in zip(days, rows, strict=True)])
        population = Population.own(Toy(config.changed(seed=seed), library, config.sites))
        draws, question = Draws(population, n), asking(n, "thickness", levels, None)
        hazard = assess(Inputs(population, [], SEASONS), [draws], question, maps=False)
        found.append(hazard.curves.assign(record=toy_truth(u, v, levels), climate=climate))
    found = pd.concat(found)
    assert found.eval("sampling_lower <= record <= sampling_upper").mean() > 0.93
    assert found.eval("lower <= climate <= upper").mean() > 0.93
    assert found.eval("sampling_lower <= climate <= sampling_upper").mean() < 0.85
    errors = found.eval("ours = (probability - record) ** 2\nplain = record * (1 - record) / @n")
    errors = errors.groupby("threshold_mm")[["ours", "plain"]].sum()
    assert (errors["ours"] < 1.2 * errors["plain"]).all()
    summer = hazard.seasons.query("season == 'Jun-Aug'")
    in_summer = toy_truth(u[151:], v[151:], levels)
    assert list(hazard.seasons["season"].unique()) == list(SEASONS)[:3]
    assert summer["probability"].values == pytest.approx(in_summer, abs=0.12)


@pytest.mark.parametrize("using", ["simulator", "particles"])
def test_it_goes_on_after_a_stop_to_the_same_result(using, monkeypatch):
    lines = (ROOT / "configs/demo-winds.csv").read_text().splitlines()
    Path("winds.csv").write_text("\n".join(lines[:31]))
    grid = {"cell_km": 20, "layer_km": 2, "x_km": [-40, 40], "y_km": [-40, 40]}
    inputs = {**NO_WIND, **ONE_SIZE, "height_km": 8}
    config = write_config(inputs=inputs, winds={"files": "winds.csv"}, grid=grid)
    monkeypatch.setattr(checkpoint, "_LEAST_GAP_S", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", 1e9)
    monkeypatch.setattr("ash3demu.analysis.draws._BY_PARTICLES_AT_ONCE", 128)
    scenarios, counted = 300, []
    whole = ash3demu.hazard(config, scenarios, using=using)

    def stop(done, wanted):
        if done > 0.7 * wanted:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ash3demu.hazard(config, scenarios, using=using, resume_in="out", progress=stop)
    again = ash3demu.hazard(
        config,
        scenarios,
        using=using,
        resume_in="out",
        progress=lambda done, _: counted.append(done),
    )
    assert min(counted) > 200 and again.notes == whole.notes
    assert again.curves.equals(whole.curves) and again.towns.equals(whole.towns)
    assert (again.maps.isomass == whole.maps.isomass).all()
    other = ash3demu.hazard(
        config, scenarios, using=using, resume_in="out", inputs={"volume_km3": 1e-9}
    )
    assert not other.maps.exceedance.any()
