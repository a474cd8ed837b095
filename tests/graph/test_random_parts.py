"""What `write` draws at random follows the right law."""

import numpy as np
import pytest
from helpers.model_forms import FORMS
from helpers.readings import some_parameters
from scipy import stats

from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.probabilities import category_probabilities

DRAWS = 2000


def repeated(design, **changes):
    one = some_parameters(design, np.random.default_rng(0), 1)._replace(**changes)
    return one.apply(lambda x: np.repeat(x, DRAWS, axis=0))


@pytest.mark.parametrize("name", ["imputed", "cumulative_gaps_imputed"])
def test_imputed_responses_follow_the_model(name):
    reading = read_model(FORMS[name].model())
    parameters = repeated(reading.design)
    drawn = reading.write(parameters, np.random.default_rng(1))["y_unobserved"]
    first = parameters.apply(lambda x: x[0])
    expected = category_probabilities(reading.design.spec, first, first.abilities)
    expected = expected[np.isnan(FORMS[name].table)]
    counts = np.sum(drawn[..., None] == np.arange(expected.shape[1]), axis=0)
    tails = np.minimum(
        stats.binom.cdf(counts, DRAWS, expected), stats.binom.sf(counts - 1, DRAWS, expected)
    )
    assert tails.min() > 1e-4 / tails.size


def test_without_abilities_the_large_variables_are_left_out():
    reading = read_model(FORMS["imputed"].model())
    values = reading.write(repeated(reading.design, abilities=None), np.random.default_rng(1))
    assert set(values) == {"a", "d"}
    assert reading.ability_names == ["theta", "y_unobserved", "y"]
