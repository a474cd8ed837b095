"""The stored exact cases against their generator."""

import numpy as np
import pytest
from helpers.exact_cases import ALL_CASES, PROBABILITIES, TOLERANCE, quantity
from helpers.rejection import draw_exactly, effective_size

NO_POLYTOPE = {"two_pl_groups", "two_pl_regression", "guessing"}


def worst_error(case, draws, weights):
    """The most standard errors by which the weight below a stored quantile is off."""
    share = 1 / effective_size(weights) + 1 / case["effective_draws"]
    errors = []
    for key, quantiles in case["quantiles"].items():
        excess = quantity(draws, key).T - quantiles  # rounded quantiles may sit on an atom
        low, high = (np.average(excess < edge, 0, weights) for edge in (-5e-4, 5e-4))
        off = np.maximum(low - PROBABILITIES, PROBABILITIES - high)
        errors.append(off / np.sqrt(PROBABILITIES * (1 - PROBABILITIES) * share))
    return np.max(errors)


@pytest.mark.parametrize("name", sorted(ALL_CASES.keys() - NO_POLYTOPE))
@pytest.mark.slow
def test_the_generator_gives_the_stored_quantiles_and_tells_the_laws_apart(name):
    draws = draw_exactly(ALL_CASES[name], 600, np.random.default_rng(0))
    assert worst_error(ALL_CASES[name], *draws) < TOLERANCE
    if "law" in ALL_CASES[name]:
        assert worst_error(ALL_CASES[name.removesuffix("_uniform_vertex")], *draws) > 2 * TOLERANCE
