"""The normal approximation, on laws whose moments are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special

from pymc_fiducial.samplers.integrated.approximation import (
    covariance_root,
    differences,
    find_mode,
    widen,
)


def normal_law(seed, n_items, width):
    """Items' own curvatures, less two directions in which all move together, as a frame does."""
    rng = np.random.default_rng(seed)
    own = [np.linalg.cholesky(np.cov(rng.normal(size=(width, 12)))) for _ in range(n_items)]
    root = 20 * linalg.block_diag(*own)
    frame = np.linalg.qr(rng.normal(size=(len(root), 2))).Q
    curvature = root @ (np.eye(len(root)) - 0.9 * frame @ frame.T) @ root.T
    mode, probed = rng.normal(size=len(root)), []

    def probe(points):
        probed.extend(points)
        gradients = (mode - points) @ curvature
        return np.vecdot(points - mode, gradients) / 2, gradients

    return probe, mode, curvature, probed


@given(st.integers(0, 1000), st.integers(1, 150), st.integers(2, 4), st.booleans())
def test_the_root_whitens_a_normal_law_with_few_gradients(seed, n_items, width, central):
    probe, mode, curvature, probed = normal_law(seed, n_items, width)
    scale, blocks = np.diag(curvature) ** -0.5, np.repeat(np.arange(n_items), width)
    root = covariance_root(differences(probe, mode, central), scale, blocks, 1e-3)
    np.testing.assert_allclose(np.linalg.eigvalsh(root.T @ curvature @ root), 1, rtol=0.25)
    assert len(probed) <= 112 * (1 + central) + 1


def test_a_flat_direction_gets_the_least_curvature():
    root = covariance_root(lambda x: x * [0, 100], np.ones(2), np.zeros(2, int), 4.0)
    np.testing.assert_allclose(root, np.diag([0.5, 0.1]))


def test_the_climb_ends_well_within_a_spread_of_the_mode():
    probe, mode, curvature, _ = normal_law(0, 20, 2)
    offset = find_mode(probe, mode + 0.5, np.diag(np.diag(curvature) ** -0.5)) - mode
    assert offset @ curvature @ offset < 0.2


def test_only_a_skewed_coordinate_is_moved_and_widened():
    def probe(points):  # a standard normal, and the log of a gamma variable of shape 2 and mean 1
        x, y = points.T
        return -x * x / 2 + 2 * (y - np.exp(y)), np.c_[-x, 2 - 2 * np.exp(y)]

    centre, root = widen(probe, np.zeros(2), np.diag([1, 0.5**0.5]), np.arange(2))
    assert centre == pytest.approx([0, special.digamma(2) - np.log(2)], abs=0.1)
    assert np.diag(root) == pytest.approx([1, special.polygamma(1, 2) ** 0.5], rel=0.2)
    assert root[1, 1] > 0.5**0.5
