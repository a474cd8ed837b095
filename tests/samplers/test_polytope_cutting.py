"""The compiled polytopes against Qhull and HiGHS, and those against known shapes."""

import numpy as np
import pytest
from helpers.polytopes import BOX, assert_same_points, boxed
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from pymc_fiducial.geometry.polyhedra import diameter, intersect
from pymc_fiducial.samplers.polytope.cutting import MAX_DIMENSION
from pymc_fiducial.samplers.polytope.vertices import find_vertices

seeds = st.integers(0, 2**32 - 1)


def compiled_vertices(normals, offsets):
    vertices, counts, _ = find_vertices(normals[None], offsets[None], BOX)
    return vertices[0, : counts[0]]


def assert_same_extent(vertices, normals, offsets, rng, tolerance=1e-6):
    """The vertices are feasible, and reach as far as HiGHS does in random directions."""
    assert np.min(vertices @ normals.T - offsets) > -1e-11
    for direction in rng.normal(size=(4, normals.shape[1])):
        best = optimize.linprog(direction, -normals, -offsets, bounds=(-BOX, BOX))
        assert np.min(vertices @ direction) == pytest.approx(best.fun, abs=tolerance)


@pytest.mark.parametrize("q", range(1, 7))
@given(seed=seeds, n_planes=st.integers(1, 40), size=st.sampled_from([1e-4, 1.0, 30.0]))
def test_compiled_vertices_are_qhulls(q, seed, n_planes, size):
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(n_planes, q))
    offsets = normals @ rng.uniform(-5, 5, q) - size * rng.exponential(size=n_planes)
    expected = intersect(*boxed(normals, offsets)).vertices
    assert_same_points(compiled_vertices(normals, offsets), expected, 1e-7)


@pytest.mark.parametrize("q", [2, 3, 4, 6])
@given(seed=seeds, exponent=st.integers(-17, -5))
def test_nearly_parallel_planes(q, seed, exponent):
    rng = np.random.default_rng(seed)
    planes = np.c_[rng.normal(size=(2 * q, q)), -rng.exponential(size=2 * q) - 0.01]
    planes = np.tile(planes, (4, 1))
    planes = rng.permutation(planes + 10.0**exponent * rng.normal(size=planes.shape))
    normals, offsets = planes[:, :-1], planes[:, -1]
    assert_same_extent(compiled_vertices(normals, offsets), normals, offsets, rng, 1e-4)


@pytest.mark.parametrize("q", [2, 3, 5])
@given(seed=seeds)
def test_many_planes_through_each_vertex(q, seed):
    rng = np.random.default_rng(seed)
    normals = rng.integers(-1, 2, (5 * q, q)) / 3
    offsets = -rng.integers(1, 3, 5 * q) / 7
    assert_same_extent(compiled_vertices(normals, offsets), normals, offsets, rng)


def test_the_most_dimensions():
    rng = np.random.default_rng(0)
    normals, offsets = rng.normal(size=(200, MAX_DIMENSION)), -rng.exponential(size=200)
    assert_same_extent(compiled_vertices(normals, offsets), normals, offsets, rng)


@pytest.mark.parametrize(("q", "n_vertices"), [(2, 3000), (3, 2 * 3000 - 4)])
def test_storage_grows_when_every_plane_is_a_facet(q, n_vertices):
    normals = np.random.default_rng(0).normal(size=(3000, q))
    if q == 2:
        angles = np.random.default_rng(0).permutation(3000) * 2 * np.pi / 3000
        normals = np.c_[np.cos(angles), np.sin(angles)]
    assert len(compiled_vertices(normals, -np.linalg.norm(normals, axis=1))) == n_vertices


def test_a_set_that_rounding_empties_keeps_a_vertex():
    normals, offsets = np.array([[1.0, 0.3], [-1.0, -0.3]]), np.array([1.0, -1.0 + 1e-14])
    assert compiled_vertices(normals, offsets) @ normals[0] == pytest.approx(1.0, abs=1e-12)


def test_an_unbounded_set_has_rays():
    normals = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, 2.0]])
    shape = intersect(normals, np.array([0.0, 0.0, 1.0, -5.0]))
    assert_same_points(shape.vertices, np.eye(2), 1e-12)
    assert_same_points(shape.rays, np.eye(2), 1e-12)
    assert list(shape.facets) == [0, 1, 2]
    half_line = intersect(np.array([[-2.0], [-1.0]]), np.array([-4.0, -3.0]))
    assert (half_line.vertices.item(), half_line.rays.item()) == pytest.approx((2.0, -1.0))


@given(seed=seeds, q=st.integers(1, 4), extra=st.integers(0, 8))
def test_rays_appear_just_when_highs_finds_no_optimum(seed, q, extra):
    rng = np.random.default_rng(seed)
    normals, offsets = rng.normal(size=(q + extra, q)), -rng.exponential(size=q + extra)
    shape = intersect(normals, offsets)
    for direction in rng.normal(size=(4, q)):
        best = optimize.linprog(direction, -normals, -offsets, bounds=(None, None))
        assert best.success == np.all(shape.rays @ direction > 0)
        if best.success:
            assert np.min(shape.vertices @ direction) == pytest.approx(best.fun)


@pytest.mark.parametrize("width", [1.0, 1e-6, 1e-10])
def test_a_thin_box_far_from_the_origin(width):
    axes = np.eye(3)
    shape = intersect(np.vstack([axes, -axes]), np.r_[5, 5, 5, -5 - width, -6, -7])
    assert len(shape.vertices) == 8
    assert np.ptp(shape.vertices, axis=0) == pytest.approx([width, 1, 2], rel=1e-4)
    assert diameter(shape.vertices) == pytest.approx(np.sqrt(5 + width**2))


def test_an_empty_set_is_refused():
    with pytest.raises(ValueError, match="no interior"):
        intersect(np.array([[1.0], [-1.0]]), np.array([1.0, 0.0]))
