"""Sums of squared loadings, from normal draws around a normal estimate."""

import numpy as np
import pytest
from helpers.constructed_fits import as_fit

from pymc_fiducial.fits.debiased import fit_communalities, fit_rows
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.metrics import communalities, metric_values
from pymc_fiducial.model.parameters import LOGISTIC_SCALE
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.rotate import rotate
from pymc_fiducial.tables.summary import summary

NOISE = 0.1
GROUPS = np.repeat(np.eye(3), 8, axis=0)


def bifactor(specific):
    free = np.column_stack([np.ones(24), GROUPS])
    return TrueModel(np.zeros(24), free * [1.2, *[specific] * 3], free=free)


def noisy_fit(truth, seed, unsupported=False, kind="fiducial"):
    rng = np.random.default_rng(seed)
    spec = truth.design.spec
    draws = truth.parameters.apply(lambda values: np.tile(values, (1, 200, *[1] * values.ndim)))
    estimate = rng.normal(truth.parameters.loadings(), NOISE)
    loadings = rng.normal(estimate, NOISE, draws.slopes.shape) * spec.map.free
    unique = np.maximum(1 - np.sum(loadings**2, axis=-1, keepdims=True), 0.01)
    draws = draws._replace(slopes=LOGISTIC_SCALE * loadings / np.sqrt(unique))
    fit = Fit(truth.draw(50, rng), draws, kind, False, 20.0)
    vars(fit)["unsupported"] = (np.arange(spec.n_factors) > 0) & unsupported
    return fit


def explained(fit):
    return next(rows.values for rows in fit_rows(fit, "loadings") if "explained" in rows.name)


@pytest.mark.parametrize("specific", [0.0, 0.4])
def test_explained_common_variance_is_covered_where_percentiles_fail(specific):
    truth = bifactor(specific)
    true = metric_values(truth.design.spec, truth.parameters, "loadings")[1][-2]

    def coverage(kind):
        fits = [noisy_fit(truth, seed, kind=kind) for seed in range(100)]
        limits = [np.quantile(explained(fit), [0.025, 0.975]) for fit in fits]
        return np.mean([lower <= true <= upper + 1e-9 for lower, upper in limits])

    assert coverage("fiducial") > 0.8 > coverage("bayesian")


def test_communalities_lose_the_noise_of_unsupported_factors_alone():
    truth = bifactor(0.0)
    fits = [noisy_fit(truth, seed, unsupported=True) for seed in range(100)]
    removed = np.mean(
        [communalities(fit.design.spec, fit.draws) - fit_communalities(fit) for fit in fits]
    )
    assert removed == pytest.approx(2 * NOISE**2, rel=0.05)
    for fit in (noisy_fit(truth, 0), noisy_fit(truth, 0, True, "bayesian")):
        np.testing.assert_array_equal(
            fit_communalities(fit), communalities(fit.design.spec, fit.draws)
        )


def test_a_rotated_fit_keeps_its_communalities_and_the_table_shows_them():
    truth = TrueModel(np.zeros(10), np.outer(np.ones(10), [1.5, 0]), free=True)
    fits = (noisy_fit(truth, seed) for seed in range(20))
    saved = (as_fit(fit.design, fit.draws.apply(np.concatenate)) for fit in fits)
    idata = next(idata for idata in saved if read_fit(idata).unsupported.any())
    rotated = rotate(rotate(idata, "geomin"))
    shares = rotated["posterior"]["communality"]
    plain = communalities(truth.design.spec, read_fit(idata).draws)
    assert (shares.mean(("chain", "draw")) < plain.mean(1)[0]).all()

    def medians(fit):
        return summary(fit, metric="loadings").filter(like="communality", axis=0)["median"]

    np.testing.assert_allclose(medians(rotated), medians(idata), atol=1e-6)
    shares.values[:] = communalities(truth.design.spec, read_fit(rotated).draws)
    np.testing.assert_allclose(medians(rotated), shares.median(("chain", "draw")))
