"""Tables, orientation and rotation for each item family, from made-up draws."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.constructed_fits import as_fit
from helpers.designs import design_from_table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import pymc_fiducial as pf
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model import families
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.model.simulate import simulate_responses

HALVES = np.arange(8)[:, None] // 4 == np.arange(2)


def simulated(family, n_categories, free=None, seed=0, strength=1.5, **structure):
    """Return a design and its truth. A nominal item has one right answer, the most popular."""
    rng = np.random.default_rng(seed)
    table = np.tile(np.arange(600)[:, None] % n_categories, 8)
    design = design_from_table(table, free, family=family, **structure)
    spec = design.spec
    rows = spec.unpack(np.full(spec.size, 0.1)).rows
    slopes = strength * (HALVES if spec.n_factors > 1 else np.ones((8, 1)))
    rows = rows._replace(slopes=slopes, intercepts=rows.intercepts - np.arange(n_categories - 1))
    if family.nominal:
        right = 1.0 * (np.arange(n_categories) == rng.integers(n_categories, size=(8, 1)))
        right = right[:, 1:] - right[:, :1]
        rows = rows._replace(intercepts=right, category_slopes=right[..., None] * slopes[:, None])
        rows = rows._replace(slopes=rows.category_slopes[:, -1])
    truth = spec.unpack(np.zeros(spec.size)).with_rows(rows._replace(guesses=rows.guesses - 2))
    table = simulate_responses(design, truth, rng).reshape(600, 8)
    design = design_from_table(table, free, family=family, **structure)
    return design, spec.unpack(spec.pack(truth))


def around(design, truth, spread=0.03, n_draws=200):
    vector = design.spec.pack(truth)
    noise = np.random.default_rng(0).normal(0, spread, (n_draws, len(vector)))
    return design.spec.unpack(vector + noise)


def table_of(design, draws, **options):
    return pf.summary(as_fit(design, draws), **options)


def noted(table, text):
    return list(table.index[table["note"].str.contains(text)])


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([None, HALVES]))
def test_nominal_factors_point_to_the_right_answers(seed, free):
    design, truth = simulated(families.Nominal(), 4, free, seed)
    loads = design.spec.map.loads
    assert (design.spec.loadings(truth)[loads] > 0.5).all()
    assert (reference_loadings(design)[loads] > 0.2).all()


def test_mirrored_nominal_draws_are_turned_back_and_get_no_notes_on_keys():
    design, truth = simulated(families.Nominal(), 4)
    draws, signs = around(design, truth), np.resize([1.0, -1.0], (200, 1, 1))
    mirrored = draws.transform(signs, signs)
    pd.testing.assert_frame_equal(table := table_of(design, mirrored), table_of(design, draws))
    assert not noted(table, "key|toss-up|supported|bound")
    assert table.loc["slope[0, 3]", "median"] == pytest.approx(truth.slopes[0, 0], abs=0.02)
    assert not table_of(design, draws, metric="difficulty").index.str.startswith("diff").any()


@pytest.mark.parametrize(
    ("family", "n_categories"),
    [(families.Nominal(), 4), (families.Guessing(), 2), (families.PartialCredit(), 3)],
)
def test_rotation_keeps_every_probability_and_finds_the_factors(family, n_categories):
    design, truth = simulated(family, n_categories, np.ones((8, 2)))
    turn = np.array([[0.6, 0.8], [0.8, -0.6]])
    draws = around(design, truth.transform(turn, turn.T))
    abilities = np.random.default_rng(0).normal(size=(200, 600, 2))
    fit = as_fit(design, draws)
    fit["posterior"]["ability"] = xr.DataArray(
        abilities[None], dims=("chain", "draw", "person", "factor")
    )
    rotated = read_fit(pf.rotate(fit))
    after = rotated.draws.apply(lambda x: x[0, :3])
    np.testing.assert_allclose(
        category_probabilities(rotated.design.spec, after, after.abilities),
        category_probabilities(design.spec, draws.apply(lambda x: x[:3]), abilities[:3]),
    )
    sizes = np.sort(np.abs(rotated.design.spec.loadings(after)), axis=-1)
    assert sizes[..., 0].max() < 0.2 < 0.5 < sizes[..., 1].min()


def test_probit_items_have_loadings_and_a_bound_on_their_own_scale():
    design, truth = simulated(families.CumulativeProbit(), 3)
    medians = table_of(design, around(design, truth), metric="loadings")["median"]
    expected = {"loading[0]": 1.5, "communality[0]": 1.5**2 / 3.25**0.5, "threshold[0, 2]": 0.9}
    np.testing.assert_allclose(medians[list(expected)] * 3.25**0.5, [*expected.values()], atol=0.02)
    truth.slopes[2] = 7.0  # beyond half of 20 / 1.702
    assert "slope[2]" in noted(table_of(design, around(design, truth)), "max_slope")


def test_the_bound_on_a_nominal_item_is_between_any_two_categories():
    design, truth = simulated(families.Nominal(), 4)
    truth.category_slopes[1, :2, 0] = [-6, 6]
    marked = noted(table_of(design, around(design, truth)), "max_slope")
    assert len(marked) == 6 and all("[1, " in row for row in marked)


def test_an_item_whose_guessing_is_not_located_is_marked():
    design, truth = simulated(families.Guessing(), 2)
    draws = around(design, truth)
    draws.guesses[:, 3] = special.logit(np.random.default_rng(0).uniform(0, 0.6, 200))
    table = table_of(design, draws)
    assert noted(table, "guessing not located") == ["intercept[3]", "slope[3]", "guessing[3]"]
    assert table.loc["guessing[0]", "median"] == pytest.approx(special.expit(-1.9), abs=0.01)


def test_guessing_that_is_nowhere_located_leaves_the_shared_slope_unmarked():
    design, truth = simulated(families.Guessing(), 2, common_slope=True)
    draws = around(design, truth)
    draws.guesses[:] = special.logit(np.linspace(0.01, 0.6, 200))[:, None]
    marked = noted(table_of(design, draws), "guessing not located")
    assert len(marked) == 16 and "slope" not in marked


def test_rasch_type_models_have_difficulties_in_logits():
    design, truth = simulated(families.RatingScale(), 4, common_slope=True)
    truth = truth._replace(intercepts=np.arange(8)[:, None] / 4 + [1.0, 0.2, -1.2])
    medians = table_of(design, around(design, truth), metric="logits")["median"]
    expected = [*-np.arange(8) / 4, -1.0, -0.2, 1.2, 1.5]
    np.testing.assert_allclose(medians, expected, atol=0.02)
    assert list(medians.index[[0, 8, -1]]) == ["difficulty[0]", "step[1]", "ability_sd"]
    design, truth = simulated(families.PartialCredit(), 3)
    with pytest.raises(ValueError, match="needs logistic items with a common slope"):
        table_of(design, around(design, truth), metric="logits")


def test_factors_that_are_uncorrelated_in_every_group_do_not_rotate():
    table, free = np.eye(9), np.c_[np.ones(9), np.arange(9) < 6, np.arange(9) < 6]
    specs = [design_from_table(table, free, group=g).spec for g in (None, np.arange(9) % 2)]
    assert [max(map(len, symmetric_groups(spec))) for spec in specs] == [2, 1]


def test_each_factors_common_slope_can_be_reflected():
    design, _ = simulated(families.RatingScale(), 3, HALVES, common_slope=True)
    assert [list(group) for group in symmetric_groups(design.spec)] == [[0], [1]]


RATINGS = pd.DataFrame(np.random.default_rng(0).integers(1, 5, (80, 4)), columns=list("abcd"))


def test_a_rating_scale_bounds_an_item_that_is_constant_inside_it():
    design = read_model(pf.rating_scale(RATINGS.assign(a=2, b=4))).design
    assert list(design.unbounded) == [False, True, False, False]
    with pytest.raises(ValueError, match="cannot bound the rating scale's steps at 4 and 5"):
        pf.rating_scale(RATINGS.assign(a=5))


def test_unchosen_categories_are_named_and_keep_their_numbers(caplog):
    with pytest.warns(UserWarning, match="Nobody chose category 3"):
        model = pf.rating_scale(RATINGS.replace(3, 5), categories=range(1, 6))
    assert model.coords["step_threshold"] == ("2", "4", "5")
    group = np.arange(80) % 2
    table = RATINGS.mask((RATINGS == 4) & np.c_[group, group, 0 * group, 0 * group].astype(bool), 3)
    spec = read_model(pf.partial_credit(table, by=group, dif=["a"])).design.spec
    assert "category 4 on item 'a, 1'" in caplog.text
    assert "In group 1, nobody chose category 4 on item 'b'" in caplog.text
    assert spec.thresholds.sum(axis=1).tolist() == [3, 2, 3, 3, 3]
