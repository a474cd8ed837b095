import numpy as np
import pytest
from helpers.constructed_fits import scattered, true_model

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.rotations import ROTATIONS, rotation_limits, true_rotation
from pymc_fiducial.studies.trial import Trial
from pymc_fiducial.studies.truth import TrueModel

SLOPES = np.repeat(1.5 * np.linalg.cholesky([[1, 0.5], [0.5, 1]]), 4, axis=0)
TRUTH = TrueModel(np.zeros(8), SLOPES, free=True)


@pytest.mark.parametrize("method", ["quartimin", "target"])
def test_simple_structure_has_its_own_correlation(method):
    true = dict(zip(*true_rotation(method, TRUTH, 0.0), strict=True))
    assert true[f"{method}_correlation[factor1, factor2]"] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("method", ROTATIONS)
@pytest.mark.parametrize("seed", range(2))
def test_draws_near_the_truth_give_its_rows_in_any_orientation(method, seed):
    draws = scattered(TRUTH, 20, 0.005, seed).apply(lambda values: values[None])
    quarter_turn = np.array([[0.0, 1.0], [-1.0, 0.0]])
    draws = draws.transform(quarter_turn, quarter_turn.T)
    rng = np.random.default_rng(0)
    fit = Fit(TRUTH.draw(50, rng), draws, "fiducial", False, 20.0)
    labels, limits = rotation_limits(method, Trial(fit, TRUTH, 0.95, rng))
    true_labels, true = true_rotation(method, TRUTH, 0.0)
    assert labels == true_labels
    np.testing.assert_allclose(limits, [true, true], atol=0.02)


def test_a_study_refuses_to_rotate_a_confirmatory_truth():
    with pytest.raises(ValueError, match="Only an exploratory fit"):
        coverage_study(true_model(8, 2, structure="correlated"), 100, metric="quartimin")
