"""A very large fit is worked on in parts, which changes no table and copies no whole array."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers.constructed_fits import as_fit, scattered, true_model
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.fits import fit as fit_module
from pymc_fiducial.fits.bands import quantiles
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.summary import summary

MODELS = {
    "graded": true_model(9, n_categories=4),
    "3PL": TrueModel(np.linspace(-1, 1, 9), np.full(9, 1.5), guessing=np.full(9, 0.2)),
    "Rasch": TrueModel(np.linspace(-1, 1, 9), 1.3),
    "bifactor": true_model(12, 4, structure="bifactor"),
}


def reflected_fit(truth, n_persons, n_draws):
    """A Bayesian fit with a constant item, in which every other draw points the wrong way."""
    design = truth.draw(n_persons, np.random.default_rng(0))
    responses = design.responses
    design = design.with_categories(np.where(responses.item == 0, 1, responses.category))
    draws = scattered(truth, n_draws, 0.05)
    draws.slopes[::2] *= -1
    return as_fit(design, draws).drop_nodes("sample_stats")


@pytest.mark.parametrize("metric", ["slope-intercept", "difficulty", "loadings"])
@pytest.mark.parametrize("name", MODELS)
def test_parts_give_the_same_table(name, metric, monkeypatch):
    fit = reflected_fit(MODELS[name], 1000, 203)
    whole = summary(fit, metric=metric)
    monkeypatch.setattr(fit_module, "_MOST_VALUES", 100)
    assert read_fit(fit).n_parts > 1
    pd.testing.assert_frame_equal(summary(fit, metric=metric), whole)


def test_a_table_takes_less_memory_than_the_draws(monkeypatch):
    fit = reflected_fit(true_model(200), 100, 8000)
    monkeypatch.setattr(fit_module, "_MOST_VALUES", 100)
    tracemalloc.start()
    try:
        summary(fit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < fit["posterior"].nbytes


@given(st.integers(1, 30), st.integers(0, 3), st.lists(st.floats(0, 1), min_size=1, max_size=3))
def test_quantiles_equal_numpys(n_draws, n_columns, levels):
    draws = np.random.default_rng(0).normal(size=(2, n_draws, n_columns, 2))
    draws[0, 0, :, 0] = np.nan
    expected = np.quantile(draws.reshape(2 * n_draws, n_columns, 2), levels, axis=0)
    np.testing.assert_allclose(quantiles(draws, levels, 2), expected, atol=1e-12)
