"""Pooled draws, on made-up fits whose slopes have known errors."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.constructed_fits import as_fit, true_model
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.model.parameters import LOGISTIC_SCALE
from pymc_fiducial.scoring.curves import curves
from pymc_fiducial.scoring.pooling import pooled_bands, pooled_draws
from pymc_fiducial.scoring.reliability import reliability
from pymc_fiducial.studies.truth import TrueModel


def angles(parameters):
    return np.arctan(parameters.slopes / LOGISTIC_SCALE)


def noisy_fit(truth, n_persons, error, rng, n_draws=200):
    """Estimates err about the true angles, and draws scatter about them as much again."""
    spec = truth.design.spec
    shape = (1, 1) if spec.map.common_slope else spec.map.free.shape
    noise = error * spec.map.free * (rng.normal(size=shape) + rng.normal(size=(1, n_draws, *shape)))
    draws = truth.parameters.apply(
        lambda values: np.broadcast_to(values, (1, n_draws, *values.shape))
    )
    draws = draws._replace(slopes=LOGISTIC_SCALE * np.tan(angles(draws) + noise))
    return Fit(truth.draw(n_persons, rng), draws, "fiducial", False, 20.0)


def saved(fit):
    return as_fit(fit.design, fit.draws.apply(lambda values: values[0]))


def test_pooled_draws_cover_the_true_spread_of_the_slopes():
    rng = np.random.default_rng(0)
    truth = TrueModel(np.zeros(30), np.linspace(0.8, 2, 30))
    true, pooled, plain = angles(truth.parameters).std(), [], []
    for _ in range(150):
        fit = noisy_fit(truth, 200, 0.1, rng)
        pooled.append(np.mean(angles(pooled_draws(fit, 200)).std(axis=1) < true))
        plain.append(np.mean(angles(fit.draws).std(axis=2) < true))
    assert np.mean(plain) < 0.05
    # A uniform rank has mean 1/2 and variance 1/12.
    assert np.mean(pooled) == pytest.approx(0.5, abs=4 / np.sqrt(12 * 150))


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from(["exploratory", "correlated", "bifactor"]), st.integers(2, 4), st.integers(1, 9)
)
def test_slopes_without_error_are_left_alone(structure, n_categories, most):
    truth = true_model(8, 3, n_categories, structure)
    found = pooled_draws(noisy_fit(truth, 500, 0.0, np.random.default_rng(most), 6), most)
    assert len(found.slopes) == min(most, 6)
    for draws, true in zip(found[:3], truth.parameters[:3], strict=True):
        np.testing.assert_allclose(draws - true, 0, atol=1e-9)


def test_pooling_keeps_fixed_slopes_and_standardized_thresholds():
    slopes = np.array([[1.5], [1.0], [1.2], [0.9], [1.1], [1.3]])
    truth = TrueModel([[1, -1]] * 6, slopes, free=np.arange(6)[:, None] > 0)
    fit = noisy_fit(truth, 200, 0.15, np.random.default_rng(0))
    plain, found = fit.draws.apply(lambda values: values[0]), pooled_draws(fit, 200)
    assert (found.slopes[:, 0] == 1.5).all()
    assert angles(found)[:, 1:].var(axis=1).mean() < angles(plain)[:, 1:].var(axis=1).mean()
    np.testing.assert_allclose(*(x.intercepts * np.cos(angles(x)) for x in (found, plain)))


def test_reversed_items_are_pooled_with_the_others():
    truth = TrueModel(np.zeros(12), np.full(12, 1.5))
    fit = noisy_fit(truth, 200, 0.1, np.random.default_rng(0))
    signs = np.resize([1, 1, -1], (12, 1))
    turned = replace(fit, stored=fit.draws._replace(slopes=signs * fit.draws.slopes))
    np.testing.assert_allclose(
        pooled_draws(turned, 50).slopes, signs * pooled_draws(fit, 50).slopes
    )


def test_a_bayesian_fit_is_not_pooled():
    fit = noisy_fit(true_model(10), 50, 0.15, np.random.default_rng(0))
    bayesian = Fit(fit.design, fit.draws, "bayesian", False, None)
    np.testing.assert_array_equal(pooled_draws(bayesian, 200).slopes, fit.draws.slopes[0])


def test_bands_leave_room_for_one_steep_item():
    truth = TrueModel(np.zeros(12), [3.0] + [0.7] * 11)
    fit = noisy_fit(truth, 300, 0.15, np.random.default_rng(0))
    median, _, upper = pooled_bands(fit, 200, lambda x: x.slopes[None, :, 0], 0.95)[0, :3, 0]
    assert median < np.median(fit.draws.slopes[0, :, 0])
    assert upper >= np.quantile(fit.draws.slopes[0, :, 0], 0.975)


@pytest.mark.parametrize(
    "slopes",
    [np.zeros(10), 0.0, np.repeat([[1.5, 0.0], [0.0, 1e-9]], 5, axis=0)],
    ids=["2PL", "Rasch", "two"],
)
def test_an_absent_factor_vanishes_from_half_of_the_draws_on_average(slopes):
    rng, truth = np.random.default_rng(0), TrueModel(np.zeros(10), slopes)
    draws = [pooled_draws(noisy_fit(truth, 200, 0.2, rng), 200) for _ in range(16)]
    *real, absent = np.mean([~x.slopes.any(axis=1) for x in draws], axis=(0, 1))
    assert absent == pytest.approx(0.5, abs=4 / np.sqrt(12 * 16))
    assert np.sum(real) < 0.02


def test_coin_flips_can_have_no_reliability_and_no_information():
    rng, truth = np.random.default_rng(0), TrueModel(np.zeros(12), np.zeros(12))
    fits = [saved(noisy_fit(truth, 40, 0.2, rng, 80)) for _ in range(5)]
    # Each interval misses zero in one data set of 40, or of 20 for an item.
    assert sum(reliability(fit)["lower"].item() == 0 for fit in fits) >= 3
    for kind in ("test-information", "item-information"):
        assert np.mean([curves(fit, kind, ability=0)["lower"] == 0 for fit in fits]) >= 0.6


def test_steep_draws_keep_a_doubtful_factor_and_lie_between():
    rng, truth = np.random.default_rng(0), TrueModel(np.zeros(20), np.zeros(20))
    fit = noisy_fit(truth, 60, 0.2, rng)
    pooled, steep = (angles(pooled_draws(fit, 200, steep=x)) for x in (False, True))
    estimates = angles(fit.draws)[0].mean(axis=0)
    assert steep.any(axis=1).all()
    assert np.mean(pooled**2) <= np.mean(steep**2) <= np.mean(estimates**2)


def test_weak_reversed_items_do_not_inflate_the_spread_of_slopes():
    rng, truth = np.random.default_rng(0), TrueModel(np.zeros(20), np.resize([1.0, -1.0], 20))
    spreads = [
        np.median(abs(angles(pooled_draws(noisy_fit(truth, 60, 0.25, rng), 100))).std(axis=1))
        for _ in range(20)
    ]
    # The sizes are truly equal. Items left with the wrong sign scatter them by over 0.2.
    assert np.mean(spreads) < 0.13


def test_an_items_band_reaches_the_peak_of_its_information():
    truth = TrueModel(np.zeros(15), np.full(15, 0.8))  # no slope informs more at ability 3
    fit = saved(noisy_fit(truth, 200, 0.08, np.random.default_rng(0)))
    upper = curves(fit, "item-information", ability=3)["upper"]
    slopes = fit["posterior"]["slope"].values.reshape(-1, 15)
    intercepts = fit["posterior"]["intercept"].values.reshape(-1, 15)
    drawn = slopes**2 / (2 + 2 * np.cosh(intercepts + 3 * slopes))
    near = abs(np.median(slopes, axis=0) - 0.8) < slopes.std(axis=0)
    np.testing.assert_allclose(upper.values[near, 0], drawn.max(axis=0)[near])
    assert near.any()
