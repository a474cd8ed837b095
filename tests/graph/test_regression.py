"""Logistic regressions are read on any scale, or refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers.model_forms import Form, bambi_model
from helpers.readings import run
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.graph.reader import read_model

DOSE = np.arange(-2.0, 3.0)
DEAD = np.array([1, 3, 2, 4, 4])
_rng = np.random.default_rng(3)
X = _rng.normal(size=(60, 3))
GROUP, TREATED = np.arange(60) % 4, np.arange(60) % 3 == 0
OUTCOME = (_rng.logistic(size=60) < X[:, 0]).astype(int)
ONES, DUMMIES = np.ones(60), np.eye(4)[GROUP]


def bernoulli(eta, observed=OUTCOME):
    pm.Bernoulli("y", logit_p=eta, observed=observed)


def binomial(eta, observed=DEAD):
    pm.Binomial("y", 5, pm.math.sigmoid(eta), observed=observed)


def beta(n, **options):
    return pm.Normal("beta", shape=n, **options)


# Each form: the model, its coefficients' labels, and their predictors.
READ = {
    "intercept alone": (lambda: bernoulli(pm.Flat("a")), ["a"], [ONES]),
    "matrix": (
        lambda: bernoulli(pm.Data("X", X) @ pm.Normal("beta", shape=3) + 0.5),
        ["beta[0]", "beta[1]", "beta[2]"],
        X.T,
    ),
    "labelled": (
        lambda: bernoulli((X[:, :2] * pm.Laplace("b", 0, 1, dims="trait")).sum(1)),
        ["b[verbal]", "b[math]"],
        X.T[:2],
    ),
    "groups and treatment": (
        lambda: bernoulli(beta(4)[GROUP] + pm.Normal("t") * TREATED),
        [*(f"beta[{k}]" for k in range(4)), "t"],
        [*DUMMIES.T, TREATED],
    ),
    "zero sum": (
        lambda: bernoulli(pm.Normal("a") + pm.ZeroSumNormal("g", shape=4)[GROUP]),
        ["a", "g[0]", "g[1]", "g[2]"],
        [ONES, *(DUMMIES[:, :3] - DUMMIES[:, 3:]).T],
    ),
    "shrinkage": (
        lambda: bernoulli(X @ beta(3, sigma=pm.HalfNormal("tau"))),
        ["beta[0]", "beta[1]", "beta[2]"],
        X.T,
    ),
    "non-centred shrinkage": (
        lambda: bernoulli(X @ (pm.HalfNormal("tau") * beta(3))),
        [f"tau * beta[{k}]" for k in range(3)],
        X.T,
    ),
    "intercept and all levels": (
        lambda: bernoulli(pm.Normal("a") + beta(4)[GROUP]),
        ["a + beta[3]", *(f"beta[{k}] - beta[3]" for k in range(3))],
        [ONES, *DUMMIES.T[:3]],
    ),
    "doses": (
        lambda: binomial(pm.Normal("a") + pm.HalfNormal("b") * DOSE),
        ["a", "b"],
        [ONES[:5], DOSE],
    ),
    "median dose": (
        lambda: binomial(pt.exp(pm.Normal("s")) * (DOSE - pm.Normal("m"))),
        ["m * exp(s)", "exp(s)"],
        [-ONES[:5], DOSE],
    ),
}
REFUSED = {
    "dummy trap": (r"rank-deficient.*beta\[0\]", lambda: bernoulli(np.c_[ONES, DUMMIES] @ beta(5))),
    "zero column": (r"`beta\[1\]`.*rank-deficient", lambda: bernoulli((X * [1, 0, 1]) @ beta(3))),
    "separation": (r"Separation.*beta\[0\]", lambda: bernoulli(X @ beta(3), X[:, 0] > 0)),
    "no failures": ("Separation.*'a'", lambda: bernoulli(pm.Normal("a"), ONES)),
    "missing predictor": (
        "nan in row 0",
        lambda: bernoulli(pm.Normal("a") + pm.Normal("b") * np.r_[np.nan, X[1:, 0]]),
    ),
    "dependent predictors": (
        "rank-deficient.*'b'",
        lambda: bernoulli(X @ beta(3) + pm.Normal("b") * X.sum(axis=1)),
    ),
    "heavy-tailed random intercept": (
        "`g` is a random effect",
        lambda: bernoulli(
            pm.Laplace("g", 0, pm.HalfNormal("sd"), shape=4)[GROUP] + pm.Normal("b") * X[:, 0]
        ),
    ),
    "one response a level": (
        "`beta` has one response",
        lambda: bernoulli(pm.Normal("a") + beta(60, sigma=pm.HalfNormal("sd"))),
    ),
    "separation beside a random intercept": (
        "Separation.*'b'",
        lambda: bernoulli(
            beta(4, sigma=pm.HalfNormal("sd"))[GROUP] + pm.Normal("b") * X[:, 0], X[:, 0] > 0
        ),
    ),
    "curved": (
        "neither|applies",
        lambda: bernoulli(pm.Normal("a") + pt.exp(pm.Normal("b") * X[:, 0])),
    ),
}


def model_of(build):
    return Form(build, None).model()


@pytest.mark.parametrize("name", READ)
def test_a_regression_is_read_and_written(name):
    build, labels, columns = READ[name]
    model, rng = model_of(build), np.random.default_rng(0)
    reading = read_model(model)
    design = reading.design
    assert list(design.spec.labels.predictors) == labels
    np.testing.assert_allclose(design.responses.predictors, np.column_stack(columns))

    parameters = design.spec.unpack(rng.uniform(0.2, 1, (2, len(labels))))
    p = special.expit(
        parameters.coefficients @ design.responses.predictors.T + 0.5 * (name == "matrix")
    )
    trials, successes = (
        np.bincount(design.responses.person),
        np.bincount(design.responses.person, design.responses.category),
    )
    [own] = run(model, [model.observedlogp], reading.write(parameters, rng))
    np.testing.assert_allclose(own, stats.binom.logpmf(successes, trials, p).sum(axis=1))


@pytest.mark.parametrize("name", REFUSED)
def test_a_regression_is_refused_by_name(name):
    message, build = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        read_model(model_of(build))


def test_a_level_whose_responses_are_all_alike_gets_a_stand_in():
    outcome, rng = OUTCOME | (GROUP == 1), np.random.default_rng(0)
    effects = lambda: beta(4)[GROUP] + pm.Normal("t", shape=2)[1 * TREATED]  # noqa: E731
    reading = read_model(model_of(lambda: bernoulli(effects(), outcome)))
    assert len(reading.design.responses) == 45
    assert "cannot bound `beta[1]`" in reading.description
    values = reading.write(reading.design.spec.unpack(np.zeros((5, 4))), rng)["beta"]
    np.testing.assert_array_equal(values > 100, np.tile(np.arange(4) == 1, (5, 1)))


def test_offsets_and_supports_are_kept():
    assert (read_model(model_of(READ["matrix"][0])).design.responses.offset == 0.5).all()
    bounds = read_model(model_of(READ["doses"][0])).design.spec.bounds
    np.testing.assert_array_equal(bounds.coefficients, [[-np.inf, np.inf], [0, np.inf]])


def test_flat_priors_mend_non_centred_shrinkage():
    flat = without_item_priors(model_of(READ["non-centred shrinkage"][0]))
    assert [rv.name for rv in flat.free_RVs] == ["beta"]
    np.testing.assert_allclose(read_model(flat).design.responses.predictors, X)


@given(st.integers(-12, 12), st.integers(0, 5))
def test_predictors_may_have_any_scale_and_origin(power, shift):
    column = 10.0**power * (X[:, 0] + 10.0**shift)
    model = model_of(lambda: bernoulli(pm.Normal("a") + pm.Normal("b") * column))
    np.testing.assert_allclose(read_model(model).design.responses.predictors[:, 1], column)


def test_missing_counts_are_drawn_from_their_binomial():
    model = model_of(lambda: binomial(pm.Normal("a") + pm.Normal("b") * DOSE, [1, 3, 2, 4, np.nan]))
    reading = read_model(model)
    assert len(reading.design.responses.category) == 20
    parameters = reading.design.spec.unpack(np.tile([0.2, 0.3], (4000, 1)))
    drawn = reading.write(parameters, np.random.default_rng(0))["y_unobserved"]
    law = stats.binom(5, special.expit(0.2 + 0.3 * 2))
    assert drawn.shape == (4000, 1)
    assert abs(drawn.mean() - law.mean()) < 4 * law.std() / np.sqrt(4000)


def test_bambi_names_its_coefficients():
    model = bambi_model("y ~ item + person")
    design = read_model(model.backend.model).design
    assert set(design.spec.labels.predictors) == {
        "Intercept",
        "person",
        *(f"item[i{j}]" for j in range(1, 6)),
    }


@pytest.mark.parametrize("constant", [False, True])
def test_too_many_coefficients_are_told_the_limit(constant):
    width = 2001 - constant
    predictors = np.random.default_rng(0).normal(size=(50, width))
    with pm.Model() as model:
        logit = predictors @ pm.Normal("b", shape=width) + (pm.Normal("a") if constant else 0)
        pm.Bernoulli("y", logit_p=logit, observed=np.arange(50) % 2)
    with pytest.raises(ValueError, match="at most 2,000 coefficients"):
        read_model(model)
