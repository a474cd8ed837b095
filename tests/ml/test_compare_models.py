"""Persons' log likelihoods, and the ranking of models by them."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers.constructed_fits import as_table, constructed_fit, true_model
from helpers.integrals import person_log_likelihoods
from scipy import stats

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.marginal import patterns
from pymc_fiducial.ml.same_responses import match_responses


def sample(model):
    return pf.sample(model, draws=200, chains=2, cores=1, random_seed=0, progressbar=False)


def responses(table, **options):
    return read_model(pf.graded(table, **options)).design.responses


@pytest.fixture(scope="module")
def table():
    """Very unequal slopes, a constant item, an item of two responses, and an absent person."""
    truth = pf.TrueModel(np.linspace(-1, 1, 8), np.resize([0.3, 2.5], 8))
    table = as_table(truth.draw(400, np.random.default_rng(0), 0.05))
    table = table.assign(easy=1.0, rare=pd.Series({0: 0.0, 1: 1.0})).reindex(range(401))
    return table.rename("p{}".format)


@pytest.fixture(scope="module")
def fits(table):
    return {"Rasch": sample(pf.rasch(table)), "2PL": sample(pf.two_pl(table.iloc[::-1, ::-1]))}


def test_log_likelihoods_are_labelled_integrals(fits, table, monkeypatch):
    monkeypatch.setattr(patterns, "PERSONS_AT_ONCE", 150)
    found, fit = pf.log_likelihood(fits["2PL"]), read_fit(fits["2PL"])
    assert "log_likelihood" not in fits["2PL"].children
    values = found.log_likelihood["response"]
    assert values.dims == ("chain", "draw", "person")
    assert list(values.person) == list(table.index[-2::-1])
    exact = person_log_likelihoods(fit.design, fit.draws.apply(lambda x: x[1, 7]))
    np.testing.assert_allclose(values[1, 7], exact[1:], atol=0.01)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_table_agrees_with_arviz_and_with_maximum_likelihood(fits, table):
    found = pf.compare_models(fits)
    assert list(found.index) == ["2PL", "Rasch"]
    assert list(found.n_parameters) == [16, 9]
    assert "another fit cannot bound" in found.note["Rasch"]
    ml = pf.fit_ml(pf.rasch(table.drop(columns="rare")))
    assert found.log_likelihood["Rasch"] == pytest.approx(ml.log_likelihood, abs=1e-4)
    assert found.bic["Rasch"] == pytest.approx(9 * np.log(400) - 2 * ml.log_likelihood)
    assert found.aic["Rasch"] == pytest.approx(18 - 2 * ml.log_likelihood)
    loo = az.loo(pf.log_likelihood(fits["2PL"]), pointwise=True)
    assert found.elpd["2PL"] == pytest.approx(loo.elpd, abs=0.1)
    assert found.elpd_diff["Rasch"] == pytest.approx(found.elpd.diff()["Rasch"])
    other = pf.log_likelihood(fits["Rasch"])
    gaps = (az.loo(other, pointwise=True).elpd_i - loo.elpd_i).drop_sel(person=["p0", "p1"])
    assert found.dse["Rasch"] == pytest.approx(20 * gaps.values.std(), rel=0.02)
    assert az.compare({"Rasch": other, "2PL": loo}).index[0] == "2PL"


def test_the_same_responses_may_be_ordered_coded_and_split_differently():
    table = 1 + as_table(true_model(6, 1, 3).draw(200, np.random.default_rng(0), 0.1))
    base, by = responses(table), pd.Series(np.arange(200) % 2)
    other = responses(table.iloc[::-1, ::-1], by=by, dif=["item2"], reverse=["item3"])
    persons, cells = match_responses(other, base, "ab")
    assert list(persons) == list(range(199, -1, -1))
    assert sorted(cells) == sorted(match_responses(responses(table - 1), base, "ab")[1])
    swapped = table.copy()
    swapped.iloc[:, 0] = swapped.iloc[::-1, 0].to_numpy()
    for changed, reason in [
        (table.drop(columns="item4"), "only 'b' has responses of the item 'item4'"),
        (table.rename({5: 500}), "only 'a' has responses of the person 500"),
        (table.assign(item2=4 - table.item2), r"item 'item2', and in \d+ more places"),
        (
            table.mask((table.index == 3)[:, None] & (table > 0).cumsum(axis=1).eq(1)),
            "person 3 and",
        ),
        (swapped, "item 'item1'"),
    ]:
        with pytest.raises(ValueError, match=f"fits of different responses: .*{reason}"):
            match_responses(responses(changed), base, "ab")


def test_a_users_bayesian_model_stands_beside_a_builders(fits, table):
    values = table.iloc[:, :8].dropna().to_numpy().astype(int)
    with pm.Model() as model:
        easiness, ability = pm.Normal("d", 0, 2, shape=8), pm.Normal("z", shape=(len(values), 1))
        pm.Bernoulli("y", logit_p=ability + easiness, observed=values)
    rng = np.random.default_rng(0)
    draws = {"d": rng.normal(0, 0.05, (1, 50, 8)), "z": np.zeros((1, 50, len(values), 1))}
    own = az.from_dict({"posterior": draws, "observed_data": {"y": values}})
    both = {"own": own, "2PL": sample(pf.two_pl(values))}
    assert list(pf.compare_models(both, models={"own": model}).n_parameters) == [16, 8]
    with pytest.raises(ValueError, match=r"Pass its model in models=\{'own': model\}"):
        pf.compare_models(both)
    with pytest.raises(ValueError, match="fits of different responses"):
        pf.compare_models({"all": fits["2PL"], "complete": both["2PL"]})
    for wrong in (list(fits.values()), fits["2PL"], {"model": model}):
        with pytest.raises(TypeError, match=r"by name|'model' cannot be compared"):
            pf.compare_models(wrong)


def test_beyond_maximum_likelihood_the_medians_serve():
    fit = constructed_fit(true_model(12, 4, structure="correlated"), 60, n_draws=30, spread=0.02)[0]
    row = pf.compare_models({"four": fit}).iloc[0]
    assert (row.n_parameters, row.elpd_diff, row.dse) == (30, 0, 0)
    assert "below its maximum" in row.note
    assert row.log_likelihood == pytest.approx(row.elpd, abs=2)


def test_the_rows_of_a_regression_are_its_persons():
    x, y = np.arange(1.0, 7.0), [0, 1, 0, 1, 1, 0]
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("beta") * x - 0.5, observed=y)
    beta = np.linspace(-0.2, 0.2, 40)
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset({"beta": (("chain", "draw"), [beta])})})
    expected = stats.bernoulli.logpmf(y, stats.logistic.cdf(beta[:, None] * x - 0.5))
    np.testing.assert_allclose(
        pf.log_likelihood(fit, model=model).log_likelihood.response[0], expected
    )
    assert pf.compare_models({"x": fit}, models={"x": model}).n_parameters["x"] == 1
