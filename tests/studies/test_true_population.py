"""True models with groups, covariates, items with DIF and banks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.builders.named import two_pl
from pymc_fiducial.ml.fit_ml import fit_ml
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.simulation import simulate
from pymc_fiducial.studies.truth import TrueModel

ITEMS = ["q1", "q2", "q3", "q4", "q5", "q6, A", "q6, B"]
INTERCEPTS = pd.Series([-1.0, -0.5, 0.0, 0.5, 1.0, 0.5, -0.7], ITEMS)
SLOPES = pd.Series([1.0, 1.6, 1.2, 0.9, 1.4, 1.5, 0.8], ITEMS)
_rng = np.random.default_rng(0)
COVARIATES = pd.DataFrame(
    {"age": _rng.integers(20, 60, 300), "school": _rng.choice(["x", "y", "z"], 300)}
)
PERSONS = {
    "by": np.repeat(["A", "B"], [200, 100]),
    "group_mean": {"B": 0.6},
    "group_sd": {"B": 1.3},
    "covariates": COVARIATES,
    "coefficient": {"age": 0.03, "school=z": -0.5},
    "dif": ["q6"],
}
TRUE = {
    **{f"intercept[{item}]": value for item, value in INTERCEPTS.items()},
    **{f"slope[{item}]": value for item, value in SLOPES.items()},
    **{"group_mean[A]": 0, "group_sd[A]": 1, "group_mean[B]": 0.6, "group_sd[B]": 1.3},
    **{"coefficient[age]": 0.03, "coefficient[school=y]": 0, "coefficient[school=z]": -0.5},
}
BANK = pd.DataFrame({"intercept": INTERCEPTS, "slope": SLOPES})[:3]


@pytest.mark.parametrize("bank", [None, BANK])
def test_a_builder_recovers_the_truth_from_a_simulated_table(bank):
    truth = TrueModel(INTERCEPTS, SLOPES, **PERSONS, fixed=None if bank is None else bank.index)
    for _ in range(2):  # the second time, from the fit
        table = simulate(truth, 6000, random_seed=0)
        assert list(table) == ["q1", "q2", "q3", "q4", "q5", "q6", "group", "age", "school"]
        np.testing.assert_array_equal(table.age[::20], COVARIATES.age)
        assert list(table.school[::20]) == list(COVARIATES.school)
        model = two_pl(table, by="group", covariates=["age", "school"], dif=["q6"], fixed=bank)
        truth = fit_ml(model)
        rows = truth.summary()
        errors = (rows.estimate - pd.Series(TRUE)[rows.index]) / (rows.upper - rows.lower) * 3.92
        assert errors.abs().max() < 4.5 * np.sqrt(2)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=4), st.integers(1, 200))
def test_any_sample_keeps_the_shares_of_the_groups(sizes, n_persons):
    truth = TrueModel([0.0], [1.0], by=np.repeat(np.arange(len(sizes)), sizes))
    groups = truth.draw(n_persons, np.random.default_rng(0)).responses.groups
    expected = n_persons * np.divide(sizes, sum(sizes))
    assert np.abs(np.bincount(groups, minlength=len(sizes)) - expected).max() <= 1


@pytest.mark.parametrize("bank", [None, ["q1", "q2", "q3"]])
def test_a_study_covers_groups_and_coefficients(bank):
    truth = TrueModel(INTERCEPTS, SLOPES, **PERSONS, fixed=bank)
    options = {"methods": ["fiducial", "wald-hessian"], "draws": 100, "random_seed": 0, "cores": 1}
    table = coverage_study(truth, 450, 6, prob=0.9, **options)
    true = table.true[450, "fiducial"]
    np.testing.assert_allclose(true, pd.Series(TRUE)[true.index], atol=1e-12)
    assert ("group_mean[A]" in true, "slope[q1]" in true) == (bool(bank), not bank)
    laws = table.filter(regex="group|coefficient", axis=0).groupby("method")
    # The rows share their data sets; count them as three independent ones.
    assert laws.coverage.mean().min() > 0.9 - 4 * np.sqrt(0.9 * 0.1 / 18)
    lengths = table.median_length.unstack("method")
    np.testing.assert_allclose(lengths["fiducial"], lengths["wald-hessian"], rtol=0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group_mean": {"b": 1}}, "'b', which is not among the groups"),
        ({"group_mean": {"A": 1}}, "Group 'A' sets the scale"),
        ({"group_sd": {"B": 0}}, "must be positive"),
        ({"group_sd": {"B": [1, 2]}}, "Give a finite number"),
        ({"coefficient": {"school": 1}}, "not among the covariates"),
        ({"dif": ["q5"]}, "q5, A"),
        ({"fixed": ["q7"]}, "'q7', which is not an item"),
        ({"fixed": ["q1"], "reference": "B"}, "drop reference="),
        ({"by": ["A", "B"]}, "needs 300 values"),
    ],
)
def test_impossible_populations_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        TrueModel(INTERCEPTS, SLOPES, **PERSONS | arguments)


def test_labelled_arguments_are_matched_by_label():
    slopes = pd.DataFrame({"f": [1, 1, 0], "g": [0, 0.5, 1], "h": [1, 0, 0]}, list("abc"))
    correlation = pd.DataFrame([[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]], *[list("fgh")] * 2)
    truth = TrueModel(
        np.zeros(3),
        slopes,
        free=(slopes != 0).iloc[::-1, ::-1],
        correlation=correlation.iloc[::-1, ::-1],
        by={"first": "A", "second": "B"},
        group_mean={"B": pd.Series({"h": 3, "g": 2, "f": 1})},
    )
    np.testing.assert_array_equal(truth.design.spec.map.free, slopes != 0)
    np.testing.assert_array_equal(truth.parameters.correlation, correlation)
    np.testing.assert_array_equal(truth.parameters.group_means[1], [1, 2, 3])
    with pytest.raises(ValueError, match="`free` has the labels 'f', 'g' and 'x'"):
        TrueModel(np.zeros(3), slopes, free=slopes.rename(columns={"h": "x"}) != 0)
