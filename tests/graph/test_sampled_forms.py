"""Users' own models, through the step and the result functions."""

import numpy as np
import pymc as pm
import pytest
from helpers.exact_cases import TOLERANCE, share_error
from helpers.model_forms import FORMS, ITEM, ITEMS, PERSON, Form, J, N, Y, bambi_model

import pymc_fiducial as pf
from pymc_fiducial.factors.signs import binding_signs, sign_warning
from pymc_fiducial.graph.reader import read_model

QUIET = {"cores": 1, "chains": 2, "progressbar": False, "compute_convergence_checks": False}


def assert_same_law(first, second):
    """The quartiles of one fit's (chain, draw, item) values hold their shares in another's."""
    for j in range(first.shape[-1]):
        for probability in (0.25, 0.5, 0.75):
            quantile = np.quantile(first[..., j], probability)
            assert share_error(second[..., j], quantile, probability, 400, 400) < TOLERANCE


def test_a_textbook_model_has_the_builders_law_under_its_own_names():
    with FORMS["centred_hierarchy"].model() as model:
        own = pm.sample(step=pf.FiducialStep(), random_seed=1, **QUIET)
    built = pf.sample(pf.two_pl(Y, priors={"slope": pm.HalfNormal.dist()}), random_seed=2, **QUIET)
    draws = own.posterior
    assert_same_law(built.posterior["slope"].values, draws["a"].values)
    assert_same_law(built.posterior["intercept"].values, (-draws["a"] * draws["b"]).values)

    table = pf.summary(own, model=model, metric="difficulty")
    rows = [f"difficulty[{item}]" for item in ITEMS]
    np.testing.assert_allclose(table.loc[rows, "median"], draws["b"].median(("chain", "draw")))
    both = pf.compare(model, fiducial=own, methods=["fiducial", "wald-hessian"])
    wald = both["wald-hessian"]
    assert both["fiducial"]["estimate"].between(wald["lower"], wald["upper"]).all()


@pytest.mark.filterwarnings("ignore::FutureWarning:bambi")
def test_bambi_fits_a_rasch_model_with_the_step():
    model = bambi_model("y ~ 0 + item + (1|person)")
    fit = model.fit(step=pf.FiducialStep(model=model.backend.model), random_seed=1, **QUIET)
    built = pf.sample(pf.rasch(FORMS["bambi_rasch"].table), random_seed=2, **QUIET).posterior
    assert_same_law(built["intercept"].values, fit.posterior["item"].values)
    assert_same_law(
        built["slope"].values[..., None], fit.posterior["1|person_sigma"].values[..., None]
    )
    table = pf.summary(fit, model=model.backend.model)
    assert table.loc["slope", "median"] == pytest.approx(fit.posterior["1|person_sigma"].median())


def test_a_fit_remembers_which_variable_held_the_abilities():
    model = FORMS["rasch_with_equal_priors"].model()
    fit = pf.sample(model, ability="u", draws=200, random_seed=1, **QUIET)
    expected = 1.702 * fit.posterior["v"].median(("chain", "draw")).values.ravel()
    np.testing.assert_allclose(pf.summary(fit, model=model)["median"], expected)


def test_hyperparameters_cannot_be_taken_for_estimates():
    with FORMS["centred_hierarchy"].model():
        fit = pm.sample(draws=50, step=pf.FiducialStep(), cores=1, progressbar=False)
        predicted = pm.sample_posterior_predictive(fit, progressbar=False)
    stored = {name: bool(np.isfinite(x).all()) for name, x in fit.posterior.items()}
    assert {name for name in stored if stored[name]} == {"a", "b", "theta"}
    assert fit.posterior["sigma_a"].isnull().all()
    assert abs(predicted.posterior_predictive["y"].mean() - Y.mean()) < 0.05


def test_a_reading_goes_stale_with_its_data():
    model = FORMS["long_with_log_slopes"].model()
    reading = read_model(model)
    pm.set_data({"answer": Y[PERSON, ITEM].astype(float)}, model=model)
    assert not reading.stale()
    pm.set_data(
        {"person": PERSON[9:], "item": ITEM[9:], "answer": 1.0 - Y[PERSON, ITEM][9:]}, model
    )
    assert reading.stale()
    np.testing.assert_array_equal(
        read_model(model).design.responses.category, 1 - reading.design.responses.category[9:]
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sign_restriction_that_binds_is_named(sign):
    def design(responses):
        def build():
            a = sign * pm.HalfNormal("a", dims="question")
            eta = a * pm.Normal("theta", shape=(N, 1)) + pm.Normal("d", shape=J)
            pm.Bernoulli("y", logit_p=eta, observed=responses)

        return read_model(Form(build, Y).model()).design

    reversed_item = np.arange(J) == 2
    assert sign_warning(design(Y)) is None
    np.testing.assert_array_equal(binding_signs(design(Y ^ reversed_item)), reversed_item)
    assert repr(ITEMS[2]) in sign_warning(design(Y ^ reversed_item))


def test_the_description_says_what_was_read_and_ignored():
    assert read_model(FORMS["centred_hierarchy"].model()).description == (
        "Recognised a 2PL model (150 persons in `theta`, 6 items, 900 responses); the priors of "
        "`a`, `b` are ignored; the bounds on the slopes are kept; the hyperparameters (`mu_a`, "
        "`sigma_a`, `mu_b`, `sigma_b`) have no fiducial law and are stored as NaN."
    )
