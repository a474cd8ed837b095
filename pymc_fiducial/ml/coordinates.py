"""The coordinates in which a likelihood is maximized, each between fixed limits.

They are the parameters of `ModelSpec.pack`, except that

- correlations are angles, which reach a singular matrix smoothly;
- difficulties replace intercepts if the model bounds them;
- a regression's predictors are scaled or made orthonormal;
- factors that can rotate have a triangle of zero slopes.
"""

import numpy as np
from scipy import linalg

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.samplers.start import squeeze, whitening

_ANYWHERE = np.array([-np.inf, np.inf])
_TOUCHING = 1e-3


class Coordinates:
    """A map from points to a design's parameters.

    Attributes
    ----------
    start : (coordinate,) a point near the maximum, strictly within the limits.
    lower, upper : (coordinate,) the limits.
    angles : (coordinate,) which are angles.
    curved : (coordinate,) those in which the likelihood's coefficients are not linear.
    """

    def __init__(self, design: Design, loadings: Floats, max_slope: float) -> None:
        spec = design.spec
        self._design = design
        self._difficulties = spec.bounds.difficulties is not None
        self._basis = _predictor_basis(design)
        loadings, zeros = _triangular(spec, loadings)
        n_angles = (
            design.n_factors * (design.n_factors - 1) // 2 if spec.population.correlated else 0
        )

        def spread(intercepts: bool, slopes: Bools | bool, angles: bool) -> Bools:
            return self._pack(intercepts, slopes, False, np.full(n_angles, angles)).astype(bool)

        self._kept = ~spread(False, zeros, False)
        self.angles = spread(False, False, True)[self._kept]
        self.curved = spread(False, self._difficulties, True)[self._kept]
        intercept_limits, slope_limits, coefficient_limits = self._limits(max_slope)
        self.lower, self.upper = (
            self._pack(
                intercept_limits[..., side],
                slope_limits[..., side],
                coefficient_limits[..., side],
                np.full(n_angles, _ANYWHERE[side]),
            )[self._kept]
            for side in (0, 1)
        )
        unique = 1 - np.sum(loadings**2, axis=1, keepdims=True)
        slopes = squeeze(LOGISTIC_SCALE * loadings / np.sqrt(unique), slope_limits)
        slopes = np.where(spec.map.free, slopes, spec.map.fixed_slopes)
        intercepts = normal_thresholds(design.responses) * np.hypot(
            LOGISTIC_SCALE, np.linalg.norm(slopes, axis=1, keepdims=True)
        )
        if self._difficulties:
            intercepts = -intercepts / slopes
        self.start = self._pack(
            squeeze(intercepts, intercept_limits),
            slopes,
            squeeze(np.zeros(len(self._basis)), coefficient_limits),
            np.zeros(n_angles),
        )[self._kept]

    def parameters(self, points: Floats) -> Parameters:
        """Return the parameters at (..., coordinate) points."""
        parameters, root = self._unpack(points)
        return parameters._replace(correlation=root @ root.mT)

    def independent(self, points: Floats) -> Parameters:
        """Return the same model, with its slopes on independent factors."""
        parameters, root = self._unpack(points)
        identity = np.broadcast_to(np.eye(self._design.n_factors), root.shape)
        return parameters._replace(slopes=parameters.slopes @ root, correlation=identity)

    def on_limit(self, point: Floats) -> Bools:
        """(coordinate,): which touch a limit. An angle does if the correlations are singular."""
        room = np.minimum(point - self.lower, self.upper - point)
        return np.where(self.angles, np.cos(point) ** 2, room) < _TOUCHING

    def _pack(
        self,
        intercepts: Floats | bool,
        slopes: Floats | Bools | bool,
        coefficients: Floats | bool,
        angles: Floats,
    ) -> Floats:
        design = self._design
        spec = design.spec
        matrix = np.zeros((design.n_factors,) * 2)
        matrix[np.triu_indices(design.n_factors if spec.population.correlated else 0, 1)] = angles
        values = Parameters(
            np.broadcast_to(intercepts, spec.thresholds.shape),
            np.broadcast_to(slopes, spec.map.free.shape),
            matrix,
            np.broadcast_to(coefficients, len(self._basis)),
        )
        return spec.pack(values)

    def _unpack(self, points: Floats) -> tuple[Parameters, Floats]:
        """Return the parameters, and a triangular root of their correlation matrix."""
        vector = np.zeros((*points.shape[:-1], len(self._kept)))
        vector[..., self._kept] = points
        raw = self._design.spec.unpack(vector)
        intercepts = -raw.intercepts * raw.slopes if self._difficulties else raw.intercepts
        root = raw.correlation
        if self._design.spec.population.correlated:
            angles = np.tril(raw.correlation, -1)
            root = np.sin(angles) + np.eye(self._design.n_factors)
            root[..., 1:] *= np.cumprod(np.cos(angles), axis=-1)[..., :-1]
        coefficients = raw.coefficients @ self._basis.T
        return raw._replace(intercepts=intercepts, coefficients=coefficients), root

    def _limits(self, max_slope: float) -> tuple[Floats, Floats, Floats]:
        """Return the limits of intercepts, slopes and coefficients, each on a last axis."""
        bounds = self._design.spec.bounds
        intercepts = bounds.difficulties if self._difficulties else bounds.intercepts
        slopes = _ANYWHERE if bounds.slopes is None else bounds.slopes
        slopes = np.clip(slopes, -max_slope, max_slope)
        if (self._design.spec.map.free & (slopes[..., 0] >= slopes[..., 1])).any():
            raise ValueError(f"The model allows no slope within max_slope={max_slope:g}. Raise it.")
        coefficients = _ANYWHERE
        if bounds.coefficients is not None:
            coefficients = bounds.coefficients / np.diag(self._basis)[:, None]
        return _ANYWHERE if intercepts is None else intercepts, slopes, coefficients


def _predictor_basis(design: Design) -> Floats:
    """Return the matrix that takes coordinates to a regression's coefficients."""
    if design.responses.predictors is None:
        return np.zeros((0, 0))
    if design.spec.bounds.coefficients is None:
        return whitening(design.responses)
    return np.diag(np.mean(design.responses.predictors**2, axis=0) ** -0.5)


def _triangular(spec: ModelSpec, loadings: Floats) -> tuple[Floats, Bools]:
    """Rotate loadings to a triangle of zeros on the most distinct items, and mark those zeros."""
    loadings, zeros = loadings.copy(), np.zeros_like(spec.map.free)
    for group in symmetric_groups(spec):
        if len(group) > 1:
            rotation, _, anchors = linalg.qr(loadings[:, group].T, pivoting=True)
            loadings[:, group] = loadings[:, group] @ rotation
            for k, anchor in enumerate(anchors[: len(group)]):
                zeros[anchor, group[k + 1 :]] = True
    return loadings, zeros
