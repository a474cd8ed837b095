"""Each pattern's posterior takes its own normal law, on a grid and by importance sampling."""

import numpy as np
import pytest
from helpers.designs import design_from_table
from helpers.integrals import FREE, MIXED, joint_masses, person_log_likelihoods, random_case
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_fiducial.marginal import likelihoods
from pymc_fiducial.marginal.importance import sample_over_draws, sample_under_draw
from pymc_fiducial.marginal.imputation import population_nodes
from pymc_fiducial.marginal.patterns import Patterns, distinct_persons
from pymc_fiducial.marginal.quadrature import ability_grid, ability_posteriors
from pymc_fiducial.model.families import CumulativeProbit, PartialCredit

LAWS = {"groups": st.sampled_from([0, 3]), "covariates": st.sampled_from([0, 2])}
FAMILIES = st.sampled_from([{}, {"family": MIXED}])


def two_draws(design, first):
    vector = design.spec.pack(first)
    return design.spec.unpack(np.stack([vector, 1.3 * vector]))


def exact_moments(design, draws):
    """Return (person, 2, factor) means and mean squares, averaged over the draws."""
    moments = [
        [[m @ x / m.sum(), m @ x**2 / m.sum()] for x, m in joint_masses(design, draw, 40)]
        for draw in draws.each()
    ]
    return np.mean(moments, axis=0)


def found_moments(patterns, samples):
    blocks = [np.stack([x @ w[..., None], x**2 @ w[..., None]], 1) for _, x, w in samples]
    return np.concatenate(blocks)[patterns.of_person, ..., 0]


def on_grid(design, draws):
    patterns = Patterns(design)
    nodes = ability_grid(patterns, draws)
    blocks = ability_posteriors(patterns, draws, nodes)
    return found_moments(patterns, ((rows, nodes.T[None], masses) for rows, masses in blocks))


def test_patterns_tell_groups_and_covariates_apart():
    signs = [[1, 1], [-1, -1], [1, 1], [1, 1], [-1, -1], [-1, -1]]
    design = design_from_table([[0, 1]] * 6, group=[0, 0, 0, 1, 1, 1], covariates=signs)
    first, of_person, _ = distinct_persons(design.responses)
    assert first[of_person].tolist() == [0, 1, 0, 3, 4, 4]


@given(st.integers(0, 10**6), st.sampled_from(["one", "full"]), st.integers(2, 4), st.data())
def test_grid_posteriors_match_brute_force(seed, pattern, n_categories, data):
    laws = {name: data.draw(strategy) for name, strategy in LAWS.items()} | data.draw(FAMILIES)
    design, first = random_case(seed, FREE[pattern], n_categories, 0.2, **laws)
    draws = two_draws(design, first)
    np.testing.assert_allclose(on_grid(design, draws), exact_moments(design, draws), atol=1e-3)


@pytest.mark.parametrize(("mean", "scale"), [(40.0, 1.0), (0.5, 0.02), (-3.0, 12.0)])
def test_the_grid_follows_each_group(mean, scale):
    design, first = random_case(0, FREE["one"], 2, 0.0, groups=2)
    first = first._replace(slopes=first.slopes / max(scale, 1))
    first.group_means[1], first.group_covariances[1] = mean, scale**2
    draws = first.apply(lambda values: values[None])
    np.testing.assert_allclose(on_grid(design, draws), exact_moments(design, draws), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("pattern", "more"),
    [("separate", {"lkj_eta": 1.0}), ("separate", {"family": MIXED}), ("full", {"family": MIXED})],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), **LAWS)
def test_importance_samples_match_brute_force(pattern, more, seed, groups, covariates):
    design, first = random_case(seed, FREE[pattern], 3, 0.1, 14, groups, covariates, **more)
    patterns, draws = Patterns(design), two_draws(design, first)
    found = found_moments(patterns, sample_over_draws(patterns, draws, 128))
    np.testing.assert_allclose(found, exact_moments(design, draws), atol=0.03, rtol=0.02)
    samples = sample_under_draw(patterns, first, 4096, np.random.default_rng(seed))
    exact = exact_moments(design, first.apply(lambda values: values[None]))
    np.testing.assert_allclose(found_moments(patterns, samples), exact, atol=0.03, rtol=0.02)


@pytest.mark.parametrize("pattern", FREE)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), more=FAMILIES, **LAWS)
def test_log_likelihoods_match_brute_force(pattern, seed, more, groups, covariates):
    design, first = random_case(seed, FREE[pattern], 3, 0.2, 14, groups, covariates, **more)
    patterns, draws = Patterns(design), two_draws(design, first)
    exact = [person_log_likelihoods(design, draw) for draw in draws.each()]
    found = likelihoods.log_likelihoods(patterns, draws)[:, patterns.of_person]
    np.testing.assert_allclose(found, exact, atol=1e-4 if pattern == "one" else 0.01)


def test_few_points_are_corrected_by_a_pilot(monkeypatch):
    design, first = random_case(0, np.repeat(np.eye(4), 4, axis=0), 2, 0.1, 100, lkj_eta=1.0)
    noise = 0.03 * np.random.default_rng(0).normal(size=(20, design.spec.size))
    patterns, draws = Patterns(design), design.spec.unpack(design.spec.pack(first) + noise)
    accurate = likelihoods.log_likelihoods(patterns, draws)
    monkeypatch.setattr(likelihoods, "_EVALUATIONS", 1)
    assert np.std(likelihoods.log_likelihoods(patterns, draws) - accurate) < 0.02


@pytest.mark.parametrize("family", [CumulativeProbit(), PartialCredit()])
def test_the_grid_is_fine_enough_for_a_long_test(family):
    design, first = random_case(0, np.ones((60, 1)), 5, 0.0, 30, family=[family] * 60)
    draws = first._replace(slopes=first.slopes * 2).apply(lambda values: values[None])
    patterns = Patterns(design)
    means = [
        np.concatenate([masses @ nodes for _, masses in ability_posteriors(patterns, draws, nodes)])
        for nodes in (ability_grid(patterns, draws), np.linspace(-6, 6, 2001)[:, None])
    ]
    np.testing.assert_allclose(*means, atol=1e-5)


@given(st.integers(0, 10**6), st.sampled_from(["one", "full"]), st.data())
def test_the_population_is_the_mixture_of_the_persons_laws(seed, pattern, data):
    laws = {name: data.draw(strategy) for name, strategy in LAWS.items()}
    design, values = random_case(seed, FREE[pattern], 2, 0.1, **laws)
    nodes, weights = population_nodes(design, values)
    means = design.spec.population.person_means(design.responses, values)
    covariances = design.spec.population.moments(values)[1][design.responses.groups]
    np.testing.assert_allclose(weights @ nodes, means.mean(axis=0), atol=2e-3)
    second = covariances.mean(axis=0) + means.T @ means / len(means)
    np.testing.assert_allclose((nodes.T * weights) @ nodes, second, atol=0.01)
