import numpy as np
import pandas as pd
import pytest
from helpers.constructed_fits import as_fit, as_table, constructed_fit, scattered, true_model
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.checks import check_fit as module
from pymc_fiducial.checks.check_fit import check_fit
from pymc_fiducial.checks.predictive import adjust, p_values
from pymc_fiducial.checks.statistics import Ruler
from pymc_fiducial.model.design import design_from_table
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.truth import TrueModel

TRUTH = true_model(12)


def fitted_check(table, **structure):
    design = design_from_table(table, **structure)
    draws = sample_design(design, draws=250, chains=1, seed=1)
    return check_fit(as_fit(design, draws.apply(lambda values: values[0])), replicates=250)


def simulated(truth, n_persons, missing=0.0):
    return as_table(truth.draw(n_persons, np.random.default_rng(0), missing)).to_numpy(copy=True)


def test_statistics_follow_their_definitions():
    table = simulated(true_model(5, n_categories=3), 400)
    design = design_from_table(table)
    keys = np.array([1.0, 1, 1, -1, 1])
    ruler = Ruler(design, 0.6 * keys[:, None])
    found = ruler.measure(design.responses.category)
    np.testing.assert_array_equal(found.sum_counts, np.bincount(table.sum(1).astype(int)))
    np.testing.assert_allclose(found.means, table.mean(axis=0))
    np.testing.assert_allclose(found.correlations, np.corrcoef(table.T)[*ruler.pairs], atol=1e-5)
    for j, sizes in enumerate(ruler.group_sizes):
        rest = keys[j] * (table @ keys) - table[:, j]
        assert found.trends[j] == pytest.approx(np.corrcoef(rest, table[:, j])[0, 1], abs=0.01)
        groups = np.split(table[np.argsort(rest), j], np.cumsum(sizes[sizes > 0])[:-1])
        np.testing.assert_allclose(found.group_means[j, sizes > 0], [g.mean() for g in groups])


def test_sparse_and_dense_tables_give_the_same_pairs():
    table = simulated(TRUTH, 150, 0.6)
    padded = np.vstack([table, np.full((5000, 12), np.nan)])
    found = []
    for design in map(design_from_table, (table, padded)):
        ruler = Ruler(design, np.ones((12, 1)))
        found.append(ruler.measure(design.responses.category))
        together = (~np.isnan(table)).T.astype(int) @ ~np.isnan(table)
        np.testing.assert_array_equal(ruler.pairs, np.nonzero(np.triu(together, 1) >= 20))
    for dense, sparse in zip(*found, strict=True):
        np.testing.assert_allclose(dense, sparse, atol=1e-6)


@given(st.integers(0, 1000))
def test_adjustment_removes_what_the_features_explain(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(30, 4, 3))
    features[..., 2] = 1.0
    values = features @ rng.normal(size=(3, 2))
    np.testing.assert_allclose(adjust(values, features), values[[0] * 30], atol=1e-9)


def test_p_values_count_the_observed_set_and_the_worst_unit():
    alone, together = p_values(np.array([[3.0, 1.0], [0.0, 4.0], [1.0, 0.0], [0.0, 0.0]]))
    assert alone.tolist() == [0.25, 0.5]
    assert together.tolist() == [0.5, 0.75]


@pytest.mark.parametrize(
    ("truth", "missing"), [(TRUTH, 0.0), (true_model(9, 3, 3, "correlated"), 0.3)]
)
def test_p_values_are_uniform_at_the_true_parameters(truth, missing):
    checks = [
        check_fit(
            constructed_fit(truth, 150, n_draws=1, spread=0.0, missing=missing, seed=seed)[0],
            replicates=100,
            random_seed=1000 + seed,
        )
        for seed in range(40)
    ]
    assert sum(check.flagged for check in checks) <= 7  # binomial(40, 0.05) exceeds 7 once in 1,400
    for name in ("test", "items", "pairs"):
        means = np.array([getattr(check, name)["p_value"].mean() for check in checks])
        assert abs(means.mean() - 51 / 101) < 4 * means.std() / np.sqrt(40)


def test_a_dependent_pair_is_found():
    table = simulated(TRUTH, 1500, 0.2)
    table[:500, 7] = table[:500, 2]
    check = fitted_check(table)
    assert check.pairs["z"].idxmax() == (2, 7)
    assert check.pairs.loc[(2, 7), "flagged"]
    assert "flagged: 2 & 7" in repr(check)


def test_a_missing_factor_is_found():
    check = fitted_check(simulated(true_model(12, 2, structure="correlated"), 1000))
    assert check.test.loc["correlations", "flagged"]
    first, second = (check.pairs.index.get_level_values(k) < 6 for k in (0, 1))
    assert check.pairs["z"][first == second].mean() > 0 > check.pairs["z"][first != second].mean()


def test_a_guessing_item_is_found():
    intercepts, slopes = (part.copy() for part in TRUTH.parameters[:2])
    intercepts[4], slopes[4] = -3.0, 3.0
    table = simulated(TrueModel(intercepts, slopes), 4000)
    table[::4, 4] = 1
    check = fitted_check(table)
    assert check.items["misfit"].idxmax() == 4
    assert check.items.loc[4, "flagged"]
    lowest = check.rest_scores.loc[4].iloc[0]
    assert lowest["observed"] > lowest["upper"]


def test_unequal_slopes_count_against_a_rasch_model():
    table = simulated(TrueModel(np.zeros(10), [0.2] + [1.5] * 9), 1000)
    assert fitted_check(table, common_slope=True).items.loc[0, "flagged"]


def test_a_class_of_persons_who_deny_everything_is_found():
    table = simulated(TRUTH, 2000)
    table[:400] = 0
    assert fitted_check(table).test.loc["sum scores", "flagged"]


def test_missingness_that_depends_on_ability_is_named():
    table = simulated(TRUTH, 1000)
    table[table[:, :6].sum(axis=1) < 3, 9:] = np.nan
    check = fitted_check(table)
    assert check.test.loc["missingness", "flagged"]
    assert "depends on ability" in repr(check)


def test_tables_add_up_and_repeat():
    fit, table = constructed_fit(TRUTH, 200, missing=0.1)
    check = check_fit(fit, replicates=100)
    pd.testing.assert_frame_equal(check.pairs, check_fit(fit, replicates=100).pairs)
    assert check.items["n"].tolist() == table.count().tolist()
    assert check.rest_scores["n"].groupby("item", sort=False).sum().equals(check.items["n"])
    counts = np.bincount(table.sum(axis=1).astype(int), minlength=13)
    np.testing.assert_allclose(check.sum_scores["observed"], counts, atol=1e-9)
    assert (check.pairs["p_adjusted"] >= check.pairs["p_value"]).all()


def test_tiny_samples_and_rare_items_give_finite_results():
    truth = TrueModel([-3.0, 0.0, 3.0], [1.0, 1.0, 1.0])
    design = truth.draw(12, np.random.default_rng(0))
    design = design.with_categories(np.r_[1, 0, 0, np.tile([0, 1, 1], 11)])
    check = check_fit(as_fit(design, scattered(truth, 10, 0.5)), replicates=100)
    assert check.pairs.empty
    assert np.isfinite(check.items.drop(columns="flagged")).all(axis=None)
    assert "none checked" in repr(check)


def test_too_few_replicates_or_too_many_pairs_are_refused(monkeypatch):
    fit, _ = constructed_fit(TRUTH, 100)
    with pytest.raises(ValueError, match="at least 500"):
        check_fit(fit, replicates=200, prob=0.99)
    monkeypatch.setattr(module, "MOST_PAIR_VALUES", 1000)
    with pytest.raises(ValueError, match="pairs=False"):
        check_fit(fit)
    assert check_fit(fit, pairs=False, replicates=100).test.index.tolist() == ["sum scores"]
