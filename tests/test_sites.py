"""Sites in degrees and in km. The truth is a geodesic, which the code does not use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, design, refused, status, write_config
from pyproj import Geod

import ash3demu
from ash3demu.config.sites import locate_sites
from ash3demu.errors import InputError
from ash3demu.physics.grid import Grid

ST_HELENS, YAKIMA = (-122.19, 46.2), (-120.5, 46.6)


def km_between(vent, site):
    bearing, _, metres = Geod(ellps="WGS84").inv(*vent, *site)
    return metres / 1000 * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])


def config_at(vent, x_km=(-200, 200), y_km=(-200, 200)):
    keys = {"vent": {"lon": vent[0], "lat": vent[1]}} if vent else {}
    grid = {"cell_km": 10, "x_km": list(x_km), "y_km": list(y_km)}
    return ash3demu.load_config(write_config(grid=grid, **keys))


def located(config, position):
    return config.new_sites({"town": position}, {})["town"]


@pytest.mark.parametrize(
    "position",
    [
        "120.5W,46.6N",
        "46.6 n, 120.5 w",
        "120.5°W,46.6°N",
        "N46.6,W120.5",
        "239.5E,46.6N",
        "lat=46.6, lon=-120.5",
        {"lon": -120.5, "lat": 46.6},
        {"latitude": 46.6, "longitude": 239.5},
    ],
)
def test_degrees_in_any_spelling(position):
    assert located(config_at(ST_HELENS), position) == pytest.approx(km_between(ST_HELENS, YAKIMA))


@pytest.mark.parametrize(
    "position",
    ["-120.5km,46.6km", "-120.5, 46.6 km", "y_km=46.6,x_km=-120.5", {"x_km": -120.5, "y_km": 46.6}],
)
def test_km_in_any_spelling(position):
    assert located(config_at(ST_HELENS), position) == (-120.5, 46.6)


@pytest.mark.parametrize("pair", [(-120.5, 46.6), (46.6, -120.5), (239.5, 46.6), "46.6,239.5"])
def test_a_bare_pair_that_is_on_the_map_only_as_degrees(pair, caplog):
    downwind = config_at(ST_HELENS, (-20, 200), (-60, 60))
    assert located(downwind, pair) == pytest.approx(km_between(ST_HELENS, YAKIMA))
    assert "taken as 120.5W,46.6N" in caplog.text


@pytest.mark.parametrize(
    ("vent", "pair", "advice"),
    [
        (ST_HELENS, (-120.5, 46.6), "-120.5km,46.6km or 120.5W,46.6N."),
        (ST_HELENS, (46.6, -120.5), "46.6km,-120.5km or 120.5W,46.6N."),
        ((0.2, 0.1), (1, -0.5), "1km,-0.5km or 1E,0.5S or 0.5W,1N."),
    ],
)
def test_a_bare_pair_with_two_readings_is_refused(vent, pair, advice):
    with pytest.raises(InputError, match=f"Write {advice}"):
        located(config_at(vent), pair)


@pytest.mark.parametrize(
    ("vent", "pair"), [(ST_HELENS, (30, -40)), (None, YAKIMA), ((0, 0), (0, 0)), ((0, 0), (9, 4))]
)
def test_a_bare_pair_stays_km_where_it_cannot_be_degrees(vent, pair):
    assert located(config_at(vent), np.array(pair)) == pair


@pytest.mark.parametrize(
    ("vent", "position", "message"),
    [
        (ST_HELENS, "120.5E,46.6N", "off the grid"),
        (ST_HELENS, (300, 0), "off the grid"),
        (ST_HELENS, "lon=46.6,lat=-120.5", "swapped"),
        (None, "120.5W,46.6N", "need the config's `vent`"),
        *(
            (ST_HELENS, bad, "no position")
            for bad in ("-120.5W,46.6N", "1N,2S", "120.5W,46.6", "1,2N", (1,), 3, {"lon": 1}, None)
        ),
    ],
)
def test_a_bad_position_is_refused(vent, position, message):
    with pytest.raises(InputError, match=message):
        located(config_at(vent), position)


def test_sites_may_be_checked_against_another_grid():
    config, larger = config_at(None), Grid(10, -50, 50, -50, 50)
    assert config.new_sites({"far": (300, 0)}, {}, larger) == {"far": (300, 0)}


def test_a_site_that_is_already_in_km_stays_so():
    config, known = config_at(ST_HELENS), {"town": YAKIMA}
    assert config.new_sites(known, known) == {}
    assert located(config, located(config, "-120.5km,46.6km")) == YAKIMA


def test_the_command_line_takes_degrees():
    vent, site = (15.0, 37.75), (15.02, 37.6)
    cli("run", design(2, vent={"lon": vent[0], "lat": vent[1]}), "--simulator", "builtin")
    x, y = km_between(vent, site)
    spellings = [f"km={x}km,{y}km", "a=b=lon=15.02,lat=37.6", "c=37.6N,15.02E", "d=15.02,37.6"]
    cli("harvest", "study", *(f"--site={text}" for text in spellings))
    found = pd.read_csv("study/results.csv").pivot(index="run", columns="site")["thickness_mm"]
    assert (found["km"] > 0).all()
    for name in ("a=b", "c", "d"):
        assert found[name].tolist() == pytest.approx(found["km"].tolist())
    assert "120.5W,46.6N" in refused("harvest", "study", "--site", "lon=15,lat=37")


@pytest.mark.parametrize("extent", [{}, {"x_km": [-200, 200], "y_km": [-200, 200]}])
def test_a_config_does_not_take_degrees_for_km(extent):
    def sites(position):
        vent = {"lon": ST_HELENS[0], "lat": ST_HELENS[1]}
        tree = {"vent": vent, "grid": {"cell_km": 2, **extent}, "sites": {"Yakima": position}}
        locate_sites(tree, Path("c.yaml"))
        return tree["sites"]

    with pytest.raises(InputError, match=r"c\.yaml: The site 'Yakima'.* or 120\.5W,46\.6N"):
        sites(list(YAKIMA))
    assert sites("120.5W,46.6N")["Yakima"] == pytest.approx(km_between(ST_HELENS, YAKIMA))
    assert sites([-100, 10]) == {"Yakima": (-100, 10)}


def test_a_study_keeps_a_site_whose_km_look_like_degrees():
    keys = {"vent": {"lon": 0, "lat": 0}, "sites": {"near": {"x_km": 0.1, "y_km": -0.1}}}
    design(1, **keys)
    assert ash3demu.load_config("study/config.yaml").sites == {"near": (0.1, -0.1)}
    assert status()["runs"] == 1
