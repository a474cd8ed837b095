import numpy as np
import pytest
from helpers.designs import changed, design_from_table, regression_design
from helpers.exact_cases import ALL_CASES, exact_design
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import null_space

from pymc_fiducial.model.identification import (
    check_design,
    check_named_factors,
    linked_sets,
    unidentified,
    why_unbounded,
)
from pymc_fiducial.model.parameters import Bounds


def coin_flips(n_items, n_persons=40):
    return np.random.default_rng(0).integers(0, 2, (n_persons, n_items)).astype(float)


def patterned(free, **structure):
    return design_from_table(coin_flips(len(free)), free, **structure)


def blocks(*sizes):
    return np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)


def with_general(*sizes):
    return np.column_stack([np.ones(sum(sizes), bool), blocks(*sizes)])


@pytest.mark.parametrize("name", ALL_CASES)
def test_the_exact_cases_are_accepted(name):
    assert check_design(exact_design(name)) is None


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        ([], "no responses"),
        ([0, 1], "too few responses"),
        ([1] * 9, "every response is 1"),
        ([0], "every response is 0"),
        ([0, 1, 2], "too few responses"),
        ([0, 1, 1], None),
    ],
)
def test_an_item_that_the_data_cannot_bound_is_set_apart(answers, reason):
    table = coin_flips(4)
    table[:, 2] = answers + [np.nan] * (len(table) - len(answers))
    design = design_from_table(table)
    check_design(design)
    assert why_unbounded(design) == ({2: reason} if reason else {})
    assert design.estimable.spec.labels.items == ((0, 1, 3) if reason else (0, 1, 2, 3))
    assert np.array_equal(
        design.estimable.responses.counts, design.responses.counts[~design.unbounded]
    )


def test_one_persons_repeated_trials_count_as_one_respondent():
    design = design_from_table(coin_flips(3))
    person = np.where(design.responses.item == 1, 0, design.responses.person)
    assert why_unbounded(changed(design, person=person)) == {1: "too few responses"}


def test_too_few_items_left_are_refused():
    with pytest.raises(ValueError, match=r"1 \(every response is 1\), and no item is left"):
        check_design(design_from_table(np.ones((9, 2))))
    table = coin_flips(6)
    table[:, 4:] = 0
    with pytest.raises(ValueError, match=r"too few items are left\. No item loads on factor 1"):
        check_design(design_from_table(table, blocks(4, 2)))
    with pytest.raises(ValueError, match=r"too few items are left\. 2 factors are more than 4"):
        check_design(design_from_table(table, np.ones((6, 2))))


@pytest.mark.parametrize(
    ("free", "lkj_eta", "mixed"),
    [
        (np.ones((9, 2)), None, "0 and 1"),
        (np.ones((9, 2)), 1.0, "0 and 1"),
        (blocks(5, 4)[:, [0, 1, 0]], None, "0 and 2"),
        (with_general(4, 4, 4), 1.0, "0, 1, 2 and 3"),
        (1 - np.eye(9, 3) * [1, 1, 0], None, "0, 1 and 2"),
        (with_general(4, 4, 4), None, None),
        (np.tri(9, 3), None, None),
        (blocks(3, 3, 1), 1.0, None),
        (blocks(4, 4) | (np.arange(8) == 0)[:, None], 1.0, None),
    ],
)
def test_named_factors_must_not_be_rotatable(free, lkj_eta, mixed):
    design = design_from_table(coin_flips(len(free)), free, lkj_eta=lkj_eta)
    if mixed is None:
        assert check_named_factors(design) is None
    else:
        with pytest.raises(ValueError, match=f"not identified: any rotation of factors {mixed} "):
            check_named_factors(design)


def test_a_constant_item_does_not_tell_factors_apart():
    table = coin_flips(9)
    table[:, 0] = 1
    with pytest.raises(ValueError, match="not identified without item 0"):
        check_named_factors(design_from_table(table, np.tri(9, 2)))


def test_an_empty_factor_is_named():
    with pytest.raises(ValueError, match="No item loads on factor 1"):
        check_design(patterned(blocks(4, 0, 4)))


@pytest.mark.parametrize(("n_items", "most"), [(4, 1), (5, 2), (6, 3), (9, 5), (10, 6), (15, 10)])
def test_exploratory_factors_stop_at_ledermanns_bound(n_items, most):
    design = patterned(np.ones((n_items, most)))
    check_design(design)
    assert not unidentified(design).any()
    with pytest.raises(ValueError, match=f"{most + 1} factors.*{n_items} items.*at most {most}"):
        check_design(patterned(np.ones((n_items, most + 1))))


@pytest.mark.parametrize(
    ("free", "structure", "expected"),
    [
        (blocks(2), {}, [0, 1]),
        (blocks(3), {}, []),
        (blocks(2), {"common_slope": True}, []),
        (blocks(1), {"common_slope": True}, [0]),
        (np.zeros((1, 1)), {"fixed": np.ones((1, 1))}, []),
        ([[0], [1]], {"fixed": np.ones((2, 1))}, []),
        (blocks(3, 2), {}, [3, 4]),
        (blocks(3, 2), {"lkj_eta": 1.0}, []),
        (blocks(3, 1), {"lkj_eta": 1.0}, [3]),
        (with_general(3, 3, 3), {}, []),
        (with_general(3, 3, 2, 3), {}, [6, 7]),
        (with_general(3, 3), {}, range(6)),
        (with_general(8), {}, []),
        (np.tri(9, 3), {}, []),
        (np.tri(9, 3), {"lkj_eta": 1.0}, range(1, 9)),
        (np.ones((9, 2)), {"lkj_eta": 1.0}, range(9)),
        (blocks(1000, 998, 2), {}, [1998, 1999]),
    ],
)
def test_known_patterns(free, structure, expected):
    assert np.flatnonzero(unidentified(patterned(free, **structure))).tolist() == list(expected)


@settings(max_examples=100)
@given(arrays(bool, st.tuples(st.integers(3, 24), st.just(3)), fill=st.nothing()), st.booleans())
def test_any_pattern_agrees_with_the_plain_jacobian(free, correlated):
    free[0] = True, False, False
    design = patterned(free, lkj_eta=1.0 if correlated else None)
    size = design.spec.thresholds.sum() + free.sum() + 3 * correlated
    point = np.random.default_rng(1).uniform(0.1, 0.9, size)
    pairs = np.triu_indices(len(free), 1)

    def covariances(vector):
        _, slopes, correlation, *_ = design.spec.unpack(vector)
        return (slopes @ correlation @ slopes.mT)[:, *pairs]

    # Central differences are exact here: each covariance is linear in each parameter.
    steps = np.eye(size)[len(free) :]
    jacobian = (covariances(point + steps) - covariances(point - steps)).T
    moved = np.linalg.norm(null_space(jacobian, 1e-9), axis=1)[: free.sum()] > 1e-7
    expected = np.unique(np.nonzero(free)[0][moved])
    np.testing.assert_array_equal(np.flatnonzero(unidentified(design)), expected)


def test_items_that_share_no_respondent_are_judged_apart():
    table = coin_flips(6)
    table[:20, :2] = table[20:, 2:] = np.nan
    design = design_from_table(table)
    assert [items.tolist() for items in linked_sets(design)] == [[2, 3, 4, 5], [0, 1]]
    assert np.flatnonzero(unidentified(design)).tolist() == [0, 1]
    table[0, 0] = 1
    assert len(linked_sets(design_from_table(table))) == 1


def regression(y, bounds=None, **columns):
    predictors = np.column_stack([np.ones(len(y)), *columns.values()])
    return regression_design(
        y, predictors, ("constant", *columns), bounds=Bounds(coefficients=bounds)
    )


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0, 1e-9), (2020, 1), (1.7e9, 3600)])
def test_separation_is_found_on_any_scale_and_one_overlap_ends_it(shift, scale):
    x = np.arange(5000)
    y = x >= 2500
    with pytest.raises(ValueError, match="Separation: coefficients 'constant' and 'x'"):
        check_design(regression(y, x=shift + scale * x))
    y[[2499, 2500]] = True, False
    check_design(regression(y, x=shift + scale * x))


def test_quasi_separation_names_only_the_coefficient_at_fault():
    rng = np.random.default_rng(0)
    y, rare = rng.random(3000) < 0.5, np.isin(np.arange(3000), [101, 1003])
    design = regression(y | rare, x=rng.normal(size=3000), rare=rare)
    with pytest.raises(ValueError, match="Separation: coefficient 'rare' can"):
        check_design(design)
    supports = np.tile([-np.inf, np.inf], (3, 1))
    supports[2, 1] = 5
    check_design(changed(design, bounds=Bounds(coefficients=supports)))


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=6))
def test_one_predictor_separates_exactly_when_the_groups_do_not_overlap(rows):
    x, y = np.array([(2, False), (3, True), *rows]).T
    if x[y == 0].max() <= x[y == 1].min():
        with pytest.raises(ValueError, match="Separation"):
            check_design(regression(y, x=x))
    else:
        check_design(regression(y, x=x))


def test_other_faults_of_a_regression_are_named():
    y, x = np.arange(20) % 2, np.arange(20.0)
    for design, message in [
        (regression(np.ones(20)), "Separation: coefficient 'constant'"),
        (regression(y, a=x, b=x**2, c=-1e6 * x), "rank-deficient.*coefficients 'a' and 'c' are"),
        (regression(y, a=x, b=0 * x), "rank-deficient.*coefficient 'b' are"),
        (regression(y, a=np.where(x == 3, np.nan, x)), "coefficient 'a' hold NaN"),
        (regression(y[:2], a=x[:2]), "2 responses are too few for 2 coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_design(design)
