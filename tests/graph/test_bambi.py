"""Bambi centres a regression's predictors, and the user's intercept must still be reported."""

import gc

import bambi
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, special

import pymc_fiducial as pf
from pymc_fiducial.graph.bambi import inner_model
from pymc_fiducial.graph.reader import read_model

pytestmark = pytest.mark.filterwarnings("ignore::Warning:bambi", "ignore::Warning:formulae")
QUICK = {"draws": 400, "chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": _rng.normal(5, 1, 400), "g": _rng.choice(["a", "b"], 400)})
X = np.column_stack([np.ones(400), FRAME["x"], FRAME["g"] == "b"])
FRAME["y"] = _rng.binomial(1, special.expit(X @ [3.5, -0.6, 0.5]))
ESTIMATES = optimize.root(lambda b: X.T @ (FRAME["y"] - special.expit(X @ b)), np.zeros(3)).x


def built(**options):
    model = bambi.Model("y ~ x + g", FRAME, family="bernoulli", **options)
    model.build()
    return model


@pytest.mark.parametrize("centred", [True, False])
def test_maximum_likelihood_gives_the_user_s_intercept(centred):
    model = built(center_predictors=centred)
    table = pf.fit_ml(model.backend.model).summary()
    assert list(table.index) == ["Intercept", "x", "g[b]"]
    np.testing.assert_allclose(table["estimate"], ESTIMATES, atol=1e-4)


@pytest.mark.slow
def test_so_does_every_way_of_sampling():
    model = built()
    inner = model.backend.model
    by_bambi = model.fit(step=pf.FiducialStep(model=inner), tune=10, **QUICK)
    table = pf.summary(pf.sample(inner, **QUICK), model=inner)
    pd.testing.assert_frame_equal(pf.summary(by_bambi, model=model).iloc[:, :3], table.iloc[:, :3])
    assert table.loc["Intercept", "median"] == pytest.approx(
        by_bambi.posterior["Intercept"].median()
    )
    compared = pf.compare(inner, fiducial=by_bambi, **QUICK).loc["Intercept"]
    # The standard error is 0.6, and the intercept at the means is 0.8.
    assert (abs(compared.xs("estimate", level=1) - ESTIMATES[0]) < 0.4).all()


def test_a_bambi_model_that_was_passed_need_not_stay_alive():
    inner = inner_model(built())
    gc.collect()
    for model in (inner, pf.without_item_priors(inner)):
        table = pf.fit_ml(model).summary()
        assert table.loc["Intercept", "estimate"] == pytest.approx(ESTIMATES[0], abs=1e-4)


def test_without_the_bambi_model_the_row_says_what_it_is():
    inner = built().backend.model
    gc.collect()
    reading = read_model(inner)
    assert reading.design.spec.labels.predictors[0] == "Intercept at the predictors' means"
    draws = {name: (("chain", "draw"), [[1.0]]) for name in ("Intercept", "x", "g")}
    with pytest.raises(ValueError, match="kept in a variable"):
        reading.read(xr.Dataset(draws, attrs={"modeling_interface": "bambi"}))
