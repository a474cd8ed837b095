"""The parameter map, and the features that a specification declares."""

from dataclasses import fields, replace

import numpy as np
import pytest
from helpers.designs import design_from_table
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.model.families import Guessing, Nominal, PartialCredit, RatingScale
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Rows
from pymc_fiducial.model.population import Population
from pymc_fiducial.model.spec import Feature, ModelSpec
from pymc_fiducial.samplers.plan import Plan

TABLE = np.random.default_rng(0).integers(2, size=(30, 4))


@given(st.integers(0, 10**6))
def test_rows_keep_fixed_values_and_ties_under_any_selection(seed):
    rng = np.random.default_rng(seed)
    intercepts, slopes = rng.normal(size=(2, 6, 2))
    free_intercepts, free, tied = rng.random((3, 6, 2)) < 0.6
    tied &= free
    rows = ParameterMap.from_patterns(
        Rows.of(intercepts, slopes), Rows.of(free_intercepts, free), Rows.of(free & False, tied)
    )
    assert rows.size == free_intercepts.sum() + (free & ~tied).sum() + tied.any(axis=0).sum()
    vector = rng.normal(size=rows.size)
    found = rows.rows(vector)
    np.testing.assert_array_equal(rows.parameters(found), vector)
    np.testing.assert_array_equal(found[0][~free_intercepts], intercepts[~free_intercepts])
    np.testing.assert_array_equal(found[1][~free], slopes[~free])
    assert len(set(found[1][tied])) == tied.any(axis=0).sum()

    items = rng.permutation(6)[:3]
    some, kept = rows.select(items), found.select(items)
    np.testing.assert_array_equal(some.rows(some.parameters(kept)).join(), kept.join())
    np.testing.assert_array_equal(some.tied, tied[items])


@pytest.mark.parametrize("feature", [Feature.TIES, Feature.FIXED_INTERCEPTS])
def test_what_a_sampler_does_not_list_is_refused(feature):
    design, first_two = design_from_table(TABLE), np.arange(4)[:, None] < 2
    fixed, tied = (first_two & (feature is x) for x in (Feature.FIXED_INTERCEPTS, Feature.TIES))
    zeros = np.zeros((4, 1))
    rows = ParameterMap.from_patterns(
        Rows.of(zeros, zeros), Rows.of(~fixed, zeros == 0), Rows.of(zeros > 0, tied)
    )
    with pytest.raises(ValueError, match=f"does not cover {feature}"):
        Plan(replace(design, spec=replace(design.spec, map=rows)), "polytope", 20.0, None)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.booleans(), st.booleans())
def test_packing_inverts_unpacking_for_any_population(n_factors, n_groups, n_covariates, lkj, bank):
    rng = np.random.default_rng(0)
    spec = design_from_table(
        TABLE,
        np.ones((4, n_factors)),
        group=np.arange(30) % n_groups,
        covariates=rng.normal(size=(30, n_covariates)) if n_covariates else None,
        reference=n_groups - 1,
        lkj_eta=1.0 if lkj else None,
        fixed_intercepts=np.array([[0.5], [np.nan], [np.nan], [np.nan]]) if bank else None,
    ).spec
    vectors = rng.uniform(0.1, 0.4, (2, 3, spec.size))
    np.testing.assert_allclose(spec.pack(spec.unpack(vectors)), vectors)


def test_every_part_of_a_specification_has_its_features():
    """A new field needs a `Feature`, or samplers that ignore it would draw from another law."""
    assert {
        field.name for kind in (ModelSpec, ParameterMap, Population) for field in fields(kind)
    } == {
        *("families", "possible", "map", "population", "labels", "bounds", "contrasts"),
        *("weights", "fixed", "shared", "random"),
        *("n_factors", "correlated", "lkj_eta"),
        *("n_groups", "reference", "full_covariance", "n_covariates"),
    }


def test_every_family_has_its_own_logits_and_keeps_a_skipped_categorys_credit():
    table = np.array([[0, 0, 0, 0, 0], [1, 1, 1, 1, 1], [0, 3, 2, 2, 2], [1, 3, 2, 3, 1]] * 5)
    families = [Guessing(), PartialCredit(), Nominal(), RatingScale(), RatingScale()]
    spec = design_from_table(table, family=families).spec
    assert spec.size == 3 + 3 + 4 + (2 + 2 + 2)
    vector = np.random.default_rng(0).normal(size=spec.size)
    values = spec.unpack(vector)
    np.testing.assert_allclose(spec.pack(values), vector)
    intercepts, slopes = spec.logit_rows(values)
    own, by_category = values.slopes[:, 0], values.category_slopes[2, :2, 0]
    np.testing.assert_allclose(slopes[:6, 0], [own[0], 0, own[1], 2 * own[1], *by_category])
    assert (intercepts[1], own[2]) == (values.guesses[0], by_category[1])
    assert np.ptp(values.intercepts[3] - values.intercepts[4]) < 1e-12
