"""Tables from made-up draws, whose right values and notes are known."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.constructed_fits import constructed_fit, true_model
from helpers.designs import changed, design_from_table, regression_design
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import METRICS, metric_values
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.spec import Labels
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.loading_table import loading_grid
from pymc_fiducial.tables.notes import limit_notes
from pymc_fiducial.tables.summary import summarize, summary

SHAPE = (2, 2000)
MODELS = {
    "2PL": true_model(4),
    "graded": true_model(4, n_categories=4),
    "Rasch": TrueModel([0.5, 0.0, -1.0], 1.3),
    "bifactor": true_model(9, 4, structure="bifactor"),
    "correlated": true_model(6, 2, structure="correlated"),
    "exploratory": true_model(8, 2),
}


def made_up_fit(truth, spread=0.03, **changes):
    rng = np.random.default_rng(0)
    design = changed(truth.draw(300, rng), **changes)
    centre = design.spec.pack(truth.parameters)
    draws = design.spec.unpack(rng.normal(centre, spread, (*SHAPE, len(centre))))
    return Fit(design, draws, "fiducial", False, 20.0)


def values(truth, metric):
    return dict(zip(*metric_values(truth.design.spec, truth.parameters, metric), strict=True))


def noted(fit, text, **options):
    table = summarize(fit, **options)
    return table.index[table["note"].str.contains(text)].tolist()


@pytest.mark.parametrize("metric", sorted(METRICS.keys() - {"logits"}))
@pytest.mark.parametrize("name", MODELS)
def test_sound_fits_give_their_values_without_notes(name, metric):
    table = summarize(made_up_fit(MODELS[name]), metric)
    expected = values(MODELS[name], metric)
    assert list(table) == ["median", "lower", "upper", "ess_bulk", "ess_tail", "r_hat", "note"]
    assert table.index.tolist() == list(expected)
    assert table.index.is_unique
    np.testing.assert_allclose(table["median"], list(expected.values()), atol=0.01)
    assert (table["note"] == "").all()


@given(prob=st.floats(0.01, 0.999))
def test_limits_are_quantiles(prob):
    fit = made_up_fit(MODELS["2PL"])
    row = summarize(fit, prob=prob).loc["slope[item2]", ["lower", "upper"]]
    expected = np.quantile(fit.draws.slopes[..., 1, 0], [(1 - prob) / 2, (1 + prob) / 2])
    np.testing.assert_allclose(row.to_numpy(float), expected)


def test_one_factor_metrics_follow_their_definitions():
    truth = TrueModel([1.0, 0.5], [1.702, -2.0])
    assert values(truth, "difficulty")["difficulty[item2]"] == pytest.approx(0.25)
    standardized = values(truth, "loadings")
    assert standardized["loading[item1]"] == pytest.approx(np.sqrt(0.5))
    assert standardized["communality[item1]"] == pytest.approx(0.5)
    assert standardized["threshold[item1]"] == pytest.approx(-1 / 1.702 / np.sqrt(2))


def test_an_item_on_two_correlated_factors_uses_the_variance_of_its_logit():
    truth = TrueModel([-3.0, 0, 0], [[1, 1], [1, 0], [0, 1]], correlation=[[1, 0.5], [0.5, 1]])
    assert values(truth, "difficulty")["difficulty[item1]"] == pytest.approx(np.sqrt(3))
    assert values(truth, "loadings")["communality[item1]"] == pytest.approx(3 / (3 + 1.702**2))
    assert values(truth, "loadings")["correlation[factor1, factor2]"] == 0.5


def test_bifactor_indices_follow_their_definitions():
    loadings = np.column_stack([np.full(6, 0.6), np.kron(np.eye(2), np.full((3, 1), 0.4))])
    indices = values(TrueModel(np.zeros(6), 1.702 * loadings / np.sqrt(0.48)), "loadings")
    assert indices["explained_common_variance"] == pytest.approx(0.36 / 0.52)
    covariance = loadings @ loadings.T + 0.48 * np.eye(6)
    assert indices["omega_hierarchical"] == pytest.approx(3.6**2 / covariance.sum())
    assert "omega_hierarchical" not in values(MODELS["exploratory"], "loadings")


def test_a_reversed_item_is_said_to_lower_omega():
    fit = made_up_fit(MODELS["bifactor"])
    fit.draws.slopes[..., 0, :] *= -1
    assert noted(fit, "load negatively", metric="loadings") == ["omega_hierarchical"]


def test_rasch_has_one_slope_and_fixed_slopes_have_no_row():
    assert list(values(MODELS["Rasch"], "slope-intercept"))[3:] == ["slope"]
    assert list(values(MODELS["Rasch"], "loadings"))[:2] == ["loading", "communality"]
    fixed = TrueModel([0.5, -1.0], [1.0, 1.0], free=False)
    table = summarize(made_up_fit(fixed), "difficulty")
    assert table.index.tolist() == ["difficulty[item1]", "difficulty[item2]"]
    assert (table["note"] == "").all()


def test_an_unused_category_is_reported_and_shifts_no_label():
    labels = Labels(("a", "b", "c"), ("F1",), (1, 2, 3, 4))
    design = changed(design_from_table([[0, 0, 0], [1, 1, 1], [2, 3, 2], [3, 3, 3]]), labels=labels)
    draws = design.spec.unpack(np.random.default_rng(0).normal(1, 0.05, (*SHAPE, 11)))
    fit = Fit(design, draws, "fiducial", False, 20.0)
    assert noted(fit, "nobody chose category 3$") == ["intercept[b, 2]", "intercept[b, 4]"]


def test_a_regression_has_coefficients_only():
    support = Bounds(coefficients=np.array([[-np.inf, np.inf], [0, np.inf]]))
    design = regression_design([0, 1], np.eye(2), ("Intercept", "beta[dose]"), bounds=support)
    draws = design.spec.unpack(np.abs(np.random.default_rng(0).normal(size=(*SHAPE, 2))))
    fit = Fit(design, draws, "fiducial", False, 20.0)
    assert summarize(fit).index.tolist() == ["Intercept", "beta[dose]"]
    assert noted(fit, "sign restriction binds") == ["beta[dose]"]
    with pytest.raises(ValueError, match="regression has no 'loadings'"):
        summarize(fit, "loadings")


def test_the_bound_is_noted_when_it_cuts_off_a_fifth_of_a_tail():
    fit = made_up_fit(MODELS["2PL"])
    fit.draws.slopes[:, :12, 0] = 15  # 0.6% of the draws
    fit.draws.slopes[:, :8, 1] = 15
    assert noted(fit, "rest on the bound") == ["intercept[item1]", "slope[item1]"]
    assert noted(fit, "rest on the bound", prob=0.9) == []
    assert noted(replace(fit, kind="bayesian", max_slope=None), "bound") == []


def test_the_polytope_samplers_box_bounds_intercepts_too():
    fit = made_up_fit(MODELS["2PL"])
    fit.draws.intercepts[:, :100, 2] = -19
    assert noted(fit, "bound") == []
    assert noted(replace(fit, polytope=True), "bound") == ["intercept[item3]", "slope[item3]"]


def test_a_difficulty_is_noted_when_its_slope_may_be_zero():
    fit = made_up_fit(TrueModel([1, 1, 1, 1, 1], [1.5, 1.5, 1.5, -1.5, 0.02]))
    assert noted(fit, "covers zero", metric="difficulty") == ["difficulty[item5]"]


def test_a_sign_restriction_is_noted_only_where_it_binds():
    positive = Bounds(slopes=np.broadcast_to([0, np.inf], (4, 1, 2)))
    fit = made_up_fit(MODELS["2PL"], bounds=positive)
    for item, cut_off in enumerate([0.3, 0.02, 0.0005]):
        distance = -special.ndtri(cut_off)
        law = stats.truncnorm(-distance, np.inf, 0.3 * distance, 0.3)
        fit.draws.slopes[..., item, 0] = law.rvs(SHAPE, random_state=item)
    assert noted(fit, "sign restriction")[2:] == ["slope[item1]", "slope[item2]"]
    assert loading_grid(fit, 0.95, sort=False).doubtful[:, 0].tolist() == [True, True, False, False]


def test_unidentified_items_are_noted():
    slopes = np.column_stack([np.ones(6), [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]])
    rows = noted(made_up_fit(TrueModel(np.zeros(6), slopes)), "not identified")
    assert {"slope[item5, factor3]", "slope[item6, factor3]"} <= set(rows)


def without_associations(fit, items):
    """Give some items every pattern of responses equally often, whatever the others are."""
    responses = fit.design.responses
    table = responses.category.reshape(-1, fit.design.n_items)[:40].repeat(8, axis=0)
    table[:, items] = np.arange(320)[:, None] >> np.arange(3) & 1
    return replace(fit, design=replace(fit.design, responses=design_from_table(table).responses))


def test_a_specific_factor_that_the_responses_do_not_show_is_noted_alone():
    fit = without_associations(made_up_fit(MODELS["bifactor"]), [6, 7, 8])
    # One item stands out in every draw, which says nothing about what the items share.
    fit.draws.slopes[..., 6:, 3] = np.random.default_rng(0).normal([2, 0, 0], 0.2, (*SHAPE, 3))
    expected = [f"slope[item{j}, factor4]" for j in (7, 8, 9)]
    assert noted(fit, "factor4 not supported by the data") == expected


def test_a_common_slope_that_may_be_zero_is_noted():
    fit = without_associations(made_up_fit(MODELS["Rasch"]), [0, 1, 2])
    fit.draws.slopes[:] = np.abs(np.random.default_rng(0).normal(0, 0.2, (*SHAPE, 1, 1)))
    assert noted(fit, "factor not supported by the data") == ["slope"]


def test_conservative_limits_that_are_infinite_or_missing_say_why():
    notes = limit_notes(
        ["", "low ESS", ""], np.array([0, 0, np.nan]), np.array([1, np.inf, np.nan])
    )
    assert notes[:2] == ["", "low ESS; often unbounded on a polytope"]
    assert notes[2].startswith("no conservative limits")


def test_poor_mixing_is_noted():
    fit = made_up_fit(MODELS["2PL"])
    fit.draws.intercepts[0, :, 0] += 0.1
    fit.draws.intercepts[:, :, 1] = fit.draws.intercepts[:, :80, 1].repeat(25, axis=1)
    assert noted(fit, "R-hat") == ["intercept[item1]"]
    assert noted(fit, "low ESS") == ["intercept[item2]"]


def test_a_bayesian_fit_is_labelled_and_aligned():
    idata, _ = constructed_fit(MODELS["2PL"])
    fiducial = summary(idata)
    idata["posterior"]["slope"].values[:, ::2] *= -1
    bayesian = summary(idata.drop_nodes("sample_stats"))
    assert str(fiducial).startswith("fiducial")
    assert str(bayesian).startswith("Bayesian")
    assert bayesian.attrs == {"kind": "bayesian", "prob": 0.95}
    np.testing.assert_allclose(bayesian["lower"], fiducial["lower"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "irt"}, "Unknown metric 'irt'"),
        ({"prob": 95}, "got 95"),
        ({"prob": float("nan")}, "got nan"),
        ({"prob": "0.9"}, "got '0.9'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        summary(constructed_fit(MODELS["2PL"])[0], **options)
