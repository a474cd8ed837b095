from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.constructed_fits import as_fit, as_table, constructed_fit, scattered, true_model
from helpers.designs import design_from_table
from helpers.routing import two_stage, up_and_down
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.checks import check_fit as module
from pymc_fiducial.checks.check_fit import check_fit
from pymc_fiducial.checks.item_scores import ItemScores, sum_score_shares
from pymc_fiducial.checks.predictive import N_BLOCKS, Replicates, largest_eigenvalues, p_values
from pymc_fiducial.checks.statistics import FitStatistics
from pymc_fiducial.marginal.imputation import Imputed
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.plots.fit_checks import plot_fit
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.truth import TrueModel

TRUTH = true_model(12)


def fitted_check(table, **structure):
    design = design_from_table(table, **structure)
    draws = sample_design(design, draws=250, chains=1, seed=1)
    return check_fit(as_fit(design, draws.apply(lambda values: values[0])), replicates=250)


def simulated(truth, n_persons, missing=0.0):
    return as_table(truth.draw(n_persons, np.random.default_rng(0), missing)).to_numpy(copy=True)


def measures_of(table, truth):
    rng = np.random.default_rng(0)
    observed = Imputed.draw(
        design_from_table(table, truth.design.spec.map.free), truth.parameters, rng
    )
    return observed, FitStatistics(observed, True, rng)


def test_observed_columns_follow_their_definitions():
    keys = np.array([1.0, 1, 1, -1, 1])
    truth = TrueModel(np.tile([0.5, -0.5], (5, 1)), keys)
    fit, table = constructed_fit(truth, 400)
    check, table = check_fit(fit, replicates=100), table.to_numpy()
    counts = np.bincount(table.sum(axis=1).astype(int), minlength=11)
    np.testing.assert_array_equal(check.sum_scores["observed"], counts)
    np.testing.assert_allclose(check.pairs["observed"], np.corrcoef(table.T)[np.triu_indices(5, 1)])
    for j, (_, rows) in enumerate(check.rest_scores.groupby("item", sort=False)):
        rest = keys[j] * (table @ keys) - table[:, j]
        groups = np.split(table[np.argsort(rest), j], np.cumsum(rows["n"].to_numpy())[:-1])
        np.testing.assert_allclose(rows["observed"], [group.mean() for group in groups])


@pytest.mark.parametrize("truth", [true_model(4, 1, 3), true_model(6, 3, 3, "correlated")])
def test_the_distribution_of_sum_scores_is_that_of_simulated_persons(truth):
    design = truth.draw(100_000, np.random.default_rng(0))
    scores = ItemScores.of(design.spec, truth.parameters).values
    (shares,) = sum_score_shares(design, truth.parameters, scores, np.arange(design.n_items)[None])
    counts = np.bincount(as_table(design).sum(axis=1).astype(int))
    assert np.abs((counts - 100_000 * shares) / np.sqrt(100_000 * shares)).max() < 4.5


@pytest.mark.parametrize("rule", [two_stage, up_and_down])
@pytest.mark.parametrize("truth", [TRUTH, true_model(8, 2, structure="correlated")])
def test_every_statistic_is_centred_whatever_the_routing(rule, truth):
    table = rule(simulated(truth, 10_000), np.random.default_rng(1))
    observed, measures = measures_of(table, truth)
    common = measures.pair_sizes > 500
    found = measures.measure(observed, 200)
    for blocks in found._replace(products=found.products[:, common]):
        varies = blocks.std(axis=0) > 0.1
        t = np.sqrt(200) * blocks.mean(axis=0)[varies] / blocks.std(axis=0)[varies]
        assert np.abs(t).max() < 5


def test_binomial_counts_whose_trials_come_sorted_are_centred_too():
    rng = np.random.default_rng(0)
    single = TRUTH.draw(2000, rng)
    cells = {
        name: getattr(single.responses, name).repeat(3) for name in ("person", "item", "category")
    }
    design = replace(single, responses=replace(single.responses, **cells))
    trials = simulate_responses(design, TRUTH.parameters, rng).reshape(-1, 3)
    observed = Imputed.draw(design.with_categories(np.sort(trials).ravel()), TRUTH.parameters, rng)
    excess = FitStatistics(observed, False, rng).measure(observed).scores
    assert np.abs(np.cumsum(excess)).max() < 2.2 * np.sqrt(2000)  # Kolmogorov's, once in 8,000


def test_sparse_and_dense_tables_give_the_same_sums():
    table = simulated(TRUTH, 150, 0.6)
    observed, measures = measures_of(table, TRUTH)
    together = (~np.isnan(table)).T.astype(int) @ ~np.isnan(table)
    np.testing.assert_array_equal(measures.pairs, np.nonzero(np.triu(together, 1) >= 20))
    dense = measures.measure(observed, 3)
    measures._sparse = True
    sparse = measures.measure(observed, 3)
    np.testing.assert_allclose(sparse.products, dense.products, atol=1e-5)


@given(st.integers(0, 1000))
def test_adjustment_removes_what_the_features_explain(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(1 + N_BLOCKS, 4, 3))
    features[..., 2] = 0.0
    replicates = Replicates(None, None, None, rng.random((5, N_BLOCKS)))
    adjusted = replicates.adjust(features @ rng.normal(size=(3, 2)), features)
    np.testing.assert_allclose(adjusted, np.zeros((6, 4, 2)), atol=1e-9)


@pytest.mark.parametrize("n_items", [6, 160])
def test_the_largest_eigenvalue_is_that_of_the_whole_matrix(n_items):
    upper = np.triu(np.random.default_rng(0).normal(size=(2, n_items, n_items)), 1)
    pairs = np.array(np.triu_indices(n_items, 1))
    found = largest_eigenvalues(upper[:, *pairs], 2 * pairs)
    np.testing.assert_allclose(found, np.linalg.eigvalsh(upper + upper.mT)[:, -1:], rtol=2e-3)


def test_p_values_count_the_observed_set_and_the_worst_unit():
    alone, together = p_values(np.array([[3.0, 1.0], [0.0, 4.0], [1.0, 0.0], [0.0, 0.0]]))
    assert alone.tolist() == [0.25, 0.5]
    assert together.tolist() == [0.5, 0.75]


@pytest.mark.parametrize(
    ("truth", "missing"), [(TRUTH, 0.0), (true_model(9, 3, 3, "correlated"), 0.3)]
)
@pytest.mark.slow
def test_p_values_are_uniform_at_the_true_parameters(truth, missing):
    checks = [
        check_fit(
            constructed_fit(truth, 150, n_draws=1, spread=0.0, missing=missing, seed=seed)[0],
            replicates=100,
            random_seed=1000 + seed,
        )
        for seed in range(20)
    ]
    assert sum(check.flagged for check in checks) <= 5  # binomial(20, 0.05) exceeds 5 once in 3,000
    for name in ("test", "items", "pairs"):
        means = np.array([getattr(check, name)["p_value"].mean() for check in checks])
        assert abs(means.mean() - 51 / 101) < 4.5 * means.std(ddof=1) / np.sqrt(20)


def test_a_response_too_rare_to_be_replicated_is_not_missed():
    truth = TrueModel([0.0] * 8 + [-12.0], [3.0] * 8 + [10.0])
    fits = (constructed_fit(truth, 100, spread=0.0, seed=seed)[0] for seed in range(12))
    found = [check_fit(fit, replicates=100, pairs=False).items["p_value"].iloc[-1] for fit in fits]
    assert np.sum(np.less(found, 0.05)) <= 4  # binomial(12, 0.05) exceeds 4 once in 5,000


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


def test_unequal_slopes_count_against_the_items_of_a_rasch_model():
    table = simulated(TrueModel(np.zeros(10), [0.2, 0.4, 0.6] + [2.0] * 7), 5000)
    check = fitted_check(table, common_slope=True)
    assert check.items["flagged"].iloc[:3].all()
    assert check.pairs["z"].abs().max() < 5
    assert check.test.loc["correlations", "misfit"] < 0.02  # sampling error is below 1 / sqrt(5000)


def test_a_class_of_persons_who_deny_everything_is_found():
    table = simulated(TRUTH, 2000)
    table[:400] = 0
    assert fitted_check(table).test.loc["sum scores", "flagged"]


@pytest.mark.parametrize("rule", [two_stage, up_and_down])
def test_routing_is_not_taken_for_misfit(rule):
    check = fitted_check(rule(simulated(true_model(16), 3000), np.random.default_rng(1)))
    assert check.items["flagged"].sum() <= 1
    assert check.pairs["z"].abs().max() < 6
    assert np.mean(check.pairs["z"] ** 2) < 1.7


def test_a_dependent_pair_is_found_in_a_two_stage_test():
    table = simulated(TRUTH, 2000)
    table[:700, 7] = table[:700, 2]
    assert fitted_check(two_stage(table, None)).pairs["z"].idxmax() == (2, 7)


def test_tables_add_up_and_repeat():
    fit, table = constructed_fit(TRUTH, 200, missing=0.1)
    check = check_fit(fit, replicates=100)
    pd.testing.assert_frame_equal(check.pairs, check_fit(fit, replicates=100).pairs)
    assert check.items["n"].tolist() == table.count().tolist()
    assert check.rest_scores["n"].groupby("item", sort=False).sum().equals(check.items["n"])
    assert check.sum_scores["observed"].sum() == pytest.approx(200)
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


def test_the_figure_of_pairs_holds_all_its_labels():
    fit, _ = constructed_fit(true_model(24, names=[f"S1WantSc{j}" for j in range(24)]), 100)
    check = check_fit(fit, replicates=100)
    check.pairs["z"] *= 2.5
    figure = plot_fit(check, "pairs").viz["figure"].item()
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*x) for x in figure.get_tightbbox().corners())
