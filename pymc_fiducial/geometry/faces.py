"""Each family's faces, and the law of their noise given a draw.

A **face** sets a response against a rival category. It holds while its **margin**, a contrast of
the item's logits, exceeds some noise; the excess is its **slack**. Arrays are (draw, face).
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.families import (
    CumulativeLogit,
    CumulativeProbit,
    ItemFamily,
    MultinomialLogit,
)

_TINY = 1e-300


class Faces(ABC):
    """The faces of one item at some margins. Those of a `cell` are adjacent."""

    #: Whether several faces of a cell can be in a basis, which ``t`` of them then weigh by ``t!``.
    joint = False
    quantile = special.logit  #: of one face's noise
    weights: Floats  #: the noise's density at the margin, over the probability of the response

    @abstractmethod
    def __init__(self, margins: Floats, cell: Ints) -> None: ...

    @staticmethod
    @abstractmethod
    def contrasts(family: ItemFamily, n_categories: int) -> Floats:
        """Return (category, rival, logit) weights, which are zero where there is no face."""

    @abstractmethod
    def slacks(self, basis: Bools, rng: np.random.Generator) -> Floats:
        """Draw the slacks, given that those in the basis are zero."""


class Boundaries(Faces):
    """One logistic variate falls between the logits on either side of a category."""

    cdf = special.expit

    def __init__(self, margins: Floats, cell: Ints) -> None:
        self.margins, self.pairs = margins, np.flatnonzero(np.diff(cell) == 0) + np.c_[:2]
        # A middle category is measured from its nearer boundary, which is accurate in both tails.
        self.near, self.beyond = margins.copy(), np.zeros_like(margins)
        both = margins[:, self.pairs]
        self.near[:, self.pairs] = both.min(axis=1, keepdims=True)
        self.beyond[:, self.pairs] = self.cdf(-both.max(axis=1, keepdims=True))
        self.chance = np.maximum(self.cdf(self.near) - self.beyond, _TINY)
        self.weights = self.density(margins) / self.chance

    @staticmethod
    def density(values: Floats) -> Floats:
        """Return the density of the noise."""
        odds = np.exp(-np.abs(values))
        return odds / (1 + odds) ** 2

    @staticmethod
    def contrasts(family: ItemFamily, n_categories: int) -> Floats:
        """Set each category against its neighbours."""
        steps = _differences(np.tri(n_categories, n_categories - 1, -1))
        return steps * (np.abs(steps).sum(axis=-1, keepdims=True) == 1)

    def slacks(self, basis: Bools, rng: np.random.Generator) -> Floats:
        """Truncate the variate to its category, whose width a pair of slacks add up to."""
        levels = self.beyond + self.chance * (rng.random(basis.shape) + 2.0**-55)
        slacks = np.where(basis, 0.0, self.near - self.quantile(levels))
        first, second = self.pairs
        above, below = self.margins[:, first], self.margins[:, second]
        leads = basis[:, first] | ((above <= below) & ~basis[:, second])
        slacks[:, first] = np.where(leads, slacks[:, first], above + below - slacks[:, second])
        slacks[:, second] = above + below - slacks[:, first]
        return np.maximum(slacks, 0.0)


class NormalBoundaries(Boundaries):
    """The same for a normal variate."""

    cdf, quantile = special.ndtr, special.ndtri

    @staticmethod
    def density(values: Floats) -> Floats:
        """Return the density of the noise."""
        return np.exp(-0.5 * values**2) / np.sqrt(2 * np.pi)


class Rivals(Faces):
    """The response has the greatest log odds, once each category's has gained a Gumbel variate.

    That is a race of exponential clocks whose rates are the categories' probabilities.
    """

    joint = True

    def __init__(self, margins: Floats, cell: Ints) -> None:
        logs = -margins.reshape(len(margins), cell[-1] + 1, -1)
        self.logs = logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True, initial=0.0)
        self.weights = np.exp(self.logs).reshape(margins.shape)

    @staticmethod
    def contrasts(family: ItemFamily, n_categories: int) -> Floats:
        """Set each category against every other."""
        return _differences(np.asarray(family.log_odds(n_categories)))

    def slacks(self, basis: Bools, rng: np.random.Generator) -> Floats:
        """Draw the winner's time, which each tie lengthens, and each rival's lag behind it."""
        times = rng.gamma(1 + basis.reshape(self.logs.shape).sum(axis=-1, keepdims=True))
        lags = np.log(rng.exponential(size=self.logs.shape) / times) - self.logs
        return np.where(basis, 0.0, np.logaddexp(0.0, lags).reshape(basis.shape))


def faces_of(family: ItemFamily) -> type[Faces] | None:
    """Return a family's kind of faces; None if its set inverse is not known to be a polytope."""
    links = {CumulativeLogit: Boundaries, CumulativeProbit: NormalBoundaries}
    return Rivals if isinstance(family, MultinomialLogit) else links.get(type(family))


def _differences(scores: Floats) -> Floats:
    return scores[:, None] - scores
