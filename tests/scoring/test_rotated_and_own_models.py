"""Scores, curves and fit checks of rotated fits and of models that users wrote."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers.constructed_fits import as_fit, as_table, constructed_fit, scattered, true_model

from pymc_fiducial.checks.check_fit import check_fit
from pymc_fiducial.scoring.curves import curves
from pymc_fiducial.scoring.reliability import reliability
from pymc_fiducial.scoring.score import plausible_values, score
from pymc_fiducial.tables.rotate import rotate


def posterior(**variables):
    groups = {name: (("chain", "draw", "item"), values[None]) for name, values in variables.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(groups)})


def test_an_oblique_rotation_changes_no_predicted_logit():
    fit, table = constructed_fit(true_model(15, 5), 300, n_draws=8, spread=0.0)
    rotated = rotate(fit, "quartimin")
    correlation = rotated.posterior["correlation"].values[0, 0]
    assert np.abs(correlation - np.eye(5)).max() > 0.2
    upright = rotate(fit, "varimax")
    logits = [
        score(tree, table[:20])["mean"].to_numpy() @ tree.posterior["slope"].values[0, 0].T
        for tree in (upright, rotated)
    ]
    np.testing.assert_allclose(*logits, atol=0.02)
    assert np.bincount(curves(rotated)["factor"].to_index().factorize()[0]).tolist() == [3] * 5
    assert np.mean(check_fit(rotated, replicates=100).pairs["z"] ** 2) < 1.8


def test_a_users_model_gives_what_the_builders_does():
    truth = true_model(5)
    design, draws = truth.draw(200, np.random.default_rng(0)), scattered(truth, 20, 0.1)
    built, table = as_fit(design, draws), as_table(design)
    with pm.Model(coords={"item": table.columns}) as model:
        ability = pm.Normal("theta", shape=200)
        a, b = pm.LogNormal("a", dims="item"), pm.Normal("b", dims="item")
        pm.Bernoulli("y", logit_p=a * (ability[:, None] - b), observed=table.to_numpy(int))
    slopes = draws.slopes[..., 0]
    own = posterior(a=slopes, b=-draws.intercepts[..., 0] / slopes)
    del built["sample_stats"]  # which makes it Bayesian, as the other is
    new = table.iloc[:5, ::-1]
    np.testing.assert_allclose(score(own, new, model=model), score(built, new))
    np.testing.assert_allclose(reliability(own, model=model), reliability(built))
    np.testing.assert_allclose(curves(own, model=model)["lower"], curves(built)["lower"])
    check = check_fit(own, model=model, replicates=100)
    np.testing.assert_allclose(check.pairs["z"], check_fit(built, replicates=100).pairs["z"])
    assert repr(check).startswith("Bayesian")


@pytest.mark.parametrize("function", [score, plausible_values, reliability, curves, check_fit])
def test_a_regression_is_refused(function):
    rng = np.random.default_rng(0)
    with pm.Model(coords={"item": ["dose", "age"]}) as model:
        logits = rng.normal(size=(50, 2)) @ pm.Normal("beta", dims="item")
        pm.Bernoulli("y", logit_p=logits, observed=rng.integers(2, size=50))
    with pytest.raises(ValueError, match="logistic regression"):
        function(posterior(beta=np.zeros((4, 2))), model=model)
