import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers.constructed_fits import as_table, true_model
from helpers.designs import design_from_table
from helpers.integrals import random_case
from helpers.routing import two_stage
from scipy import stats

import pymc_fiducial as pf
from pymc_fiducial.marginal.imputation import population_nodes
from pymc_fiducial.ml import goodness_of_fit as module
from pymc_fiducial.ml.goodness_of_fit import goodness_of_fit
from pymc_fiducial.ml.margins import Margins
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model.families import Guessing, Nominal, PartialCredit
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.studies.truth import TrueModel

#: Section 7 of the LSAT (Bock and Lieberman, 1970): how many gave each pattern, in binary order.
LSAT7 = [12, 19, 1, 7, 3, 19, 3, 17, 10, 5, 3, 7, 7, 23, 8, 28]
LSAT7 += [7, 39, 11, 34, 14, 51, 15, 90, 6, 25, 7, 35, 18, 136, 32, 308]
#: From M2() in mirt 1.46.1, for a 2PL.
MIRT = {
    "statistic": 11.93841,
    "df": 5,
    "p_value": 0.03564,
    "rmsea": 0.03727,
    "srmsr": 0.03196,
}


def simulated(truth, n_persons, rng):
    return as_table(truth.draw(n_persons, rng)).to_numpy(copy=True)


def m2(table, **structure):
    design = design_from_table(table, **structure)
    return goodness_of_fit(design, maximize(design))


def lsat7():
    return np.repeat(list(itertools.product([0.0, 1.0], repeat=5)), LSAT7, axis=0)


def test_the_lsat_matches_mirt_and_passes_over_empty_rows_and_constant_items():
    table = pd.DataFrame(lsat7()).assign(constant=1.0, empty=np.nan).reindex(range(1005))
    found = pf.fit_ml(pf.two_pl(table)).goodness_of_fit()
    np.testing.assert_allclose(found[list(MIRT)], list(MIRT.values()), atol=2e-5)
    # Its interval takes the model's variance of the statistic, and ours is never the shorter.
    customary = [np.sqrt(module._noncentrality(11.93841, 5, 0.0, p) / 5000) for p in (0.95, 0.05)]
    np.testing.assert_allclose(customary, [0.00895, 0.06497], atol=2e-5)
    assert found["rmsea_lower"] <= customary[0] < customary[1] <= found["rmsea_upper"]
    independent = 1000 * np.sum(np.triu(np.corrcoef(lsat7().T), 1) ** 2)
    assert found["cfi"] == pytest.approx(1 - (11.93841 - 5) / (independent - 10), abs=1e-5)


def test_one_missing_response_changes_little():
    table = lsat7()
    table[500, 0] = np.nan
    pd.testing.assert_series_equal(m2(table), m2(lsat7()), rtol=0.05, atol=0.005)


@pytest.mark.parametrize("n_factors", [1, 2])
def test_the_moments_of_the_margins_are_sums_over_all_patterns(n_factors):
    family = [Nominal(), Guessing(), PartialCredit(), Nominal()]
    design, truth = random_case(0, np.ones((4, n_factors)), 3, 0.0, 60, family=family)
    spec, margins, (nodes, weights) = design.spec, Margins(design), population_nodes(design, truth)
    patterns = np.array(list(itertools.product(*map(np.flatnonzero, spec.possible))))
    shares, scores = margins.observed(design_from_table(patterns).responses)
    values = np.hstack([shares, scores[:, margins.pairs].prod(axis=1)])
    assert margins.size == 7 + 13

    def chances(parameters):
        given = category_probabilities(spec, parameters, nodes)
        return weights @ given[:, range(4), patterns].prod(axis=-1)

    exact = chances(truth)
    found = margins.expected(truth, nodes, weights, np.insert(nodes, 0, 1, axis=1))
    np.testing.assert_allclose(found.mean, exact @ values)
    np.testing.assert_allclose(found.covariance, np.cov(values.T, aweights=exact, ddof=0))
    moved = spec.unpack(spec.pack(truth) + 1e-6 * np.random.default_rng(1).normal(size=spec.size))
    step = np.column_stack(spec.logit_rows(moved)) - np.column_stack(spec.logit_rows(truth))
    change = (chances(moved) - exact) @ values
    np.testing.assert_allclose(np.tensordot(found.jacobian, step), change, atol=1e-10)


def booklets(table, rng):
    return np.where(
        (np.arange(8) // 2 - rng.integers(4, size=(len(table), 1))) % 4 < 2, table, np.nan
    )


@pytest.mark.parametrize(
    ("truth", "rule", "df"),
    [
        (TrueModel(np.linspace(-1, 1, 6), 1.2), None, 14),
        (true_model(5, 1, 3), None, 5),
        (true_model(6, 2, structure="correlated"), None, 8),
        (true_model(8), booklets, 12),
        (true_model(8), two_stage, 16),
    ],
)
@pytest.mark.slow
def test_the_statistic_has_the_mean_of_its_chi_square(truth, rule, df):
    rng, spec, count = np.random.default_rng(0), truth.design.spec, 25
    structure = {"common_slope": spec.map.common_slope, "lkj_eta": spec.population.lkj_eta}
    tables = (simulated(truth, 1000, rng) for _ in range(count))
    found = pd.DataFrame(
        m2(rule(table, rng) if rule else table, free=spec.map.free, **structure) for table in tables
    )
    assert (found["df"] == df).all()
    assert 1e-4 < stats.chi2.cdf(found["statistic"].sum(), count * df) < 1 - 1e-4


@pytest.mark.parametrize(("structure", "df"), [("exploratory", 19), ("bifactor", 18)])
def test_several_factors_fit_where_one_does_not(structure, df):
    truth = true_model(9, 2 + 2 * (structure == "bifactor"), structure=structure)
    table = simulated(truth, 2000, np.random.default_rng(0))
    table[::5, 0] = np.nan
    right, wrong = m2(table, free=truth.design.spec.map.free), m2(table)
    assert right["df"] == df
    assert right["p_value"] > 1e-4 > wrong["p_value"]
    assert wrong["rmsea_lower"] < wrong["rmsea"] < wrong["rmsea_upper"]
    assert wrong["cfi"] < right["cfi"]


def test_the_variance_along_the_misfit_is_that_of_the_persons_own_margins():
    table = simulated(true_model(6, 2, 3, "correlated"), 300, np.random.default_rng(0))
    design = design_from_table(table)
    group = module._Group(0, np.ones(6, bool), design)
    group.fit(maximize(design), design.spec.logit_item)
    direction = np.random.default_rng(1).normal(size=group.size)
    values = np.vstack(list(group.by_person(np.random.default_rng(2))))
    expected = np.var(direction @ group.standardize(values.T)) / 300
    assert group.variance_along(direction) == pytest.approx(expected)


def test_what_cannot_be_tested_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="6 margins and the model has 6 parameters"):
        m2(lsat7()[:, :3])
    with pm.Model() as model:
        beta = pm.Flat("beta")
        pm.Bernoulli("y", logit_p=beta * np.arange(1.0, 7.0), observed=[0, 1, 0, 1, 1, 0])
    with pytest.raises(ValueError, match="logistic regression"):
        pf.fit_ml(model).goodness_of_fit()
    monkeypatch.setattr(module, "MOST_MARGINS", 14)
    with pytest.raises(ValueError, match="15 margins, and the limit is 14"):
        m2(lsat7())
