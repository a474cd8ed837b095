"""Comparing the vertices of polytopes."""

import numpy as np
from scipy import spatial

BOX = 20.0


def boxed(normals, offsets):
    axes = np.eye(normals.shape[1])
    return np.vstack([normals, axes, -axes]), np.r_[offsets, np.full(2 * len(axes), -BOX)]


def assert_same_points(first, second, tolerance):
    assert len(first) == len(second)
    distances = spatial.distance.cdist(first, second)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < tolerance
