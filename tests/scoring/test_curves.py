import numpy as np
import pytest
from helpers.constructed_fits import as_fit, constructed_fit, scattered, true_model
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from pymc_fiducial.fits.bands import bands
from pymc_fiducial.scoring.curves import KINDS, curves
from pymc_fiducial.studies.truth import TrueModel

ABILITY = np.linspace(-2, 2, 5)


def exact_curves(truth, kind, **options):
    fit, _ = constructed_fit(truth, 1000, n_draws=2, spread=0.0)
    return curves(fit, kind, ability=ABILITY, **options)["median"]


def probabilities(intercepts, logit):
    above = special.expit(np.r_[np.inf, intercepts, -np.inf] + logit)
    return -np.diff(above)


def fisher(truth, point, items):
    """The information matrix, from differences of the category probabilities."""
    total = 0.0
    for intercepts, slopes in zip(*(part[items] for part in truth.parameters[:2]), strict=True):
        low, middle, high = (
            probabilities(intercepts, slopes @ point + h) for h in (-1e-5, 0, 1e-5)
        )
        total += np.sum(((high - low) / 2e-5) ** 2 / middle) * np.outer(slopes, slopes)
    return total


def test_binary_curves_follow_their_formulas():
    truth = true_model(4)
    intercepts, slopes = truth.parameters[:2]
    p = special.expit(intercepts + slopes * ABILITY)
    information = slopes**2 * p * (1 - p)
    expected = [p, np.stack([1 - p, p], 1), information, [p.sum(0)], [information.sum(0)]]
    for kind, values in zip(KINDS, [*expected, [information.sum(0) ** -0.5]], strict=True):
        np.testing.assert_allclose(exact_curves(truth, kind), values)
    part = exact_curves(truth, "expected-score", items=["item3", "item1"])
    np.testing.assert_allclose(part[0], p[0] + p[2])


@pytest.mark.parametrize("structure", ["correlated", "bifactor"])
def test_information_is_the_gain_in_precision_with_other_factors_unknown(structure):
    truth = true_model(9, 3, 4, structure)
    correlation = truth.parameters.correlation
    test = exact_curves(truth, "test-information", factor="factor2")[0]
    item = exact_curves(truth, "item-information", factor="factor2", items="item4")[0]
    for found, items in ((test, slice(None)), (item, [3])):
        matrices = [fisher(truth, z * correlation[1], items) for z in ABILITY]
        variances = np.linalg.inv(np.linalg.inv(correlation) + matrices)[:, 1, 1]
        np.testing.assert_allclose(found, 1 / variances - 1, rtol=1e-6)


def test_items_run_along_their_own_or_the_general_factor():
    truth = true_model(6, 2, 3, "correlated")
    found = exact_curves(truth, "category")
    assert found["factor"].values.tolist() == ["factor1"] * 3 + ["factor2"] * 3
    intercepts, slopes = truth.parameters.intercepts[5], truth.parameters.slopes[5, 1]
    np.testing.assert_allclose(found[5].T, [probabilities(intercepts, slopes * z) for z in ABILITY])
    bifactor = exact_curves(true_model(9, 4, structure="bifactor"), "item")
    assert set(bifactor["factor"].values) == {"factor1"}


def test_an_unused_category_has_no_curve():
    found = exact_curves(TrueModel([[1, 0], [0.5, np.nan], [1, -1]], [1.0, 1.5, 1.2]), "category")
    assert found.isnull().any("ability").values.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_allclose(found.sum("category"), 1)


def test_simultaneous_band_holds_new_curves_whole():
    rng = np.random.default_rng(0)
    lines = special.expit(
        rng.normal(size=(24000, 1)) + rng.standard_cauchy((24000, 1)) * ABILITY / 9
    )
    _, lower, upper, wide_lower, wide_upper = bands(lines[:4000], 0.9)
    new = lines[4000:]
    error = 4 * np.sqrt(0.09 / 4000 + 0.09 / 20000)
    assert ((new >= wide_lower) & (new <= wide_upper)).all(1).mean() == pytest.approx(
        0.9, abs=error
    )
    np.testing.assert_allclose(((new >= lower) & (new <= upper)).mean(0), 0.9, atol=error)


@given(st.integers(1, 300), st.floats(0.5, 0.999), st.integers(0, 2))
def test_bands_nest_and_hold_their_share_despite_ties(n_draws, prob, digits):
    values = np.random.default_rng(n_draws).normal(size=(n_draws, 4)).round(digits)
    median, lower, upper, wide_lower, wide_upper = bands(values, prob)
    assert (np.diff([wide_lower, lower, median, upper, wide_upper], axis=0) >= 0).all()
    assert ((values >= wide_lower) & (values <= wide_upper)).all(axis=1).mean() >= prob


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "trace"}, "'item-information'"),
        ({"items": ["item1", "nope"]}, "no item 'nope'"),
        ({"items": []}, "No item given"),
        ({"factor": "verbal"}, "no factor 'verbal'"),
        ({"ability": [0, np.nan]}, "finite"),
        ({"prob": 95}, "prob"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        curves(constructed_fit(true_model(4))[0], **options)


def test_an_items_information_band_reaches_the_edge_of_the_joint_region():
    truth, rng = true_model(4), np.random.default_rng(0)
    design, draws = truth.draw(50, rng), scattered(truth, 1000, 0.0)
    # At an ability of 3 the information peaks at a slope of 0.8, which is 2.2 errors away.
    draws.intercepts[:] = 0.001 * rng.normal(size=draws.intercepts.shape)
    draws.slopes[:] = 1.24 + 0.2 * rng.normal(size=draws.slopes.shape)
    found = curves(as_fit(design, draws), "item-information", ability=[3.0])
    assert (found["upper"] > 0.999 * 0.8**2 * special.expit(2.4) * special.expit(-2.4)).all()
