"""Scores, information and pooling for every family, against each one's own probabilities."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.made_up import KINDS, known
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.scoring import pooling
from pymc_fiducial.scoring.curves import fit_curves
from pymc_fiducial.scoring.item_map import item_difficulties
from pymc_fiducial.scoring.score import fit_scores

MIXED = st.lists(st.sampled_from(KINDS), min_size=3, max_size=7)


def chances(fit, points):
    """(point, item, category) probabilities under the first draw."""
    return category_probabilities(fit.design.spec, next(item_draws(fit, 1).each()), points)


@settings(max_examples=12, deadline=None)
@given(MIXED, st.integers(0, 99))
def test_scores_follow_their_definitions(kinds, seed):
    fit, axis = known(kinds, seed), np.linspace(-9, 9, 3601)
    cells = fit.design.responses.select(np.arange(8))
    kept = (cells.person + cells.item) % 5 > 0
    cells = replace(cells, **{x: getattr(cells, x)[kept] for x in ("person", "item", "category")})
    eap, wle = (
        fit_scores(fit, replace(fit.design, responses=cells), 0.95, weighted=x)[:, 0]
        for x in (False, True)
    )
    p = chances(fit, axis[:, None]) + 1e-300
    first = np.gradient(p, axis, axis=0)
    information, bias = (
        np.sum(first * x / p, 2) for x in (first, np.gradient(first, axis, axis=0))
    )
    for person in range(8):
        own = cells.person == person
        logs = np.log(p[:, cells.item[own], cells.category[own]]).sum(axis=1)
        posterior = special.softmax(logs - axis**2 / 2)
        assert eap[person, 0] == pytest.approx(posterior @ axis, abs=1e-4)
        # Warm's equation: the likelihood's slope plus J / 2I is zero.
        total, skew = (x[:, cells.item[own]].sum(axis=1) for x in (information, bias))
        inner = abs(axis) < 4.5
        with np.errstate(invalid="ignore"):
            logs += integrate.cumulative_trapezoid(
                np.where(inner, skew / total / 2, 0), axis, initial=0
            )
        if abs(wle[person, 0]) < 4:
            top = np.flatnonzero(inner)[logs[inner].argmax()]
            assert wle[person, :2] == pytest.approx([axis[top], total[top] ** -0.5], abs=0.02)
        assert wle[person, 2] < wle[person, 0] < wle[person, 3]


def test_weighted_limits_are_jeffreys_and_no_answers_give_no_score():
    fit, axis = known([KINDS[3]] * 4), np.linspace(-25, 25, 5001)
    cells = fit.design.responses.select(np.arange(6))
    found = fit_scores(
        fit, replace(fit.design, responses=replace(cells, persons=range(7))), 0.9, weighted=True
    )[:, 0]
    p = chances(fit, axis[:, None])
    information = np.sum(np.gradient(p, axis, axis=0) ** 2 / p, axis=(1, 2))
    masses = p[:, cells.item, cells.category].reshape(-1, 6, 4).prod(axis=2).T * information**0.5
    limits = [np.interp([0.05, 0.95], (x.cumsum() - x / 2) / x.sum(), axis) for x in masses]
    np.testing.assert_allclose(found[:6, 2:], limits, atol=3e-3)
    np.testing.assert_array_equal(found[6], [np.nan, np.inf, -np.inf, np.inf])


@settings(max_examples=8, deadline=None)
@given(MIXED, st.integers(1, 2), st.integers(0, 99))
def test_information_is_fishers(kinds, n_factors, seed):
    fit = known(kinds, seed, free=np.ones((len(kinds), n_factors)))
    point, steps = 0.7 * np.eye(n_factors)[:1], 1e-5 * np.eye(n_factors)
    slopes = (chances(fit, point + steps) - chances(fit, point - steps)) / 2e-5
    parts = np.einsum("djc,ejc->jde", slopes, slopes / (chances(fit, point) + 1e-300))
    gains = 1 / np.linalg.inv(np.eye(n_factors) + np.stack([*parts, sum(parts)]))[:, 0, 0] - 1
    items, test, error = (
        fit_curves(fit, kind, list(range(len(kinds))), 0, [0.7], 0.95, False)["median"].values
        for kind in ("item-information", "test-information", "standard-error")
    )
    np.testing.assert_allclose(np.r_[items, test, error**-2][:, 0], [*gains, gains[-1]], 1e-5)


def test_pooling_keeps_each_categorys_share(monkeypatch):
    monkeypatch.setattr(pooling, "factor_p_values", lambda *_: np.array([0.1]))
    fit = replace(known(KINDS * 3, n_draws=40), kind="fiducial", max_slope=20.0)
    spec, nodes = fit.design.spec, stats.norm.ppf((np.arange(200) + 0.5) / 200)[:, None]
    plain, pooled = item_draws(fit, 40), pooling.pooled_draws(fit, 40)
    before, after = (category_probabilities(spec, x, nodes).mean(axis=1) for x in (plain, pooled))
    np.testing.assert_allclose(after, before, atol=0.012)
    assert np.mean(~spec.logit_rows(pooled)[1].any(axis=(1, 2))) == 0.1
    np.testing.assert_array_equal(pooled.slopes[:, 4::5], pooled.category_slopes[:, 4::5, 1])


def test_exact_slopes_of_any_family_are_left_alone(monkeypatch):
    monkeypatch.setattr(pooling, "factor_p_values", lambda *_: np.zeros(1))
    fit = known(KINDS * 2)
    fit = replace(fit, stored=fit.draws.apply(lambda x: x.repeat(5, axis=1)), max_slope=20.0)
    np.testing.assert_allclose(
        pooling.pooled_draws(fit, 5).rows.join(), item_draws(fit, 5).rows.join(), atol=1e-8
    )


def test_a_steps_difficulty_is_where_its_categories_cross():
    fit = known(KINDS)
    places = item_difficulties(fit.design.spec, item_draws(fit, 1), np.array([3]), 0)[0][0, 0]
    p = chances(fit, places[:, None])[:, 3]
    np.testing.assert_allclose(np.diag(p), np.diag(p, 1))
