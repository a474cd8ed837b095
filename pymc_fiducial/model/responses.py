"""Observed responses, apart from any model for them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints


class Scale(NamedTuple):
    """How the user's codes for one item become categories."""

    positions: dict[Any, int]  #: each code's position among the test's categories
    declared: bool = False

    @classmethod
    def of(cls, categories: tuple[Hashable, ...]) -> Self:
        """Return the scale whose codes are the test's categories themselves."""
        return cls({code: k for k, code in enumerate(categories)})

    def position(self, code: Any) -> int | None:
        """Find a code, which a saved fit may hold as text."""
        return self.positions.get(code, self.positions.get(str(code)))


class Coding(NamedTuple):
    """How the user's groups, covariates and items with DIF became those of the responses."""

    groups: tuple[Hashable, ...] = ()
    #: Each column of covariates with its levels, the baseline first; a numeric one has none.
    levels: Mapping[str, tuple[str, ...]] = {}
    centres: tuple[float, ...] = ()  #: (covariate,): the calibration's means
    splits: Mapping[Hashable, int] = {}  #: the group of each item that is one group's alone

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the coded covariates."""
        coded = ([f"{name}={x}" for x in own[1:]] or [name] for name, own in self.levels.items())
        return tuple(name for names in coded for name in names)


@dataclass(frozen=True, eq=False)
class Responses:
    """One **cell** for each response, with the user's labels.

    A missing response has no cell. A person may have no cell at all, or several for one binary
    item (a binomial count). In a logistic regression the "persons" are the rows of `predictors`.
    """

    person: Ints  #: (cell,)
    item: Ints  #: (cell,)
    category: Ints  #: (cell,), a position in `categories`
    persons: Any  #: any sized sequence, such as a range or a pandas index
    items: tuple[Hashable, ...]
    categories: tuple[Hashable, ...] = (0, 1)
    predictors: Floats | None = None  #: (person, predictor), any constant column included
    offset: Floats | None = None  #: (person,), added to the logits
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)  #: by item; see `scale`
    group: Ints | None = None  #: (person,), a position among the model's groups
    covariates: Floats | None = None  #: (person, covariate), less the calibration's means
    coding: Coding = field(default_factory=Coding)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def groups(self) -> Ints:
        """(person,): each one's group, which is 0 where there are no groups."""
        return np.zeros(len(self.persons), np.intp) if self.group is None else self.group

    @cached_property
    def codes(self) -> Ints:
        """(cell,): its flat position in any (item, category) table."""
        return self.item.astype(np.intp, copy=False) * len(self.categories) + self.category

    @cached_property
    def counts(self) -> Ints:
        """(item, category): how often each category was chosen."""
        width = len(self.categories)
        return np.bincount(self.codes, minlength=len(self.items) * width).reshape(-1, width)

    @property
    def chosen_by_group(self) -> Bools:
        """(group, item, category): which were chosen, up to the last group that has persons."""
        chosen = np.zeros((self.groups.max() + 1, *self.counts.shape), bool)
        chosen[self.groups[self.person], self.item, self.category] = True
        return chosen

    @cached_property
    def answered(self) -> Ints:
        """(person,): the number of each person's responses."""
        return np.bincount(self.person, minlength=len(self.persons))

    def table(self, values: Floats | None = None) -> sparse.csr_array:
        """Return the (person, item) sums of (cell,) values; by default, the numbers of cells."""
        values = np.ones(len(self), np.float32) if values is None else values
        shape = len(self.persons), len(self.items)
        return sparse.csr_array((values, (self.person, self.item)), shape=shape)

    def scale(self, item: Hashable) -> Scale:
        """Return an item's scale: by default, the test's categories."""
        return self.scales.get(item) or Scale.of(self.categories)

    @property
    def sources(self) -> list[Hashable]:
        """(item,): the name that each had in the user's table, before any split."""
        groups, splits = self.coding.groups, self.coding.splits
        return [
            str(item).removesuffix(f", {groups[splits[item]]}") if item in splits else item
            for item in self.items
        ]

    def distinct_sources(self) -> tuple[list[Hashable], Ints]:
        """Return the `sources`, each once, and the (item,) positions among them."""
        numbers: dict[Hashable, int] = {}
        positions = [numbers.setdefault(name, len(numbers)) for name in self.sources]
        return list(numbers), np.array(positions, np.intp)

    @property
    def on_scale(self) -> Bools:
        """(item, category): those for which the item has a code."""
        marks = np.ones(self.counts.shape, bool)
        for row, item in zip(marks, self.items, strict=True):
            if item in self.scales:
                row[:] = np.isin(np.arange(len(row)), list(self.scales[item].positions.values()))
        return marks

    @property
    def spanned(self) -> Bools:
        """(item, category): those from the lowest to the highest that anyone chose."""
        below = self.counts.cumsum(axis=1)
        return (below > 0) & (below - self.counts < below[:, -1:])

    @property
    def unchosen(self) -> Bools:
        """(item, category): those that an item has and nobody chose.

        Without a declared scale an item may just be shorter, so its ends count only where a rating
        lacks a single category that most items have.
        """
        own, chosen = self.spanned, self.counts > 0
        if len(self.categories) > 3:
            own |= ((~own).sum(axis=1, keepdims=True) == 1) & (chosen.mean(axis=0) > 0.5)
        if self.coding.splits:  # What one group chose, the others could have.
            _, source = self.distinct_sources()
            anyone = np.zeros_like(chosen)
            np.logical_or.at(anyone, source, chosen)
            own |= anyone[source]
        declared = [item in self.scales and self.scales[item].declared for item in self.items]
        return (own | np.array(declared, bool)[:, None]) & self.on_scale & ~chosen

    def select(self, persons: Ints) -> Self:
        """Return the responses of some persons, who may repeat and are numbered anew."""
        by_person, starts = self._by_person
        counts = self.answered[persons]
        person = np.repeat(np.arange(len(persons)), counts)
        shifts = starts[persons] - (np.cumsum(counts) - counts)
        cells = by_person[np.arange(len(person)) + shifts[person]]
        names = "predictors", "offset", "group", "covariates"
        by_name = {name: getattr(self, name) for name in names}
        return replace(
            self,
            person=person,
            item=self.item[cells],
            category=self.category[cells],
            persons=range(len(persons)),
            **{name: values[persons] for name, values in by_name.items() if values is not None},
        )

    def with_cells(self, kept: Bools | Ints) -> Self:
        """Keep some cells, and every person and item."""
        return replace(
            self, person=self.person[kept], item=self.item[kept], category=self.category[kept]
        )

    def without_cells(self) -> Self:
        """Keep only what is known of the persons beforehand."""
        return self.with_cells(np.arange(0))

    @cached_property
    def _by_person(self) -> tuple[Ints, Ints]:
        return np.argsort(self.person, kind="stable"), np.cumsum(self.answered) - self.answered
