"""The side-by-side table and its forest plot."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

from pymc_fiducial.builders import named as builders
from pymc_fiducial.ml.fit_ml import fit_ml
from pymc_fiducial.plots.comparison import plot_compare
from pymc_fiducial.step.sample import sample
from pymc_fiducial.studies.compare import compare
from pymc_fiducial.studies.methods import METHODS
from pymc_fiducial.studies.simulation import as_truth, simulate
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.summary import summary

TRUTH = TrueModel(np.linspace(-1, 1, 8), [1.2, -1.4, 1.0, 1.5, 1.1, 1.3, -0.9, 1.2])
QUICK = {"draws": 300, "chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}


@pytest.fixture(scope="module")
def responses():
    return simulate(TRUTH, 500, random_seed=0)


@pytest.fixture(scope="module")
def model(responses):
    return builders.two_pl(responses)


@pytest.fixture(scope="module")
def fit(model):
    return sample(model, **QUICK)


@pytest.fixture(scope="module")
def table(model):
    return compare(model, **QUICK)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_all_methods_agree_on_a_large_sample(table):
    assert tuple(table.columns.unique("method")) == METHODS
    wald = table["wald-hessian"]
    error = (wald.upper - wald.lower) / 3.92
    assert (wald.estimate[["slope[item2]", "slope[item7]"]] < 0).all()
    for method in METHODS:
        assert (abs(table[method].estimate - wald.estimate) < 0.5 * error).all()
        length = table[method].upper - table[method].lower
        np.testing.assert_allclose(length, 3.92 * error, rtol=0.25)


def test_given_fits_are_used(model, fit):
    ml = fit_ml(model, max_slope=1.0)
    options = {"metric": "loadings", "prob": 0.8}
    with model:
        table = compare(fiducial=fit, ml=ml, methods=["fiducial", "wald-hessian"], **options)
    np.testing.assert_array_equal(table["fiducial"].upper, summary(fit, **options).upper)
    np.testing.assert_array_equal(table["wald-hessian"].lower, ml.summary(**options).lower)
    assert "ran to a bound" in set(table["wald-hessian"].note)


def test_fits_of_something_else_are_refused(responses, model, fit):
    with pytest.raises(ValueError, match="belongs in fiducial="):
        compare(model, bayesian=fit)
    with pytest.raises(ValueError, match="its responses differ"):
        compare(builders.two_pl(responses[1:]), fiducial=fit)
    with pytest.raises(ValueError, match="its slopes differ"):
        compare(builders.rasch(responses), ml=fit_ml(model))


def test_a_fit_can_stand_for_the_truth(fit):
    truth = as_truth(fit)
    np.testing.assert_allclose(truth.design.spec.pack(truth.parameters), summary(fit)["median"])


def test_without_maximum_likelihood_the_rest_still_comes():
    truth = TrueModel(np.zeros(12), 1.5 * np.repeat(np.eye(4), 3, axis=0))
    responses = simulate(truth, 200, random_seed=0)
    model = builders.exploratory(responses, 4)
    with pytest.warns(UserWarning, match="no Wald intervals.*4-dimensional"):
        table = compare(model, methods=["fiducial", "wald-hessian"], **QUICK | {"draws": 20})
    assert list(table.columns.unique("method")) == ["fiducial"]
    with pytest.raises(ValueError, match="4-dimensional"):
        compare(model, methods="wald-hessian")


def test_a_users_regression():
    with pm.Model():
        logit = pm.Normal("constant", 0, 10) + pm.Normal("dose", 0, 10) * np.arange(-2.0, 3.0)
        pm.Binomial("y", 50, logit_p=logit, observed=[10, 22, 24, 37, 45])
        table = compare(**QUICK, target_accept=0.9, sweeps=5)
    estimates = table.xs("estimate", axis=1, level=1)
    assert sorted(table.index) == ["constant", "dose"]
    assert (np.ptp(estimates.to_numpy(), axis=1) < 0.05).all()
    plot_compare(table).viz["figure"].item().canvas.draw()


def test_fits_are_matched_by_label_and_by_whole_responses(responses, model, fit):
    expected = compare(model, fiducial=fit, methods="fiducial")
    backwards = fit.isel(item=slice(None, None, -1), person=slice(None, None, -1))
    for table in (
        compare(model, fiducial=backwards, methods="fiducial"),
        compare(
            builders.two_pl(responses.iloc[::-1, [2, 0, 1, *range(3, 8)]]),
            fiducial=fit,
            methods="fiducial",
        ),
    ):
        pd.testing.assert_frame_equal(table, expected)
    same_margins = responses.apply(np.random.default_rng(0).permutation)
    with pytest.raises(ValueError, match="responses differ"):
        compare(builders.two_pl(same_margins), fiducial=fit, methods="fiducial")


def test_the_named_ability_serves_the_bayesian_fit_too(responses):
    with pm.Model() as model:
        logit = pm.Normal("u", shape=(30, 1)) - pm.Normal("v", shape=8)
        pm.Bernoulli("y", logit_p=logit, observed=responses[:30].to_numpy())
    draws = np.random.default_rng(0).normal(size=(2, 50, 8))
    posterior = xr.Dataset({"v": (("chain", "draw", "item"), draws)})
    idata = xr.DataTree.from_dict({"posterior": posterior})
    table = compare(model, bayesian=idata, methods=["bayesian", "wald-hessian"], ability="u")
    np.testing.assert_allclose(table["bayesian"].estimate, -np.median(draws, axis=(0, 1)))


def test_the_plot_draws_every_interval(table):
    collection = plot_compare(table)
    panels = collection.viz["plot"].values.ravel()
    assert [axes.get_title() for axes in panels] == ["intercept", "slope"]
    for lines, method in zip(panels[1].collections, METHODS, strict=True):
        ends = np.array(lines.get_segments())[..., 0]
        np.testing.assert_allclose(ends, table[method][["lower", "upper"]][8:])


def test_the_plot_survives_runaways_gaps_and_awkward_names(table):
    names = ["$5 or $\\bad{", "é" * 80, "a[1]", *range(57)]
    table = table.iloc[np.arange(60) % 8 + 8].set_axis([f"slope[{name}]" for name in names])
    table.iloc[0, 8:12] = [20.0, -500.0, 540.0, "ran to a bound"]
    table.iloc[1, 9:11] = np.nan
    figure = plot_compare(table).viz["figure"].item()
    figure.canvas.draw()
    assert len(figure.axes) == 2
    assert figure.axes[0].get_xlim() == figure.axes[1].get_xlim()
    assert figure.axes[0].get_xlim()[1] < 15
    drawn = {line.get_marker() for line in figure.axes[0].lines if len(line.get_xdata())}
    assert {"<", ">", "x"} <= drawn
    assert figure.axes[0].get_yticklabels()[2].get_text() == "a[1]"


def test_the_plot_refuses_other_tables(table):
    for wrong in (table["fiducial"], table[:0]):
        with pytest.raises(ValueError, match="the table that compare returns"):
            plot_compare(wrong)
    with pytest.raises(ValueError, match="Pass part of the table"):
        plot_compare(pd.concat([table] * 40))
