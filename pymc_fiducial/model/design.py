"""Responses together with a model for them: what samplers and estimators are given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import Labels, ModelSpec, specify


@dataclass(frozen=True, eq=False)
class Design:
    """Responses and a specification with the same items and categories."""

    responses: Responses
    spec: ModelSpec

    @classmethod
    def of(
        cls,
        responses: Responses,
        free: Bools,
        factors: tuple[Any, ...],
        predictors: tuple[Any, ...] = (),
        **structure: Any,
    ) -> Self:
        """Give each item the categories that someone chose. `structure` goes to `specify`."""
        labels = Labels(responses.items, factors, responses.categories, predictors)
        possible = (responses.counts > 0) | bool(predictors)
        return cls(responses, specify(labels, possible, free, **structure))

    @property
    def n_persons(self) -> int:
        """The number of persons, with or without responses."""
        return len(self.responses.persons)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return self.spec.n_items

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return self.spec.n_factors

    def with_categories(self, category: Ints) -> Self:
        """Return the same model and cells, with these (cell,) responses."""
        return replace(self, responses=replace(self.responses, category=category))


def design_from_table(table: Any, free: Any = None, **structure: Any) -> Design:
    """Make an unchecked, numbered design from category positions, persons by items.

    NaN is a missing response, `free` defaults to one factor, and `structure` goes to `specify`.
    """
    table = np.asarray(table, dtype=float)
    free = np.ones((table.shape[1], 1), bool) if free is None else np.asarray(free, dtype=bool)
    person, item = np.nonzero(~np.isnan(table))
    category = table[person, item].astype(np.intp)
    scale = tuple(range(max(2, category.max(initial=0) + 1)))
    responses = Responses(person, item, category, range(len(table)), tuple(range(len(free))), scale)
    return Design.of(responses, free, tuple(range(free.shape[1])), **structure)
