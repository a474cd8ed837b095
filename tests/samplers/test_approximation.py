"""The normal approximation, on a law that is normal."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pymc_fiducial.samplers.integrated.approximation import covariance_root, find_mode


def normal_law(mode, curvature):
    def probe(points):
        gradients = (mode - points) @ curvature
        return np.vecdot(points - mode, gradients) / 2, gradients

    return probe


@given(st.integers(0, 1000), st.integers(2, 30), st.booleans())
def test_the_mode_and_covariance_are_found(seed, size, central):
    rng = np.random.default_rng(seed)
    mode, curvature = rng.normal(size=size), 100 * np.cov(rng.normal(size=(size, 5 * size)))
    probe, scale = normal_law(mode, curvature), np.diag(curvature) ** -0.5
    found = find_mode(probe, mode + 0.3, np.diag(scale))
    assert (found - mode) @ curvature @ (found - mode) < 0.2
    root = covariance_root(probe, found, scale, 1e-3, central)
    np.testing.assert_allclose(root.T @ curvature @ root, np.eye(size), atol=1e-8)


def test_a_flat_direction_gets_the_least_curvature():
    probe = normal_law(np.zeros(2), np.diag([0, 100]))
    root = covariance_root(probe, np.zeros(2), np.ones(2), 4.0, False)
    np.testing.assert_allclose(root, np.diag([0.5, 0.1]))
