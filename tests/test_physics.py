import numpy as np
import pandas as pd
import pytest
from helpers import DATA, DEFAULTS, TRANSPORT
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import ash3demu
from ash3demu.core.scenarios import Scenarios
from ash3demu.core.weather import GaussianWind
from ash3demu.emulators.subsets import subsets_at
from ash3demu.physics.atmosphere import standard_air
from ash3demu.physics.grains import bin_fractions
from ash3demu.physics.grid import Grid
from ash3demu.physics.puff import advected_distances, falling_puff
from ash3demu.physics.settling import fall_speed_ms
from ash3demu.physics.sources import layer_count, source_fractions, source_layer

BINS = np.arange(-6, 5)


def scenarios(n=1, **inputs):
    given = {**TRANSPORT, **DEFAULTS, **inputs}
    return Scenarios({name: np.full(n, value, float) for name, value in given.items()}, "point")


def puff(some, phi):
    column = some.column(1)
    return falling_puff(column, column.fall_ms(phi, 1000, 0.44))


def test_standard_atmosphere_matches_its_published_layer_bases():
    air = standard_air(np.array([0.0, 11, 20, 32, 47, 71]))
    hpa = [1013.25, 226.321, 54.7489, 8.68019, 1.10906, 0.0395642]
    assert air.pressure_hpa == pytest.approx(hpa, rel=2e-5)
    assert air.temperature_c == pytest.approx([15, -56.5, -56.5, -44.5, -2.5, -58.5])


@given(st.floats(-8, 13), st.floats(100, 3000), st.floats(0.1, 1), st.floats(0, 80))
def test_drag_balances_weight_at_the_fall_speed(phi, density, shape, height):
    air, d = standard_air(np.array([height])), 2.0**-phi / 1000
    v = fall_speed_ms(1000 * d, density, shape, air)
    reynolds = air.density_kgm3 * v * d / air.viscosity_pas
    drag = 24 * shape**-0.828 / reynolds + 2 * np.sqrt(1.07 - shape)
    assert v**2 == pytest.approx(
        4 * 9.81 * d * density / (3 * drag * air.density_kgm3), rel=1e-9, abs=0
    )


@given(st.floats(-9, 9), st.floats(0.01, 6))
def test_bins_hold_the_normal_probability_and_the_tails(mean, sd):
    edges = np.r_[-np.inf, np.arange(-5.5, 4), np.inf]
    found = bin_fractions(np.array([mean]), np.array([sd]), BINS)[0]
    assert found == pytest.approx(np.diff(stats.norm(mean, sd).cdf(edges)), abs=1e-14)


@pytest.mark.parametrize(("mean", "phi"), [(0.49, 0), (-2.6, -3), (4.5, 4), (-6.5, -6)])
def test_one_size_fills_the_bin_that_holds_it(mean, phi):
    assert bin_fractions(np.array([mean]), np.zeros(1), BINS)[0].tolist() == list(phi == BINS)


@pytest.mark.parametrize(
    ("from_deg", "u", "v"), [(0, 0, -1), (90, -1, 0), (225, 0.5**0.5, 0.5**0.5)]
)
def test_wind_blows_from_its_direction(from_deg, u, v):
    east, north, _ = GaussianWind(10, 6, 10, from_deg).at(np.array([10.0, 16.0]))
    speed = 10 * np.array([1, np.exp(-0.5)])
    assert (east, north) == (pytest.approx(u * speed), pytest.approx(v * speed))


@given(st.floats(3.1, 60), st.sampled_from([0.1, 0.3, 1.0]))
def test_every_allowed_height_lies_under_the_top(layers, layer_km):
    assert source_layer(layers * layer_km, layer_km) < layer_count(layers * layer_km, layer_km)


def test_source_columns():
    assert source_fractions(0.6, "point", 4, 0.2).tolist() == [0, 0, 1]
    assert source_fractions(4.5, "line", 4, 1) == pytest.approx(np.array([1, 1, 1, 1, 0.5]) / 4.5)

    def suzuki(z):
        return max(1 - z / 4.5, 0) * np.exp(-4 * (1 - z / 4.5))

    mass = np.array([integrate.quad(suzuki, z, z + 1)[0] for z in range(5)])
    assert source_fractions(4.5, "suzuki", 4, 1) == pytest.approx(mass / mass.sum())


@given(st.floats(-4, 6), st.floats(-8, 2))
def test_interpolation_is_exact_for_a_bilinear_field(x, y):
    def field(x, y):
        return 3 + 2 * x - y + 0.5 * x * y

    grid = Grid(2, -2, 3, -4, 1)
    found = grid.interpolate(field(grid.x_km, grid.y_km[:, None]), np.array([[x, y]]))
    assert found == pytest.approx(field(x, y), abs=1e-9)


def test_advected_distances_by_hand():
    found = advected_distances(np.array([[3.0, 1.0, 0.0]]), np.array([[3.0, 4.0, 0.0]]))
    assert np.ravel(found) == pytest.approx([7, (3 / 4 + 4) / (1 / 4 + 1), 5])


def test_advected_distances_are_those_given_to_robustgasp():
    runs = pd.read_csv(DATA / "setting-one.csv")
    fall = puff(scenarios(len(runs), **runs), 0)
    ours = np.column_stack(advected_distances(fall.seconds, -fall.north_km))
    for *distances, y in pd.read_csv(DATA / "robustgasp/train.csv").to_numpy()[:20]:
        row = np.abs(np.log(runs["thickness_mm"].clip(1e-300) / y)).argmin()
        assert ours[row] == pytest.approx(distances, rel=2e-3)


def test_the_dominant_size_is_the_one_that_lands_on_the_site():
    one = scenarios(grain_mean_phi=-1, grain_sd_phi=3, diffusivity_m2s=100)
    config = ash3demu.load_config("setting-two")
    for phi in (-2, 0, 2):
        assert subsets_at((0, puff(one, phi).north_km.sum()), one, config).phi == phi
    assert subsets_at((0, 5000), one, config).phi in BINS  # where every size underflows
