"""Polytopes as graphs of vertices, cut by one half-space at a time.

In ``q`` dimensions every vertex lies on ``q`` facets and has ``q`` neighbours: neighbour ``k``
ends the edge that leaves facet ``k``. A cut asks one numerical question of each vertex, which side
it is on. New vertices are interpolated along edges and joined by walking the graph, so no linear
system is solved and no tolerance is needed, however nearly parallel the planes are. Where more
than ``q`` planes meet in a point, that point is listed more than once.

A polygon, the commonest case, needs no graph: its vertices are kept in order round it.
"""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.compiled.options import inline, kernel

#: The vertex count more than doubles with each dimension, and can reach thousands at this one.
MAX_DIMENSION = 8
NO_PLANE = -1


class HalfSpaces(NamedTuple):
    """The inequalities ``normals @ point >= offsets`` of several polytopes, one after another."""

    normals: Floats  #: (plane, axis)
    offsets: Floats  #: (plane,)
    suspect: Bools  #: (plane,): true for every facet; false alarms cost only time
    start: Ints  #: (polytope + 1,): each polytope's first plane
    dimension: Ints  #: (polytope,): how many of the axes it uses
    box: Floats  #: (1,): every polytope is clipped to ``[-box, box]`` on each axis


class Polytopes(NamedTuple):
    """Room for the vertices of several polytopes."""

    points: Floats  #: (polytope, vertex, axis)
    facets: Ints  #: (polytope, vertex, slot): a plane, or below `NO_PLANE` for a face of the box
    neighbours: Ints  #: (polytope, vertex, slot)
    mirrors: Ints  #: (polytope, vertex, slot): the neighbour's slot that leads back
    size: Ints  #: (polytope,): vertices in use
    centre: Floats  #: (polytope, axis), of the bounding box
    radius: Floats  #: (polytope, axis), of the bounding box
    margins: Floats  #: (vertex,): scratch
    full: Bools  #: (1,): a cut was left out for lack of room, so all results are void


def allocate(n_polytopes: int, dimension: int, capacity: int) -> Polytopes:
    """Make room for `capacity` vertices a polytope, and at least for the box."""
    shape = (n_polytopes, max(capacity, 2**dimension), dimension)
    return Polytopes(
        points=np.zeros(shape),
        facets=np.zeros(shape, np.int64),
        neighbours=np.zeros(shape, np.int32),
        mirrors=np.zeros(shape, np.int8),
        size=np.zeros(n_polytopes, np.int64),
        centre=np.zeros((n_polytopes, dimension)),
        radius=np.zeros((n_polytopes, dimension)),
        margins=np.zeros(shape[1]),
        full=np.zeros(1, bool),
    )


@kernel
def build_all(planes: HalfSpaces, polytopes: Polytopes) -> None:
    """Find the vertices of every polytope."""
    for j in range(len(planes.dimension)):
        build(planes, polytopes, j, NO_PLANE)


@kernel
def build(planes: HalfSpaces, polytopes: Polytopes, j: int, without: int) -> None:
    """Cut polytope `j` out of the box with all its planes but one.

    Suspected facets go first, after which a bounding box dismisses nearly all the rest.
    """
    _reset_to_box(polytopes, j, planes.dimension[j], planes.box[0])
    first, last = planes.start[j], planes.start[j + 1]
    suspect = planes.suspect[first:last]
    for k in range(len(suspect)):
        if suspect[k] and first + k != without:
            cut(planes, polytopes, j, first + k)
    for k in range(len(suspect)):
        if may_cut(planes, polytopes, j, first + k) and not suspect[k] and first + k != without:
            cut(planes, polytopes, j, first + k)
    for k in range(len(suspect)):
        suspect[k] = False
    for v in range(polytopes.size[j]):
        for slot in range(planes.dimension[j]):
            if polytopes.facets[j, v, slot] > NO_PLANE:
                planes.suspect[polytopes.facets[j, v, slot]] = True


@kernel
def remove(planes: HalfSpaces, polytopes: Polytopes, j: int, plane: int) -> None:
    """Take a half-space out of polytope `j`, which changes only if the plane is a facet."""
    planes.suspect[plane] = False
    for v in range(polytopes.size[j]):
        for slot in range(planes.dimension[j]):
            if polytopes.facets[j, v, slot] == plane:
                build(planes, polytopes, j, plane)
                return


@inline
def height(planes: HalfSpaces, polytopes: Polytopes, j: int, plane: int, v: int) -> float:
    """Return the product of a plane's normal and a vertex."""
    normal, point = planes.normals[plane], polytopes.points[j, v]
    if planes.dimension[j] == 2:
        return normal[0] * point[0] + normal[1] * point[1]
    total = 0.0
    for axis in range(planes.dimension[j]):
        total += normal[axis] * point[axis]
    return total


@inline
def may_cut(planes: HalfSpaces, polytopes: Polytopes, j: int, plane: int) -> bool:
    """Tell whether a half-space leaves out any part of the polytope's bounding box."""
    normal, centre, radius = planes.normals[plane], polytopes.centre[j], polytopes.radius[j]
    if planes.dimension[j] == 2:
        lowest = normal[0] * centre[0] - abs(normal[0]) * radius[0]
        lowest += normal[1] * centre[1] - abs(normal[1]) * radius[1]
    else:
        lowest = 0.0
        for axis in range(planes.dimension[j]):
            lowest += normal[axis] * centre[axis] - abs(normal[axis]) * radius[axis]
    return lowest < planes.offsets[plane]


@kernel
def cut(planes: HalfSpaces, polytopes: Polytopes, j: int, plane: int) -> None:
    """Intersect polytope `j` with a half-space whose plane is not yet among its facets.

    Callers know that something remains. If rounding says otherwise, the plane gives way until it
    touches the nearest vertex.
    """
    q, size, margins = planes.dimension[j], polytopes.size[j], polytopes.margins
    lowest, highest = np.inf, -np.inf
    for v in range(size):
        margins[v] = height(planes, polytopes, j, plane, v) - planes.offsets[plane]
        lowest, highest = min(lowest, margins[v]), max(highest, margins[v])
    if lowest >= 0:
        return
    if highest < 0:
        for v in range(size):
            margins[v] -= highest
    planes.suspect[plane] = True
    total = 3 * size if q == 2 else size + _count_crossings(polytopes, j, q)
    if total > len(margins):
        polytopes.full[0] = True
    elif q == 2:
        _cut_polygon(polytopes, j, plane)
    else:
        _split_edges(polytopes, j, q, plane)
        _join_new_vertices(polytopes, j, q)
        _drop_outside(polytopes, j, q, total)
        _enclose(polytopes, j, q)


@kernel
def _reset_to_box(polytopes: Polytopes, j: int, q: int, box: float) -> None:
    polytopes.size[j] = 1 << q
    for v in range(1 << q):
        for axis in range(q):
            upper = ((v ^ v >> 1 if q == 2 else v) >> axis) & 1  # a square's corners go round
            polytopes.points[j, v, axis] = box if upper else -box
            polytopes.facets[j, v, axis] = NO_PLANE - 1 - 2 * axis - upper
            polytopes.neighbours[j, v, axis] = v ^ (1 << axis)
            polytopes.mirrors[j, v, axis] = axis
    _enclose(polytopes, j, q)


@inline
def _cut_polygon(polytopes: Polytopes, j: int, plane: int) -> None:
    """Go round a polygon, writing what remains of it after its vertices, then copy that back.

    Both slots of a vertex name the side that arrives at it.
    """
    points, facets, margins = polytopes.points[j], polytopes.facets[j], polytopes.margins
    size = new = polytopes.size[j]
    last = size - 1
    for v in range(size):
        if (margins[last] < 0) != (margins[v] < 0):
            share = margins[last] / (margins[last] - margins[v])
            for axis in range(2):
                step = share * (points[v, axis] - points[last, axis])
                points[new, axis] = points[last, axis] + step
            facets[new, 0] = facets[v, 0] if margins[v] < 0 else plane
            new += 1
        points[new, 0], points[new, 1], facets[new, 0] = points[v, 0], points[v, 1], facets[v, 0]
        new += margins[v] >= 0
        last = v
    polytopes.size[j] = new - size
    for v in range(new - size):
        points[v, 0], points[v, 1] = points[size + v, 0], points[size + v, 1]
        facets[v, 0] = facets[v, 1] = facets[size + v, 0]
    _enclose(polytopes, j, 2)


@kernel
def _count_crossings(polytopes: Polytopes, j: int, q: int) -> int:
    count = 0
    for v in range(polytopes.size[j]):
        if polytopes.margins[v] < 0:
            for slot in range(q):
                count += polytopes.margins[polytopes.neighbours[j, v, slot]] >= 0
    return count


@kernel
def _split_edges(polytopes: Polytopes, j: int, q: int, plane: int) -> None:
    """Append a vertex on each edge that the plane crosses, and point both ends at it."""
    points, facets, margins = polytopes.points[j], polytopes.facets[j], polytopes.margins
    neighbours, mirrors = polytopes.neighbours[j], polytopes.mirrors[j]
    new = polytopes.size[j]
    for outside in range(polytopes.size[j]):
        if margins[outside] >= 0:
            continue
        for slot in range(q):
            inside, back = neighbours[outside, slot], mirrors[outside, slot]
            if margins[inside] < 0:
                continue
            share = margins[inside] / (margins[inside] - margins[outside])
            for k in range(q):
                points[new, k] = points[inside, k] + share * (
                    points[outside, k] - points[inside, k]
                )
                facets[new, k] = facets[outside, k]
                neighbours[new, k] = -1
            facets[new, slot], margins[new] = plane, 0.0
            neighbours[new, slot], mirrors[new, slot] = inside, back
            neighbours[inside, back], mirrors[inside, back] = new, slot
            neighbours[outside, slot] = new
            new += 1


@kernel
def _join_new_vertices(polytopes: Polytopes, j: int, q: int) -> None:
    """Find the edges of the new facet.

    Each crosses a two-dimensional face. From one end, walk round that face through the vertices
    that were cut off, until a new vertex comes up: it is the other end.
    """
    facets, neighbours, mirrors = polytopes.facets[j], polytopes.neighbours[j], polytopes.mirrors[j]
    n_old = polytopes.size[j]
    for outside in range(n_old):
        if polytopes.margins[outside] >= 0:
            continue
        for slot in range(q):
            new = neighbours[outside, slot]
            if new < n_old:
                continue
            for face in range(q):
                if neighbours[new, face] >= 0:
                    continue
                here, came, go = outside, slot, face
                while neighbours[here, go] < n_old:
                    along = facets[here, came]
                    here, came = neighbours[here, go], mirrors[here, go]
                    go = 0
                    while facets[here, go] != along:
                        go += 1
                other = neighbours[here, go]
                neighbours[new, face], mirrors[new, face] = other, came
                neighbours[other, came], mirrors[other, came] = new, face


@kernel
def _drop_outside(polytopes: Polytopes, j: int, q: int, total: int) -> None:
    """Move the last of `total` vertices into the places of those that were cut off."""
    points, facets, margins = polytopes.points[j], polytopes.facets[j], polytopes.margins
    neighbours, mirrors = polytopes.neighbours[j], polytopes.mirrors[j]
    for v in range(polytopes.size[j] - 1, -1, -1):
        if margins[v] >= 0:
            continue
        total -= 1
        if total > v:
            for k in range(q):
                points[v, k], facets[v, k] = points[total, k], facets[total, k]
                neighbours[v, k], mirrors[v, k] = neighbours[total, k], mirrors[total, k]
                neighbours[neighbours[v, k], mirrors[v, k]] = v
    polytopes.size[j] = total


@inline
def _enclose(polytopes: Polytopes, j: int, q: int) -> None:
    for axis in range(q):
        low, high = np.inf, -np.inf
        for v in range(polytopes.size[j]):
            value = polytopes.points[j, v, axis]
            low, high = min(low, value), max(high, value)
        polytopes.centre[j, axis], polytopes.radius[j, axis] = (high + low) / 2, (high - low) / 2
