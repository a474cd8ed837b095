"""True models of every family."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from pymc_fiducial.builders.named import item_model
from pymc_fiducial.ml.fit_ml import fit_ml
from pymc_fiducial.studies.compare import compare
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.simulation import simulate
from pymc_fiducial.studies.truth import TrueModel

NAN = np.nan
FAMILY = {
    "three_pl": ["a", "b"],
    "graded": ["c"],
    "partial_credit": ["d"],
    "rating_scale": ["e", "f"],
    "nominal": ["g"],
}
INTERCEPTS = [[-1, NAN], [-0.5, NAN], [1, -1], [-0.3, 0.4], [1, 0], [0.2, -0.8], [0.3, -0.2]]
MIXED = {
    "intercepts": pd.DataFrame(INTERCEPTS, list("abcdefg")),
    "slopes": [2, 1.8, 1.5, 1.2, 1, 1, NAN],
    "family": FAMILY,
    "guessing": {"a": 0.2, "b": 0.3},
    "category_slopes": pd.DataFrame([[-0.8, 1.1]], ["g"]),
}


@pytest.mark.parametrize(
    ("arguments", "weights"),
    [
        ({"link": "probit"}, lambda z: [stats.norm.sf(0.5 + z), stats.norm.cdf(0.5 + z)]),
        ({"guessing": 0.25}, lambda z: [0.75 + 0 * z, 0.25 + np.exp(0.5 + z)]),
        ({"guessing": [0.0]}, lambda z: [1 + 0 * z, np.exp(0.5 + z)]),
        (
            {"intercepts": [[0.5, 1]], "family": "partial_credit"},
            lambda z: np.exp([0 * z, 0.5 + z, 1.5 + 2 * z]),
        ),
        (
            {"intercepts": [[0.5, 1]], "slopes": None, "category_slopes": [[2, -1]]},
            lambda z: np.exp([0 * z, 0.5 + 2 * z, 1 - z]),
        ),
    ],
)
def test_frequencies_follow_each_familys_definition(arguments, weights):
    truth = TrueModel(**{"intercepts": [0.5], "slopes": [1.0]} | arguments)
    points, mass = special.roots_hermitenorm(40)
    expected = (weights(points) / np.sum(weights(points), axis=0)) @ mass / mass.sum()
    counts = np.bincount(simulate(truth, 20_000, random_seed=0).item1)
    assert stats.chisquare(counts, 20_000 * expected).pvalue > 1e-4


def test_a_mixed_test_is_recovered_and_told_from_other_models():
    table = simulate(TrueModel(**MIXED), 4000, random_seed=0)
    model = item_model(table, FAMILY)
    ml = fit_ml(model)
    rows = compare(model, ml=ml, methods="wald-hessian")["wald-hessian"]
    true = coverage_study(TrueModel(**MIXED), 300, 1, methods="wald-hessian", cores=1).true
    true = true[300, "wald-hessian"]
    assert list(true.index) == list(rows.index)
    assert list(true[["guessing[b]", "slope[g, 1]", "intercept[f, 2]"]]) == [0.3, -0.8, -0.8]
    assert (abs(rows.estimate - true) < 4.5 * (rows.upper - rows.lower) / 3.92).all()
    assert list(simulate(ml, 200, random_seed=0).max()) == [1, 1, 2, 2, 2, 2, 2]
    with pytest.raises(ValueError, match="its guessing parameters differ"):
        compare(item_model(table, FAMILY, guessing="common"), ml=ml)
    with pytest.raises(ValueError, match="its families differ"):
        compare(item_model(table, FAMILY | {"graded": ["c", "d"], "partial_credit": []}), ml=ml)


@pytest.mark.parametrize(
    ("last", "arguments"),
    [
        ([-12, 12], {"slopes": np.ones(4), "family": "partial_credit"}),
        ([12, 12], {"category_slopes": [[1, 2]] * 4}),
    ],
)
def test_a_logit_against_an_unchosen_category_has_no_interval(last, arguments):
    truth = TrueModel([[0.5, -0.5]] * 3 + [last], **arguments)
    table = coverage_study(truth, 150, 1, methods="wald-hessian", random_seed=0, cores=1)
    table = table.loc[150, "wald-hessian"]
    np.testing.assert_array_equal(table.no_interval, table.index.str.contains("item4"))
    assert table.note[table.no_interval > 0].str.contains("category not chosen").all()


def test_a_bank_fixes_the_items_of_any_family():
    truth = TrueModel(**MIXED, fixed=["a", "e", "g"])
    true = coverage_study(truth, 300, 1, methods="wald-hessian", cores=1).true[300, "wald-hessian"]
    assert not true.index.str.contains(r"\[[aeg][,\]]").any()
    assert list(true[["guessing[b]", "intercept[f, 1]", "group_sd[all]"]]) == [0.3, 0.2, 1]


def test_a_checkpoint_tells_families_apart(tmp_path):
    options = {"methods": "wald-hessian", "cores": 1, "checkpoint": tmp_path / "study"}
    coverage_study(TrueModel(np.zeros(4), 1.0), 100, 1, **options)
    with pytest.raises(ValueError, match="differs in truth"):
        coverage_study(TrueModel(np.zeros(4), 1.0, link="probit"), 100, 1, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"guessing": {"a": 0.2}}, "Give `guessing` for item 'b'"),
        ({"guessing": [0.2, 0.2]}, "one for each of 7 items"),
        ({"guessing": {"a": 0.2, "b": 1}}, "from 0 to below 1"),
        ({"guessing": np.full(7, 0.2)}, "'c', which is no item with guessing"),
        ({"category_slopes": None}, "Give `category_slopes`"),
        ({"category_slopes": [[1, 2]]}, r"needs that of `intercepts`, \(7, 2\)"),
        ({"category_slopes": pd.DataFrame([[1, 2]], ["G"])}, "slope of 'g' is not finite"),
        ({"slopes": None}, "Give `slopes` for items 'a'"),
        ({"slopes": [1, 1, 1, 1, 1, 2, 1]}, "slopes of items 'e' and 'f' must equal"),
        ({"family": FAMILY | {"partial_credit": [], "rating_scale": list("def")}}, "a location"),
        ({"family": FAMILY | {"graded": [], "two_pl": ["c"]}}, "A binary item has one"),
        ({"link": "probit"}, "probit"),
    ],
)
def test_impossible_items_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        TrueModel(**MIXED | arguments)


def test_a_study_of_a_mixed_test_follows_scores_and_parameters():
    metrics = ["slope-intercept", "reliability", "score", "item"]
    options = {"methods": "fiducial", "draws": 60, "random_seed": 0, "cores": 1}
    table = coverage_study(TrueModel(**MIXED), 400, 1, metric=metrics, **options)
    assert (table.intervals == 1).all()
    assert table.coverage.mean() > 0.6
