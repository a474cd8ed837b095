"""A model's specification: its item families, parameter map and population. It holds no data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.families import ItemFamily, bounding_thresholds, traits
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Bounds, Parameters, Rows
from pymc_fiducial.model.population import Population


class Feature(StrEnum):
    """What a model can have beyond binary items with their own parameters on one factor.

    A sampler or fast path lists those that it supports, so none takes a new one by default.
    """

    PREDICTORS = "logistic regression"
    GRADED = "graded responses"
    FACTORS = "several factors"
    CORRELATIONS = "correlated factors"
    COMMON_SLOPE = "a slope that items share"
    TIES = "tied parameters other than one common slope"
    FIXED_SLOPES = "slopes fixed at a value other than zero"
    FIXED_INTERCEPTS = "fixed intercepts"
    RANDOM_ITEMS = "random item effects"
    GROUPS = "groups with their own means and scales"
    COVARIATES = "covariates of the abilities"
    BOUNDS = "parameters with a restricted support, such as positive slopes"


class Labels(NamedTuple):
    """The user's names along each axis of the parameters."""

    items: tuple[Hashable, ...]
    factors: tuple[Hashable, ...]
    categories: tuple[Hashable, ...] = (0, 1)  #: threshold ``k`` is named after category ``k + 1``
    predictors: tuple[Hashable, ...] = ()
    groups: tuple[Hashable, ...] = ()  #: none for one standard population
    covariates: tuple[Hashable, ...] = ()
    splits: Mapping[Hashable, int] = {}  #: as in `Coding`
    #: Where the items are only rows of predictors, or a sample: the quantities that a table lists,
    #: as multiples of the parameters that are no random effects and then of the effects' scale.
    terms: Mapping[str, Mapping[int, float]] = {}


class Format(NamedTuple):
    """The items of one family that have equally many categories."""

    family: ItemFamily
    items: Ints  #: (item,)
    categories: Ints  #: (category, item): their positions on the test's scale
    logits: Ints  #: (logit, item): their numbers in `ModelSpec.logit_rows`

    @property
    def thresholds(self) -> Ints:
        """(threshold, item): those of its logits, which come before any guess."""
        return self.categories[1:] - 1


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """What a model says of any responses.

    An item's logit at a threshold is its intercept there, plus its slopes times the abilities. A
    logistic regression is one item without factors, whose logit gains its coefficients times the
    responses' predictors.
    """

    families: tuple[ItemFamily, ...]  #: (item,)
    possible: Bools  #: (item, category): the categories that each item has
    map: ParameterMap
    population: Population
    labels: Labels
    bounds: Bounds = field(default_factory=Bounds)
    #: (item, category) weights that sum a nominal item's slopes to one. They only describe a fit.
    contrasts: Floats | None = None

    @property
    def n_items(self) -> int:
        """The number of items."""
        return len(self.families)

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return self.population.n_factors

    @property
    def ordinal(self) -> bool:
        """Whether the scale has more than two categories."""
        return len(self.labels.categories) > 2

    @cached_property
    def thresholds(self) -> Bools:
        """(item, threshold): which exist."""
        return thresholds_between(self.possible)

    @property
    def given(self) -> Bools:
        """(item,): those that have no parameter of their own, such as a bank's."""
        return (self.map.n_own == 0) & self.thresholds.any(axis=1)

    @property
    def located(self) -> Bools:
        """(item,): those whose intercepts are a free location plus the steps of other items."""
        rated = self.items_with("shares_steps")
        shared = rated.sum() > 1 or not self.map.is_plain  # as in a selection of one item
        return rated & self.map.free_intercepts.any(axis=1) & shared

    @property
    def first_group(self) -> int:
        """The reference, or with a bank the first group."""
        return self.population.reference or 0

    def item_groups(self, group: int) -> Ints:
        """Return (item,) the group of each item with DIF, and `group` for the others."""
        return np.array([self.labels.splits.get(x, group) for x in self.labels.items], np.intp)

    def items_of(self, group: int) -> Bools:
        """Mark (item,) a group's test: its own items with DIF, and all without."""
        return self.item_groups(group) == group

    def items_with(self, trait: str) -> Bools:
        """Mark (item,) those whose family has a trait of `ItemFamily`, such as ``"guessed"``."""
        return traits(self.families, trait)

    @cached_property
    def link_scales(self) -> Floats:
        """(item, 1): the slope that is worth a normal ogive's slope of 1."""
        return traits(self.families, "scale")[:, None]

    @cached_property
    def has_logit(self) -> Bools:
        """(item, threshold and any guess): which logits exist."""
        guessed = ~np.isnan(self.map.fixed.guesses) & self.thresholds.any(axis=1, keepdims=True)
        return np.hstack([self.thresholds, guessed])

    @cached_property
    def logit_numbers(self) -> Ints:
        """(item, threshold and any guess): each logit's number, or -1."""
        return self.has_logit.cumsum().reshape(self.has_logit.shape) * self.has_logit - 1

    @property
    def threshold_logits(self) -> Ints:
        """(item, threshold): the `logit_numbers` without those of guesses."""
        return self.logit_numbers[:, : self.thresholds.shape[1]]

    def cutpoints(self, numbers: Ints) -> Ints:
        """Fill the gaps of -1 in (item, threshold) `numbers`, so that no category there is chosen.

        A gap takes the next threshold, -1 if there is none, and -2 below the lowest category.
        """
        above = bounding_thresholds(numbers)[1][:, :-1]
        return np.where(np.cumsum(self.possible, axis=1)[:, :-1], above, -2)

    @cached_property
    def logit_item(self) -> Ints:
        """(logit,): the item of each."""
        return np.nonzero(self.has_logit)[0]

    @cached_property
    def formats(self) -> list[Format]:
        """The items, in the sets that a family's methods can take at once."""
        members: dict[tuple[ItemFamily, int], list[int]] = {}
        for item, key in enumerate(zip(self.families, self.possible.sum(axis=1), strict=True)):
            members.setdefault(key, []).append(item)
        return [
            Format(
                family,
                np.array(items),
                np.nonzero(self.possible[items])[1].reshape(-1, k).T,
                self.logit_numbers[items][self.has_logit[items]].reshape(len(items), -1).T,
            )
            for (family, k), items in members.items()
            if k
        ]

    @cached_property
    def logit_entries(self) -> tuple[Ints, Floats]:
        """(logit, 1 + factor): the map's entry in its intercept and slopes, and their multiples."""
        entries, item = self.map.entries, self.logit_item
        slopes, multiples = entries.slopes[item], np.ones((len(item), 1 + entries.slopes.shape[1]))
        if (nominal := self.items_with("nominal"))[item].any():
            slopes[nominal[item]] = entries.category_slopes[self.thresholds & nominal[:, None]]
        for family, _, categories, logits in self.formats:
            multiples[logits, 1:] = family.slope_multiples(categories)[..., None]
        intercepts = np.hstack([entries.intercepts, entries.guesses])[self.has_logit]
        return np.column_stack([intercepts, slopes]), multiples

    def logit_rows(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """Return every logit's (..., logit) intercept and (..., logit, factor) slopes.

        A guess has no slopes, a nominal category has its own, and a step of partial credit takes
        the item's once for each point that it earns.
        """
        entries, multiples = self.logit_entries
        table = parameters.rows.join()
        return table[..., entries[:, 0]], table[..., entries[:, 1:]] * multiples[:, 1:]

    def item_slopes(self, parameters: Parameters | Rows) -> Floats:
        """Return (..., item, factor) slopes; a nominal item's are of its high against low ones."""
        if self.contrasts is None or parameters.category_slopes is None:
            return parameters.slopes
        summed = np.nansum(self.contrasts[:, 1:, None] * parameters.category_slopes, axis=-2)
        return np.where(self.items_with("nominal")[:, None], summed, parameters.slopes)

    def loadings(self, parameters: Parameters) -> Floats:
        """Return (..., item, factor) standardized loadings."""
        return parameters._replace(slopes=self.item_slopes(parameters)).loadings(self.link_scales)

    @cached_property
    def features(self) -> frozenset[str]:
        """The names of its families, and each `Feature` that it has."""
        rows, fixed = self.map, self.thresholds & ~self.map.free_intercepts
        present = {
            Feature.PREDICTORS: self.labels.predictors,
            Feature.GRADED: self.ordinal,
            Feature.FACTORS: self.n_factors > 1,
            Feature.CORRELATIONS: self.population.correlated,
            Feature.COMMON_SLOPE: rows.common_slope,
            Feature.TIES: rows.shared.sum() > rows.common_slope or not rows.is_plain,
            Feature.RANDOM_ITEMS: rows.random.any(),
            Feature.GROUPS: self.population.free_groups.any(),
            Feature.COVARIATES: self.population.n_covariates,
            Feature.FIXED_SLOPES: rows.fixed_slopes.any(),
            Feature.FIXED_INTERCEPTS: fixed.any() and self.n_factors,
            Feature.BOUNDS: any(x is not None and np.isfinite(x).any() for x in self.bounds),
        }
        names = {family.name for family in self.families}
        return frozenset(names | {feature for feature in Feature if present[feature]})

    def require(self, supported: frozenset[str], subject: str, advice: str = "") -> None:
        """Raise a ValueError that names the features which are not `supported`."""
        if lacking := sorted(self.features - supported):
            raise ValueError(f"{subject} does not cover {', or '.join(lacking)}. {advice}".strip())

    def select(self, items: Any = slice(None), possible: Bools | bool = True) -> Self:
        """Keep some items and, of their categories, those marked."""
        items = np.arange(self.n_items)[items]
        possible = self.possible[items] & possible
        return replace(
            self,
            families=tuple(self.families[j] for j in items),
            possible=possible,
            map=self.map.select(items, thresholds_between(possible)),
            labels=self.labels._replace(items=tuple(self.labels.items[j] for j in items)),
            bounds=self.bounds.select(items),
            contrasts=None if self.contrasts is None else self.contrasts[items],
        )

    @property
    def size(self) -> int:
        """The length of a packed vector."""
        spread = int(self.map.random.any())
        return self.map.size + len(self.labels.predictors) + self.population.size + spread

    def pack(self, parameters: Parameters) -> Floats:
        """List the map's parameters, the coefficients, the population's, and any effects' scale."""
        parts = [
            self.map.parameters(parameters.rows, parameters.effects),
            parameters.coefficients,
            self.population.pack(parameters),
        ]
        return np.concatenate(parts + [x for x in [parameters.effect_sd] if x is not None], axis=-1)

    def unpack(self, vector: Floats) -> Parameters:
        """Invert `pack`, keeping the leading axes."""
        ends = np.cumsum([self.map.size, len(self.labels.predictors), self.population.size])
        own, coefficients, population, spread = np.split(vector, ends, axis=-1)
        fields = self.population.unpack(population)
        if self.map.random.any():
            fields |= {"effects": own[..., self.map.random], "effect_sd": spread}
        rows = self.map.rows(own)
        return Parameters(*rows[:2], coefficients=coefficients, **fields).with_rows(rows)


def thresholds_between(possible: Bools) -> Bools:
    """Mark threshold ``k`` where an item has category ``k + 1`` and a lower one."""
    return possible[:, 1:] & np.logical_or.accumulate(possible, axis=1)[:, :-1]
