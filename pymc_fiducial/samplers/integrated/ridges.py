"""Coordinates that straighten a 3PL's ridge, on top of those of the other items.

An item's success rate and its covariance with the ability are well determined, while guessing can
trade against knowing. So the coordinates are the logit ``m`` of that rate, the slope's coordinate
``u`` times the chance to know, and ``-log(1 - share)`` for the share of successes that guessing
alone would give. The last has a soft wall at 0: a ramp smoothed by a normal density, which gives a
guess that may be 0 a normal tail.
"""

import math

from numpy import ndarray
from scipy import optimize, special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.families import ROOT_TWO_PI
from pymc_fiducial.samplers.integrated.coordinates import Roles

_WALL = 0.25  # its thickness: the spread of a loose guess, which a harder one would make stiff
# Thicknesses into the wall at which the law is cut, at a share of 4e-14. Further in, the kernels
# clip a guess's logit, and the level density there would hold a chain that a climb had left in it.
_DEEPEST = 7.0
_LEAST_KNOWN = 0.05  # is added to the chance to know, lest the slope's coordinate close up at zero


def straighten(roles: Roles, bent: Floats) -> Floats:
    """Invert `bend`."""
    point = bent.copy()
    point[roles.ridges[:, 0]] = special.expit(bent[roles.ridges[:, 0]])
    guess, intercept, slope = roles.ridges[roles.ridges[:, 1] >= 0].T
    known = special.expit(bent[intercept])
    rate = known + (1 - known) * point[guess]
    point[guess] /= rate
    point[intercept], point[slope] = special.logit(rate), bent[slope] * (known + _LEAST_KNOWN)
    for guess in roles.ridges[:, 0]:
        point[guess] = _unwalled(special.logit(point[guess]))
    return point


def _unwalled(logit: float) -> float:
    """Invert `_walled`."""
    walled = _walled.py_func  # type: ignore[attr-defined]
    deepest = -_DEEPEST * _WALL
    logit = max(logit, walled(deepest)[0])
    return float(optimize.brentq(lambda x: walled(x)[0] - logit, deepest, abs(logit) + 1))


@inline
def bend(roles: Roles, point: ndarray) -> bool:
    """Turn a point into the other items' coordinates and the guesses' logits, if it can be."""
    for k in range(len(roles.ridges)):
        guess, intercept, slope = roles.ridges[k, 0], roles.ridges[k, 1], roles.ridges[k, 2]
        if point[guess] < -_DEEPEST * _WALL:
            return False
        point[guess] = logit = _walled(point[guess])[0]
        if intercept >= 0:
            chance = _expit(logit) * _expit(point[intercept])
            point[guess] = math.log(chance / (1.0 - chance))
            point[intercept] += math.log(_expit(-logit))
            point[slope] /= _expit(point[intercept]) + _LEAST_KNOWN
    return True


@inline
def unbend_gradient(roles: Roles, point: ndarray, bent: ndarray, gradient: ndarray) -> float:
    """Turn a gradient at a `bent` point into one at the `point`; return the log Jacobian."""
    result = 0.0
    for k in range(len(roles.ridges)):
        guess, intercept, slope = roles.ridges[k, 0], roles.ridges[k, 1], roles.ridges[k, 2]
        logit, jacobian, curvature = _walled(point[guess])
        if intercept >= 0:
            share, rate, known = _expit(logit), _expit(point[intercept]), _expit(bent[intercept])
            divisor, by_guess = known + _LEAST_KNOWN, gradient[guess] / (1.0 - share * rate)
            by_known = (gradient[slope] * bent[slope] + 1.0) / divisor
            by_intercept = gradient[intercept] - by_known * known * (1.0 - known)
            gradient[guess] = by_guess * (1.0 - share) - by_intercept * share
            gradient[intercept] = by_guess * (1.0 - rate) + by_intercept
            gradient[slope] /= divisor
            result -= math.log(divisor)
        gradient[guess] = gradient[guess] * jacobian + curvature / jacobian
        result += math.log(jacobian)
    return result


@inline
def _expit(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@kernel
def _walled(coordinate: float) -> tuple[float, float, float]:
    """Return the logit of a share, and its first two derivatives in the share's coordinate."""
    x = coordinate / _WALL
    step, bump = 0.5 * math.erfc(-x / math.sqrt(2.0)), math.exp(-0.5 * x * x) / ROOT_TWO_PI
    ramp = _WALL * (x * step + bump)
    share = -math.expm1(-ramp)
    slope = step / share
    return ramp + math.log(share), slope, slope * (bump / (step * _WALL) - slope * (1.0 - share))
