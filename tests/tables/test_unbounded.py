"""Constant, empty and barely answered items, from the model to every result."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import optimize, special

import pymc_fiducial as pf
from tests.helpers.constructed_fits import true_model

N = 60
OPTIONS = {"draws": 100, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
METRICS = ["slope-intercept", "difficulty", "loadings"]
ODD = ["ones", "zeros", "empty", "two"]
LIMITS = ["lower", "upper"]


def with_odd_items(table, high=1):
    two = np.r_[0, high, np.full(len(table) - 2, np.nan)]
    odd = table.assign(ones=high, zeros=0, empty=np.nan, two=two)
    return odd[["ones", *table.columns[:2], "zeros", "empty", *table.columns[2:], "two"]]


PLAIN = pf.simulate(true_model(6), N, random_seed=0)
TABLE = with_odd_items(PLAIN)


@pytest.fixture(scope="module")
def fits():
    return [pf.sample(pf.two_pl(table), **OPTIONS) for table in (TABLE, PLAIN)]


@pytest.mark.parametrize("metric", METRICS)
def test_the_other_items_rows_are_as_without_them(fits, metric):
    table, plain = (pf.summary(fit, metric=metric) for fit in fits)
    pd.testing.assert_frame_equal(table.loc[plain.index], plain)
    added = table.drop(plain.index)
    assert len(added) == len(ODD) * len(plain) // 6
    assert added["median"].isna().all()
    assert (added["lower"] < added["upper"]).all()
    assert table.attrs == plain.attrs


def test_a_2pl_item_keeps_its_rows_with_open_limits(fits):
    table = pf.summary(fits[0])
    assert list(table.index[:10]) == [f"intercept[{item}]" for item in TABLE]
    # A free slope can only lower the limit of a binomial proportion.
    binomial = special.logit(0.025 ** (1 / N))
    assert binomial - 1 < table.loc["intercept[ones]", "lower"] < binomial + 0.2
    assert binomial - 1 < -table.loc["intercept[zeros]", "upper"] < binomial + 0.2
    assert (
        table.loc["intercept[ones]", "upper"] == -table.loc["intercept[zeros]", "lower"] == np.inf
    )
    endless = ["intercept[empty]", "intercept[two]", *(f"slope[{item}]" for item in ODD)]
    assert (table.loc[endless, LIMITS] == [-np.inf, np.inf]).all(axis=None)
    reasons = [table.loc[f"slope[{item}]", "note"].split(":")[0] for item in ODD]
    assert reasons == [
        "every response is 1",
        "every response is 0",
        "no responses",
        "too few responses",
    ]
    conservative = pf.summary(fits[0], conservative=True, random_seed=0, progressbar=False)
    assert conservative.loc["intercept[ones]"].equals(table.loc["intercept[ones]"])
    assert conservative.columns.name == "conservative"
    loadings = pf.summary(fits[0], metric="loadings")
    assert np.allclose(
        loadings.loc[["loading[ones]", "communality[ones]"], LIMITS], [[-1, 1], [0, 1]]
    )


def test_they_have_no_effect_on_scores_or_checks(fits):
    for call in (pf.score, pf.reliability):
        pd.testing.assert_frame_equal(*(call(fit, progressbar=False) for fit in fits))
    expected = pf.score(fits[1], PLAIN[:5])
    answered = TABLE[:5].assign(ones=0, zeros=1, empty=1)
    for new in (answered, answered.to_numpy(), PLAIN[:5]):
        pd.testing.assert_frame_equal(pf.score(fits[0], new), expected)
    pd.testing.assert_frame_equal(*(pf.plausible_values(fit, random_seed=0) for fit in fits))
    checks = [pf.check_fit(fit, replicates=100, random_seed=0, progressbar=False) for fit in fits]
    pd.testing.assert_frame_equal(checks[0].test, checks[1].test)


@pytest.mark.parametrize("build", [pf.two_pl, pf.rasch])
def test_a_constant_items_set_inverse_has_no_end(build):
    fit = pf.sample(build(TABLE), **OPTIONS)
    assert pf.set_inverse(fit, "item3").parameters[0] == "intercept[item3]"
    found = pf.set_inverse(fit, "zeros", random_seed=0)
    assert found.parameters[0] == "intercept[zeros]"
    assert not found.bounded
    assert (found.rays[:, 0] < 0).all()
    slack = found.normals @ found.vertices.T - found.offsets[:, None]
    assert np.allclose(slack.min(axis=0), 0, atol=1e-6)
    assert np.abs(found.offsets).max() < 25  # the logistic variates
    with pytest.raises(ValueError, match=r"cannot bound item 'empty' \(no responses\)"):
        pf.set_inverse(fit, "empty")


def test_figures_name_them(fits):
    wright_map = pf.plot_item_person_map(fits[0]).data
    assert list(wright_map["item"].values[-4:]) == ODD
    assert wright_map["note"].sel(item="zeros") == "every response is 0"
    assert pf.plot_item_person_map(fits[0], items=["ones"]).data["median"].isnull().all()
    assert list(pf.plot_loadings(fits[0], sort=False).data["item"].values) == list(TABLE)
    assert pf.curves(fits[0], items=list(TABLE)).identical(pf.curves(fits[1]))
    label = pf.plot_curves(fits[0], "expected-score").viz["figure"].item().get_supxlabel()
    assert label.endswith("ones, zeros, empty and two")
    plt.close("all")


def test_models_with_several_factors_leave_them_out():
    plain = pf.simulate(true_model(8, 2), 200, random_seed=0)
    table, first, second = with_odd_items(plain), list(plain)[:4], list(plain)[4:]
    factors = {"a": [*first, "ones", "empty"], "b": [*second, "ones", "zeros", "two"]}
    rows = pf.summary(pf.sample(pf.confirmatory(table, factors), **OPTIONS))
    assert rows.filter(like="slope[empty", axis=0).index.tolist() == ["slope[empty, a]"]
    assert 2 < rows.loc["intercept[ones]", "lower"] < 4.3
    fits = [pf.sample(pf.exploratory(y, 2), **OPTIONS) for y in (table, plain)]
    targets = [factors, {"a": first, "b": second}]
    rows, expected = (
        pf.summary(pf.rotate(fit, "target", target=target), metric="loadings")
        for fit, target in zip(fits, targets, strict=True)
    )
    pd.testing.assert_frame_equal(rows.loc[expected.index], expected)
    assert rows.loc["loading[zeros, b]", "upper"] >= 1


def test_the_loading_table_and_simulation_keep_them(fits):
    table = pf.loading_table(fits[0], sort=True)
    assert list(table.index[-4:]) == ODD
    assert table.loc["ones"].tolist() == ["?", "", "every response is 1"]
    new = pf.simulate(fits[0], 20, random_seed=0)
    assert list(new) == list(TABLE)
    assert (new[["ones", "zeros"]] == [1, 0]).all(axis=None)
    assert new[["empty", "two"]].isna().all(axis=None)
    assert np.array_equal(new[list(PLAIN)], pf.simulate(fits[1], 20, random_seed=0))


def test_pymc_and_arviz_work_on_the_stand_ins(tmp_path):
    with pf.two_pl(TABLE):
        fit = pm.sample(step=pf.FiducialStep(), **OPTIONS)
        predicted = pm.sample_posterior_predictive(fit, progressbar=False).posterior_predictive
    item = TABLE.columns[fit.constant_data["response_item"].values]
    assert (predicted["response"].values[..., item == "ones"] == 1).all()
    assert (predicted["response"].values[..., item == "zeros"] == 0).all()
    table = az.summary(fit, var_names=["intercept", "slope"], round_to="none")
    assert np.isfinite(table).all(axis=None)
    assert (table.loc[[f"intercept[{name}]" for name in ODD], "sd"] > 50).all()
    fit.to_netcdf(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        pf.summary(xr.load_datatree(tmp_path / "fit.nc")), pf.summary(fit)
    )


def test_maximum_likelihood_and_nuts_give_them_rows(fits):
    ml, plain = pf.fit_ml(pf.two_pl(TABLE)), pf.fit_ml(pf.two_pl(PLAIN))
    assert ml.log_likelihood == plain.log_likelihood
    # Any draws will do for a posterior's.
    bayesian = fits[0].copy()
    bayesian["sample_stats"] = xr.Dataset()
    bayesian["posterior"].attrs = {}
    table = pf.compare(pf.two_pl(TABLE), fiducial=fits[0], bayesian=bayesian, ml=ml)
    row = table.loc["intercept[ones]"]
    assert list(table.index) == list(pf.summary(fits[0]).index)
    assert row["wald-hessian", "note"] == "every response is 1: no finite estimate"
    assert row["bayesian", "note"] == "every response is 1: limits rest on the prior"
    assert row["bayesian", "estimate"] == fits[0].posterior["intercept"].sel(item="ones").median()
    assert row["fiducial", "upper"] == np.inf


def own_model(logits, table):
    """A model of long data, whose variables list all the table's items."""
    person, item = np.nonzero(table.notna().to_numpy())
    with pm.Model(coords={"item": list(table), "person": table.index}) as model:
        theta = pm.Normal("theta", dims="person")[person]
        pm.Bernoulli("y", logit_p=logits(theta, item), observed=table.to_numpy()[person, item])
    return model


def positive_slopes(theta, item):
    a = pt.exp(pm.Normal("log_a", dims="item")[item])
    return a * (theta - pm.Normal("b", dims="item")[item])


def bounded_difficulties(theta, item):
    a, b = pm.HalfNormal("a", dims="item"), pm.Uniform("b", -6, 6, dims="item")
    return a[item] * (theta - b[item])


def sum_to_zero(theta, item):
    return theta + pm.Normal("mean") - pm.ZeroSumNormal("b", dims="item")[item]


def hierarchical(theta, item):
    b = pm.Normal("b", pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5), dims="item")
    return pm.HalfNormal("a") * theta - b[item]


@pytest.mark.parametrize(
    "logits", [positive_slopes, bounded_difficulties, sum_to_zero, hierarchical]
)
def test_own_models_leave_the_other_items_alone(logits):
    # Two responses do bound an item that has no slope of its own.
    models = [own_model(logits, table) for table in (TABLE.drop(columns="two"), PLAIN)]
    fit, plain = (pf.sample(model, ability="theta", **OPTIONS) for model in models)
    table = pf.summary(fit, model=models[0], metric="difficulty")
    expected = pf.summary(plain, model=models[1], metric="difficulty")
    assert np.allclose(table.loc[expected.index, LIMITS], expected[LIMITS])
    assert all(np.isfinite(values).all() for values in fit.posterior.values() if values.ndim > 2)
    edge = 6 if logits is bounded_difficulties else np.inf
    assert table.loc["difficulty[empty]", LIMITS].tolist() == [-edge, edge]
    assert table.loc["difficulty[ones]", "lower"] == -edge
    assert -6 < table.loc["difficulty[ones]", "upper"] < -1


def test_the_limit_of_a_rasch_item_is_where_its_responses_become_unlikely():
    model = own_model(lambda theta, item: theta + pm.Flat("d", dims="item")[item], TABLE)
    fit = pf.sample(model, ability="theta", store_abilities=True, **OPTIONS)
    theta = fit.posterior["theta"].values

    def chance(intercept):
        return special.expit(intercept + theta).prod(axis=-1).mean()

    exact = optimize.brentq(lambda intercept: chance(intercept) - 0.025, 0, 10)
    assert pf.summary(fit, model=model).loc["intercept[ones]", "lower"] == pytest.approx(
        exact, abs=0.2
    )


def test_a_constant_graded_item_has_a_limit_for_every_threshold():
    table = with_odd_items(pf.simulate(true_model(5, n_categories=4), 150, random_seed=0), high=2)
    fit = pf.sample(pf.graded(table), **OPTIONS)
    rows = pf.summary(fit).loc[[f"intercept[ones, {k}]" for k in (1, 2, 3)]]
    assert (rows["lower"] > 2).tolist() == np.isinf(rows["upper"]).tolist() == [True, True, False]
    assert rows["upper"].iloc[2] < -2
    assert (fit.posterior["intercept"].diff("threshold") < 0).all()


def test_the_polytope_sampler_leaves_them_out():
    options = OPTIONS | {"method": "polytope", "draws": 20, "chains": 1, "sweeps": 1}
    table, plain = (pf.summary(pf.sample(pf.two_pl(y), **options)) for y in (TABLE, PLAIN))
    pd.testing.assert_frame_equal(table.loc[plain.index], plain)
    assert 1 < table.loc["intercept[ones]", "lower"] < 4


def test_a_study_counts_their_limits():
    truth = pf.TrueModel([9.0, -1.0, 0.0, 0.5, 1.0], 1.0)
    study = pf.coverage_study(
        truth,
        30,
        n_datasets=3,
        methods=["fiducial", "wald-hessian"],
        draws=100,
        random_seed=0,
        progressbar=False,
    )
    rows = study.xs("intercept[item1]", level="parameter").loc[30]
    assert not study.attrs["refusals"]
    assert rows.loc["fiducial", ["coverage", "median_length"]].tolist() == [1, np.inf]
    assert rows["no_interval"].tolist() == [0, 3]
    assert (rows["note"] == "unbounded item (3)").all()


def test_a_study_of_rotations_passes_over_them():
    truth = pf.TrueModel([0, 12, -1, 0.5, 1, 0, 0, 0.2], 2 * np.eye(2).repeat(4, axis=0), free=True)
    options = {"methods": "fiducial", "draws": 40, "cores": 1, "random_seed": 0}
    study = pf.coverage_study(truth, 80, 1, metric=["quartimin", "target"], **options)
    absent = study.xs((80, "fiducial")).query("no_interval > 0")
    assert len(absent) == 4
    assert absent.index.str.contains("item2").all()
    assert absent["note"].str.contains("unbounded item").all()
