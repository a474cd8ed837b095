"""The coordinates in which a likelihood is maximized, each between fixed limits.

They are the parameters of `ModelSpec.pack`, except that

- correlations are angles, which reach a singular matrix smoothly;
- the groups' scales are logarithms;
- difficulties replace intercepts if the model bounds them;
- a regression's predictors are scaled or made orthonormal, and covariates are scaled;
- factors that can rotate have a triangle of zero slopes.
"""

from typing import Any

import numpy as np
from scipy import linalg

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters, Rows
from pymc_fiducial.model.population import scales_and_correlations
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.samplers.start import squeeze, whitening

_ANYWHERE = np.array([-np.inf, np.inf])
_TOUCHING = 1e-3
#: How far a group may be from the reference, or from the law that suits a bank: its scale by a
#: factor, and its mean in standard deviations.
_SCALE_RATIO, _FARTHEST = 20.0, 10.0


class Coordinates:
    """A map from points to a design's parameters.

    Attributes
    ----------
    start : (coordinate,) a point near the maximum, strictly within the limits.
    lower, upper : (coordinate,) the limits.
    angles : (coordinate,) which are angles.
    curved : (coordinate,) those in which the likelihood's coefficients are not linear.
    groups : (coordinate,) the group that each belongs to, or -1.
    kinds : (coordinate,) numbers that only the groups' counterparts share.
    """

    def __init__(self, design: Design, loadings: Floats, max_slope: float) -> None:
        self._spec = spec = design.spec
        self._difficulties = spec.bounds.difficulties is not None
        self._basis = _predictor_basis(design)
        covariates = design.responses.covariates
        self._spreads = np.ones((0, 1)) if covariates is None else covariates.std(axis=0)[:, None]
        loadings, zeros = _triangular(spec, loadings)
        self._kept = np.ones(spec.size, bool)
        self._scales = self._pack(scales=1) > 0
        self._kept = self._pack(slopes=zeros) == 0
        self.angles = self._pack(angles=1, group_angles=1) > 0
        self.curved = self.angles | (self._pack(slopes=self._difficulties, means=1, scales=1) > 0)
        numbers = 1 + np.flatnonzero(spec.population.free_groups)[:, None]
        self.groups = (
            self._pack(means=numbers, scales=numbers, group_angles=numbers).astype(int) - 1
        )
        self.kinds = np.cumsum(self.groups < 0) - 1
        for group in numbers - 1:
            own = self.groups == group
            self.kinds[own] = np.sum(self.groups < 0) + np.arange(own.sum())

        intercept_limits, slope_limits, coefficient_limits = self._limits(max_slope)
        intercepts, slopes, means, scales = _start(design, loadings, slope_limits)
        self.lower, self.upper = (
            self._pack(
                _ANYWHERE[side],
                intercepts=intercept_limits[..., side],
                slopes=slope_limits[..., side],
                coefficients=coefficient_limits[..., side],
                means=means + sign * _FARTHEST * scales,
                scales=np.log(scales * _SCALE_RATIO**sign),
            )
            for side, sign in enumerate((-1, 1))
        )
        if self._difficulties:
            intercepts = -intercepts / slopes
        self.start = self._pack(
            intercepts=squeeze(intercepts, intercept_limits),
            slopes=slopes,
            coefficients=squeeze(np.zeros(len(self._basis)), coefficient_limits),
            means=means,
            scales=np.log(scales),
        )

    def parameters(self, points: Floats) -> Parameters:
        """Return the parameters at (..., coordinate) points."""
        return self.with_roots(points)[0]

    def independent(self, points: Floats, group: int = 0) -> Parameters:
        """Return the same model for one group, in that group's `standardized` abilities."""
        return standardized(*self.with_roots(points), group)

    def with_roots(self, points: Floats) -> tuple[Parameters, Floats]:
        """Return the parameters, and (..., group, factor, factor) roots of the covariances."""
        spec, population = self._spec, self._spec.population
        vector = np.zeros((*points.shape[:-1], len(self._kept)))
        vector[..., self._kept] = points
        vector[..., self._scales] = np.exp(vector[..., self._scales])
        raw = spec.unpack(vector)
        scales, angles = scales_and_correlations(population.moments(raw)[1])
        root, roots = _root(raw.correlation), scales[..., None] * _root(angles)
        raw = raw._replace(
            correlation=root @ root.mT, coefficients=raw.coefficients @ self._basis.T
        )
        if raw.regression is not None:
            regression = raw.regression / self._spreads
            raw = raw._replace(group_covariances=roots @ roots.mT, regression=regression)
        if self._difficulties:
            factor = np.where(spec.map.free_intercepts, -raw.slopes, 1.0)
            raw = raw._replace(intercepts=raw.intercepts * factor)
        return raw, roots

    def on_limit(self, point: Floats) -> Bools:
        """(coordinate,): which touch a limit. An angle does if the correlations are singular."""
        room = np.minimum(point - self.lower, self.upper - point)
        return np.where(self.angles, np.cos(point) ** 2, room) < _TOUCHING

    def _pack(self, rest: float = 0.0, **values: Any) -> Floats:
        """List values in the order of `ModelSpec.pack`. Those not named are `rest`."""
        spec, population = self._spec, self._spec.population
        n_free = population.free_groups.sum()
        shapes: dict[str, Any] = {
            "intercepts": spec.thresholds.shape,
            "slopes": spec.map.free.shape,
            "coefficients": len(self._basis),
            "angles": len(population.pairs[0]),
            "means": (n_free, spec.n_factors),
            "scales": (n_free, spec.n_factors),
            "group_angles": (n_free, len(population.group_pairs[0])),
            "regression": (population.n_covariates, spec.n_factors),
        }
        intercepts, slopes, *others = (
            np.broadcast_to(values.get(name, rest), shape) for name, shape in shapes.items()
        )
        parts = [spec.map.parameters(Rows.of(intercepts, slopes)), *others]
        return np.concatenate(parts, axis=None, dtype=float)[self._kept]

    def _limits(self, max_slope: float) -> tuple[Floats, Floats, Floats]:
        """Return the limits of intercepts, slopes and coefficients, each on a last axis."""
        bounds = self._spec.bounds
        intercepts = bounds.difficulties if self._difficulties else bounds.intercepts
        slopes = _ANYWHERE if bounds.slopes is None else bounds.slopes
        slopes = np.clip(slopes, -max_slope, max_slope)
        if (self._spec.map.free & (slopes[..., 0] >= slopes[..., 1])).any():
            raise ValueError(f"The model allows no slope within max_slope={max_slope:g}. Raise it.")
        coefficients = _ANYWHERE
        if bounds.coefficients is not None:
            coefficients = bounds.coefficients / np.diag(self._basis)[:, None]
        return _ANYWHERE if intercepts is None else intercepts, slopes, coefficients


def standardized(parameters: Parameters, roots: Floats, group: int) -> Parameters:
    """Return a group's model on independent standard factors, which only covariates shift."""
    root, intercepts, regression = roots[..., group, :, :], parameters.intercepts, None
    if parameters.group_means is not None:
        intercepts = intercepts + parameters.slopes @ parameters.group_means[..., group, :, None]
    if parameters.regression is not None and parameters.regression.size:
        regression = np.linalg.solve(root, parameters.regression.mT).mT
    identity = np.broadcast_to(np.eye(root.shape[-1]), root.shape)
    slopes = parameters.slopes @ root
    return Parameters(intercepts, slopes, identity, parameters.coefficients, regression=regression)


def _root(angles: Floats) -> Floats:
    """Return triangular roots of correlation matrices, from the angles below a diagonal."""
    angles = np.tril(angles, -1)
    root = np.sin(angles) + np.eye(angles.shape[-1])
    root[..., 1:] *= np.cumprod(np.cos(angles), axis=-1)[..., :-1]
    return root


def _start(design: Design, loadings: Floats, slope_limits: Floats) -> tuple[Floats, ...]:
    """Return rough intercepts and slopes, and (factor,) means and scales that suit any bank."""
    spec, fixed, scales = design.spec, design.spec.map.fixed_slopes, np.ones(design.n_factors)
    slopes = LOGISTIC_SCALE * loadings / np.sqrt(1 - np.sum(loadings**2, axis=1, keepdims=True))
    if spec.population.reference is None:
        np.divide(np.sum(fixed != 0, axis=0), np.abs(fixed).sum(axis=0), scales, where=fixed.any(0))
        slopes *= np.where(np.sum(fixed * loadings, axis=0) < 0, -1, 1) / scales
    slopes = np.where(spec.map.free, squeeze(slopes, slope_limits), fixed)
    intercepts = normal_thresholds(design.responses) * np.hypot(
        LOGISTIC_SCALE, np.linalg.norm(slopes * scales, axis=1, keepdims=True)
    )
    known = spec.thresholds & ~spec.map.free_intercepts
    known &= design.responses.counts.any(axis=1, keepdims=True)
    gaps = (intercepts - spec.map.fixed_intercepts)[known]
    means = np.linalg.lstsq(slopes[np.nonzero(known)[0]], gaps)[0]
    return intercepts - (slopes @ means)[:, None], slopes, means, scales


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
