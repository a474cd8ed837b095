"""A model's log likelihood as a function of coordinates: a sum over groups, by the chain rule.

Each group has the same items in its own standardized abilities. A coefficient of its likelihood
depends on at most one coordinate of each kind, so one numerical derivative serves a whole kind.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.ml.coordinates import Coordinates
from pymc_fiducial.ml.likelihood import Derivatives, MarginalLikelihood, RegressionLikelihood
from pymc_fiducial.model.design import Design

_STEP = 1e-4


def central_differences(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Return the (coordinate, ...) derivatives of a function that keeps a leading axis."""
    changes = []
    for steps in np.array_split(_STEP * np.eye(len(point)), 1 + len(point) // 100):
        above, below = np.split(function(point + np.vstack([steps, -steps])), 2)
        changes.append(above - below)
    return np.concatenate(changes) / (2 * _STEP)


def by_group(design: Design) -> Iterator[tuple[int, Bools, Design]]:
    """Yield each group that has responses, the (item,) items that it answered, and its design."""
    responses = design.responses
    for group in np.unique(responses.groups[responses.answered > 0]):
        persons = np.flatnonzero(responses.groups == group)
        own = responses.select(persons) if len(persons) < design.n_persons else responses
        items = own.counts.any(axis=1)
        yield group, items, replace(design, responses=own).select(items)


class Surface:
    """The log likelihood of all groups.

    Attributes
    ----------
    dimensions : those of its largest grid.
    """

    def __init__(self, design: Design, coordinates: Coordinates) -> None:
        spec, self.coordinates = design.spec, coordinates
        self._parts: list[MarginalLikelihood | RegressionLikelihood] = []
        if design.n_factors:
            covariates, places = np.arange(spec.population.n_covariates), []
            homes = np.r_[spec.logit_item, spec.n_items + covariates]
            for group, items, own in by_group(design):
                self._parts.append(part := MarginalLikelihood(own))
                rows = np.flatnonzero(np.r_[items, covariates >= 0][homes])[part.row]
                places.append((np.full(len(rows), group), rows, part.feature, part.shares))
            groups, rows, features, shares = map(np.concatenate, zip(*places, strict=True))
            self._ends = np.cumsum([0] + [len(place[0]) for place in places])
            self._places = rows, (groups, 1 * (homes[rows] >= spec.n_items), features), shares
            self._movers = _movers(coordinates, homes[rows], groups)
        else:
            self._parts.append(RegressionLikelihood(design.responses))
            self._ends = np.array([0, len(coordinates.start)])
            self._movers = _movers(coordinates, *np.zeros((2, self._ends[1]), int))
        self.dimensions = max(part.dimensions for part in self._parts)
        self._constant = None if coordinates.curved.any() else self._jacobians(coordinates.start)

    def at(self, point: Floats, tolerance: float) -> Derivatives:
        """Return the log likelihood at a point, with derivatives in its coordinates."""
        value, accuracy, gradient, pulls = 0.0, 0.0, np.zeros(len(point)), []
        hessian, cross_product = np.zeros((2, len(point), len(point)))
        for part, coefficients, (rows, jacobian) in zip(
            self._parts,
            np.split(self._coefficients(point), self._ends[1:-1]),
            self._constant or self._jacobians(point),
            strict=True,
        ):
            inner, square = part.derivatives(coefficients, tolerance), np.ix_(rows, rows)
            value, accuracy = value + inner.value, max(accuracy, inner.accuracy)
            gradient[rows] += jacobian @ inner.gradient
            hessian[square] += jacobian @ (jacobian @ inner.hessian).T
            cross_product[square] += jacobian @ (jacobian @ inner.cross_product).T
            pulls.append(inner.gradient)
        self._add_bends(hessian, point, np.concatenate(pulls))
        return Derivatives(value, gradient, hessian, cross_product, accuracy)

    def _coefficients(self, points: Floats) -> Floats:
        """Return the (..., coefficient) values that the parts' likelihoods take."""
        if not self.dimensions:
            return self.coordinates.parameters(points).coefficients
        rows, frames, shares = self._places
        table, matrices = self.coordinates.standardized(points)
        columns = matrices.mT[..., *frames, :]
        return np.einsum("...cf,...cf->...c", table[..., rows, :], columns) * shares

    def _add_bends(self, hessian: Floats, point: Floats, pulls: Floats) -> None:
        """Add the second derivatives of the coefficients' sum, weighted by `pulls`."""
        kinds, movers = self.coordinates.kinds, self._movers
        curved = np.isin(np.arange(len(movers)), kinds[self.coordinates.curved])
        for kind in np.flatnonzero(curved):
            slopes = self._slopes(point + np.outer([_STEP, -_STEP], kinds == kind))
            bends = (slopes[:, 0] - slopes[:, 1]) * pulls / (2 * _STEP)
            other, own = np.nonzero((movers >= 0) & (movers[kind] >= 0))
            pairs, values = (movers[kind, own], movers[other, own]), bends[other, own]
            np.add.at(hessian, pairs, values)
            np.add.at(hessian, pairs[::-1], values * ~curved[other])

    def _jacobians(self, point: Floats) -> list[tuple[Ints, sparse.csr_array]]:
        """Return the coordinates that move each group's coefficients, and their derivatives."""
        slopes, jacobians = self._slopes(point), []
        for start, end in pairwise(self._ends):
            kind, column = np.nonzero(slopes[:, start:end])
            rows, row = np.unique(self._movers[kind, start + column], return_inverse=True)
            values, shape = slopes[kind, start + column], (len(rows), end - start)
            jacobians.append((rows, sparse.csr_array((values, (row, column)), shape)))
        return jacobians

    def _slopes(self, points: Floats) -> Floats:
        """Return (kind, ..., coefficient) derivatives, moving all coordinates of a kind at once."""
        kinds, axes = self.coordinates.kinds, tuple(range(1, points.ndim))
        return central_differences(
            lambda moves: self._coefficients(points + np.expand_dims(moves[:, kinds], axes)),
            np.zeros(len(self._movers)),
        )


def _movers(coordinates: Coordinates, items: Ints, groups: Ints) -> Ints:
    """Return the (kind, coefficient) coordinate that can move a coefficient, or -1."""
    kinds, numbers = coordinates.kinds, np.arange(len(coordinates.kinds))
    movers = np.full((kinds.max() + 1, len(items)), -1)
    common = (coordinates.items < 0) & (coordinates.groups < 0)
    movers[kinds[common]] = numbers[common, None]
    for homes, wanted in (coordinates.items, items), (coordinates.groups, groups):
        table = np.full((len(movers), max(homes.max(), wanted.max()) + 1), -1)
        table[kinds[homes >= 0], homes[homes >= 0]] = numbers[homes >= 0]
        movers = np.maximum(movers, table[:, wanted])
    return movers
