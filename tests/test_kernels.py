"""The kernels' numerical shortcuts against plain double-precision versions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from vertex_chains import tuned_sampler

from pymc_fiducial.design import design_from_table
from pymc_fiducial.kernels import random
from pymc_fiducial.kernels.compiled import kernel
from pymc_fiducial.kernels.grid import SCALE
from pymc_fiducial.kernels.lanes import as_lanes, exp, lane_zeros, log
from pymc_fiducial.numerics.response import category_probabilities
from pymc_fiducial.sampling.op import compile_kernel


class Leaves(NamedTuple):
    x: np.ndarray
    lanes: np.ndarray
    scalars: np.ndarray
    state: np.ndarray


@kernel
def fill_leaves(leaves):
    x, out = as_lanes(leaves.x), as_lanes(leaves.lanes)
    random.fill_uniform(leaves.state, leaves.lanes[2])
    random.fill_uniform(leaves.state, leaves.lanes[3])
    for k in range(len(x)):
        out[0, k], out[1, k] = exp(-x[k]), log(x[k])
        out[3, k] = random.normal_lanes(out[2, k], out[3, k])
    for k in range(leaves.scalars.shape[1]):
        leaves.scalars[0, k] = random.normal(leaves.state)
        leaves.scalars[1, k] = random.chi_square(leaves.state, 1.0)
        leaves.scalars[2, k] = random.chi_square(leaves.state, 7.0)


@pytest.fixture(scope="module")
def leaves():
    state = random.seed_state(np.random.default_rng(0))
    leaves = Leaves(lane_zeros(20_000), lane_zeros(4, 20_000), np.zeros((3, 200_000)), state)
    leaves.x[:] = np.geomspace(1e-9, 40, len(leaves.x))
    compile_kernel(fill_leaves, leaves)(leaves)
    return leaves


def test_lane_functions_have_single_precision(leaves):
    x, epsilon = leaves.x.astype(float), np.finfo(np.float32).eps
    assert np.all(np.abs(leaves.lanes[0] / np.exp(-x) - 1) < epsilon * (2 + x))
    assert np.all(np.abs(leaves.lanes[1] - np.log(x)) < epsilon * (1 + np.abs(np.log(x))))


def test_random_numbers_follow_their_laws(leaves):
    laws = [stats.uniform, stats.norm, stats.norm, stats.chi2(1), stats.chi2(7)]
    for values, law in zip([*leaves.lanes[2:], *leaves.scalars], laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 1e-4


def random_design(seed, n_persons, n_items, n_categories, n_factors=1, missing=0.2):
    rng = np.random.default_rng(seed)
    latent = 2 * rng.normal(size=(n_persons, 1)) + rng.logistic(size=(n_persons, n_items))
    table = np.digitize(latent, np.linspace(-1, 1, n_categories - 1)).astype(float)
    table[rng.random(table.shape) < missing] = np.nan
    table[:2] = [[0], [n_categories - 1]]
    free = rng.random((n_items, n_factors)) < 0.7
    free[:, 0] = free[:2] = True
    return design_from_table(table, free)


sizes = (st.integers(0, 999), st.integers(25, 2000), st.integers(3, 9), st.integers(2, 4))


@given(*sizes, st.integers(1, 5), st.sampled_from(["dense", "sparse"]))
def test_packed_cells_give_the_plain_gradient_and_curvature(seed, n, m, k, n_factors, kind):
    design = random_design(seed, n, m, k, n_factors)
    sampler = tuned_sampler(design, kind)
    sampler.tuning.moves[0] = 0
    vectors, abilities, _ = sampler.draw(1, 1, True)
    point, item = design.unpack(vectors[0]), sampler.numbering.order[-1]
    cells, exists = design.item == item, np.flatnonzero(design.thresholds[item])
    x = abilities[0, design.person[cells]][:, design.free[item]]
    rank = np.searchsorted(exists, design.response[cells])

    size = len(exists) + x.shape[1]
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    for column, threshold in enumerate(exists):
        near = (rank == column) | (rank == column + 1)
        rows = np.column_stack([np.eye(len(exists))[[column] * near.sum()], x[near]])
        slopes = point.slopes[item, design.free[item]]
        chance = special.expit(point.intercepts[item, threshold] + x[near] @ slopes)
        gradient += rows.T @ ((rank[near] > column) - chance)
        hessian += rows.T * (chance * (1 - chance)) @ rows

    work = sampler.work  # the last item's sums are still there
    packed = work.lane_hessian.reshape(len(work.lane_hessian), -1, 16).sum(axis=-1)[:size, :size]
    np.testing.assert_allclose(np.tril(packed), np.tril(hessian), rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(
        work.lane_gradient.reshape(-1, 16).sum(1)[:size], gradient, atol=1e-3
    )


@given(*sizes, st.floats(0.1, 19))
def test_the_grid_gives_the_marginal_likelihood_of_items_however_steep(seed, n, m, k, steepest):
    design = random_design(seed, n, m, 2)
    sampler, rng = tuned_sampler(design, "integrated"), np.random.default_rng(seed)
    slopes = steepest * np.r_[np.ones(k - 1), rng.uniform(-1, 1, m - k + 1) ** 3]
    point = design.unpack(np.r_[rng.uniform(-0.5, 0.5, m) * np.hypot(1, slopes), slopes])
    sampler.probe(sampler.coordinates(sampler.numbering.values(point))[None])

    nodes = np.linspace(-9, 9, 1801)
    table = np.log(category_probabilities(design, point, nodes[:, None]))
    chosen = np.zeros((design.n_persons, m, 2))
    chosen[design.person, design.item, design.response] = 1
    plain = np.exp(np.tensordot(chosen, table, ((1, 2), (1, 2)))) @ stats.norm.pdf(nodes) * 0.01
    gridded = sampler.grid.likelihoods[sampler.grid.of_person] / SCALE / np.sqrt(2 * np.pi)
    assert np.abs(gridded - plain) @ (1 / np.maximum(plain, 1e-3)) / n < 1e-4


@given(*sizes, st.booleans())
def test_the_integrated_gradient_is_that_of_its_density(seed, n, m, k, common):
    design = replace(random_design(seed, n, m, k), common_slope=common)
    sampler = tuned_sampler(design, "integrated")
    rng, thresholds = np.random.default_rng(seed), design.thresholds
    intercepts = np.linspace(1, -1, k - 1) + rng.normal(size=(m, 1))
    slopes = rng.uniform(0.5, 3, 1 if common else m)
    point = design.unpack(np.r_[intercepts[thresholds], slopes])
    centre = sampler.coordinates(sampler.numbering.values(point))
    step = 0.01 * rng.normal(size=len(centre))
    density, gradient = sampler.probe(centre + np.outer([-1, 0, 1], step))
    simpson = (gradient[0] + 4 * gradient[1] + gradient[2]) @ step / 3
    assert density[2] - density[0] == pytest.approx(simpson, abs=5e-6 * n * m**0.5 + 1e-3)


def test_abilities_drawn_from_the_grid_follow_the_explicit_ones():
    design = random_design(0, 30, 4, 3)
    products = []
    for kind in ("integrated", "dense"):
        sampler = tuned_sampler(design, kind)
        vectors, abilities, _ = sampler.draw(4000, 20, True)
        direction = np.sign(design.unpack(vectors).slopes.sum(axis=1))
        products.append(np.hstack([abilities[..., 0] * direction, abilities[..., 0] ** 2]))
    batches = np.reshape(products, (2, 100, 40, -1)).mean(axis=2)
    assert stats.ttest_ind(*batches, equal_var=False).pvalue.min() > 1e-5
