"""Ash3d files on projected grids, and points that are off a cloud's map."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import helpers
import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import cli, refused
from pyproj import Geod

import ash3demu
from ash3demu.errors import InputError
from ash3demu.formats.clouds.read import read_cloud
from ash3demu.formats.fields import read_field
from ash3demu.physics.grid import Grid
from ash3demu.simulators.ash3d.simulator import ash3d_inputs

STEP = np.array([20, 12])  # km on the projection, from the vent to the one cell with ash
EARTH = Geod(ellps="WGS84")


class Case(NamedTuple):
    line: str
    vent_km: tuple[float, float]
    vent: tuple[float, float]
    ash: tuple[float, float]

    @property
    def true_km(self):
        bearing, _, metres = EARTH.inv(*self.vent, *self.ash)
        return metres / 1000 * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])


# The degrees are as Ash3d's own projection library gives them.
CASES = {
    "lambert": Case(
        "0 4 265.0 25.0 25.0 25.0 6371.229",
        (-2240, 2640),
        (237.82039, 46.18921),
        (238.02809, 46.32038),
    ),
    "lambert-south": Case(
        "0, 4, -70, -35, -30, -45, 6.36747d3",
        (-1500, -860),
        (271.75711, -41.47409),
        (272.022, -41.40218),
    ),
    "polar": Case(
        "0 1 -150.0 90.0 0.933 6371.229",
        (-3600, -1900),
        (147.8241, 52.19819),
        (147.80602, 52.39922),
    ),
    "polar-south": Case(
        "0 1 0 -90 0.97 6371.229", (300, -1320), (167.19574, -77.49998), (166.25272, -77.56491)
    ),
    "mercator": Case(
        "0 5 198.475 20.0 6371.229", (650, 6980), (204.69553, 55.38024), (204.88692, 55.44543)
    ),
}


def write_ash3d(line, vent, cell=(2, 4), step=STEP):
    """The parts of Ash3d's netCDF that are read: 1 mm in one cell, and 1000 kg in 2 km above it."""
    names = ("lon", "lat") if line.startswith("1") else ("x", "y")
    x, y = (at + side * np.arange(-5, 15) for at, side in zip(vent, cell, strict=True))
    i, j = 5 + np.round(np.divide(step, cell)).astype(int)
    one = np.zeros((20, 20))
    one[j, i] = 1
    with netCDF4.Dataset("ash3d.nc", "w") as data:
        data.setncatts({"b1l2": f"{line}  # 2 flags", "b1l5": f"{vent[0]} {vent[1]} 0"})
        axes = {names[0]: x, names[1]: y, "z": [1], "t": [1], "tn": [0], "gs_diameter": [1]}
        for name, values in axes.items():
            data.createDimension(name, len(values))
            data.createVariable(name, "f4", name)[:] = values
        data["t"].units = "hours since 2000-01-01"
        level = names[::-1]
        data.createVariable("area", "f4", level)[:] = 8
        data.createVariable("depothickFin", "f4", level)[:] = one
        data.createVariable("ashcon", "f4", ("t", "gs_diameter", "z", *level))[:] = 62.5 * one
    return Path("ash3d.nc")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_projected_cell_has_its_true_place_area_and_mass(case):
    path = write_ash3d(case.line, case.vent_km)
    # These projections keep shapes, so one length gives the scale of areas.
    ground_km2 = 8 * (case.true_km @ case.true_km) / (STEP @ STEP)
    km, mass, sides = read_cloud(path).read(0, 0)
    assert km[0, :2] == pytest.approx(case.true_km, abs=0.01)
    assert (mass[0], sides[0, :2].prod()) == pytest.approx((1000, ground_km2), rel=0.01)
    field = read_field(path)
    cell = field.values[0].argmax()
    assert field.km[cell] == pytest.approx(case.true_km, abs=0.01)
    assert field.values.sum() * ground_km2 == pytest.approx(8, rel=0.012)


def test_oblong_cells_turn_with_their_grid():
    # A quarter of the way round the pole, the grid's x runs north.
    sides = read_cloud(write_ash3d("0 1 0 90 1 6371.229", (-900, 0))).read(0, 0).cell_km
    assert sides[0, :2] == pytest.approx([4, 2], rel=0.02)


@pytest.mark.parametrize(
    ("line", "vent_km", "vent"),
    [
        # The worked example of Snyder (1987), on a sphere.
        ("0 2 -96 23 29.5 45.5", 6371.229 * np.array([0.2952720, 0.2416774]), (-75, 35)),
        # Where a zone's middle meets the equator.
        ("0 3 10 1", (500, 0), (-123, 0)),
        ("0 3 60 0", (500, 10_000), (177, 0)),
    ],
)
def test_the_projections_that_ash3d_names_and_cannot_convert(line, vent_km, vent):
    place = read_field(write_ash3d(line, vent_km)).frame.place
    assert (place.lon, place.lat) == pytest.approx(vent, abs=1e-4)


@pytest.mark.parametrize("line", ["0 7 1 2", "0 4 265 25", "0 4 0 0 30 -30 6371", "flat"])
def test_an_unknown_projection_is_refused(line):
    with pytest.raises(InputError, match="projection"):
        read_field(write_ash3d(line, (0, 0)))


@pytest.mark.parametrize(
    ("grid", "heading", "inside", "outside"),
    [
        (("0 0", (50, 70)), "x_km,y_km", "28.9,-21.9", "29.1,0"),
        (("1 0", (179.9, 60), (0.02, 0.04), (0.2, 0.2)), "lon,lat", "-179.82,60", "-179.8,60"),
        (CASES["polar"][:2], "lon,lat", "{},{}".format(*CASES["polar"].ash), "146,52"),
    ],
)
def test_a_point_off_ash3ds_grid_is_refused(grid, heading, inside, outside):
    cli("cloud", "fit", write_ash3d(*grid), "-n", 1, "-o", "mix.nc")
    Path("at.csv").write_text(f"{heading}\n{inside}\n{outside}\n")
    message = refused("cloud", "density", "mix.nc", "--at", "at.csv", "-o", "out.csv")
    assert "row 3" in message and "off the model's map" in message


@pytest.mark.parametrize("histogram", [False, True])
def test_slips_in_points_do_not_give_silent_zeros(histogram, caplog):
    values = np.random.default_rng(0).normal((15, 37.7, 5), 0.1, (200, 3))
    pd.DataFrame(values, columns=["lon", "lat", "z_km"]).to_csv("p.csv", index=False)
    cloud = "p.csv" if histogram else ash3demu.fit_cloud("p.csv", 1)

    def at(row):
        Path("at.csv").write_text(f"lon,lat,z_km\n{row}\n")
        return ash3demu.cloud_density(cloud, histogram=histogram).at("at.csv")

    for row, message in (("37.7,15,5", "swapped"), ("15,37.7,5000", "in metres")):
        with pytest.raises(InputError, match=message):
            at(row)
    at("15,37.7,5")
    assert "near the cloud" not in caplog.text
    assert at("-15,37.7,5")["load_kg_km2"][0] == 0 and "near the cloud" in caplog.text


@pytest.mark.parametrize("name", ["lambert", "polar", "mercator"])
def test_real_ash3d_on_a_projected_grid(real_ash3d, name):
    """The wind blows along STEP on the grid, so the ash must lie along its true bearing."""
    case, towards = CASES[name], np.degrees(np.arctan2(*STEP))
    x, y = case.vent_km
    run = helpers.case(
        grid=Grid(2, -10, 25, -10, 20), wind_from_deg=towards + 180, diffusivity_m2s=500
    )
    files = ash3d_inputs(run, None)
    grid = f"{case.line}\n{x - 21} {y - 21}\n71.5 61.5\n{x} {y} 0\n"
    control = re.sub(r".*# flat coordinates.*\n(.*\n){3}", grid, files["ash3d.inp"])
    control = re.sub(r"(# write times.*\n).*", r"\g<1>0.3", control.replace("yes 2", "yes 1"))
    Path("ash3d.inp").write_text(control)
    wind = re.sub(r".*# at the vent.*", f"{x} {y} {case.line}", files["wind.txt"])
    Path("wind.txt").write_text(wind)
    subprocess.run([real_ash3d, "ash3d.inp"], check=True, capture_output=True)

    field, cloud = read_field(Path("deposit.nc")), read_cloud(Path("deposit.nc"))
    km, mass, _ = cloud.read(cloud.moments - 1, 0)
    for centre in (field.values[0] @ field.km, mass @ km[:, :2]):
        assert np.arctan2(*centre) == pytest.approx(np.arctan2(*case.true_km), abs=0.02)
    ground_km2 = 4 * (case.true_km @ case.true_km) / (STEP @ STEP)
    assert field.values.sum() * ground_km2 == pytest.approx(2.5e6, rel=0.012)
    assert mass.sum() == pytest.approx(0.3 * 2.5e12, rel=0.02)
