"""Maximum likelihood by SciPy's trust-region Newton method, with exact derivatives."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from pymc_fiducial.design import Design, Floats
from pymc_fiducial.numerics.coordinates import Coordinates
from pymc_fiducial.numerics.likelihood import Derivatives, MarginalLikelihood, RegressionLikelihood
from pymc_fiducial.numerics.reference import reference_loadings

#: By the dimension of the grid: its tolerance in each stage. Coarse stages save time.
_TOLERANCES = ((0.0,), (1e-8,), (1e-3, 1e-6), (1e-2, 1e-5))
#: A stage ends when a Newton step would add less than this to the log likelihood.
_COARSE_GAIN, _FINAL_GAIN = 0.05, 1e-9
#: Within this gain, no estimate is a hundredth of its standard error from the maximum.
_CONVERGED_GAIN = 5e-5
_STEP = 1e-4


class Maximum(NamedTuple):
    """Where the search for the maximum ended."""

    coordinates: Coordinates
    point: Floats
    derivatives: Derivatives  #: at `point`, in its coordinates
    converged: bool
    reference: Floats  #: (item, factor) loadings that orient the factors, as in a sampled fit


def central_differences(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Return the (coordinate, value) derivatives of a function that keeps leading axes."""
    steps = _STEP * np.eye(len(point))
    return (function(point + steps) - function(point - steps)) / (2 * _STEP)


def maximize(design: Design, max_slope: float = 20.0, max_iterations: int = 200) -> Maximum:
    """Maximize the marginal likelihood, with every slope between ``-max_slope`` and `max_slope`."""
    likelihood = (
        RegressionLikelihood(design) if design.n_factors == 0 else MarginalLikelihood(design)
    )
    reference = reference_loadings(design)
    coordinates = Coordinates(design, reference, max_slope)
    surface = _Surface(likelihood, coordinates)
    free = surface.to_free(coordinates.start)
    tolerances = _TOLERANCES[likelihood.dimensions]
    for tolerance in tolerances:
        gain = _FINAL_GAIN if tolerance == tolerances[-1] else _COARSE_GAIN
        free, derivatives, remaining = _climb(surface, free, tolerance, gain, max_iterations)
    point = surface.from_free(free)[0]
    return Maximum(coordinates, point, derivatives, remaining < _CONVERGED_GAIN, reference)


class _Surface:
    """A log likelihood over free values, which smooth folds keep within the coordinates' limits.

    A limit is a fold's turning point, so a maximum on a limit is an ordinary one for Newton.
    """

    def __init__(
        self, likelihood: MarginalLikelihood | RegressionLikelihood, coordinates: Coordinates
    ) -> None:
        self._likelihood, self._coordinates = likelihood, coordinates
        lower, upper = coordinates.lower, coordinates.upper
        self._both = np.isfinite(lower) & np.isfinite(upper)
        self._half = (upper[self._both] - lower[self._both]) / 2
        self._middle = lower[self._both] + self._half
        self._one = np.isfinite(lower) ^ np.isfinite(upper)
        self._side = np.where(np.isfinite(lower), 1.0, -1.0)[self._one]
        self._edge = np.where(np.isfinite(lower), lower, upper)[self._one]
        self._start_jacobian = sparse.csr_array(self._jacobian(coordinates.start))

    def to_free(self, point: Floats) -> Floats:
        """Invert `from_free`."""
        free = point.copy()
        free[self._both] = self._half * np.arcsin((point[self._both] - self._middle) / self._half)
        free[self._one] = np.sqrt((np.abs(point[self._one] - self._edge) + 1) ** 2 - 1)
        return free

    def from_free(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the point that free values stand for, and its first and second derivatives."""
        point, first, second = free.copy(), np.ones_like(free), np.zeros_like(free)
        angle = free[self._both] / self._half
        point[self._both] = self._middle + self._half * np.sin(angle)
        first[self._both], second[self._both] = np.cos(angle), -np.sin(angle) / self._half
        root = np.hypot(free[self._one], 1.0)
        point[self._one] = self._edge + self._side * (root - 1)
        first[self._one] = self._side * free[self._one] / root
        second[self._one] = self._side / root**3
        return point, first, second

    def derivatives(self, point: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood at a point, with derivatives in its coordinates."""
        inner = self._likelihood.derivatives(self._coefficients(point), tolerance)
        curved = np.flatnonzero(self._coordinates.curved)
        jacobian = self._jacobian(point) if len(curved) else self._start_jacobian
        bend = np.zeros((len(point), len(point)))
        for k in curved:
            step = _STEP * (np.arange(len(point)) == k)
            change = self._jacobian(point + step) - self._jacobian(point - step)
            bend[k] = bend[:, k] = change @ inner.gradient / (2 * _STEP)
        return inner._replace(
            gradient=jacobian @ inner.gradient,
            hessian=jacobian @ (jacobian @ inner.hessian).T + bend,
            cross_product=jacobian @ (jacobian @ inner.cross_product).T,
        )

    def _coefficients(self, points: Floats) -> Floats:
        return self._likelihood.coefficients(self._coordinates.independent(points))

    def _jacobian(self, point: Floats) -> Floats:
        return central_differences(self._coefficients, point)


class _Loss(NamedTuple):
    """The negative log likelihood over free values, and what it was made from."""

    value: float
    gradient: Floats
    hessian: Floats
    derivatives: Derivatives

    def gain(self) -> float:
        """Return what a Newton step would gain; infinite if this is not near a minimum."""
        # The ridge lets a model that is not identified, and so has flat directions, converge.
        ridge = 1e-7 * np.diag(1 + np.abs(np.diag(self.hessian)))
        try:
            factor = linalg.cho_factor(self.hessian + ridge)
        except linalg.LinAlgError:
            return np.inf
        return float(self.gradient @ linalg.cho_solve(factor, self.gradient)) / 2


def _climb(
    surface: _Surface, start: Floats, tolerance: float, gain: float, max_iterations: int
) -> tuple[Floats, Derivatives, float]:
    """Return the best free values, the derivatives there, and the gain that is left."""

    @lru_cache(maxsize=3)
    def evaluate(key: bytes) -> _Loss:
        point, first, second = surface.from_free(np.frombuffer(key))
        at = surface.derivatives(point, tolerance)
        hessian = at.hessian * first * first[:, None] + np.diag(at.gradient * second)
        return _Loss(-at.value, -at.gradient * first, -hessian, at)

    def loss(free: Floats) -> _Loss:
        return evaluate(free.tobytes())

    def stop_when_close(intermediate_result: Any) -> None:
        at = loss(intermediate_result.x)
        # The second term is the rounding error of the log likelihood itself.
        if at.gain() < gain + 1e-13 * abs(at.value):
            raise StopIteration

    if not np.isfinite(loss(start).value):
        raise ValueError("The model's bounds leave no room for a graded item's ordered intercepts.")
    result = optimize.minimize(
        lambda free: loss(free)[:2],
        start,
        jac=True,
        hess=lambda free: loss(free).hessian,
        method="trust-exact",
        callback=stop_when_close,
        options={
            "initial_trust_radius": 0.5 * np.sqrt(len(start)),
            "gtol": 1e-9,
            "maxiter": max_iterations,
        },
    )
    return result.x, loss(result.x).derivatives, loss(result.x).gain()
