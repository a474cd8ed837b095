"""Score tables and equating, against mirt and against sums over all response patterns."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.constructed_fits import as_fit, constructed_fit
from helpers.designs import design_from_table
from helpers.made_up import KINDS, known, made_up
from helpers.populations import FACTORS, ITEMS, case, survey
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.scoring.equate import fit_equivalents
from pymc_fiducial.scoring.score_table import fit_score_table
from pymc_fiducial.studies.truth import TrueModel

# mirt 1.46.1 on LSAT7: the 2PL's estimates, and fscores(method="EAPsum") at them.
SLOPES = [0.987546, 1.080837, 1.707476, 0.76499, 0.735673]
INTERCEPTS = [1.855856, 0.80797, 1.805205, 0.486, 1.854458]
EAP = [-1.86978, -1.43186, -0.94885, -0.4132, 0.15173, 0.72718]
SE = [0.6927, 0.68387, 0.69423, 0.7211, 0.75877, 0.80093]


def by_enumeration(fit, items, points):
    """The (sum, point) probabilities, added up pattern by pattern."""
    spec, draw = fit.design.spec, next(item_draws(fit, 1).each())
    chances, sums = category_probabilities(spec, draw, points), {}
    for row in itertools.product(*(np.flatnonzero(spec.possible[j]) for j in items)):
        sums[sum(row)] = sums.get(sum(row), 0) + chances[:, items, row].prod(axis=1)
    return np.array([sums[k] for k in sorted(sums)])


def describe(axis, masses):
    masses = masses / masses.sum(axis=1, keepdims=True)
    mean = masses @ axis
    limits = [np.interp([0.025, 0.975], row.cumsum() - row / 2, axis) for row in masses]
    return np.column_stack([mean, np.sqrt(masses @ axis**2 - mean**2), limits])


def test_the_table_agrees_with_mirt():
    design = design_from_table(list(itertools.product([0, 1], repeat=5)))
    draw = Parameters(np.c_[INTERCEPTS], np.c_[SLOPES], np.eye(1), np.zeros(0))
    fit = as_fit(design, draw.apply(lambda x: x[None]))
    table = pf.score_table(fit)
    assert table.index.tolist() == list(range(6))
    np.testing.assert_allclose(table[["mean", "sd"]].T, [EAP, SE], atol=2e-5)
    np.testing.assert_allclose(pf.score_table(fit, None, 50, 10), 10 * table + [50, 0, 50, 50])


@settings(max_examples=10, deadline=None)
@given(st.lists(st.sampled_from(KINDS), min_size=2, max_size=4), st.integers(0, 99))
def test_any_items_table_sums_over_their_patterns(kinds, seed):
    fit, axis = known([KINDS[0], *kinds], seed), np.linspace(-7, 7, 1401)
    items = list(range(1, len(kinds) + 1))
    masses = by_enumeration(fit, items, axis[:, None]) * stats.norm.pdf(axis)
    found = fit_score_table(fit, items, None, 0.95)[1][:, 0]
    np.testing.assert_allclose(found, describe(axis, masses), atol=3e-3)


def test_groups_have_their_own_tables_and_one_together():
    idata, axis = made_up(case("graded by dif")), np.linspace(-7, 7, 1401)
    fit, parts = read_fit(idata), []
    draw, labels = next(item_draws(fit, 1).each()), fit.design.spec.labels
    for g, group in enumerate(labels.groups):
        items = [labels.items.index(x) for x in ("q1", f"q3, {group}")]
        prior = stats.norm(draw.group_means[g], np.sqrt(draw.group_covariances[g, 0])).pdf(axis)
        parts.append(by_enumeration(fit, items, axis[:, None]) * prior)
        table = pf.score_table(idata, ["q1", "q3"], group=group)
        np.testing.assert_allclose(table, describe(axis, parts[-1]), atol=3e-3)
    table = pf.score_table(idata, iter(["q3", "q1"]))
    np.testing.assert_allclose(table, describe(axis, sum(parts)), atol=3e-3)
    assert table.index.tolist() == list(range(2, 9))  # The items are coded from 1 to 4.


def test_several_factors_are_integrated_over():
    idata, axis = made_up(case("correlated")), np.linspace(-6, 6, 161)
    fit, points = read_fit(idata), np.array(list(itertools.product(axis, axis)))
    prior = stats.multivariate_normal(cov=fit.draws.correlation[0, 0]).pdf(points)
    masses = (by_enumeration(fit, [0, 1, 2, 7], points) * prior).reshape(5, 161, 161)
    table = pf.score_table(idata, ["q1", "q2", "q3", "q8"])
    for factor, other in zip(FACTORS, (2, 1), strict=True):
        found = table.xs(factor, axis=1, level="factor")
        np.testing.assert_allclose(found, describe(axis, masses.sum(other)), atol=0.02)


def test_an_item_that_everyone_passed_adds_its_point():
    fit = made_up(pf.two_pl(survey()[0].assign(easy=1)), 3)
    expected = pf.score_table(fit, ITEMS).to_numpy()
    np.testing.assert_allclose(pf.score_table(fit), expected[[0, *range(9)]])
    found = pf.equate(fit, ITEMS[:4], [*ITEMS[:4], "easy"])["median"]
    np.testing.assert_allclose(found, [0, 2, 3, 4, 5])


@settings(max_examples=10, deadline=None)
@given(st.lists(st.sampled_from(KINDS), min_size=4, max_size=6), st.integers(0, 99))
def test_equivalents_are_expected_at_the_same_ability(kinds, seed):
    fit, forms = known(kinds, seed), ([0, 1, 2], list(range(2, len(kinds))))
    spec, draw = fit.design.spec, next(item_draws(fit, 1).each())

    def expected(ability, items, less=0):
        chances = category_probabilities(spec, draw, np.array([[ability]]))[0, items]
        return np.sum(chances * np.arange(chances.shape[1])) - less

    scores, found = fit_equivalents(fit, *forms, None, 0.95)
    floors = [expected(-200, items) for items in forms]
    assert found[[0, -1], 0].tolist() == [0, sum(kinds[j][1] - 1 for j in forms[1])]
    for score in scores[1:-1]:
        ability = optimize.brentq(expected, -200, 200, (forms[0], score))
        assert score > floors[0]
        assert found[score, 0] == pytest.approx(expected(ability, forms[1]), abs=5e-3)


def test_scores_below_chance_lie_on_a_line_to_zero():
    fit = known([KINDS[2]] * 20)
    floors = special.expit(fit.draws.guesses[0, 0]).reshape(2, 10).sum(axis=1)
    found = fit_equivalents(fit, range(10), range(10, 20), None, 0.95)[1]
    np.testing.assert_allclose(found[:3, 0], np.arange(3) * floors[1] / floors[0], atol=1e-6)


def test_a_form_equals_itself_and_groups_use_their_own_items():
    fit = made_up(case("graded by dif"), 50)
    same = pf.equate(fit, ITEMS[:3], ITEMS[2::-1])
    np.testing.assert_allclose(same.T, [range(3, 13)] * 3, atol=1e-9)
    chile, japan = (pf.equate(fit, ITEMS[:4], ITEMS[4:], group=x) for x in ("Chile", "Japan"))
    pd.testing.assert_frame_equal(chile, pf.equate(fit, ITEMS[:4], ITEMS[4:]))
    assert not np.allclose(chile, japan, atol=0.01)
    assert (japan.diff().iloc[1:] > 0).all(axis=None)
    assert (japan["lower"] < japan["upper"]).iloc[1:-1].all()


def test_forms_that_cannot_be_converted_are_refused():
    fit, two = made_up(case("by dif")), made_up(case("correlated"))
    for call, message in [
        (lambda: pf.score_table(fit, ["q1", "q9"]), "no item 'q9'"),
        (lambda: pf.score_table(fit, []), "No item given"),
        (lambda: pf.score_table(fit, sd=0), "positive"),
        (lambda: pf.score_table(fit, ["q3, Japan"]), "'Chile' has no parameters for item 'q3'"),
        (lambda: pf.score_table(two, group="Japan"), "without by="),
        (lambda: pf.equate(fit, ["q1"], ["Q2"]), "no item 'Q2'"),
        (lambda: pf.equate(two, *FACTORS.values()), "load on 'verbal' and 'spatial'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert len(pf.equate(two, ITEMS[4:6], ITEMS[6:])) == 3
    fit["posterior"]["slope"].values[:, :, -1] *= -1
    with pytest.raises(ValueError, match="reverse="):
        pf.equate(fit, ["q1"], ["q8"])


def test_a_linked_fit_gives_the_same_results_on_the_new_scale():
    table, persons, bank = survey()
    fit = made_up(pf.two_pl(table, by=persons["country"]), 50)
    for draws in fit["posterior"].data_vars.values():
        draws.values[:] = draws.values[:, :1] + 1e-3 * (draws.values - draws.values[:, :1])
    bank = pf.item_table(fit)[["intercept", "slope"]]
    bank = bank.assign(intercept=bank["intercept"] - 5 * bank["slope"], slope=bank["slope"] / 10)
    linked = pf.link(fit, bank, anchors=ITEMS)
    for call in pf.score_table, pf.score, lambda x: pf.score(x, items=ITEMS[2:], method="wle"):
        np.testing.assert_allclose(call(linked), 10 * call(fit) + [50, 0, 50, 50], atol=0.1)
    for call in pf.reliability, lambda x: pf.equate(x, ITEMS[:4], ITEMS[4:]):
        np.testing.assert_allclose(call(linked), call(fit), atol=0.01)


def test_sums_warn_of_a_miskeyed_item_only_if_they_count_it():
    truth = TrueModel(np.zeros(8), np.r_[-1.2, np.full(7, 1.2)])
    fit, table = constructed_fit(truth)
    wrong, *sound = table.columns
    with pytest.warns(UserWarning, match=f"item '{wrong}' against the other items"):
        pf.score_table(fit)
    with pytest.warns(UserWarning, match=f"item '{wrong}' against the other items"):
        pf.equate(fit, sound, [wrong, *sound[:4]])
    pf.score_table(fit, sound)
    pf.equate(fit, sound[:3], sound[3:])


def test_curves_in_codes_are_on_the_scale_of_the_score_table():
    table, persons, _ = survey(n_categories=4)
    fit = made_up(pf.graded(table, by=persons["country"], dif=["q3"]))
    for kind, offset in ("item", 1), ("expected-score", pf.score_table(fit).index[0]):
        plain, coded = (pf.curves(fit, kind, codes=codes) for codes in (False, True))
        xr.testing.assert_identical(coded, (plain + offset).assign_attrs(plain.attrs))
    short = pf.curves(fit, "expected-score", items=["q1", "q3"], group="Japan", codes=True)
    assert 2 < short["median"].min() < 3
    with pytest.raises(ValueError, match="codes= is for"):
        pf.curves(fit, "category", codes=True)
