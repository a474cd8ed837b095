"""Item families: how an item's logits become the probabilities of its categories.

An item with ``k + 1`` categories has ``k`` logits, each linear in the abilities. Curves,
information, simulation, scores and maximum likelihood all follow from the definitions here.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pymc_fiducial.array_types import Floats, Ints

_LARGEST_EXPONENT = 700.0  # its exponential is still a double


@dataclass(frozen=True)
class ItemFamily(ABC):
    """A kind of item. Its methods take (logit, ...) arrays, for items of one length."""

    #: As a sampler's list of supported features, and its refusal, name such items.
    name: ClassVar[str]

    @abstractmethod
    def probabilities(self, logits: Floats) -> Floats:
        """Return the (category, ...) probabilities."""

    @abstractmethod
    def gradients(self, logits: Floats) -> Floats:
        """Return the (category, logit, ...) derivatives of the log probabilities."""

    def log_odds(self, n_categories: int) -> Floats | None:
        """Return (category, logit) weights if the log odds against the lowest category are linear.

        A weighted score is then sufficient for the ability, which makes integrals much cheaper.
        """
        return None

    def draw(self, logits: Floats, levels: Floats) -> Ints:
        """Return the highest category that is reached with at least a chance of `levels`."""
        return np.sum(levels <= np.cumsum(self.probabilities(logits)[:0:-1], axis=0), axis=0)


class CumulativeLogit(ItemFamily):
    """Binary and graded items: logit ``k`` is that of a response above category ``k``."""

    name = "cumulative logit items"

    def probabilities(self, logits: Floats) -> Floats:
        """Use ``F(a) - F(b) = F(a) F(-b) (1 - exp(b - a))``, which is accurate in both tails."""
        above, below = _both_sides(logits)
        result = np.ones((len(logits) + 1, *logits.shape[1:]))
        result[1:] = above
        result[:-1] *= below
        result[1:-1] *= -np.expm1(np.diff(logits, axis=0))
        return result

    def gradients(self, logits: Floats) -> Floats:
        """Fill in the two logits that bound each category."""
        above, below = _both_sides(logits)
        narrowness = 1 / np.expm1(-np.diff(logits, axis=0))
        below[:-1] += narrowness
        above[1:] += narrowness
        result, k = np.zeros((len(logits) + 1, *logits.shape)), np.arange(len(logits))
        result[k, k], result[k + 1, k] = -above, below
        return result

    def log_odds(self, n_categories: int) -> Floats | None:
        """Return a binary item's logit itself."""
        return np.array([[0.0], [1.0]]) if n_categories == 2 else None

    def draw(self, logits: Floats, levels: Floats) -> Ints:
        """Compare on the logits' scale, which is several times as fast."""
        return np.sum(np.log(levels) - np.log1p(-levels) <= logits, axis=0, dtype=np.int16)


def _both_sides(logits: Floats) -> tuple[Floats, Floats]:
    """Return ``F(logits)`` and ``F(-logits)``, from one exponential."""
    odds = np.exp(np.minimum(logits, _LARGEST_EXPONENT))
    below = 1 / (1 + odds)
    return odds * below, below


def bounding_thresholds(numbers: Ints) -> tuple[Ints, Ints]:
    """Return the numbers of the thresholds just below and above each (item, category).

    `numbers` is (item, threshold). In it and in the results, -1 stands for no threshold.
    """
    none = np.full((len(numbers), 1), -1)
    above = np.hstack([numbers, none])
    for k in reversed(range(numbers.shape[1])):
        above[:, k] = np.where(above[:, k] < 0, above[:, k + 1], above[:, k])
    return np.hstack([none, numbers]), above
