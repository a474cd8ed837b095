"""A model's specification: its item families, parameter map and population. It holds no data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.families import CumulativeLogit, ItemFamily
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Bounds, Parameters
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


class Format(NamedTuple):
    """The items of one family that have equally many categories."""

    family: ItemFamily
    items: Ints  #: (item,)
    categories: Ints  #: (category, item): their positions on the test's scale

    @property
    def thresholds(self) -> Ints:
        """(logit, item): the threshold of each logit."""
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
    def first_group(self) -> int:
        """The reference, or with a bank the first group."""
        return self.population.reference or 0

    def item_groups(self, group: int) -> Ints:
        """Return (item,) the group of each item with DIF, and `group` for the others."""
        return np.array([self.labels.splits.get(x, group) for x in self.labels.items], np.intp)

    def items_of(self, group: int) -> Bools:
        """Mark (item,) a group's test: its own items with DIF, and all without."""
        return self.item_groups(group) == group

    @cached_property
    def logit_numbers(self) -> Ints:
        """(item, threshold): each one's place in ``intercepts[thresholds]``, or -1."""
        return self.thresholds.cumsum().reshape(self.thresholds.shape) * self.thresholds - 1

    @cached_property
    def formats(self) -> list[Format]:
        """The items, in the sets that a family's methods can take at once."""
        members: dict[tuple[ItemFamily, int], list[int]] = {}
        for item, key in enumerate(zip(self.families, self.possible.sum(axis=1), strict=True)):
            members.setdefault(key, []).append(item)
        return [
            Format(family, np.array(items), np.nonzero(self.possible[items])[1].reshape(-1, k).T)
            for (family, k), items in members.items()
            if k
        ]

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
            Feature.TIES: (rows.shared.any() or not rows.is_plain) and not rows.common_slope,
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
        )

    @property
    def size(self) -> int:
        """The length of a packed vector."""
        spread = int(self.map.random.any())
        return self.map.size + len(self.labels.predictors) + self.population.size + spread

    def pack(self, parameters: Parameters) -> Floats:
        """List the map's parameters, the coefficients, the population's, and any effects' scale."""
        parts = [
            self.map.parameters(parameters.intercepts, parameters.slopes, parameters.effects),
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
        intercepts, slopes = self.map.rows(own)
        return Parameters(intercepts, slopes, coefficients=coefficients, **fields)


def thresholds_between(possible: Bools) -> Bools:
    """Mark threshold ``k`` where an item has category ``k + 1`` and a lower one."""
    return possible[:, 1:] & np.logical_or.accumulate(possible, axis=1)[:, :-1]


def specify(
    labels: Labels,
    possible: Bools,
    free: Bools,
    *,
    fixed: Floats | None = None,
    fixed_intercepts: Floats | None = None,
    common_slope: bool = False,
    reference: int = 0,
    lkj_eta: float | None = None,
    bounds: Bounds | None = None,
    family: ItemFamily = CumulativeLogit(),  # noqa: B008
) -> ModelSpec:
    """Specify items with free intercepts and the (item, factor) `free` slopes, or a regression.

    The other slopes are `fixed`, by default at zero. Factors correlate if `lkj_eta` is given.
    `fixed_intercepts` is NaN where an intercept is free; any others make an item bank, which sets
    the scale in place of the `reference` group.
    """
    thresholds = thresholds_between(possible)
    known = np.full(thresholds.shape, np.nan) if fixed_intercepts is None else fixed_intercepts
    rows = ParameterMap.from_patterns(
        np.where(thresholds, np.nan_to_num(known), np.nan),
        thresholds & np.isnan(known) & (not labels.predictors),
        np.zeros(free.shape) if fixed is None else fixed,
        free,
        free & common_slope,
    )
    banked, n_factors = not np.isnan(known).all(), free.shape[1]
    population = Population(
        n_factors,
        correlated=lkj_eta is not None and not banked,
        lkj_eta=None if banked else lkj_eta,
        n_groups=max(len(labels.groups), 1),
        reference=None if banked else reference,
        # Factors that can rotate have no axes on which to be uncorrelated in every group.
        full_covariance=n_factors > 1 and (lkj_eta is not None or bool(rows.loads.all())),
        n_covariates=len(labels.covariates),
    )
    return ModelSpec((family,) * len(free), possible, rows, population, labels, bounds or Bounds())
