"""Refusals of groups, covariates, banks and ties that the data cannot place."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers.designs import design_from_table
from helpers.exact_cases import linear_map, mapped_design
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components

import pymc_fiducial as pf
from pymc_fiducial.model.identification import check_design, linked_sets, unidentified

ITEMS = list("abcdefgh")
GROUP = np.repeat(["x", "y", "z"], 40)
TWO = {"f": ITEMS[:4], "g": ITEMS[4:]}


def flips(n_items=8):
    values = np.random.default_rng(0).integers(0, 2, (120, n_items)).astype(float)
    return pd.DataFrame(values, columns=ITEMS[:n_items])


def only(**given):
    """Keep, for each group named, the items that its letters name."""
    table = flips()
    for group, items in given.items():
        table.loc[group == GROUP, table.columns.difference(list(items))] = np.nan
    return table


def bank(items, **slopes):
    return pd.DataFrame({"intercept": 0.0} | (slopes or {"slope": 1.0}), index=list(items))


def quietly(builder, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return builder(*arguments, **options)


@pytest.mark.parametrize("builder", [pf.two_pl, pf.rasch])
def test_a_group_needs_an_anchor_to_the_reference(builder):
    with pytest.raises(ValueError, match=r"No anchor links groups 'y' and 'z' to .* group 'x'"):
        builder(flips(), by=GROUP, dif=ITEMS)
    with pytest.raises(ValueError, match="No anchor links group 'z' to"):
        builder(only(x="abcd", y="abcd", z="efgh"), by=GROUP)
    quietly(builder, flips(), by=GROUP, dif=ITEMS[1:])
    quietly(builder, only(x="abc", y="cdef", z="fgh"), by=GROUP)


@settings(max_examples=60)
@given(arrays(bool, (4, 4), fill=st.nothing()))
def test_groups_are_accepted_exactly_when_a_chain_of_anchors_joins_them(blocks):
    blocks = np.c_[blocks, np.eye(4, dtype=bool)]
    group, given = np.arange(120) % 4, np.repeat(blocks, 2, axis=1)
    table = np.where(given[group], np.random.default_rng(0).integers(0, 2, (120, 16)), np.nan)
    design = design_from_table(table, group=group)
    if connected_components(blocks @ blocks.T)[0] == 1:
        check_design(design)
    else:
        with pytest.raises(ValueError, match="No anchor links"):
            check_design(design)


def test_each_factor_needs_its_own_anchor():
    with pytest.raises(ValueError, match="link groups 'y' and 'z' on factor 'g' to"):
        pf.confirmatory(flips(), TWO, by=GROUP, dif=TWO["g"])
    with pytest.raises(ValueError, match="Too few anchors link"):
        pf.exploratory(flips(), 2, by=GROUP, dif=ITEMS[1:])
    quietly(pf.exploratory, flips(), 2, by=GROUP, dif=ITEMS[2:])


def test_copies_of_an_item_do_not_count_toward_the_factors():
    with pytest.raises(ValueError, match="2 factors are more than 4 items"):
        pf.exploratory(flips(4), 2, by=GROUP, dif=["a"])


def test_one_binary_anchor_needs_company_to_set_a_scale():
    with pytest.raises(ValueError, match="cannot identify the scale of group 'z'"):
        pf.two_pl(only(x="abcd", y="abcd", z="ah"), by=GROUP)
    with pytest.raises(ValueError, match="cannot identify the scale of the sample"):
        pf.two_pl(flips(2), fixed=bank("a"))
    quietly(pf.rasch, only(x="abcd", y="abcd", z="ah"), by=GROUP)
    quietly(pf.two_pl, flips(2), fixed=bank("ab"))
    quietly(pf.two_pl, flips(3), fixed=bank("a"))


def test_a_bank_must_reach_every_factor_and_group():
    with pytest.raises(ValueError, match="fixed= do not set the scale on factor 'g'"):
        pf.confirmatory(flips(), TWO, fixed=bank("abc"))
    table = only(x="abc", y="abc", z="defgh")
    with pytest.raises(ValueError, match="links group 'z' to the items in fixed="):
        pf.two_pl(table, by=GROUP, fixed=bank("ab"))
    quietly(pf.two_pl, table, by=GROUP, fixed=bank("abde"))


def test_a_bank_tells_apart_factors_with_the_same_items():
    slopes = {"slope[f]": [1.0, 0.2, 1.0, 0.5], "slope[g]": [0.3, 1.0, 1.0, 2.0]}
    quietly(pf.confirmatory, flips(), dict.fromkeys("fg", ITEMS), fixed=bank("abcd", **slopes))


def test_a_banks_items_link_sets_and_go_first():
    known = np.isin(ITEMS, ["a", "c"])[:, None]
    design = design_from_table(
        only(x="ab", y="c", z="defgh"),
        ~known,
        fixed=1.0 * known,
        fixed_intercepts=np.where(known, 0.0, np.nan),
    )
    assert [x.tolist() for x in linked_sets(design)] == [[0, 1, 2], [3, 4, 5, 6, 7]]
    assert not unidentified(design).any()


def test_a_group_needs_three_persons_with_responses():
    table = flips()
    table.iloc[82:] = np.nan
    with pytest.raises(ValueError, match="Too few persons in group 'z' answered anything: 2,"):
        pf.two_pl(table, by=GROUP)
    with pytest.raises(ValueError, match="12 persons are too few for 10 covariates"):
        pf.two_pl(flips()[:12], covariates=np.random.default_rng(1).normal(size=(12, 10)))


@pytest.mark.parametrize("builder", [pf.two_pl, pf.rasch])
@pytest.mark.parametrize(("group", "value"), [("x", 0), ("z", 1)])
def test_a_group_at_an_extreme_of_the_anchors_has_no_finite_mean(builder, group, value):
    table = flips()
    table.loc[group == GROUP, ITEMS[1:]] = value
    with pytest.raises(ValueError, match=f"cannot bound the mean of group '{group}'"):
        builder(table, by=GROUP, dif=["a"])
    builder(table, by=GROUP)


def test_a_banks_signs_say_which_pattern_is_extreme():
    table = flips(4).assign(a=1.0, b=0.0)
    with pytest.raises(ValueError, match="cannot bound the mean of the sample"):
        pf.two_pl(table, fixed=bank("ab", slope=[1.0, -1.0]))
    pf.two_pl(table, fixed=bank("ab"))


@pytest.mark.parametrize("level", ["x", "z"])
def test_a_covariate_that_sets_extreme_persons_apart_is_named(level):
    table, covariates = flips(), pd.DataFrame({"age": np.arange(120) % 7, "school": GROUP})
    table[level == GROUP] = 1
    with pytest.raises(ValueError, match=r"cannot bound the effect of covariates? 'school="):
        pf.two_pl(table, covariates=covariates)
    table.iloc[np.argmax(level == GROUP)] = 0
    pf.two_pl(table, covariates=covariates)


def test_a_covariate_must_vary_among_an_items_respondents():
    covariates = pd.DataFrame({"age": np.arange(120) % 7, "late": GROUP == "z"})
    with pytest.raises(ValueError, match="cannot identify covariate 'late'"):
        pf.two_pl(only(x="abcd", y="abcd", z="efgh"), covariates=covariates)


@pytest.mark.parametrize(
    ("items", "effects", "message"),
    [
        (lambda b, c, d, a: [[b + c, a], [2 * b + 2 * c, a], [d, a]], 0, "tied .* items 0 and 1 "),
        (lambda b, c, d, a, e: [[b, a], [c, a], [d + e, a]], 1, "random effects of item 2 "),
    ],
)
def test_a_rank_deficient_map_is_refused(items, effects, message):
    with pytest.raises(ValueError, match=message):
        check_design(mapped_design(flips(3).to_numpy(), linear_map({"items": items}), effects))
