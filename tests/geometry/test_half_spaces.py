"""The law of the half-spaces given a draw."""

from collections import Counter
from itertools import combinations

import arviz as az
import numpy as np
import pytest
from helpers.exact_cases import TOLERANCE, assert_exact, exact_design
from scipy import stats

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.geometry.basis_draws import draw_bases, draw_shared_bases
from pymc_fiducial.geometry.half_spaces import box_sides, draw_inequalities, with_abilities
from pymc_fiducial.geometry.item_planes import item_planes
from pymc_fiducial.samplers.chain import sample_design

N = 20_000


def assert_basis_law(bases, normals, weights, cell):
    subsets = [s for s in combinations(range(len(cell)), bases.shape[1])]
    mass = np.array(
        [
            abs(np.linalg.det(normals[[*s]]))
            * weights[[*s]].prod()
            * (len({*cell[[*s]]}) == len(s))
            for s in subsets
        ]
    )
    counts = Counter(tuple(sorted(basis)) for basis in bases.tolist())
    found, shares = np.array([counts[s] for s in subsets]), mass / mass.sum()
    assert found.sum() == len(bases)
    tails = np.minimum(stats.binom.cdf(found, N, shares), stats.binom.sf(found - 1, N, shares))
    assert tails.min() > 1e-3 / len(subsets)


@pytest.mark.parametrize("heavy", [[], [0], [4, 5]], ids=str)
@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_bases_follow_determinant_times_weights(heavy, scale):
    rng = np.random.default_rng(0)
    normals = np.c_[np.ones(6), rng.normal(size=(6, 2)) * [1, scale]]
    weights, cell = rng.random(6), np.array([0, 1, 2, 3, 4, 4])
    weights[heavy] *= 1e9
    bases = draw_bases(np.tile(normals, (N, 1, 1)), np.tile(weights, (N, 1)), cell, rng)
    assert_basis_law(bases, normals, weights, cell)


def test_bases_of_a_shared_slope():
    rng = np.random.default_rng(0)
    column, cell = np.array([0, 1, 0, 2, 1, 2, 2, 0]), np.array([0, 0, 1, 2, 3, 4, 5, 6])
    abilities, weights = rng.normal(size=8), rng.random(8)
    tiled = np.tile(abilities, (N, 1)), np.tile(weights, (N, 1))
    bases = draw_shared_bases(*tiled, column, cell, rng)
    assert_basis_law(bases, np.c_[np.eye(3)[column], abilities], weights, cell)


def test_planes_that_cannot_meet_are_refused():
    with pytest.raises(ValueError, match="not a vertex"):
        draw_bases(
            np.ones((1, 5, 2)) * [1, 0], np.ones((1, 5)), np.arange(5), np.random.default_rng()
        )


def other_vertices(fit, rng):
    """Move each item of each draw to a random vertex of its redrawn polytope.

    Under either law that is a Gibbs step, so the law stays put only if the polytopes have theirs.
    """
    layouts = item_planes(fit.design)
    draws = with_abilities(fit, fit.draws.apply(lambda values: values[0]), rng, 8)
    moved = draws.apply(np.copy)
    sets = draw_inequalities(fit, draws, layouts, range(len(layouts)), rng)
    for layout, planes in zip(layouts, sets, strict=True):
        points, sides, k = layout.points(draws), box_sides(fit, layout), len(layout.thresholds)
        steps = planes.within(-sides - points, sides - points).corners()
        assert np.abs(steps).max(axis=2).min(axis=1).max() < 1e-5, "the draw must be a vertex"
        vertices = points[:, None] + steps
        allowed = np.any(steps != steps[:, :1], axis=2) | (np.arange(steps.shape[1]) == 0)
        if not fit.polytope:
            allowed &= np.all(np.diff(vertices[..., :k]) < -1e-7, axis=2)  # no empty category
            allowed &= np.abs(steps).max(axis=2) < 1e50
            allowed &= np.linalg.norm(vertices[..., k:], axis=2) <= 20 + 1e-5
        chosen = np.argmax(rng.random(allowed.shape) * allowed, axis=1)
        points = vertices[np.arange(len(chosen)), chosen]
        moved.intercepts[:, layout.item, layout.thresholds] = points[:, :k]
        moved.slopes[:, layout.item, layout.factors] = points[:, k:]
    assert 0.4 < np.mean(np.abs(moved.slopes - draws.slopes).max(axis=2) > 1e-4) < 0.9
    return moved.apply(lambda values: values[None])


def drift(draws, moved):
    """By how many Monte Carlo errors slopes or intercepts grow more often than they shrink."""
    errors = []
    for old, new in zip(draws[:2], moved[:2], strict=True):
        change = np.sqrt(np.nansum(new**2, axis=-1)) - np.sqrt(np.nansum(old**2, axis=-1))
        signs = np.sum(np.sign(change) * (np.abs(change) > 1e-6), axis=-1)
        errors.append(abs(signs.mean()) / az.mcse(signs, method="mean"))
    return max(errors)


def exact_fit(name, abilities):
    design, polytope = exact_design(name), name.endswith("uniform_vertex")
    method = "polytope" if polytope else "vertex"
    draws = sample_design(
        design, draws=8000, chains=1, seed=2, method=method, sweeps=6, abilities=abilities
    )
    return Fit(design, draws, "fiducial", polytope, 20.0)


@pytest.mark.parametrize(
    ("name", "abilities"),
    [
        ("two_pl", True),
        ("two_factor", True),
        ("graded", True),
        ("two_pl_uniform_vertex", True),
        ("two_factor_uniform_vertex", True),
        ("two_pl", False),
        ("correlated", False),
    ],
)
def test_another_vertex_of_the_redrawn_polytope_has_the_exact_law(name, abilities):
    fit = exact_fit(name, abilities)
    moved = other_vertices(fit, np.random.default_rng(3))
    assert_exact(name, moved)
    assert drift(fit.draws, moved) < TOLERANCE


def test_abilities_that_ignore_the_draw_fail_that_check():
    fit, rng = exact_fit("two_pl", True), np.random.default_rng(3)
    fit.draws.abilities[:] = rng.permutation(fit.draws.abilities, axis=1)
    assert drift(fit.draws, other_vertices(fit, rng)) > TOLERANCE
