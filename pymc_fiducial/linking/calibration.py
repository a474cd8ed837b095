"""Draws of some items on one factor, and their curves on another calibration's scale.

A **link** is a (draw, 2) array of a mean and a log standard deviation. It places a standard normal
population on a calibration's scale.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.model.spec import ModelSpec

#: The standard normal population over which curves are compared.
NODES = np.linspace(-4.4, 4.4, 23)
WEIGHTS = special.softmax(-(NODES**2) / 2)
_VALUES_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Calibration:
    """The items of a group, a fit or a bank."""

    spec: ModelSpec
    draws: Parameters  #: on one axis
    answered: Floats  #: (item,): the responses behind each; infinite if it is exact
    constant: Bools  #: (item,): those whose curves get their level from the data, but no slope
    recode: Floats  #: (category, category): from its own to those that calibrations share

    @classmethod
    def of(cls, spec: ModelSpec, draws: Parameters, answered: np.ndarray) -> Self:
        """Return a calibration without constant items, in its own categories."""
        return cls(
            spec, draws, answered, np.zeros(spec.n_items, bool), np.eye(spec.possible.shape[1])
        )

    def __len__(self) -> int:
        return len(self.draws.slopes)

    @property
    def items(self) -> tuple[Hashable, ...]:
        """The items' names."""
        return self.spec.labels.items

    @property
    def possible(self) -> Bools:
        """(item, category): the shared categories that each item has."""
        return self.spec.possible @ self.recode > 0

    def select(self, items: Any) -> Self:
        """Keep some items."""
        kept = self.spec.select(items), self.draws.select(items)
        return type(self)(*kept, self.answered[items], self.constant[items], self.recode)

    def take(self, draws: Any) -> Self:
        """Keep some draws."""
        return replace(self, draws=self.draws.apply(itemgetter(draws)))

    def blocks(self, n_points: int = len(NODES)) -> Iterator[slice]:
        """Split the draws into runs whose probabilities fit in the processor's cache."""
        size = max(1, _VALUES_AT_ONCE // (n_points * self.spec.possible.size))
        return (slice(start, start + size) for start in range(0, len(self), size))

    def evaluate(self, abilities: Floats, reduce: Callable[[Floats], Floats]) -> Floats:
        """Reduce the (draw, point, item, own category) probabilities at (draw, point) abilities."""
        points = np.broadcast_to(abilities, (len(self), abilities.shape[-1]))[..., None]
        return np.concatenate(
            [
                reduce(category_probabilities(self.spec, self.take(some).draws, points[some]))
                for some in self.blocks(points.shape[1])
            ]
        )

    def moments(self, abilities: Floats) -> Floats:
        """Return (draw, 2, item, category) means, over `NODES`, of the curves and their tilts."""
        rows = np.stack([WEIGHTS, WEIGHTS * NODES], axis=1)

        def sums(chances: Floats) -> Floats:
            return np.tensordot(chances.transpose(3, 2, 0, 1), rows, 1).transpose(2, 3, 1, 0)

        return np.tensordot(self.evaluate(abilities, sums), self.recode, 1)

    def scores(self, abilities: Floats, points: Floats) -> Floats:
        """Return (draw, point, item) expected scores, given the (item, category) points."""
        own = points @ self.recode.T
        return self.evaluate(abilities, lambda chances: np.einsum("dpic,ic->dpi", chances, own))

    def points(self) -> Floats:
        """Return (item, category) scores: positions, or a nominal item's ranks by slope."""
        points = np.tile(np.arange(self.recode.shape[1], dtype=float), (self.spec.n_items, 1))
        if self.draws.category_slopes is None:
            return points
        slopes = np.nan_to_num(np.median(self.draws.category_slopes[..., 0], axis=0))
        slopes = np.where(self.possible, np.pad(slopes, ((0, 0), (1, 0))) @ self.recode, np.inf)
        ranks = slopes.argsort(axis=1).argsort(axis=1) * self.possible
        return np.where(self.spec.items_with("nominal")[:, None], ranks, points)


def placed(link: Floats) -> Floats:
    """Return the (draw, point) abilities at which a link puts `NODES`."""
    return link[..., :1] + np.exp(link[..., 1:]) * NODES


def stepped(link: Floats, step: Floats) -> Floats:
    """Move links by at most one standard deviation, or one unit of its logarithm."""
    units = np.exp(link[..., 1:] * [1, 0])
    return link + step / np.maximum(np.abs(step / units).max(axis=-1, keepdims=True), 1)
