"""Published shapes of model run with only the step added."""

import numpy as np
import pymc as pm
import pytest
from helpers.public_models import SHAPES, flips, table
from helpers.readings import assert_same_likelihood
from scipy import stats

import pymc_fiducial as pf
from pymc_fiducial.graph.bambi import inner_model
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.families import CumulativeProbit, Guessing, PartialCredit
from pymc_fiducial.model.spec import Feature

pytestmark = pytest.mark.filterwarnings("ignore::Warning:bambi", "ignore::Warning:formulae")
QUICK = {
    "chains": 1,
    "cores": 1,
    "random_seed": 0,
    "progressbar": False,
    "compute_convergence_checks": False,
}
N, J = 90, 6
CROSSED = {Feature.RANDOM_ITEMS, Feature.COMMON_SLOPE}
#: For each shape, features that its design must have, and the number of its free parameters.
DESIGNS = {
    "crossed": (CROSSED, 3 + J),
    "crossed_with_free_items": ({Feature.COMMON_SLOPE}, J + 1),
    "mean_on_the_difficulties": (CROSSED, 3 + J),
    "centred_and_crossed": (CROSSED, 3 + J),
    "standard_normal_sides": ({Feature.FIXED_SLOPES}, J),
    "scale_beside_free_slopes": (set(), 2 * J),
    "correlated_item_effects": (set(), 2 * J),
    "more_items_than_persons": (set(), 600),
    "latent_regression_centred": ({Feature.COVARIATES}, J + 3),
    "latent_regression_non_centred": ({Feature.COVARIATES}, J + 3),
    "rasch_groups": ({Feature.GROUPS}, J + 5),
    "two_pl_groups": ({Feature.GROUPS}, 2 * J + 4),
    "fixed_guessing": ({Guessing.name}, 2 * J),
    "free_guessing": ({Guessing.name}, 3 * J),
    "ideal_points": ({CumulativeProbit.name}, 2 * J),
    "partial_credit": ({PartialCredit.name}, 4 * J),
    "bambi_crossed": (CROSSED, 3 + J),
    "bambi_covariates": ({Feature.TIES}, 4),
    "bambi_cumulative": (CROSSED | {Feature.GRADED}, 5 + J),
    "bambi_cumulative_repeated": ({Feature.TIES, Feature.GRADED}, 5),
    "bambi_ordinal_regression": ({Feature.TIES, Feature.GRADED}, 5),
    "probit_regression": ({CumulativeProbit.name}, 3),
    "varying_intercepts": ({Feature.TIES}, 3),
    "two_indexed_effects": ({Feature.PREDICTORS}, 10),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_read_as_the_model_it_states(name):
    model, (features, size) = SHAPES[name](N, J), DESIGNS[name]
    reading = read_model(model, ability=SHAPES[name].ability)
    assert features <= reading.design.spec.features
    assert reading.design.spec.size == size
    assert_same_likelihood(inner_model(model), reading)


@pytest.mark.parametrize(
    "name", ["crossed", "two_pl_groups", "varying_intercepts", "probit_regression"]
)
def test_a_shape_samples_and_is_summarized_inside_its_block(name):
    with SHAPES[name](N, J):
        fit = pm.sample(50, step=pf.FiducialStep(), **QUICK)
        rows = pf.summary(fit)
    assert all(np.isfinite(fit.posterior[x]).all() for x in SHAPES[name].compared)
    for row in rows.index.intersection(fit.posterior.data_vars):
        assert rows.loc[row, "median"] == pytest.approx(fit.posterior[row].median())
    assert len(rows) == DESIGNS[name][1] - J * (name == "crossed")


@pytest.mark.parametrize(
    ("name", "ability"),
    [("bambi_covariates", None), ("bambi_cumulative", None), ("bambi_crossed", "1|id")],
)
def test_bambi_fits_predicts_and_is_summarized(name, ability):
    model = SHAPES[name](N, J)
    fit = pf.sample(model, draws=50, ability=ability, **QUICK)
    rows = pf.summary(fit, model=model)["median"]
    first = fit.posterior["threshold" if "threshold" in fit.posterior else "Intercept"]
    first = first + fit.posterior["1|item"] if ability else first
    assert rows.iloc[0] == pytest.approx(np.ravel(first.median(("chain", "draw")))[0])
    model.predict(fit, kind="response", random_seed=0)
    observed = fit.observed_data["y"]
    error = 4 * observed.std() / np.sqrt(observed.size)
    assert abs(fit.posterior_predictive["y"].mean() - observed.mean()) < error


def repeated_draws(reading, count, **values):
    one = reading.design.spec.unpack(np.ones((1, reading.design.spec.size)))._replace(**values)
    return reading.write(one.apply(lambda x: np.repeat(x, count, 0)), np.random.default_rng(0))


def test_an_origin_follows_the_priors_given_the_intercepts():
    intercepts = np.linspace(0, 2.5, J)
    reading = read_model(SHAPES["standard_normal_sides"](N, J))
    values = repeated_draws(reading, 2000, intercepts=intercepts[None, :, None])
    np.testing.assert_allclose(
        values["delta"][:, None] - values["beta"], np.tile(intercepts, (2000, 1)), atol=1e-9
    )
    law = stats.norm((0.75 + intercepts.sum()) / (J + 1), (J + 1) ** -0.5)
    assert stats.kstest(values["delta"], law.cdf).pvalue > 1e-4


def test_a_unit_follows_the_priors_given_the_slopes():
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, pm.LogNormal("sigma"), shape=(N, 1))
        eta = pm.HalfNormal("a", shape=J) * theta + pm.Normal("d", shape=J)
        pm.Bernoulli("y", logit_p=eta, observed=table(N, J, np.random.default_rng(0)))
    slopes = np.linspace(1, 3, J)
    logs = repeated_draws(read_model(model), 2000, slopes=slopes[None, :, None])["sigma_log__"]
    grid = np.linspace(-2, 4, 2001)
    density = np.exp(-J * grid - grid**2 / 2 - np.sum(slopes**2) * np.exp(-2 * grid) / 2)
    shares = np.cumsum(density) / density.sum()
    assert stats.kstest(logs, lambda x: np.interp(x, grid, shares)).pvalue > 1e-4


@pytest.mark.parametrize(
    "noise", [pm.Normal, lambda name, shape: pm.StudentT(name, 4, shape=shape), pm.HalfNormal]
)
def test_a_non_centred_spread_is_held_and_the_log_says_so(noise):
    with pm.Model() as model:
        a = pm.Deterministic("a", pm.HalfNormal("spread") * noise("z", shape=J))
        eta = a * pm.Normal("theta", shape=(N, 1)) + pm.Normal("d", shape=J)
        pm.Bernoulli("y", logit_p=eta, observed=table(N, J, np.random.default_rng(0)))
    reading = read_model(model)
    assert "(`spread`) have no fiducial law and are held constant" in reading.description
    assert not repeated_draws(reading, 3)["spread_log__"].any()


def test_supports_that_the_sampler_cannot_keep_are_kept():
    def sample(lower, upper):
        with pm.Model():
            u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("s"), shape=(N, 1))
            v = pm.Normal("v", 0, pm.Uniform("t", lower, upper), shape=J)
            y = flips(np.random.default_rng(0), np.linspace(-1.5, 1.5, J) + np.zeros((N, 1)))
            pm.Bernoulli("y", logit_p=u + v, observed=y)
            return pm.sample(100, step=pf.FiducialStep(), **QUICK).posterior["t"]

    draws = sample(0, 1.2)
    assert draws.size == 100
    assert 0 < draws.min() < draws.max() < 1.2
    with pytest.raises(ValueError, match="outside the support of `t`"):
        sample(0, 0.01)


def test_the_support_of_guessing_is_kept():
    with pm.Model() as model:
        c, a = pm.Uniform("c", 0.2, 0.22, shape=J), pm.HalfNormal("a", shape=J)
        curve = pm.math.sigmoid(a * pm.Normal("theta", shape=(N, 1)) + pm.Normal("d", shape=J))
        y = table(N, J, np.random.default_rng(0), guess=0.2, scale=2)
        pm.Bernoulli("y", c + (1 - c) * curve, observed=y)
    draws = pf.sample(model, draws=20, sweeps=2, **QUICK).posterior["c"]
    assert 0.2 < draws.min() < draws.max() < 0.22


def test_an_unrelated_part_is_left_to_another_step():
    with SHAPES["standard_normal_sides"](N, J) as model:
        own = list(model.free_RVs)
        pm.Normal("time", mean := pm.Flat("mean"), observed=np.full(100, 3.0))
        with pytest.raises(
            ValueError, match=r"nothing with `mean`, `time`.*vars=\['alpha', 'beta', 'delta'\]"
        ):
            pf.FiducialStep()
        with pytest.raises(ValueError, match="lacks `delta`"):
            pf.FiducialStep(own[:2])
        with pytest.raises(ValueError, match="only step"):
            pm.sample(step=[pf.FiducialStep(own), pm.Slice([own[2], mean])], **QUICK)
        fit = pm.sample(100, tune=20, step=[pm.Slice(mean), pf.FiducialStep(vars=own)], **QUICK)
        assert pf.summary(fit).attrs["kind"] == "fiducial"
    assert 0.05 < fit.posterior["mean"].std() < 0.2
    assert abs(fit.posterior["mean"].mean() - 3) < 0.1
