"""What `write` draws at random follows the right law."""

import numpy as np
import pymc as pm
import pytest
from helpers.model_forms import FORMS, SIMPLE, Form, J, N, Y, respond
from helpers.readings import some_parameters
from scipy import stats

from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.probabilities import category_probabilities

DRAWS = 2000
#: Kolmogorov distances above this have a probability of 1 in 10,000.
LARGEST_GAP = stats.kstwo.isf(1e-4, DRAWS)


def repeated(design, **changes):
    one = some_parameters(design, np.random.default_rng(0), 1)._replace(**changes)
    return one.apply(lambda x: np.repeat(x, DRAWS, axis=0))


def assert_hyperparameters_follow(values, children, prior_scale):
    """Compare `mu` and log `sigma` with quadrature of their density given normal children."""
    spread = children.std()
    mu = children.mean() + spread * np.linspace(-12, 12, 1501)[:, None]
    log_sigma = np.log(spread) + np.linspace(-3, 4, 1501)
    squares = len(children) * (spread**2 + (children.mean() - mu) ** 2)
    log_density = (1 - len(children)) * log_sigma - squares / (2 * np.exp(2 * log_sigma))
    log_density -= (mu**2 + np.exp(2 * log_sigma)) / (2 * prior_scale**2)
    density = np.exp(log_density - log_density.max())
    for name, grid, mass in [
        ("mu", mu[:, 0], density.sum(1)),
        ("sigma_log__", log_sigma, density.sum(0)),
    ]:
        shares = np.interp(values[name], grid, (np.cumsum(mass) - mass / 2) / mass.sum())
        assert stats.kstest(shares, "uniform").statistic < LARGEST_GAP, name


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (500, 100), (3, 0.001)])
def test_hyperparameters_follow_their_law_given_the_items(centre, scale):
    def build():
        wide = 3 * (centre + scale)
        d = pm.Normal("d", pm.Normal("mu", 0, wide), pm.HalfNormal("sigma", wide), shape=J)
        eta = (d - centre) / scale + pm.Normal("a", shape=J) * pm.Normal("z", shape=(N, 1))
        pm.Bernoulli("y", logit_p=eta, observed=Y)

    reading = read_model(Form(build, Y).model())
    values = reading.write(repeated(reading.design, abilities=None), np.random.default_rng(1))
    assert_hyperparameters_follow(values, values["d"][0], 3 * (centre + scale))


def test_masked_entries_do_not_inform_hyperparameters():
    def build():
        raw = pm.Normal("raw", pm.Normal("mu", 0, 3), pm.HalfNormal("sigma", 3), shape=(J, 2))
        respond(pm.Normal("z", shape=(N, 2)), raw * SIMPLE)

    reading = read_model(Form(build, Y).model())
    values = reading.write(repeated(reading.design, abilities=None), np.random.default_rng(1))
    assert_hyperparameters_follow(values, values["raw"][0][SIMPLE], 3)


@pytest.mark.parametrize("name", ["imputed", "cumulative_gaps_imputed"])
def test_imputed_responses_follow_the_model(name):
    reading = read_model(FORMS[name].model())
    parameters = repeated(reading.design)
    drawn = reading.write(parameters, np.random.default_rng(1))["y_unobserved"]
    first = parameters.apply(lambda x: x[0])
    expected = category_probabilities(reading.design, first, first.abilities)
    expected = expected[np.isnan(FORMS[name].table)]
    counts = np.sum(drawn[..., None] == np.arange(expected.shape[1]), axis=0)
    tails = np.minimum(
        stats.binom.cdf(counts, DRAWS, expected), stats.binom.sf(counts - 1, DRAWS, expected)
    )
    assert tails.min() > 1e-4 / tails.size


def test_without_abilities_the_large_variables_are_left_out():
    reading = read_model(FORMS["imputed"].model())
    values = reading.write(repeated(reading.design, abilities=None), np.random.default_rng(1))
    assert set(values) == {"a", "d"}
    assert reading.ability_names == ["theta", "y_unobserved", "y"]
