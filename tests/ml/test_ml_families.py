"""Maximum likelihood for guessing, partial credit, rating scale, nominal and probit items."""

import numpy as np
import pandas as pd
import pytest
from helpers.integrals import person_log_likelihoods
from scipy import special, stats

import pymc_fiducial as pf

SLOPES, EASINESS = np.resize([1.2, 2.0, 1.6], 9), np.linspace(-2, 1, 9)


def multiple_choice(n_persons, guessing, seed=0):
    rng = np.random.default_rng(seed)
    knows = rng.logistic(EASINESS + SLOPES * rng.normal(size=(n_persons, 1))) > 0
    return pd.DataFrame(1 * (knows | (rng.random(knows.shape) < guessing))).add_prefix("q")


def ratings(n_persons, seed=0, shifts=0.0):
    """Masters' model with shared steps, by Gumbel's noise."""
    rng, credit = np.random.default_rng(seed), np.arange(4)
    logits = EASINESS[3:] + (rng.normal(size=n_persons) + shifts)[:, None]
    utilities = logits[..., None] * credit + [0, 1, 1, 0]
    return pd.DataFrame(rng.gumbel(utilities).argmax(axis=-1)).add_prefix("q")


def assert_is_a_maximum(fit):
    spec, rng = fit.design.spec, np.random.default_rng(0)
    top = person_log_likelihoods(fit.design, fit.estimates).sum()
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(top, abs=0.05)
    for step in 0.03 * rng.normal(size=(2, spec.size)):
        for moved in (spec.pack(fit.estimates) + step, spec.pack(fit.estimates) - step):
            assert person_log_likelihoods(fit.design, spec.unpack(moved)).sum() < top


@pytest.mark.parametrize("builder", [pf.partial_credit, pf.rating_scale, pf.nominal])
def test_two_categories_give_the_2pl_or_raschs_model(builder):
    table = multiple_choice(300, 0.0)
    binary = pf.rasch if builder is pf.rating_scale else pf.two_pl
    found, expected = pf.fit_ml(builder(table)), pf.fit_ml(binary(table))
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)
    np.testing.assert_allclose(np.sort(found.summary().se), np.sort(expected.summary().se), 1e-3)


def test_nested_families_gain_likelihood_with_their_parameters():
    table = ratings(400)
    models = pf.rating_scale(table), pf.partial_credit(table, common_slope=True)
    fits = [*map(pf.fit_ml, [*models, pf.partial_credit(table), pf.nominal(table)])]
    assert [fit.n_parameters for fit in fits] == [9, 19, 24, 36]
    gains = 2 * np.diff([fit.log_likelihood for fit in fits])
    assert (gains > 0).all()
    assert (stats.chi2.sf(gains, [10, 5, 12]) > 1e-4).all()
    assert all(fit.goodness_of_fit().p_value > 1e-4 for fit in fits)
    slope = fits[0].summary().loc["slope"]
    assert abs(slope.estimate - 1) < 4 * slope.se


def test_nominal_categories_may_come_in_any_order():
    table = ratings(400)
    shuffled = table.apply(lambda x: np.random.default_rng(int(x.name[1])).permutation(4)[x])
    first, second = (pf.fit_ml(pf.nominal(x)) for x in (table, shuffled))
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=1e-5)
    tests = [fit.goodness_of_fit()[["statistic", "df", "cfi"]] for fit in (first, second)]
    np.testing.assert_allclose(*tests, rtol=1e-3)


@pytest.mark.parametrize(("guessing", "size"), [(None, 27), ("common", 19), (0.2, 18)])
def test_guessing_is_free_common_or_fixed(guessing, size):
    fit = pf.fit_ml(pf.three_pl(multiple_choice(5000, 0.2), guessing=guessing))
    assert fit.n_parameters == size
    assert fit.goodness_of_fit().df == 45 - size
    assert fit.goodness_of_fit().p_value > 1e-4
    rows = fit.summary().filter(like="guessing", axis=0).head(3)
    assert len(rows) == min(size - 18, 3)
    assert (abs(rows.estimate - 0.2) < 4 * rows.se).all()


def test_guessing_of_zero_is_a_maximum_without_an_interval():
    table = multiple_choice(1500, 0.0)
    fit = pf.fit_ml(pf.three_pl(table))
    rows = fit.summary()
    zero = rows.index.str.startswith("guessing") & (rows.estimate < 1e-5)
    assert fit.converged
    assert zero.any()
    assert list(rows.se.isna()) == list(zero)
    assert (rows.note[zero] == "ran to a bound").all()
    assert fit.log_likelihood >= pf.fit_ml(pf.two_pl(table)).log_likelihood - 1e-5
    assert fit.goodness_of_fit().df == 18
    estimates = fit.estimates
    lifted = estimates._replace(guesses=np.maximum(estimates.guesses, special.logit(0.003)))
    logs = [person_log_likelihoods(fit.design, x).sum() for x in (estimates, lifted)]
    assert logs[1] < logs[0]


def test_a_mixed_test_with_groups_and_covariates():
    rng, by = np.random.default_rng(1), np.resize(["x", "y"], 300)
    covariates = pd.DataFrame({"age": rng.normal(size=300)})
    table = ratings(300, shifts=0.5 * (by == "y") + 0.4 * covariates.age.to_numpy())
    family = {"nominal": ["q0", "q1"], "rating_scale": ["q2", "q3"], "graded": ["q4", "q5"]}
    fit = pf.fit_ml(pf.item_model(table, family, by=by, covariates=covariates, link="probit"))
    assert_is_a_maximum(fit)
    rows = fit.summary().loc[["group_mean[y]", "coefficient[age]"]]
    assert (abs(rows.estimate - [0.5, 0.4]) < 4 * rows.se).all()
    assert fit.goodness_of_fit().p_value > 1e-4
