"""A model's log likelihood as a function of coordinates: a sum over groups, by the chain rule.

Each group has the same items in its own standardized abilities. It sees the shared coordinates and
its own, so one numerical derivative serves the same coordinate of every group.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.ml.coordinates import Coordinates, standardized
from pymc_fiducial.ml.likelihood import Derivatives, MarginalLikelihood, RegressionLikelihood
from pymc_fiducial.model.design import Design

_STEP = 1e-4


def central_differences(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Return the (coordinate, value) derivatives of a function that keeps leading axes."""
    batches = np.array_split(_STEP * np.eye(len(point)), 1 + len(point) // 200)
    changes = [function(point + steps) - function(point - steps) for steps in batches]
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
    """The log likelihood, which remembers its latest values.

    Attributes
    ----------
    dimensions : those of its largest grid.
    """

    def __init__(self, design: Design, coordinates: Coordinates) -> None:
        kind = MarginalLikelihood if design.n_factors else RegressionLikelihood
        self._parts = [(group, items, kind(own)) for group, items, own in by_group(design)]
        self.coordinates = coordinates
        self.dimensions = max(likelihood.dimensions for *_, likelihood in self._parts)
        groups = [group for group, *_ in self._parts]
        self._sees = (coordinates.groups[:, None] == groups) | (coordinates.groups[:, None] < 0)
        self._ends = np.cumsum([len(own) for own in self._coefficients(coordinates.start)])
        self._constant = None if coordinates.curved.any() else self._jacobians(coordinates.start)
        self._latest: dict[tuple[bytes, float], Derivatives] = {}

    def at(self, point: Floats, tolerance: float) -> Derivatives:
        """Return the log likelihood at a point, with derivatives in its coordinates."""
        key = (point.tobytes(), tolerance)
        found = self._latest.pop(key, None) or self._evaluate(point, tolerance)
        self._latest = dict([*self._latest.items(), (key, found)][-2:])
        return found

    def _evaluate(self, point: Floats, tolerance: float) -> Derivatives:
        value, accuracy, gradient, pulls = 0.0, 0.0, np.zeros(len(point)), []
        hessian, cross_product = np.zeros((2, len(point), len(point)))
        for (*_, likelihood), coefficients, (rows, jacobian) in zip(
            self._parts,
            self._coefficients(point),
            self._constant or self._jacobians(point),
            strict=True,
        ):
            inner, square = likelihood.derivatives(coefficients, tolerance), np.ix_(rows, rows)
            value, accuracy = value + inner.value, max(accuracy, inner.accuracy)
            gradient[rows] += jacobian @ inner.gradient
            hessian[square] += jacobian @ (jacobian @ inner.hessian).T
            cross_product[square] += jacobian @ (jacobian @ inner.cross_product).T
            pulls.append(inner.gradient)
        if self._constant is None:
            hessian += self._bend(point, np.concatenate(pulls))
        return Derivatives(value, gradient, hessian, cross_product, accuracy)

    def _bend(self, point: Floats, pulls: Floats) -> Floats:
        """Return the second derivatives of the coefficients' sum, weighted by `pulls`."""
        bend, kinds = np.zeros((len(point), len(point))), self.coordinates.kinds
        for kind in np.unique(kinds[self.coordinates.curved]):
            moved = kinds == kind
            change = self._slopes(point + _STEP * moved) - self._slopes(point - _STEP * moved)
            sums = np.add.reduceat(change * pulls, np.r_[0, self._ends[:-1]], axis=1)
            bend[moved] = self._sees[moved] @ (self._sees * sums[kinds]).T / (2 * _STEP)
            bend[:, moved] = bend[moved].T
        return bend

    def _jacobians(self, point: Floats) -> list[tuple[Ints, sparse.csr_array]]:
        """Return the coordinates that move each group's coefficients, and their derivatives."""
        kinds = self.coordinates.kinds
        jacobians: list[tuple[Ints, sparse.csr_array]] = []
        parts = np.split(self._slopes(point), self._ends[:-1], axis=1)
        for part, sees in zip(parts, self._sees.T, strict=True):
            rows = np.flatnonzero(sees & part.any(axis=1)[kinds])
            jacobians.append((rows, sparse.csr_array(part[kinds[rows]])))
        return jacobians

    def _slopes(self, point: Floats) -> Floats:
        """Return (kind, coefficient) derivatives, with all coordinates of a kind moved at once."""
        kinds = self.coordinates.kinds
        return central_differences(
            lambda moves: np.concatenate(self._coefficients(point + moves[:, kinds]), axis=1),
            np.zeros(kinds.max() + 1),
        )

    def _coefficients(self, points: Floats) -> list[Floats]:
        parameters, roots = self.coordinates.with_roots(points)
        return [
            likelihood.coefficients(standardized(parameters.select(items), roots, group))
            for group, items, likelihood in self._parts
        ]
