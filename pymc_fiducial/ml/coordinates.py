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
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.ml.start import rough_estimates
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters, Rows
from pymc_fiducial.model.population import scales_and_correlations
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.samplers.start import squeeze, whitening
from pymc_fiducial.subsets import places_within

_ANYWHERE = np.array([-np.inf, np.inf])
_TOUCHING = 1e-3
_NO_GUESSING = np.log(1e-5)
#: How far a group may be from the reference, or from the law that suits a bank: its scale by a
#: factor, and its mean in standard deviations.
_SCALE_RATIO, _FARTHEST = 20.0, 10.0


class Coordinates:
    """A map from points to a design's parameters.

    Attributes
    ----------
    start : (coordinate,) a point near the maximum, strictly within the limits.
    lower, upper : (coordinate,) the limits.
    angles, guesses : (coordinate,) which are angles, and which the logits of guesses.
    curved : (coordinate,) those in which the likelihood's coefficients are not linear.
    items : (coordinate,) the item that each belongs to, or -1. Covariates follow the items.
    groups : (coordinate,) the group that each belongs to, or -1.
    kinds : (coordinate,) numbers that only counterparts in other items or groups share.
    """

    def __init__(self, design: Design, loadings: Floats, max_slope: float) -> None:
        self._spec = spec = design.spec
        population = spec.population
        self._difficulties = spec.bounds.difficulties is not None
        self._basis = _predictor_basis(design)
        covariates = design.responses.covariates
        self._spreads = np.ones((0, 1)) if covariates is None else covariates.std(axis=0)[:, None]
        loadings, zeros = _triangular(spec, loadings)
        self._kept = np.ones(spec.size, bool)
        self._scales = self._pack(scales=1) > 0
        self._kept = self._pack(slopes=zeros) == 0
        self.angles = self._pack(angles=1, group_angles=1) > 0
        self.guesses = self._pack(guesses=1) > 0
        self.curved = self.angles | (self._pack(slopes=self._difficulties, means=1, scales=1) > 0)

        free = np.flatnonzero(population.free_groups)[:, None]
        owners = np.where(spec.map.shared, -1, spec.map.owners)
        following = spec.n_items + np.arange(population.n_covariates)[:, None]
        self.items = self._pack(-1, owners, regression=following).astype(int)
        self.groups = self._pack(-1, means=free, scales=free, group_angles=free).astype(int)
        common = (self.items < 0) & (self.groups < 0)
        self.kinds = np.cumsum(common) - 1
        for homes in self.items, self.groups:
            first = self.kinds[common].max(initial=-1) + 1
            self.kinds[homes >= 0] = first + places_within(homes[homes >= 0])
            common |= homes >= 0

        intercept_limits, slope_limits, coefficient_limits = self._limits(max_slope)
        rows, means, scales = rough_estimates(design, loadings, slope_limits)
        centre, unit = means.mean(axis=0), np.median(scales, axis=0)
        if population.reference is not None:
            centre, unit = 0 * centre, unit**0
        self.lower, self.upper = (
            self._pack(
                _ANYWHERE[side],
                intercepts=intercept_limits[..., side],
                slopes=slope_limits[..., side],
                category_slopes=sign * max_slope,
                coefficients=coefficient_limits[..., side],
                means=centre + sign * _FARTHEST * unit,
                scales=np.log(unit * _SCALE_RATIO**sign),
            )
            for side, sign in enumerate((-1, 1))
        )
        intercepts = -rows.intercepts / rows.slopes if self._difficulties else rows.intercepts
        rows = rows._replace(intercepts=squeeze(intercepts, intercept_limits))
        self.start = self._pack(
            0.0,
            spec.map.parameters(rows),
            coefficients=squeeze(np.zeros(len(self._basis)), coefficient_limits),
            means=means[population.free_groups],
            scales=np.log(scales[population.free_groups]),
        ).clip(self.lower + _TOUCHING, self.upper - _TOUCHING)

    def parameters(self, points: Floats) -> Parameters:
        """Return the parameters at (..., coordinate) points."""
        return self._with_roots(points)[0]

    def standardized(self, points: Floats) -> tuple[Floats, Floats]:
        """Return what takes each group to independent standard factors, which covariates shift.

        The first result is (..., row, 1 + factor): each logit's intercept and slopes, then each
        covariate's coefficients after a zero. The second holds the (..., group, 2, 1 + factor,
        1 + factor) matrices by which a group multiplies the two kinds of row.
        """
        parameters, roots = self._with_roots(points)
        means, _, regression = self._spec.population.moments(parameters)
        intercepts, slopes = self._spec.logit_rows(parameters)
        rows = np.insert(np.concatenate([slopes, regression], axis=-2), 0, 0.0, axis=-1)
        rows[..., : intercepts.shape[-1], 0] = intercepts
        frames = np.zeros((*roots.shape[:-2], 2, *rows.shape[-1:] * 2))
        frames[..., 0, 0], frames[..., 0, 1:, 0], frames[..., 0, 1:, 1:] = 1.0, means, roots
        if regression.size:
            frames[..., 1, 1:, 1:] = np.linalg.inv(roots).mT
        return rows, frames

    def _with_roots(self, points: Floats) -> tuple[Parameters, Floats]:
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
        touching = np.where(self.angles, np.cos(point) ** 2, room) < _TOUCHING
        return touching | self.guesses & (point < _NO_GUESSING)

    def _pack(self, rest: float = 0.0, items: Any = None, **values: Any) -> Floats:
        """List values in the order of `ModelSpec.pack`. Those not named are `rest`.

        A parameter of the map takes the value of its first entry, unless `items` lists them all.
        """
        spec, population = self._spec, self._spec.population
        n_free = population.free_groups.sum()
        shapes: dict[str, Any] = {
            **{name: kind.shape for name, kind in spec.map.fixed._asdict().items()},
            "coefficients": len(self._basis),
            "angles": len(population.pairs[0]),
            "means": (n_free, spec.n_factors),
            "scales": (n_free, spec.n_factors),
            "group_angles": (n_free, len(population.group_pairs[0])),
            "regression": (population.n_covariates, spec.n_factors),
        }
        parts = [np.broadcast_to(values.get(name, rest), shape) for name, shape in shapes.items()]
        rows, others = Rows._make(parts[: len(Rows._fields)]), parts[len(Rows._fields) :]
        items = rows.join()[spec.map.first_entries] if items is None else items
        return np.concatenate([items, *others], axis=None, dtype=float)[self._kept]

    def _limits(self, max_slope: float) -> tuple[Floats, Floats, Floats]:
        """Return the limits of intercepts, slopes and coefficients, each on a last axis."""
        bounds = self._spec.bounds
        intercepts = bounds.difficulties if self._difficulties else bounds.intercepts
        slopes = _ANYWHERE if bounds.slopes is None else bounds.slopes
        steepest = max_slope * self._spec.link_scales[..., None] / LOGISTIC_SCALE
        slopes = np.clip(slopes, -steepest, steepest)
        if (self._spec.map.free & (slopes[..., 0] >= slopes[..., 1])).any():
            raise ValueError(f"The model allows no slope within max_slope={max_slope:g}. Raise it.")
        coefficients = _ANYWHERE
        if bounds.coefficients is not None:
            coefficients = bounds.coefficients / np.diag(self._basis)[:, None]
        return _ANYWHERE if intercepts is None else intercepts, slopes, coefficients


def _root(angles: Floats) -> Floats:
    """Return triangular roots of correlation matrices, from the angles below a diagonal."""
    angles = np.tril(angles, -1)
    root = np.sin(angles) + np.eye(angles.shape[-1])
    root[..., 1:] *= np.cumprod(np.cos(angles), axis=-1)[..., :-1]
    return root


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
