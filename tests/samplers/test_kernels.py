"""The kernels' numerical shortcuts against plain double-precision versions."""

import os
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

import numba
import numpy as np
import pytest
from helpers.designs import design_from_table, regression_design
from helpers.vertex_chains import FORMATS, random_design, tuned_sampler
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_fiducial.compiled import random
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.compiled.lanes import as_lanes, exp, lane_zeros, log, transpose
from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.model import families
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.samplers.explicit import arrays
from pymc_fiducial.samplers.explicit.item_move import RIDGE, gather_features, log_likelihood
from pymc_fiducial.samplers.explicit.joint_move import PAIRS, STEP, centred_logistic
from pymc_fiducial.samplers.integrated import hmc
from pymc_fiducial.samplers.integrated.grid import COARSER
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.summed import arrays as summed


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
        out[4, k], out[5, k] = centred_logistic(x[k]), x[k]
    transpose(out[5])
    for k in range(leaves.scalars.shape[1]):
        leaves.scalars[0, k] = random.normal(leaves.state)
        leaves.scalars[1, k] = random.chi_square(leaves.state, 1.0)
        leaves.scalars[2, k] = random.chi_square(leaves.state, 7.0)


@pytest.fixture(scope="module")
def leaves():
    state = random.seed_state(np.random.default_rng(0))
    leaves = Leaves(lane_zeros(20_000), lane_zeros(6, 20_000), np.zeros((3, 200_000)), state)
    leaves.x[:] = np.geomspace(1e-9, 40, len(leaves.x))
    run_kernel(fill_leaves, leaves)
    return leaves


def test_lane_functions_have_single_precision(leaves):
    x, epsilon = leaves.x.astype(float), np.finfo(np.float32).eps
    assert np.all(np.abs(leaves.lanes[0] / np.exp(-x) - 1) < epsilon * (2 + x))
    assert np.all(np.abs(leaves.lanes[1] - np.log(x)) < epsilon * (1 + np.abs(np.log(x))))


def test_the_force_takes_the_logistic_function_to_its_stated_precision(leaves):
    np.testing.assert_allclose(leaves.lanes[4] + 0.5, special.expit(leaves.x), rtol=0, atol=3e-5)


def test_lanes_transpose(leaves):
    np.testing.assert_array_equal(leaves.lanes[5, :256], leaves.x[:256].reshape(16, 16).T.ravel())


def test_random_numbers_follow_their_laws(leaves):
    laws = [stats.uniform, stats.norm, stats.norm, stats.chi2(1), stats.chi2(7)]
    for values, law in zip([*leaves.lanes[2:4], *leaves.scalars], laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 1e-4


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_a_run_with_bounds_checks_catches_an_index_past_either_end():
    for person in (-1, 10**6):
        sampler = tuned_sampler(random_design(0, 30, 4, 2))
        sampler.state.slot_person[0] = person
        with pytest.raises(IndexError):
            sampler.draw(1, 1, False)


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="runs no kernel")
def test_without_a_compiler_the_package_imports_and_sampling_says_why_it_cannot():
    script = (
        "import pymc_fiducial as pf; pf.sample(pf.two_pl([[0, 1, 1], [1, 0, 0], [1, 1, 0]] * 9))"
    )
    settings = {
        "env": os.environ | {"NUMBA_DISABLE_JIT": "1"},
        "capture_output": True,
        "text": True,
    }
    error = subprocess.run([sys.executable, "-c", script], **settings).stderr.splitlines()[-1]
    assert error.startswith("RuntimeError") and "Unset NUMBA_DISABLE_JIT" in error


sizes = (st.integers(0, 999), st.integers(25, 2000), st.integers(3, 9), st.integers(2, 4))
populations = st.sampled_from([False, "group", "covariates"])


class Sums(NamedTuple):
    """A block's log-likelihood and gradient, above minus its second derivatives."""

    block: np.ndarray
    out: np.ndarray


@kernel
def sum_block(layout, state, work, sums):
    block, out = sums.block[0], sums.out
    gather_features(layout, state, work, block)
    out[0, len(out) - 1] = log_likelihood(layout, state, work, block, True)
    for a in range(len(out) - 1):
        out[0, a] = work.gradient[a]
        for b in range(a + 1):
            out[a + 1, b] = work.hessian[a, b] - RIDGE * (a == b)


def packed_sums(sampler, block):
    size = sampler.numbering.sizes[block]
    sums = Sums(np.array([block]), np.zeros((size + 1, size + 1)))
    run_kernel(sum_block, sampler.layout, sampler.state, sampler.work, sums)
    return sums.out[0, -1], sums.out[0, :-1], sums.out[1:, :-1]


@given(*sizes, st.integers(1, 5), st.sampled_from(["dense", "sparse"]))
def test_packed_cells_give_the_plain_gradient_and_curvature(seed, n, m, k, n_factors, kind):
    design, block = random_design(seed, n, m, k, n_factors), seed % m
    sampler = tuned_sampler(design, kind)
    vectors, abilities, _ = sampler.draw(1, 1, True)
    point, item = design.spec.unpack(vectors[0]), sampler.numbering.order[block]
    cells, exists = design.responses.item == item, np.flatnonzero(design.spec.thresholds[item])
    x = abilities[0, design.responses.person[cells]][:, design.spec.map.free[item]]
    rank = np.searchsorted(exists, design.responses.category[cells])

    size = len(exists) + x.shape[1]
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    for column, threshold in enumerate(exists):
        near = (rank == column) | (rank == column + 1)
        rows = np.column_stack([np.eye(len(exists))[[column] * near.sum()], x[near]])
        slopes = point.slopes[item, design.spec.map.free[item]]
        chance = special.expit(point.intercepts[item, threshold] + x[near] @ slopes)
        gradient += rows.T @ ((rank[near] > column) - chance)
        hessian += rows.T * (chance * (1 - chance)) @ rows

    _, packed_gradient, packed_hessian = packed_sums(sampler, block)
    np.testing.assert_allclose(packed_hessian, np.tril(hessian), rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(packed_gradient, gradient, atol=1e-3)


@pytest.mark.slow
def test_a_million_cells_leave_no_noise_in_an_items_log_likelihood():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1_000_000, 1)), rng.random(1_000_000) < 0.5
    sampler, errors = Plan(regression_design(y, x), "vertex", 20.0, 1).sampler(rng), []
    for slope in rng.normal(1, 0.002, 8):
        sampler.state.values[0] = slope
        logits = slope * sampler.state.features[1].astype(float)
        errors.append(packed_sums(sampler, 0)[0] - special.log_expit((2 * y - 1) * logits).sum())
    assert np.std(errors) < 0.03  # the rounding of a slope alone makes 0.01


@given(*sizes[:3], st.sampled_from(FORMATS), st.sampled_from([0, 0.2, 0.7]), st.floats(0.1, 11))
def test_the_grid_gives_the_marginal_likelihood_however_steep(seed, n, m, form, missing, steepest):
    design = random_design(seed, n + 100, m, form[1], missing=missing, family=form[0])
    sampler = tuned_sampler(design, "carried" if seed % 2 else "integrated")
    rng = np.random.default_rng(seed)
    slopes = np.flatnonzero(sampler.roles.is_slope)
    sampler.position[slopes] = np.arcsinh(steepest * rng.uniform(-1, 1, len(slopes)) ** 3 / 1.7)
    assume(np.isfinite(sampler.probe(sampler.position[None])[0]))
    point = design.spec.unpack(sampler.draw(1, 0, False)[0][0])

    nodes, responses = np.linspace(-9, 9, 1801), design.responses
    table = category_probabilities(design.spec, point, nodes[:, None]).reshape(len(nodes), -1)
    chosen = np.zeros((design.n_persons, table.shape[1]))
    chosen[responses.person, responses.codes] = 1
    plain = special.logsumexp(chosen @ np.log(table.T + 1e-300) - nodes**2 / 2, axis=1, b=0.01)
    free = sampler.basis.held[sampler.layout.positions] == 0
    gridded = sampler.grid.sums[0, -1]
    if sampler.layout.between.any():  # the widths of the middle categories are kept elsewhere
        widths = np.log(-np.expm1(np.diff(point.intercepts)))
        gridded += (
            chosen[free].sum(axis=0) @ np.nan_to_num(np.pad(widths, [(0, 0), (1, 1)])).ravel()
        )
    assert gridded == pytest.approx(plain[free].sum(), abs=2e-4 * n + 0.01)


@given(*sizes[:3], st.sampled_from(FORMATS), st.booleans(), st.booleans(), populations)
def test_the_integrated_gradient_is_that_of_its_density(seed, n, m, form, common, sparse, varied):
    structure = {"family": form[0], "common_slope": common and not form[0].nominal}
    varied = varied and not form[0].nominal and (common or not form[0].shares_steps) and varied
    design = random_design(seed, n + 200, m, form[1], 1, 0.1 + 0.6 * sparse, varied, **structure)
    sampler, rng = tuned_sampler(design, "carried"), np.random.default_rng(seed)
    step = 0.005 * rng.normal(size=len(sampler.position))
    density, gradient = sampler.probe(sampler.position + np.outer([-1, 0, 1], step))
    assume(np.isfinite(density).all())
    simpson = (gradient[0] + 4 * gradient[1] + gradient[2]) @ step / 3
    assert density[2] - density[0] == pytest.approx(simpson, abs=5e-6 * n * m**0.5 + 2e-3)


def test_a_vanishing_guess_has_no_level_stretch_to_hold_a_chain():
    design = random_design(0, 1000, 6, 2, family=families.Guessing())
    sampler = tuned_sampler(design, "integrated")
    points = np.tile(sampler.position, (60, 1))
    points[:, sampler.roles.ridges[0, 0]] = np.linspace(-1, -10, 60)
    density = sampler.probe(points)[0]
    inside = density[np.isfinite(density)]
    assert len(inside) > 3 and (np.diff(inside) < -1).all()


@given(*sizes, populations)
def test_sums_kept_through_exchanges_are_those_of_a_fresh_start(seed, n, m, k, varied):
    sampler = tuned_sampler(
        random_design(seed, n + 30 * bool(varied), m, k, varied=varied), "carried"
    )
    sampler.hmc.steps[0], sampler.basis.rounds[0] = 0, 1
    sampler.draw(1, 20, False)
    sampler.probe(sampler.position[None])
    np.testing.assert_allclose(*sampler.grid.sums[:2], atol=1e-3 + 1e-5 * n)


@pytest.mark.parametrize(("n", "missing"), [(20_000, 0.0), (1500, 0.5)])
@pytest.mark.parametrize("form", FORMATS[:2] + FORMATS[4:6])
def test_a_coarsened_grid_leaves_the_law_where_it_is(form, n, missing):
    design = random_design(0, n, 24, form[1], missing=missing, family=form[0])
    sampler = Plan(design, "vertex", 20.0, 1).sampler(np.random.default_rng(0), "integrated")
    sampler.tune(10)
    spacing = sampler.grid.spacing
    chosen = spacing[COARSER]
    assert (sampler.grid.n_packs[1] > 1) == (n == 20_000)
    for _ in range(10):
        sampler.draw(1, 1, False)
        gradients = []
        for spacing[COARSER] in (0.7, chosen):
            gradients.append(sampler.probe(sampler.position[None])[1][0])
        shifts = sampler.root.T @ np.subtract(*gradients)
        assert np.abs(shifts).max() < 0.03  # standard deviations


@given(st.floats(0.45, 0.69), st.integers(1, 5))
def test_kicks_add_up_the_waves_of_a_cubic_force_exactly(turn, steps):
    whole = np.pi * turn
    with mock.patch.object(hmc, "_wave", hmc._wave.py_func):
        outer, between = hmc._kick_times.py_func(whole / steps, steps)
    weights, times = np.r_[outer, [between] * (steps - 1), outer], np.linspace(0, whole, steps + 1)
    for frequency in (1, 3)[:steps]:
        integral = (np.exp(1j * frequency * whole) - 1) / (1j * frequency)
        assert weights @ np.exp(1j * frequency * times) == pytest.approx(integral)


@given(sizes[0], st.integers(6, 40), st.integers(3, 40))
def test_pair_sums_kept_through_the_ability_moves_are_those_over_all_bases(seed, n, m):
    design = random_design(seed, n, m, 2)
    sampler = tuned_sampler(design, "summed")
    vectors, abilities, _ = sampler.draw(1, 1, True)
    point, z, responses = design.spec.unpack(vectors[0]), abilities[0], design.responses
    signs = responses.table(2.0 * responses.category - 1).toarray()
    weights = special.expit(-signs * (point.intercepts + point.slopes @ z.T).T) * (signs != 0)
    plain = np.einsum("ij,ik,kj->j", weights, np.abs(z - z.T), weights) / 2
    kept = sampler.sheet.sums[summed.PAIRS, :m]
    np.testing.assert_allclose(kept, plain, rtol=1e-3, atol=1e-5 * n)


@given(*sizes[:3], st.integers(1, 5))
def test_short_joint_steps_keep_the_energy_so_the_force_is_the_gradient(seed, n, m, n_factors):
    sampler = tuned_sampler(random_design(seed, n, m, 2, n_factors), "joint")
    sampler.tuning.moves[0], sampler.layout.max_slope[0] = arrays.JOINT, np.inf
    sampler.joint.settings[[STEP, PAIRS]] = 0.01, 25
    vectors = sampler.draw(21, 1, False)[0]
    assert np.diff(vectors, axis=0).any(axis=1).sum() >= 18


@pytest.mark.parametrize("slopes", [[0.3, 0.5, 1, 1], [15, 1, -2, 8], [4, 4, 4, 4]])
def test_abilities_drawn_from_the_grid_follow_quadrature(slopes):
    table = np.array([[1, 1, 0, 1], [0, np.nan, 1, 0], [1, 0, 1, 0], [np.nan, 0, 0, 1]] * 8)
    design = design_from_table(table, np.zeros((4, 1)), fixed=np.c_[slopes] * 1.0)
    sampler = tuned_sampler(design, "integrated")
    vectors, abilities, _ = sampler.draw(20_000, 0, True)
    nodes = np.linspace(-8, 8, 16_001)
    logits = design.spec.unpack(vectors[0]).intercepts + np.outer(slopes, nodes)
    for pattern, responses in enumerate(table[:4, :, None]):
        density = np.nanprod(special.expit((2 * responses - 1) * logits), axis=0)
        density *= stats.norm.pdf(nodes)
        free = (np.arange(32) % 4 == pattern) & (sampler.basis.held == 0)
        levels = np.interp(
            abilities[:, free].ravel(), nodes + 5e-4, density.cumsum() / density.sum()
        )
        assert stats.kstest(levels, "uniform").pvalue > 1e-4


def test_abilities_drawn_from_the_grid_follow_the_explicit_ones():
    design = random_design(0, 30, 4, 3)
    products = []
    for kind in ("integrated", "dense"):
        sampler = tuned_sampler(design, kind)
        vectors, abilities, _ = sampler.draw(4000, 20, True)
        direction = np.sign(design.spec.unpack(vectors).slopes.sum(axis=1))
        products.append(np.hstack([abilities[..., 0] * direction, abilities[..., 0] ** 2]))
    batches = np.reshape(products, (2, 100, 40, -1)).mean(axis=2)
    assert stats.ttest_ind(*batches, equal_var=False).pvalue.min() > 1e-5
