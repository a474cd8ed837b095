import numba
import numpy as np
import pytest
from helpers.designs import changed, design_from_table, regression_design
from helpers.exact_cases import assert_exact, exact_design, worst_error
from helpers.polytopes import assert_same_points, boxed
from scipy import stats

from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.geometry.polyhedra import intersect
from pymc_fiducial.model.parameters import Bounds, Parameters
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.samplers.polytope.cutting import allocate
from pymc_fiducial.samplers.polytope.sampler import PolytopeSampler
from pymc_fiducial.samplers.polytope.truncated import logistic_below, normal_outside

BIFACTOR = [[1, 1, 0]] * 3 + [[1, 0, 1]] * 3 + [[1, 0, 0]]


def sampler_for(free, n_persons=40, seed=0, box=20.0):
    """A sampler on simulated responses, some missing, and all of the first person's."""
    rng, free = np.random.default_rng(seed), np.array(free, bool)
    abilities = rng.normal(size=(n_persons, free.shape[1]))
    table = 1.0 * (rng.logistic(size=(n_persons, len(free))) < abilities @ free.T)
    table[rng.random(table.shape) < 0.1] = table[0] = np.nan
    design = design_from_table(table, free)
    intercepts, correlation = np.zeros((len(free), 1)), np.eye(free.shape[1])
    start = Parameters(intercepts, 1.0 * free, correlation, np.zeros(0), abilities)
    return design, PolytopeSampler(design, start, rng, box)


@pytest.mark.parametrize("case", ["two_pl", "two_factor"])
def test_exact_uniform_vertex_law(case):
    name = f"{case}_uniform_vertex"
    draws = sample_design(exact_design(name), draws=10_000, seed=1, method="polytope", sweeps=3)
    assert_exact(name, draws)
    assert worst_error(case, draws)[0] > 15, "the check should tell the two laws apart"


@pytest.mark.parametrize(
    "free", [np.ones((4, 1)), BIFACTOR, [[1], [1], [0]], np.ones((2, 5))], ids=np.shape
)
def test_incremental_polytopes_equal_qhulls_from_scratch(free):
    design, sampler = sampler_for(free)
    for _ in range(3):
        vectors, abilities, statistics = sampler.draw(1, 3, True)
        draw, planes, polytopes = (
            design.spec.unpack(vectors[0]),
            sampler._planes,
            sampler._polytopes,
        )
        on_box = []
        for j, q in enumerate(planes.dimension):
            own, cells = slice(*planes.start[j : j + 2]), design.responses.item == j
            rows = np.c_[
                np.ones(cells.sum()),
                abilities[0, design.responses.person[cells]][:, design.spec.map.free[j]],
            ]
            normals = rows * (2 * design.responses.category[cells, None] - 1)
            expected = intersect(*boxed(normals, planes.offsets[own])).vertices
            assert_same_points(polytopes.points[j, : polytopes.size[j], :q], expected, 1e-8)
            point = np.r_[draw.intercepts[j], draw.slopes[j, design.spec.map.free[j]]]
            assert np.linalg.norm(expected - point, axis=1).min() < 1e-8
            on_box.append(np.abs(point).max() == 20)
        assert statistics["on_box"][0] == np.mean(on_box)


def test_draws_depend_on_neither_calls_nor_storage():
    (_, whole), (design, parts) = sampler_for(BIFACTOR), sampler_for(BIFACTOR)
    parts._polytopes = allocate(design.n_items, 3, 1)
    whole.tune(5)
    expected = whole.draw(6, 2, False)[0]
    parts.tune(2)
    parts.tune(3)
    found = np.vstack([parts.draw(n, 2, abilities)[0] for n, abilities in [(1, 1), (0, 0), (5, 0)]])
    assert parts._polytopes.points.shape[1] > 8
    np.testing.assert_array_equal(found, expected)


def test_a_small_box_holds_every_draw_and_is_reported():
    _, sampler = sampler_for(np.ones((4, 1)), box=0.5)
    vectors, _, statistics = sampler.draw(200, 1, False)
    assert np.abs(vectors).max() == 0.5
    assert 0.1 < statistics["on_box"].mean() < 1


def test_a_person_without_responses_keeps_the_standard_normal():
    _, sampler = sampler_for(np.ones((3, 1)), n_persons=8)
    assert stats.kstest(sampler.draw(4000, 1, True)[1][:, 0, 0], "norm").pvalue > 1e-3


def test_large_polytope_moves_keep_the_exact_law_of_a_proportion():
    """Without slopes, a vertex is an end of the Clopper-Pearson interval, each half the time."""
    n, k = 300, 20
    design = design_from_table((np.arange(n) < k)[:, None], np.zeros((1, 1)))
    start = design.spec.unpack(np.zeros(1))._replace(abilities=np.zeros((n, 1)))
    sampler = PolytopeSampler(design, start, np.random.default_rng(0), 20.0)
    sampler.tune(100)
    shares = stats.logistic.cdf(sampler.draw(1500, 10, False)[0][:, 0])
    ends = stats.beta([k, k + 1], [n - k + 1, n - k])
    assert stats.kstest(shares, lambda p: ends.cdf(p[:, None]).mean(axis=1)).pvalue > 1e-3


@numba.njit
def truncated_draws(random, limit, low, high, gaps):
    draws = np.empty((2, 5000))
    for k in range(5000):
        draws[0, k] = logistic_below(random, limit)
        draws[1, k] = normal_outside(random, low, high, gaps.copy(), len(gaps) - 2)
    return draws


@pytest.mark.parametrize(
    ("limit", "low", "high", "gaps", "pieces"),
    [
        (0.5, -np.inf, 1.0, [], [(-np.inf, 1)]),
        (-900.0, 7.0, np.inf, [], [(7, np.inf)]),
        (900.0, -2.001, -2.0, [], [(-2.001, -2)]),
        (-8.0, -2.0, 3.0, [(0.5, 1), (-3, -1), (-0.2, 0.7), (2, 5)], [(-1, -0.2), (1, 2)]),
    ],
)
def test_truncated_laws(limit, low, high, gaps, pieces):
    random = seed_state(np.random.default_rng(0))
    gaps = np.array([*gaps, (0, 0), (0, 0)], float)
    logistic, normal = truncated_draws(random, limit, low, high, gaps)
    shares = np.exp(stats.logistic.logcdf(logistic) - stats.logistic.logcdf(limit))
    assert stats.kstest(shares, "uniform").pvalue > 1e-3

    def mass_below(x):
        return sum(stats.norm.sf(a) - stats.norm.sf(np.clip(x, a, b)) for a, b in pieces)

    assert stats.kstest(mass_below(normal) / mass_below(np.inf), "uniform").pvalue > 1e-3


TABLE = np.random.default_rng(0).integers(0, 2, (30, 4))
PLAIN = design_from_table(TABLE)


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (design_from_table(TABLE + TABLE[::-1]), "graded responses"),
        (design_from_table(TABLE, np.eye(2)[[0, 0, 1, 1]], lkj_eta=1.0), "correlated factors"),
        (design_from_table(TABLE, common_slope=True), "a slope that items share"),
        (design_from_table(TABLE, np.zeros((4, 1)), fixed=np.ones((4, 1))), "slopes fixed"),
        (regression_design(TABLE[:, 0], np.ones((30, 1))), "logistic regression"),
        (changed(PLAIN, bounds=Bounds(slopes=np.tile([0, np.inf], (4, 1, 1)))), "restricted"),
        (changed(PLAIN, person=PLAIN.responses.person // 2), "several responses"),
        (design_from_table(TABLE, np.ones((4, 8))), r"more than 7 slopes \(item 0 has 8\)"),
    ],
)
def test_models_not_covered_are_refused(design, reason):
    with pytest.raises(ValueError, match=f'does not cover.*{reason}.*method="vertex"'):
        PolytopeSampler.check(design)


def test_a_box_too_large_for_the_arithmetic_is_refused():
    with pytest.raises(ValueError, match="max_slope"):
        sampler_for(np.ones((3, 1)), box=1e12)
