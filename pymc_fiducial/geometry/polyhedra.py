"""The corners of an intersection of half-spaces, bounded or not, by HiGHS and Qhull."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, spatial

from pymc_fiducial.array_types import Floats, Ints

_ZOOMS = 4
_FLAT = 1e-12


class Polyhedron(NamedTuple):
    """The convex hull of `vertices`, plus any non-negative combination of `rays`."""

    vertices: Floats  #: (vertex, axis)
    rays: Floats  #: (ray, axis), of unit length; none if the set is bounded
    facets: Ints  #: the half-spaces that are not redundant


def intersect(normals: Floats, offsets: Floats) -> Polyhedron:
    """Describe ``{x: normals @ x >= offsets}``, which must have an interior and a vertex.

    Seen from an interior point, each half-space is a point of the dual space and each vertex a
    facet of their convex hull. With the origin among those points, a facet through it is a ray.
    """
    centre = interior_point(normals, offsets)
    dual = -normals / (normals @ centre - offsets)[:, None]
    # A thin set has a flat dual, which a linear map makes round before Qhull sees it.
    dual, triangle = np.linalg.qr(dual)
    points = np.vstack([dual, np.zeros(len(centre))])
    if len(centre) == 1:
        corners = np.array([points.argmin(), points.argmax()])
        directions, distances = np.array([[-1.0], [1.0]]), np.abs(points[corners, 0])
    else:
        hull = spatial.ConvexHull(points)
        corners, equations = hull.vertices, np.unique(hull.equations, axis=0)
        directions, distances = equations[:, :-1], -equations[:, -1]
    directions = np.linalg.solve(triangle, directions.T).T
    finite = distances > _FLAT
    rays = directions[~finite] / np.linalg.norm(directions[~finite], axis=1, keepdims=True)
    vertices = centre + directions[finite] / distances[finite, None]
    return Polyhedron(vertices, rays, np.sort(corners[corners < len(dual)]))


def interior_point(normals: Floats, offsets: Floats) -> Floats:
    """Return the centre of the largest ball, of radius at most 1, inside the half-spaces.

    HiGHS has absolute tolerances, so a set too thin for them is magnified and solved again.
    """
    lengths = np.linalg.norm(normals, axis=1)
    lengths[lengths == 0] = 1.0
    normals, offsets = normals / lengths[:, None], offsets / lengths
    q = normals.shape[1]
    centre, scale = np.zeros(q), 1.0
    for _ in range(_ZOOMS):
        solution = optimize.linprog(
            c=np.r_[np.zeros(q), -1.0],
            A_ub=np.c_[-normals, np.ones(len(normals))],
            b_ub=(normals @ centre - offsets) / scale,
            bounds=[(None, None)] * q + [(None, 1.0)],
            method="highs",
        )
        if not solution.success:
            break
        centre = centre + scale * solution.x[:q]
        if np.min(normals @ centre - offsets) > scale * abs(solution.x[q]) / 2:
            return centre
        scale *= 1e-4
    raise ValueError("The half-spaces have no interior point in common.")


def go_round(points: Floats) -> Floats:
    """Order (point, 2) corners of a convex polygon anticlockwise."""
    x, y = (points - points.mean(axis=0)).T
    return points[np.argsort(np.arctan2(y, x))]


def diameter(vertices: Floats) -> float:
    """Return the greatest distance between two of the points."""
    return float(spatial.distance.pdist(vertices).max(initial=0.0))
