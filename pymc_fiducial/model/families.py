"""Item families: how an item's logits become the probabilities of its categories.

An item with ``k + 1`` categories has ``k`` **logits**, each linear in the abilities, and one more
if it can be guessed. Curves, information, simulation, scores and maximum likelihood all follow from
the definitions here.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.parameters import LOGISTIC_SCALE

_LARGEST_EXPONENT = 700.0  # its exponential is still a double


@dataclass(frozen=True)
class ItemFamily(ABC):
    """A kind of item. Its methods take (logit, ...) arrays, for items of one length."""

    #: As a sampler's list of supported features, and its refusal, name such items.
    name: ClassVar[str]
    scale: ClassVar[float] = LOGISTIC_SCALE  #: the slope that is worth a normal ogive's slope of 1
    descending: ClassVar[bool] = False  #: whether the intercepts must fall
    guessed: ClassVar[bool] = False  #: whether a last logit is that of a lucky guess
    shares_steps: ClassVar[bool] = False  #: whether intercepts are a location plus common steps
    nominal: ClassVar[bool] = False  #: whether the categories lack an order, and have own slopes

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

    def slope_multiples(self, categories: Ints) -> Ints:
        """Return (logit, ...) how often the slopes enter, for (category, ...) positions."""
        return np.ones_like(categories[1:])

    def draw(self, logits: Floats, levels: Floats) -> Ints:
        """Return the highest category that is reached with at least a chance of `levels`."""
        return np.sum(levels <= np.cumsum(self.probabilities(logits)[:0:-1], axis=0), axis=0)


class CumulativeLogit(ItemFamily):
    """Binary and graded items: logit ``k`` is that of a response above category ``k``."""

    name = "cumulative logit items"
    descending = True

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


class CumulativeProbit(ItemFamily):
    """Binary and graded items with a normal ogive in place of the logistic curve."""

    name = "probit items"
    scale = 1.0
    descending = True

    def probabilities(self, logits: Floats) -> Floats:
        """Take each difference in the nearer tail."""
        return np.exp(self._logs(logits))

    def gradients(self, logits: Floats) -> Floats:
        """Fill in the two logits that bound each category."""
        logs, densities = self._logs(logits), -0.5 * (logits**2 + np.log(2 * np.pi))
        result, k = np.zeros((len(logits) + 1, *logits.shape)), np.arange(len(logits))
        result[k, k] = -np.exp(densities - logs[:-1])
        result[k + 1, k] = np.exp(densities - logs[1:])
        return result

    def draw(self, logits: Floats, levels: Floats) -> Ints:
        """Compare on the logits' scale."""
        return np.sum(special.ndtri(levels) <= logits, axis=0, dtype=np.int16)

    @staticmethod
    def _logs(logits: Floats) -> Floats:
        upper, lower = logits[:-1], logits[1:]
        near, far = (
            special.log_ndtr(np.minimum(a, -b)) for a, b in [(upper, lower), (lower, upper)]
        )
        with np.errstate(divide="ignore"):
            inner = near + np.log(np.maximum(-np.expm1(far - near), 0.0))
        return np.concatenate([special.log_ndtr(-logits[:1]), inner, special.log_ndtr(logits[-1:])])


class Guessing(ItemFamily):
    """Three-parameter items: a person knows the answer, or else may guess it."""

    name = "items with guessing"
    guessed = True

    def probabilities(self, logits: Floats) -> Floats:
        """Multiply the chances of not knowing and of not guessing."""
        (knows, guesses), (ignorant, unlucky) = _both_sides(logits)
        return np.stack([ignorant * unlucky, knows + ignorant * guesses])

    def gradients(self, logits: Floats) -> Floats:
        """Scale a wrong answer's gradient by the odds against a right one."""
        above, (wrong, right) = _both_sides(logits)[0], self.probabilities(logits)
        return np.stack([-above, above * (wrong / np.maximum(right, 1e-300))])

    def slope_multiples(self, categories: Ints) -> Ints:
        """Leave the abilities out of the guess."""
        return np.stack([np.ones_like(categories[0]), np.zeros_like(categories[0])])


class MultinomialLogit(ItemFamily):
    """Items whose categories' log odds are sums of their logits."""

    @abstractmethod
    def log_odds(self, n_categories: int) -> Floats:
        """Return the (category, logit) weights."""

    def probabilities(self, logits: Floats) -> Floats:
        """Normalise the odds."""
        return special.softmax(np.tensordot(self.log_odds(len(logits) + 1), logits, 1), axis=0)

    def gradients(self, logits: Floats) -> Floats:
        """Subtract the weights' means from them."""
        weights = self.log_odds(len(logits) + 1)
        means = np.tensordot(weights.T, self.probabilities(logits), 1)
        return weights.reshape(*weights.shape, *(1,) * (logits.ndim - 1)) - means


class PartialCredit(MultinomialLogit):
    """Logit ``k`` is that of category ``k + 1`` against the one below it."""

    name = "partial credit items"

    def log_odds(self, n_categories: int) -> Floats:
        """Add up the steps to each category."""
        return np.tri(n_categories, n_categories - 1, -1)

    def slope_multiples(self, categories: Ints) -> Ints:
        """Keep each category's credit: a step over one that nobody chose counts twice."""
        return np.diff(categories, axis=0)


class RatingScale(PartialCredit):
    """Partial credit items that differ only in their locations."""

    name = "rating scale items"
    shares_steps = True


class Nominal(MultinomialLogit):
    """Logit ``k`` is that of category ``k + 1`` against the first."""

    name = "nominal items"
    nominal = True

    def log_odds(self, n_categories: int) -> Floats:
        """Give each category but the first its own logit."""
        return np.eye(n_categories, n_categories - 1, -1)


#: What an item's codes are: two, several in order, or several in none.
type Level = Literal["binary", "ordinal", "nominal"]


class Kind(NamedTuple):
    """The items that one builder makes."""

    family: ItemFamily
    level: Level
    common_slope: bool = False


#: What `item_model` and a bank's column of families can name. Add new kinds at the end.
KINDS = {
    "rasch": Kind(CumulativeLogit(), "binary", common_slope=True),
    "two_pl": Kind(CumulativeLogit(), "binary"),
    "three_pl": Kind(Guessing(), "binary"),
    "graded": Kind(CumulativeLogit(), "ordinal"),
    "partial_credit": Kind(PartialCredit(), "ordinal"),
    "rating_scale": Kind(RatingScale(), "ordinal", common_slope=True),
    "nominal": Kind(Nominal(), "nominal"),
}
#: The two links, and then the other families of `KINDS`. A saved fit holds positions in this list.
FAMILIES = tuple(
    dict.fromkeys([CumulativeLogit(), CumulativeProbit(), *(x.family for x in KINDS.values())])
)


def traits(families: Iterable[ItemFamily], trait: str) -> np.ndarray:
    """Return each family's value of one of the class variables of `ItemFamily`."""
    kind = type(getattr(ItemFamily, trait))
    return np.fromiter(map(attrgetter(trait), families), kind)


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
