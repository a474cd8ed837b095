"""The marginal likelihood and its derivatives, against brute force."""

import numpy as np
import pytest
from helpers.designs import changed, design_from_table
from helpers.integrals import (
    FREE,
    assert_derivatives,
    coefficients,
    person_log_likelihoods,
    random_case,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, sparse, stats

from pymc_fiducial.marginal import patterns
from pymc_fiducial.marginal import quadrature as marginal
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.ml.clusters import find_clusters
from pymc_fiducial.ml.likelihood import MarginalLikelihood
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities


def evaluate(design, parameters, tolerance=1e-9):
    likelihood = MarginalLikelihood(design)
    return likelihood.derivatives(coefficients(likelihood, design.spec, parameters), tolerance)


@given(
    st.integers(0, 10**6), st.sampled_from(list(FREE)), st.integers(2, 5), st.sampled_from([0, 0.4])
)
def test_derivatives_match_brute_force_along_any_direction(seed, pattern, n_categories, missing):
    design, parameters = random_case(seed, FREE[pattern], n_categories, missing)
    likelihood, step = MarginalLikelihood(design), 1e-3
    vector = design.spec.pack(parameters)
    direction = np.random.default_rng(seed).normal(size=len(vector))
    moved = [design.spec.unpack(vector + k * step * direction) for k in (-1, 0, 1)]
    along = np.subtract(*(coefficients(likelihood, design.spec, moved[k]) for k in (2, 1))) / step
    assert_derivatives(evaluate(design, parameters), along, design, moved, step)


@pytest.mark.parametrize("pattern", ["one", "bifactor"])
@pytest.mark.parametrize("n_categories", [2, 4])
def test_sparse_tables_and_small_blocks_change_nothing(monkeypatch, pattern, n_categories):
    design, parameters = random_case(0, FREE[pattern], n_categories, 0.3, n_persons=300)
    expected = evaluate(design, parameters, 1e-5)
    monkeypatch.setattr(patterns, "_SPARSE_BELOW", 2.0)
    monkeypatch.setattr("pymc_fiducial.ml.likelihood._BLOCK_SIZE", 1)
    assert sparse.issparse(next(Patterns(design).blocks(1)).counts)
    for got, wanted in zip(evaluate(design, parameters, 1e-5), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8)


def test_repeated_cells_are_binomial_counts():
    design, parameters = random_case(1, FREE["one"], 2, 0.0)
    twice = np.r_[np.arange(len(design.responses)), np.arange(30)]
    response = np.r_[design.responses.category, np.arange(30) % 2]
    design = changed(
        design,
        person=design.responses.person[twice],
        item=design.responses.item[twice],
        category=response,
    )
    expected = person_log_likelihoods(design, parameters).sum()
    assert evaluate(design, parameters).value == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("slope", [0.3, 1.7, 5.0, 20.0, 150.0])
def test_the_grid_follows_steep_items(slope):
    design = design_from_table([[1, 0, 1], [0, 1, 0]])
    parameters = Parameters(
        np.array([[0.4], [-0.3 * slope], [0.1]]), np.full((3, 1), slope), np.eye(1), np.zeros(0)
    )

    def likelihood(z, person):
        chances = category_probabilities(design.spec, parameters, np.array([[z]]))[0]
        return (
            stats.norm.pdf(z)
            * chances[range(3), design.responses.category[design.responses.person == person]].prod()
        )

    exact = [
        integrate.quad(likelihood, -9, 9, (i,), points=[-0.1, 0, 0.3], epsabs=0)[0] for i in (0, 1)
    ]
    assert evaluate(design, parameters, 1e-8).value == pytest.approx(np.log(exact).sum(), abs=1e-5)


def test_intercepts_out_of_order_have_no_likelihood():
    design, parameters = random_case(2, FREE["one"], 3, 0.0)
    assert evaluate(design, parameters._replace(intercepts=-parameters.intercepts)).value == -np.inf


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_posteriors_average_over_draws(seed, n_categories):
    design, first = random_case(seed, FREE["one"], n_categories, 0.3)
    second = first._replace(slopes=first.slopes + 1, intercepts=first.intercepts - 0.5)
    draws = Parameters(*(np.stack(pair) for pair in zip(first[:4], second[:4], strict=True)))
    found = Patterns(design)
    nodes = marginal.ability_grid(found, draws)
    masses = np.concatenate([w for _, w in marginal.ability_posteriors(found, draws, nodes)])
    chances = category_probabilities(design.spec, draws, nodes)[
        :, :, design.responses.item, design.responses.category
    ]
    for person in range(design.n_persons):
        joint = chances[..., design.responses.person == person].prod(axis=-1) * stats.norm.pdf(
            nodes[:, 0]
        )
        expected = np.mean(joint / joint.sum(axis=1, keepdims=True), axis=0)
        np.testing.assert_allclose(masses[found.of_person[person]], expected, atol=1e-12)


def test_dimension_reduction():
    specific = np.repeat(np.eye(12), 3, axis=0)
    table = np.zeros((2, 36))
    for n_general in (0, 1, 2):
        free = np.hstack([specific, np.ones((36, n_general))])
        assert find_clusters(design_from_table(table, free).spec).dimensions == n_general + 1
    with pytest.raises(ValueError, match="12-dimensional integral"):
        find_clusters(design_from_table(table, specific, lkj_eta=1.0).spec)
    with pytest.raises(ValueError, match="4-dimensional integral"):
        find_clusters(design_from_table(table, np.ones((36, 4))).spec)
