"""A Metropolis move that carries a whole polytope, with all its planes, to a new place.

Persons move a polytope by about its diameter, 1/n, while the law is 1/sqrt(n) wide. Adding
``normal @ step`` to every offset moves it by ``step`` and keeps it non-empty, so only the
logistic density of the offsets decides, and that allows steps of the law's own width.
"""

import math

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.options import kernel
from pymc_fiducial.compiled.random import normal, uniform
from pymc_fiducial.samplers.polytope.cutting import HalfSpaces, Polytopes

#: The variance of a step given the offsets, times their number: one over the logistic information.
_VARIANCE = 3.0


@kernel
def shift(planes: HalfSpaces, polytopes: Polytopes, j: int, random: Ints, scratch: Floats) -> None:
    """Try to move polytope `j`, from and to places where it does not touch the box.

    The proposal is the normal approximation to the step's conditional law. `scratch` is (2, axis).
    """
    q, first, last = planes.dimension[j], planes.start[j], planes.start[j + 1]
    step, gradient, variance = scratch[0], scratch[1], _VARIANCE / (last - first)
    for axis in range(q):
        step[axis] = 0.0
    log_ratio = -_log_density(planes, j, step, gradient)
    for axis in range(q):
        noise = normal(random)
        step[axis] = variance * gradient[axis] + math.sqrt(variance) * noise
        log_ratio += noise * noise / 2
        centre = polytopes.centre[j, axis]
        extent = max(abs(centre), abs(centre + step[axis])) + polytopes.radius[j, axis]
        if extent > planes.box[0] * (1 - 1e-9):
            return
    log_ratio += _log_density(planes, j, step, gradient)
    for axis in range(q):
        log_ratio -= (step[axis] + variance * gradient[axis]) ** 2 / (2 * variance)
    if math.log(uniform(random)) < log_ratio:
        for axis in range(q):
            for plane in range(first, last):
                planes.offsets[plane] += planes.normals[plane, axis] * step[axis]
            for v in range(polytopes.size[j]):
                polytopes.points[j, v, axis] += step[axis]
            polytopes.centre[j, axis] += step[axis]


@kernel
def _log_density(planes: HalfSpaces, j: int, step: Floats, gradient: Floats) -> float:
    """Return the log density of the offsets after a step, and write its gradient."""
    q = planes.dimension[j]
    for axis in range(q):
        gradient[axis] = 0.0
    total, product = 0.0, 1.0
    for plane in range(planes.start[j], planes.start[j + 1]):
        offset = planes.offsets[plane]
        for axis in range(q):
            offset += planes.normals[plane, axis] * step[axis]
        tail = math.exp(-abs(offset))
        total -= abs(offset)
        product *= 1.0 + tail
        if product > 1e300:
            total, product = total - 2.0 * math.log(product), 1.0
        score = math.copysign((1.0 - tail) / (1.0 + tail), -offset)
        for axis in range(q):
            gradient[axis] += score * planes.normals[plane, axis]
    return total - 2.0 * math.log(product)
