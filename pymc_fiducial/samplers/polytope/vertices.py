"""Running the compiled polytopes, with storage that grows as they need it."""

from typing import Any

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.samplers.polytope.cutting import HalfSpaces, Polytopes, allocate, build_all


def run_with_room(
    kernel: Any, planes: HalfSpaces, polytopes: Polytopes, *others: Any, state: tuple[Any, ...]
) -> Polytopes:
    """Run a kernel, and return the storage that it filled.

    If the vertices do not fit, the arrays in `state` are put back and the run is repeated with
    twice the room. Results therefore never depend on the storage given.
    """
    saved = [array.copy() for array in state]
    while True:
        run_kernel(kernel, planes, polytopes, *others)
        if not polytopes.full[0]:
            return polytopes
        for array, copy in zip(state, saved, strict=True):
            array[...] = copy
        n_polytopes, capacity, dimension = polytopes.points.shape
        polytopes = allocate(n_polytopes, dimension, 2 * capacity)


def find_vertices(normals: Floats, offsets: Floats, box: float) -> tuple[Floats, Ints, Bools]:
    """Return the vertices of ``{x: normals @ x >= offsets}`` in a box, for many such sets.

    This is quickest if the sets lie near the origin. Each must have an interior.

    Parameters
    ----------
    normals : (polytope, plane, axis) array
    offsets : (polytope, plane) array
    box : float
        Half the side of the box.

    Returns
    -------
    vertices : (polytope, vertex, axis) array
        A polytope with fewer than the most vertices repeats its first.
    counts : (polytope,) array
    facets : (polytope, plane) bool array
    """
    n_polytopes, n_planes, q = normals.shape
    nearest = min(q * q, n_planes - 1)
    planes = HalfSpaces(
        normals=np.ascontiguousarray(normals, float).reshape(-1, q),
        offsets=np.ascontiguousarray(offsets, float).ravel(),
        suspect=(offsets >= -np.partition(-offsets, nearest)[:, nearest, None]).ravel(),
        start=n_planes * np.arange(n_polytopes + 1, dtype=np.int64),
        dimension=np.full(n_polytopes, q, np.int64),
        box=np.array([box], float),
    )
    room = allocate(n_polytopes, q, 8 * 2**q)
    found = run_with_room(build_all, planes, room, state=(planes.suspect,))
    points = found.points[:, : found.size.max()]
    used = np.arange(points.shape[1]) < found.size[:, None]
    points = np.where(used[..., None], points, points[:, :1])
    return points, found.size, planes.suspect.reshape(offsets.shape)
