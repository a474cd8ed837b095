import numpy as np
import pytest
from helpers.constructed_fits import as_table, true_model
from helpers.designs import design_from_table
from helpers.routing import up_and_down

from pymc_fiducial.factors.pairs import Pairs
from pymc_fiducial.factors.reference import reference_loadings, standard_scores
from pymc_fiducial.ml.maximize import maximize


@pytest.mark.parametrize("n_reversed", [0, 3])
def test_an_adaptive_test_is_fitted_with_the_right_signs(n_reversed):
    rng = np.random.default_rng(0)
    table = up_and_down(as_table(true_model(20).draw(3000, rng)).to_numpy(), rng)
    table[:, :n_reversed] = 1 - table[:, :n_reversed]
    signs, design = np.where(np.arange(20) < n_reversed, -1, 1), design_from_table(table)
    pairs = Pairs(design.responses)
    products = pairs.products(standard_scores(design.responses))
    assert (signs[pairs.first] * signs[pairs.second] * products).min() < 0
    np.testing.assert_array_equal(np.sign(reference_loadings(design)[:, 0]), signs)
    maximum = maximize(design)
    slopes = maximum.coordinates.parameters(maximum.point).slopes[:, 0]
    np.testing.assert_array_equal(np.sign(slopes), signs)
