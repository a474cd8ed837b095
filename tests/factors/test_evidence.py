"""The test of each factor, on simulated responses and draws too scattered to settle the matter."""

import numpy as np
import pytest
from helpers.constructed_fits import true_model
from scipy import stats

from pymc_fiducial.factors import evidence
from pymc_fiducial.factors.evidence import unsupported_factors
from pymc_fiducial.studies.truth import TrueModel

MODELS = {
    "2PL": true_model(8),
    "graded": true_model(6, n_categories=4),
    "exploratory": true_model(12, 2),
    "bifactor": true_model(16, 5, structure="bifactor"),
    "correlated": true_model(8, 2, structure="correlated"),
}


def without_last_factor(truth):
    intercepts, slopes, correlation = truth.parameters[:3]
    spec = truth.design.spec
    return TrueModel(
        intercepts,
        slopes * (np.arange(spec.n_factors) < spec.n_factors - 1),
        correlation=correlation if spec.population.correlated else None,
        free=spec.map.free,
    )


def loose_fit(truth, n_persons, seed, missing=0.0):
    """The last factor's slopes scatter widely, and all else is known."""
    rng = np.random.default_rng(seed)
    design = truth.draw(n_persons, rng, missing)
    draws = truth.parameters.apply(lambda values: np.tile(values, (1, 40, *[1] * values.ndim)))
    draws.slopes[..., -1] += rng.normal(0, 0.4, (40, design.n_items)) * design.spec.map.free[:, -1]
    return design, draws


@pytest.mark.parametrize("name", MODELS)
def test_an_absent_factor_is_marked_at_the_level_of_the_test(name):
    truth, size = without_last_factor(MODELS[name]), 60
    marks = np.array([unsupported_factors(*loose_fit(truth, 150, k, 0.2)) for k in range(size)])
    assert np.sum(~marks[:, -1]) <= stats.binom.isf(1e-4, size, 0.05)
    assert not marks[:, :-1].any()


@pytest.mark.parametrize("name", MODELS)
def test_the_responses_support_a_real_factor(name, monkeypatch):
    monkeypatch.setattr(evidence, "_CLEAR_AGREEMENT", 1.0)
    assert not unsupported_factors(*loose_fit(MODELS[name], 2000, 0, 0.2))[-1]


def test_thirty_persons_show_a_weak_factor():
    truth = TrueModel(np.linspace(-1, 1, 15), np.full(15, 0.8))
    assert sum(unsupported_factors(*loose_fit(truth, 30, seed))[0] for seed in range(40)) <= 10


def test_reversed_items_show_a_factor_too():
    truth = TrueModel(np.zeros(10), np.tile([0.8, -0.8], 5))
    assert not unsupported_factors(*loose_fit(truth, 500, 0))[0]


def test_clear_factors_need_no_simulation(monkeypatch):
    monkeypatch.delattr(evidence, "simulate_responses")
    truth = TrueModel(np.zeros(10), np.full(10, 2.5))
    assert not unsupported_factors(*loose_fit(truth, 100, 0))[0]
