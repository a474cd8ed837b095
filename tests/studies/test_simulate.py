"""Response probabilities, true models and the simulator."""

import numpy as np
import pandas as pd
import pytest
from helpers.designs import design_from_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.studies.simulation import simulate
from pymc_fiducial.studies.truth import TrueModel


@given(st.sets(st.integers(0, 4), min_size=2), st.floats(-30, 30))
def test_only_chosen_categories_have_probability(chosen, ability):
    design = design_from_table(np.c_[np.resize(sorted(chosen), 5), range(5)])
    intercepts = np.where(design.spec.thresholds, [1.5, 0.5, -0.5, -1.5], np.nan)
    parameters = Parameters(intercepts, np.full((2, 1), 2.0), np.eye(1), np.zeros(0))
    chances = category_probabilities(design.spec, parameters, np.array([[ability]]))[0]
    assert set(np.flatnonzero(chances[0])) == chosen
    above = np.cumsum(chances[:, :0:-1], axis=1)[:, ::-1]
    expected = special.expit(intercepts + 2 * ability)
    np.testing.assert_allclose(above[design.spec.thresholds], expected[design.spec.thresholds])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert set(simulate_responses(design, parameters, np.random.default_rng(0))[::2]) <= chosen


def test_joint_frequencies_follow_the_model():
    correlation = np.array([[1, -0.6], [-0.6, 1]])
    truth = TrueModel([[1, -0.5], [0.3, np.nan]], [[2, 0], [0, 1.5]], correlation=correlation)
    table = simulate(truth, 40_000, random_seed=0)
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    index = np.indices((40, 40)).reshape(2, -1).T
    abilities = points[index] @ np.linalg.cholesky(correlation).T
    chances = category_probabilities(truth.design.spec, truth.parameters, abilities)
    mass = (weights / weights.sum())[index].prod(axis=1)
    expected = np.einsum("q,qa,qb->ab", mass, chances[:, 0], chances[:, 1, :2])
    observed = pd.crosstab(table.item1, table.item2).to_numpy()
    assert stats.chisquare(observed.ravel(), 40_000 * expected.ravel()).pvalue > 0.001


def test_labels_missing_responses_and_seeds():
    intercepts = pd.DataFrame([[1.0, -1.0], [0.5, 0.0]], index=["a$", "é"])
    truth = TrueModel(intercepts, 1.0, categories=["never", "often", "always"])
    table = simulate(truth, 5000, missing=0.25, random_seed=1)
    assert list(table.columns) == ["a$", "é"]
    assert list(table["é"].cat.categories) == ["never", "often", "always"]
    assert table["é"].cat.ordered
    assert table.isna().to_numpy().mean() == pytest.approx(0.25, abs=4 * np.sqrt(0.1875 / 10_000))
    pd.testing.assert_frame_equal(table, simulate(truth, 5000, missing=0.25, random_seed=1))
    numbered = simulate(TrueModel(intercepts, 1.0, categories=[-1, 0, 1]), 200, random_seed=1)
    assert set(numbered["é"]) == {-1, 0, 1}


def test_the_structure_follows_the_arguments():
    slopes = [[1, 0], [1, 0.5], [0, 2]]
    assert TrueModel([0, 0, 0], slopes).design.spec.map.free.sum() == 4
    assert TrueModel([0, 0, 0], slopes, free=True).design.spec.map.free.all()
    assert TrueModel([0, 0, 0], slopes, correlation=np.eye(2)).design.spec.population.correlated
    assert TrueModel([0, 0, 0], [1, 0, 1]).design.spec.map.free.all()
    assert TrueModel([0, 0, 0], 1.3).design.spec.map.common_slope
    assert (TrueModel([0, 0, 0], 1.0, free=False).design.spec.map.fixed_slopes == 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"intercepts": [[1, 0], [0, 1]]}, "'item2' are .* decrease"),
        ({"intercepts": [0, np.nan]}, "'item2' are .* finite"),
        ({"slopes": [1, 1, 1]}, "a row for each of 2 items"),
        ({"slopes": [1, np.nan]}, "slope of 'item2' is not finite"),
        ({"slopes": np.eye(2), "correlation": [[1, 2], [2, 1]]}, "no negative eigenvalue"),
        ({"categories": [1, 2, 3]}, "needs 2 distinct labels"),
        ({"free": [True, True, True]}, "`free` has shape"),
        ({"slopes": pd.Series([1, 1], ["a", "a"])}, "'a' occurs twice"),
        ({"slopes": pd.Series([1, 1], ["a", "b"]), "intercepts": pd.Series([0, 0])}, "same items"),
    ],
)
def test_impossible_truths_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        TrueModel(**{"intercepts": [0, 0], "slopes": [1, 1]} | arguments)


def test_impossible_samples_are_refused():
    truth = TrueModel([0, 0], [1, 1])
    with pytest.raises(ValueError, match="n_persons"):
        simulate(truth, 10.5)
    with pytest.raises(ValueError, match="missing"):
        simulate(truth, 10, missing=1)
    with pytest.raises(TypeError, match="must be a TrueModel"):
        simulate({"slopes": [1, 1]}, 10)
