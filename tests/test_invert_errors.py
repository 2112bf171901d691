"""That an inversion allows for each source of error, and reports the intervals that it names."""

import numpy as np
import pytest
from scipy import stats

from ash3demu.analysis.inversion.likelihood import Discrepancy, Likelihood, on_log_scale
from ash3demu.analysis.inversion.summary import summarise
from ash3demu.formats.observations import Observations

# Its sd over its mean is the same as any other lognormal's whose logarithm has an sd of 0.1.
MEASURED = stats.lognorm(0.1, scale=20)


def test_a_measurements_own_error_widens_the_likelihood():
    value, error = np.full(2, MEASURED.mean()), np.array([MEASURED.std(), 0])
    survey = Observations(None, "load", None, None, np.eye(2), value, np.zeros(2, int), error, None)
    found = Likelihood(survey)(
        np.log([value]) + 0.3, np.zeros((1, 2)), Discrepancy(*np.c_[0.2, 0, 1].T)
    )
    expected = stats.norm(0, [np.hypot(0.2, 0.1), 0.2]).logpdf(0.3).sum()
    assert found == pytest.approx(expected + np.log(2 * np.pi))


def test_an_emulator_errs_at_all_sites_together_as_likely_deposits_differ():
    rng, km = np.random.default_rng(0), np.c_[np.arange(4.0), np.zeros(4)]
    rows, miss = rng.standard_normal((30, 2)) @ rng.standard_normal((2, 4)), rng.normal(0, 0.3, 4)
    sd, bound = np.array([0.1, 0.3, 0.2, 0.4]), np.array([0, 0, 0, -1])
    survey = Observations(None, "load", None, None, km, np.exp(miss), bound, np.zeros(4), None)
    found = Likelihood(survey).with_errors_like(rows)(
        np.zeros((1, 4)), sd[None] ** 2, Discrepancy(*np.c_[0.1, 0, 1].T)
    )
    covariance = np.outer(sd, sd) * (np.corrcoef(rows.T) + np.eye(4)) + 0.01 * np.eye(4)
    under = np.c_[np.tile(miss[:3], (4001, 1)), miss[3] - np.linspace(0, 4, 4001)]
    mass = np.trapezoid(stats.multivariate_normal(cov=covariance).pdf(under), dx=1e-3)
    assert found == pytest.approx(np.log(mass) + 1.5 * np.log(2 * np.pi), abs=1e-4)


def test_the_emulators_error_is_carried_to_the_log_scale():
    found = on_log_scale(MEASURED.mean(), MEASURED.std())
    assert found == pytest.approx((np.log(20), 0.1**2), rel=0.01)


def test_intervals_hold_their_stated_share():
    draws = np.random.default_rng(0).permutation(np.linspace(0, 100, 4000)).reshape(-1, 8)
    row = summarise({"height_km": draws}, {}).iloc[0]
    ends = row[["lower_95", "lower_90", "median", "upper_90", "upper_95"]]
    assert ends.tolist() == pytest.approx([2.5, 5, 50, 95, 97.5])
